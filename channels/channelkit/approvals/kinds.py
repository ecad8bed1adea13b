"""What every kind of prompt provides. Each kind's module has its card, and what an answer to it does.

The kinds are permission requests (`relay.py`), plans, questions and public posts. `verdicts.py` has already decided
that the sender may answer, and which prompt they mean. Everything here works within a change.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from channelkit.api.errors import Rejected
from channelkit.api.messages import Button
from channelkit.approvals import words
from channelkit.approvals.cards import Card
from channelkit.approvals.states import Actor, Verdict
from channelkit.store.prompts import Kind, PromptRow


class Effect(NamedTuple):
    outcome: str
    """What to show the approver."""
    unsent_reason: str = ""
    """A reason for a denial that no hook could carry, and that must reach Claude as a message."""


class PromptKind(ABC):
    name: ClassVar[Kind]
    ends_with_the_hub: ClassVar[bool] = False
    """Only a held hook can answer it, and a hook does not outlive the hub."""
    confirms_typed_answers: ClassVar[bool] = True

    @abstractmethod
    def read_reply(self, text: str) -> tuple[words.Meaning, str]:
        """What a reply to the card means, and the words that go with that."""

    @abstractmethod
    def typed(self, prompt: PromptRow, word: words.Meaning, said: str, actor: Actor) -> Effect:
        """Act on a typed answer. Raises `Rejected` if it does not fit this kind, or comes too late."""

    @abstractmethod
    def tapped(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> Effect:
        """Act on a button. The action comes from outside, so it may be anything."""


class YesOrNo(PromptKind):
    """A kind that is allowed or denied."""

    @abstractmethod
    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> Effect:
        """The prompt is open. With `always`, the approver also wants its rule for the rest of the session."""

    def answer(self, prompt: PromptRow, verdict: Verdict, reason: str = "", *, always: bool = False) -> Effect:
        """Any but the first verdict is `Rejected`."""
        if not prompt.is_open or prompt.kind != self.name:
            raise Rejected(f"Prompt {prompt.request_id} is no longer open: {prompt.outcome}.")
        return self.decide(prompt, verdict, reason, always=always)

    def read_reply(self, text: str) -> tuple[words.Meaning, str]:
        reason = words.reason_in_reply(text)
        return ("unclear", text) if reason is None else ("deny", reason)

    def typed(self, prompt: PromptRow, word: words.Meaning, said: str, actor: Actor) -> Effect:
        if word == "deny":
            return self.answer(prompt, Verdict("deny", actor), said)
        if word not in ("allow", "always") or said:
            raise Rejected(still_open(prompt.request_id))
        return self.answer(prompt, Verdict("allow", actor), always=word == "always")

    def tapped(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> Effect:
        if action == "deny":
            return self.answer(prompt, Verdict("deny", actor), said)
        if action not in ("allow", "always"):
            raise Rejected("That button is not one of ours.")
        if said:
            raise Rejected("Nothing was sent: words can go only with a no. Clear them, or deny.")
        return self.answer(prompt, Verdict("allow", actor), always=action == "always")


def yes_or_no_card(prompt: PromptRow, yes: str = "Allow", no: str = "Deny") -> Card:
    buttons = [Button(yes, f"p:{prompt.token}:allow", "allow"), Button(no, f"p:{prompt.token}:deny", "deny")]
    return Card(buttons, f"Reply “yes {prompt.request_id}” or “no {prompt.request_id}”; a reason may follow a no.")


def has_no_rule(prompt: PromptRow) -> Rejected:
    return Rejected(f"This call has no rule to allow for the session. Send “yes {prompt.request_id}” to allow it.")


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
