"""What a session is running or waiting for."""

from typing import NamedTuple

from channelkit.sessions.session import Session
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store
from channelkit.store.table import time_of


class Activity(NamedTuple):
    since: float
    plain: str
    """For anyone who may chat."""
    named: str
    """With the tool's name or the prompt's ID."""
    subject: str = ""
    """The command or the path, masked."""


def of(store: Store, session: Session) -> Activity | None:
    """None where nothing shows it."""
    turn = session.turn
    if waiting := [each for each in store.prompts.unclosed(session.seq) if each.blocks_a_turn]:
        first, more = waiting[0], f" and {len(waiting) - 1} more" * (len(waiting) > 1)
        what = first.tool_name if first.kind == "permission" else f"a {first.kind}"
        named = f"waiting for an answer to {first.request_id} ({what}){more}"
        return Activity(first.opened_at, "waiting for an approver", named)
    if turn.terminal_asks and turn.phase is Phase.RUNNING:
        return Activity(turn.active_at, "waiting at the terminal", f"waiting at the terminal for {turn.terminal_asks}")
    if not turn.is_running(store.clock.steady()) and not (session.running and turn.phase is Phase.RUNNING):
        return Activity(turn.ended_at, "idle", "idle") if session.memory.has_hooks and turn.ended_at else None
    if unrelayed := [each for each in store.calls.of_session(session.seq) if not each.token]:
        named = f"waiting at the terminal for permission to use {unrelayed[0].tool_name}, or running it"
        return Activity(time_of(unrelayed[0].seq), "in a turn", named)
    if running := [each for each in session.running if each.since >= turn.began_at]:
        more = f" and {len(running) - 1} more" * (len(running) > 1)
        return Activity(running[0].since, "in a turn", f"running {running[0].tool}{more}", running[0].subject)
    return Activity(turn.began_at, "in a turn", "in a turn")
