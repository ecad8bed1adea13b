"""Why an event waits, or ended unseen. The router acts on the same value that people are shown."""

import math
import shlex
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from channelkit.clock import iso, moment
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.choosing import choose_for, project_of, was_dropped
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store.chats import Tie
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

CONGESTION_RECHECK_S = 0.1
MOST_COUNTED = 10_000
UNSEEN_S = 30
"""How long a session may take to show a message before its sender is told."""
MESSAGE_UNANSWERED_S = 120


class Kind(Enum):
    NO_SESSION = auto()
    BUSY = auto()
    PASSING = auto()
    """It should be over in a moment."""
    UNREAD = auto()
    ENDED = auto()


class Wait(NamedTuple):
    kind: Kind
    reason: str
    remedy: str = ""
    """For the user at the machine."""
    until: float = math.inf
    """When to look again, if nothing else changes."""

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.reason, self.remedy)))


class Target(NamedTuple):
    session: Session
    connection: Connection


_USUAL_S = {Kind.PASSING: 120, Kind.UNREAD: 5}
NO_HUB = Wait(Kind.NO_SESSION, "no hub answers", "run `channelkit start`")
_NEVER_SEEN = {
    "cancelled": "it was cancelled",
    "expired": "it expired before a session took it",
    "unconfirmed": "it was sent to three sessions, and none confirmed reading it",
    "blocked": "a UserPromptSubmit hook of the session blocked it",
    "superseded": "later news resolved it while it waited",
    "revoked": "its sender was removed while it waited",
}


def why_ended(event: EventRow) -> Wait | None:
    """For an event that ended before Claude saw it."""
    if event.outcome not in _NEVER_SEEN:
        return None
    return Wait(Kind.ENDED, _NEVER_SEEN[event.outcome], "`channelkit events replay` sends it again")


