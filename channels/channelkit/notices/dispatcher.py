"""Moves owed notices into the outbox, once they are due and the outbox has room for them.

There are two sorts of notice. Most have their text from the start, and are simply queued. Those about events and
refusals are stored with no text. When they are due, a `NoticeDraft` words many of them as one message, which is then
owed like any other.
"""

import asyncio
import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import structlog

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Sends
from channelkit.api.errors import Unavailable
from channelkit.api.messages import Button
from channelkit.clock import Signal
from channelkit.notices import incidents as _incidents  # noqa: F401  Importing it registers its drafts.
from channelkit.notices.audiences import GROUPS, gate_for, recipients
from channelkit.notices.draft import NoticeContext, NoticeDraft
from channelkit.notices.owing import RESPONSE, owe
from channelkit.notices.pacing import CRITICAL
from channelkit.outbound.labels import label
from channelkit.outbound.outbox import MOST_QUEUED_NOTICES, Outbox
from channelkit.schedule import NEVER, RETRY_S
from channelkit.store.notices import NoticeQueue, NoticeRow, Subject
from channelkit.store.outbox import OutboxRow, SendGate, topic_about

log = structlog.get_logger()

READ_AT_ONCE = 1000
MOST_IN_A_DRAFT = 100_000
KEPT_RESPONSES = 5
LAST_NOTICES_S = 10
"""When the hub is leaving, it waits this long for its last notices to be sent."""
AFTER_A_BUG_S = 60
WORDED = "worded"
"""The reason under which a notice is stored once a draft has worded it."""


