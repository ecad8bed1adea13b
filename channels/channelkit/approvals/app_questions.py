"""Asks the approvers a yes-or-no question for an app, when one of its handlers calls `Context.approve`.

The handler waits in memory. So its prompt closes when it stops waiting or the hub restarts, and a later yes can never
be taken for an answer to anything.
"""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from channelkit.api.errors import Rejected, Unanswered
from channelkit.approvals import kinds
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.kinds import AnswerEffect, YesOrNo
from channelkit.approvals.prompts import Prompts, log_verdict
from channelkit.approvals.states import Actor, CloseCause, Verdict
from channelkit.approvals.words import Meaning
from channelkit.notices.owing import owe
from channelkit.outbound.literal import with_blanks_marked
from channelkit.outbound.rich_text import RichText
from channelkit.sessions.session import Session
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store
from channelkit.store.table import storable

LONGEST_QUESTION = 10_000
MOST_OPEN_PER_ASKER = 10


class Asker(NamedTuple):
    """The handler that asks, and what has caused its call."""

    name: str
    """The card's heading starts with this, as in "/restart (app ops)"."""
    session: Session | None = None
    """For a tool, the session that has called it. The approvers of its bridges are asked."""
    bridge: str = ""
    """For a command, the bridge on which it was sent. Its approvers are asked."""
    chat: str = ""
    sender: str = ""
    started_by: str = ""
    """For a command, who sent it and what they wrote."""

    @property
    def source(self) -> object:
        """A value that is equal for all the questions that one session or one sender has caused."""
        return self.session, self.bridge, self.sender


@dataclass(frozen=True)
class AppQuestions(YesOrNo):
    """The kind of prompt for an app's question. The prompt's `preview` is the question."""

    name = "app"
    ends_with_the_hub = True

    _store: Store
    _prompts: Prompts
    _approver_cards: ApproverCards
    _waiting: dict[str, Asker] = field(default_factory=dict)
    """Who waits for each open question, by the prompt's token."""

    async def ask(self, asker: Asker, question: str, timeout_s: float) -> bool:
        """Returns whether an approver says yes, once that is on disk. Raises `Unanswered` if none says yes or no."""
        tokens: list[str] = []
        try:
            await self._store.commit(lambda: tokens.append(self._open(asker, question)))
            await self._store.committed.until(lambda: not self._is_open(tokens[0]), timeout_s)
            prompt = await self._store.commit_with_retries(partial(self._close, tokens[0], CloseCause.EXPIRED))
        except asyncio.CancelledError:
            for token in tokens:
                self._store.commit_soon(partial(self._close, token, CloseCause.APP_GONE))
            raise
        finally:
            for token in tokens:
                self._waiting.pop(token, None)
        if not prompt or not prompt.verdict:
            raise Unanswered(f"no approver answered ({prompt.outcome if prompt else 'the card is gone'})")
        return prompt.verdict == "allow"

    def close_before_leaving(self) -> None:
        """Closes every open question as the hub shuts down, while the bridges can still edit their cards."""
        self._store.commit_soon(partial(self._prompts.close_held, [self.name]))

    def typed(self, prompt: PromptRow, word: Meaning, said: str, actor: Actor) -> AnswerEffect:
        if word in ("allow", "always") and not self._approver_cards.was_shown(prompt):
            raise Rejected(f"The card of {prompt.request_id} has reached no approver yet, so nothing was approved.")
        return super().typed(prompt, word, said, actor)

    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> AnswerEffect:
        if always:
            raise kinds.has_no_rule(prompt)
        if prompt.token not in self._waiting:
            raise kinds.has_just_closed(prompt)
        self._store.after_commit(partial(log_verdict, prompt, verdict))
        asker = self._waiting[prompt.token]
        if reason and asker.chat:  # A tool's reason goes to Claude instead.
            text = f"{verdict.actor.name} denied {asker.name}: {reason}"
            owe(self._store, "app_denial", f"{asker.bridge}:{asker.chat}", text)
        decided = self._prompts.advance(prompt, verdict)
        return AnswerEffect(self._prompts.advance(decided, CloseCause.APP_ANSWERED).outcome, reason)

    def _open(self, asker: Asker, question: str) -> str:
        """Opens the prompt, sends its cards, and returns its token."""
        if not question.strip() or len(question) > LONGEST_QUESTION:
            raise Rejected(f"a question for the approvers needs some text, and at most {LONGEST_QUESTION:,} characters")
        same = [each for each in self._waiting.values() if each.source == asker.source]
        if len(same) >= MOST_OPEN_PER_ASKER:
            raise Unanswered(f"no approver was asked, since {len(same)} earlier questions are still open")
        origin = None if asker.session else ("", asker.started_by)
        prompt = self._prompts.open(asker.session, self.name, "", asker.name, "", storable(question), origin=origin)
        # A question may hold a sender's words. In a block, they cannot pass for the card's own lines.
        body = RichText(with_blanks_marked(prompt.preview)).styled("pre")
        card = replace(kinds.yes_or_no_card(prompt), body=body, bridges=(asker.bridge,))
        if not self._approver_cards.has_approvers(asker.session, card):
            raise Unanswered("there is no approver to ask; add one with `channelkit access BRIDGE approver add ID`")
        self._approver_cards.offer(asker.session, prompt, card)
        self._waiting[prompt.token] = asker
        return prompt.token

    def _is_open(self, token: str) -> bool:
        prompt = self._store.prompts.get(token)
        return prompt is not None and prompt.is_open

    def _close(self, token: str, cause: CloseCause) -> PromptRow | None:
        """Closes the prompt if it is still open, and returns it as it then is."""
        prompt = self._store.prompts.get(token)
        return self._prompts.advance(prompt, cause) if prompt else None
