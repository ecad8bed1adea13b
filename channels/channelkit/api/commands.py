"""A chat command as a bridge sees it, for a platform's menu."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Command:
    name: str
    """Without its slash."""
    help: str = ""
    """A few words on what it does. A command with none works, but is left out of menus and of `/help`."""
    argument: str = ""
    """What may follow it, such as `NAME`."""
    for_approvers: bool = True
