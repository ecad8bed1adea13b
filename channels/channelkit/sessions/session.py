"""The sessions that the hub knows. A session is a client process, and outlives a hub restart."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Protocol

from channelkit.config.registry import LOCAL
from channelkit.store.database import Database

# Esc may leave no sign, so a turn that has been silent this long no longer counts as running.
SILENT_TURN_S = 600
LONGEST_NAME = 48


class Connection(Protocol):
    """One channelkit server within a session."""

    pid: int
    bridges: frozenset[str]
    enabled: bool
    relays: bool
    ready_at: float

    @property
    def congested(self) -> bool: ...

    def push(self, content: str, meta: dict[str, str]) -> None: ...

    def send_verdict(self, request_id: str, behavior: str) -> None: ...


@dataclass(slots=True)
class Memory:
    """What is saved about a session."""

    name: str
    cwd: str
    since: float
    serves: list[str] = field(default_factory=list)
    listens: list[str] = field(default_factory=list)
    connectors: list[tuple[int, float]] = field(default_factory=list)
    responsive: bool = False
    channel_on: bool = False
    """Shown by a pushed tag or a permission request, never by a tool call. Until then hooks do nothing."""
    has_hooks: bool = False
    turn_open: bool = False
    transcript_pattern: str = ""
    """Where the transcript will appear. It does not exist before the first prompt."""
    transcript: str = ""
    transcript_offset: int = 0


@dataclass(slots=True, eq=False)
class Turn:
    """A turn, as hooks show it."""

    began_at: float
    active_at: float
    events: set[int] = field(default_factory=set)
    awaited: set[int] = field(default_factory=set)
    """Those of its events whose answer someone waits for in a chat."""
    typed: bool = False
    """It holds something typed at the terminal, or began before we were watching."""
    queued: set[str] = field(default_factory=set)
    """Tags submitted during it. They join it at its next tool call, or else start a turn that no hook announces."""
    typed_in_queue: bool = False
    tools: Counter[str] = field(default_factory=Counter)
    replied_in: set[str] = field(default_factory=set)
    interrupted: bool = False
    """It may have ended, as when a dialog was dismissed, and nothing has happened since."""
    followed: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True, eq=False)
class Session:
    seq: int
    identity: str
    memory: Memory
    connections: list[Connection] = field(default_factory=list)
    unresponsive: bool = False
    detail: str = ""
    """Why its channel is off, or a bridge was refused to it."""
    alone_since: float = 0
    """When its last connection went."""
    pushed_at: float = 0
    turn: Turn | None = None
    next_turn: Turn | None = None
    """What was still queued when the last turn ended."""
    last_turn: Turn | None = None
    concluding: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Keeps the final texts of quick turns in order."""
    hooks_through: Connection | None = None
    stop_asked_by: str = ""
    early_replies: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By chat: the time and `seq` of a reply that came before the evidence of what it answers."""
    told_of: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.memory.name

    @property
    def state(self) -> str:
        if not self.memory.listens:
            return "not_enabled"
        return "unresponsive" if self.unresponsive else "listening"

    @property
    def present(self) -> bool:
        """False once it has left, while its last evidence is still being read."""
        return bool(self.connections or self.memory.connectors)

    def serves(self, bridge: str) -> bool:
        return bridge == LOCAL or bridge in self.memory.serves

    def listens_to(self, bridge: str) -> bool:
        return bridge in self.memory.listens

    def connection_for(self, bridge: str) -> Connection | None:
        return next((c for c in self.connections if c.enabled and (bridge in c.bridges or bridge == LOCAL)), None)

    def in_turn(self, now: float) -> bool:
        return self.turn is not None and not self.turn.interrupted and now - self.turn.active_at < SILENT_TURN_S

    def assume_turn(self, now: float) -> None:
        """A turn may be running of which we have missed a part."""
        self.turn = Turn(now, now, typed=True, interrupted=True)

    def note_connections(self) -> None:
        enabled = [connection for connection in self.connections if connection.enabled]
        self.memory.serves = sorted({name for connection in self.connections for name in connection.bridges})
        self.memory.listens = sorted({name for connection in enabled for name in (*connection.bridges, LOCAL)})


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._live: dict[int, Session] = {}
        for row in db.rows("SELECT * FROM sessions WHERE NOT ended"):
            memory = Memory(**json.loads(row["memory"]))
            self._live[row["seq"]] = Session(row["seq"], row["identity"], memory, alone_since=db.clock.now())
            if memory.turn_open:
                self._live[row["seq"]].assume_turn(db.clock.now())

    def __iter__(self) -> Iterator[Session]:
        """Those that have been there longest come first."""
        return iter(sorted(self._live.values(), key=lambda session: session.memory.since))

    def get(self, seq: int | None) -> Session | None:
        return self._live.get(seq or 0)

    def named(self, name: str) -> Session | None:
        return next((session for session in self if session.name == name), None)

    def several(self) -> bool:
        """Whether answers must say which session they come from."""
        return sum(bool(session.connections) for session in self._live.values()) > 1

    def open(self, identity: str, name: str, cwd: str) -> Session:
        for session in self:
            if session.identity == identity:
                return session
        # A client that reconnects its server is the same session, with the same record of pushes.
        seq = self._db.value("SELECT seq FROM sessions WHERE identity = ?", identity) or self._db.next_seq()
        self._live[seq] = Session(seq, identity, Memory(self._unused(name), cwd, self._db.clock.now()))
        return self._live[seq]

    def save(self, session: Session) -> None:
        ended = self._live.get(session.seq) is not session
        session.memory.turn_open = session.turn is not None
        memory = json.dumps(asdict(session.memory))
        self._db.write("REPLACE INTO sessions VALUES (?, ?, ?, ?)", session.seq, session.identity, ended, memory)

    def forget(self, session: Session) -> None:
        self._live.pop(session.seq, None)

    def _unused(self, wanted: str) -> str:
        base = "-".join("".join(filter(str.isprintable, wanted)).split())[:LONGEST_NAME] or "session"
        # One that has just left gives its name up, so that a restarted terminal gets it back.
        taken = {session.name for session in self if session.present}
        name, number = base, 1
        while name in taken:
            number += 1
            name = f"{base}-{number}"
        return name
