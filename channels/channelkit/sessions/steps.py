"""Adds a step to the record of a session's turn, unless the turn is private. Call these inside `Store.commit`."""

from typing import Any

from channelkit.sessions.session import Session
from channelkit.sessions.turn import Phase
from channelkit.store import ids
from channelkit.store.prompts import PromptRow
from channelkit.store.steps import StepKind, StepRow, TurnKey
from channelkit.store.store import Store
from channelkit.store.table import seq_at


def turn_of(session: Session) -> TurnKey:
    return TurnKey(session.seq, seq_at(session.turn.began_at))


def may_record(store: Store, session: Session) -> bool:
    """Returns whether the session is in a turn that has read some events, and nothing that was typed at the terminal.

    If such a turn has become private, this records that once, so that its timeline can say why it stops.
    """
    turn = session.turn
    if turn.phase is Phase.IDLE or not turn.inputs or not session.saved.channel_on:
        return False
    if turn.is_private:
        record_once(store, session, "private")
    return not turn.is_private


def record(store: Store, session: Session, kind: StepKind, **fields: Any) -> None:
    """Adds a step to the running turn. Ask `may_record` first."""
    step = StepRow(store.next_seq(), kind, *turn_of(session), task=session.saved.task, **fields)
    store.steps.add(step, {ids.tag_seq(each.tag) for each in session.turn.inputs})


def record_once(store: Store, session: Session, kind: StepKind) -> None:
    """Adds a step that says why something is not recorded, unless the turn has one of that kind already."""
    if not store.steps.count_in(turn_of(session), kind):
        record(store, session, kind)


def record_prompt(store: Store, session: Session, prompt: PromptRow) -> None:
    """Records that a prompt has opened, unless it may be that of a subagent from an earlier turn."""
    turn = turn_of(session)
    if not may_record(store, session) or store.steps.count_in(turn, "left_out"):
        return
    # Such a subagent's call may have begun just before this turn, so that its prompt is the first sign of it.
    may_be_a_subagents = prompt.kind == "permission" and session.turn.before.tasks and not session.saved.worker
    if may_be_a_subagents and not any(each.name == prompt.tool_name for each in store.steps.unfinished_calls(turn)):
        record(store, session, "left_out")
    else:
        record(store, session, "prompt", refers_to=prompt.seq)
