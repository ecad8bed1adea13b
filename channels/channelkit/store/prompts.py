"""The `prompts` table. A prompt asks for a person's decision on a tool call, a plan, a question, a public post, a
task's change or an app's question.

`approvals/states.py` decides how a prompt moves from state to state. Closed prompts stay here as the audit record.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from channelkit.store.table import DatabaseTable, time_of

Kind = Literal["permission", "plan", "question", "post", "review", "app"]
VerdictWord = Literal["allow", "deny", "answer"]
STATE_FIELDS = "state", "verdict", "actor", "answered_by", "cause", "closed_at", "outcome", "rule", "reason"


class PromptState(StrEnum):
    """How far a prompt has come."""

    OPEN = auto()
    """Approvers can answer it."""
    DECIDED = auto()
    """An approver's verdict has been sent. Someone at the terminal may yet prove to have answered first."""
    CLOSED = auto()
    """Nothing more will be learnt about it."""


@dataclass(frozen=True, slots=True)
class PromptRow:
    """One prompt."""

    seq: int
    token: str
    """A random key, which the buttons on its cards carry."""
    session: int
    """The `seq` of the session that asks. It is 0 for the question of an app's command."""
    session_name: str
    request_id: str
    """The five letters that an approver types to answer it."""
    kind: Kind
    tool_name: str
    description: str
    preview: str
    state: PromptState = PromptState.OPEN
    verdict: VerdictWord | Literal[""] = ""
    actor: str = ""
    """Who gave the verdict, as `<bridge>:<sender>`."""
    answered_by: str = ""
    """That approver's name at the time."""
    cause: str = ""
    """The `CloseCause` for which it was closed."""
    closed_at: float | None = None
    """When it ceased to be open."""
    outcome: str = ""
    """The words in which its cards say how it ended. They are only for showing."""
    rule: str = ""
    """What the verdict also allowed for the rest of the session, if anything."""
    asked_at: float = 0
    """When it was opened, by the machine's clock."""
    event_id: str = ""
    """The event that started its turn."""
    started_by: str = ""
    """Who or what started its turn, in words."""
    through_hook: bool = False
    """True if its cards show the input of a hook that the hub holds open. It is then answered only through that
    hook.
    """
    reminded: bool = False
    replaces: int = 0
    """If this prompt replaces one whose card was out of date, the `seq` of the first prompt for the same request."""
    shown_calls: str = ""
    """The fingerprints of the calls whose whole input its cards show, if it is answered by request ID.

    They are separated by spaces. This is empty if the cards show only Claude Code's preview.
    """
    reason: str = ""
    """The words that an approver gave with a denial, masked."""

    @property
    def blocks_a_turn(self) -> bool:
        """True if Claude cannot go on until it is answered. Claude does not wait for a public post or for a review."""
        return self.is_open and self.kind not in ("post", "review")

    @property
    def outlives_its_session(self) -> bool:
        """True for a review. Only what becomes of its change closes it."""
        return self.kind == "review"

    @property
    def opened_at(self) -> float:
        return time_of(self.replaces or self.seq)

    @property
    def is_open(self) -> bool:
        return self.state is PromptState.OPEN


class AuditRow(NamedTuple):
    """The columns of a prompt that the audit record shows."""

    seq: int
    session_name: str
    request_id: str
    kind: Kind
    tool_name: str
    description: str
    preview: str
    verdict: str
    answered_by: str
    outcome: str
    actor: str
    cause: str
    rule: str
    asked_at: float
    event_id: str
    through_hook: bool
    started_by: str
    reason: str


class DenialReason(NamedTuple):
    """An approver's reply to a card that was not a plain no. A button offers to deny the prompt with these words."""

    token: str
    text: str


class PromptTable(DatabaseTable[PromptRow]):
    """The queries on prompts."""

    name = "prompts"
    row = PromptRow

    def get(self, token: str) -> PromptRow | None:
        return self._first("token = ?", token)

    def latest_for(self, first: int) -> PromptRow | None:
        """Returns the prompt with this `seq` or, if its card has been replaced, the last prompt that stood for it."""
        return self._first("replaces != 0 AND replaces = ? ORDER BY seq DESC", first) or self._first("seq = ?", first)

    def with_id(self, request_id: str) -> list[PromptRow]:
        return self._where("request_id = ? ORDER BY seq DESC LIMIT 100", request_id)

    def unclosed(self, session: int | None = None) -> list[PromptRow]:
        found = self._where("state != 'closed' AND session = coalesce(?, session)", session)
        return sorted(found, key=lambda prompt: prompt.seq)

    def count_open(self) -> int:
        return int(self._value("SELECT count(*) FROM prompts WHERE state != 'closed' AND state = 'open'"))

    def all_so_far(self) -> Iterator[AuditRow]:
        after = 0
        while page := self._query(AuditRow, "SELECT * FROM prompts WHERE seq > ? ORDER BY seq LIMIT 100", after):
            yield from page
            after = page[-1].seq

    def below(self, seq: int, limit: int) -> list[AuditRow]:
        return self._query(AuditRow, "SELECT * FROM prompts WHERE seq < ? ORDER BY seq DESC LIMIT ?", seq, limit)

    def input_of(self, prompt: AuditRow) -> str:
        return str(self._value("SELECT input FROM inputs WHERE seq = ?", prompt.seq) or "")

    def add(self, prompt: PromptRow) -> None:
        self._insert(prompt)

    def save(self, prompt: PromptRow, *names: str) -> None:
        """Writes the named fields of a prompt."""
        values = (getattr(prompt, name) for name in (*names, "seq"))
        self._write(f"UPDATE prompts SET {' = ?, '.join(names)} = ? WHERE seq = ?", *values)

    def keep_reason(self, seq: int, prompt: PromptRow, text: str) -> None:
        self._write("INSERT INTO reasons VALUES (?, ?, ?)", seq, prompt.token, text)

    def reason(self, seq: int) -> DenialReason | None:
        return next(iter(self._query(DenialReason, "SELECT * FROM reasons WHERE seq = ?", seq)), None)

    def move_input(self, old: PromptRow, new: PromptRow) -> None:
        self._write("UPDATE inputs SET seq = ? WHERE seq = ?", new.seq, old.seq)
