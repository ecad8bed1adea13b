"""What outlives a hub restart of each session."""

from dataclasses import dataclass
from typing import NamedTuple

from channelkit.store.table import Table


@dataclass(frozen=True, slots=True)
class SessionRow:
    seq: int
    identity: str
    ended: bool
    memory: str
    ended_at: float = 0


class Origin(NamedTuple):
    """Who wrote a message, or got one. It is known for as long as the message is kept."""

    session: int
    name: str
    folder: str
    worker: str
    """The project whose worker it is, if it is one."""
    has_hooks: bool


class Sessions(Table[SessionRow]):
    """A write's key is the session's `seq`."""

    name, row = "sessions", SessionRow

    def live(self) -> list[SessionRow]:
        return self._where("NOT ended")

    def with_identity(self, identity: str) -> SessionRow | None:
        return self._first("identity = ?", identity)

    def origin(self, session: int | None) -> Origin | None:
        query = """SELECT seq AS session, json_extract(memory, '$.name') AS name,
                   json_extract(memory, '$.cwd') AS folder,
                   ifnull(json_extract(memory, '$.worker'), '') AS worker,
                   json_extract(memory, '$.has_hooks') AS has_hooks FROM sessions WHERE seq = ?"""
        return next(iter(self._query(Origin, query, session)), None)

    def put(self, session: SessionRow) -> None:
        self._insert(session, "REPLACE", key=session.seq)
