"""Permission prompts, plans and questions. `approvals/states.py` decides how one moves from state to state."""

from dataclasses import dataclass
from enum import StrEnum, auto
from operator import attrgetter
from typing import Literal

from channelkit.store.table import Table

Kind = Literal["permission", "plan", "question"]
Word = Literal["allow", "deny", "answer"]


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

    @property
    def is_open(self) -> bool:
        return self.state is PromptState.OPEN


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

    def add(self, prompt: PromptRow) -> None:
        self._insert(prompt)

    def save_state(self, prompt: PromptRow) -> None:
        names = "state", "verdict", "actor", "answered_by", "cause", "closed_at", "outcome"
        self._write(f"UPDATE prompts SET {' = ?, '.join(names)} = ? WHERE seq = ?", *attrgetter(*names, "seq")(prompt))
