"""Builds the bodies of the requests that create and edit Discord messages, from the core's `Outgoing`.

The bridge uses it to send and edit, and the receiver to answer a button press.
"""

import asyncio
import json

from channelkit import Button, Outgoing
from channelkit_bridges.discord.markup import render
from channelkit_bridges.discord.settings import Json

# These values come from "Component Reference" and "Message Resource" in Discord's documentation.
BUTTONS_PER_ROW = 5
LONGEST_LABEL = 80
ROW = 1
BUTTON = 2
NO_LINK_PREVIEWS = 1 << 2
NO_NOTIFICATION = 1 << 12
_BUTTON_STYLES = {"default": 2, "allow": 3, "deny": 4}


def message_body(message: Outgoing, flags: int = 0) -> Json:
    """Returns the fields that a new message and an edit have in common. `flags` are added to the message's flags.

    An edit needs `allowed_mentions` too, or the mentions in it would notify people.
    """
    buttons = list(map(_button, message.buttons))
    rows = (buttons[first : first + BUTTONS_PER_ROW] for first in range(0, len(buttons), BUTTONS_PER_ROW))
    return {
        "content": render(message),
        "components": [{"type": ROW, "components": row} for row in rows],
        "allowed_mentions": {"parse": [], "replied_user": False},
        # To make a preview, Discord would fetch any address that Claude wrote, including any data that Claude put in
        # it.
        "flags": NO_LINK_PREVIEWS | flags,
    }


async def create_options(message: Outgoing) -> Json:
    """Returns the request options that create a message: `json` for text, or `form` for a file."""
    fields = message_body(message, NO_NOTIFICATION if message.silent else 0)
    if message.key:
        # Discord drops a message whose nonce it has seen in the last few minutes, so a retry does not post twice.
        fields |= {"nonce": message.key, "enforce_nonce": True}
    if message.reply_to:
        fields["message_reference"] = {"message_id": message.reply_to, "fail_if_not_exists": False}
    if not message.file:
        return {"json": fields}
    name = " ".join(message.file.name.split())
    fields["attachments"] = [{"id": "0", "filename": name}]
    content = await asyncio.to_thread(message.file.read_bytes)
    upload = {"name": "files[0]", "value": content, "filename": name, "content_type": "application/octet-stream"}
    return {"form": [{"name": "payload_json", "value": json.dumps(fields)}, upload]}


def _button(button: Button) -> Json:
    label = button.label if len(button.label) <= LONGEST_LABEL else f"{button.label[: LONGEST_LABEL - 1]}…"
    return {"type": BUTTON, "style": _BUTTON_STYLES[button.style], "label": label, "custom_id": button.data}
