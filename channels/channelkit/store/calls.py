"""The `calls` table, which has the tool calls that hooks have reported as waiting for permission.

A call stays until it has run or its turn has ended. `approvals/calls.py` matches each call to its prompt.
"""

from dataclasses import dataclass

from channelkit.store.table import DatabaseTable


@dataclass(frozen=True, slots=True)
class CallRow:
    """One tool call that waits for permission."""

    seq: int
    session: int
    tool_name: str
    fingerprint: str
    """A hash of the tool's name and input, by which the call is recognised when it has run."""
    strings: str
    """A shortened form of the input, as JSON, for finding the call in a preview. It is empty if the input was
    not kept.
    """
    of_subagent: bool
    token: str = ""
    """The token of the call's prompt, once it is certain which that is."""
    asked_at: float = 0
    """When Claude asked. That is earlier than `seq` if no hub was running at the time."""


class CallTable(DatabaseTable[CallRow]):
    """The queries on calls. Their whole inputs can be large, and so are in the separate table `inputs`."""

    name = "calls"
    row = CallRow

    def of_session(self, session: int) -> list[CallRow]:
        return self._where("session = ? ORDER BY seq", session)

    def add(self, call: CallRow, whole_input: str) -> None:
        self._insert(call)
        if whole_input:
            self._write("INSERT INTO inputs VALUES (?, ?)", call.seq, whole_input)

    def input_of(self, call: CallRow) -> str:
        """Returns the call's masked input as JSON, or an empty string if that was not kept."""
        query = "SELECT input FROM inputs WHERE seq IN (?, (SELECT seq FROM prompts WHERE token = ?))"
        return str(self._value(query, call.seq, call.token) or "")

    def pair(self, call: CallRow, token: str) -> None:
        """Links the call to its prompt. The stored input moves to the prompt, which keeps it for the audit record."""
        self._write("UPDATE calls SET token = ? WHERE seq = ?", token, call.seq)
        self._write("UPDATE inputs SET seq = (SELECT seq FROM prompts WHERE token = ?) WHERE seq = ?", token, call.seq)

    def delete(self, call: CallRow) -> None:
        self._write("DELETE FROM calls WHERE seq = ?", call.seq)
        self._write("DELETE FROM inputs WHERE seq = ?", call.seq)
