"""Records the tool calls of each turn that an event began, for the timelines of events, incidents and tasks.

A turn that has read anything typed at the terminal is private. From that moment on, none of its calls is recorded.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from channelkit.approvals import diffs
from channelkit.claude.hook_call import HookCall
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line, visible
from channelkit.outbound.secret_files import has_secret_name, is_a_kubernetes_secret
from channelkit.sessions import steps
from channelkit.sessions.session import Session
from channelkit.store.steps import CallResult
from channelkit.store.store import Store

MOST_CALLS_IN_A_TURN = 500
LONGEST_TEXT = 2000
LONGEST_EDIT = 8000
"""An edit whose old and new text are longer than this together is recorded without its diff."""
LARGEST_READ_BYTES = 2**18
WORKERS_REPLY_TOOL = "mcp__channelkit__reply"
_MAIN_FIELDS = "command", "file_path", "notebook_path", "url", "query", "pattern", "skill"
"""The first of these fields that a call's input has says what the call is about."""


@dataclass(frozen=True, slots=True)
class StepRecorder:
    """`hooks.py` calls this for each hook about a tool call, inside `Store.commit`."""

    _store: Store

    def call_started(self, session: Session, call: HookCall) -> None:
        tool = one_line(call.text("tool_name"), 100)
        # A reply is in the timeline as the answer.
        is_a_reply = tool == (call.text("reply_tool") or WORKERS_REPLY_TOOL)
        if not tool or is_a_reply or not steps.may_record(self._store, session):
            return
        # A subagent may be left over from a private turn. No hook says which turn started it.
        if call.of_subagent and not session.saved.worker and session.turn.may_have_earlier_tasks:
            steps.record_once(self._store, session, "left_out")
        elif self._store.steps.count_in(steps.turn_of(session), "call") >= MOST_CALLS_IN_A_TURN:
            steps.record_once(self._store, session, "too_many")
        else:
            text, diff = _subject_and_diff(call.value("tool_input"))
            fields = {"name": tool, "text": text, "diff": diff, "call_id": _id_of(call)}
            steps.record(self._store, session, "call", of_subagent=call.of_subagent, **fields)

    def call_finished(self, session: Session, call: HookCall, result: CallResult) -> None:
        tool = one_line(call.text("tool_name"), 100)
        unfinished = self._store.steps.unfinished_calls(steps.turn_of(session)) if session.turn.inputs else []
        candidates = [each for each in unfinished if (each.name, each.call_id) == (tool, _id_of(call))]
        if not candidates:
            return
        # One of the user's hooks may have changed the input. The timeline must then show what really ran.
        text, diff = _subject_and_diff(call.value("tool_input"))
        # Hooks that were set up for an earlier version give no ID, so only the input can tell the calls apart.
        same = [each for each in candidates if each.call_id or (each.text, each.diff) == (text, diff)]
        if same:
            self._store.steps.finish(same[-1]._replace(result=result, text=text, diff=diff))
        else:
            for step in candidates:
                self._store.steps.finish(step._replace(result="unknown"))

    def calls_are_over(self, session: Session) -> None:
        """Marks the main agent's unfinished calls as not run. No hook reports the end of a call that was denied."""
        # If hooks were lost, the turn counts as private. Nothing is then known about its calls.
        if session.turn.inputs and not session.turn.is_private:
            for step in self._store.steps.unfinished_calls(steps.turn_of(session)):
                if not step.of_subagent:
                    self._store.steps.finish(step._replace(result="not_run"))


def _id_of(call: HookCall) -> str:
    return one_line(call.text("tool_use_id"), 100)


def _may_hold_secrets(file: Path, edited_text: str) -> bool:
    """Returns whether an edit of this file may have secrets that masking would miss."""
    if has_secret_name(file):
        return True
    content = edited_text.encode(errors="replace")
    with contextlib.suppress(OSError, ValueError):
        if file.is_file():
            is_data = any(suffix.lower() in (".yaml", ".yml", ".json") for suffix in file.suffixes)
            if is_data and file.stat().st_size > LARGEST_READ_BYTES:
                return True
            with file.open("rb") as opened:
                content += b"\n" + opened.read(LARGEST_READ_BYTES)
    return is_a_kubernetes_secret(content)


def _subject_and_diff(tool_input: object) -> tuple[str, str]:
    """Returns what a call is about and, for an edit, its diff. Both are masked."""
    fields = tool_input if isinstance(tool_input, dict) else {}
    subject = next((value for value in map(fields.get, _MAIN_FIELDS) if isinstance(value, str) and value), "")
    text = visible(masked(shorten(subject, LONGEST_TEXT)))
    old = fields.get("old_string")
    new = fields.get("new_string")
    if not isinstance(old, str) or not isinstance(new, str):
        return text, ""
    if len(old) + len(new) > LONGEST_EDIT or _may_hold_secrets(Path(subject), old + new):
        return text, ""
    return text, visible(diffs.unified(old, new))
