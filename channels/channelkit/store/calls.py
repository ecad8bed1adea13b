"""Tool calls that wait for permission, as hooks report them. Each stays until it has run or its turn has ended."""

from dataclasses import dataclass

from channelkit.store.table import Table


@dataclass(frozen=True, slots=True)
class CallRow:
    """002_states.sql explains the columns."""

    seq: int
    session: int
    tool_name: str
    fingerprint: str
    strings: str
    of_subagent: bool
    token: str = ""


class Calls(Table[CallRow]):
    name, row = "calls", CallRow

    def of_session(self, session: int) -> list[CallRow]:
        return self._where("session = ? ORDER BY seq", session)

    def put(self, call: CallRow) -> None:
        self._insert(call, "REPLACE")

    def delete(self, call: CallRow) -> None:
        self._write("DELETE FROM calls WHERE seq = ?", call.seq)
