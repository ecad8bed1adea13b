"""One hook, as Claude Code has sent it to the hub. Any of its fields may be missing or have the wrong type."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class HookCall:
    """The fields of one hook, with safe ways to read them. `hook_settings.py` lists the fields of each kind of hook."""

    given: Mapping[str, object]
    request_id: object
    missed: bool
    """True if the connector has already answered this hook, because no hub was there. It is sent now only for the
    record.

    The previous hub may have recorded it just before it went.
    """
    missed_at: float = 0
    """When the connector answered it, by the machine's clock. This is 0 if the connector does not say."""

    def text(self, name: str) -> str:
        """Returns a field that is text, or an empty string."""
        value = self.given.get(name)
        return value if isinstance(value, str) else ""

    def value(self, name: str) -> Any:
        """Returns a field that is not text, or None. Claude Code passes an object, a list or a number as JSON text."""
        value = self.given.get(name)
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value) if isinstance(value, str) else value
        return None

    @property
    def of_subagent(self) -> bool:
        return bool(self.given.get("agent_id"))

    @property
    def is_reply_in_plan_mode(self) -> bool:
        """True if Claude is calling channelkit's `reply` tool while the session is in plan mode."""
        return self.text("permission_mode") == "plan" and self.text("tool_name") == self.given.get("reply_tool")
