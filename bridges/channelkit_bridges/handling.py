"""The keys that say what becomes of a source's events, on whichever bridge they come."""

import re
from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from channelkit import Message, Table


class Handling(Table):
    session: str = ""
    reply_to: str = ""
    prompt: str = ""
    notify: Literal["unhandled", "always", "never"] = "unhandled"

    def applied_to(self, message: Message) -> Message:
        if not (self.session or self.reply_to or self.prompt or self.notify != "unhandled"):
            return message  # `replace` would slow ingest.
        return replace(
            message, session=self.session, answer_in=self.reply_to, instruction=self.prompt, notify=self.notify
        )

    @field_validator("reply_to")
    @classmethod
    def _names_a_chat(cls, chat_id: str) -> str:
        if chat_id and not re.fullmatch(r"[a-z][a-z0-9_-]*:\S+", chat_id):
            raise ValueError('write it as "<bridge>:<chat>", such as "telegram:111"')
        return chat_id
