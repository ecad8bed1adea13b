"""The permission relay: a prompt out to each approver, and at most one verdict back."""

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

import structlog

from channelkit.api.errors import Rejected, Unavailable
from channelkit.approvals import cards
from channelkit.approvals.held_calls import PLAN_TOOL, Decision, HeldCall, prompt_of
from channelkit.approvals.prompts import Prompts
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store.database import Database, Row, time_of

log = structlog.get_logger()

RECONNECT_WAIT_S = 5
LONGEST_PREVIEW = 200_000
MOST_HELD_CALLS = 100
_REQUEST_ID = re.compile(r"[a-km-z]{5}")


@dataclass(frozen=True, slots=True)
class Answered:
    outcome: str
    reason_undelivered: bool = False


class Relay:
    def __init__(self, db: Database, sessions: Sessions, prompts: Prompts) -> None:
        self._db = db
        self._sessions = sessions
        self._prompts = prompts
        self._calls: defaultdict[int, list[HeldCall]] = defaultdict(list)
        self._askers: dict[int, Connection] = {}

    def ask(
        self, session: Session, asker: Connection, request_id: str, tool: str, description: str, preview: str
    ) -> None:
        """Open a prompt for a `permission_request`. Only writes."""
        if not _REQUEST_ID.fullmatch(request_id) or len(description) + len(preview) > LONGEST_PREVIEW:
            log.warning("permission request not relayed: its ID is malformed, or it is too long to show whole")
            return
        self._askers[session.seq] = asker
        prompt = None
        for earlier in self._prompts.with_id(request_id):
            if earlier["session"] != session.seq or earlier["final"]:
                continue
            same = (earlier["tool_name"], earlier["preview"]) == (cards.one_line(tool, 200), cards.visible(preview))
            if same and earlier["closed_at"] is None:
                prompt = earlier  # From a second server in the same client.
            else:
                self._prompts.close(earlier, "closed: a newer prompt has its ID", unless_answered=True)
        prompt = prompt or self._prompts.open(session, "permission", request_id, tool, description, preview)
        self._prompts.show(session, prompt, cards.verdict_buttons(prompt), _how_to_answer(request_id))

    async def answer(self, token: str, verdict: str, by: str, reason: str = "") -> Answered:
        """Give an approver's verdict. Raises `Rejected`, with the cause, if it is not the first."""
        session = self._sessions.get(self._still_open(token)["session"])
        if session and not session.connections:
            await self._db.changed.until(lambda: session.connections, RECONNECT_WAIT_S)
        prompt = self._still_open(token)
        if not session or not (connection := self._connection(session)):
            raise Rejected(f"The session “{prompt['session_name']}” is not connected, so nothing was sent.")
        # No `await` lies between the check above and this write, so a second verdict finds the prompt closed.
        self._prompts.record_verdict(prompt, verdict, by)
        outcome = f"{verdict} sent by {by}"
        self._prompts.close(prompt, outcome, final=False)
        # The prompt now says "sent", so it must be, even if whoever gave the verdict goes away.
        committed = self._db.committed()
        through_hook = await asyncio.shield(self._send(committed, session, connection, prompt, verdict, reason))
        log.info("verdict", session=session.name, request_id=prompt["request_id"], verdict=verdict, by=by)
        return Answered(outcome, reason_undelivered=bool(reason) and not through_hook)

    async def _send(
        self,
        committed: Awaitable[None],
        session: Session,
        connection: Connection,
        prompt: Row,
        verdict: str,
        reason: str,
    ) -> bool:
        """Returns whether a held hook carried the verdict."""
        await committed
        call = self._call_of(session, prompt["token"])
        through_hook = bool(
            call and (reason or prompt["kind"] == "plan") and call.decide(_decision(verdict, call, reason))
        )
        if not through_hook and prompt["kind"] == "permission":
            connection.send_verdict(prompt["request_id"], verdict)
        if call:
            call.decide(None)
        return through_hook

    def note(self, session: Session, call: HeldCall) -> None:
        """List a call that waits for permission, so that its prompt can be closed when it runs."""
        calls = self._calls[session.seq]
        for earlier in list(calls):
            if earlier.is_for(call.tool_name, call.tool_input) and (denied := self._was_denied(earlier)):
                self._finish(session, earlier, f"denied by {denied['answered_by']}")  # Claude is trying again.
        if len(calls) == MOST_HELD_CALLS:
            calls.pop(0).decide(None)
        call.noted_at = self._db.clock.now()
        calls.append(call)

    async def hold(self, session: Session, tool_name: str, tool_input: Any) -> Decision:
        """Keep a `PermissionRequest` hook open. Claude Code cancels it on No or Esc at the terminal."""
        calls, call = self._calls[session.seq], HeldCall(tool_name, tool_input)
        self.note(session, call)
        try:
            if tool_name == PLAN_TOOL:
                self._open_plan(session, call)
            return await call.decision
        finally:
            if call.decision.cancelled() and session.connections and call in calls:
                with contextlib.suppress(Unavailable):
                    self._finish(session, call, "denied or interrupted at the terminal")

    def expects(self, session: Session, tool_name: str) -> bool:
        return any(call.tool_name == tool_name for call in self._calls.get(session.seq, ()))

    def tool_ran(self, session: Session, tool_name: str, tool_input: Any, *, failed: bool) -> None:
        same = [call for call in self._calls[session.seq] if call.is_for(tool_name, tool_input)]
        if len(same) != 1:
            return
        prompt = self._prompt_of(session, same[0])
        if prompt and prompt["verdict"] == "allow":
            outcome = f"allowed by {prompt['answered_by']}, {'but it failed' if failed else 'done'}"
        elif prompt and prompt["verdict"]:
            outcome = f"allowed at the terminal, before the denial by {prompt['answered_by']} arrived"
        else:
            outcome = "allowed at the terminal"
        self._finish(session, same[0], outcome)

    def end_batch(self, session: Session) -> bool:
        """Close the main thread's calls that never ran. Returns whether the terminal may have denied one."""
        calls = [call for call in self._calls[session.seq] if not call.of_subagent]
        at_terminal = False
        for call in calls:
            prompt = self._prompt_of(session, call)
            if prompt and prompt["verdict"] == "deny":
                self._finish(session, call, f"denied by {prompt['answered_by']}")
            # One of several identical calls may have run without our being able to tell which.
            elif sum(each.is_for(call.tool_name, call.tool_input) for each in calls) == 1:
                self._finish(session, call, "denied or interrupted at the terminal")
                at_terminal = True
        return at_terminal

    def end_turn(self, session: Session, *, subagents_run: bool) -> None:
        """A subagent's dialog outlives the turn that started it."""
        outcome, calls = "closed: the turn has ended", self._calls[session.seq]
        spared = [call for call in calls if call.of_subagent and subagents_run]
        for call in [call for call in calls if call not in spared]:
            prompt = self._prompt_of(session, call)
            denial = prompt and prompt["verdict"] == "deny" and f"denied by {prompt['answered_by']}"
            self._finish(session, call, denial or (prompt and prompt["outcome"]) or outcome)
        if not spared:
            self.close_all(session, outcome)

    def close_all(self, session: Session, outcome: str) -> None:
        for call in self._calls.pop(session.seq, []):
            call.decide(None)
        for prompt in self._prompts.unsettled(session):
            self._prompts.close(prompt, outcome, unless_answered=True)
        self._askers.pop(session.seq, None)

    def expire(self, ttl_s: float) -> None:
        """Expiry sends no verdict."""
        for prompt in self._prompts.unsettled():
            if self._db.clock.now() - time_of(prompt["seq"]) > ttl_s:
                self._prompts.close(prompt, "expired with no answer; use the terminal", unless_answered=True)

    def _still_open(self, token: str) -> Row:
        prompt = self._prompts.get(token)
        if prompt is None or prompt["kind"] == "question":
            raise Rejected("That prompt is no longer open.")
        if prompt["closed_at"] is not None:
            raise Rejected(f"Prompt {prompt['request_id']} is no longer open: {prompt['outcome']}.")
        return prompt

    def _connection(self, session: Session) -> Connection | None:
        if (asker := self._askers.get(session.seq)) in session.connections:
            return asker
        relaying = [connection for connection in session.connections if connection.relays]
        return max(relaying, key=lambda connection: connection.enabled, default=None)

    def _open_plan(self, session: Session, call: HeldCall) -> None:
        plan = str(call.tool_input.get("plan", "")) if isinstance(call.tool_input, dict) else ""
        if plan and len(plan) <= LONGEST_PREVIEW:
            prompt = self._prompts.open(session, "plan", "", call.tool_name, "", plan)
            call.token = prompt["token"]
            self._prompts.show(session, prompt, cards.verdict_buttons(prompt), _how_to_answer(prompt["request_id"]))

    def _prompt_of(self, session: Session, call: HeldCall) -> Row | None:
        if not call.token:
            calls = self._calls[session.seq]
            paired = {each.token for each in calls}
            prompts = [prompt for prompt in self._prompts.unsettled(session) if prompt["token"] not in paired]
            if match := prompt_of(call, [each for each in calls if not each.token], prompts):
                call.token = match["token"]
        return self._prompts.get(call.token)

    def _call_of(self, session: Session, token: str) -> HeldCall | None:
        for call in self._calls[session.seq]:
            if (prompt := self._prompt_of(session, call)) and prompt["token"] == token:
                return call
        return None

    def _was_denied(self, call: HeldCall) -> Row | None:
        prompt = self._prompts.get(call.token)
        return prompt if prompt and prompt["verdict"] == "deny" else None

    def _finish(self, session: Session, call: HeldCall, outcome: str) -> None:
        if (prompt := self._prompt_of(session, call)) and not prompt["final"]:
            self._prompts.close(prompt, outcome)
        call.decide(None)
        self._calls[session.seq].remove(call)


def _how_to_answer(request_id: str) -> str:
    return f"Reply “yes {request_id}” or “no {request_id}”; a reason may follow a no."


def _decision(verdict: str, call: HeldCall, reason: str) -> dict[str, Any]:
    if verdict == "allow":
        return {"behavior": "allow", "updatedInput": call.tool_input}
    return {"behavior": "deny", "message": reason or "The user wants you to keep planning."}
