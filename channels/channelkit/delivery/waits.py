"""Says why an event has not reached Claude: what it waits for, or why it ended unseen.

The router asks `Waits.target` whether an event can go, and people are shown the same answer. So what they are told is
always the real reason.
"""

import math
import shlex
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from channelkit.clock import iso, moment
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.choosing import choose_for, name_chosen, project_for_a_task, project_of, was_dropped
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, SessionConnection, Sessions
from channelkit.store.chats import SessionSelector
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

CONGESTION_RECHECK_S = 0.1
MOST_COUNTED = 10_000
UNSEEN_S = 30
"""How long a session may show no sign of a pushed message before the sender is told."""
MESSAGE_UNANSWERED_S = 120
"""How long Claude may leave a message unanswered, outside a running turn, before the sender is told."""


class WaitKind(Enum):
    """The kinds of reason why Claude has not seen an event."""

    NO_SESSION = auto()
    """No session can take it, and a person must do something about that."""
    BUSY = auto()
    """Its session is in a turn."""
    QUEUED = auto()
    """Its task waits for another task to finish."""
    PASSING = auto()
    """It waits for something that should be over in a moment."""
    UNREAD = auto()
    """It has been pushed, and Claude has not read it yet."""
    ENDED = auto()
    """It has been given up."""


class Wait(NamedTuple):
    """Why Claude has not seen an event, in words for a person."""

    kind: WaitKind
    reason: str
    remedy: str = ""
    """What the user at the machine can do about it, or what will happen next."""
    until: float = math.inf
    """When the router should look again, if nothing else changes."""

    @property
    def ends_by_itself(self) -> bool:
        """True if the event only waits for Claude to finish other work, so that nobody needs to do anything."""
        return self.kind in (WaitKind.BUSY, WaitKind.QUEUED) or self.remedy == _IN_ITS_QUEUE

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.reason, self.remedy)))


class Target(NamedTuple):
    """The session that an event goes to, and the connection to write it to."""

    session: Session
    connection: SessionConnection


# A wait of these kinds is normal for this long, so `status` does not list it before then.
_USUAL_S = {WaitKind.PASSING: 120, WaitKind.UNREAD: 5}
NO_HUB = Wait(WaitKind.NO_SESSION, "the hub is not answering", "run `channelkit start`")
MAY_STILL_BE_READ = "a session has it already, and may still read it"
_IN_ITS_QUEUE = "it has the event in its queue"
_CHANNEL_MAY_BE_OFF = "`channelkit doctor --probe` tests whether its channel is on"
_NEVER_SEEN = {
    "cancelled": "it was cancelled",
    "expired": "it expired before a session took it",
    "unconfirmed": "it was sent to three sessions, and none confirmed reading it",
    "blocked": "one of the session's UserPromptSubmit hooks blocked it",
    "superseded": "later news resolved it, or took its place, while it waited",
    "folded": "it updated its incident, and was not news for Claude",
    "revoked": "its sender's access was removed while it waited",
    "dropped": "an app dropped it",
}


def may_still_be_read(event: EventRow) -> bool:
    """Returns whether the event was cancelled after it had been pushed. Nothing can take it back from the session."""
    return event.outcome == "cancelled" and (event.pushed_at or 0) >= event.queued_at


def why_ended(event: EventRow) -> Wait | None:
    """Returns why an event ended before Claude saw it, or None if it did not."""
    if event.outcome not in _NEVER_SEEN:
        return None
    if may_still_be_read(event):
        return Wait(WaitKind.ENDED, f"{_NEVER_SEEN[event.outcome]}, but {MAY_STILL_BE_READ}")
    reason = event.outcome_detail or _NEVER_SEEN[event.outcome]
    return Wait(WaitKind.ENDED, reason, "to send it again, use `channelkit events replay`")


