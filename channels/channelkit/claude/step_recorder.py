"""Records the tool calls of each turn that an event began, for the timelines of events, incidents and tasks.

A turn that has read anything typed at the terminal is private. From that moment on, none of its calls is recorded.
"""

from dataclasses import dataclass
from pathlib import PurePath

from channelkit.approvals import diffs
from channelkit.claude.hook_call import HookCall
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line, visible
from channelkit.outbound.secret_files import has_secret_name
from channelkit.sessions import steps
from channelkit.sessions.session import Session
from channelkit.store.steps import CallResult
from channelkit.store.store import Store

MOST_CALLS_IN_A_TURN = 500
LONGEST_TEXT = 2000
LONGEST_EDIT = 8000
"""An edit whose old and new text are longer than this together is recorded without its diff."""
_MAIN_FIELDS = "command", "file_path", "notebook_path", "url", "query", "pattern", "skill"
"""The first of these fields that a call's input has says what the call is about."""


@dataclass(frozen=True, slots=True)
class StepRecorder:
    """`hooks.py` calls this for each hook about a tool call, inside `Store.commit`."""

    _store: Store

    def call_started(self, session: Session, call: HookCall) -> None:
        tool = one_line(call.text("tool_name"), 100)
        # A reply is in the timeline as the answer.
        if not tool or tool.endswith("__reply") or not steps.may_record(self._store, session):
            return
        # A subagent may be left over from a private turn. No hook says which turn started it.
        if call.of_subagent and not session.saved.worker and session.turn.may_have_earlier_tasks:
            return
        turn = steps.turn_of(session)
        if self._store.steps.count_in(turn, "call") < MOST_CALLS_IN_A_TURN:
            text, diff = _described(call.value("tool_input"))
            steps.record(self._store, session, "call", name=tool, text=text, diff=diff, of_subagent=call.of_subagent)
        elif not self._store.steps.count_in(turn, "too_many"):
            steps.record(self._store, session, "too_many")

    def call_finished(self, session: Session, call: HookCall, result: CallResult) -> None:
        tool = one_line(call.text("tool_name"), 100)
        unfinished = self._store.steps.unfinished_calls(steps.turn_of(session)) if session.turn.inputs else []
        alike = [each for each in unfinished if (each.name, each.of_subagent) == (tool, call.of_subagent)]
        if not alike:
            return
        text, diff = _described(call.value("tool_input"))
        step = next((each for each in alike if (each.text, each.diff) == (text, diff)), None)
        # One of the user's hooks may have changed the input. The timeline must then show what really ran.
        if not step and not session.turn.is_private and not call.of_subagent:
            step = alike[-1]
        if step:
            self._store.steps.finish(step._replace(result=result, text=text, diff=diff))

    def calls_are_over(self, session: Session) -> None:
        """Marks the main agent's unfinished calls as not run. A call that is denied gets no hook after its first."""
        # If hooks were lost, the turn counts as private. Nothing is then known about its calls.
        if session.turn.inputs and not session.turn.is_private:
            for step in self._store.steps.unfinished_calls(steps.turn_of(session)):
                if not step.of_subagent:
                    self._store.steps.finish(step._replace(result="not_run"))


def _described(tool_input: object) -> tuple[str, str]:
    """Returns what a call is about and, for an edit, its diff. Both are masked."""
    fields = tool_input if isinstance(tool_input, dict) else {}
    subject = next((value for value in map(fields.get, _MAIN_FIELDS) if isinstance(value, str) and value), "")
    text = visible(masked(shorten(subject, LONGEST_TEXT)))
    old = fields.get("old_string")
    new = fields.get("new_string")
    if not isinstance(old, str) or not isinstance(new, str):
        return text, ""
    if len(old) + len(new) > LONGEST_EDIT or has_secret_name(PurePath(subject)):
        return text, ""
    return text, visible(diffs.unified(old, new))
