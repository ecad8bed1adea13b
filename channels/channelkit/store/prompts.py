"""Permission prompts, plans and questions. `approvals/states.py` decides how one moves from state to state."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from channelkit.store.table import Table, time_of

Kind = Literal["permission", "plan", "question", "post"]
Word = Literal["allow", "deny", "answer"]
STATE_FIELDS = "state", "verdict", "actor", "answered_by", "cause", "closed_at", "outcome", "rule"


class PromptState(StrEnum):
    OPEN = auto()
    DECIDED = auto()
    """An approver's verdict has been sent. The terminal may yet prove to have been first."""
    CLOSED = auto()
    """Nothing more will be learnt about it."""


@dataclass(frozen=True, slots=True)
class PromptRow:
    seq: int
    token: str
    """Random. Buttons carry it."""
    session: int
    session_name: str
    request_id: str
    kind: Kind
    tool_name: str
    description: str
    preview: str
    state: PromptState = PromptState.OPEN
    verdict: Word | Literal[""] = ""
    actor: str = ""
    """Who gave the verdict, as `<bridge>:<sender>`."""
    answered_by: str = ""
    """Their name at the time."""
    cause: str = ""
    """The `Cause` that closed it."""
    closed_at: float | None = None
    """When it ceased to be open."""
    outcome: str = ""
    """What its cards say. Nothing is decided by it."""
    rule: str = ""
    """005_audit.sql explains this and the rest."""
    asked_at: float = 0
    event_id: str = ""
    started_by: str = ""
    through_hook: bool = False
    reminded: bool = False
    replaces: int = 0
    shown_calls: str = ""
    """009_cards_and_aging.sql explains this."""

    @property
    def blocks_a_turn(self) -> bool:
        return self.is_open and self.kind != "post"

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


class Reason(NamedTuple):
    """An approver's words, which a button offers to give as the reason for denying the prompt with this token."""

    token: str
    text: str


class Prompts(Table[PromptRow]):
    name, row = "prompts", PromptRow

    def get(self, token: str) -> PromptRow | None:
        return self._first("token = ?", token)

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
        values = (getattr(prompt, name) for name in (*names, "seq"))
        self._write(f"UPDATE prompts SET {' = ?, '.join(names)} = ? WHERE seq = ?", *values)

    def keep_reason(self, seq: int, prompt: PromptRow, text: str) -> None:
        self._write("INSERT INTO reasons VALUES (?, ?, ?)", seq, prompt.token, text)

    def reason(self, seq: int) -> Reason | None:
        return next(iter(self._query(Reason, "SELECT * FROM reasons WHERE seq = ?", seq)), None)

    def move_input(self, old: PromptRow, new: PromptRow) -> None:
        self._write("UPDATE inputs SET seq = ? WHERE seq = ?", new.seq, old.seq)
