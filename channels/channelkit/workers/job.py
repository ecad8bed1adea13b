"""What the hub tells a worker as it starts. Both processes import this."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """The first line of a worker's input, as JSON. That line also has the file descriptor of its `socket`."""

    folder: str
    mode: str
    model: str
    conversation: str
    """The ID of the conversation to resume, if there is one."""
    budget_usd: float
    """How much it may still spend today."""
    settings: dict[str, Any]
    """Claude Code's settings, such as its permission rules and its sandbox."""
    limits: dict[str, list[str]]
    """The fields of its `FileLimits`."""
    env: dict[str, str] = field(default_factory=dict)
    """More variables for Claude Code."""
    instructions: str = ""
    """What Claude is told about its task, after the hub's general instructions."""
    check: str = ""
    """The command whose runs the hub must be told of."""
    mcp_config: str = ""
    """The file that defines the project's MCP servers, if it may use any."""
    umask: int | None = None
