"""Handles Claude Code's hooks and its permission requests.

Most hooks only tell the hub what the session is doing, and become observations of its turn. Two can also decide
something:

- `PreToolUse` denies a call after an approver's `/stop`, and one that would reach channelkit's secrets.
- `PermissionRequest` is held open while approvers are asked, and then carries their answer back.

Until a session has shown that its channel is on, nothing from its hooks is sent to a chat, and no chat can answer them.
"""

import asyncio
import contextlib
import math
import os
from dataclasses import dataclass
from functools import partial
from typing import Any

from channelkit.api.errors import Unavailable
from channelkit.approvals import layout
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import Decision, HeldHook, PendingCalls
from channelkit.approvals.pairing import PLAN_TOOL, QUESTION_TOOL
from channelkit.approvals.plans import Plans
from channelkit.approvals.questions import Questions
from channelkit.approvals.relay import Relay
from channelkit.approvals.states import CloseCause
from channelkit.claude import protected_files, tags
from channelkit.claude.blocked_turns import BlockedTurnReporter
from channelkit.claude.hook_call import HookCall
from channelkit.claude.hook_settings import FIELDS
from channelkit.claude.permissions import DENIED_VARIABLE
from channelkit.claude.progress import Progress
from channelkit.claude.step_recorder import StepRecorder
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.delivery.outcomes import SETTLED_S
from channelkit.inbound.away_mode import AwayMode
from channelkit.ipc.connector import GAP
from channelkit.outbound.literal import one_line
from channelkit.sessions.evidence import EvidenceRecorder
from channelkit.sessions.observations import (
    AnsweredAtTerminal,
    BatchFinished,
    DialogDismissed,
    PromptSubmitted,
    StillBusy,
    TasksReported,
    TerminalAsks,
    ToolFinished,
    ToolsNotRun,
    ToolStarted,
    TurnEnded,
)
from channelkit.sessions.session import RunningTool, Session, SessionConnection, Sessions
from channelkit.sessions.turn import Phase, Turn
from channelkit.store.store import Store

# A session's first permission request may be what shows that its channel is on. It is sent at the same time as the
# `PermissionRequest` hook, so the hook waits this long for it.
RACE_S = 1
STILL_HELD_EVERY_S = 60
ANSWER_IN_TEXT = "Plan mode allows no reply. End your turn with the answer or the plan: its sender gets that text."
# Background tasks of these types can ask for permission after their turn has ended.
_TASKS_THAT_PROMPT = {"subagent", "workflow", "teammate"}
# These hooks can show a line in the terminal.
_SHOW_A_MESSAGE = ("UserPromptSubmit", "PreToolUse", "Stop")

