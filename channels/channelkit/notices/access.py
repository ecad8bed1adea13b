"""The notices that tell people about their own access. Call each function inside `Store.commit`."""

from collections.abc import Iterable

from channelkit.notices.owing import owe
from channelkit.store.store import Store

_NO_PROMPTS = "prompts_withheld"


def is_paired(store: Store, bridge: str, sender: str, *, approves: bool) -> None:
    """Tells a sender that the user has admitted them."""
    text = "Paired! Say hi to Claude."
    if approves:
        text += " You can also approve its tool calls."
    owe(store, "paired", f"{bridge}:{sender}", text, gate="sender")


def prompts_are_withheld(store: Store, bridge: str, approvers: Iterable[str], config_error: str) -> None:
    """Tells approvers that a mistake in the bridge's files keeps prompts from them. Each is told once until it is
    fixed.
    """
    text = (
        "Claude is waiting for an answer at the terminal. "
        f"Prompts cannot come here until this is fixed: {config_error}."
    )
    for approver in approvers:
        owe(store, _NO_PROMPTS, f"{bridge}:{approver}", text, subject=f"bridge {bridge}", gate="sender")


def prompts_can_come(store: Store, bridges: Iterable[str]) -> None:
    """Notes that these bridges' files are good again, so that their approvers will be told of the next mistake."""
    store.notices.forget([f"bridge {bridge}" for bridge in bridges], [_NO_PROMPTS])
