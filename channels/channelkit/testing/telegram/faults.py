"""Defines the fake Telegram's errors: those that it gives for a bad request, and those that a test injects.

A test adds failures to `FakeTelegram.faults`, which the server consults before it handles each request.
"""

import random
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class TelegramFault:
    """One way for a request to fail. It is an error response, unless `socket` is set."""

    code: int = 500
    description: str = "Internal Server Error"
    parameters: Json = field(default_factory=dict)
    socket: Literal["", "hang", "drop", "drop_answer"] = ""
    """How the request goes unanswered. `hang` keeps the connection open for ever. `drop` closes it before the request
    takes effect, and `drop_answer` closes it afterwards.
    """

    @classmethod
    def flood(cls, retry_after: int) -> "TelegramFault":
        return cls(429, f"Too Many Requests: retry after {retry_after}", {"retry_after": retry_after})

    @classmethod
    def conflict(cls) -> "TelegramFault":
        return cls(409, "Conflict: terminated by other getUpdates request")

    @classmethod
    def bad_request(cls, cause: str, **parameters: object) -> "TelegramFault":
        return cls(400, f"Bad Request: {cause}", parameters)


class TelegramRefusal(Exception):
    """Makes the server answer with a fault. A string stands for an HTTP 400 with that description."""

    def __init__(self, fault: TelegramFault | str) -> None:
        self.fault = TelegramFault.bad_request(fault) if isinstance(fault, str) else fault


class TelegramFaults:
    """The failures that a test has asked for. A method is named as in the Bot API, and `file` means a download."""

    def __init__(self) -> None:
        self.injected = 0
        """How many requests have been made to fail so far."""
        self.clear()

    def add(self, method: str, *faults: TelegramFault | None) -> None:
        """Queues one fault for each of the method's next calls. None lets a call through."""
        self._next[method] += faults

    def always(self, method: str, fault: TelegramFault) -> None:
        """Fails every call of the method until `clear`. Any fault that was queued with `add` comes first."""
        self._always[method] = fault

    def at_random(self, share: float, faults: Sequence[TelegramFault] = (), seed: int = 0) -> None:
        """Fails a share of all calls, by default with an HTTP 429, an HTTP 500 or a dropped connection."""
        self._share = share
        self._random = random.Random(seed)
        self._choices = faults or (TelegramFault.flood(1), TelegramFault(), TelegramFault(socket="drop"))

    def clear(self) -> None:
        self._next: defaultdict[str, deque[TelegramFault | None]] = defaultdict(deque)
        self._always: dict[str, TelegramFault] = {}
        self.at_random(0)

    def take(self, method: str) -> TelegramFault | None:
        """Returns the fault for this call of the method, or None if the call should go through."""
        fault = self._next[method].popleft() if self._next[method] else self._always.get(method)
        if not fault and self._random.random() < self._share:
            fault = self._random.choice(self._choices)
        if fault is not None:
            self.injected += 1
        return fault
