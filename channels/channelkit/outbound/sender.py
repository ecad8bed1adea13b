"""Sends the outbox's rows: one task for each lane, in order, with retries."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import structlog

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.backoff import backoff_s
from channelkit.api.bridge import Edits, Publishes, Sends
from channelkit.api.errors import BadFormatting, ChannelError, Rejected, Retry, Unavailable
from channelkit.api.messages import Outgoing, Room
from channelkit.api.redaction import explain
from channelkit.clock import Signal
from channelkit.config.config_file import ConfigFile
from channelkit.outbound.composing import parts
from channelkit.outbound.file_rules import discard
from channelkit.outbound.pacing import Pacer
from channelkit.outbound.rich_text import RichText
from channelkit.store.outbox import Lane, OutboxRow
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.tasks import Tasks, as_failure

log = structlog.get_logger()

SEND_TIMEOUT_S = 60
FILE_TIMEOUT_S = 600
# An error that a bridge did not classify is most likely its own bug, and must not block the chat for a day.
UNCLASSIFIED_ATTEMPTS = 5


class OutboxSender:
    def __init__(self, store: Store, bridges: Bridges, config_file: ConfigFile, tasks: Tasks) -> None:
        self.in_flight: dict[Lane, int] = {}
        """The `seq` of the row that each lane is sending."""
        self.changed = Signal(store.clock)
        """Fires when a row's fate, or a bridge's, may have changed."""
        self.when_lost: list[Callable[[OutboxRow, str], object]] = []
        """Called with a message that will never arrive, and why."""
        self.take_back_notice: Callable[[OutboxRow], bool] = lambda _: False
        """Called within a change, for a notice that was refused. Returns whether it will be queued again later."""
        self._store = store
        self._clock = store.clock
        self._bridges = bridges
        self._config_file = config_file
        self._tasks = tasks
        self._busy: set[Lane] = set()
        self._pacers: dict[str, Pacer] = {}
        store.outbox.watchers.append(self._start)
        store.rolled_back.watchers.append(self._resume)
        bridges.changed.watchers += [self._resume, self.changed.fire]

    def paused_until(self, bridge: str, chat: str) -> float:
        return self._pacers[bridge].paused_until(chat) if bridge in self._pacers else 0

    async def finish(self, bridge: str, patience_s: float) -> None:
        """Wait for the sends that are under way. One that is cut off would be made again."""
        await self.changed.until(lambda: all(lane.bridge != bridge for lane in self.in_flight), patience_s)

    def _resume(self) -> None:
        with contextlib.suppress(Unavailable):
            for lane in self._store.outbox.queued_lanes():
                self._start(lane)

    def _start(self, lane: Lane | None) -> None:
        handle = lane and self._bridges.get(lane.bridge)
        if lane and handle and handle.phase == "running" and lane not in self._busy:
            self._busy.add(lane)
            self._tasks.spawn(self._drain(handle, lane))

    async def _drain(self, handle: BridgeHandle, lane: Lane) -> None:
        failures = 0
        try:
            while handle.phase == "running" and (row := self._store.outbox.next_in(lane)):
                if (wait_s := row.not_before - self._clock.steady()) > 0:
                    await self._clock.sleep(wait_s)
                    continue
                try:
                    await self._deliver(handle, row)
                    failures = 0
                except (Exception, asyncio.CancelledError) as error:
                    failures = await self._handle_failure(row, as_failure(error), failures + 1)
                finally:
                    self.in_flight.pop(lane, None)
                    self.changed.fire()
        finally:
            self._busy.discard(lane)

    async def _deliver(self, handle: BridgeHandle, queued: OutboxRow) -> None:
        async with self._clock.timeout(SEND_TIMEOUT_S):
            whose = await self._pass_gate(handle, queued)
            # An address may name a person rather than their chat.
            chat = queued.chat or queued.address
            if whose == chat and not queued.chat:
                chat = await handle.bridge.direct_chat(chat)
        room = (whose.parent or whose.id) if isinstance(whose, Room) else ""
        pacer = self._pacers.setdefault(handle.name, Pacer(self._clock, handle.bridge.limits))
        await pacer.take_turn(chat, room=room, urgent=queued.urgent)
        # Read through a commit, so that nothing is sent which a rollback would take back.
        if not (row := await self._store.insist(lambda: self._claim(queued))) or handle.phase != "running":
            return
        await self._pass_gate(handle, row)  # The wait may have been long.
        message = replace(row.message, chat=chat)
        try:
            message_id = await (
                self._publish(handle, message)
                if row.audience == "public"
                else self._transmit(handle, row.message_id, message)
            )
        except Retry as retry:
            if retry.after_s is not None:
                pacer.pause(None if retry.everywhere else chat, self._clock.steady() + retry.after_s)
            raise
        await self._store.insist(lambda: self._store.outbox.mark_sent(row, chat, message_id))
        discard(message.file)

    def _claim(self, queued: OutboxRow) -> OutboxRow | None:
        """The row as it now stands, unless it has been withdrawn. From here on it no longer can be."""
        if not (row := self._store.outbox.next_in(queued.lane)) or row.seq != queued.seq:
            return None
        self.in_flight[row.lane] = row.seq
        return row

    async def _pass_gate(self, handle: BridgeHandle, row: OutboxRow) -> str | Room:
        """Access may have been withdrawn since the message was queued. Returns whose chat it is, if that is known."""
        match row.audience:
            case "chat":
                return await gate.check_chat(self._store, handle, row.address)
            case "approvers_chat":
                if (whose := await gate.check_chat(self._store, handle, row.address)) not in gate.approvers(handle):
                    raise Rejected(f"{row.address} is no longer an approver's private chat")
                return whose
            case "public":
                if not cast(Publishes, handle.bridge).may_publish():
                    raise Rejected(f"posting on {handle.name} has been switched off")
                return ""
            case "anyone":
                return ""
            case "sender" if not gate.admits(handle, row.address):
                raise Rejected(f"{row.address} is not allowlisted")
            case "approver" if row.message_id is None and row.address not in gate.approvers(handle):
                raise Rejected(f"{row.address} is no longer an approver")
        return row.address

    async def _publish(self, handle: BridgeHandle, message: Outgoing) -> str:
        async with self._clock.timeout(SEND_TIMEOUT_S):
            return str(await cast(Publishes, handle.bridge).publish(message) or "")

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

    async def _handle_failure(self, row: OutboxRow, error: BaseException, failures: int) -> int:
        """Returns how many failures in a row the lane has now had."""
        now, problem, wait_s = self._clock.steady(), explain(error), backoff_s(failures, error)
        too_old = now - time_of(row.seq) > self._config_file.hub.max_age_s
        temporary = isinstance(error, ChannelError | OSError) and not too_old
        give_up = isinstance(error, Rejected) or (not temporary and failures >= UNCLASSIFIED_ATTEMPTS)
        log.warning("send failed", bridge=row.bridge, problem=problem, again_in_s=None if give_up else round(wait_s, 1))
        if not give_up:
            await self._store.insist(lambda: self._store.outbox.put_off(row, problem, now + wait_s))
            return failures
        if row.kind == "notice" and await self._store.insist(lambda: self.take_back_notice(row)):
            return 0
        await self._store.insist(lambda: self._give_up(row, problem))
        discard(row.message.file)
        for watcher in self.when_lost if row.message_id is None else ():
            watcher(row, problem)
        return 0

    def _give_up(self, row: OutboxRow, problem: str) -> None:
        for part in self._store.outbox.batch(row.batch):
            # A prompt's buttons must never arrive without the whole command above them.
            if part.seq == row.seq or (row.kind == "prompt" and part.message_id is None):
                self._store.outbox.mark_failed(part, problem)
