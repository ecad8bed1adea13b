"""The permission relay. It shows Claude Code's permission requests to approvers, and sends at most one verdict back.

An approver must decide exactly what they were shown. A request has only a shortened preview of the call. The whole
input comes in a separate hook, and the two share no ID. So there are three kinds of card:

- If a hook that the hub holds open fits this request alone, the card shows that hook's input. The verdict goes back
  through that hook, and in no other way, so it cannot reach another call.
- Otherwise, if the hub has the input of every call that the request could be for, the card shows each of them. The
  verdict is sent by request ID.
- Otherwise the card shows the preview, and the verdict is sent by request ID. If the preview is cut, the call can only
  be denied.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from channelkit.api.errors import Rejected
from channelkit.api.messages import Button, Detail
from channelkit.api.verdicts import REQUEST_ID_PATTERN
from channelkit.approvals import grants, kinds, layout, previews
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import PendingCalls
from channelkit.approvals.cards import Card
from channelkit.approvals.kinds import AnswerEffect, YesOrNo
from channelkit.approvals.layout import EDITING_TOOLS
from channelkit.approvals.pairing import HOOK_WAIT_S
from channelkit.approvals.prompts import LONGEST_PREVIEW, Prompts, log_verdict, tool_as_shown
from channelkit.approvals.states import CloseCause, Verdict
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session, SessionConnection, Sessions
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow, PromptState
from channelkit.store.store import Store

log = structlog.get_logger()

CUT = "Claude Code cut part of this call out, so it cannot be allowed from here. Deny it, or use the terminal."
_LEAVES_THE_SANDBOX = "This would run outside the sandbox, with your files, your credentials and the network."
_FOLDED = "This is Claude Code's preview, in which indentation and other white space may differ from the real text."
_LONG = f"{_FOLDED} The input is long, so this may not be all of it."


class Relay(YesOrNo):
    """The kind of prompt for a permission request. Every method must be called inside `Store.commit`."""

    name = "permission"

    def __init__(
        self, store: Store, sessions: Sessions, prompts: Prompts, approver_cards: ApproverCards, calls: PendingCalls
    ) -> None:
        self._store = store
        self._sessions = sessions
        self._prompts = prompts
        self._approver_cards = approver_cards
        self._calls = calls
        self._askers: dict[Session, SessionConnection] = {}
        """For each session, the connection that last sent a request. A verdict goes back through the same one."""

    def ask(
        self, session: Session, asker: SessionConnection, request_id: str, tool: str, about: str, preview: str
    ) -> None:
        """Opens a prompt for a permission request, and shows it. `about` is Claude Code's description of the call."""
        if not re.fullmatch(REQUEST_ID_PATTERN, request_id) or len(about) + len(preview) > LONGEST_PREVIEW:
            log.warning("permission request not relayed: its ID is malformed, or it is too long to show whole")
            return
        self._askers = {each: known for each, known in self._askers.items() if each.present} | {session: asker}
        prompt = None
        for earlier in self._store.prompts.with_id(request_id):
            same = (earlier.tool_name, earlier.preview) == (tool_as_shown(tool), previews.as_stored(preview))
            if earlier.session == session.seq and same and earlier.is_open:
                prompt = earlier  # A second channelkit server in the same session has passed on the same request.
            elif earlier.session == session.seq and not earlier.outlives_its_session:
                self._prompts.advance(earlier, CloseCause.SUPERSEDED)
        self._show(session, prompt or self._prompts.open(session, "permission", request_id, tool, about, preview))

    def review(self) -> float:
        """Shows each prompt that was waiting for its hook, and replaces each card that is out of date.

        The hub's schedule calls this, and it returns when it is next due.
        """
        due_at = min(map(self._calls.close_interrupted, self._sessions), default=NEVER)
        for token in [each.token for each in self._store.prompts.unclosed() if each.kind == self.name]:
            prompt = self._store.prompts.get(token)
            session = prompt and self._sessions.get(prompt.session)
            if prompt and prompt.is_open and session and session.connections:
                if self._needs_a_new_card(session, prompt):
                    self._replace_card(session, token)
                elif not self._approver_cards.is_offered(prompt):
                    self._show(session, prompt)
        return due_at

    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> AnswerEffect:
        """Stores the verdict, and sends it to Claude Code once that is on disk. So no crash can make it go twice."""
        session = self._sessions.get(prompt.session)
        connection = self._connection(session) if session else None
        if not session or not connection:
            raise kinds.is_not_connected(prompt)
        hook = self._calls.hook_of(session, prompt)
        if prompt.through_hook and not hook:
            raise kinds.has_just_closed(prompt)
        if verdict.word == "allow" and not prompt.through_hook and not self._was_shown_whole(session, prompt):
            raise Rejected(CUT)
        grant = grants.offered(prompt.tool_name, hook.suggestions) if always and hook and prompt.through_hook else None
        if always and not grant:
            raise kinds.has_no_rule(prompt)
        verdict = replace(verdict, rule=grant.wording if grant else "")

        def send() -> None:
            if not (hook and prompt.through_hook):
                connection.send_verdict(prompt.request_id, verdict.word)
            elif not hook.decide(_decision(verdict, reason, grant)):
                # The hook has ended since the check above, so the verdict went nowhere. The approvers are asked again
                # on a new card.
                replace_card = partial(self._replace_card, session, prompt.token)
                self._store.clock.call_later(0, partial(self._store.commit_soon, replace_card))
            if hook:
                hook.decide()
            log_verdict(prompt, verdict)

        outcome = self._prompts.advance(prompt, verdict).outcome
        self._store.after_commit(send)
        return AnswerEffect(outcome, "" if prompt.through_hook else reason)

    def _show(self, session: Session, prompt: PromptRow) -> None:
        """Builds the right kind of card for a prompt, and offers it. It first waits a moment for a hook that may be on
        its way.
        """
        hook = self._calls.hook_of(session, prompt)
        folder = session.saved.cwd
        left_s = prompt.opened_at + HOOK_WAIT_S - self._store.clock.steady()
        if not hook and session.saved.has_hooks and left_s > 0:
            self._store.clock.call_later(left_s, partial(self._store.commit_soon, self.review))
            return
        # What a card shows is settled when its first copy goes out.
        if not self._has_a_card(prompt):
            possible = [] if hook else self._calls_worth_showing(session, prompt)
            shown_calls = " ".join(call.fingerprint for call in possible)
            prompt = replace(prompt, through_hook=hook is not None, shown_calls=shown_calls)
            self._store.prompts.save(prompt, "through_hook", "shown_calls")
        if prompt.through_hook:
            if not hook:
                return
            grant = grants.offered(prompt.tool_name, hook.suggestions)
            card = _card_for_inputs(prompt, [hook.tool_input], folder, grant.wording if grant else "")
        elif shown := self._calls_on_the_card(session, prompt):
            card = _card_for_inputs(prompt, list(map(self._calls.input_of, shown)), folder)
        else:
            card = _card_for_preview(prompt, folder)
        self._approver_cards.offer(session, prompt, card)

    def _calls_worth_showing(self, session: Session, prompt: PromptRow) -> list[CallRow]:
        """Returns the calls that the prompt could be about, or none if the preview already says exactly the same."""
        possible = self._calls.possible_calls(session, prompt)
        if prompt.tool_name in EDITING_TOOLS or previews.is_cut(prompt.preview):
            return possible
        is_the_same = [self._calls.input_of(call) for call in possible] == [previews.fields_in(prompt.preview)]
        return [] if is_the_same else possible

    def _has_a_card(self, prompt: PromptRow) -> bool:
        return self._approver_cards.is_offered(prompt) or bool(self._store.outbox.on_topic(prompt.token))

    def _calls_on_the_card(self, session: Session, prompt: PromptRow) -> list[CallRow]:
        """Returns the calls that the prompt could be about, if its card shows every one of them. Otherwise it returns
        none.
        """
        possible = self._calls.possible_calls(session, prompt)
        return possible if all(call.fingerprint in prompt.shown_calls for call in possible) else []

    def _was_shown_whole(self, session: Session, prompt: PromptRow) -> bool:
        return not previews.is_cut(prompt.preview) or bool(self._calls_on_the_card(session, prompt))

    def _needs_a_new_card(self, session: Session, prompt: PromptRow) -> bool:
        """Returns True if the card's hook has gone, or if a hook has since brought an input that the card
        should show.
        """
        if prompt.through_hook:
            return not self._calls.hook_of(session, prompt)
        if not (prompt.shown_calls or previews.is_cut(prompt.preview)):
            return False
        possible = self._calls.possible_calls(session, prompt)
        return any(call.fingerprint not in prompt.shown_calls for call in possible) and self._has_a_card(prompt)

    def _replace_card(self, session: Session, token: str) -> None:
        prompt = self._store.prompts.get(token)
        if prompt and prompt.state is not PromptState.CLOSED:
            call = self._calls.of_prompt(session, prompt)
            prompt = self._prompts.reopen(prompt)
            if call:
                self._calls.pair(call, prompt)
            self._show(session, prompt)

    def _connection(self, session: Session) -> SessionConnection | None:
        """Returns the connection to send a verdict through, if the session has one."""
        asker = self._askers.get(session)
        if asker in session.connections:
            return asker
        relaying = [connection for connection in session.connections if connection.relays]
        return max(relaying, key=lambda connection: connection.enabled, default=None)


