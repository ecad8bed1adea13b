"""A reply that would be public waits for an approver's yes. Exactly what the card shows is then posted."""

from dataclasses import dataclass

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.errors import Rejected
from channelkit.api.messages import Outgoing
from channelkit.approvals import cards
from channelkit.approvals.copies import Copies
from channelkit.approvals.prompts import Prompts, as_shown
from channelkit.approvals.states import Cause, Verdict
from channelkit.outbound.composing import fits
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session
from channelkit.store.prompts import PromptRow

LONGEST_POST = 60_000


@dataclass(frozen=True, slots=True)
class Posts:
    """Every method works within a change. A post's prompt has its chat as `description`, and its text as `preview`."""

    _bridges: Bridges
    _prompts: Prompts
    _copies: Copies
    _outbox: Outbox

    def propose(self, session: Session, handle: BridgeHandle, chat: str, text: str) -> PromptRow:
        if not self._copies.has_approvers(session):
            raise Rejected("a post needs an approver's yes, and this session has no approver; nothing was posted")
        if len(text) > LONGEST_POST or not fits(handle, Outgoing(chat, as_shown(text))):
            raise Rejected("text: too long for one post; shorten it")
        prompt = self._prompts.open(session, "post", "", "reply", f"{handle.name}:{chat}", text)
        self.offer(session, prompt)
        return prompt

    def offer(self, session: Session, prompt: PromptRow) -> None:
        self._copies.offer(session, prompt, cards.for_verdict(prompt))

    def decide(self, prompt: PromptRow, verdict: Verdict) -> str:
        """Returns the outcome."""
        bridge, _, chat = prompt.description.partition(":")
        if verdict.word == "allow":
            if not (handle := self._bridges.get(bridge)):
                raise Rejected(f"The {bridge} bridge is not running, so nothing was posted.")
            self._outbox.add(handle, [Outgoing(chat, prompt.preview)], "public", session=prompt.session)
        return self._prompts.advance(self._prompts.advance(prompt, verdict), Cause.POST_DECIDED).outcome