Output = dict[str, Any] | None
"""What a hook returns to Claude Code. None means that it has nothing to say."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hooks:
    """Handles the hooks of every session."""

    store: Store
    sessions: Sessions
    evidence: EvidenceRecorder
    transcripts: TranscriptWatcher
    approver_cards: ApproverCards
    calls: PendingCalls
    relay: Relay
    plans: Plans
    questions: Questions
    progress: Progress
    steps: StepRecorder
    blocked_turns: BlockedTurnReporter
    away: AwayMode

    async def handle(self, session: Session, connection: SessionConnection, call: HookCall) -> Output:
        """Records one hook, and returns its output. In away mode, that may include a reminder for the terminal."""
        event = call.text("event")
        if event not in (*FIELDS, GAP) or not session.takes_hooks_from(connection):
            return None
        output = await self._decide(session, connection, call)
        if session.saved.away and event in _SHOW_A_MESSAGE and not (call.missed or call.of_subagent):
            with contextlib.suppress(Unavailable):
                again = event == "UserPromptSubmit" and session.turn.is_private
                message = await self.store.commit(partial(self.away.for_terminal, session, again=again))
                if message:
                    return {**(output or {}), "systemMessage": message}
        return output

    async def _decide(self, session: Session, connection: SessionConnection, call: HookCall) -> Output:
        """Records the hook, and returns any decision that it makes about a tool call."""
        event = call.text("event")
        stopped_by = session.turn.stop_asked_by
        # For a subagent, Claude Code shows no dialog until this hook returns, so that hook is never held.
        if event == "PermissionRequest" and not (call.of_subagent or call.missed):
            return await self._hold(session, connection, call)
        await self._record(session, connection, call, None)
        if event == "PreToolUse" and stopped_by:
            reason = f"Stopped from chat by {stopped_by}."
            return {"continue": False, "stopReason": reason, **protected_files.hook_denial(reason)}
        # In plan mode, Claude Code asks permission for a reply despite any rule, and the sender may not be an approver.
        # So Claude is told to answer in its final text, which will be forwarded.
        if call.is_reply_in_plan_mode and session.saved.channel_on and _is_forwarded(session.turn):
            return protected_files.hook_denial(ANSWER_IN_TEXT)
        # A worker needs no check. It does not start in a folder that holds a protected file, and has to ask before it
        # searches anywhere else.
        if event == "PreToolUse" and not session.saved.worker:
            tool = call.text("tool_name")
            tool_input = call.value("tool_input")
            key_files = [project.env_file.name for project in self.sessions.projects.values()]
            if isinstance(tool_input, dict) and protected_files.is_worth_checking(tool, tool_input, key_files):
                folder = session.saved.cwd
                env = connection.client.env
                denied_by_rules = env.get(DENIED_VARIABLE, "").split(":")
                return await asyncio.to_thread(
                    protected_files.denial_of, tool, tool_input, folder, env, denied_by_rules=denied_by_rules
                )
        return None

    async def permission_requested(
        self, session: Session, connection: SessionConnection, request_id: str, tool: str, about: str, preview: str
    ) -> None:
        """Handles the channel's own `permission_request`. It comes with or without hooks, but only if the channel is
        on.
        """

        def open_prompt() -> None:
            self.sessions.mark_channel_on(session)
            # With hooks, a question or a plan gets a card of its own kind. A bare Allow would not answer it.
            if connection.relays and not (session.saved.has_hooks and tool in (QUESTION_TOOL, PLAN_TOOL)):
                self.relay.ask(session, connection, request_id, tool, about, preview)

        await self.store.commit_with_retries(open_prompt)

    async def _record(
        self, session: Session, connection: SessionConnection, call: HookCall, hook: HeldHook | None
    ) -> None:
        """Stores what a hook says. Claude Code goes on only once that is on disk, or the connector knows that it is
        not.
        """

        def record() -> None:
            saved = session.saved
            pid = connection.process[0]
            number = call.request_id if isinstance(call.request_id, int) else 0
            last_pid, last_number = saved.last_hook or (pid, 0)
            # A hook that was missed is sent again. Its number shows whether the previous hub had recorded it already.
            # If the numbers cannot be compared, the turn is no longer certain.
            if call.missed and (last_pid != pid or not number):
                self.evidence.note_gap(session)
            elif call.missed and number <= last_number:
                return
            # A subagent may have a permission mode and a worktree of its own, which are not the session's.
            mode = "" if call.of_subagent else one_line(call.text("permission_mode"), 40)
            folder = "" if call.of_subagent else call.text("cwd")
            self.sessions.note_hook(session, (pid, number) if number else None, mode, folder)
            try:
                self.transcripts.follow(session, call.text("transcript_path"))
                self._dispatch(session, call, hook)
                self._note_running(session, call)
            except Exception:
                self.evidence.note_gap(session)
                raise

        with contextlib.suppress(Unavailable):
            await self.store.commit(record)

    def _dispatch(self, session: Session, call: HookCall, hook: HeldHook | None) -> None:
        """Passes a hook on to the turn, and to the prompts and calls that it concerns."""
        tool = call.text("tool_name")
        stopped_by = "" if call.missed else session.turn.stop_asked_by
        match call.text("event"):
            case "UserPromptSubmit":
                self._prompt_submitted(session, call.text("prompt"))
            case "PreToolUse" if not stopped_by:
                self.evidence.observe(session, ToolStarted(tool, call.of_subagent))
                self.steps.call_started(session, call)
            case "PreToolUse" if session.turn.phase is not Phase.IDLE and not call.of_subagent:
                self._end_turn(session, TurnEnded(stopped_by=stopped_by))
            case "PermissionRequest" if tool != QUESTION_TOOL:
                tool_input = call.value("tool_input")
                asked_at = self._time_of(call)
                self.calls.note(session, tool, tool_input, hook, of_subagent=call.of_subagent, asked_at=asked_at)
                self.relay.review()
                self.sessions.save(session)
            case "PostToolUse" | "PostToolUseFailure" as event:
                self.evidence.observe(session, ToolFinished())
                self.steps.call_finished(session, call, "ran" if event == "PostToolUse" else "failed")
                if tool == QUESTION_TOOL:
                    self._question_ran(session)
                self.calls.tool_ran(session, tool, partial(call.value, "tool_input"), failed=event != "PostToolUse")
            case "PostToolBatch" if not call.of_subagent:
                self._note_calls_not_run(session)
                self.questions.close(session, CloseCause.NOT_RUN)
                self.evidence.observe(session, BatchFinished(self.calls.end_batch(session)))
            case "Stop":
                self._note_stop(session, call)
            # When a subagent's request fails, the main turn goes on.
            case "StopFailure" if not call.of_subagent:
                self._end_turn(session, TurnEnded(failure=call.text("error") or "unknown"))
            case _:
                self._note_hold_up(session, call)

    def _note_calls_not_run(self, session: Session) -> None:
        """Records that the calls which have started and not finished were denied. Call it once they are all over."""
        unfinished = tuple(each.tool for each in session.running if each.since >= session.turn.began_at)
        self.sessions.observe(session, ToolsNotRun(unfinished))
        self.steps.calls_are_over(session)

    def _note_stop(self, session: Session, call: HookCall) -> None:
        if session.saved.worker:  # A worker does not report the end of each batch of calls.
            self._note_calls_not_run(session)
        listed = call.value("background_tasks")
        if not isinstance(listed, list):
            listed = []
        task_types = {str(each.get("id")): str(each.get("type")) for each in listed if isinstance(each, dict)}
        continued = call.value("stop_hook_active") is True
        end = TurnEnded(call.text("last_assistant_message"), continued=continued, tasks=frozenset(task_types))
        self._end_turn(session, end, subagents_run=not _TASKS_THAT_PROMPT.isdisjoint(task_types.values()))

    def _note_hold_up(self, session: Session, call: HookCall) -> None:
        """Handles the hooks that show why Claude cannot go on, when no card does."""
        match call.text("event"):
            case "PermissionDenied":
                self.blocked_turns.auto_mode_denied(
                    session, call.text("tool_name"), call.value("tool_input"), call.text("reason")
                )
            case "Elicitation":
                self.blocked_turns.server_asks(session, call.text("mcp_server_name"), call.text("message"))
            case "ElicitationResult":
                self.sessions.observe(session, TerminalAsks(""))
            case "Notification" if call.text("notification_type") == "permission_prompt":
                self.blocked_turns.dialog_waits(session, call.text("message"))

    def _time_of(self, call: HookCall) -> float:
        """Returns when the hook fired, in steady time. For one that the hub missed, that is earlier than now."""
        clock = self.store.clock
        return clock.steady() - (max(clock.now() - call.missed_at, 0) if call.missed_at else 0)

    def _question_ran(self, session: Session) -> None:
        """Closes a question's cards. If no approver answered it, someone at the terminal did, so the turn is
        private.
        """
        self.questions.close(session, CloseCause.RAN)
        if not self.questions.were_answered_by_an_approver(session):
            self.evidence.observe(session, AnsweredAtTerminal())

    def _note_running(self, session: Session, call: HookCall) -> None:
        """Keeps the list of running tool calls, which `/status` shows."""
        event = call.text("event")
        tool = one_line(call.text("tool_name"), 100)
        if event in ("PostToolUse", "PostToolUseFailure"):
            if session.running and not call.of_subagent:
                session.note_tool_finished(tool, layout.subject_of(call.value("tool_input")))
        elif call.of_subagent:
            return
        elif event == "PreToolUse":
            subject = layout.subject_of(call.value("tool_input"))
            session.note_tool_started(RunningTool(tool, subject, self.store.clock.steady()))
            return
        elif event in ("PostToolBatch", "Stop", "StopFailure"):
            session.note_no_tool_runs()
        else:
            return
        # No hook says that the sandbox's network dialog has been answered. But it must have been, since the call that
        # it held up has ended.
        if not session.running and session.turn.terminal_asks:
            self.sessions.observe(session, TerminalAsks(""))

    def _prompt_submitted(self, session: Session, prompt: str) -> None:
        session.note_client_works()
        # Only the transcript shows an Esc, or a turn that began with no prompt, and those must be observed first.
        self.transcripts.read(session)
        tasks = tags.reported_tasks(prompt)
        if tasks:
            self.evidence.observe(session, TasksReported(tasks))
            return
        named = tags.event_ids(prompt)
        ours = self.evidence.pushed(session, named)
        typed = ours != named or not tags.holds_only_events(prompt)
        self.evidence.observe(
            session, PromptSubmitted(self.evidence.inputs(ours), typed, os.path.exists(session.saved.transcript))
        )
        for tag in ours:
            self.store.pushes.mark_queued(session.seq, tag)
            self.evidence.note_responsive(session, channel_on=True)

    def _end_turn(self, session: Session, end: TurnEnded, *, subagents_run: bool = True) -> None:
        self.transcripts.read(session, at_first_stop=not end.continued and session.turn.phase is Phase.RUNNING)
        unseen = self.store.pushes.unseen_tags(session.seq, session.turn.last_ended_began_at)
        self.evidence.observe(session, end._replace(unseen=self.evidence.inputs(unseen), away=bool(session.saved.away)))
        self.questions.close(session, CloseCause.TURN_ENDED)
        self.calls.end_turn(session, subagents_run=subagents_run)
        self.progress.finish(session)
        # A waiting script will soon be told that the turn is done. So the transcript is read once more just before
        # that, in case the turn has gone on.
        self.transcripts.catch_up_later(session, SETTLED_S * 0.9)

    async def _hold(self, session: Session, connection: SessionConnection, call: HookCall) -> Output:
        """Holds a `PermissionRequest` hook open until an approver answers, the terminal does, or the hook times out.

        Claude Code shows its own dialog meanwhile, and cancels the hook if someone presses No or Esc there.
        """
        hook = HeldHook(call.value("tool_input"), call.value("permission_suggestions"))
        began_at = session.turn.began_at
        clock = self.store.clock
        timeout_s = call.value("timeout_s")
        timeout_at = clock.steady() + timeout_s - 1 if isinstance(timeout_s, int) else math.inf

        def dismiss() -> None:
            timed_out = clock.steady() >= timeout_at
            self.evidence.observe(session, DialogDismissed(began_at, timed_out))
            self.questions.close(session, CloseCause.HOOK_GONE if timed_out else CloseCause.NOT_RUN, hook)
            # After a timeout the dialog is still open, and a permission request can still be answered by its ID. A plan
            # cannot.
            if not timed_out or call.text("tool_name") == PLAN_TOOL:
                self.calls.dismiss(session, hook)

        try:
            await self._record(session, connection, call, hook)
            if not await self._may_ask(session):
                return None
            ask = {QUESTION_TOOL: self.questions.ask, PLAN_TOOL: self.plans.ask}.get(call.text("tool_name"))
            if ask:
                await self.store.commit(partial(ask, session, hook))
            decision = await self._decision(session, hook)
        except asyncio.CancelledError:
            # Hooks are also cancelled when their connection closes. That must not be taken for Esc.
            still_there = connection in session.connections
            self.store.commit_soon(
                dismiss if still_there else partial(self.questions.close, session, CloseCause.HOOK_GONE, hook)
            )
            raise
        finally:
            hook.decide()
            self.questions.forget(hook)
        if not decision:
            return None
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    async def _decision(self, session: Session, hook: HeldHook) -> Decision:
        """Waits for the hook's decision, and keeps the turn counted as busy meanwhile, since Esc would have cancelled
        the hook.
        """
        while not hook.decision.done():
            with contextlib.suppress(TimeoutError):
                async with self.store.clock.timeout(STILL_HELD_EVERY_S):
                    await asyncio.shield(hook.decision)
            self.store.commit_soon(partial(self.sessions.observe, session, StillBusy(waits_for_a_person=True)))
        return hook.decision.result()

    async def _may_ask(self, session: Session) -> bool:
        """Returns whether to hold the hook and ask approvers. It first waits briefly for proof that the channel
        is on.
        """
        if not self.approver_cards.has_approvers(session):
            # A worker has no terminal to leave the question to. Its hook is held, so that the call can be denied and a
            # person told.
            return bool(session.saved.worker)
        if not session.saved.channel_on and session.saved.listens:
            await self.transcripts.catch_up(session)
            await self.away.await_probe(session)
            await self.store.committed.until(lambda: session.saved.channel_on, RACE_S)
        return session.saved.channel_on


def _is_forwarded(turn: Turn) -> bool:
    """Returns whether the turn's final text, as things stand, will be forwarded to a chat that waits for it."""
    return turn.has_one_audience and not turn.replied_in and any(each.awaited for each in turn.inputs)
