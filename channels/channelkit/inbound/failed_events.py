"""The buttons that replay or dismiss failed events, and that dismiss refusals. `taps.py` admits only approvers.

A button acts only on what still needs a person, and on nothing newer than itself. So a second press does nothing.
"""

from channelkit.api.messages import Button
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

_ACTIONS = {"rep": "Replayed", "dis": "Dismissed", "rea": "Replayed", "dia": "Dismissed"}
"""What each button has done afterwards. The last two are for a whole group."""
_REFUSALS_DISMISSED = "", "refusals dismissed until"


def buttons_for(seq: int, *, is_a_group: bool) -> tuple[Button, ...]:
    """Returns the buttons for one event or, with `is_a_group`, for it and all that failed in the same way before it."""
    if is_a_group:
        return Button("Replay all", f"f:{seq}:rea"), Button("Dismiss all", f"f:{seq}:dia")
    return Button("Replay", f"f:{seq}:rep"), Button("Dismiss", f"f:{seq}:dis")


def button_for_unanswered(latest: int) -> Button:
    """Returns the button that dismisses this unanswered event, and those that its session had read before it."""
    return Button("Dismiss", f"f:{latest}:una")


def button_for_refusals(last_at: float) -> Button:
    """Returns the button that dismisses the refusals up to this Unix time."""
    return Button("Dismiss", f"f:{int(last_at)}:ref")


def refusals_dismissed_until(store: Store) -> int:
    return int(store.notes.get(*_REFUSALS_DISMISSED, 0))


def tapped(store: Store, seq: int, action: str) -> str:
    """Acts on a press, and returns a line for whoever pressed. Call it inside `Store.commit`."""
    if action == "ref":
        store.notes.put(*_REFUSALS_DISMISSED, min(seq, int(store.clock.now())))
        return "Dismissed. A further refusal will be listed again."
    if action == "una":
        event = store.events.get(seq)
        store.failed_events.dismiss(
            store.failed_events.unanswered(event.holder or 0, event.seen_at or 0) if event else []
        )
        return "Dismissed."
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
