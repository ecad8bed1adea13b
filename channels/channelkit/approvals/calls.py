"""Follows the tool calls that wait for permission, as hooks report them.

Claude Code reports such a call twice, with no shared ID. A permission request has the five-letter ID and a shortened
preview, and becomes a prompt. A `PermissionRequest` hook has the whole input, and becomes a call here.

This module matches each call to its prompt, so that the card can show the whole input. Later hooks show whether the
call ran, and that closes the prompt.
"""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from channelkit.approvals import pairing, previews
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.prompts import Prompts, tool_as_shown
from channelkit.approvals.states import CloseCause
from channelkit.masking import masked_value
from channelkit.schedule import NEVER
from channelkit.sessions.observations import DialogDismissed
from channelkit.sessions.session import Session, Sessions
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

MOST_CALLS = 100
"""The most calls of one session that are followed at a time."""
LONGEST_INPUT = 500_000

Decision = dict[str, Any] | None
"""What a `PermissionRequest` hook answers. None leaves the decision to the terminal."""


class HeldHook:
    """A `PermissionRequest` hook that Claude Code is waiting on. It is not stored, so it ends when the hub does."""

    def __init__(self, tool_input: Any, suggestions: Any = None) -> None:
        self.tool_input = tool_input
        self.suggestions = suggestions
        """The rules that Claude Code offers to allow for the rest of the session."""
        self.call: int | None = None
        """The `seq` of its call."""
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()

    def decide(self, decision: Decision = None) -> bool:
        """Answers the hook. Returns False if Claude Code is no longer waiting for it."""
        if self.decision.done():
            return False
        self.decision.set_result(decision)
        return True


