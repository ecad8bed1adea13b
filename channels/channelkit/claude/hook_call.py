"""One hook, as the client has sent it. None of its fields need be there, or of the right type."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class HookCall:
    given: Mapping[str, object]
    request_id: object
    missed: bool
    """The connector answered it while there was no hub. The last hub may have recorded it before it went."""
    missed_at: float = 0
    """When that was, by the machine's clock, if the connector says."""

    def text(self, name: str) -> str:
        value = self.given.get(name)
        return value if isinstance(value, str) else ""

    def value(self, name: str) -> Any:
        """Claude Code substitutes an object as JSON text."""
        value = self.given.get(name)
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value) if isinstance(value, str) else value
        return None

    @property
    def of_subagent(self) -> bool:
        return bool(self.given.get("agent_id"))

    @property
    def is_reply_in_plan_mode(self) -> bool:
        return self.text("permission_mode") == "plan" and self.text("tool_name") == self.given.get("reply_tool")
