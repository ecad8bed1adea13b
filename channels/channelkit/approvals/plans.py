"""Lets an approver approve Claude's plan from a chat.

In plan mode, Claude presents its plan by calling the tool `ExitPlanMode`. The hub holds that call's `PermissionRequest`
hook open, shows the plan on a card, and answers through the hook.
"""

from dataclasses import dataclass, replace
from functools import partial

from channelkit.approvals import kinds
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import HeldHook, PendingCalls
from channelkit.approvals.kinds import AnswerEffect, YesOrNo
from channelkit.approvals.prompts import LONGEST_PREVIEW, Prompts, log_verdict
from channelkit.approvals.states import Verdict
from channelkit.outbound.rich_text import RichText
from channelkit.sessions.session import Session, Sessions
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store


@dataclass(frozen=True)
class Plans(YesOrNo):
    """The kind of prompt for a plan. The plan's text is the prompt's `preview`. Every method runs inside
    `Store.commit`.
    """

    name = "plan"
    ends_with_the_hub = True

    _store: Store
    _sessions: Sessions
    _prompts: Prompts
    _approver_cards: ApproverCards
    _calls: PendingCalls

    def ask(self, session: Session, hook: HeldHook) -> None:
        """Opens a prompt for the plan in a held hook. A plan that is empty or too long is left to the terminal."""
        plan = str(hook.tool_input.get("plan", "")) if isinstance(hook.tool_input, dict) else ""
        for call in self._store.calls.of_session(session.seq):
            if call.seq == hook.call and 0 < len(plan) <= LONGEST_PREVIEW:
                prompt = self._prompts.open(session, self.name, "", call.tool_name, "", plan)
                self._calls.pair(call, prompt)
                card = kinds.yes_or_no_card(prompt, "Approve", "Keep planning")
                self._approver_cards.offer(
                    session, prompt, replace(card, body=RichText(prompt.preview), is_the_turns_own=True)
                )

    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> AnswerEffect:
        session = self._sessions.get(prompt.session)
        if not session or not any(connection.relays for connection in session.connections):
            raise kinds.is_not_connected(prompt)
        hook = self._calls.hook_of(session, prompt)
        if not hook:
            raise kinds.has_just_closed(prompt)
        if always:
            raise kinds.has_no_rule(prompt)
        if verdict.word == "allow":
            decision = {"behavior": "allow", "updatedInput": hook.tool_input}
        else:
            decision = {"behavior": "deny", "message": reason or "The user wants you to keep planning."}
        outcome = self._prompts.advance(prompt, verdict).outcome
        self._store.after_commit(partial(hook.decide, decision))
        self._store.after_commit(partial(log_verdict, prompt, verdict))
        return AnswerEffect(outcome)
