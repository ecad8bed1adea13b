"""The `_hook` tool. Until a session has shown that its channel is on, hooks only take note."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from channelkit.approvals.held_calls import QUESTION_TOOL, HeldCall
from channelkit.claude import tags
from channelkit.claude.hook_settings import FIELDS
from channelkit.claude.transcript_watcher import Receipts
from channelkit.claude.turns import Turns
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Connection, Session

# A session's first `permission_request`, which shows that its channel is on, races with this hook.
RACE_S = 1
DEFAULT_TIMEOUT_S = 600

Output = dict[str, Any] | None


class Hooks:
    def __init__(self, engine: Engine, receipts: Receipts) -> None:
        self._engine = engine
        self._receipts = receipts
        self._turns = Turns(engine, receipts)

    async def handle(self, session: Session, connection: Connection, given: Mapping[str, object]) -> Output:
        event = _text(given, "event")
        if event not in FIELDS:
            return None
        # With hooks set for two of our servers, each event would arrive twice.
        if session.hooks_through not in session.connections:
            session.hooks_through = connection
        if session.hooks_through is not connection:
            return None
        if not session.memory.has_hooks:
            session.memory.has_hooks = True
            self._engine.sessions.save(session)
        self._receipts.follow(session, _text(given, "transcript_path"))
        return await self._dispatch(session, event, given)

    async def _dispatch(self, session: Session, event: str, given: Mapping[str, object]) -> Output:
        tool = _text(given, "tool_name")
        match event:
            case "UserPromptSubmit":
                self._prompt_submitted(session, _text(given, "prompt"))
            case "PreToolUse":
                return self._before_tool(session, tool, of_subagent=bool(given.get("agent_id")))
            case "PermissionRequest" if given.get("agent_id"):
                # For a subagent the client shows no dialog until this hook returns, so it is never held.
                call = HeldCall(tool, _json(given, "tool_input"), of_subagent=True)
                call.decide(None)
                self._engine.relay.note(session, call)
            case "PermissionRequest":
                return await self._permission_requested(session, tool, _json(given, "tool_input"))
            case "PostToolUse" | "PostToolUseFailure":
                self._after_tool(session, tool, given, failed=event != "PostToolUse")
            case "PostToolBatch":
                if not given.get("agent_id"):
                    self._after_batch(session)
            case "Stop":
                tasks = _json(given, "background_tasks")
                running = isinstance(tasks, list) and any(
                    isinstance(each, dict) and each.get("type") == "subagent" for each in tasks
                )
                self._turns.end(session, final_text=_text(given, "last_assistant_message"), subagents_run=running)
            case _:
                self._turns.end(session, failure=_text(given, "error") or "unknown")
        return None

    def _prompt_submitted(self, session: Session, prompt: str) -> None:
        tag_ids = tags.event_ids(prompt)
        ours = tags.holds_only_events(prompt) and all(self._engine.ledger.pushed_as(session, [tag]) for tag in tag_ids)
        if not ours:
            session.stop_asked_by = ""
        self._turns.submit(session, tag_ids, typed=not ours)

    def _before_tool(self, session: Session, tool: str, *, of_subagent: bool) -> Output:
        if by := session.stop_asked_by:
            if session.turn and not of_subagent:
                self._turns.end(session, stopped_by=by)
            reason = f"Stopped from chat by {by}."
            denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
            return {"continue": False, "stopReason": reason, "hookSpecificOutput": denial}
        if of_subagent and not session.in_turn(self._engine.clock.now()):
            return None  # It works on in the background, between turns.
        turn = self._turns.current(session)
        turn.tools[tool] += 1
        self._turns.follow(session, turn)
        return None

    def _after_tool(self, session: Session, tool: str, given: Mapping[str, object], *, failed: bool) -> None:
        if session.turn and not session.turn.interrupted:
            session.turn.active_at = self._engine.clock.now()
        if tool == QUESTION_TOOL:
            self._engine.questions.close_all(session, "answered at the terminal")
        elif self._engine.relay.expects(session, tool):
            self._engine.relay.tool_ran(session, tool, _json(given, "tool_input"), failed=failed)

    def _after_batch(self, session: Session) -> None:
        """Every call of one response has run or been denied. A No with a comment shows in no other way."""
        self._engine.questions.close_all(session, "dismissed at the terminal")
        if self._engine.relay.end_batch(session) and session.turn:
            session.turn.typed = True
        self._turns.absorb_queue(session)

    async def _permission_requested(self, session: Session, tool: str, tool_input: Any) -> Output:
        engine = self._engine
        if not engine.prompts.has_approvers(session):
            return None
        if not session.memory.channel_on and session.memory.listens:
            self._receipts.read(session)
            await engine.db.changed.until(lambda: session.memory.channel_on, RACE_S)
        if not session.memory.channel_on:
            return None
        turn, cancelled = session.turn, True
        # The client also cancels a hook that times out, and then the turn goes on.
        timeout_at = engine.clock.now() + min(engine.config_file.hub.prompt_ttl_s, DEFAULT_TIMEOUT_S) - 1
        try:
            if tool == QUESTION_TOOL:
                decision = await engine.questions.hold(session, tool_input)
            else:
                decision = await engine.relay.hold(session, tool, tool_input)
            cancelled = False
        finally:
            if cancelled and turn and session.turn is turn and session.connections:
                turn.typed = turn.interrupted = True
                if engine.clock.now() < timeout_at:  # Esc or No, and no `Stop` will follow.
                    session.turn = None
        return decision and {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


def _text(given: Mapping[str, object], name: str) -> str:
    value = given.get(name)
    return value if isinstance(value, str) else ""


def _json(given: Mapping[str, object], name: str) -> Any:
    """Claude Code substitutes an object as JSON text."""
    value = given.get(name)
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return None
