"""Sends the outbox's rows: one task for each lane, in order, with retries."""

import asyncio
from dataclasses import replace
from typing import NamedTuple, cast

import structlog

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Edits, Sends
from channelkit.api.errors import BadFormatting, ChannelError, Rejected, Retry
from channelkit.api.messages import Outgoing, Room
from channelkit.api.redaction import explain
from channelkit.config.config_file import ConfigFile
from channelkit.outbound import payloads
from channelkit.outbound.composing import parts
from channelkit.outbound.file_rules import discard
from channelkit.outbound.pacing import Pacer
from channelkit.outbound.rich_text import RichText
from channelkit.store.database import Database, Row, time_of
from channelkit.tasks import Tasks, as_failure

log = structlog.get_logger()

SEND_TIMEOUT_S = 60
FILE_TIMEOUT_S = 600
LONGEST_BACKOFF_S = 60
# An error that a bridge did not classify is most likely its own bug, and must not block the chat for a day.
UNCLASSIFIED_ATTEMPTS = 5


class Lane(NamedTuple):
    bridge: str
    urgent: bool
    address: str


class OutboxSender:
    def __init__(self, db: Database, slots: dict[str, BridgeHandle], config_file: ConfigFile, tasks: Tasks) -> None:
        self.in_flight: dict[int, str] = {}
        """The rows that are being sent, and their bridges."""
        self._db = db
        self._clock = db.clock
        self._bridges = slots
        self._config_file = config_file
        self._tasks = tasks
        self._busy: set[Lane] = set()
        self._pacers: dict[str, Pacer] = {}

    def wake(self, lane: Lane) -> None:
        if lane not in self._busy and lane.bridge in self._bridges:
            self._busy.add(lane)
            self._tasks.spawn(self._drain(lane))

    def resume(self, bridge: str) -> None:
        query = "SELECT DISTINCT urgent, address FROM outbox WHERE state = 'queued' AND bridge = ?"
        for urgent, address in self._db.rows(query, bridge):
            self.wake(Lane(bridge, bool(urgent), address))

    def paused_until(self, bridge: str, chat: str) -> float:
        return self._pacers[bridge].paused_until(chat) if bridge in self._pacers else 0

    async def _drain(self, lane: Lane) -> None:
        handle = self._bridges[lane.bridge]
        query = "SELECT * FROM outbox WHERE state = 'queued' AND bridge = ? AND urgent = ? AND address = ? ORDER BY seq"
        failures = 0
        try:
            # Nothing is sent before it is on disk, or a rollback would have it sent twice.
            await self._db.insist(lambda: None)
            while handle.phase == "running" and (row := self._db.row(f"{query} LIMIT 1", *lane)):
                if (wait_s := row["not_before"] - self._clock.now()) > 0:
                    await self._clock.sleep(wait_s)
                    continue
                try:
                    await self._deliver(handle, row)
                    failures = 0
                except (Exception, asyncio.CancelledError) as error:
                    failures = await self._handle_failure(handle, row, as_failure(error), failures + 1)
                finally:
                    self.in_flight.pop(row["seq"], None)
        finally:
            self._busy.discard(lane)

    async def _deliver(self, handle: BridgeHandle, row: Row) -> None:
        seq = row["seq"]
        async with self._clock.timeout(SEND_TIMEOUT_S):
            whose = await self._pass_gate(handle, row)
            # An address may name a person rather than their chat.
            chat: str = row["chat"] or row["address"]
            if whose == chat and not row["chat"]:
                chat = await handle.bridge.direct_chat(chat)
        room = (whose.parent or whose.id) if isinstance(whose, Room) else ""
        pacer = self._pacers.setdefault(handle.name, Pacer(self._clock, handle.bridge.limits))
        await pacer.take_turn(chat, room=room, urgent=row["urgent"])
        await self._pass_gate(handle, row)  # The wait may have been long.
        await self._db.durable()
        latest = self._db.row("SELECT * FROM outbox WHERE seq = ? AND state = 'queued'", seq)
        if latest is None or handle.phase != "running":
            return
        self.in_flight[seq] = handle.name
        message = payloads.load(latest["payload"], chat, f"{seq:x}")
        try:
            message_id = await self._transmit(handle, latest["message_id"], message)
        except Retry as retry:
            if retry.after_s is not None:
                pacer.pause(None if retry.everywhere else chat, self._clock.now() + retry.after_s)
            raise
        await self._db.insist(
            lambda: self._db.write(
                """UPDATE outbox SET chat = ?, message_id = ?, problem = '', not_before = 0,
                   state = iif(revision = ?, 'sent', 'queued') WHERE seq = ?""",
                *(chat, message_id, latest["revision"], seq),
            )
        )
        discard(message.file)

    async def _pass_gate(self, handle: BridgeHandle, row: Row) -> str | Room:
        """Access may have been withdrawn since the message was queued. Returns whose chat it is, if that is known."""
        address: str = row["address"]
        match row["audience"]:
            case "chat":
                return await gate.check_chat(self._db, handle, address)
            case "anyone":
                return ""
            case "sender" if not gate.admits(handle, address):
                raise Rejected(f"{address} is not allowlisted")
            case "approver" if row["message_id"] is None and address not in gate.approvers(handle):
                raise Rejected(f"{address} is no longer an approver")
        return address

    async def _transmit(self, handle: BridgeHandle, message_id: str | None, message: Outgoing) -> str:
        async def once(outgoing: Outgoing, edits: str | None) -> str:
            async with self._clock.timeout(FILE_TIMEOUT_S if outgoing.file else SEND_TIMEOUT_S):
                if edits and handle.has(Edits):
                    await cast(Edits, handle.bridge).edit(edits, outgoing)
                    return edits
                return str(await cast(Sends, handle.bridge).send(outgoing) or "")

        try:
            return await once(message, message_id)
        except BadFormatting:
            if not message.spans and not message.markup:
                raise
        # Link addresses are written out, which can take more than one message.
        like = replace(message, markup="", buttons=())
        *first, last = parts(handle, RichText(message.text, message.spans).plain(), like)
        for index, part in enumerate(first):
            await once(replace(part, key=f"{message.key}-{index}"), None)
        return await once(replace(last, buttons=message.buttons), message_id)

    async def _handle_failure(self, handle: BridgeHandle, row: Row, error: BaseException, failures: int) -> int:
        """Returns how many failures in a row the lane has now had."""
        now, problem = self._clock.now(), explain(error)
        temporary = isinstance(error, ChannelError | OSError) and not isinstance(error, Rejected)
        too_old = now - time_of(row["seq"]) > self._config_file.hub.max_age_s and failures >= UNCLASSIFIED_ATTEMPTS
        give_up = isinstance(error, Rejected) or too_old or (not temporary and failures >= UNCLASSIFIED_ATTEMPTS)
        wait_s = error.after_s if isinstance(error, Retry) else None
        if wait_s is None:
            wait_s = min(0.5 * 2 ** min(failures, 10), LONGEST_BACKOFF_S)
        log.warning("send failed", bridge=handle.name, problem=problem, again_in_s=None if give_up else wait_s)
        await self._db.insist(lambda: self._record_failure(row, problem, None if give_up else now + wait_s))
        if give_up:
            discard(payloads.load(row["payload"]).file)
        return 0 if give_up else failures

    def _record_failure(self, row: Row, problem: str, again_at: float | None) -> None:
        if again_at is not None:
            self._db.write("UPDATE outbox SET problem = ?, not_before = ? WHERE seq = ?", problem, again_at, row["seq"])
            return
        self._db.write("UPDATE outbox SET state = 'failed', problem = ? WHERE seq = ?", problem, row["seq"])
        if row["kind"] == "prompt":
            # The buttons must never arrive without the whole command above them.
            self._db.write(
                "UPDATE outbox SET state = 'failed', problem = ? WHERE batch = ? AND message_id IS NULL",
                *(problem, row["batch"]),
            )
