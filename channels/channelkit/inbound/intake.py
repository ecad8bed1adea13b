"""The one way in for a message from a bridge.

A message goes through these stages, inside one commit, until one of them deals with it:

1. The gate refuses a sender who is not allowed.
2. A repeat of an earlier message is dropped.
3. A link that a person must confirm is sent to one.
4. A chat command is run.
5. An answer to a prompt is carried out.
6. A bot that has been talking with Claude for too long is refused.
7. Anything else is stored as an event for Claude.

A message from a public place skips stages 4 and 5, so nothing that is said there can be a command or an answer.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial

from pydantic import TypeAdapter, ValidationError

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Publishes
from channelkit.api.errors import Rejected, Unavailable
from channelkit.api.messages import HIDDEN_PROMPT, Message, Receipt
from channelkit.approvals.verdicts import Verdicts
from channelkit.config.tables import describe
from channelkit.counters import Counters
from channelkit.delivery import destinations
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.commands import Commands
from channelkit.inbound.event_writer import EventWriter, dedupe_keys
from channelkit.inbound.pairing import PairingHandler
from channelkit.notices import confirmations
from channelkit.notices.owing import respond
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.conversations import NEW_TASK_PREFIX
from channelkit.sessions.session import Sessions
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow
from channelkit.tasks.assignment import TaskAssigner

# Claude and another bot could answer each other for ever. So a bot is refused once Claude has answered this many bots'
# messages in a row, in this time.
BOT_LOOP_MESSAGES = 10
BOT_LOOP_WINDOW_S = 600
_AUTHOR_NOT_ADMITTED = "its sender is not allowlisted"
_AUTHOR_UNKNOWN = "its sender is not known"


@dataclass(frozen=True, slots=True, kw_only=True)
class Intake:
    """Takes the messages of every bridge."""

    store: Store
    sessions: Sessions
    outbox: Outbox
    attachments: AttachmentStore
    event_writer: EventWriter
    pairing_handler: PairingHandler
    assigner: TaskAssigner
    commands: Commands
    verdicts: Verdicts
    counters: Counters

    async def receive(self, handle: BridgeHandle, message: Message) -> Receipt:
        """Deals with a message, and returns what became of it once that is on disk."""
        try:
            if message.to and message.part_of:  # It must not be joined to a part that goes somewhere else.
                message = replace(message, part_of="")
            message = await gate.with_mention(handle, message) if message.room else message
            await self.verdicts.await_sessions(handle, message)
            if message.chat:
                await self.commands.await_apps(message)
            if message.attachments:
                receipt = await self._save_files_and_pass_stages(handle, message)
            else:
                receipt = await self.store.commit(partial(self._pass_stages, handle, message))
        except Unavailable:
            self.counters.refused[handle.name, "unavailable"] += 1
            raise
        except Exception:
            _refuse_if_mistyped(message)
            raise
        if receipt.status == "accepted":
            self.counters.accepted[handle.name] += 1
        elif receipt.status not in ("verdict", "handled"):
            self.counters.refused[handle.name, receipt.status] += 1
        return receipt

    async def _save_files_and_pass_stages(self, handle: BridgeHandle, message: Message) -> Receipt:
        """Saves the files that came inside a message first, and deletes them again if it does not become an event."""
        files = await self.attachments.with_contents_saved(message.attachments)
        written = [saved.path for saved, given in zip(files, message.attachments, strict=True) if saved is not given]
        try:
            receipt = await self.store.commit(partial(self._pass_stages, handle, replace(message, attachments=files)))
        except Exception:
            self.attachments.discard(*written)
            raise
        if receipt.status != "accepted":
            self.attachments.discard(*written)
        return receipt

    def _pass_stages(self, handle: BridgeHandle, message: Message) -> Receipt:
        receipt = (
            self._gate(handle, message)
            or self._duplicates(handle, message)
            or self._addressing(handle, message)
            or self._confirmation(handle, message)
        )
        if receipt:
            return receipt
        if message.chat:
            self.store.chats.note_owner(handle.name, message.chat, message.sender, message.room, message.sender_name)
        if handle.has(Publishes):
            return self._bot_loop(handle, message) or self._event(handle, message)
        receipt = (
            self._command(handle, message)
            or self._verdict(handle, message)
            or self._bot_loop(handle, message)
            or self._event(handle, message)
        )
        if message.chat and not message.room:
            self.commands.parts.approver_cards.send_what_failed(handle, message.sender)
        return receipt

    def _gate(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if self.pairing_handler.claims_code(handle, message):
            self.event_writer.remember(handle, message)
            return Receipt("handled")
        if not gate.admits(handle, message.sender, message.room, bot=message.bot):
            self.pairing_handler.greet(handle, message)
            if message.sender and not message.room and self.store.chats.get(handle.name, message.chat):
                self.store.chats.note_stranger(handle.name, message.chat, message.sender)
            return Receipt("refused", detail="the sender is not allowlisted")
        # In an album, only the first part carries the mention, so its later parts need none.
        if not gate.is_addressed(handle, message) and not self.event_writer.event_continued_by(handle, message):
            return Receipt("refused", detail="the message does not mention the bot")
        return None

    def _duplicates(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        for key in dedupe_keys(message):
            seq = self.store.dedupe.seq_of(handle.name, key)
            if seq:
                event = self.store.events.get(seq)
                return Receipt("duplicate", event.event_id if event else "")
        return None

    def _addressing(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        """Refuses a message that chooses its conversation, unless an approver has sent it in private."""
        if not message.to:
            return None
        if message.room or message.bot or not message.chat:
            return Receipt("forbidden", detail="Only a person in a private chat can choose a conversation.")
        refusal = gate.refusal(handle, message.sender, "Only an approver can choose a conversation or start a task.")
        return Receipt("forbidden", detail=refusal) if refusal else None

    def _confirmation(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if not message.confirm_url:
            return None
        problem = confirmations.send_link(self.store, handle, message)
        if problem:
            return Receipt("refused", detail=problem)
        self.event_writer.remember(handle, message)
        return Receipt("handled", detail="its link has been sent to a person")

    def _command(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        recognised = self.commands.recognise(handle, message)
        if not recognised:
            return None
        declared, argument = recognised
        if message.to.startswith(NEW_TASK_PREFIX):
            raise Rejected("a task cannot begin with a command; say what Claude should do")
        if declared.yields_to_a_prompt and self.verdicts.recognise(handle, message):
            return None
        answer = self.commands.run(handle, message, declared, argument)
        if declared.passes_words_on and (argument or message.attachments):
            return None
        self.event_writer.remember(handle, message)
        return Receipt("handled", detail="" if message.chat else answer)

    def _verdict(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        attempt = self.verdicts.recognise(handle, message)
        if not attempt:
            return None
        result = self.verdicts.rule(handle, message, attempt)
        if result.needs_notice:
            respond(self.store, handle.name, message.chat, result.receipt.detail, buttons=result.buttons)
        self.event_writer.pass_on_reason(handle, message, result)
        if message.chat or result.receipt.status == "verdict":
            self.event_writer.remember(handle, message)
        return result.receipt

    def _bot_loop(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if not (message.bot and message.chat):
            return None
        since = self.store.clock.steady() - BOT_LOOP_WINDOW_S
        latest = self.store.events.latest_in_chat(handle.name, message.chat, BOT_LOOP_MESSAGES)
        if sum(each.bot and each.state == "answered" and each.queued_at > since for each in latest) < BOT_LOOP_MESSAGES:
            return None
        return Receipt("refused", detail="Claude has answered too many bots' messages in a row in this chat")

    def _event(self, handle: BridgeHandle, message: Message) -> Receipt:
        quoted = self.outbox.quoted_by(handle.name, message)
        named = self.store.outbox.events_named_by(quoted) if quoted else []
        to = destinations.of_message(self.store, self.sessions, handle.name, message)
        new_task = None if to else self._new_task(handle, message)
        if new_task:
            to = destinations.of_task(self.store, new_task)
        receipt = self.event_writer.admit(handle, _with_safe_quote(handle, message, quoted, named), to)
        if new_task:
            self.assigner.begin(new_task, receipt.event_id)
        if message.unreadable and message.expects_answer and not message.bot:
            what = one_line(message.unreadable, 200)
            text = f"Claude will get your message without this part, which cannot be passed on: {what}."
            respond(self.store, handle.name, message.chat, text)
        hint = self.verdicts.near_miss(handle, message)
        if hint:
            respond(self.store, handle.name, message.chat, hint)
            return replace(receipt, detail=hint)
        return receipt

    def _new_task(self, handle: BridgeHandle, message: Message) -> TaskRow | None:
        """Creates the task that a message asks for, if it asks for one."""
        if not message.to:
            return None
        project = self.sessions.projects.get(message.to.removeprefix(NEW_TASK_PREFIX))
        if not project:
            raise Rejected("that project is not listed under [hub.projects] in config.toml")
        return self.assigner.beside_the_chats_own(project, f"{handle.name}:{message.chat}")


def _refuse_if_mistyped(message: Message) -> None:
    """Raises `Rejected` if a bridge gave a field the wrong type. This runs only after a failure, since it is slow."""
    try:
        TypeAdapter(Message).validate_python(asdict(message))
    except ValidationError as error:
        raise Rejected(f"the bridge passed a message that cannot be stored: {describe(error)}") from None


def _with_safe_quote(handle: BridgeHandle, message: Message, ours: OutboxRow | None, named: list[str]) -> Message:
    """Returns the message with only as much of its quote as Claude may see.

    An admitted sender can reply to anyone in a group. That must not carry a stranger's words, name or files past the
    gate. `ours` is the quoted message, if the hub sent it, and `named` has the events that it is about. Any other quote
    needs an author whom the gate admits.
    """
    if ours and ours.kind == "prompt":
        is_a_review = ours.message.prompt is not None and ours.message.prompt.kind == "review"
        return replace(message, reply_to_text="(the review of your change)" if is_a_review else HIDDEN_PROMPT)
    if ours and named:
        meta = {**message.meta, "reply_to_event_id": " ".join(named)}
        return replace(message, reply_to_text=ours.message.text, meta=meta)
    author = message.reply_to_author
    if not author:
        if not (message.reply_to_text or message.reply_to_attachments):
            return message
        return _without_quote(message, _AUTHOR_UNKNOWN)
    if author.own or gate.admits(handle, author.id, message.room, bot=author.bot):
        message = replace(message, meta={**message.meta, "reply_to_user": author.name or None})
        # The files of our own messages are left out, since they may be another session's, or for approvers only.
        return message if author.own else _with_quoted_files(message)
    return _without_quote(message, _AUTHOR_NOT_ADMITTED)


def _without_quote(message: Message, reason: str) -> Message:
    return replace(message, reply_to_text="", meta={**message.meta, "reply_to_withheld": reason})


def _with_quoted_files(message: Message) -> Message:
    """Adds the quoted message's files to the message's own, and says in its attributes which those are."""
    quoted = message.reply_to_attachments
    if not quoted:
        return message
    numbers = " ".join(str(len(message.attachments) + each + 1) for each in range(len(quoted)))
    return replace(message, attachments=message.attachments + quoted, meta={**message.meta, "reply_to_files": numbers})
