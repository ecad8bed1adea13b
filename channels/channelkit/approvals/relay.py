"""The permission relay: a prompt out to each approver, and at most one verdict back. It works within a change.

What is shown is what is decided. A card drawn from a held hook's input is answered through that hook and in no other
way, and a card that shows the client's preview is answered by request ID.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from channelkit.api.errors import Rejected
from channelkit.approvals import cards, grants, layout
from channelkit.approvals.calls import Calls, HeldHook
from channelkit.approvals.copies import Copies
from channelkit.approvals.posts import Posts
from channelkit.approvals.prompts import Prompts, as_shown, tool_as_shown
from channelkit.approvals.states import Cause, Verdict
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store.prompts import PromptRow, PromptState
from channelkit.store.store import Store
from channelkit.store.table import time_of

log = structlog.get_logger()

LONGEST_PREVIEW = 200_000
# A request and its hook are sent together, in either order.
HOOK_WAIT_S = 0.5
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
            same = (earlier.tool_name, earlier.preview) == (tool_as_shown(tool), as_shown(preview))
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
        """Show each prompt that was waiting for its hook, or has lost it."""
        for token in [each.token for each in self._store.prompts.unclosed() if each.kind in ("permission", "post")]:
            prompt = self._store.prompts.get(token)
            session = prompt and self._sessions.get(prompt.session)
            if prompt and prompt.is_open and session and session.connections:
                if prompt.through_hook and not self._hook_of(session, prompt):
                    self._fall_back(session, token)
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
                fall_back = partial(self._fall_back, session, prompt.token)
                self._store.clock.call_later(0, partial(self._store.commit_soon, fall_back))
            if hook:
                hook.decide()
            log.info(
                "verdict", session=session.name, request_id=prompt.request_id, verdict=verdict.word, by=verdict.actor.id
            )

        outcome = self._prompts.advance(prompt, verdict).outcome
        self._store.after_commit(send)
        return outcome, through_hook

    def _show(self, session: Session, prompt: PromptRow) -> None:
        call = self._calls.of_prompt(session, prompt)
        hook = self._calls.held_hook(call)
        left_s = time_of(prompt.seq) + HOOK_WAIT_S - self._store.clock.steady()
        if not call and session.memory.has_hooks and left_s > 0:
            self._store.clock.call_later(left_s, partial(self._store.commit_soon, self.review))
            return
        # A prompt whose preview has gone out stays as it was shown.
        if hook and not self._copies.is_offered(prompt) and not self._store.outbox.on_topic(prompt.token):
            self._store.prompts.save(prompt := replace(prompt, through_hook=True), "through_hook")
        if not prompt.through_hook:
            card = cards.for_verdict(prompt, layout.of_preview(prompt.tool_name, prompt.preview, prompt.description))
        elif hook:
            details = layout.of_input(prompt.tool_name, hook.tool_input, prompt.description)
            grant = grants.offered(prompt.tool_name, hook.suggestions)
            card = cards.for_verdict(prompt, details, grant.wording if grant else "")
        else:
            return
        self._copies.offer(session, prompt, card)

    def _fall_back(self, session: Session, token: str) -> None:
        if (prompt := self._store.prompts.get(token)) and prompt.state is not PromptState.CLOSED:
            call = self._calls.of_prompt(session, prompt)
            prompt = self._prompts.reopen_as_preview(prompt)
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