class PendingCalls:
    """The waiting calls of all sessions. Every method must be called inside `Store.commit`."""

    def __init__(self, store: Store, sessions: Sessions, prompts: Prompts, approver_cards: ApproverCards) -> None:
        self._store = store
        self._sessions = sessions
        self._prompts = prompts
        self._approver_cards = approver_cards
        self._hooks: dict[int, HeldHook] = {}
        """The hooks that are being held, by their call's `seq`."""
        self._compared: dict[int, dict[str, bool]] = {}
        """A cache of whether each call fits each prompt, by the call's `seq` and the prompt's token."""

    def note(
        self,
        session: Session,
        tool: str,
        tool_input: Any,
        hook: HeldHook | None,
        *,
        of_subagent: bool,
        asked_at: float = 0,
    ) -> None:
        """Records a call that a hook has reported."""
        same = pairing.fingerprint(tool, tool_input)
        for number, earlier in enumerate(reversed(self._store.calls.of_session(session.seq)), 1):
            if earlier.fingerprint == same and self._was_denied(earlier):
                self._finish(earlier, CloseCause.NOT_RUN)  # Claude is trying again a call that was denied.
            elif number >= MOST_CALLS:
                self._finish(earlier, CloseCause.CROWDED_OUT)
        # Masking can miss a secret that is not in a usual place. So the input is stored only if a card may need it.
        whole = _kept(tool_input) if session.saved.listens and self._approver_cards.has_approvers(session) else ""
        seq = self._store.next_seq()
        strings = pairing.outline(json.loads(whole)) if whole else ""
        call = CallRow(seq, session.seq, tool_as_shown(tool), same, strings, of_subagent, "", asked_at or time_of(seq))
        self._store.calls.add(call, whole)
        if hook:
            self._hooks[seq] = hook
            hook.call = seq
            hook.decision.add_done_callback(lambda _: self._hooks.pop(seq))

    def pair(self, call: CallRow, prompt: PromptRow) -> CallRow:
        self._store.calls.pair(call, prompt.token)
        return replace(call, token=prompt.token)

    def of_prompt(self, session: Session, prompt: PromptRow) -> CallRow | None:
        return next((call for call in self._paired(session) if call.token == prompt.token), None)

    def possible_calls(self, session: Session, prompt: PromptRow) -> list[CallRow]:
        """Returns every distinct call that the prompt could be about, or none if any of their inputs was not stored.

        The prompt's paired call is not enough. A verdict that is sent by request ID allows whichever call the request
        was really for, so the card must show each one that it could be.
        """
        waiting = [call for call in self._store.calls.of_session(session.seq) if call.tool_name == prompt.tool_name]
        fitting = [call for call in waiting if self._fits(prompt, call)]
        # A call that belongs to another prompt does not explain this one. Its own hook may be yet to come.
        if not any(call.token in ("", prompt.token) for call in fitting) or not all(call.strings for call in waiting):
            return []
        in_time = (call for call in waiting if time_of(call.seq) <= prompt.opened_at + pairing.HOOK_WAIT_S)
        not_ruled_out = [call for call in in_time if not pairing.can_be_compared(prompt, call)]
        return list({call.fingerprint: call for call in (*fitting, *not_ruled_out)}.values())

    def input_of(self, call: CallRow) -> dict[str, Any]:
        """Returns the masked input of one of `possible_calls`."""
        return dict(json.loads(self._store.calls.input_of(call)))

    def hook_of(self, session: Session, prompt: PromptRow) -> HeldHook | None:
        """Returns the hook of the prompt's call, if that is known and is still being held."""
        return self._held_hook(self.of_prompt(session, prompt))

    def close_interrupted(self, session: Session) -> float:
        """Closes whatever was asked before someone pressed No or Esc at the terminal. Returns when to try again.

        A held hook is cancelled at that moment, and `dismiss` handles it. This is for the other calls, where only the
        transcript or Claude Code's status shows the interruption.
        """
        interrupted_at = session.saved.interrupted_at
        now = self._store.clock.steady()
        due_at = NEVER
        if not interrupted_at:
            return NEVER
        for call in self._paired(session):
            if call.of_subagent or call.asked_at >= interrupted_at or self._held_hook(call):
                continue
            # Its permission request may be yet to come.
            if not call.token and now < time_of(call.seq) + pairing.HOOK_WAIT_S:
                due_at = time_of(call.seq) + pairing.HOOK_WAIT_S
                continue
            self._finish(call, CloseCause.NOT_RUN)
            # After a restart, the turn's own record cannot tell whether Claude has acted since the interruption.
            if session.turn.submitted_at < time_of(call.seq):
                self._sessions.observe(session, DialogDismissed(session.turn.began_at, timed_out=False))
        if not self._store.calls.of_session(session.seq):
            self._prompts.close_each(
                CloseCause.TURN_ENDED, lambda each: each.blocks_a_turn and each.opened_at < interrupted_at, session
            )
        return due_at

    def _held_hook(self, call: CallRow | None) -> HeldHook | None:
        hook = self._hooks.get(call.seq) if call else None
        return hook if hook and not hook.decision.done() else None

    def dismiss(self, session: Session, hook: HeldHook) -> None:
        """Closes the call of a hook that Claude Code has cancelled, because someone pressed No or Esc at the
        terminal.
        """
        for call in self._paired(session):
            if call.seq == hook.call:
                self._finish(call, CloseCause.NOT_RUN)

    def tool_ran(self, session: Session, tool: str, tool_input: Callable[[], Any], *, failed: bool) -> None:
        """Closes the call that has just run. If several waiting calls are identical, nothing shows which, so all stay.

        `tool_input` is a function because an input can be large, and is needed only if some call is waiting.
        """
        waiting = self._paired(session)
        if waiting:
            same = pairing.fingerprint(tool, tool_input())
            found = [call for call in waiting if call.fingerprint == same]
            if len(found) == 1:
                self._finish(found[0], CloseCause.FAILED if failed else CloseCause.RAN)

    def end_batch(self, session: Session) -> bool:
        """Closes the main agent's calls that never ran, once a whole batch of calls is over.

        Returns whether someone at the terminal may have denied one.
        """
        waiting = [call for call in self._paired(session) if not call.of_subagent]
        at_terminal = False
        for call in waiting:
            # One of several identical calls may have run without our being able to tell which.
            alone = sum(each.fingerprint == call.fingerprint for each in waiting) == 1
            denied = self._was_denied(call)
            if denied or alone or call.token:
                self._finish(call, CloseCause.NOT_RUN if denied or alone else CloseCause.DIALOG_CLOSED)
                at_terminal |= alone and not denied
        return at_terminal

    def end_turn(self, session: Session, *, subagents_run: bool) -> None:
        """Closes the calls of a turn that has ended. A subagent's call stays while subagents run, since its dialog
        stays open.
        """
        for call in self._paired(session):
            if not (call.of_subagent and subagents_run):
                self._finish(call, CloseCause.NOT_RUN if self._was_denied(call) else CloseCause.TURN_ENDED)
        if not self._store.calls.of_session(session.seq):
            self.close_all(session, CloseCause.TURN_ENDED)

    def close_all(self, session: Session, cause: CloseCause) -> None:
        """Closes all of the session's calls and prompts. A public post stays open for as long as its session does."""
        for call in self._store.calls.of_session(session.seq):
            self._finish(call, cause)
        self._prompts.close_each(
            cause, lambda prompt: prompt.kind != "post" or cause is CloseCause.SESSION_ENDED, session
        )

    def _paired(self, session: Session) -> list[CallRow]:
        """Returns the session's calls, after pairing each with its prompt wherever that is now certain."""
        waiting = self._store.calls.of_session(session.seq)
        single = [each for each in waiting if not each.token]
        if not single:
            return waiting
        taken = {each.token for each in waiting}
        free = [prompt for prompt in self._store.prompts.unclosed(session.seq) if prompt.token not in taken]
        pairs = pairing.certain_pairs(single, free, self._fits)
        return [self.pair(call, pairs[call]) if call in pairs else call for call in waiting]

    def _fits(self, prompt: PromptRow, call: CallRow) -> bool:
        known = self._compared.setdefault(call.seq, {})
        if prompt.token not in known:
            known[prompt.token] = pairing.shows(prompt, call)
        return known[prompt.token]

    def _was_denied(self, call: CallRow) -> bool:
        prompt = self._store.prompts.get(call.token)
        return prompt is not None and prompt.verdict == "deny"

    def _finish(self, call: CallRow, cause: CloseCause) -> None:
        """Forgets a call, closes its prompt, and lets go of its hook."""
        prompt = self._store.prompts.get(call.token)
        if prompt:
            self._prompts.advance(prompt, cause)
        self._store.calls.delete(call)
        self._compared.pop(call.seq, None)
        hook = self._hooks.get(call.seq)
        if hook:
            self._store.after_commit(hook.decide)


def _kept(tool_input: Any) -> str:
    """Returns the input to store, masked and as JSON. If it is past the limits, this is empty, and the card shows the
    preview.
    """
    if not isinstance(tool_input, dict) or previews.is_too_deep(tool_input):
        return ""
    if len(json.dumps(tool_input, ensure_ascii=False)) > LONGEST_INPUT:
        return ""
    return json.dumps(masked_value(tool_input))
