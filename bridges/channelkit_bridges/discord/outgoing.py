"""The core's messages as the bodies of Discord's requests."""

import asyncio
import json

from channelkit import Button, Outgoing
from channelkit_bridges.discord.markup import render
from channelkit_bridges.discord.settings import Json

# "Component Reference" and "Message Resource", in Discord's documentation
BUTTONS_PER_ROW = 5
LONGEST_LABEL = 80
ROW, BUTTON = 1, 2
NO_LINK_PREVIEWS = 1 << 2
NO_NOTIFICATION = 1 << 12
_STYLES = {"default": 2, "allow": 3, "deny": 4}


def body(message: Outgoing, flags: int = 0) -> Json:
    """What a new message and an edit share. An edit that leaves out `allowed_mentions` pings again."""
    buttons = list(map(_button, message.buttons))
    rows = (buttons[first : first + BUTTONS_PER_ROW] for first in range(0, len(buttons), BUTTONS_PER_ROW))
    return {
        "content": render(message),
        "components": [{"type": ROW, "components": row} for row in rows],
        "allowed_mentions": {"parse": [], "replied_user": False},
        # For a preview, Discord would fetch whatever address Claude wrote, with whatever it put in it.
        "flags": NO_LINK_PREVIEWS | flags,
    }


async def creation(message: Outgoing) -> Json:
    """The options of the request that creates a message."""
    fields = body(message, NO_NOTIFICATION * message.silent)
    if message.key:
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
    return {"type": BUTTON, "style": _STYLES[button.style], "label": label, "custom_id": button.data}
