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
    asked_at: float = 0


class Calls(Table[CallRow]):
    name, row = "calls", CallRow

    def of_session(self, session: int) -> list[CallRow]:
        return self._where("session = ? ORDER BY seq", session)

    def add(self, call: CallRow, whole_input: str) -> None:
        self._insert(call)
        if whole_input:
            self._write("INSERT INTO inputs VALUES (?, ?)", call.seq, whole_input)

    def input_of(self, call: CallRow) -> str:
        query = "SELECT input FROM inputs WHERE seq IN (?, (SELECT seq FROM prompts WHERE token = ?))"
        return str(self._value(query, call.seq, call.token) or "")

    def pair(self, call: CallRow, token: str) -> None:
        """Its input becomes the prompt's."""
        self._write("UPDATE calls SET token = ? WHERE seq = ?", token, call.seq)
        self._write("UPDATE inputs SET seq = (SELECT seq FROM prompts WHERE token = ?) WHERE seq = ?", token, call.seq)

    def delete(self, call: CallRow) -> None:
        self._write("DELETE FROM calls WHERE seq = ?", call.seq)
        self._write("DELETE FROM inputs WHERE seq = ?", call.seq)
