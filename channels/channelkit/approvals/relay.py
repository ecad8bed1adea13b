"""The permission relay: a prompt out to each approver, and at most one verdict back. It works within a change."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import structlog

from channelkit.api.errors import Rejected
from channelkit.approvals import calls, cards
from channelkit.approvals.calls import HeldHook
from channelkit.approvals.prompts import Prompts
from channelkit.approvals.states import Cause, Verdict
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store

log = structlog.get_logger()

LONGEST_PREVIEW = 200_000
MOST_CALLS = 100
_REQUEST_ID = re.compile(r"[a-km-z]{5}")


class Relay:
    def __init__(self, store: Store, sessions: Sessions, prompts: Prompts) -> None:
        self._store = store
        self._sessions = sessions
        self._prompts = prompts
        self._hooks: dict[int, HeldHook] = {}
        """By their call's `seq`."""
        self._askers: dict[int, Connection] = {}

    def ask(self, session: Session, asker: Connection, request_id: str, tool: str, about: str, preview: str) -> None:
        """Open a prompt for a `permission_request`."""
        if not _REQUEST_ID.fullmatch(request_id) or len(about) + len(preview) > LONGEST_PREVIEW:
            log.warning("permission request not relayed: its ID is malformed, or it is too long to show whole")
            return
        self._askers[session.seq] = asker
        prompt = None
        for earlier in self._store.prompts.with_id(request_id):
            same = (earlier.tool_name, earlier.preview) == (cards.one_line(tool, 200), cards.visible(preview))
            if earlier.session == session.seq and same and earlier.is_open:
                prompt = earlier  # From a second server in the same client.
            elif earlier.session == session.seq:
                self._prompts.advance(earlier, Cause.SUPERSEDED)
        self._show(session, prompt or self._prompts.open(session, "permission", request_id, tool, about, preview))

    def answer(self, prompt: PromptRow, verdict: Verdict, reason: str = "") -> tuple[str, bool]:
        """Returns the outcome, and whether a hook carries the reason. Any but the first verdict is `Rejected`."""
        if not prompt.is_open or prompt.kind == "question":
            raise Rejected(f"Prompt {prompt.request_id} is no longer open: {prompt.outcome}.")
        if not (session := self._sessions.get(prompt.session)) or not (connection := self._connection(session)):
            raise Rejected(f"The session “{prompt.session_name}” is not connected, so nothing was sent.")
        hook = next((self._hooks.get(call.seq) for call in self._paired(session) if call.token == prompt.token), None)
        through_hook = bool(hook and (reason or prompt.kind == "plan"))

        def send() -> None:
            carried = hook and through_hook and hook.decide(_decision(verdict, hook, reason))
            if not carried and prompt.kind == "permission":
                connection.send_verdict(prompt.request_id, verdict.word)
            if hook:
                hook.decide()
            log.info(
                "verdict", session=session.name, request_id=prompt.request_id, verdict=verdict.word, by=verdict.actor.id
            )

        outcome = self._prompts.advance(prompt, verdict).outcome
        self._store.after_commit(send)
        return outcome, through_hook

    def note(self, session: Session, tool: str, tool_input: Any, hook: HeldHook | None, *, of_subagent: bool) -> None:
        """List a call that waits for permission, so that its prompt can be closed when it runs."""
        same = calls.fingerprint(tool, tool_input)
        for number, earlier in enumerate(reversed(self._store.calls.of_session(session.seq)), 1):
            if earlier.fingerprint == same and self._was_denied(earlier):
                self._finish(earlier, Cause.NOT_RUN)  # Claude is trying again.
            elif number >= MOST_CALLS:
                self._finish(earlier, Cause.CROWDED_OUT)
        # They are unmasked, so they are kept only where a prompt may need them.
        needed = session.memory.listens and self._prompts.has_approvers(session)
        seq, strings = self._store.next_seq(), json.dumps(list(calls.strings_of(tool_input))) if needed else ""
        self._store.calls.put(CallRow(seq, session.seq, cards.one_line(tool, 200), same, strings, of_subagent))
        if hook:
            self._hooks[seq], hook.call = hook, seq
            hook.decision.add_done_callback(lambda _: self._hooks.pop(seq))

    def open_plan(self, session: Session, hook: HeldHook) -> None:
        plan = str(hook.tool_input.get("plan", "")) if isinstance(hook.tool_input, dict) else ""
        for call in self._store.calls.of_session(session.seq):
            if call.seq == hook.call and 0 < len(plan) <= LONGEST_PREVIEW:
                prompt = self._prompts.open(session, "plan", "", call.tool_name, "", plan)
                self._store.calls.put(replace(call, token=prompt.token))
                self._show(session, prompt)

    def dismiss(self, session: Session, hook: HeldHook) -> None:
        """The client cancels a held hook on No or Esc at the terminal."""
        for call in self._paired(session):
            if call.seq == hook.call:
                self._finish(call, Cause.NOT_RUN)

    def tool_ran(self, session: Session, tool: str, tool_input: Callable[[], Any], *, failed: bool) -> None:
        """Of identical calls, nothing shows which one it was. The input, often large, is read only if needed."""
        if waiting := self._paired(session):
            same = calls.fingerprint(tool, tool_input())
            if len(found := [call for call in waiting if call.fingerprint == same]) == 1:
                self._finish(found[0], Cause.FAILED if failed else Cause.RAN)

    def end_batch(self, session: Session) -> bool:
        """Close the main thread's calls that never ran. Returns whether the terminal may have denied one."""
        waiting = [call for call in self._paired(session) if not call.of_subagent]
        at_terminal = False
        for call in waiting:
            # One of several identical calls may have run without our being able to tell which.
            alone = sum(each.fingerprint == call.fingerprint for each in waiting) == 1
            if (denied := self._was_denied(call)) or alone:
                self._finish(call, Cause.NOT_RUN)
                at_terminal |= not denied
        return at_terminal

    def end_turn(self, session: Session, *, subagents_run: bool) -> None:
        """A subagent's dialog outlives the turn that started it."""
        for call in self._paired(session):
            if not (call.of_subagent and subagents_run):
                self._finish(call, Cause.NOT_RUN if self._was_denied(call) else Cause.TURN_ENDED)
        if not self._store.calls.of_session(session.seq):
            self.close_all(session, Cause.TURN_ENDED)

    def close_all(self, session: Session, cause: Cause) -> None:
        for call in self._store.calls.of_session(session.seq):
            self._finish(call, cause)
        self._prompts.close_each(cause, lambda _: True, session)
        self._askers.pop(session.seq, None)

    def _show(self, session: Session, prompt: PromptRow) -> None:
        how = f"Reply “yes {prompt.request_id}” or “no {prompt.request_id}”; a reason may follow a no."
        self._prompts.show(session, prompt, cards.verdict_buttons(prompt), how)

    def _connection(self, session: Session) -> Connection | None:
        if (asker := self._askers.get(session.seq)) in session.connections:
            return asker
        relaying = [connection for connection in session.connections if connection.relays]
        return max(relaying, key=lambda connection: connection.enabled, default=None)

    def _paired(self, session: Session) -> list[CallRow]:
        """The session's calls, each with its prompt's token where that is now certain."""
        waiting = self._store.calls.of_session(session.seq)
        prompts = self._store.prompts.unclosed(session.seq) if waiting else []
        for position, call in enumerate(waiting):
            taken = {each.token for each in waiting}
            free = [prompt for prompt in prompts if prompt.token not in taken]
            if not call.token and (match := calls.prompt_of(call, [each for each in waiting if not each.token], free)):
                waiting[position] = replace(call, token=match.token)
                self._store.calls.put(waiting[position])
        return waiting

    def _was_denied(self, call: CallRow) -> bool:
        prompt = self._store.prompts.get(call.token)
        return prompt is not None and prompt.verdict == "deny"

    def _finish(self, call: CallRow, cause: Cause) -> None:
        if prompt := self._store.prompts.get(call.token):
            self._prompts.advance(prompt, cause)
        self._store.calls.delete(call)
        if hook := self._hooks.get(call.seq):
            self._store.after_commit(hook.decide)


def _decision(verdict: Verdict, hook: HeldHook, reason: str) -> dict[str, Any]:
    if verdict.word == "allow":
        return {"behavior": "allow", "updatedInput": hook.tool_input}
    return {"behavior": "deny", "message": reason or "The user wants you to keep planning."}
