"""The sessions that the hub knows. A session is a client process, and outlives a hub restart.

Only this package changes a session's fields. Everything else reports what it has learnt through a method.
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
from channelkit.sessions.observations import Concluded, Escaped, Forwarded, Inputs, Observation, Replied, Slept
from channelkit.sessions.projects import Project, checkout_in_use, repos_of
from channelkit.sessions.turn import Ending, Turn, advance, take_back
from channelkit.store.chats import Tie
from channelkit.store.sessions import SessionRow
from channelkit.store.store import Store

LONGEST_NAME = 48
MOST_RUNNING_TOOLS = 100
SHORTEST_SLEEP_S = 1


@dataclass(frozen=True, slots=True)
class Client:
    """The process that has started a connector."""

    identity: str
    arguments: Sequence[str] | None
    """None where they cannot be known."""
    pid: int
    program: str
    """Its executable, if that is known to be Claude Code."""
    env: Mapping[str, str] = field(repr=False)


class Connection(Protocol):
    """One channelkit server within a session."""

    process: tuple[int, float]
    """Its connector's ID and start time."""
    client: Client
    bridges: frozenset[str]
    enabled: bool
    relays: bool
    problems: list[str]

    @property
    def congested(self) -> bool: ...

    def push(self, content: str, meta: dict[str, str]) -> None: ...

    def send_verdict(self, request_id: str, behavior: str) -> None: ...

    def note_saved(self, saved: bool) -> None:
        """Whether the turn on disk is current. If not, the connector tells the next hub."""


@dataclass(frozen=True)
class Away:
    """Where a session's terminal turns go."""

    bridge: str
    chat: str
    approver: str
    asked_at: float
    probe: str
    """The ID of the event that tests its channel."""
    shown: bool = False
    """The terminal has shown that away mode is on."""

    @property
    def chat_id(self) -> str:
        return f"{self.bridge}:{self.chat}"


class RunningTool(NamedTuple):
    tool: str
    subject: str
    since: float


@dataclass
class Memory:
    """What is saved about a session."""

    name: str
    cwd: str
    since: float
    given_name: str = ""
    """Its `--name`."""
    opened_beside: list[int] = field(default_factory=list)
    """The sessions that were open in its folder when it began. It never takes the place of one of them."""
    repos: list[str] = field(default_factory=list)
    serves: list[str] = field(default_factory=list)
    listens: list[str] = field(default_factory=list)
    connectors: list[tuple[int, float]] = field(default_factory=list)
    responsive: bool = False
    channel_on: bool = False
    """Shown by a pushed tag or a permission request, never by a tool call. Until then hooks send and decide nothing."""
    has_hooks: bool = False
    permission_mode: str = ""
    worker: str = ""
    """The project whose worker it is."""
    away: Away | None = None
    last_hook: tuple[int, int] | None = None
    """Its connector's process ID, and its request ID."""
    turn: Turn = field(default_factory=Turn)
    """Only `Sessions.observe` changes it."""
    interrupted_at: float = 0
    """The last time that someone is known to have pressed Esc or No at the terminal."""
    working_folder: str = ""
    """Where Claude is working, as the last hook gave it. It may have entered a worktree."""
    transcript_pattern: str = ""
    """Where the transcript will appear. It does not exist before the first prompt."""
    transcript: str = ""
    transcript_offset: int = 0
    early_replies: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By chat: the time and `seq` of a reply that came before the evidence of what it answers."""


_MEMORIES = TypeAdapter(Memory)


@dataclass(slots=True, eq=False)
class Session:
    seq: int
    identity: str
    memory: Memory
    connections: list[Connection] = field(default_factory=list)
    is_transcript_unread: bool = False
    """The last try to read it failed."""
    ready: set[Connection] = field(default_factory=set)
    """The connections whose client has begun to take pushes."""
    silent: bool = False
    """It has shown no sign of what it was sent."""
    stopped_at: float = 0
    """Since when its process has been suspended or dead."""
    stopped: bool = False
    """For long enough that another takes over."""
    hooks_through: Connection | None = None
    leaving: bool = False
    """A worker that finishes its turn, and takes no other."""
    is_blameless: bool = False
    """It could not work at all, which does not count against its events."""
    running: list[RunningTool] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.memory.name

    @property
    def turn(self) -> Turn:
        return self.memory.turn

    @property
    def tie(self) -> Tie:
        return Tie(self.memory.cwd, self.memory.given_name)

    @property
    def checkout(self) -> str:
        """The folder that holds Claude's changes. This looks at the disk."""
        return checkout_in_use(self.memory.cwd, self.memory.working_folder)

    @property
    def unresponsive(self) -> bool:
        return self.silent or self.stopped

    @property
    def state(self) -> str:
        if not self.memory.listens:
            return "not_enabled"
        return "unresponsive" if self.unresponsive else "listening"

    @property
    def present(self) -> bool:
        """False once it has left, while its last evidence is still being read."""
        return bool(self.connections or self.memory.connectors)

    def fits(self, tie: Tie) -> bool:
        if not tie.folder:
            return tie.name in ("", self.name)
        return tie.folder == self.memory.cwd and tie.name in ("", self.memory.given_name)

    def serves(self, bridge: str) -> bool:
        return bridge == LOCAL or bridge in self.memory.serves

    def listens_to(self, bridge: str) -> bool:
        return bridge in self.memory.listens

    def connection_for(self, bridge: str) -> Connection | None:
        return next((c for c in self.connections if c.enabled and (bridge in c.bridges or bridge == LOCAL)), None)

    def takes_hooks_from(self, connection: Connection) -> bool:
        """With hooks set for two of our servers, each would arrive twice. Only the first server's count."""
        if self.hooks_through not in self.connections:
            self.hooks_through = connection
        return self.hooks_through is connection

    def note_tool_started(self, tool: RunningTool) -> None:
        self.running = [*self.running[-MOST_RUNNING_TOOLS:], tool]

    def note_tool_finished(self, tool: str, subject: str) -> None:
        self.running = [each for each in self.running if (each.tool, each.subject) != (tool, subject)]

    def note_no_tool_runs(self) -> None:
        self.running = []

    def note_client_works(self) -> None:
        self.is_blameless = False

    def note_client_cannot_work(self) -> None:
        self.leaving = self.is_blameless = True

    def take_no_more_turns(self) -> None:
        self.leaving = True

    def expect_transcript(self, pattern: str) -> None:
        self.memory.transcript_pattern = pattern

    def note_transcript_read(self, *, has_failed: bool) -> None:
        self.is_transcript_unread = has_failed

    def note_place_in_transcript(self, path: str, offset: int) -> None:
        """This is saved with the next change that is worth a save."""
        self.memory.transcript, self.memory.transcript_offset = path, offset


