"""The buttons Replay and Dismiss of a failed event, or of a group of them. `taps.py` admits only an approver's press.

A button acts only on events that are still failed ones, so a second press of it does nothing.
"""

from channelkit.api.messages import Button
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

_ACTIONS = {"rep": "Replayed", "dis": "Dismissed", "rea": "Replayed", "dia": "Dismissed"}
"""What each button has done afterwards. The last two are for a whole group."""


def buttons_for(seq: int, *, is_a_group: bool) -> tuple[Button, ...]:
    """Returns the buttons for one event or, with `is_a_group`, for it and all that failed in the same way before it."""
    if is_a_group:
        return Button("Replay all", f"f:{seq}:rea"), Button("Dismiss all", f"f:{seq}:dia")
    return Button("Replay", f"f:{seq}:rep"), Button("Dismiss", f"f:{seq}:dis")


def tapped(store: Store, seq: int, action: str) -> str:
    """Acts on a press, and returns a line for whoever pressed. Call it inside `Store.commit`."""
    latest = store.failed_events.get(seq)
    if not latest or action not in _ACTIONS:
        return "That has been dealt with already."
    events = store.failed_events.alike(latest, CHANGED_AT_ONCE) if action in ("rea", "dia") else [latest]
    seqs = sorted(each.seq for each in events)
    if action in ("rep", "rea"):
        store.events.replay(seqs, store.clock.steady())
    else:
        store.failed_events.dismiss(seqs)
    done = f"{_ACTIONS[action]} {len(seqs):,} {'event' if len(seqs) == 1 else 'events'}."
    return done if seq in seqs else f"{done} Press again for more."