class Dispatcher:
    """Sends all owed notices. The hub keeps `run` going."""

    def __init__(self, context: NoticeContext, outbox: Outbox) -> None:
        self._context = context
        self._store = context.store
        self._outbox = outbox
        self._woken = Signal(context.store.clock)
        self._next_at = 0.0
        self._drafting = asyncio.Lock()
        context.store.notices.watchers.append(self._wake_by)

    async def run(self) -> None:
        while True:
            self._next_at = NEVER
            try:
                await self.send_due()
            except Unavailable:
                self._wake_by(self._now() + RETRY_S)
            while self._next_at > self._now():
                await self._woken.wait(self._next_at - self._now())
            await asyncio.sleep(0)

    def review(self) -> float:
        """Wakes `run` after any change in the hub, since the outbox may have room again, or an approver may have
        appeared.
        """
        self._wake_by(0)
        return NEVER

    async def send_due(self, *, is_last_chance: bool = False) -> None:
        """Sends every notice that is due. With `is_last_chance`, the hub is leaving, so some are sent early."""
        drafts: defaultdict[tuple[type[NoticeDraft], str], list[NoticeQueue]] = defaultdict(list)
        await self._send_worded()
        for queue in self._store.notices.queues():
            if queue.reason in NoticeDraft.for_reason:
                drafts[NoticeDraft.for_reason[queue.reason], queue.audience].append(queue)
        async with self._drafting:
            self._context.sessions.allow_for_sleep()
            for (kind, audience), its_queues in drafts.items():
                try:
                    await self._draft_if_due(kind(self._context, audience, is_last_chance=is_last_chance), its_queues)
                except Unavailable:
                    raise
                except Exception:  # A bug in one kind of notice must not hold up the others.
                    log.exception("a notice cannot be put into words", kind=kind.__name__)
                    self._wake_by(self._now() + AFTER_A_BUG_S)

    async def send_before_leaving(self) -> None:
        """Tells people what is still waiting, before the hub leaves. Otherwise they would hear only once the next hub
        starts.
        """
        with contextlib.suppress(Unavailable):
            outbox = self._store.outbox
            queued = outbox.count_queued()
            # A notice takes up to three steps: it is worded, copied for each member of a group, and queued.
            for _ in range(3):
                await self.send_due(is_last_chance=True)
            await self._store.committed.until(lambda: outbox.count_queued() <= queued, LAST_NOTICES_S)

    def take_back(self, row: OutboxRow) -> bool:
        """Makes a queued notice owed again, if a mistake in a file now keeps it from an approver. Returns whether it
        did.

        Call this inside `Store.commit`.
        """
        if not _has_config_error(self._context.bridges[row.bridge], row.audience):
            return False
        for part in self._store.outbox.batch(row.batch):
            if part.state == "queued":
                chat_id = f"{part.bridge}:{part.address}"
                message = part.message
                owe(
                    self._store,
                    WORDED,
                    chat_id,
                    message.text,
                    gate=part.audience,
                    session=part.session,
                    topic=part.topic,
                    buttons=message.buttons,
                    silent=message.silent,
                )
                self._store.outbox.delete(part)
        return True

    async def _send_worded(self) -> None:
        """Queues the notices that have their text. This also runs during a long draft, so that answers to commands
        never wait.
        """
        worded: defaultdict[str, list[NoticeQueue]] = defaultdict(list)
        for queue in self._store.notices.queues():
            if queue.reason not in NoticeDraft.for_reason:
                worded[queue.audience].append(queue)
        await asyncio.gather(*(self._store.commit(partial(self._send, *each)) for each in worded.items()))

    def _now(self) -> float:
        return self._store.clock.steady()

    def _wake_by(self, due_at: float | None) -> None:
        if due_at is not None and due_at < self._next_at:
            self._next_at = due_at
            self._woken.fire()

    def _can_take(self, handle: BridgeHandle, chat: str, its_gate: SendGate) -> bool:
        return not _has_config_error(handle, its_gate) and self._outbox.has_room_for_a_notice(handle, chat)

    def _send(self, audience: str, queues: list[NoticeQueue]) -> None:
        """Queues one audience's worded notices, oldest first. This runs inside `Store.commit`."""
        notices = self._store.notices
        chats = recipients(self._context.bridges, audience)
        owed = [notice for queue in queues for notice in notices.first_in(queue, MOST_QUEUED_NOTICES)]
        for notice in sorted(owed, key=lambda each: each.seq) if chats else ():
            # Each member of a group is owed a copy, so that one member's full queue holds up no other.
            if audience in GROUPS:
                for handle, chat in chats:
                    notices.add(notice._replace(audience=f"{handle.name}:{chat}"))
            elif not self._queue(notice, *chats[0]):
                continue
            notices.mark_sent([notice.subject], notice.reason, audience)
        for queue in queues:
            if queue.reason == RESPONSE:
                notices.keep_newest(queue, KEPT_RESPONSES)

    def _queue(self, notice: NoticeRow, handle: BridgeHandle, chat: str) -> bool:
        """Puts one notice into the outbox, and returns whether it is dealt with. If its bridge cannot send at all, it
        is.
        """
        if not handle.has(Sends):
            return True
        if not self._can_take(handle, chat, notice.gate):
            return False
        origin = self._store.sessions.origin(notice.session)
        text = notice.text
        if origin and f"“{origin.name}”" not in text and not text.startswith(f"[{origin.name}] "):
            text = label(self._store, self._context.sessions, notice.session, handle.name, chat) + text
        buttons = tuple(Button(**each) for each in json.loads(notice.buttons))
        self._outbox.add_notice(
            handle,
            chat,
            text,
            notice.gate,
            buttons=buttons,
            session=notice.session,
            topic=notice.topic,
            silent=notice.silent,
        )
        return True

    async def _draft_if_due(self, draft: NoticeDraft, queues: list[NoticeQueue]) -> None:
        """Words one audience's due notices, and owes the resulting messages in their place."""
        now = self._now()
        audience = draft.audience
        ready_at = {queue: self._ready_at(draft, queue) for queue in queues}
        if min(ready_at.values()) > now:
            self._wake_by(min(ready_at.values()))
            return
        its_gate = draft.group_gate if audience in GROUPS else gate_for(audience)
        # While nobody can be reached, the notices stay here. They then become one message, and do not pile up in the
        # outbox.
        if not any(
            self._can_take(handle, chat, its_gate) for handle, chat in recipients(self._context.bridges, audience)
        ):
            return
        await self._read(draft, queues, now)
        is_critical = any(queue.is_critical and at <= now for queue, at in ready_at.items())
        wordings = draft.wordings()

        def owe_and_mark() -> None:
            for text, session, events, silent in wordings:
                topic = topic_about(events)
                owe(self._store, WORDED, audience, text, gate=its_gate, session=session, topic=topic, silent=silent)
            if draft.pacing and (wordings or draft.cards_sent):
                draft.pacing.count(self._store, audience)
                if is_critical:
                    CRITICAL.count(self._store, audience)
            if draft.marks:
                _make_all(draft.marks[0])

        await self._store.commit(owe_and_mark)
        # If the hub crashes before the last of these commits, a part of the news is sent again.
        for batch in draft.marks[1:]:
            await self._send_worded()
            await self._store.commit_with_retries(partial(_make_all, batch))
        self._wake_by(0)

    def _ready_at(self, draft: NoticeDraft, queue: NoticeQueue) -> float:
        """Returns when a queue's first notice may be sent, given the pacing."""
        if draft.is_last_chance:
            return 0 if draft.may_go_early(queue.reason) else queue.due_at
        if not draft.pacing:
            return queue.due_at
        pacing = CRITICAL if queue.is_critical else draft.pacing
        return max(queue.due_at, pacing.paused_until(self._store, queue.audience))

    async def _read(self, draft: NoticeDraft, queues: list[NoticeQueue], now: float) -> None:
        """Gives the draft the notices that are due, and then those that may go early along with them.

        Critical notices come first, so that no flood of others can keep them out.
        """
        queues = sorted(queues, key=lambda queue: not queue.is_critical)
        room = MOST_IN_A_DRAFT
        passes = [(queue, -math.inf, now) for queue in queues]
        passes += [(queue, math.nextafter(now, NEVER), NEVER) for queue in queues if draft.may_go_early(queue.reason)]
        for queue, due_from, due_by in passes:
            is_early = due_by > now and not draft.is_last_chance
            if is_early and not draft.has_news:
                continue
            position: tuple[float, Subject] = due_from, 0
            while room > 0:
                page = self._store.notices.page(queue, position, due_by, READ_AT_ONCE)
                if not page:
                    break
                draft.read(queue.reason, [subject for _, subject in page], is_early=is_early)
                position = page[-1]
                room -= len(page)
                if len(page) == READ_AT_ONCE:
                    await asyncio.sleep(0)
                    await self._send_worded()


def _has_config_error(handle: BridgeHandle, its_gate: SendGate) -> bool:
    """Returns whether the outbox would refuse this message, because a mistake in a file leaves unclear who the
    approvers are.
    """
    return its_gate in ("approver", "approvers_chat") and bool(handle.config_error())


def _make_all(marks: list[Callable[[], None]]) -> None:
    for mark in marks:
        mark()
