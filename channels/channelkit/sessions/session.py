"""The Claude Code sessions that the hub knows, and what it saves about each.

A session is one Claude Code process. It reaches the hub through a connector, which is the `channelkit serve` process
that Claude Code starts as an MCP server. A session outlives a restart of the hub, so most of what is known about it is
saved in the database.

Only this package changes a session's fields. Other packages report what they have learnt by calling a method.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

from pydantic import TypeAdapter

from channelkit.clock import Signal
from channelkit.config.registry import LOCAL
from channelkit.schedule import NEVER, RETRY_S
from channelkit.sessions.observations import (
    EndingHandled,
    FinalTextQueued,
    Interrupted,
    Observation,
    Replied,
    Slept,
    TurnInputs,
)
from channelkit.sessions.projects import Project, checkout_in_use, repos_of
from channelkit.sessions.turn import EndedTurn, Turn, advance, take_back
from channelkit.store.chats import SessionSelector
from channelkit.store.sessions import SessionRow
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow

LONGEST_NAME = 48
MOST_RUNNING_TOOLS = 100
SHORTEST_SLEEP_S = 1


@dataclass(frozen=True, slots=True)
class ClientProcess:
    """The process that started a connector, which is normally Claude Code."""

    identity: str
    """A text that is the same for every connector of one session, and differs between sessions."""
    arguments: Sequence[str] | None
    """Its command-line arguments, or None if they cannot be read."""
    pid: int
    program: str
    """The path of its executable if that is known to be Claude Code, and otherwise an empty string."""
    env: Mapping[str, str] = field(repr=False)


class SessionConnection(Protocol):
    """One connector's connection to the hub. A session has one for each channelkit server that it runs."""

    process: tuple[int, float]
    """The connector's process ID and start time."""
    client: ClientProcess
    bridges: frozenset[str]
    """The names of the bridges that it serves."""
    enabled: bool
    """False if Claude Code was started without the flag that turns this server's channel on."""
    relays: bool
    """True if it has told Claude Code that it relays permission prompts."""
    problems: list[str]

    @property
    def congested(self) -> bool:
        """True while the connector has not taken what was written to it, so that nothing more should be pushed."""

    def push(self, content: str, meta: dict[str, str]) -> None:
        """Sends an event to Claude."""

    def send_verdict(self, request_id: str, behavior: str) -> None:
        """Answers a permission request with `allow` or `deny`."""

    def note_saved(self, saved: bool) -> None:
        """Tells the connector whether the session's turn is saved. If it is not, the connector warns the next hub."""


@dataclass(frozen=True)
class AwayChat:
    """The approver's private chat that gets a session's terminal turns while away mode is on."""

    bridge: str
    chat: str
    approver: str
    asked_at: float
    probe: str
    """The ID of the event that was sent to test the session's channel, if one was needed."""
    shown: bool = False
    """True once the terminal has shown that away mode is on."""

    @property
    def chat_id(self) -> str:
        return f"{self.bridge}:{self.chat}"


class RunningTool(NamedTuple):
    """A tool call that has started and not finished. `subject` is its command or its path."""

    tool: str
    subject: str
    since: float


