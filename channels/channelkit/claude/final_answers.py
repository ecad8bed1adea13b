"""Finishes with each turn that has ended: it forwards Claude's final text, and gives the turn's events their outcomes.

Claude often answers in its final text without calling `reply`. `sessions/turn.py` has already decided whether anyone
may read that text, and has left an `EndedTurn` in the session. This module acts on it.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import structlog

from channelkit.api.errors import ChannelError, Unavailable
from channelkit.api.messages import Outcome
from channelkit.api.redaction import explain
from channelkit.background import Background
from channelkit.claude.addresses import AddressResolver, AlertTarget, ChatTarget
from channelkit.claude.replies import AWAY, Answer, Replies, made_safe
from channelkit.delivery.outcomes import in_words
from channelkit.inbound.away_mode import AwayMode
from channelkit.notices import turns as turn_notices
from channelkit.sessions.evidence import MOST_ANSWERED, EvidenceRecorder
from channelkit.sessions.observations import EndingHandled
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import EndedTurn
from channelkit.store.event_rows import EventRow, NoAnswer
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store
from channelkit.store.table import storable

log = structlog.get_logger()

# The transcript is written late. A final text waits this long for it to show that a doubtful event belongs to a later
# turn.
LATE_EVIDENCE_S = 1


class FinalAnswers:
    """Works through each session's ended turns, oldest first, whenever the session is saved.

    An ended turn stays in the saved session until every step is done, and each step can be repeated. So a crash loses
    nothing.
    """

    def __init__(
        self,
        *,
        store: Store,
        sessions: Sessions,
        evidence: EvidenceRecorder,
        addresses: AddressResolver,
        replies: Replies,
        away: AwayMode,
        background: Background,
    ) -> None:
        self._store = store
        self._sessions = sessions
        self._evidence = evidence
        self._addresses = addresses
        self._replies = replies
        self._away = away
        self._background = background
        self._busy: set[Session] = set()
        store.sessions.watchers.append(self._start)

    def _start(self, seq: int) -> None:
        """Begins to work through a session's ended turns, unless that is already under way."""
        session = self._sessions.get(seq)
        if session and session.turn.endings and session not in self._busy:
            self._busy.add(session)
            self._background.spawn(self._conclude_in_order(session))

    async def _conclude_in_order(self, session: Session) -> None:
        try:
            while session.turn.endings:
                await self._store.committed.until(lambda: not session.turn.endings[0].unseen, LATE_EVIDENCE_S)
                for step in (self._forward, self._forward_to_away):
                    while not await step(session, session.turn.endings[0]):
                        await self._store.clock.sleep(1)
                await self._conclude(session, session.turn.endings[0])
        finally:
            self._busy.discard(session)

    async def _forward(self, session: Session, ending: EndedTurn) -> bool:
        """Queues the final text for the chat that waits for it. Returns False if this must be tried again.

        Nothing is sent twice, since the ended turn records which chats have had it.
        """
        waiting = self._waiting(session, ending) if ending.answer else []
        if not waiting:
            return True
        chat, first, seqs = waiting[0]
        # An alert's sender can read its answer too, and so must not get one that is also about something else.
        is_for_sender = first.answer_in and self._sender_may_read(ending, first.source)
        answer = Answer(ending.answer, ends_turn_of=[] if first.answer_in else seqs, turn_began_at=ending.began_at)
        return await self._queue(session, AlertTarget(first, seqs) if is_for_sender else chat, answer)

    async def _forward_to_away(self, session: Session, ending: EndedTurn) -> bool:
        """Queues a private turn's text for the away chat, in away mode. Returns False if this must be tried again."""
        if not ending.for_away or AWAY in ending.replied_in:
            return True
        await self._away.await_probe(session)
        if not ending.private_text:
            return True
        away = await self._store.commit_with_retries(partial(self._away.chat_of, session))
        if not away:
            return True
        asked = [
            seqs
            for chat, first, seqs in self._waiting(session, ending)
            if chat == ChatTarget(*away) and not first.answer_in
        ]
        answer = Answer(
            ending.private_text, ends_turn_of=asked[0] if asked else [], turn_began_at=ending.began_at, is_private=True
        )
        return await self._queue(session, ChatTarget(*away), answer)

    async def _queue(self, session: Session, target: ChatTarget | AlertTarget, answer: Answer) -> bool:
        """Queues an answer. Returns False if it is worth another try, as when the disk is full."""
        try:
            await self._replies.queue(session, target, answer)
        except Unavailable as error:
            log.warning("a final text must wait", session=session.name, problem=explain(error))
            return False
        except ChannelError as error:
            log.warning("a final text cannot be sent", session=session.name, problem=explain(error))
        return True

    async def _conclude(self, session: Session, ending: EndedTurn) -> None:
        """Gives the turn's events their outcomes, and then removes the ended turn from the session.

        The events of a large overview are changed a slice in each commit. The last slice shares its commit with the
        removal.
        """
        events = self._store.events
        seqs = sorted({seq for tag in {each.tag for each in ending.inputs} for seq in events.covered_by(tag)})
        # Past `MOST_ANSWERED`, an overview's alerts are not linked to their reply. Only the turn's record shows that
        # they were answered.
        answered = {seq for tag in ending.replied_in for seq in events.covered_by(tag)}
        first = events.get(seqs[0]) if seqs else None
        if first and not first.chat and ending.text and self._sender_may_read(ending, first.source):
            await self._store.commit_with_retries(
                partial(self._keep_for_sender, session, seqs, await made_safe(ending.text))
            )
            if not any(each.awaited for each in ending.inputs):
                answered.update(seqs)
        give_outcomes = partial(self._give_outcomes, session, ending, answered)
        told: set[str] = set()
        for start in range(CHANGED_AT_ONCE, len(seqs), CHANGED_AT_ONCE):
            told |= await self._store.commit_with_retries(partial(give_outcomes, seqs[start : start + CHANGED_AT_ONCE]))

        def finish() -> None:
            self._tell_other_chats(session, ending, told | give_outcomes(seqs[:CHANGED_AT_ONCE]))
            self._sessions.observe(session, EndingHandled(ending.began_at))

        await self._store.commit_with_retries(finish)

    def _sender_may_read(self, ending: EndedTurn, source: str) -> bool:
        """Returns whether the sender of an alert may read the final text.

        The turn must have read nothing from anyone else. If a script waits for the text, the turn must have read only
        that script's event, since the script will take the text for the answer to its own question.
        """
        inputs = ending.inputs | ending.unseen
        if {each.source for each in inputs} != {source}:
            return False
        events = [self._store.events.find(each.tag) for each in inputs]
        return len({each.tag for each in inputs}) == 1 or not any(each and each.caller_waits for each in events)

    def _keep_for_sender(self, session: Session, seqs: list[int], text: str) -> None:
        """Stores the final text as the answer to those alerts that have neither a chat for their answer nor a reply."""
        answered = self._store.events.awaiting_final_text(seqs[:MOST_ANSWERED], session.seq, storable(text))
        if answered:
            self._evidence.record_answer(session, answered, self._store.next_seq(), text, is_final_text=True)

    def _give_outcomes(self, session: Session, ending: EndedTurn, answered: set[int], seqs: list[int]) -> set[str]:
        """Gives events their outcomes. Returns the audiences that will get a notice because of that."""
        ends: defaultdict[tuple[Outcome, str], list[int]] = defaultdict(list)
        told = set()
        for event in self._store.events.held_among(seqs, session.seq):
            outcome, detail = _outcome_of(event, event.seq in answered, session, ending)
            ends[outcome, detail].append(event.seq)
            if outcome not in ("answered", "read") and (outcome, detail) != (event.outcome, event.outcome_detail):
                told.add(event.audience)
        for (outcome, detail), alike in ends.items():
            self._store.events.end(alike, outcome, detail)
        return told

    def _tell_other_chats(self, session: Session, ending: EndedTurn, told: set[str]) -> None:
        """Tells the chats that have had no answer, and that no event's notice will reach.

        Those are the away chat, and any chat whose earlier message this turn only followed up.
        """
        why = in_words(*_without_answer(ending))
        away = self._away.chat_of(session) if ending.for_away else None
        away_id = str(ChatTarget(*away)) if away else ""
        if away and not ending.private_text and away_id not in told:
            turn_notices.turn_ended_without_answer(self._store, session, away_id, why, is_away=True)
        follow_up = replace(ending, inputs=frozenset(each for each in ending.inputs if each.again))
        followed_up = [] if ending.answer else self._waiting(session, follow_up)
        for chat_id in {str(chat) for chat, first, _ in followed_up if first.audience} - told - {away_id}:
            turn_notices.turn_ended_without_answer(self._store, session, chat_id, why, is_away=False)

    def _waiting(self, session: Session, ending: EndedTurn) -> list[tuple[ChatTarget, EventRow, list[int]]]:
        """Returns each chat that still waits for the final text, with the first event that it waits on and all of them.

        A chat can appear twice: once for its own messages, and once for the alerts that are answered there.
        """
        events = self._store.events
        waiting = defaultdict[tuple[ChatTarget, str], list[int]](list)
        awaited = [each for each in ending.inputs if each.awaited and session.saved.channel_on]
        for each in awaited:
            origin = next((e for e in events.origins(each.tag) if e.destination == each.destination), None)
            chat = self._addresses.destination(origin) if origin else None
            if origin and chat and ending.replied_in.isdisjoint((each.destination, each.tag)):
                seqs = events.covered_by(each.tag)
                # What a continuation or a background task adds is news, even to a chat that has had its answer.
                owed = seqs if each.again and ending.spoke else events.unanswered_among(seqs, session.seq)
                waiting[chat, origin.chat] += owed
        firsts = ((chat, events.get(min(seqs)), sorted(set(seqs))) for (chat, _), seqs in waiting.items() if seqs)
        return [(chat, first, seqs) for chat, first, seqs in firsts if first]


def _outcome_of(event: EventRow, is_answered: bool, session: Session, ending: EndedTurn) -> tuple[Outcome, str]:
    """Returns the outcome of one event of an ended turn, and its detail."""
    is_answered = is_answered or "answered" in (event.state, event.outcome) or event.destination in ending.replied_in
    if not event.expects_answer:
        return ("answered" if event.state == "answered" else "read"), ""
    if is_answered and not (ending.failure or ending.stopped_by):
        return "answered", ""
    if event.audience and not session.saved.channel_on:
        return "unanswered", NoAnswer.CHANNEL_OFF
    if event.is_awaited and ending.answer:
        return "unanswered", NoAnswer.NOT_SENT
    return _without_answer(ending)


def _without_answer(ending: EndedTurn) -> tuple[Outcome, str]:
    """Returns the outcome, and its detail, for an event that the turn did not answer."""
    if ending.failure:
        return "failed", ending.failure
    if ending.stopped_by:
        return "stopped", ending.stopped_by
    return "unanswered", NoAnswer.WITHHELD if ending.spoke else NoAnswer.SILENT
