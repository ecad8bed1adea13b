"""Defines the settings that say which session gets a source's alerts, where Claude's answers go, and who is woken.

Webhook senders, webhook routes, the GitHub bridge and the NATS bridge all accept these keys, so their settings
classes inherit from the one here.
"""

from dataclasses import replace
from typing import Literal

from pydantic import Field, field_validator

from channelkit import Message, Table, split_chat_id

MOST_ESCALATION_CHATS = 20


class HandlingSettings(Table):
    """The keys of config.toml that say how the alerts from one source are handled."""

    session: str = ""
    """The name of the session that the alerts wait for. If it is empty, the hub chooses a session."""
    mode: Literal["ask", "investigate", "fix"] | None = None
    """The mode of the alerts' tasks, in place of their project's."""
    reply_to: str = ""
    """The chat that gets Claude's answers, as `<bridge>:<chat>`."""
    prompt: str = ""
    """The user's instruction to Claude for these alerts."""
    notify: Literal["unhandled", "always", "never"] = "unhandled"
    """When a person is shown the alert itself."""
    escalate_to: tuple[str, ...] = Field(default=(), max_length=MOST_ESCALATION_CHATS)
    """The chats to tell, one after another, while nobody has acknowledged an incident."""
    escalate_after_s: float = Field(default=900, gt=0, allow_inf_nan=False)
    repeats: Literal["fold", "deliver"] = "fold"
    """Whether Claude also gets an incident's reminders, relapses and recoveries."""

    @property
    def reply_bridge(self) -> str:
        """Returns the name of the bridge in `reply_to`, or "" if `reply_to` is not set."""
        return split_chat_id(self.reply_to)[0] if self.reply_to else ""

    def applied_to(self, message: Message) -> Message:
        """Returns the message with these settings filled in."""
        if self.model_fields_set.isdisjoint(HandlingSettings.model_fields):
            return message  # Every key has its default, and a needless copy would slow down the receiving of events.
        return replace(
            message,
            session=self.session,
            mode=self.mode,
            answer_in=self.reply_to,
            instruction=self.prompt,
            notify=self.notify,
            escalate_to=self.escalate_to,
            escalate_after_s=self.escalate_after_s,
            repeats=self.repeats,
        )

    @field_validator("reply_to")
    @classmethod
    def _names_a_chat(cls, chat_id: str) -> str:
        if chat_id:
            split_chat_id(chat_id)  # This raises an error if the ID is malformed.
        return chat_id

    @field_validator("escalate_to", mode="before")
    @classmethod
    def _one_or_many_chats(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("escalate_to")
    @classmethod
    def _name_chats(cls, chat_ids: tuple[str, ...]) -> tuple[str, ...]:
        for chat_id in chat_ids:
            split_chat_id(chat_id)
        return chat_ids
