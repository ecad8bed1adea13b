"""Decides who wrote a row of Messages' database, and translates the row into the core's `Message`.

The watcher uses it for new rows, and `history.py` for earlier ones. Apple authenticates the sender of an iMessage, but
that of an SMS can be forged. The "owner" is the person who is signed in to Messages, and the "self-chat" is their chat
with their own address.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from channelkit import Attachment, Author, Core, Message, Room
from channelkit_bridges.imessage import echoes, files
from channelkit_bridges.imessage.rows import IMessageChat, MessageRow

UNREADABLE_TEXT = "(a message whose text could not be read; ask for it again)"
_MISSING_FILE = Attachment(problem="Messages has not received the file")


def normalize_handle(handle: str) -> str:
    """Returns a phone number or an e-mail address (a handle) as Messages writes it.

    `Ada@Example.com` becomes `ada@example.com`, and `+1 (555) 010-0001` becomes `+15550100001`.
    """
    return handle.strip().lower() if "@" in handle else re.sub(r"[^+\w]", "", handle).lower()


class IMessageTranslator:
    """Identifies senders and chats, and builds messages. It calls `own_addresses` each time, since they can change."""

    def __init__(self, own_addresses: Callable[[], Collection[str]], core: Core, *, allow_sms: bool) -> None:
        self._own = own_addresses
        self._core = core
        self._allow_sms = allow_sms

    def is_self_chat(self, chat: IMessageChat) -> bool:
        """Returns whether this is a direct chat in which every member is one of the owner's addresses."""
        if chat.room or not chat.members:
            return False
        return all(normalize_handle(member) in self._own() for member in chat.members)

    def as_listed(self, handle: str) -> str:
        """Returns a handle as the user spelled it in access.json, because the core compares senders exactly.

        A handle that is not listed there is returned in its normal form.
        """
        normalized = normalize_handle(handle)
        return next((each for each in self._core.contacts() if normalize_handle(each) == normalized), normalized)

    def room(self, chat: IMessageChat) -> Room | None:
        """Returns a group as the access rules know it, or None for a direct chat.

        The group may be listed in access.json under the GUID that it had before macOS 26.
        """
        if not chat.room:
            return None
        listed = self._core.rooms()
        if chat.guid in listed:
            return chat.room
        return Room(next(filter(chat.matches_guid, listed), chat.guid))

    def is_from_owner(self, row: MessageRow) -> bool:
        """Returns whether a row was sent from this account, or claims to come from one of the owner's addresses."""
        return row.from_me or normalize_handle(row.handle) in self._own()

    def sender(self, row: MessageRow) -> str:
        """Returns the handle of a row's sender.

        It is empty if the row is not addressed to Claude, as when the owner writes to someone else, or if its sender
        could be forged. `allow_sms` lets in SMS from anyone but the owner.
        """
        if not row.chat:
            return ""
        if self.is_from_owner(row):
            # Anyone can put the owner's number on an SMS, and the owner approves tool calls.
            if not row.is_imessage or not self.is_self_chat(row.chat):
                return ""
            return normalize_handle(row.chat.partner if row.from_me else row.handle)
        return self.as_listed(row.handle) if row.handle and (row.is_imessage or self._allow_sms) else ""

    def author(self, row: MessageRow) -> Author:
        """Returns the author of a row that another message quotes."""
        own = self.is_from_owner(row) and (row.from_me or row.is_imessage)
        return Author(self.sender(row), bot=echoes.is_signed(row.text or ""), own=own)

    def as_message(self, row: MessageRow) -> Message | None:
        """Translates a row. Returns None if it has no chat yet, is empty, or is not a message, such as a tapback."""
        attachments = (_MISSING_FILE,) if row.lacks_files else tuple(files.with_jpeg_versions(row.files))
        text = UNREADABLE_TEXT if row.text is None else row.shown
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
            # A signed message from a contact was written by their own Claude. Unless it is marked as a bot's, two of
            # them would answer each other for ever.
            bot=echoes.is_signed(row.text or ""),
            expects_answer=row.text is not None,
            reply_to=row.replies_to,
        )
        return message if row.is_imessage else replace(message, meta={"service": "SMS"})
