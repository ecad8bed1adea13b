"""Asks an approver before a reply of Claude's is posted where strangers can read it, such as on a GitHub issue.

If the approver says yes, exactly the text that the card shows is posted.
"""

from dataclasses import dataclass, replace

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.errors import Rejected
from channelkit.api.messages import Outgoing
from channelkit.approvals import kinds
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.kinds import AnswerEffect, YesOrNo
from channelkit.approvals.prompts import Prompts, as_shown
from channelkit.approvals.states import Actor, CloseCause, Verdict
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
    """The kind of prompt for a public post. Every method runs inside `Store.commit`.

    The prompt's `description` is the ID of the chat to post in, and its `preview` is the text.
    """

    name = "post"

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _prompts: Prompts
    _approver_cards: ApproverCards
    _outbox: Outbox

    def propose(self, session: Session, handle: BridgeHandle, chat: str, text: str) -> PromptRow:
        """Opens a prompt for a post, and returns it. Raises `Rejected`, with words for Claude, if it could never be
        posted.
        """
        if not self._approver_cards.has_approvers(session):
            raise Rejected("a post needs an approver's yes, and this session has no approver; nothing was posted")
        if len(text) > LONGEST_POST or not fits(handle, Outgoing(chat, as_shown(text))):
            raise Rejected("text: too long for one post; shorten it")
        prompt = self._prompts.open(session, "post", "", "reply", f"{handle.name}:{chat}", text)
        self._offer(session, prompt)
        return prompt

    def review(self) -> float:
        """Offers each open post again after a restart, once its session is back. The hub's schedule calls this."""
        for prompt in self._store.prompts.unclosed():
            session = self._sessions.get(prompt.session) if prompt.kind == self.name and prompt.is_open else None
            if session and session.connections and not self._approver_cards.is_offered(prompt):
                self._offer(session, prompt)
        return NEVER

    def typed(self, prompt: PromptRow, word: Meaning, said: str, actor: Actor) -> AnswerEffect:
        if word in ("allow", "always") and not self._approver_cards.was_shown(prompt):
            raise Rejected(f"The text of {prompt.request_id} has reached no approver yet, so nothing was posted.")
        return super().typed(prompt, word, said, actor)

    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> AnswerEffect:
        if always:
            raise kinds.has_no_rule(prompt)
        bridge, _, chat = prompt.description.partition(":")
        if verdict.word == "allow":
            handle = self._bridges.get(bridge)
            if not handle:
                raise Rejected(f"The {bridge} bridge is not running, so nothing was posted.")
            self._outbox.add(handle, [Outgoing(chat, prompt.preview)], "public", session=prompt.session)
        decided = self._prompts.advance(prompt, verdict)
        return AnswerEffect(self._prompts.advance(decided, CloseCause.POST_DECIDED).outcome, reason)

    def _offer(self, session: Session, prompt: PromptRow) -> None:
        card = replace(kinds.yes_or_no_card(prompt), body=RichText(prompt.preview).styled("pre"))
        self._approver_cards.offer(session, prompt, card)