@dataclass(frozen=True, slots=True)
class Waits:
    _store: Store
    _sessions: Sessions
    _config_file: ConfigFile

    def target(self, event: EventRow) -> Target | Wait:
        """Where it can be written, turns and the budget aside."""
        if not (session := choose_for(self._store, self._sessions, event)):
            return self._no_session(event)
        if session.stopped_at:
            return Wait(Kind.NO_SESSION, f"the session “{session.name}” is suspended", "resume it with `fg`")
        now, connection = self._store.clock.steady(), session.connection_for(event.bridge)
        if not connection or connection not in session.ready:
            return Wait(Kind.PASSING, f"the session “{session.name}” is connecting")
        if connection.congested:
            return Wait(Kind.PASSING, "the session is not reading", until=now + CONGESTION_RECHECK_S)
        if (whole_at := max(event.parts_until, event.files_until)) > now:
            return Wait(Kind.PASSING, "its parts or files are still arriving", until=whole_at)
        if event.has_files and self._store.attachments.await_hearing(event.seq):
            return Wait(Kind.PASSING, "its voice note is being transcribed")
        return Target(session, connection)

    def for_turn(self, session: Session) -> Wait | None:
        if (until := session.turn.busy_until) > self._store.clock.steady() and self._config_file.hub.hold_while_busy:
            return Wait(Kind.BUSY, f"Claude is busy in the session “{session.name}”", "it goes after the turn", until)
        return None

    def why(self, event: EventRow) -> Wait | None:
        """None once Claude has seen it."""
        if event.state == "pushed":
            return self._unread(event)
        if event.state != "stored":
            return why_ended(event)
        if isinstance(target := self.target(event), Wait):
            return target
        if busy := self.for_turn(target.session):
            return busy
        if event.digest_key and not event.caller_waits:
            return Wait(Kind.PASSING, "many alerts have come", "it goes in the next overview, within a minute")
        return Wait(Kind.PASSING, "earlier events go first")

    def answer_due_by(self, event: EventRow, patience_s: float) -> float:
        """For an event that Claude has seen. Until this time, an answer may well be coming."""
        session = self._sessions.get(event.holder)
        return max((event.seen_at or 0) + patience_s, session.turn.running_until if session else 0)

    def why_unanswered(self, event: EventRow) -> str:
        """For an event that has no outcome yet, once its answer is overdue."""
        session = self._sessions.get(event.holder)
        if not session:
            return "the session ended before Claude answered"
        return f"Claude has not answered, and may still be working in the session “{session.name}”"

    def causes(self) -> list[dict[str, Any]]:
        """Everything that waits for more than a moment, oldest first."""
        events, clock = self._store.events, self._store.clock
        found: dict[tuple[str, Wait], list[EventRow]] = {}
        for head in sorted(events.lane_heads("stored") + events.lane_heads("pushed")):
            waited_s = clock.steady() - (head.queued_at if head.state == "stored" else head.pushed_at or 0)
            if (why := self.why(head)) and waited_s >= _USUAL_S.get(why.kind, 0):
                found.setdefault((head.bridge, why._replace(until=0)), []).append(head)

        def described(bridge: str, why: Wait, heads: list[EventRow]) -> dict[str, Any]:
            counts = [events.count_in_lane(each.lane, each.state, MOST_COUNTED, not_held_by=()) for each in heads]
            since, count = (
                clock.wall(min(each.queued_at for each in heads)),
                f"{sum(counts):,}{'+' * (MOST_COUNTED in counts)}",
            )
            text = f"{count} waiting from {bridge} since {moment(since)}: {why.reason}"
            fields = {"bridge": bridge, "count": sum(counts), "since": iso(since), "kind": why.kind.name.lower()}
            return fields | {"text": text, "remedy": why.remedy or "see `channelkit doctor`"}

        return [described(*key, heads) for key, heads in found.items()]

    def _no_session(self, event: EventRow) -> Wait:
        if event.pinned_at and event.addressed:
            return self._no_pinned_worker(event)
        if event.pinned_at:
            return self._no_pinned_session(event)
        name, bridge = event.addressed or event.tie.label, event.bridge
        tie = Tie(name=event.addressed) if event.addressed else event.tie
        fitting = [each for each in self._sessions if each.fits(tie) and not each.memory.worker]
        if (project := project_of(self._sessions, event)) and not (fitting := self._sessions.terminals_in(project)):
            return self._no_worker(event, project)
        naming = f" --name {shlex.quote(tie.name)}" * bool(tie.name)
        if any(each.serves(bridge) for each in fitting):
            who = f"the session “{name}”" if name else "Claude Code is running, but"
            return Wait(
                Kind.NO_SESSION,
                f"{who} was started without this channel",
                f"start it again with `channelkit start{naming}`",
            )
        if fitting:
            reason = f"the session “{name}” does not serve" if name else "no open session serves"
            return Wait(Kind.NO_SESSION, f"{reason} the {bridge} bridge", f"run `channelkit start {bridge}{naming}`")
        reason = f"the session “{name}” is not listening" if name else "no Claude Code session is listening"
        return Wait(Kind.NO_SESSION, reason, f"run `channelkit start{naming}`" + f" in {tie.folder}" * bool(tie.folder))

    def _no_pinned_session(self, event: EventRow) -> Wait:
        origin = self._store.sessions.origin(event.wanted)
        name, remedy = (
            origin.name if origin else event.tie.label,
            f"run `channelkit start {event.bridge}` in {event.tie.folder}",
        )
        author = self._sessions.get(event.wanted)
        if not author:
            reason = f"the session “{name}” has ended, and only the next session in its folder can take over"
        elif author.serves(event.bridge):
            reason = f"the session “{name}” was started without this channel"
        else:
            reason = f"the session “{name}” does not serve the {event.bridge} bridge"
        return Wait(Kind.NO_SESSION, reason, remedy)

    def _no_pinned_worker(self, event: EventRow) -> Wait:
        project, for_whom = project_of(self._sessions, event), f"it is for the worker “{event.addressed}”"
        if not project:
            return Wait(Kind.NO_SESSION, f"{for_whom}, whose project is no longer listed")
        terminals = self._sessions.terminals_in(project)
        if not terminals:
            return self._no_worker(event, project)
        reason = f"{for_whom}, which does not run while the session “{terminals[0].name}” is open in its project"
        return Wait(Kind.NO_SESSION, reason, "close that session")

    def _no_worker(self, event: EventRow, project: Project) -> Wait:
        if was_dropped(self._store, event):
            reason = "a session was sent it with its channel off, and no worker stands in for that"
            return Wait(Kind.NO_SESSION, reason, "see `channelkit doctor`; `channelkit events replay` sends it afresh")
        if project.problem:
            return Wait(Kind.NO_SESSION, f"no worker runs for “{project.name}”", project.problem)
        return Wait(Kind.PASSING, f"a worker is starting for “{project.name}”")

    def _unread(self, event: EventRow) -> Wait:
        if not (session := self._sessions.get(event.holder)):
            return Wait(Kind.PASSING, "its session has just ended")
        if self._store.pushes.is_queued(event.seq, session.seq) or session.turn.is_running(self._store.clock.steady()):
            return Wait(Kind.UNREAD, f"the session “{session.name}” is busy", "it has the event in its queue")
        return Wait(Kind.UNREAD, f"the session “{session.name}” has not picked it up", "run `channelkit doctor`")
