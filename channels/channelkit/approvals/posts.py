"""A reply that would be public waits for an approver's yes. Exactly what the card shows is then posted."""

from dataclasses import dataclass, replace

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.errors import Rejected
from channelkit.api.messages import Outgoing
from channelkit.approvals import kinds
from channelkit.approvals.copies import Copies
from channelkit.approvals.kinds import Effect, YesOrNo
from channelkit.approvals.prompts import Prompts, as_shown
from channelkit.approvals.states import Actor, Cause, Verdict
from channelkit.approvals.words import Meaning
from channelkit.outbound.composing import fits
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.rich_text import RichText
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session, Sessions
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store

LONGEST_POST = 60_000


@dataclass(frozen=True)
class Posts(YesOrNo):
    """Every method works within a change. A post's prompt has its chat as `description`, and its text as `preview`."""

    name = "post"

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _prompts: Prompts
    _copies: Copies
    _outbox: Outbox

    def propose(self, session: Session, handle: BridgeHandle, chat: str, text: str) -> PromptRow:
        if not self._copies.has_approvers(session):
            raise Rejected("a post needs an approver's yes, and this session has no approver; nothing was posted")
        if len(text) > LONGEST_POST or not fits(handle, Outgoing(chat, as_shown(text))):
            raise Rejected("text: too long for one post; shorten it")
        prompt = self._prompts.open(session, "post", "", "reply", f"{handle.name}:{chat}", text)
        self._offer(session, prompt)
        return prompt

    def review(self) -> float:
        """After a restart, offer each open post again once its session is back."""
        for prompt in self._store.prompts.unclosed():
            session = self._sessions.get(prompt.session) if prompt.kind == self.name and prompt.is_open else None
            if session and session.connections and not self._copies.is_offered(prompt):
                self._offer(session, prompt)
        return NEVER

    def typed(self, prompt: PromptRow, word: Meaning, said: str, actor: Actor) -> Effect:
        if word in ("allow", "always") and not self._copies.was_shown(prompt):
            raise Rejected(f"The text of {prompt.request_id} has reached no approver yet, so nothing was posted.")
        return super().typed(prompt, word, said, actor)

    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> Effect:
        if always:
            raise kinds.has_no_rule(prompt)
        bridge, _, chat = prompt.description.partition(":")
        if verdict.word == "allow":
            if not (handle := self._bridges.get(bridge)):
                raise Rejected(f"The {bridge} bridge is not running, so nothing was posted.")
            self._outbox.add(handle, [Outgoing(chat, prompt.preview)], "public", session=prompt.session)
        return Effect(self._prompts.advance(self._prompts.advance(prompt, verdict), Cause.POST_DECIDED).outcome, reason)

    def _offer(self, session: Session, prompt: PromptRow) -> None:
        card = replace(kinds.yes_or_no_card(prompt), body=RichText(prompt.preview).styled("pre"))
        self._copies.offer(session, prompt, card)