@dataclass
class SavedSession:
    """What is saved about a session, as JSON in the `sessions` table. Renaming a field needs a migration."""

    name: str
    """The name by which people choose it. No other open session has the same one."""
    cwd: str
    since: float
    """When the session joined."""
    given_name: str = ""
    """The value of its `--name` option, if it has one."""
    opened_beside: list[int] = field(default_factory=list)
    """The sessions that were already open in its folder when it began. It never takes over their messages."""
    repos: list[str] = field(default_factory=list)
    """The repositories that its folder is a checkout of, as `owner/name`."""
    serves: list[str] = field(default_factory=list)
    """The bridges that its connectors serve."""
    listens: list[str] = field(default_factory=list)
    """Those of the bridges whose channel Claude Code was started with. Only their events are pushed to it."""
    connectors: list[tuple[int, float]] = field(default_factory=list)
    """The process ID and start time of each of its connectors."""
    responsive: bool = False
    """True once it has reacted to something that it was sent."""
    channel_on: bool = False
    """True once its channel is known to work, because it has read a pushed event or has sent a permission request.

    A tool call is no proof, since tools work with the channel off. Until this is true, the session's hooks send nothing
    to a chat and decide nothing.
    """
    has_hooks: bool = False
    """True once any hook of the session has reached the hub."""
    permission_mode: str = ""
    worker: str = ""
    """The name of the project, if the session is the worker of one of its tasks. It is empty for a terminal session."""
    task: int = 0
    """The `seq` of that task."""
    is_in_a_copy: bool = False
    """True if that task works in a copy of its project, and so in a sandbox."""
    away: AwayChat | None = None
    last_hook: tuple[int, int] | None = None
    """The connector's process ID and the request ID of the last hook recorded, so that a repeat can be recognised."""
    turn: Turn = field(default_factory=Turn)
    """The current or last turn. It changes only through `Sessions`."""
    interrupted_at: float = 0
    """The last time that someone is known to have pressed Esc or No at the terminal."""
    working_folder: str = ""
    """The folder that Claude is working in, as the last hook gave it. It differs from `cwd` in a worktree."""
    transcript_pattern: str = ""
    """A glob pattern for where the transcript will appear. The file does not exist before the first prompt."""
    transcript: str = ""
    transcript_offset: int = 0
    """How many bytes of the transcript have been read."""
    early_replies: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each chat, the time and `seq` of a reply that came before the evidence of which message it answers."""


_SAVED_SESSIONS = TypeAdapter(SavedSession)


@dataclass(slots=True, eq=False)
class Session:
    """One session: what is saved about it, and what only this hub process knows."""

    seq: int
    """Its number in the database."""
    identity: str
    saved: SavedSession
    connections: list[SessionConnection] = field(default_factory=list)
    is_transcript_unread: bool = False
    """True if the last attempt to read its transcript failed."""
    ready: set[SessionConnection] = field(default_factory=set)
    """The connections that have been open for long enough that Claude Code no longer drops pushes."""
    silent: bool = False
    """True if it has been sent events, and has shown no sign of them."""
    suspended_at: float = 0
    """When its process was first found suspended or dead. It is 0 while the process runs."""
    is_long_suspended: bool = False
    """True after 10 s of suspension. Its events then go to another session, if there is one."""
    hooks_through: SessionConnection | None = None
    """The connection whose hooks count. See `takes_hooks_from`."""
    leaving: bool = False
    """True for a worker that will finish its current turn and take no other."""
    spares_attempts: bool = False
    """True for a worker whose Claude Code has not started yet, or cannot work at all.

    If the session ends like this, it does not count as one of the few attempts to deliver each of its events.
    """
    running: list[RunningTool] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.saved.name

    @property
    def turn(self) -> Turn:
        return self.saved.turn

    @property
    def selector(self) -> SessionSelector:
        """The selector that a chat stores when it chooses this session with `/use`."""
        return SessionSelector(self.saved.cwd, self.saved.given_name)

    @property
    def checkout(self) -> str:
        """The folder that holds Claude's changes, which may be a worktree. Reading this property looks at the disk."""
        return checkout_in_use(self.saved.cwd, self.saved.working_folder)

    @property
    def unresponsive(self) -> bool:
        return self.silent or self.is_long_suspended

    @property
    def state(self) -> str:
        if not self.saved.listens:
            return "not_enabled"
        return "unresponsive" if self.unresponsive else "listening"

    @property
    def present(self) -> bool:
        """False once the session has left. The hub keeps it a little longer, to read the end of its transcript."""
        return bool(self.connections or self.saved.connectors)

    def fits(self, selector: SessionSelector) -> bool:
        """Returns whether this is one of the sessions that the selector describes. An empty selector fits all."""
        if not selector.folder:
            return selector.name in ("", self.name)
        return selector.folder == self.saved.cwd and selector.name in ("", self.saved.given_name)

    def serves(self, bridge: str) -> bool:
        return bridge == LOCAL or bridge in self.saved.serves

    def listens_to(self, bridge: str) -> bool:
        return bridge in self.saved.listens

    def connection_for(self, bridge: str) -> SessionConnection | None:
        """Returns a connection through which this bridge's events can be pushed, if there is one."""
        return next((c for c in self.connections if c.enabled and (bridge in c.bridges or bridge == LOCAL)), None)

    def takes_hooks_from(self, connection: SessionConnection) -> bool:
        """Returns whether a hook from this connection counts.

        If hooks are set up for two channelkit servers, each hook arrives twice. Only the server that sent one first
        counts.
        """
        if self.hooks_through not in self.connections:
            self.hooks_through = connection
        return self.hooks_through is connection

    def note_tool_started(self, tool: RunningTool) -> None:
        self.running = [*self.running[-MOST_RUNNING_TOOLS:], tool]

    def note_tool_finished(self, tool: str, subject: str) -> None:
        """Takes one call off the list. If none has this subject, one of the user's hooks has changed its input."""
        alike = [each for each in self.running if each.tool == tool]
        if alike:
            finished = next((each for each in alike if each.subject == subject), alike[-1])
            self.running = [each for each in self.running if each is not finished]

    def note_no_tool_runs(self) -> None:
        self.running = []

    def note_client_works(self) -> None:
        self.spares_attempts = False

    def note_client_cannot_work(self) -> None:
        self.leaving = self.spares_attempts = True

    def take_no_more_turns(self) -> None:
        self.leaving = True

    def expect_transcript(self, pattern: str) -> None:
        self.saved.transcript_pattern = pattern

    def note_transcript_read(self, *, has_failed: bool) -> None:
        self.is_transcript_unread = has_failed

    def note_place_in_transcript(self, path: str, offset: int) -> None:
        """Records how far the transcript has been read. That is not worth a save, so it is saved with the next one."""
        self.saved.transcript = path
        self.saved.transcript_offset = offset


