"""The loop that decides what each session gets next.

Stored events wait in lanes. A lane is a queue of events that are routed alike, such as one chat's messages, and its
oldest event is its head. Each round of the loop looks at every head, finds its session, and follows these rules:

- While a session is in a turn, its events are held back. Each turn then gets events whose answers go to one place, so
  that its final text can be forwarded there.
- People's messages go before alerts, but only for a few turns in a row.
- Alerts go one by one within a budget, and past that as an overview. See `pace.py`.
- An event that has been hurried goes even in the middle of a turn.

The loop sleeps until something is written that could change its decisions, or until a time that it has noted.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import structlog

from channelkit.api.errors import Unavailable
from channelkit.clock import Signal
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.choosing import choose_for
from channelkit.delivery.overview import Overview
from channelkit.delivery.pace import WINDOW_S, AlertBudget, AlertPacer, cost
from channelkit.delivery.pusher import EventPusher
from channelkit.delivery.waits import Target, Wait, Waits
from channelkit.schedule import NEVER
from channelkit.sessions.observations import EventPushed
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import EXPECTED_S
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

log = structlog.get_logger()

PUSHED_AT_ONCE = 50
PEOPLE_IN_A_ROW = 3
"""How many turns in a row people may have while an alert waits."""
# Only a session's first turn shows whether it has hooks. After its first push, others wait this long for a hook to
# arrive.
FIRST_HOOK_S = 2
IDLE_S = 60
"""How long a lane is left alone after an unexpected error."""
RETRY_S = 1
"""How long a lane is left alone after the database has failed."""


@dataclass(slots=True)
class TurnGroup:
    """The heads of the lanes whose events may share a turn, and the session that they go to."""

    target: Target
    heads: list[EventRow] = field(default_factory=list)

    @property
    def is_person(self) -> bool:
        return any(head.chat and not head.bot for head in self.heads)


@dataclass(slots=True)
class SessionUsage:
    """What one session has been sent lately."""

    budget: AlertBudget = field(default_factory=AlertBudget)
    people_in_a_row: int = 0
    is_new: bool = True
    """True until the session has been sent anything."""


class Router:
    """Pushes stored events to sessions. The hub keeps `run` going."""

    def __init__(
        self, store: Store, sessions: Sessions, config_file: ConfigFile, waits: Waits, pusher: EventPusher
    ) -> None:
        self.held_for: set[Session] = set()
        """The sessions for which an event is being held back until their turn ends."""
        self.began_holding = Signal(store.clock)
        """Fires when a session is added to `held_for`."""
        self._store = store
        self._clock = store.clock
        self._sessions = sessions
        self._config_file = config_file
        self._settings = config_file.hub
        self._waits = waits
        self._pusher = pusher
        self._pace = AlertPacer(store)
        self._accounts: defaultdict[Session, SessionUsage] = defaultdict(SessionUsage)
        self._woken = Signal(store.clock)
        self._next_at = 0.0
        """When the next round is due."""
        self._resting: dict[str, float] = {}
        """The lanes that are left alone after an error, and until when."""
        self._held_up: set[str] = set()
        """The lanes whose head cannot go yet. A new event behind such a head changes nothing, so it starts no round."""
        self._stuck_from: dict[tuple[Session, str], int] = {}
        """For each session and chat, the oldest message that cannot go yet. Later ones wait for it, to keep their
        order.
        """
        self._attempts: list[tuple[EventRow, Awaitable[object]]] = []
        """The commits that this round has begun, each with the head of its lane."""
        self._overviews: list[TurnGroup] = []
        """The overviews that this round has decided to push."""
        # The router wakes when an event is written, and not when it is committed, so that the event and its push can
        # share one commit.
        store.events.watchers.append(self._wake)
        store.chats.watchers.append(self._wake)
        store.rolled_back.watchers.append(self._wake)
        sessions.changed.watchers.append(self._wake)

    async def run(self) -> None:
        while True:
            self._route()
            for head, attempt in self._attempts:
                await self._outcome(head, attempt)
            for group in self._overviews:
                await self._push_overview(group)
            wait_s = self._next_at - self._clock.steady()
            await (self._woken.wait(wait_s) if wait_s > 0 else asyncio.sleep(0))

    def follow_settings(self) -> float:
        """Starts a round if the `[hub]` settings have changed. The hub's schedule calls this."""
        if self._config_file.hub is not self._settings:
            self._settings = self._config_file.hub
            self._wake()
        return NEVER

    def _route(self) -> None:
        """Runs one round. It begins the commits that push events, and notes when the next round is due."""
        self._sessions.allow_for_sleep()
        now = self._clock.steady()
        events = self._store.events
        self._resting = {lane: until for lane, until in self._resting.items() if until > now}
        self._next_at = min(self._resting.values(), default=NEVER)
        self._held_up = set(self._resting)
        self._attempts = []
        self._overviews = []
        self.held_for = set()
        self._stuck_from = {}
        for gone in [session for session in self._accounts if not session.present]:
            del self._accounts[gone]
        for event in events.hurried():
            self._attempt(event, partial(self._push_if_due, event))
        waiting: defaultdict[Session, dict[object, TurnGroup]] = defaultdict(dict)
        for head in events.lane_heads("stored"):
            self._attempt(head, partial(self._add_to_waiting, head, waiting))
        for session, groups in waiting.items():
            self._serve(session, list(groups.values()))

    def _attempt(self, head: EventRow, change: Callable[[], object]) -> None:
        """Runs a step for one lane in a commit of its own, so that a lane that fails holds up no other."""
        if head.lane not in self._resting:
            self._attempts.append((head, self._store.commit(change)))

    async def _outcome(self, head: EventRow, attempt: Awaitable[object]) -> None:
        """Waits for a lane's commit, and leaves the lane alone for a while if that has failed."""
        try:
            await attempt
        except Exception as error:
            if not isinstance(error, Unavailable):
                log.error("an event cannot be routed", event_id=head.event_id, exc_info=error)
            self._resting[head.lane] = self._clock.steady() + (RETRY_S if isinstance(error, Unavailable) else IDLE_S)
            self._again_at(self._resting[head.lane])

    def _wake(self, new_in_lane: str | None = None) -> None:
        """Starts a round, unless all that has happened is a new event in a lane that is held up."""
        if new_in_lane not in self._held_up:
            self._next_at = 0
            self._woken.fire()

    def _again_at(self, moment: float) -> None:
        self._next_at = min(self._next_at, moment)

    def _hold(self, heads: Iterable[EventRow], until: float) -> None:
        self._held_up.update(head.lane for head in heads)
        self._again_at(until)

    def _push_if_due(self, event: EventRow) -> None:
        """Pushes a hurried event once its `push_by` time has come, even into a running turn."""
        now = self._clock.steady()
        if event.push_by > now:
            self._again_at(event.push_by)
            return
        target = self._waits.target(event)
        if isinstance(target, Wait):
            self._again_at(target.until)
        elif target.session.saved.worker and not event.chat and self._waits.for_turn(target.session):
            return  # Only a person's own message may join a task's turn. The router is woken when that turn ends.
        elif event.caller_waits and self._has_a_question(target.session):
            return  # The router is woken when that other question ends.
        elif event.caller_waits and not self._can_afford(event, target.session):
            self._again_at(now + WINDOW_S)
        else:
            self._push([event], target)

    def _add_to_waiting(self, head: EventRow, waiting: defaultdict[Session, dict[object, TurnGroup]]) -> None:
        """Adds a lane's head to what waits for its session. If it cannot go yet, the lane is held, or its old events
        expire.
        """
        now = self._clock.steady()
        max_age_s = self._config_file.hub.max_age_s
        # The age is taken from `seq` and not from `queued_at`, since a replayed head is fresh while the events behind
        # it may not be.
        overdue = now > max(time_of(head.seq) + max_age_s, head.kept_until)
        if overdue and self._store.events.expire(head.lane, now - max_age_s, now):
            return
        self._again_at(max(head.queued_at + max_age_s, head.kept_until, now) + 0.01)
        target = self._waits.target(head)
        if isinstance(target, Wait):
            self._hold([head], target.until)
            session = choose_for(self._store, self._sessions, head) if head.chat else None
            if session:
                self._stuck_from.setdefault((session, head.chat_id), head.seq)
        elif head.seq < self._stuck_from.get((target.session, head.chat_id), math.inf):
            group = waiting[target.session].setdefault(self._group_key(head, target), TurnGroup(target))
            group.heads.append(head)

    def _group_key(self, head: EventRow, target: Target) -> object:
        """Returns a key that is equal for lanes that may share a turn."""
        if head.chat:
            return head.chat_id
        if head.caller_waits:
            return head.seq
        by_turn = self._goes_by_turns(target.session) or self._may_go_by_turns(target.session)
        return target.connection, head.answer_in if by_turn else ""

    def _has_a_question(self, session: Session) -> bool:
        """Returns whether the session already has an event that a script waits for.

        A turn has only one final text, so it can answer only one script.
        """
        return session.saved.has_hooks and self._store.events.has_a_question(session.seq)

    def _can_afford(self, question: EventRow, session: Session) -> bool:
        """Returns whether the budget has room for an event that a script waits for.

        Such an event never goes into an overview. If it is larger than the whole budget, it needs the budget to be
        untouched.
        """
        most = self._config_file.hub.alert_chars_per_turn
        return not question.digest_key or self._budget_left(session) >= min(cost(question), most)

    def _goes_by_turns(self, session: Session) -> bool:
        """Returns whether events are held back during this session's turns. Only hooks show when a turn ends."""
        return session.saved.has_hooks and self._config_file.hub.hold_while_busy

    def _may_go_by_turns(self, session: Session) -> bool:
        """Returns whether the session is so new that it may yet prove to have hooks."""
        return self._accounts[session].is_new and self._config_file.hub.hold_while_busy

    def _serve(self, session: Session, groups: list[TurnGroup]) -> None:
        """Sends a session as many of its waiting groups as it can take now, and holds back the rest."""
        account = self._accounts[session]
        people_first = account.people_in_a_row < PEOPLE_IN_A_ROW
        others_wait = not all(group.is_person for group in groups)
        # `False` sorts first, so this puts people first or last.
        for group in sorted(groups, key=lambda each: each.is_person != people_first):
            busy = self._waits.for_turn(session)
            if busy:
                self._hold(group.heads, busy.until)
                self.held_for.add(session)
                self.began_holding.fire()
            elif self._serve_group(group):
                account.people_in_a_row = account.people_in_a_row + 1 if group.is_person and others_wait else 0
                others_may_follow = len(groups) > 1 or group.heads[0].caller_waits
                if self._may_go_by_turns(session) and not session.saved.has_hooks and others_may_follow:
                    self._store.commit_soon(partial(self._expect_turn, session, FIRST_HOOK_S))
                account.is_new = False

    def _serve_group(self, group: TurnGroup) -> bool:
        """Pushes one group's events, and returns whether anything goes now."""
        target = group.target
        limit = self._config_file.hub.alert_chars_per_turn
        budget = self._accounts[target.session].budget
        for_a_turn = self._goes_by_turns(target.session)
        if for_a_turn:
            budget.renew()
        if group.heads[0].caller_waits:
            return self._serve_question(group.heads[0], target)
        if group.heads[0].chat:
            self._attempt(group.heads[0], partial(self._push_messages, group))
            return True
        plan = self._pace.plan([head for head in group.heads if head.digest_key], budget, limit, for_a_turn=for_a_turn)
        unlimited = [head for head in group.heads if not head.digest_key]
        for head in unlimited:
            self._attempt(head, partial(self._push_lane, head, target))
        for alerts in plan.singles:
            self._attempt(alerts[0], partial(self._push, alerts, target))
        overview_is_due = plan.due <= self._clock.steady()
        if overview_is_due:
            self._overviews.append(TurnGroup(target, plan.folded))
            if for_a_turn:
                self._store.commit_soon(partial(self._expect_turn, target.session))
        else:
            self._hold(plan.folded, plan.due)
        return bool(unlimited or plan.singles or overview_is_due)

    def _serve_question(self, question: EventRow, target: Target) -> bool:
        """Pushes an event that a script waits for, alone. Returns whether it goes now."""
        if not self._can_afford(question, target.session):
            self._hold([question], self._clock.steady() + WINDOW_S)
            return False
        self._attempt(question, partial(self._push, [question], target))
        return True

    def _push_messages(self, group: TurnGroup) -> None:
        """Pushes a chat's messages in the order that they were sent, although its replies and plain messages are in
        different lanes.
        """
        events = self._store.events
        first = group.heads[0]
        waiting = sorted(each for head in group.heads for each in events.in_lane(head.lane, "stored", PUSHED_AT_ONCE))
        stuck_from = self._stuck_from.get((group.target.session, first.chat_id), math.inf)
        self._push([each for each in waiting[:PUSHED_AT_ONCE] if each.seq < stuck_from], group.target)

    def _push_lane(self, head: EventRow, target: Target) -> None:
        self._push(self._store.events.in_lane(head.lane, "stored", PUSHED_AT_ONCE), target)

    def _push(self, events: Sequence[EventRow], target: Target) -> None:
        """Pushes the events in order. It stops at the first that is for another session, or is answered in another
        chat.
        """
        now = self._clock.steady()
        for event in events:
            if event is not events[0] and (event.answer_in, self._waits.target(event)) != (events[0].answer_in, target):
                break
            if not self._pusher.push(event, target):
                continue
            if event.digest_key:
                self._pace.source_pace(event).count_singles(now, 1)
                self._accounts[target.session].budget.spend(now, cost(event))
            if self._goes_by_turns(target.session):
                self._expect_turn(target.session)

    async def _push_overview(self, group: TurnGroup) -> None:
        target = group.target
        overview = Overview(self._store.next_seq(), group.heads[0])
        for head in group.heads:
            before = overview.size
            await self._outcome(head, self._pusher.gather(overview, head.lane, target))
            self._pace.source_pace(head).count_overview(self._clock.steady(), overview.size - before)
        if overview.size:
            size = await self._pusher.push_overview(overview, target, self._budget_left(target.session))
            self._accounts[target.session].budget.spend(self._clock.steady(), size, overview=True)
            if self._goes_by_turns(target.session):
                self._store.commit_soon(partial(self._expect_turn, target.session))

    def _budget_left(self, session: Session) -> int:
        return self._accounts[session].budget.left(self._clock.steady(), self._config_file.hub.alert_chars_per_turn)

    def _expect_turn(self, session: Session, within_s: float = EXPECTED_S) -> None:
        """Counts the session as busy from now on, since what has been pushed will start a turn."""
        self._sessions.observe(session, EventPushed(within_s))
