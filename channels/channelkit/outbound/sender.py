"""Takes messages from the outbox and hands them to their bridges, in order, with retries.

The outbox is divided into lanes. Each chat has one lane for replies and one for everything else, so a card never waits
behind an upload. A lane with queued messages has a task of its own, so a chat that fails holds up no other. Each
message passes the gate again just before it is sent, since access may have been taken away meanwhile.
"""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import structlog

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.backoff import backoff_s
from channelkit.api.bridge import Edits, Limits, Publishes, Rate, Sends
from channelkit.api.errors import BadFormatting, ChannelError, Rejected, Retry, Unavailable
from channelkit.api.messages import Outgoing, Room
from channelkit.api.redaction import explain
from channelkit.background import Background, as_failure
from channelkit.clock import Clock, Signal
from channelkit.config.config_file import ConfigFile
from channelkit.outbound.composing import parts
from channelkit.outbound.file_rules import discard
from channelkit.outbound.rich_text import RichText
from channelkit.sessions import conversations
from channelkit.store.outbox import Lane, OutboxRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

log = structlog.get_logger()

SEND_TIMEOUT_S = 60
FILE_TIMEOUT_S = 600
# An error that a bridge has not classified is most likely its own bug. It is tried only this often, so that it does not
# block the chat for a day.
UNCLASSIFIED_ATTEMPTS = 5
FAILURES_BEFORE_SHOWN = 3
FAILURE_SHOWN_S = 86400
_EVERY_CHAT = ""


class SendPacer:
    """Delays one bridge's messages, by its declared rate limits and by any pause that its platform has asked for."""

    def __init__(self, clock: Clock, limits: Limits) -> None:
        self._clock = clock
        self._limits = limits
        self._sent: dict[tuple[str, Rate], deque[float]] = {}
        """For each chat, room or the whole bridge, when its latest messages were sent."""
        self._paused_until: dict[str, float] = {}
        self._urgent_waiting: Counter[str] = Counter()

    def pause(self, chat: str | None, until: float) -> None:
        """Stops sending to a chat until that time. None stops every chat."""
        key = chat or _EVERY_CHAT
        self._paused_until[key] = max(until, self._paused_until.get(key, 0))

    def paused_until(self, chat: str) -> float:
        return max(self._paused_until.get(chat, 0), self._paused_until.get(_EVERY_CHAT, 0))

    async def take_turn(self, chat: str, *, room: str, urgent: bool) -> None:
        """Waits until one message may be sent. An urgent one goes before any ordinary one in its chat."""
        rates = (
            (_EVERY_CHAT, self._limits.overall),
            (chat, self._limits.per_chat),
            (room, self._limits.per_room if room else None),
        )
        windows = {
            (key, rate): self._sent.setdefault((key, rate), deque(maxlen=rate.count)) for key, rate in rates if rate
        }
        if urgent:
            self._urgent_waiting[chat] += 1
        try:
            while True:
                free_at = [sent[0] + rate.per_s for (_, rate), sent in windows.items() if len(sent) == rate.count]
                wait_s = max([self.paused_until(chat), *free_at]) - self._clock.steady()
                if wait_s <= 0 and (urgent or not self._urgent_waiting[chat]):
                    break
                await self._clock.sleep(max(wait_s, 0.005))
        finally:
            if urgent:
                self._urgent_waiting[chat] -= 1
        for sent in windows.values():
            sent.append(self._clock.steady())


