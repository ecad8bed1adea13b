"""The base classes for the kinds of prompt. Each kind's module builds its card, and carries out an answer to it.

The kinds are permission requests (`relay.py`), plans (`plans.py`), questions (`questions.py`), public posts
(`posts.py`), reviews (`reviews.py`) and apps' questions (`app_questions.py`). By the time a method here is called,
`verdicts.py` has decided that the sender may answer, and which prompt they mean. Every method is called inside
`Store.commit`.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

from channelkit.api.errors import Rejected
from channelkit.api.messages import Button
from channelkit.approvals import words
from channelkit.approvals.cards import Card
from channelkit.approvals.states import Actor, Verdict
from channelkit.masking import masked, shorten
from channelkit.store.prompts import Kind, PromptRow

LONGEST_RECORDED_REASON = 2000


class AnswerEffect(NamedTuple):
    """What came of an answer."""

    outcome: str
    """The words to show to the approver."""
    unsent_reason: str = ""
    """A reason for a denial that no hook could carry, and that must reach Claude as a message."""


class PromptKind(ABC):
    """One kind of prompt."""

    name: ClassVar[Kind]
    ends_with_the_hub: ClassVar[bool] = False
    """True if only a held hook or a waiting handler can take the answer. Such a prompt closes when the hub restarts,
    since that is gone.
    """
    takes_replies: ClassVar[bool] = True
    """False if a reply to the card is never an answer, and goes to Claude as a message."""
    confirms_typed_answers: ClassVar[bool] = True
    """True if an approver who types an answer is sent a line that confirms it."""

    @abstractmethod
    def read_reply(self, text: str) -> tuple[words.Meaning, str]:
        """Returns what a reply to the card means, and the words that go with that meaning."""

    @abstractmethod
    def typed(self, prompt: PromptRow, word: words.Meaning, said: str, actor: Actor) -> AnswerEffect:
        """Acts on a typed answer. Raises `Rejected` if it does not suit this kind of prompt, or comes too late."""

    @abstractmethod
    def tapped(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> AnswerEffect:
        """Acts on a button. `action` comes from outside, so it may be anything."""


class YesOrNo(PromptKind):
    """A kind of prompt that is either allowed or denied."""

    @abstractmethod
    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> AnswerEffect:
        """Carries out a verdict on an open prompt. With `always`, the approver also allows its rule for the session."""

    def answer(self, prompt: PromptRow, verdict: Verdict, reason: str = "", *, always: bool = False) -> AnswerEffect:
        """Carries out the first verdict on a prompt, and raises `Rejected` for any later one."""
        if not prompt.is_open or prompt.kind != self.name:
            raise Rejected(f"Prompt {prompt.request_id} is no longer open: {prompt.outcome}.")
        recorded = replace(verdict, reason=masked(shorten(reason, LONGEST_RECORDED_REASON)))
        return self.decide(prompt, recorded, reason, always=always)

    def read_reply(self, text: str) -> tuple[words.Meaning, str]:
        reason = words.reason_in_reply(text)
        return ("unclear", text) if reason is None else ("deny", reason)

    def typed(self, prompt: PromptRow, word: words.Meaning, said: str, actor: Actor) -> AnswerEffect:
        if word == "deny":
            return self.answer(prompt, Verdict("deny", actor), said)
        if word not in ("allow", "always") or said:
            raise Rejected(still_open(prompt.request_id))
        return self.answer(prompt, Verdict("allow", actor), always=word == "always")

    def tapped(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> AnswerEffect:
        if action == "deny":
            return self.answer(prompt, Verdict("deny", actor), said)
        if action not in ("allow", "always"):
            raise Rejected("That button was not recognised, so nothing was sent.")
        if said:
            raise Rejected("Nothing was sent, since a comment can go only with Deny. Clear it to allow the call.")
        return self.answer(prompt, Verdict("allow", actor), always=action == "always")


def yes_or_no_card(prompt: PromptRow, yes: str = "Allow", no: str = "Deny") -> Card:
    """Returns a card with two buttons. Each button's data holds the prompt's token, by which `inbound/taps.py` finds
    it.
    """
    buttons = [Button(yes, f"p:{prompt.token}:allow", "allow"), Button(no, f"p:{prompt.token}:deny", "deny")]
    return Card(buttons, f"Reply “yes {prompt.request_id}” or “no {prompt.request_id}”; a reason may follow a no.")


def has_no_rule(prompt: PromptRow) -> Rejected:
    return Rejected(f"This cannot be allowed for the whole session. Send “yes {prompt.request_id}” to allow it once.")


def has_just_closed(prompt: PromptRow) -> Rejected:
    return Rejected(f"That card for {prompt.request_id} has just closed, so nothing was sent.")


def is_not_connected(prompt: PromptRow) -> Rejected:
    return Rejected(f"The session “{prompt.session_name}” is not connected, so nothing was sent.")


def still_open(request_id: str) -> str:
    return f"Nothing was sent, and the prompt is still open. {how_to_answer(request_id)}"


def how_to_answer(request_id: str) -> str:
    return (
        f"To allow it, send exactly “yes {request_id}”. To deny it, send “no {request_id}”, and any reason after that."
    )
