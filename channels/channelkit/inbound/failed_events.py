"""The buttons that replay or dismiss failed events, and that dismiss refusals. `taps.py` admits only approvers.

A button acts only on what still needs a person, and not on what has failed since the button was made.
So a second press does nothing.
"""

from channelkit.api.messages import Button
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

# A button's data ends in one of these actions, which `taps.py` limits to three characters.
_REPLAY, _REPLAY_GROUP, _DISMISS, _DISMISS_GROUP = "rep", "rea", "dis", "dia"
_DISMISS_UNANSWERED = "una"
_DISMISS_REFUSALS = "ref"
_REFUSALS_DISMISSED = "", "refusals dismissed until"


def buttons_for(seq: int, *, is_a_group: bool) -> tuple[Button, ...]:
    """Returns the buttons for one event or, with `is_a_group`, for it and all that failed in the same way before it."""
    if is_a_group:
        return Button("Replay all", f"f:{seq}:{_REPLAY_GROUP}"), Button("Dismiss all", f"f:{seq}:{_DISMISS_GROUP}")
    return Button("Replay", f"f:{seq}:{_REPLAY}"), Button("Dismiss", f"f:{seq}:{_DISMISS}")


def button_for_unanswered(latest: int) -> Button:
    """Returns the button that dismisses this unanswered event, and those that its session had read before it."""
    return Button("Dismiss", f"f:{latest}:{_DISMISS_UNANSWERED}")


def button_for_refusals(last_at: float) -> Button:
    """Returns the button that dismisses the refusals up to this Unix time."""
    return Button("Dismiss", f"f:{int(last_at)}:{_DISMISS_REFUSALS}")


def refusals_dismissed_until(store: Store) -> int:
    return int(store.notes.get(*_REFUSALS_DISMISSED, 0))


def tapped(store: Store, seq: int, action: str) -> str:
    """Acts on a press, and returns a line for whoever pressed. Call it inside `Store.commit`.

    `seq` is an event's, except on the button for refusals, where it is the Unix time of the last one.
    """
    if action == _DISMISS_REFUSALS:
        until = max(seq, refusals_dismissed_until(store))
        store.notes.put(*_REFUSALS_DISMISSED, min(until, int(store.clock.now())))
        return "Dismissed. A further refusal will be listed again."
    if action == _DISMISS_UNANSWERED:
        event = store.events.get(seq)
        store.failed_events.dismiss(
            store.failed_events.unanswered(event.holder or 0, event.seen_at or 0) if event else []
        )
        return "Dismissed."
    latest = store.failed_events.get(seq)
    if not latest or action not in (_REPLAY, _REPLAY_GROUP, _DISMISS, _DISMISS_GROUP):
        return "That has been dealt with already."
    is_for_a_group = action in (_REPLAY_GROUP, _DISMISS_GROUP)
    events = store.failed_events.alike(latest, CHANGED_AT_ONCE) if is_for_a_group else [latest]
    seqs = sorted(each.seq for each in events)
    replays = action in (_REPLAY, _REPLAY_GROUP)
    if replays:
        store.events.replay(seqs, store.clock.steady())
    else:
        store.failed_events.dismiss(seqs)
    done = f"{'Replayed' if replays else 'Dismissed'} {len(seqs):,} {'event' if len(seqs) == 1 else 'events'}."
    return done if seq in seqs else f"{done} Press again for more."
