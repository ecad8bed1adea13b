"""The value that `Core.needs` returns, for a bridge that shows a person what is waiting for them."""

from dataclasses import dataclass
from typing import Literal

from channelkit.api.messages import Button


@dataclass(frozen=True, slots=True, kw_only=True)
class Need:
    """One thing that needs a person. All its texts are literal, except that a problem's have commands in backticks."""

    id: str
    """It stays the same for as long as this need lasts."""
    kind: Literal["prompt", "review", "incident", "event", "problem"]
    """An `event` is one that has failed. A `problem` is anything else, such as a broken bridge."""
    title: str
    lines: tuple[str, ...] = ()
    """More facts, or the remedy for a problem."""
    source: str = ""
    """The name of the session, the route or the bridge that it comes from."""
    since: float | None = None
    """The Unix time at which it began."""
    is_critical: bool = False
    buttons: tuple[Button, ...] = ()
    """What an approver can do about it. Pass a press to `Core.tap`. A prompt's buttons are only on its card."""
    timeline: str = ""
    """The ID of its incident or its task, for `Core.timeline`."""
    event_id: str = ""
    request_id: str = ""
    notifies: bool = False
    """True for a prompt or a review whose card went to this bridge, and for a critical incident that may be shown."""
