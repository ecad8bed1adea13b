"""Sends Claude's answers: the `reply` and `edit_message` tools, and the final text of a turn.

An answer is checked against the gate, and has its credentials masked. It is then recorded and put into the outbox in
one commit. A tool call waits for the outbox, so that Claude is told what really happened.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Edits, Publishes, Sends
from channelkit.api.errors import Rejected, Unavailable
from channelkit.api.messages import Button, Outgoing, Room
from channelkit.api.redaction import redact
from channelkit.approvals.posts import Posts
from channelkit.claude.addresses import AddressResolver, AlertTarget, ChatTarget
from channelkit.claude.alert_answers import AlertAnswers, AnswerLayout
from channelkit.delivery import destinations
from channelkit.delivery.choosing import session_at
from channelkit.masking import masked
from channelkit.notices.events import EventNotices
from channelkit.notices.incident_cards import CardAnswer, IncidentCards
from channelkit.outbound import composing, file_rules
from channelkit.outbound.labels import label
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.evidence import MOST_ANSWERED, EvidenceRecorder
from channelkit.sessions.observations import FinalTextQueued, Replied
from channelkit.sessions.session import Session, Sessions
from channelkit.store import ids
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store
from channelkit.store.table import storable

# A tool call waits this long for its message to be sent. That leaves it time to return within 30 s.
PATIENCE_S = 20
GATE_TIMEOUT_S = 8
MASKED_IN_A_THREAD_PAST_CHARACTERS = 20_000
PRIVATE_ANSWER_FILE = "terminal-answer.md"
AWAY = "away"
"""This stands for the away chat in a turn's record of where it has answered.

