"""Decides what Claude may see of the message that a reply quotes.

An admitted sender can reply to anyone in a group. That must not carry a stranger's words, name or files past the gate.
"""

from dataclasses import replace

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import HIDDEN_PROMPT, Message
from channelkit.store.outbox import OutboxRow

WITHHELD = "its sender is not allowlisted"
UNKNOWN_AUTHOR = "its sender is not known"


def gated(handle: BridgeHandle, message: Message, ours: OutboxRow | None) -> Message:
    """Returns the message with only as much of its quote as Claude may see.

    `ours` is the quoted message, if the hub sent it. Any other quote needs an author whom the gate admits.
    """
    if ours and ours.kind == "prompt":
        return replace(message, reply_to_text=HIDDEN_PROMPT)
    if ours and ours.event_ids_named:
        meta = {**message.meta, "reply_to_event_id": " ".join(ours.event_ids_named)}
        return replace(message, reply_to_text=ours.message.text, meta=meta)
    author = message.reply_to_author
    if not author:
        if not (message.reply_to_text or message.reply_to_attachments):
            return message
        return _withheld(message, UNKNOWN_AUTHOR)
    if author.own or gate.admits(handle, author.id, message.room, bot=author.bot):
        message = replace(message, meta={**message.meta, "reply_to_user": author.name or None})
        # The files of our own messages are left out, since they may be another session's, or for approvers only.
        return message if author.own else _with_quoted_files(message)
    return _withheld(message, WITHHELD)


def _withheld(message: Message, reason: str) -> Message:
    return replace(message, reply_to_text="", meta={**message.meta, "reply_to_withheld": reason})


def _with_quoted_files(message: Message) -> Message:
    """Adds the quoted message's files to the message's own, and says in its attributes which those are."""
    quoted = message.reply_to_attachments
    if not quoted:
        return message
    numbers = " ".join(str(len(message.attachments) + each + 1) for each in range(len(quoted)))
    return replace(message, attachments=message.attachments + quoted, meta={**message.meta, "reply_to_files": numbers})