class OutboxSender:
    """Sends the outbox. It starts by itself whenever a message is queued, or a bridge starts running."""

    def __init__(self, store: Store, bridges: Bridges, config_file: ConfigFile, background: Background) -> None:
        self.in_flight: dict[Lane, int] = {}
        """The `seq` of the message that each lane is sending now."""
        self.changed = Signal(store.clock)
        """Fires when a message may have been sent or have failed, or a bridge's state has changed."""
        self.when_lost: list[Callable[[OutboxRow, str], object]] = []
        """These are called with a message that will never arrive, and the reason."""
        self.when_edit_is_lost: list[Callable[[OutboxRow], object]] = []
        """These are called with a message that was sent, and whose latest edit will never arrive."""
        self.take_back_notice: Callable[[OutboxRow], bool] = lambda _: False
        """This is called inside a commit for a notice that could not be sent. It returns whether it will be queued
        again later.
        """
        self._store = store
        self._clock = store.clock
        self._bridges = bridges
        self._config_file = config_file
        self._background = background
        self._busy: set[Lane] = set()
        self._pacers: dict[str, SendPacer] = {}
        store.outbox.watchers.append(self._start)
        store.rolled_back.watchers.append(self._resume)
        bridges.changed.watchers += [self._resume, self.changed.fire]

    def paused_until(self, bridge: str, chat: str) -> float:
        return self._pacers[bridge].paused_until(chat) if bridge in self._pacers else 0

    async def finish(self, bridge: str, patience_s: float) -> None:
        """Waits for a bridge's sends that are under way, before it is closed. A send that is cut off would be
        repeated.
        """
        await self.changed.until(lambda: all(lane.bridge != bridge for lane in self.in_flight), patience_s)

    def _resume(self) -> None:
        with contextlib.suppress(Unavailable):
            for lane in self._store.outbox.queued_lanes():
                self._start(lane)

    def _start(self, lane: Lane | None) -> None:
        handle = lane and self._bridges.get(lane.bridge)
        if lane and handle and handle.phase == "running" and lane not in self._busy:
            self._busy.add(lane)
            self._background.spawn(self._drain(handle, lane))

    async def _drain(self, handle: BridgeHandle, lane: Lane) -> None:
        """Sends a lane's messages until it is empty, or its bridge stops."""
        failures = 0
        try:
            while handle.phase == "running":
                row = self._store.outbox.next_in(lane)
                if not row:
                    break
                wait_s = row.not_before - self._clock.steady()
                if wait_s > 0:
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
                if not failures:
                    handle.report(None, topic=_topic_of_retries(lane))
        finally:
            self._busy.discard(lane)
            handle.report(None, topic=_topic_of_retries(lane))

    async def _deliver(self, handle: BridgeHandle, queued: OutboxRow) -> None:
        async with self._clock.timeout(SEND_TIMEOUT_S):
            whose = await self._pass_gate(handle, queued)
            chat = await self._chat_for(handle, queued, whose)
        room = (whose.parent or whose.id) if isinstance(whose, Room) else ""
        pacer = self._pacers.setdefault(handle.name, SendPacer(self._clock, handle.bridge.limits))
        await pacer.take_turn(chat, room=room, urgent=queued.urgent)
        # The row is read again through a commit, so that nothing is sent which a rollback would then take back.
        row = await self._store.commit_with_retries(lambda: self._claim(queued))
        if not row or handle.phase != "running":
            return
        # The wait for a turn may have been long, so the gate is asked again.
        whose = await self._pass_gate(handle, row)
        if whose and not isinstance(whose, Room):
            async with self._clock.timeout(SEND_TIMEOUT_S):
                await gate.check_still_private(handle, chat, may_be_a_room=row.audience == "chat")
        message = replace(row.message, chat=chat, conversation=conversations.of_session(self._store, row.session))
        if row.message_id and handle.has(Edits):
            message = replace(message, key=f"{message.key}-r{row.revision}")
        try:
            if row.audience == "public":
                message_id = await self._publish(handle, message)
            else:
                message_id = await self._transmit(handle, row.message_id, message)
        except Retry as retry:
            if retry.after_s is not None:
                pacer.pause(None if retry.everywhere else chat, self._clock.steady() + retry.after_s)
            raise
        await self._store.commit_with_retries(lambda: self._store.outbox.mark_sent(row, chat, message_id))
        discard(message.file)
        if row.audience == "approver":
            handle.report(None, topic=_topic_of_approver(row))

    async def _chat_for(self, handle: BridgeHandle, row: OutboxRow, whose: str | Room) -> str:
        """Returns the chat that a message goes to. Its address may name a person, and not their chat."""
        if row.chat or whose != row.address:
            return row.chat or row.address
        # All the parts of a card go to one chat, so that its buttons are never away from its command.
        sent_to = [each.chat for each in self._store.outbox.batch(row.batch) if each.chat and each.lane == row.lane]
        return sent_to[0] if sent_to else await handle.bridge.direct_chat(row.address)

    def _claim(self, queued: OutboxRow) -> OutboxRow | None:
        """Returns the row as it now stands, or None if it has been withdrawn. From here on, it cannot be withdrawn."""
        row = self._store.outbox.next_in(queued.lane)
        if not row or row.seq != queued.seq:
            return None
        self.in_flight[row.lane] = row.seq
        return row

    async def _pass_gate(self, handle: BridgeHandle, row: OutboxRow) -> str | Room:
        """Raises `Rejected` unless the message may still be sent. Returns the sender or the room that the chat belongs
        to, if known.
        """
        match row.audience:
            case "chat":
                return await gate.check_chat(self._store, handle, row.address)
            case "approvers_chat":
                whose = await gate.check_chat(self._store, handle, row.address)
                if whose not in gate.approvers(handle):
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
            # An approver who has been removed may still have a card edited, so that it loses its buttons.
            case "approver" if row.message_id is None and row.address not in gate.approvers(handle):
                raise Rejected(f"{row.address} is no longer an approver")
        return row.address

    async def _publish(self, handle: BridgeHandle, message: Outgoing) -> str:
        async with self._clock.timeout(SEND_TIMEOUT_S):
            return str(await cast(Publishes, handle.bridge).publish(message) or "")

    async def _transmit(self, handle: BridgeHandle, message_id: str | None, message: Outgoing) -> str:
        """Sends a message or, if it has an ID already, edits it. Returns its ID.

        If the platform refuses the formatting, the message is sent again as plain text.
        """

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
        # In plain text the addresses of links are written out, which can take more than one message.
        like = replace(message, markup="", buttons=())
        *first, last = parts(handle, RichText(message.text, message.spans), like, plain=True)
        for index, part in enumerate(first):
            await once(replace(part, key=f"{message.key}-{index}"), None)
        return await once(replace(last, buttons=message.buttons), message_id)

    async def _handle_failure(self, row: OutboxRow, error: BaseException, failures: int) -> int:
        """Schedules another try, or gives the message up. Returns how many failures in a row the lane has now had."""
        now = self._clock.steady()
        problem = explain(error)
        if problem == "TimeoutError":
            problem = f"{row.bridge} did not answer in time"
        wait_s = backoff_s(failures, error)
        too_old = now - time_of(row.seq) > self._config_file.hub.max_age_s
        temporary = isinstance(error, ChannelError | OSError) and not too_old
        give_up = isinstance(error, Rejected) or (not temporary and failures >= UNCLASSIFIED_ATTEMPTS)
        log.warning("send failed", bridge=row.bridge, problem=problem, again_in_s=None if give_up else round(wait_s, 1))
        if give_up:
            self._show_if_an_approver_is_cut_off(row, problem, _topic_of_approver(row))
        elif failures >= FAILURES_BEFORE_SHOWN:
            self._show_if_an_approver_is_cut_off(row, problem, _topic_of_retries(row.lane))
        if not give_up:
            await self._store.commit_with_retries(lambda: self._store.outbox.put_off(row, problem, now + wait_s))
            return failures
        if row.kind == "notice" and await self._store.commit_with_retries(lambda: self.take_back_notice(row)):
            return 0
        await self._store.commit_with_retries(lambda: self._give_up(row, problem))
        discard(row.message.file)
        if row.message_id is None:
            for watcher in self.when_lost:
                watcher(row, problem)
        else:
            for edit_watcher in self.when_edit_is_lost:
                edit_watcher(row)
        return 0

    def _show_if_an_approver_is_cut_off(self, row: OutboxRow, problem: str, topic: str) -> None:
        """Marks the bridge as degraded in `status`. That ends early if the approver is reached, or is removed."""
        handle = self._bridges[row.bridge]
        if row.audience != "approver" or row.message_id is not None or row.address not in gate.approvers(handle):
            return
        what = "a prompt" if row.kind == "prompt" else "a message"
        text = f"{what} could not be sent to {row.address}: {problem}"
        if not self._store.chats.private_chats(row.bridge, row.address):
            text += "; they may need to write to the bot in private first"
        handle.report(
            text,
            topic=topic,
            for_s=FAILURE_SHOWN_S,
            only_while=lambda: row.address in gate.last_known_approvers(handle),
        )

    def _give_up(self, row: OutboxRow, problem: str) -> None:
        for part in self._store.outbox.batch(row.batch):
            # All the unsent parts of a card fail together. Its buttons must never arrive without the whole command
            # above them.
            if part.seq == row.seq or (row.kind == "prompt" and part.message_id is None):
                self._store.outbox.mark_failed(part, problem)


def _topic_of_approver(row: OutboxRow) -> str:
    """Returns the topic in `status` for a message that was given up. Only one that reaches the approver clears it."""
    return f"channelkit approver {row.address}"


def _topic_of_retries(lane: Lane) -> str:
    """Returns the topic in `status` for a message that is being tried again. It is cleared once those tries end."""
    return f"channelkit retries {lane.urgent} {lane.address}"
