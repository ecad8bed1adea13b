"""The permission relay: a prompt out to each approver, and at most one verdict back. It works within a change.

What is shown is what is decided. A card drawn from a held hook's input is answered through that hook and in no other
way. Any other card is answered by request ID. It shows the input of every call that the request could be for, or else
Claude Code's preview. If that preview is cut, the prompt can only be denied.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from channelkit.api.errors import Rejected
from channelkit.approvals import cards, grants, previews
from channelkit.approvals.calls import Calls, HeldHook
from channelkit.approvals.copies import Copies
from channelkit.approvals.layout import EDITING_TOOLS
from channelkit.approvals.pairing import HOOK_WAIT_S
from channelkit.approvals.posts import Posts
from channelkit.approvals.prompts import Prompts, tool_as_shown
from channelkit.approvals.states import Cause, Verdict
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow, PromptState
from channelkit.store.store import Store

log = structlog.get_logger()

LONGEST_PREVIEW = 200_000
_REQUEST_ID = re.compile(r"[a-km-z]{5}")


class Relay:
    def __init__(
        self, store: Store, sessions: Sessions, prompts: Prompts, copies: Copies, calls: Calls, posts: Posts
    ) -> None:
        self._store = store
        self._sessions = sessions
        self._prompts = prompts
        self._copies = copies
        self._calls = calls
        self._posts = posts
        self._askers: dict[Session, Connection] = {}

    def ask(self, session: Session, asker: Connection, request_id: str, tool: str, about: str, preview: str) -> None:
        """Open a prompt for a `permission_request`."""
        if not _REQUEST_ID.fullmatch(request_id) or len(about) + len(preview) > LONGEST_PREVIEW:
            log.warning("permission request not relayed: its ID is malformed, or it is too long to show whole")
            return
        self._askers = {each: known for each, known in self._askers.items() if each.present} | {session: asker}
        prompt = None
        for earlier in self._store.prompts.with_id(request_id):
            same = (earlier.tool_name, earlier.preview) == (tool_as_shown(tool), previews.as_stored(preview))
            if earlier.session == session.seq and same and earlier.is_open:
                prompt = earlier  # From a second server in the same client.
            elif earlier.session == session.seq:
                self._prompts.advance(earlier, Cause.SUPERSEDED)
        self._show(session, prompt or self._prompts.open(session, "permission", request_id, tool, about, preview))

    def open_plan(self, session: Session, hook: HeldHook) -> None:
        plan = str(hook.tool_input.get("plan", "")) if isinstance(hook.tool_input, dict) else ""
        for call in self._store.calls.of_session(session.seq):
            if call.seq == hook.call and 0 < len(plan) <= LONGEST_PREVIEW:
                prompt = self._prompts.open(session, "plan", "", call.tool_name, "", plan)
                self._calls.pair(call, prompt)
                self._copies.offer(session, prompt, cards.for_verdict(prompt))

    def review(self) -> None:
        """Show each prompt that was waiting for its hook, and replace each card that no longer holds."""
        for token in [each.token for each in self._store.prompts.unclosed() if each.kind in ("permission", "post")]:
            prompt = self._store.prompts.get(token)
            session = prompt and self._sessions.get(prompt.session)
            if prompt and prompt.is_open and session and session.connections:
                if self._needs_a_new_card(session, prompt):
                    self._replace_card(session, token)
                elif not self._copies.is_offered(prompt):
                    (self._posts.offer if prompt.kind == "post" else self._show)(session, prompt)

    def answer(
        self, prompt: PromptRow, verdict: Verdict, reason: str = "", *, always: bool = False
    ) -> tuple[str, bool]:
        """Returns the outcome, and whether a hook carries the reason. Any but the first verdict is `Rejected`."""
        if not prompt.is_open or prompt.kind == "question":
            raise Rejected(f"Prompt {prompt.request_id} is no longer open: {prompt.outcome}.")
        if prompt.kind == "post" and not always:
            return self._posts.decide(prompt, verdict), False
        if not (session := self._sessions.get(prompt.session)) or not (connection := self._connection(session)):
            raise Rejected(f"The session “{prompt.session_name}” is not connected, so nothing was sent.")
        hook, through_hook = self._hook_of(session, prompt), prompt.through_hook or prompt.kind == "plan"
        if through_hook and not hook:
            raise Rejected(f"That card for {prompt.request_id} has just closed, so nothing was sent.")
        if verdict.word == "allow" and not through_hook and not self._was_shown_whole(session, prompt):
            raise Rejected(cards.CUT)
        grant = grants.offered(prompt.tool_name, hook.suggestions) if always and hook and prompt.through_hook else None
        if always and not grant:
            raise Rejected(
                f"This call has no rule to allow for the session. Send “yes {prompt.request_id}” to allow it."
            )
        verdict = replace(verdict, rule=grant.wording if grant else "")

        def send() -> None:
            if not (hook and through_hook):
                connection.send_verdict(prompt.request_id, verdict.word)
            elif not hook.decide(_decision(prompt, verdict, hook, reason, grant)) and prompt.through_hook:
                replace_card = partial(self._replace_card, session, prompt.token)
                self._store.clock.call_later(0, partial(self._store.commit_soon, replace_card))
            if hook:
                hook.decide()
            log.info(
                "verdict", session=session.name, request_id=prompt.request_id, verdict=verdict.word, by=verdict.actor.id
            )

        outcome = self._prompts.advance(prompt, verdict).outcome
        self._store.after_commit(send)
        return outcome, through_hook

    def _show(self, session: Session, prompt: PromptRow) -> None:
        hook, folder = self._hook_of(session, prompt), session.memory.cwd
        left_s = prompt.opened_at + HOOK_WAIT_S - self._store.clock.steady()
        if not hook and session.memory.has_hooks and left_s > 0:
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
            card = cards.for_inputs(prompt, [hook.tool_input], folder, grant.wording if grant else "")
        elif shown := self._calls_on_the_card(session, prompt):
            card = cards.for_inputs(prompt, list(map(self._calls.input_of, shown)), folder)
        else:
            card = cards.for_preview(prompt, folder)
        self._copies.offer(session, prompt, card)

    def _calls_worth_showing(self, session: Session, prompt: PromptRow) -> list[CallRow]:
        """The calls that the prompt could be about. None are needed if the preview says exactly the same."""
        possible = self._calls.possible_calls(session, prompt)
        if prompt.tool_name in EDITING_TOOLS or previews.is_cut(prompt.preview):
            return possible
        is_the_same = [self._calls.input_of(call) for call in possible] == [previews.fields_in(prompt.preview)]
        return [] if is_the_same else possible

    def _has_a_card(self, prompt: PromptRow) -> bool:
        return self._copies.is_offered(prompt) or bool(self._store.outbox.on_topic(prompt.token))

    def _calls_on_the_card(self, session: Session, prompt: PromptRow) -> list[CallRow]:
        """The calls that the prompt could be about, if its card shows every one of them. Otherwise none."""
        possible = self._calls.possible_calls(session, prompt)
        return possible if all(call.fingerprint in prompt.shown_calls for call in possible) else []

    def _was_shown_whole(self, session: Session, prompt: PromptRow) -> bool:
        return not previews.is_cut(prompt.preview) or bool(self._calls_on_the_card(session, prompt))

    def _needs_a_new_card(self, session: Session, prompt: PromptRow) -> bool:
        """True if the card's hook has gone, or if a hook has since brought an input that the card should show."""
        if prompt.through_hook:
            return not self._hook_of(session, prompt)
        if prompt.kind != "permission" or not (prompt.shown_calls or previews.is_cut(prompt.preview)):
            return False
        possible = self._calls.possible_calls(session, prompt)
        return any(call.fingerprint not in prompt.shown_calls for call in possible) and self._has_a_card(prompt)

    def _replace_card(self, session: Session, token: str) -> None:
        if (prompt := self._store.prompts.get(token)) and prompt.state is not PromptState.CLOSED:
            call = self._calls.of_prompt(session, prompt)
            prompt = self._prompts.reopen(prompt)
            if call:
                self._calls.pair(call, prompt)
            self._show(session, prompt)

    def _hook_of(self, session: Session, prompt: PromptRow) -> HeldHook | None:
        return self._calls.held_hook(self._calls.of_prompt(session, prompt))

    def _connection(self, session: Session) -> Connection | None:
        if (asker := self._askers.get(session)) in session.connections:
            return asker
        relaying = [connection for connection in session.connections if connection.relays]
        return max(relaying, key=lambda connection: connection.enabled, default=None)


def _decision(
    prompt: PromptRow, verdict: Verdict, hook: HeldHook, reason: str, grant: grants.Grant | None
) -> dict[str, Any]:
    if verdict.word != "allow":
        otherwise = "The user wants you to keep planning." if prompt.kind == "plan" else "The user denied this call."
        return {"behavior": "deny", "message": reason or otherwise}
    if prompt.kind == "plan":
        return {"behavior": "allow", "updatedInput": hook.tool_input}
    return {"behavior": "allow", "updatedPermissions": grant.updates} if grant else {"behavior": "allow"}
