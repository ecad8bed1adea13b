"""What outlives a hub restart of each session."""

from dataclasses import dataclass

from channelkit.store.table import Table


@dataclass(frozen=True, slots=True)
class SessionRow:
    seq: int
    identity: str
    ended: bool
    memory: str


class Sessions(Table[SessionRow]):
    """A write's key is the session's `seq`."""

    name, row = "sessions", SessionRow

    def live(self) -> list[SessionRow]:
        return self._where("NOT ended")

    def with_identity(self, identity: str) -> SessionRow | None:
        return self._first("identity = ?", identity)

    def put(self, session: SessionRow) -> None:
        self._insert(session, "REPLACE", key=session.seq)
