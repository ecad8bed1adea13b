"""The keys that say what becomes of a source's events, on whichever bridge they come."""

from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from channelkit import Message, Table, split_chat_id


class HandlingSettings(Table):
    session: str = ""
    reply_to: str = ""
    prompt: str = ""
    notify: Literal["unhandled", "always", "never"] = "unhandled"

    @property
    def reply_bridge(self) -> str:
        """The bridge that `reply_to` names, if it is set."""
        return split_chat_id(self.reply_to)[0] if self.reply_to else ""

    def applied_to(self, message: Message) -> Message:
        if not (self.session or self.reply_to or self.prompt or self.notify != "unhandled"):
            return message  # `replace` would slow ingest.
        return replace(
            message, session=self.session, answer_in=self.reply_to, instruction=self.prompt, notify=self.notify
        )

    @field_validator("reply_to")
    @classmethod
    def _names_a_chat(cls, chat_id: str) -> str:
        if chat_id:
            split_chat_id(chat_id)
        return chat_id