class Sessions:
    """All the sessions that are open, or that may still reconnect after a restart of the hub.

    A method that saves must be called inside `Store.commit`. If that commit fails, what was observed stays true in
    memory, and `save_overdue` saves it later.
    """

    def __init__(self, store: Store) -> None:
        self.changed = Signal(store.clock)
        """Fires whenever it may have changed which session can take an event."""
        self.projects: dict[str, Project] = {}
        """The projects that are listed for workers, by name."""
        self._store = store
        self._live = {row.seq: Session(row.seq, row.identity, self._recall(row)) for row in store.sessions.live()}
        self._unsaved: set[Session] = set()
        self._asleep_s = store.clock.asleep_s()

    def __iter__(self) -> Iterator[Session]:
        """Iterates over the sessions, oldest first."""
        return iter(sorted(self._live.values(), key=lambda session: session.saved.since))

    def get(self, seq: int | None) -> Session | None:
        """Returns a session that the hub still keeps. It may have just left: see `Session.present`."""
        return self._live.get(seq or 0)

    def get_present(self, seq: int | None) -> Session | None:
        """Returns a session unless it has left. Use this for whatever a person may choose or send to."""
        session = self.get(seq)
        return session if session and session.present else None

    def get_even_if_ended(self, seq: int) -> Session | None:
        """Returns a session or, if it has ended, what was last saved of it. That must only be read."""
        row = None if seq in self._live else self._store.sessions.get(seq)
        return Session(row.seq, row.identity, self._recall(row)) if row else self.get(seq)

    def of_task(self, task: TaskRow) -> Session | None:
        """Returns the task's worker, or the terminal session that `channelkit resume` has handed the task to."""
        if task.terminal:
            return next((e for e in self if any(c.client.pid == task.terminal[0] for c in e.connections)), None)
        return min((each for each in self if each.saved.task == task.seq), key=lambda each: each.leaving, default=None)

    def repos_worked_on(self) -> set[str]:
        """Returns the repositories that an open session or a listed project has a remote for."""
        of_sessions = (repo for session in self for repo in session.saved.repos)
        return {*of_sessions, *(repo for project in self.projects.values() for repo in project.repos)}

    def terminals_in(self, project: Project) -> list[Session]:
        """Returns the terminal sessions that are open in the project's folder."""
        return [each for each in self if each.present and not each.saved.worker and project.holds(each.saved.cwd)]

    def open(self, identity: str, given_name: str, cwd: str) -> Session:
        """Returns the session with this identity, and creates it if there is none."""
        known = next((session for session in self if session.identity == identity), None)
        session = known or self._new(identity, given_name or os.path.basename(cwd), cwd)
        session.saved.given_name = session.saved.given_name or given_name
        session.saved.repos = repos_of(session.saved.cwd)
        return session

    def _new(self, identity: str, name: str, cwd: str) -> Session:
        # If the user reconnects the MCP server, it is still the same session, and keeps its record of what it was sent.
        earlier = self._store.sessions.with_identity(identity)
        saved = SavedSession(self._unused(name), cwd, self._store.clock.steady())
        if earlier:
            recalled = self._recall(earlier)
            saved.turn = replace(recalled.turn, endings=())
            saved.opened_beside = recalled.opened_beside
        else:
            saved.opened_beside = [each.seq for each in self if each.present and each.saved.cwd == cwd]
        session = Session(earlier.seq if earlier else self._store.next_seq(), identity, saved)
        return self._live.setdefault(session.seq, session)

    def connect(self, session: Session, connections: list[SessionConnection]) -> None:
        """Replaces the session's connections. Even with none, events are still routed to it until `forget`."""
        saved = session.saved
        session.connections = connections
        session.ready.intersection_update(connections)
        saved.connectors = [each.process for each in connections]
        if connections:
            saved.serves = sorted({name for each in connections for name in each.bridges})
            saved.listens = sorted({name for each in connections if each.enabled for name in (*each.bridges, LOCAL)})
        self.changed.fire()
        self.save(session)

    def disconnect_all(self) -> None:
        """Drops every connection, for when the hub is shutting down. That ends no session, so nothing is saved."""
        for session in self:
            session.connections.clear()

    def mark_worker(self, session: Session, task: TaskRow) -> None:
        """Marks a session as a task's worker. The hub itself provides a worker's channel and hooks, so both work."""
        session.saved.worker = task.project
        session.saved.task = task.seq
        session.saved.is_in_a_copy = task.works_in_a_copy
        session.saved.channel_on = session.saved.has_hooks = session.spares_attempts = True

    def mark_channel_on(self, session: Session) -> None:
        if not session.saved.channel_on:
            session.saved.channel_on = True
            self.save(session)

    def note_hook(self, session: Session, number: tuple[int, int] | None, permission_mode: str, folder: str) -> None:
        """Records that a hook has arrived, with what it says about the session. An empty value changes nothing."""
        saved = session.saved
        saved.last_hook = number or saved.last_hook
        latest = True, permission_mode or saved.permission_mode, folder or saved.working_folder
        if latest != (saved.has_hooks, saved.permission_mode, saved.working_folder):
            saved.has_hooks, saved.permission_mode, saved.working_folder = latest
            self.save(session)

    def set_away(self, session: Session, away: AwayChat | None) -> None:
        """Turns away mode on or, with None, off. Unlike an observation, this is undone if the commit fails."""
        before = session.saved.away
        if away != before:
            self._store.on_rollback(partial(setattr, session.saved, "away", before))
            session.saved.away = away
            self.save(session)

    def allow_for_sleep(self) -> None:
        """Keeps time in which the machine slept from counting as silence in any turn.

        Call this before judging whether a turn has been silent for too long.
        """
        clock = self._store.clock
        slept_s = clock.asleep_s() - self._asleep_s
        if slept_s >= SHORTEST_SLEEP_S:
            self._asleep_s += slept_s
            for session in self:
                session.saved.turn = advance(session.turn, Slept(slept_s), clock.steady()).turn
            self.changed.fire()

    def mark_ready(self, session: Session, connection: SessionConnection) -> None:
        session.ready.add(connection)
        self.changed.fire()

    def mark_silent(self, session: Session, silent: bool) -> None:
        if silent != session.silent:
            session.silent = silent
            self.changed.fire()

    def mark_suspended(self, session: Session, since: float, *, gives_way: bool) -> None:
        """Records since when the session's process has been suspended, and whether another session should take over."""
        if (since, gives_way) != (session.suspended_at, session.is_long_suspended):
            session.suspended_at = since
            session.is_long_suspended = gives_way
            self.changed.fire()

    def observe(self, session: Session, observation: Observation) -> TurnInputs:
        """Advances the session's turn, and saves it if it has changed.

        Returns what Claude is now known to have read. If that can be anything, call `EvidenceRecorder.observe` instead,
        which also marks those events as seen.
        """
        before = session.turn
        now = self._store.clock.steady()
        session.saved.turn, seen = advance(before, observation, now)
        # If the commit fails, what the session did is still true. But what the hub itself stored in that commit is
        # gone, so the turn must forget it.
        if isinstance(observation, Replied | FinalTextQueued) and session.turn != before:
            began_at = observation.began_at if isinstance(observation, FinalTextQueued) else before.began_at
            self._store.on_rollback(partial(self._take_back, session, observation, began_at))
        if isinstance(observation, EndingHandled):
            concluded = tuple(each for each in before.endings if each not in session.turn.endings)
            self._store.on_rollback(partial(self._restore_endings, session, concluded))
        if isinstance(observation, Interrupted) and observation.at > session.saved.interrupted_at:
            session.saved.interrupted_at = observation.at
            self.save(session)
        elif session.turn != before:
            self.save(session)
        has_come_to_life = session.turn.is_running(now) and not before.is_running(now)
        if has_come_to_life or session.turn.busy_until < before.busy_until:
            self.changed.fire()
        return seen

    def forget(self, session: Session) -> None:
        """Removes a session that has ended."""
        self._live.pop(session.seq, None)
        self.changed.fire()
        self.save(session)

    def save(self, session: Session) -> None:
        if self._live.get(session.seq, session) is not session:
            return  # The same client has since come back as a new `Session`, whose record must not be overwritten.
        self._store.on_rollback(partial(self._note_saved, session, False))
        if session in self._unsaved:
            self._store.after_commit(partial(self._note_saved, session, True))
        saved = json.dumps(
            session.saved, default=lambda part: list(part) if isinstance(part, frozenset) else vars(part)
        )
        has_ended = session.seq not in self._live
        ended_at = self._store.clock.steady() if has_ended else 0
        self._store.sessions.put(SessionRow(session.seq, session.identity, has_ended, saved, ended_at))

    def save_overdue(self) -> float:
        """Saves the sessions whose last save failed. The hub's schedule calls this, and it returns when it is
        next due.
        """
        for session in self._unsaved:
            self.save(session)
        return self._store.clock.steady() + RETRY_S if self._unsaved else NEVER

    def _take_back(self, session: Session, answer: Replied | FinalTextQueued, began_at: float) -> None:
        session.saved.turn = take_back(session.turn, answer, began_at)

    def _restore_endings(self, session: Session, endings: tuple[EndedTurn, ...]) -> None:
        """Puts ended turns back, after the commit that gave their events outcomes has failed."""
        session.saved.turn = replace(session.turn, endings=endings + session.turn.endings)

    def _note_saved(self, session: Session, saved: bool) -> None:
        if saved:
            self._unsaved.discard(session)
        else:
            self._unsaved.add(session)
        self.changed.fire()
        for connection in session.connections:
            connection.note_saved(saved)

    def _recall(self, row: SessionRow) -> SavedSession:
        """Reads a saved session. Time in which no hub ran does not count as silence in its turn."""
        now = self._store.clock.steady()
        saved = _SAVED_SESSIONS.validate_python(json.loads(row.memory))
        saved.turn = replace(saved.turn, active_at=now, acted_at=now)
        return saved

    def _unused(self, wanted: str) -> str:
        """Returns a name like `wanted` that no open session has."""
        base = "-".join("".join(filter(str.isprintable, wanted)).split())[:LONGEST_NAME] or "session"
        # A session that has just left gives up its name, so that a restarted terminal gets the same name back.
        taken = {session.name for session in self if session.present}
        name = base
        number = 1
        while name in taken:
            number += 1
            name = f"{base}-{number}"
        return name
