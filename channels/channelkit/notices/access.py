"""What people are told about their own access. Everything here works within a change."""

from collections.abc import Iterable

from channelkit.notices.owing import owe
from channelkit.store.store import Store

_NO_PROMPTS = "prompts_withheld"


def is_paired(store: Store, bridge: str, sender: str, *, approves: bool) -> None:
    text = "Paired! Say hi to Claude."
    if approves:
        text += " You can also approve its tool calls."
    owe(store, "paired", f"{bridge}:{sender}", text, gate="sender")


def prompts_are_withheld(store: Store, bridge: str, approvers: Iterable[str], doubt: str) -> None:
    """Each approver is told once each time that a broken file keeps prompts from them."""
    text = f"Claude waits for an answer at the terminal. No prompt comes here until this is put right: {doubt}."
    for approver in approvers:
        owe(store, _NO_PROMPTS, f"{bridge}:{approver}", text, subject=f"bridge {bridge}", gate="sender")


def prompts_can_come(store: Store, bridges: Iterable[str]) -> None:
    store.notices.forget([f"bridge {bridge}" for bridge in bridges], [_NO_PROMPTS])