The chat's own ID is not used, since a reply that Claude sent to the same chat must not count as the final text.
"""


@dataclass(frozen=True, slots=True)
class Answer:
    """What Claude wants to send."""

    text: str
    format: str = "markdown"
    reply_to: str = ""
    files: Sequence[Path] = ()
    """The files to attach. They have already been checked against the file rules."""
    choices: Sequence[str] = ()
    ends_turn_of: Sequence[int] | None = None
    """For a turn's final text, the chat's events that it answers. It is None for a call of `reply`.

    They are given here because the next turn may already have begun.
    """
    turn_began_at: float = 0
    """For a turn's final text, when that turn began."""
    is_private: bool = False
    """True for the final text of a turn that was typed at the terminal, which goes only to the away chat."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Replies:
    """Queues answers and edits for every session."""

    store: Store
    bridges: Bridges
    sessions: Sessions
    evidence: EvidenceRecorder
    outbox: Outbox
    addresses: AddressResolver
    posts: Posts
    alert_answers: AlertAnswers
    notices: EventNotices
    incident_cards: IncidentCards
    spool: Path
    """The folder that holds copies of the files that are waiting to be sent."""

    async def check(self, chat: ChatTarget) -> str | Room:
        """Checks that Claude may write to a chat, and returns the sender or the room that it belongs to."""
        if not chat.handle.has(Sends):
            raise Rejected(f"the {chat.handle.name} bridge cannot send: {chat.handle.problem or 'it is one-way'}")
        try:
            async with self.store.clock.timeout(GATE_TIMEOUT_S):
                return await gate.check_chat(self.store, chat.handle, chat.address)
        except TimeoutError:
            raise Unavailable(f"{chat.handle.name} did not say in time whose chat this is; nothing was sent") from None

    async def send(self, session: Session, target: ChatTarget | AlertTarget, answer: Answer) -> str:
        """Carries out the `reply` tool. Returns the text for Claude, or raises a `ChannelError` if anything was not
        sent.
        """
        unposted = ""
        if isinstance(target, AlertTarget) and target.first.chat:  # The reply is to a message in a public place.
            handle = self.bridges[target.first.bridge]
            bridge = handle.bridge
            if isinstance(bridge, Publishes) and bridge.may_publish():
                return await self.store.commit(partial(self._propose, session, handle, target, answer))
            unposted = f"not posted, since the user has not switched that on for {handle.name}; for the user alone: "
        batch = await self.queue(session, target, answer)
        if batch:
            return unposted + self._report(await self.outbox.settle(batch, PATIENCE_S))
        return f"{unposted}recorded as the event's answer"

    async def queue(self, session: Session, target: ChatTarget | AlertTarget, answer: Answer) -> int | None:
        """Records an answer and puts it into the outbox. Returns the number of its batch there, or None if it goes
        nowhere.
        """
        answer = replace(answer, text=await made_safe(answer.text), choices=list(map(safe_to_send, answer.choices)))
        chat = target if isinstance(target, ChatTarget) else await self._answer_chat(session, target, answer)
        if chat is None and (answer.files or answer.choices):
            raise Rejected(f"{'files' if answer.files else 'choices'}: an answer to this event can only be text")
        # Nobody waits to hear whether a final text may be sent. So it is left to the outbox, which has its own gate and
        # its own retries.
        if isinstance(target, ChatTarget) and answer.ends_turn_of is None:
            await self.check(target)
        spooled: list[Path] = []

        def queue_and_record() -> int | None:
            reply = self.store.next_seq()
            batch = None
            if chat and isinstance(target, AlertTarget):
                batch = self._queue_for_alerts(session, chat, target, answer, reply, spooled)
            elif chat:
                batch = self._queue_in_chat(session, chat, answer, AnswerLayout("", False), reply, spooled)
            to_sender = self._record(session, target, answer, reply)
            if answer.ends_turn_of is not None:
                self.evidence.observe(
                    session, FinalTextQueued(answer.turn_began_at, AWAY if answer.is_private else str(chat))
                )
            # A reply to one alert says nothing about other alerts that are answered in the same chat, so it is recorded
            # by its tag.
            else:
                self.evidence.observe(session, Replied(target.tag if isinstance(target, AlertTarget) else str(target)))
            return batch or to_sender

        try:
            for path in answer.files:
                assert chat
                spooled.append(await asyncio.to_thread(self._spooled, chat.handle, path))
            batch = await self.store.commit(queue_and_record)
        except (Rejected, Unavailable):
            for path in spooled:
                file_rules.discard(path)
            raise
        return batch

    async def edit(self, session: Session, chat: ChatTarget, message_id: str, text: str, text_format: str) -> str:
        """Carries out the `edit_message` tool, and returns the text for Claude."""
        whose = await self.check(chat)
        if not chat.handle.has(Edits):
            raise Rejected(f"{chat.handle.name} cannot edit messages")
        address = await chat.handle.bridge.direct_chat(chat.address) if whose == chat.address else chat.address
        row = self.store.outbox.sent_as(chat.handle.name, address, message_id)
        # Only a reply can be edited, or the answer on an incident's card. Above all, Claude must never be able to
        # change a prompt that an approver reads.
        author_on_card = self.incident_cards.author_of_answer(row) if row else None
        if not row or (row.kind != "reply" and not author_on_card) or row.message.file:
            raise Rejected(f"message_id: {message_id} is not a text that reply sent to this chat in the last days")
        author = self.store.sessions.origin(author_on_card or row.session)
        # A person's reply to the new words must reach the session that wrote them.
        if author and author.session != session.seq and not self._gets_replies_to(session, row):
            owner = "session" if author.folder == session.saved.cwd else "project"
            raise Rejected(f"message_id: {message_id} is another {owner}'s message; send a new reply")
        text = storable(await made_safe(text))
        revise = self.incident_cards.edit_answer if author_on_card else partial(self._revise, chat)
        if not await self.store.commit(partial(revise, row, text, text_format)):
            raise Rejected("text: too long for one message; shorten it, or send a new reply")
        row = next(each for each in await self.outbox.settle(row.batch, PATIENCE_S) if each.seq == row.seq)
        if row.state == "failed":
            raise Rejected(row.problem)
        return f"edited (id: {message_id})" if row.state == "sent" else f"the edit is queued{self._delay(row)}"

    def _gets_replies_to(self, session: Session, row: OutboxRow) -> bool:
        """Returns whether a person's reply to this message would go to the session."""
        place = destinations.of_our_message(self.store, self.sessions, row)
        return place is not None and session_at(self.store, self.sessions, row.bridge, row.address, place) is session

    def _revise(self, chat: ChatTarget, row: OutboxRow, text: str, text_format: str) -> bool:
        """Replaces the text of a reply. Returns False, and changes nothing, if it would take more than one message."""
        like = Outgoing(chat.address, buttons=row.message.buttons, event_ids=row.message.event_ids)
        edited, *overflow = composing.from_claude(chat.handle, text, text_format, like, self._label(row.session, chat))
        if overflow:
            return False
        self.store.outbox.revise(row, edited)
        if sum(not each.message.file for each in self.store.outbox.batch(row.batch)) == 1:
            self.store.events.revise_reply(row.batch, text)
        return True

    def _propose(self, session: Session, handle: BridgeHandle, asked: AlertTarget, answer: Answer) -> str:
        """Asks the approvers whether a reply may be posted in public, and returns the text for Claude."""
        if answer.files or answer.choices:
            raise Rejected(f"{'files' if answer.files else 'choices'}: a public post can only be text")
        prompt = self.posts.propose(session, handle, asked.first.chat, answer.text)
        self._record(session, asked, replace(answer, text=prompt.preview))
        self.evidence.observe(session, Replied(asked.first.destination))
        return "not posted yet: it waits for an approver's yes. Do not send it again"

    async def _answer_chat(self, session: Session, alerts: AlertTarget, answer: Answer) -> ChatTarget | None:
        """Returns the chat where the answer to alerts goes, or None if they have none.

        If that chat cannot be written to, the answer is still recorded, and `Rejected` is raised.
        """
        wanted = alerts.first.answer_in
        if not wanted:
            return None
        try:
            chat = self.addresses.destination(alerts.first)
            if not chat:
                raise Rejected("that bridge is not running")
            if answer.ends_turn_of is None:
                await self.check(chat)
        except Rejected as refusal:

            def record() -> None:
                self._record(session, alerts, answer)
                self.notices.answer_not_sent(alerts.seqs)

            await self.store.commit(record)
            raise Rejected(f"the answer is recorded, but could not go to {wanted}: {refusal}") from None
        return chat

    def _spooled(self, handle: BridgeHandle, path: Path) -> Path:
        """Copies a file that is to be sent, so that a later change to the original does not affect it."""
        if not handle.bridge.limits.file_bytes:
            raise Rejected(f"files: {handle.name} cannot send files")
        return file_rules.spool_copy(path, self.spool, handle.bridge.limits.file_bytes)

    def _queue_for_alerts(
        self, session: Session, chat: ChatTarget, alerts: AlertTarget, answer: Answer, reply: int, files: list[Path]
    ) -> int:
        """Puts an answer on the card of the alerts' incident or, if it cannot go there, into messages of its own.

        It returns the number of the batch that shows the answer.
        """
        if answer.text.strip() and not (files or answer.choices):
            for_a_card = CardAnswer(reply, storable(answer.text), answer.format)
            batch = self.incident_cards.take_answer(chat.handle, chat.address, session.seq, alerts.seqs, for_a_card)
            if batch:
                return batch
        return self._queue_in_chat(session, chat, answer, self.alert_answers.look(chat, alerts), reply, files)

    def _queue_in_chat(
        self, session: Session, chat: ChatTarget, answer: Answer, look: AnswerLayout, batch: int, files: list[Path]
    ) -> int:
        """Puts an answer into the outbox as chat messages and files. It returns the number of their batch."""
        handle = chat.handle
        like = Outgoing(chat.address, silent=look.silent and not answer.choices)
        heading = f"{self._label(session.seq, chat)} {masked(look.heading)}".strip()
        text = answer.text
        buttons = tuple(Button(each, f"c:{batch}:{n}") for n, each in enumerate(answer.choices))
        # Choices are listed in the text if there are too many for buttons, or if a phone would cut their labels so that
        # they look the same.
        look_alike = len({each[: composing.READABLE_LABEL_CHARACTERS] for each in answer.choices}) < len(buttons)
        if look_alike or len(buttons) > handle.bridge.limits.buttons:
            listed = "\n".join(f"{number}. {each}" for number, each in enumerate(answer.choices, 1))
            text = f"{text}\n\n{listed}"
            buttons = ()
        if text.strip():
            texts = composing.from_claude(handle, text, answer.format, like, heading)
        else:  # A file has no text of its own, so a message goes with it to say which project it is from.
            names = ", ".join(one_line(masked(path.name), 100) for path in files)
            texts = composing.from_claude(handle, f"{heading} {names}", "text", like) if heading else []
        if handle.bridge.limits.file_bytes and len(texts) > composing.MOST_PARTS:
            files.insert(0, self._as_file(handle, text, PRIVATE_ANSWER_FILE if answer.is_private else "answer.md"))
            texts = [texts[0], replace(like, text="The whole answer is in the attached file.")]
        elif handle.bridge.limits.file_bytes and not handle.bridge.limits.keeps_tabs:
            files += (self._as_file(handle, block, "code.txt") for block in composing.blocks_that_need_tabs(text))
        if texts:
            texts[-1] = replace(texts[-1], buttons=buttons)
        messages = [*texts, *(replace(like, file=path) for path in files)]
        messages = composing.quoting(handle, messages, answer.reply_to)
        self.outbox.add(
            handle, messages, "approvers_chat" if answer.is_private else "chat", session=session.seq, batch=batch
        )
        return batch

    def _label(self, session: int | None, chat: ChatTarget) -> str:
        """Returns the project's name in brackets if the chat hears from several projects, and otherwise an empty
        string.
        """
        return label(self.store, self.sessions, session, chat.handle.name, chat.address).strip()

    def _as_file(self, handle: BridgeHandle, text: str, name: str) -> Path:
        content = text.encode(errors="replace")
        if len(content) > handle.bridge.limits.file_bytes:
            raise Rejected(f"text: too long for {handle.name}, even as a file")
        try:
            path = file_rules.spool_path(self.spool, name)
            path.write_bytes(content)
        except OSError as error:
            raise Unavailable(f"the answer cannot be queued: {error.strerror}") from None
        return path

    def _record(
        self, session: Session, target: ChatTarget | AlertTarget, answer: Answer, reply: int | None = None
    ) -> int | None:
        """Records which events the answer is for.

        An answer to alerts is also queued for their sender, if the bridge can reach that sender. This then returns that
        batch's number.
        """
        reply = reply or self.store.next_seq()
        if isinstance(target, ChatTarget):
            if answer.ends_turn_of is None:
                self.evidence.record_answer_in_chat(
                    session, target.handle.name, target.address, answer.reply_to, reply, answer.text
                )
            else:
                self.evidence.record_answer(session, answer.ends_turn_of, reply, answer.text)
            if not answer.is_private:
                self.evidence.record_word_on_alerts(session, str(target))
            return None
        first = target.first
        saved = session.saved
        if first.state == "pushed" and first.holder == session.seq and not (saved.transcript or saved.has_hooks):
            self.evidence.note_responsive(session, channel_on=False)
        self.evidence.note_entered(session, [target.tag])
        self.evidence.record_answer(session, target.seqs, reply, answer.text)
        handle = self.bridges.get(first.bridge)
        if not handle or not handle.has(Sends) or not gate.admits(handle, first.sender):
            return None
        like = Outgoing(first.sender, event_ids=tuple(map(ids.event_id, target.seqs[:MOST_ANSWERED])))
        # A program reads this, so it gets the text as Claude wrote it.
        text_format = answer.format if answer.format in handle.bridge.markups else "text"
        messages = composing.from_claude(handle, answer.text, text_format, like)
        return self.outbox.add(handle, messages, "sender", session=session.seq)

    def _report(self, rows: Sequence[OutboxRow]) -> str:
        """Tells Claude what became of each part of a reply. Raises `Rejected` if any part could not be sent."""
        sent = [row for row in rows if row.message_id is not None]
        ids = ", ".join(row.message_id for row in sent if row.message_id)
        if len(sent) == len(rows) == 1:
            return f"sent (id: {ids})" if ids else "sent"
        count = str(len(sent)) if len(sent) == len(rows) else f"{len(sent)} of {len(rows)}"
        report = f"sent {count} parts" + (f" (ids: {ids})" if ids else "")
        unsent = [row for row in rows if row.message_id is None]
        queued = [row for row in unsent if row.state == "queued"]
        if queued:
            report += f"; {len(queued)} queued{self._delay(queued[0])}. Do not send again what is queued"
        failed = [row for row in unsent if row.state == "failed"]
        if failed:
            raise Rejected(f"{report}; {len(failed)} could not be sent: {failed[0].problem}")
        return report

    def _delay(self, row: OutboxRow) -> str:
        """Returns the end of a sentence that says why a message is still queued, and for how long."""
        handle = self.bridges[row.bridge]
        if handle.phase != "running":
            return f" until {handle.name} is running again ({one_line(handle.detail or 'it is starting', 300)})"
        wait_s = self.outbox.earliest(row) - self.store.clock.steady()
        cause = f" ({one_line(row.problem, 300)})" if row.problem else ""
        return (f", to go in about {wait_s:.0f} s" if wait_s >= 1 else "") + cause


def safe_to_send(text: str) -> str:
    """Returns Claude's words without credentials.

    Nobody approves these words before they are sent, so one of channelkit's own secrets is removed whole, and not just
    masked.
    """
    return masked(redact(text))


async def made_safe(text: str) -> str:
    """Works like `safe_to_send`, but masks a long text in a thread, so that the hub stays responsive."""
    if len(text) > MASKED_IN_A_THREAD_PAST_CHARACTERS:
        return await asyncio.to_thread(safe_to_send, text)
    return safe_to_send(text)
