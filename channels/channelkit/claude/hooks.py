"""Hooks and permission requests. Until a session has shown that its channel is on, they only take note."""

import asyncio
import contextlib
import math
import os
from dataclasses import dataclass
from functools import partial
from typing import Any

from channelkit.api.errors import Unavailable
from channelkit.approvals import layout
from channelkit.approvals.calls import Calls, Decision, HeldHook
from channelkit.approvals.copies import Copies
from channelkit.approvals.pairing import PLAN_TOOL, QUESTION_TOOL
from channelkit.approvals.plans import Plans
from channelkit.approvals.questions import Questions
from channelkit.approvals.relay import Relay
from channelkit.approvals.states import Cause
from channelkit.claude import protected_files, tags
from channelkit.claude.hook_call import HookCall
from channelkit.claude.hook_settings import FIELDS
from channelkit.claude.progress import Progress
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.claude.turn_news import TurnNews
from channelkit.delivery.outcomes import SETTLED_S
from channelkit.inbound.away_mode import AwayMode
from channelkit.ipc.connector import GAP
from channelkit.outbound.literal import one_line
from channelkit.sessions.evidence import Evidence
from channelkit.sessions.observations import (
    AnsweredAtTerminal,
    BatchFinished,
    DialogDismissed,
    Ended,
    StillBusy,
    Submitted,
    TasksReported,
    TerminalAsks,
    ToolFinished,
    ToolStarted,
)
from channelkit.sessions.session import Connection, RunningTool, Session, Sessions
from channelkit.sessions.turn import Phase, Turn
from channelkit.store.store import Store

# A session's first `permission_request`, which shows that its channel is on, races with this hook.
RACE_S = 1
STILL_HELD_EVERY_S = 60
ANSWER_IN_TEXT = "Plan mode allows no reply. End your turn with the answer or the plan: its sender gets that text."
_TASKS_THAT_PROMPT = {"subagent", "workflow", "teammate"}
_SHOW_A_MESSAGE = ("UserPromptSubmit", "PreToolUse", "Stop")

