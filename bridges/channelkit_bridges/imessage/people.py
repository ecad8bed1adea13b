"""Who wrote a row, as far as Apple vouches for it."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from channelkit import Attachment, Author, Core, Message, Room
from channelkit_bridges.imessage import echoes, files
from channelkit_bridges.imessage.rows import Conversation, Row

UNREADABLE = "(a message whose text could not be read; ask for it again)"
_MISSING_FILE = Attachment(problem="Messages has not received the file")


def normal(handle: str) -> str:
    """As Messages writes it: `Ada@Example.com` in lower case, `+1 (555) 010-0001` as digits."""
    return handle.strip().lower() if "@" in handle else re.sub(r"[^+\w]", "", handle).lower()


class People:
    def __init__(self, own_addresses: Callable[[], Collection[str]], core: Core, *, allow_sms: bool) -> None:
        self._own, self._core, self._allow_sms = own_addresses, core, allow_sms

    def is_self_chat(self, chat: Conversation) -> bool:
        return not chat.room and bool(chat.members) and all(normal(member) in self._own() for member in chat.members)

    def as_listed(self, handle: str) -> str:
        """The handle as the user spelled it in access.json, since the gate compares exactly."""
        return next((each for each in self._core.contacts() if normal(each) == normal(handle)), normal(handle))

    def room(self, chat: Conversation) -> Room | None:
        """By its key in access.json, which may be from before macOS 26."""
        if not chat.room or chat.guid in (listed := self._core.rooms()):
            return chat.room
        return Room(next(filter(chat.is_called, listed), chat.guid))

    def is_owners(self, row: Row) -> bool:
        return row.from_me or normal(row.handle) in self._own()

    def sender(self, row: Row) -> str:
        """Empty for a row that is not addressed to Claude, or whose sender could be forged."""
        if not row.chat:
            return ""
        if self.is_owners(row):
            # Anyone can put the owner's number on an SMS, and the owner approves tool calls.
            speaks = row.is_imessage and self.is_self_chat(row.chat)
            return normal(row.chat.partner if row.from_me else row.handle) if speaks else ""
        return self.as_listed(row.handle) if row.handle and (row.is_imessage or self._allow_sms) else ""

    def author(self, row: Row) -> Author:
        own = self.is_owners(row) and (row.from_me or row.is_imessage)
        return Author(self.sender(row), bot=echoes.is_signed(row.text or ""), own=own)

    def as_message(self, row: Row) -> Message | None:
        attachments = (_MISSING_FILE,) if row.lacks_files else tuple(files.offered(row.files))
        text = UNREADABLE if row.text is None else row.shown
        if not row.chat or not row.is_written or not (text or attachments):
            return None
        message = Message(
            text,
            self.sender(row),
            row.chat.guid,
            id=row.guid,
            sent_at=row.edited_at or row.at,
            attachments=attachments,
            room=self.room(row.chat),
            edited=bool(row.edited_at),
            # A contact's own Claude. Two of them would otherwise answer each other for ever.
            bot=echoes.is_signed(row.text or ""),
            expects_answer=row.text is not None,
            reply_to=row.replies_to,
        )
        return message if row.is_imessage else replace(message, meta={"service": "SMS"})
