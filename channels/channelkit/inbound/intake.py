"""The one way in. A message passes the stages in order, within one change, until one of them deals with it."""

from dataclasses import asdict, dataclass, replace
from functools import partial

from pydantic import TypeAdapter, ValidationError

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Publishes
from channelkit.api.errors import Rejected, Unavailable
from channelkit.api.messages import Message, Receipt
from channelkit.approvals.verdicts import Verdicts
from channelkit.config.settings import describe
from channelkit.counters import Counters
from channelkit.delivery import destinations
from channelkit.inbound import quotes, reasons
from channelkit.inbound.admission import Admission, dedupe_keys
from channelkit.inbound.commands import Commands
from channelkit.inbound.strangers import Strangers
from channelkit.notices.owing import respond
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Sessions
from channelkit.store.store import Store

# Two bots that answer each other would never stop.
BOT_LOOP_MESSAGES = 10
BOT_LOOP_WINDOW_S = 600


@dataclass(frozen=True, slots=True)
class Intake:
    _store: Store
    _sessions: Sessions
    _outbox: Outbox
    _admission: Admission
    _strangers: Strangers
    _commands: Commands
    _verdicts: Verdicts
    _counters: Counters

    async def receive(self, handle: BridgeHandle, message: Message) -> Receipt:
        try:
            message = await gate.with_mention(handle, message) if message.room else message
            await self._verdicts.await_sessions(handle, message)
            receipt = await self._store.commit(partial(self._pass_stages, handle, message))
        except Unavailable:
            self._counters.refused[handle.name, "unavailable"] += 1
            raise
        except Exception:
            _refuse_if_mistyped(message)
            raise
        if receipt.status == "accepted":
            self._counters.accepted[handle.name] += 1
        elif receipt.status not in ("verdict", "handled"):
            self._counters.refused[handle.name, receipt.status] += 1
        return receipt

    def _pass_stages(self, handle: BridgeHandle, message: Message) -> Receipt:
        if receipt := self._gate(handle, message) or self._duplicates(handle, message):
            return receipt
        if message.chat:
            self._store.chats.note_owner(handle.name, message.chat, message.sender, message.room)
        if handle.has(Publishes):
            return self._bot_loop(handle, message) or self._event(handle, message)
        return (
            self._command(handle, message)
            or self._verdict(handle, message)
            or self._bot_loop(handle, message)
            or self._event(handle, message)
        )

    def _gate(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if self._strangers.claims_code(handle, message):
            self._admission.remember(handle, message)
            return Receipt("handled")
        if not gate.admits(handle, message.sender, message.room, bot=message.bot):
            self._strangers.greet(handle, message)
            return Receipt("refused", detail="the sender is not allowlisted")
        # Only an album's first part carries the mention.
        if not gate.is_addressed(handle, message) and not self._admission.event_continued_by(handle, message):
            return Receipt("refused", detail="the message does not mention the bot")
        return None

    def _duplicates(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        for key in dedupe_keys(message):
            if seq := self._store.dedupe.seq_of(handle.name, key):
                event = self._store.events.get(seq)
                return Receipt("duplicate", event.event_id if event else "")
        return None

    def _command(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if not (recognised := self._commands.recognise(message)):
            return None
        declared, argument = recognised
        if declared.yields_to_a_prompt and self._verdicts.recognise(handle, message):
            return None
        self._commands.run(handle, message, declared, argument)
        if declared.passes_words_on and (argument or message.attachments):
            return None
        self._admission.remember(handle, message)
        return Receipt("handled")

    def _verdict(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if not (attempt := self._verdicts.recognise(handle, message)):
            return None
        ruling = self._verdicts.rule(handle, message, attempt)
        if ruling.needs_notice:
            respond(self._store, handle.name, message.chat, ruling.receipt.detail, buttons=ruling.buttons)
        reasons.pass_on(self._admission, handle, message, ruling)
        if message.chat or ruling.receipt.status == "verdict":
            self._admission.remember(handle, message)
        return ruling.receipt

    def _bot_loop(self, handle: BridgeHandle, message: Message) -> Receipt | None:
        if not (message.bot and message.chat):
            return None
        since = self._store.clock.steady() - BOT_LOOP_WINDOW_S
        latest = self._store.events.latest_in_chat(handle.name, message.chat, BOT_LOOP_MESSAGES)
        if sum(each.bot and each.state == "answered" and each.queued_at > since for each in latest) < BOT_LOOP_MESSAGES:
            return None
        return Receipt("refused", detail="Claude and bots have had the chat to themselves for too long")

    def _event(self, handle: BridgeHandle, message: Message) -> Receipt:
        quoted = self._outbox.quoted_by(handle.name, message)
        to = destinations.of_message(self._store, self._sessions, handle.name, message)
        receipt = self._admission.admit(handle, quotes.gated(handle, message, quoted), to)
        if message.unreadable and message.expects_answer and not message.bot:
            what = one_line(message.unreadable, 200)
            text = f"Claude gets your message without what this channel cannot show: {what}."
            respond(self._store, handle.name, message.chat, text)
        if hint := self._verdicts.near_miss(handle, message):
            respond(self._store, handle.name, message.chat, hint)
            return replace(receipt, detail=hint)
        return receipt


def _refuse_if_mistyped(message: Message) -> None:
    """Only after a failure, since checking every message would slow ingest."""
    try:
        TypeAdapter(Message).validate_python(asdict(message))
    except ValidationError as error:
        raise Rejected(f"the bridge passed a message that cannot be stored: {describe(error)}") from None