Output = dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Hooks:
    _store: Store
    _sessions: Sessions
    _evidence: Evidence
    _transcripts: TranscriptWatcher
    _copies: Copies
    _calls: Calls
    _relay: Relay
    _plans: Plans
    _questions: Questions
    _progress: Progress
    _news: TurnNews
    _away: AwayMode

    async def handle(self, session: Session, connection: Connection, call: HookCall) -> Output:
        event = call.text("event")
        if event not in (*FIELDS, GAP) or not session.takes_hooks_from(connection):
            return None
        output = await self._decide(session, connection, call)
        if session.memory.away and event in _SHOW_A_MESSAGE and not (call.missed or call.of_subagent):
            with contextlib.suppress(Unavailable):
                again = event == "UserPromptSubmit" and session.turn.is_the_terminals
                if message := await self._store.commit(partial(self._away.for_terminal, session, again=again)):
                    return {**(output or {}), "systemMessage": message}
        return output

    async def _decide(self, session: Session, connection: Connection, call: HookCall) -> Output:
        event, stopped_by = call.text("event"), session.turn.stop_asked_by
        # For a subagent the client shows no dialog until this hook returns, so it is never held.
        if event == "PermissionRequest" and not (call.of_subagent or call.missed):
            return await self._hold(session, connection, call)
        await self._record(session, connection, call, None)
        if event == "PreToolUse" and stopped_by:
            reason = f"Stopped from chat by {stopped_by}."
            return {"continue": False, "stopReason": reason, **protected_files.hook_denial(reason)}
        # In plan mode the client asks before a reply, despite any rule, and its sender may be unable to say yes.
        if call.is_reply_in_plan_mode and session.memory.channel_on and _is_forwarded(session.turn):
            return protected_files.hook_denial(ANSWER_IN_TEXT)
        # A worker does not start in a folder that holds a protected file, and has to ask before it searches elsewhere.
        if event == "PreToolUse" and call.text("tool_name") == "Bash" and not session.memory.worker:
            tool_input = call.value("tool_input")
            if isinstance(tool_input, dict) and protected_files.is_worth_checking(str(tool_input.get("command"))):
                folder, env = session.memory.cwd, connection.client.env
                return await asyncio.to_thread(protected_files.denial_of, "Bash", tool_input, folder, env)
        return None

    async def permission_requested(
        self, session: Session, connection: Connection, request_id: str, tool: str, about: str, preview: str
    ) -> None:
        """The channel's own notification, which comes with or without hooks, and only if the channel is on."""

        def open_prompt() -> None:
            self._sessions.mark_channel_on(session)
            # Hooks show these as what they are. A bare Allow would answer nothing.
            if connection.relays and not (session.memory.has_hooks and tool in (QUESTION_TOOL, PLAN_TOOL)):
                self._relay.ask(session, connection, request_id, tool, about, preview)

        await self._store.insist(open_prompt)

    async def _record(self, session: Session, connection: Connection, call: HookCall, hook: HeldHook | None) -> None:
        """The client goes on only once this is on disk, or the connector knows that it is not."""

        def record() -> None:
            memory, pid = session.memory, connection.process[0]
            number = call.request_id if isinstance(call.request_id, int) else 0
            last_pid, last_number = memory.last_hook or (pid, 0)
            if call.missed and (last_pid != pid or not number):
                self._evidence.note_gap(session)
            elif call.missed and number <= last_number:
                return
            # A subagent may have a mode and a worktree of its own.
            mode = "" if call.of_subagent else one_line(call.text("permission_mode"), 40)
            folder = "" if call.of_subagent else call.text("cwd")
            self._sessions.note_hook(session, (pid, number) if number else None, mode, folder)
            try:
                self._transcripts.follow(session, call.text("transcript_path"))
                self._dispatch(session, call, hook)
                self._note_running(session, call)
            except Exception:
                self._evidence.note_gap(session)
                raise

        with contextlib.suppress(Unavailable):
            await self._store.commit(record)

    def _dispatch(self, session: Session, call: HookCall, hook: HeldHook | None) -> None:
        tool, stopped_by = call.text("tool_name"), "" if call.missed else session.turn.stop_asked_by
        match call.text("event"):
            case "UserPromptSubmit":
                self._prompt_submitted(session, call.text("prompt"))
            case "PreToolUse" if not stopped_by:
                self._evidence.observe(session, ToolStarted(tool, call.of_subagent))
            case "PreToolUse" if session.turn.phase is not Phase.IDLE and not call.of_subagent:
                self._end_turn(session, Ended(stopped_by=stopped_by))
            case "PermissionRequest" if tool != QUESTION_TOOL:
                tool_input, asked_at = call.value("tool_input"), self._time_of(call)
                self._calls.note(session, tool, tool_input, hook, of_subagent=call.of_subagent, asked_at=asked_at)
                self._relay.review()
                self._sessions.save(session)
            case "PostToolUse" | "PostToolUseFailure" as event:
                self._evidence.observe(session, ToolFinished())
                if tool == QUESTION_TOOL:
                    self._question_ran(session)
                self._calls.tool_ran(session, tool, partial(call.value, "tool_input"), failed=event != "PostToolUse")
            case "PostToolBatch" if not call.of_subagent:
                self._questions.close(session, Cause.NOT_RUN)
                self._evidence.observe(session, BatchFinished(self._calls.end_batch(session)))
            case "Stop":
                listed = listed if isinstance(listed := call.value("background_tasks"), list) else []
                tasks = {str(each.get("id")): each.get("type") for each in listed if isinstance(each, dict)}
                continued = call.value("stop_hook_active") is True
                end = Ended(call.text("last_assistant_message"), continued=continued, tasks=frozenset(tasks))
                self._end_turn(session, end, subagents_run=not _TASKS_THAT_PROMPT.isdisjoint(map(str, tasks.values())))
            # When a subagent's request fails, the main turn goes on.
            case "StopFailure" if not call.of_subagent:
                self._end_turn(session, Ended(failure=call.text("error") or "unknown"))
            case _:
                self._note_hold_up(session, call)

    def _note_hold_up(self, session: Session, call: HookCall) -> None:
        """These hooks show why Claude is not getting on, where no prompt does."""
        match call.text("event"):
            case "PermissionDenied":
                self._news.auto_mode_denied(
                    session, call.text("tool_name"), call.value("tool_input"), call.text("reason")
                )
            case "Elicitation":
                self._news.server_asks(session, call.text("mcp_server_name"), call.text("message"))
            case "ElicitationResult":
                self._sessions.observe(session, TerminalAsks(""))
            case "Notification" if call.text("notification_type") == "permission_prompt":
                self._news.dialog_waits(session, call.text("message"))

    def _time_of(self, call: HookCall) -> float:
        clock = self._store.clock
        return clock.steady() - (max(clock.now() - call.missed_at, 0) if call.missed_at else 0)

    def _question_ran(self, session: Session) -> None:
        self._questions.close(session, Cause.RAN)
        if not self._questions.were_answered_by_an_approver(session):
            self._evidence.observe(session, AnsweredAtTerminal())

    def _note_running(self, session: Session, call: HookCall) -> None:
        event, tool = call.text("event"), one_line(call.text("tool_name"), 100)
        if event in ("PostToolUse", "PostToolUseFailure"):
            if session.running:
                session.note_tool_finished(tool, layout.subject_of(call.value("tool_input")))
        elif call.of_subagent:
            return
        elif event == "PreToolUse":
            subject = layout.subject_of(call.value("tool_input"))
            session.note_tool_started(RunningTool(tool, subject, self._store.clock.steady()))
            return
        elif event in ("PostToolBatch", "Stop", "StopFailure"):
            session.note_no_tool_runs()
        else:
            return
        # No hook says that a network dialog has been answered, but the call that it held up has ended.
        if not session.running and session.turn.terminal_asks:
            self._sessions.observe(session, TerminalAsks(""))

    def _prompt_submitted(self, session: Session, prompt: str) -> None:
        session.note_client_works()
        self._transcripts.read(session)  # Only the transcript shows Esc, or the start of a turn with no prompt.
        if tasks := tags.reported_tasks(prompt):
            self._evidence.observe(session, TasksReported(tasks))
            return
        named = tags.event_ids(prompt)
        ours = self._evidence.pushed(session, named)
        typed = ours != named or not tags.holds_only_events(prompt)
        self._evidence.observe(
            session, Submitted(self._evidence.inputs(ours), typed, os.path.exists(session.memory.transcript))
        )
        for tag in ours:
            self._store.pushes.mark_queued(session.seq, tag)
            self._evidence.note_responsive(session, channel_on=True)

    def _end_turn(self, session: Session, end: Ended, *, subagents_run: bool = True) -> None:
        self._transcripts.read(session, at_first_stop=not end.continued and session.turn.phase is Phase.RUNNING)
        unseen = self._store.pushes.unseen_tags(session.seq, session.turn.last_ended_began_at)
        self._evidence.observe(
            session, end._replace(unseen=self._evidence.inputs(unseen), away=bool(session.memory.away))
        )
        self._questions.close(session, Cause.TURN_ENDED)
        self._calls.end_turn(session, subagents_run=subagents_run)
        self._progress.finish(session)
        # A script is about to be told that the turn is done, unless the transcript shows that it has gone on.
        self._transcripts.catch_up_later(session, SETTLED_S * 0.9)

    async def _hold(self, session: Session, connection: Connection, call: HookCall) -> Output:
        hook = HeldHook(call.value("tool_input"), call.value("permission_suggestions"))
        began_at, clock, timeout_s = session.turn.began_at, self._store.clock, call.value("timeout_s")
        timeout_at = clock.steady() + timeout_s - 1 if isinstance(timeout_s, int) else math.inf

        def dismiss() -> None:
            timed_out = clock.steady() >= timeout_at
            self._evidence.observe(session, DialogDismissed(began_at, timed_out))
            self._questions.close(session, Cause.HOOK_GONE if timed_out else Cause.NOT_RUN, hook)
            # After a timeout the dialog is still open, and a permission request can still be answered by its ID.
            if not timed_out or call.text("tool_name") == PLAN_TOOL:
                self._calls.dismiss(session, hook)

        try:
            await self._record(session, connection, call, hook)
            if not await self._may_ask(session):
                return None
            if ask := {QUESTION_TOOL: self._questions.ask, PLAN_TOOL: self._plans.ask}.get(call.text("tool_name")):
                await self._store.commit(partial(ask, session, hook))
            decision = await self._decision(session, hook)
        except asyncio.CancelledError:
            # A connection that goes cancels its hooks too, which must not look like Esc.
            still_there = connection in session.connections
            self._store.commit_soon(
                dismiss if still_there else partial(self._questions.close, session, Cause.HOOK_GONE, hook)
            )
            raise
        finally:
            hook.decide()
            self._questions.forget(hook)
        return decision and {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    async def _decision(self, session: Session, hook: HeldHook) -> Decision:
        """Esc would cancel the hook, so for as long as it is held the turn goes on."""
        while not hook.decision.done():
            with contextlib.suppress(TimeoutError):
                async with self._store.clock.timeout(STILL_HELD_EVERY_S):
                    await asyncio.shield(hook.decision)
            self._store.commit_soon(partial(self._sessions.observe, session, StillBusy(waits_for_a_person=True)))
        return hook.decision.result()

    async def _may_ask(self, session: Session) -> bool:
        if not self._copies.has_approvers(session):
            return bool(session.memory.worker)  # Which is then denied, and a person told.
        if not session.memory.channel_on and session.memory.listens:
            await self._transcripts.catch_up(session)
            await self._away.await_probe(session)
            await self._store.committed.until(lambda: session.memory.channel_on, RACE_S)
        return session.memory.channel_on


def _is_forwarded(turn: Turn) -> bool:
    return turn.has_one_audience and not turn.replied_in and any(each.awaited for each in turn.inputs)