@dataclass(frozen=True, slots=True)
class Waits:
    """Works out, from the present state of the sessions, where an event can go or why it cannot."""

    _store: Store
    _sessions: Sessions
    _config_file: ConfigFile

    def target(self, event: EventRow) -> Target | Wait:
        """Returns where the event can be written now, or what it waits for.

        This does not consider whether the session is in a turn, nor the alert budget.
        """
        session = choose_for(self._store, self._sessions, event)
        if not session:
            return self._no_session(event)
        if session.suspended_at:
            return Wait(WaitKind.NO_SESSION, f"the session “{session.name}” is suspended", "resume it with `fg`")
        now = self._store.clock.steady()
        connection = session.connection_for(event.bridge)
        if not connection or connection not in session.ready:
            return Wait(WaitKind.PASSING, f"the session “{session.name}” is connecting")
        if connection.congested:
            return Wait(
                WaitKind.PASSING, "the session is slow to take what it has been sent", until=now + CONGESTION_RECHECK_S
            )
        whole_at = max(event.parts_until, event.files_until)
        if whole_at > now:
            return Wait(WaitKind.PASSING, "the rest of the message, or its files, are still arriving", until=whole_at)
        if event.has_files and self._store.attachments.await_hearing(event.seq):
            return Wait(WaitKind.PASSING, "its voice note is being transcribed")
        if event.awaits_apps:
            return Wait(WaitKind.PASSING, "an app's filter has yet to see it")
        return Target(session, connection)

    def for_turn(self, session: Session) -> Wait | None:
        """Returns a wait if the session is in a turn that events must be held back for."""
        until = session.turn.busy_until
        if until > self._store.clock.steady() and self._config_file.hub.hold_while_busy:
            reason = f"Claude is busy in the session “{session.name}”"
            return Wait(WaitKind.BUSY, reason, "it will be sent when the turn ends", until)
        return None

    def why(self, event: EventRow) -> Wait | None:
        """Returns why Claude has not seen the event, or None if Claude has."""
        if event.state == "pushed":
            return self._unread(event)
        if event.state != "stored":
            return why_ended(event)
        target = self.target(event)
        if isinstance(target, Wait):
            return target
        busy = self.for_turn(target.session)
        if busy:
            return busy
        if event.digest_key and not event.caller_waits:
            return Wait(
                WaitKind.PASSING, "many alerts have arrived", "Claude will get an overview of them within a minute"
            )
        return Wait(WaitKind.PASSING, "earlier events are being sent first")

    def answer_due_by(self, event: EventRow, patience_s: float) -> float:
        """Returns until when an answer may well be coming, for an event that Claude has seen."""
        session = self._sessions.get(event.holder)
        return max((event.seen_at or 0) + patience_s, session.turn.running_until if session else 0)

    def why_unanswered(self, event: EventRow) -> str:
        """Returns why an event that Claude has seen has no answer, once that answer is overdue."""
        session = self._sessions.get(event.holder)
        if not session:
            return "the session ended before Claude answered"
        return f"Claude has not answered, and may still be working in the session “{session.name}”"

    def causes(self) -> list[dict[str, Any]]:
        """Returns a description of everything that has waited for more than a moment, oldest first, for `status`."""
        events = self._store.events
        clock = self._store.clock
        found: dict[tuple[str, Wait], list[EventRow]] = {}
        for head in sorted(events.lane_heads("stored") + events.lane_heads("pushed")):
            waited_s = clock.steady() - (head.queued_at if head.state == "stored" else head.pushed_at or 0)
            why = self.why(head)
            if why and waited_s >= _USUAL_S.get(why.kind, 0):
                found.setdefault((head.bridge, why._replace(until=0)), []).append(head)

        def described(bridge: str, why: Wait, heads: list[EventRow]) -> dict[str, Any]:
            counts = [events.count_in_lane(each.lane, each.state, MOST_COUNTED, not_held_by=()) for each in heads]
            since = clock.wall(min(each.queued_at for each in heads))
            count = f"{sum(counts):,}+" if MOST_COUNTED in counts else f"{sum(counts):,}"
            text = f"{count} waiting from {bridge} since {moment(since)}: {why.reason}"
            fields = {"bridge": bridge, "count": sum(counts), "since": iso(since), "kind": why.kind.name.lower()}
            remedy = why.remedy or "see `channelkit doctor`"
            return fields | {"text": text, "remedy": remedy, "ends_by_itself": why.ends_by_itself}

        return [described(*key, heads) for key, heads in found.items()]

    def _no_session(self, event: EventRow) -> Wait:
        """Explains why no session can take the event, and how to start one that can."""
        if event.pinned_at and event.addressed:
            return self._no_pinned_task(event)
        if event.pinned_at:
            return self._no_pinned_session(event)
        name = event.addressed or name_chosen(self._store, self._sessions, event.bridge, event.chat, event.selector)
        bridge = event.bridge
        selector = SessionSelector(name=event.addressed) if event.addressed else event.selector
        fitting = [each for each in self._sessions if each.fits(selector) and not each.saved.worker]
        project = project_of(self._store, self._sessions, event)
        if project:
            fitting = self._sessions.terminals_in(project)
            if not fitting or project_for_a_task(self._store, self._sessions, event):
                return self._no_worker(event, project)
        naming = f" --name {shlex.quote(selector.name)}" if selector.name else ""
        if any(each.serves(bridge) for each in fitting):
            who = f"the session “{name}”" if name else "Claude Code is running, but"
            return Wait(
                WaitKind.NO_SESSION,
                f"{who} was started without this channel",
                f"start it again with `channelkit start{naming}`",
            )
        if fitting:
            reason = f"the session “{name}” does not serve" if name else "no open session serves"
            return Wait(
                WaitKind.NO_SESSION, f"{reason} the {bridge} bridge", f"run `channelkit start {bridge}{naming}`"
            )
        reason = f"the session “{name}” is not listening" if name else "no Claude Code session is listening"
        if selector.folder and any(each.name == name and each.saved.cwd != selector.folder for each in self._sessions):
            reason = f"the chosen session “{name}” has closed, and the open one with that name is in another folder"
        where = f" in {selector.folder}" if selector.folder else ""
        return Wait(WaitKind.NO_SESSION, reason, f"run `channelkit start{naming}`{where}")

    def _no_pinned_session(self, event: EventRow) -> Wait:
        """Explains the wait of a reply to a terminal session's message."""
        origin = self._store.sessions.origin(event.wanted)
        name = origin.name if origin else event.selector.label
        remedy = f"run `channelkit start {event.bridge}` in {event.selector.folder}"
        author = self._sessions.get(event.wanted)
        if not author:
            which = "with that name in its folder" if event.selector.name else "in its folder"
            reason = f"the session “{name}” has ended, and only the next session {which} can take over"
        elif author.serves(event.bridge):
            reason = f"the session “{name}” was started without this channel"
        else:
            reason = f"the session “{name}” does not serve the {event.bridge} bridge"
        return Wait(WaitKind.NO_SESSION, reason, remedy)

    def _no_pinned_task(self, event: EventRow) -> Wait:
        """Explains the wait of a reply to a task's message."""
        project = project_of(self._store, self._sessions, event)
        if not project:
            return Wait(WaitKind.NO_SESSION, f"it is for “{event.addressed}”, which is no longer listed in config.toml")
        return self._no_worker(event, project)

    def _no_worker(self, event: EventRow, project: Project) -> Wait:
        if was_dropped(self._store, event):
            reason = "it was sent to a session whose channel is off, and a worker may not take such an event"
            remedy = "run `channelkit doctor`, then send it again with `channelkit events replay`"
            return Wait(WaitKind.NO_SESSION, reason, remedy)
        if event.task in project.queue:
            return Wait(WaitKind.QUEUED, project.queue[event.task])
        task = self._store.tasks.get(event.task)
        if task and task.terminal:
            return Wait(WaitKind.NO_SESSION, f"the task {task.task_id} is open at a terminal", "close that session")
        terminals = [] if task and task.works_in_a_copy else self._sessions.terminals_in(project)
        if task and terminals:
            reason = (
                f"the task {task.task_id} does not run while the session “{terminals[0].name}” is open in its project"
            )
            return Wait(WaitKind.NO_SESSION, reason, "close that session")
        if project.problem:
            return Wait(WaitKind.NO_SESSION, f"no worker can run for “{project.name}”", project.problem)
        return Wait(WaitKind.PASSING, f"a worker is starting for “{project.name}”")

    def _unread(self, event: EventRow) -> Wait:
        """Explains why a pushed event has not been read."""
        session = self._sessions.get(event.holder)
        if not session:
            return Wait(WaitKind.PASSING, "its session has just ended")
        is_queued = self._store.pushes.is_queued(event.seq, session.seq)
        if is_queued or session.turn.is_running(self._store.clock.steady()):
            # A session whose channel is off drops the event, and is just as busy with what is typed at its terminal.
            remedy = _IN_ITS_QUEUE if is_queued or session.saved.channel_on else _CHANNEL_MAY_BE_OFF
            return Wait(WaitKind.UNREAD, f"the session “{session.name}” is busy", remedy)
        return Wait(WaitKind.UNREAD, f"the session “{session.name}” has not picked it up", _CHANNEL_MAY_BE_OFF)
