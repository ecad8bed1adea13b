"""Defines the settings that say which session gets a source's alerts, and where Claude's answers go.

Webhook senders, webhook routes, the GitHub bridge and the NATS bridge all accept these four keys, so their settings
classes inherit from the one here.
"""

from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from channelkit import Message, Table, split_chat_id


class HandlingSettings(Table):
    """The keys of config.toml that say how the alerts from one source are handled."""

    session: str = ""
    """The name of the session that the alerts wait for. If it is empty, the hub chooses a session."""
    reply_to: str = ""
    """The chat that gets Claude's answers, as `<bridge>:<chat>`."""
    prompt: str = ""
    """The user's instruction to Claude for these alerts."""
    notify: Literal["unhandled", "always", "never"] = "unhandled"
    """When a person is shown the alert itself."""

    @property
    def reply_bridge(self) -> str:
        """Returns the name of the bridge in `reply_to`, or "" if `reply_to` is not set."""
        return split_chat_id(self.reply_to)[0] if self.reply_to else ""

    def applied_to(self, message: Message) -> Message:
        """Returns the message with these settings filled in."""
        if not (self.session or self.reply_to or self.prompt or self.notify != "unhandled"):
            return message  # Every key has its default, and a needless copy would slow down the receiving of events.
        return replace(
            message, session=self.session, answer_in=self.reply_to, instruction=self.prompt, notify=self.notify
        )

    @field_validator("reply_to")
    @classmethod
    def _names_a_chat(cls, chat_id: str) -> str:
        if chat_id:
            split_chat_id(chat_id)  # This raises an error if the ID is malformed.
        return chat_id