class Sessions:
    """Saves join the caller's change. What was observed stands even if that fails, and is saved later."""

    def __init__(self, store: Store) -> None:
        self.changed = Signal(store.clock)
        """Fires when it may have changed which session can take an event."""
        self.projects: dict[str, Project] = {}
        self._store = store
        self._live = {row.seq: Session(row.seq, row.identity, self._recall(row)) for row in store.sessions.live()}
        self._unsaved: set[Session] = set()
        self._asleep_s = store.clock.asleep_s()

    def __iter__(self) -> Iterator[Session]:
        """Those that have been there longest come first."""
        return iter(sorted(self._live.values(), key=lambda session: session.memory.since))

    def get(self, seq: int | None) -> Session | None:
        return self._live.get(seq or 0)

    def terminals_in(self, project: Project) -> list[Session]:
        return [each for each in self if each.present and not each.memory.worker and project.holds(each.memory.cwd)]

    def open(self, identity: str, given_name: str, cwd: str) -> Session:
        known = next((session for session in self if session.identity == identity), None)
        session = known or self._new(identity, given_name or os.path.basename(cwd), cwd)
        session.memory.given_name = session.memory.given_name or given_name
        session.memory.repos = repos_of(session.memory.cwd)
        return session

    def _new(self, identity: str, name: str, cwd: str) -> Session:
        # A client that reconnects its server is the same session, with the same record of pushes.
        earlier = self._store.sessions.with_identity(identity)
        memory = Memory(self._unused(name), cwd, self._store.clock.steady())
        if earlier:
            recalled = self._recall(earlier)
            memory.turn, memory.opened_beside = replace(recalled.turn, endings=()), recalled.opened_beside
        else:
            memory.opened_beside = [each.seq for each in self if each.present and each.memory.cwd == cwd]
        session = Session(earlier.seq if earlier else self._store.next_seq(), identity, memory)
        return self._live.setdefault(session.seq, session)

    def connect(self, session: Session, connections: list[Connection]) -> None:
        """With none left, it keeps its place in routing until it is forgotten."""
        memory, session.connections = session.memory, connections
        session.ready.intersection_update(connections)
        memory.connectors = [each.process for each in connections]
        if connections:
            memory.serves = sorted({name for each in connections for name in each.bridges})
            memory.listens = sorted({name for each in connections if each.enabled for name in (*each.bridges, LOCAL)})
        self.changed.fire()
        self.save(session)

    def disconnect_all(self) -> None:
        """The hub is leaving. That ends no session, so nothing is saved."""
        for session in self:
            session.connections.clear()

    def mark_worker(self, session: Session, project: str) -> None:
        """A worker's channel and hooks are our own doing. Until its client has started, it is blameless."""
        session.memory.worker = project
        session.memory.channel_on = session.memory.has_hooks = session.is_blameless = True

    def mark_channel_on(self, session: Session) -> None:
        if not session.memory.channel_on:
            session.memory.channel_on = True
            self.save(session)

    def note_hook(self, session: Session, number: tuple[int, int] | None, permission_mode: str, folder: str) -> None:
        """An empty value leaves the earlier one as it is."""
        memory = session.memory
        memory.last_hook = number or memory.last_hook
        latest = True, permission_mode or memory.permission_mode, folder or memory.working_folder
        if latest != (memory.has_hooks, memory.permission_mode, memory.working_folder):
            memory.has_hooks, memory.permission_mode, memory.working_folder = latest
            self.save(session)

    def set_away(self, session: Session, away: Away | None) -> None:
        """Unlike an observation, this is undone if its change fails."""
        before = session.memory.away
        if away != before:
            self._store.on_rollback(partial(setattr, session.memory, "away", before))
            session.memory.away = away
            self.save(session)

    def allow_for_sleep(self) -> None:
        """Call this before judging whether a turn has gone silent. Time that the machine slept is no silence."""
        clock = self._store.clock
        slept_s = clock.asleep_s() - self._asleep_s
        if slept_s >= SHORTEST_SLEEP_S:
            self._asleep_s += slept_s
            for session in self:
                session.memory.turn = advance(session.turn, Slept(slept_s), clock.steady()).turn
            self.changed.fire()

    def mark_ready(self, session: Session, connection: Connection) -> None:
        session.ready.add(connection)
        self.changed.fire()

    def mark_silent(self, session: Session, silent: bool) -> None:
        if silent != session.silent:
            session.silent = silent
            self.changed.fire()

    def mark_stopped(self, session: Session, since: float, *, gives_way: bool) -> None:
        if (since, gives_way) != (session.stopped_at, session.stopped):
            session.stopped_at, session.stopped = since, gives_way
            self.changed.fire()

    def observe(self, session: Session, observation: Observation) -> Inputs:
        """Advance its turn. Returns what Claude is now known to have read, which `Evidence.observe` records."""
        before, now = session.turn, self._store.clock.steady()
        session.memory.turn, seen = advance(before, observation, now)
        # What a session did stays true if the change fails. That an answer was queued does not.
        if isinstance(observation, Replied | Forwarded) and session.turn != before:
            began_at = observation.began_at if isinstance(observation, Forwarded) else before.began_at
            self._store.on_rollback(partial(self._take_back, session, observation, began_at))
        if isinstance(observation, Concluded):
            concluded = tuple(each for each in before.endings if each not in session.turn.endings)
            self._store.on_rollback(partial(self._restore_endings, session, concluded))
        if isinstance(observation, Escaped) and observation.at > session.memory.interrupted_at:
            session.memory.interrupted_at = observation.at
            self.save(session)
        elif session.turn != before:
            self.save(session)
        has_come_to_life = session.turn.is_running(now) and not before.is_running(now)
        if has_come_to_life or session.turn.busy_until < before.busy_until:
            self.changed.fire()
        return seen

    def forget(self, session: Session) -> None:
        self._live.pop(session.seq, None)
        self.changed.fire()
        self.save(session)

    def save(self, session: Session) -> None:
        if self._live.get(session.seq, session) is not session:
            return  # Its client has come back as a new session.
        self._store.on_rollback(partial(self._note_saved, session, False))
        if session in self._unsaved:
            self._store.after_commit(partial(self._note_saved, session, True))
        memory = json.dumps(
            session.memory, default=lambda part: list(part) if isinstance(part, frozenset) else vars(part)
        )
        has_ended = session.seq not in self._live
        ended_at = self._store.clock.steady() if has_ended else 0
        self._store.sessions.put(SessionRow(session.seq, session.identity, has_ended, memory, ended_at))

    def save_overdue(self) -> float:
        """A review that saves what an earlier change failed to."""
        for session in self._unsaved:
            self.save(session)
        return self._store.clock.steady() + RETRY_S if self._unsaved else NEVER

    def _take_back(self, session: Session, answer: Replied | Forwarded, began_at: float) -> None:
        session.memory.turn = take_back(session.turn, answer, began_at)

    def _restore_endings(self, session: Session, endings: tuple[Ending, ...]) -> None:
        """Their events have no outcomes after all."""
        session.memory.turn = replace(session.turn, endings=endings + session.turn.endings)

    def _note_saved(self, session: Session, saved: bool) -> None:
        (self._unsaved.discard if saved else self._unsaved.add)(session)
        self.changed.fire()
        for connection in session.connections:
            connection.note_saved(saved)

    def _recall(self, row: SessionRow) -> Memory:
        now, memory = self._store.clock.steady(), _MEMORIES.validate_python(json.loads(row.memory))
        memory.turn = replace(memory.turn, active_at=now, acted_at=now)
        return memory

    def _unused(self, wanted: str) -> str:
        base = "-".join("".join(filter(str.isprintable, wanted)).split())[:LONGEST_NAME] or "session"
        # One that has just left gives its name up, so that a restarted terminal gets it back.
        taken = {session.name for session in self if session.present}
        name, number = base, 1
        while name in taken:
            number += 1
            name = f"{base}-{number}"
        return name