def _card_for_inputs(prompt: PromptRow, inputs: Sequence[dict[str, Any]], folder: str, rule: str = "") -> Card:
    """Returns a card that shows the whole input of each call that the request could be about."""
    leaves = _LEAVES_THE_SANDBOX if any(each.get("dangerouslyDisableSandbox") for each in inputs) else ""
    card = replace(kinds.yes_or_no_card(prompt), has_whole_input=True, warning=leaves)
    each_call = [layout.of_input(prompt.tool_name, each, prompt.description, folder) for each in inputs]
    if len(inputs) == 1:
        always = [Button("Allow for this session", f"p:{prompt.token}:always")] if rule else []
        return replace(card, buttons=[*card.buttons, *always], details=each_call[0], rule=rule)
    details: list[Detail] = []
    for number, call in enumerate(each_call, 1):
        details += layout.under_heading(f"Call {number}", call)
    warning = (
        f"Claude is waiting on {len(inputs)} similar calls, and this prompt could be for any one of them. "
        "Allow it only if you would allow each."
    )
    return replace(card, details=tuple(details), warning=f"{warning} {leaves}".strip())


def _card_for_preview(prompt: PromptRow, folder: str) -> Card:
    """Returns a card for a request of which the hub has only Claude Code's preview."""
    details = layout.of_preview(prompt.tool_name, prompt.preview, prompt.description, folder)
    card = replace(kinds.yes_or_no_card(prompt), details=details)
    if previews.is_cut(prompt.preview):
        deny = [button for button in card.buttons if button.style == "deny"]
        return replace(card, buttons=deny, how=f"Reply “no {prompt.request_id}”; a reason may follow.", warning=CUT)
    if len(prompt.preview) >= previews.LONGEST_WHOLE_FIELD:
        return replace(card, warning=_LONG)
    return replace(card, warning=_FOLDED) if prompt.tool_name in EDITING_TOOLS else card


def _decision(verdict: Verdict, reason: str, grant: grants.Grant | None) -> dict[str, Any]:
    """Returns the verdict as the answer of a `PermissionRequest` hook."""
    if verdict.word != "allow":
        return {"behavior": "deny", "message": reason or "The user denied this call."}
    return {"behavior": "allow", "updatedPermissions": grant.updates} if grant else {"behavior": "allow"}
