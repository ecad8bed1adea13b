"""Describes what a session is doing right now, for `channelkit status` and the chat command `/status`."""

from typing import NamedTuple

from channelkit.sessions.session import Session
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store
from channelkit.store.table import time_of


class Activity(NamedTuple):
    """What a session is doing, in two levels of detail."""

    since: float
    """When it began to do this, in `Clock.steady` time."""
    plain: str
    """A description that anyone who may chat can be shown, such as "in a turn"."""
    named: str
    """A description for approvers. It includes the tool's name or the prompt's ID."""
    subject: str = ""
    """The command that is running or the path that is being used, with credentials masked."""


def of(store: Store, session: Session) -> Activity | None:
    """Returns what the session is doing, or None if it has reported nothing that would show that."""
    turn = session.turn
    open_prompts = [each for each in store.prompts.unclosed(session.seq) if each.blocks_a_turn]
    if open_prompts:
        first = open_prompts[0]
        what = first.tool_name if first.kind in ("permission", "app") else f"a {first.kind}"
        named = f"waiting for an answer to the prompt {first.request_id} ({what}){_and_more(len(open_prompts))}"
        return Activity(first.opened_at, "waiting for an approver", named)
    if turn.terminal_asks and turn.phase is Phase.RUNNING:
        return Activity(turn.active_at, "waiting at the terminal", f"waiting at the terminal for {turn.terminal_asks}")
    # A turn counts as over once it has been silent for a long time, unless a tool call is known to be running.
    is_in_a_tool_call = bool(session.running) and turn.phase is Phase.RUNNING
    if not turn.is_running(store.clock.steady()) and not is_in_a_tool_call:
        return Activity(turn.ended_at, "idle", "idle") if session.saved.has_hooks and turn.ended_at else None
    calls_without_a_card = [each for each in store.calls.of_session(session.seq) if not each.token]
    if calls_without_a_card:
        call = calls_without_a_card[0]
        named = f"waiting at the terminal for permission to use {call.tool_name}, or running it"
        return Activity(time_of(call.seq), "in a turn", named)
    running = [each for each in session.running if each.since >= turn.began_at]
    if running:
        named = f"running {running[0].tool}{_and_more(len(running))}"
        return Activity(running[0].since, "in a turn", named, running[0].subject)
    return Activity(turn.began_at, "in a turn", "in a turn")


def _and_more(count: int) -> str:
    return f" and {count - 1} more" if count > 1 else ""
