"""The `sessions` table, which keeps what the hub knows about each session across its own restarts."""

from dataclasses import dataclass
from typing import NamedTuple

from channelkit.store.table import DatabaseTable

_ORIGINS = """SELECT seq AS session, json_extract(memory, '$.name') AS name, json_extract(memory, '$.cwd') AS folder,
              ifnull(json_extract(memory, '$.worker'), '') AS worker, json_extract(memory, '$.has_hooks') AS has_hooks,
              ifnull(json_extract(memory, '$.task'), 0) AS task FROM sessions"""


@dataclass(frozen=True, slots=True)
class SessionRow:
    """One session, open or ended."""

    seq: int
    identity: str
    ended: bool
    memory: str
    """Its `SavedSession`, as JSON."""
    ended_at: float = 0


class Origin(NamedTuple):
    """The session that wrote a message or got one. This is known for as long as the message is kept, even if it has
    ended.
    """

    session: int
    name: str
    folder: str
    worker: str
    """The name of the project, if the session is the worker of one of its tasks."""
    has_hooks: bool
    task: int


class SessionTable(DatabaseTable[SessionRow]):
    """The queries on sessions. Its `watchers` are given the `seq` of the session that was saved."""

    name = "sessions"
    row = SessionRow

    def live(self) -> list[SessionRow]:
        return self._where("NOT ended")

    def get(self, seq: int) -> SessionRow | None:
        return self._first("seq = ?", seq)

    def with_identity(self, identity: str) -> SessionRow | None:
        return self._first("identity = ?", identity)

    def origin(self, session: int | None) -> Origin | None:
        return next(iter(self._query(Origin, f"{_ORIGINS} WHERE seq = ?", session)), None)

    def terminals_newest_first(self) -> list[Origin]:
        """Returns the sessions that belong to no task: the open ones, and then the ended ones that are still kept."""
        return self._query(Origin, f"{_ORIGINS} WHERE worker = '' AND task = 0 ORDER BY ended, seq DESC")

    def put(self, session: SessionRow) -> None:
        self._insert(session, "REPLACE", key=session.seq)
