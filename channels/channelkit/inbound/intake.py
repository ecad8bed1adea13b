"""The one way in: gate, duplicate check, then verdict, chat command or store."""

import asyncio
import contextlib
from dataclasses import dataclass, replace
from typing import cast

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Reacts, Sends
from channelkit.api.errors import ChannelError, Unavailable
from channelkit.api.messages import Message, Receipt
from channelkit.approvals.cards import HIDDEN_PROMPT
from channelkit.approvals.verdicts import Attempt, Verdicts
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.counters import Counters
from channelkit.delivery.router import Router
from channelkit.inbound import commands
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.commands import Commands
from channelkit.inbound.strangers import Strangers
from channelkit.outbound.outbox import Outbox
from channelkit.store import admission, events
from channelkit.store.database import Database, Row
from channelkit.tasks import Tasks

# Two bots that answer each other would never stop.
BOT_LOOP_MESSAGES = 10
BOT_LOOP_WINDOW_S = 600
# This runs for every event, and `IN` would build a temporary table each time.
_WAITING = "SELECT a.n + b.n FROM counts a, counts b WHERE a.state = 'stored' AND b.state = 'pushed'"


@dataclass(frozen=True, slots=True, kw_only=True)
class Intake:
    db: Database
    slots: dict[str, BridgeHandle]
    config_file: ConfigFile
    router: Router
    outbox: Outbox
    verdicts: Verdicts
    commands: Commands
    strangers: Strangers
    inbox: AttachmentStore
    counters: Counters
    tasks: Tasks

    async def receive(self, handle: BridgeHandle, message: Message) -> Receipt:
        try:
            receipt = await self._dispatch(handle, message)
            await self.db.durable()
        except Unavailable:
            self.counters.refused[handle.name, "unavailable"] += 1
            raise
        if receipt.status == "accepted":
            self.counters.accepted[handle.name] += 1
        elif receipt.status not in ("verdict", "handled"):
            self.counters.refused[handle.name, receipt.status] += 1
        return receipt

    async def _dispatch(self, handle: BridgeHandle, message: Message) -> Receipt:
        if self.strangers.claims_code(handle, message):
            self._remember(handle, message, self.db.next_seq())
            return Receipt("handled")
        if not gate.admits(handle, message.sender, message.room, bot=message.bot):
            self.strangers.greet(handle, message)
            return Receipt("refused", detail="the sender is not allowlisted")
        if not gate.is_addressed(handle, message) and not admission.continues_event(self.db, handle.name, message):
            return Receipt("refused", detail="the message does not mention the bot")
        for key in _dedupe_keys(message):
            if seq := self.db.value("SELECT seq FROM dedupe WHERE bridge = ? AND key = ?", handle.name, key):
                is_event = self.db.value("SELECT 1 FROM events WHERE seq = ?", seq)
                return Receipt("duplicate", events.event_id(seq) if is_event else "")
        if message.chat:
            gate.note_chat(self.db, handle.name, message.chat, message.sender, message.room)
        if command := commands.recognise(message):
            self._remember(handle, message, self.db.next_seq())
            self.commands.run(handle, message, *command)
            self.router.wake()
            return Receipt("handled")
        if attempt := self.verdicts.recognise(handle, message):
            return await self._judge(handle, message, attempt)
        if message.bot and message.chat and self._in_bot_loop(handle, message):
            return Receipt("refused", detail="Claude and bots have had the chat to themselves for too long")
        return self._take_as_chat(handle, message)

    def _take_as_chat(self, handle: BridgeHandle, message: Message) -> Receipt:
        quoted = self.outbox.quoted_by(handle.name, message)
        if quoted and quoted["kind"] == "prompt":
            message = replace(message, reply_to_text=HIDDEN_PROMPT)
        receipt = self.store(handle, message, quoted["session"] if quoted else None)
        if hint := self.verdicts.near_miss(handle, message):
            self.outbox.notify(handle, message.chat, hint)
            return replace(receipt, detail=hint)
        return receipt

    def store(self, handle: BridgeHandle, message: Message, wanted: int | None) -> Receipt:
        """For a message that has passed the gate. Only writes."""
        most = self.config_file.hub.max_waiting
        if self.db.value(_WAITING) >= most:
            raise Unavailable(f"{most:,} events are already waiting for a session (hub.max_waiting)")
        personal = bool(message.chat) and message.expects_answer and not message.bot
        seq = admission.store(self.db, handle.name, message, wanted=wanted, watched=personal and handle.has(Sends))
        self._remember(handle, message, seq)
        self.router.wake_for(handle.name, message)
        if message.attachments:
            wanted_ids = {file.file_id for file in message.attachments}
            files = [file for file in self.inbox.unfetched(seq) if file["file_id"] in wanted_ids]
            self.tasks.spawn(self._download(handle, seq, files))
        if (
            personal
            and message.id
            and not message.edited
            and handle.has(Reacts)
            and (emoji := handle.policy().ack_reaction)
        ):
            self.tasks.spawn(self._acknowledge(handle, message, emoji))
        return Receipt("accepted", events.event_id(seq))

    async def _judge(self, handle: BridgeHandle, message: Message, attempt: Attempt) -> Receipt:
        ruling = await self.verdicts.rule(handle, message, attempt)
        if ruling.needs_notice:
            self.outbox.notify(handle, message.chat, ruling.receipt.detail)
        if ruling.pass_on and (session := ruling.session):
            reason = replace(message, text=ruling.pass_on, expects_answer=False, digest_key="", reply_to_text="")
            if not session.serves(handle.name):  # It relays prompts here only because of a route's `reply_to`.
                self._remember(handle, message, self.db.next_seq())
                handle, reason = (
                    self.slots[LOCAL],
                    Message(reason.text, message.sender, sender_name=message.sender_name),
                )
            self.store(handle, replace(reason, session=session.name), session.seq)
        elif message.chat or ruling.receipt.status == "verdict":
            self._remember(handle, message, self.db.next_seq())
        return ruling.receipt

    def _remember(self, handle: BridgeHandle, message: Message, seq: int) -> None:
        for key in _dedupe_keys(message):
            self.db.write("INSERT OR IGNORE INTO dedupe VALUES (?, ?, ?)", handle.name, key, seq)

    def _in_bot_loop(self, handle: BridgeHandle, message: Message) -> bool:
        latest = self.db.rows(
            "SELECT bot, state, queued_at FROM events "
            "WHERE chat != '' AND bridge = ? AND chat = ? ORDER BY seq DESC LIMIT ?",
            *(handle.name, message.chat, BOT_LOOP_MESSAGES),
        )
        since = self.db.clock.now() - BOT_LOOP_WINDOW_S
        exchanges = sum(bool(e["bot"] and e["state"] == "answered" and e["queued_at"] > since) for e in latest)
        return exchanges == BOT_LOOP_MESSAGES

    async def _download(self, handle: BridgeHandle, seq: int, files: list[Row]) -> None:
        with contextlib.suppress(Unavailable):
            await self.db.durable()
            await asyncio.gather(*(self.inbox.fetch(handle, file, self.tasks) for file in files))
            if not self.inbox.unfetched(seq):
                self.db.write("UPDATE events SET files_until = 0 WHERE seq = ?", seq)
                self.router.wake()

    async def _acknowledge(self, handle: BridgeHandle, message: Message, emoji: str) -> None:
        with contextlib.suppress(ChannelError, OSError):
            await self.db.durable()
            async with self.db.clock.timeout(30):
                await cast(Reacts, handle.bridge).react(message.chat, message.id, emoji)


def _dedupe_keys(message: Message) -> tuple[str, ...]:
    if message.dedupe_keys or not message.id:
        return tuple(map(admission.storable, message.dedupe_keys))
    # An edit keeps its message's ID.
    revision = f"\x1f{message.sent_at}\x1f{admission.fingerprint(message.text)}" if message.edited else ""
    return (f"{message.chat or message.sender}\x1f{message.id}{revision}",)
