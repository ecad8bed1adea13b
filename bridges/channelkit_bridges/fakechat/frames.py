"""Defines and validates the frames that a client may send: JSON objects on the WebSocket, or an upload's form fields.

Unknown fields are ignored, as the official fakechat plugin ignores them.
"""

import secrets
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from channelkit_bridges.fakechat.limits import LONGEST_ID, LONGEST_TEXT
from channelkit_bridges.http_server import HttpRefusal

MessageId = Annotated[str, Field(min_length=1, max_length=LONGEST_ID)]


class ClientFrame(BaseModel):
    """The base class of every frame that a client may send."""

    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)


class MessageFrame(ClientFrame):
    """A new message. A client that chooses the `id` can safely send it again, since each ID is stored once."""

    id: MessageId = Field(default_factory=lambda: f"u{secrets.token_hex(8)}")
    text: str = Field("", max_length=LONGEST_TEXT)
    reply_to: str = Field("", alias="replyTo", max_length=LONGEST_ID)
    to: str = Field("", max_length=2 * LONGEST_ID)
    """The ID of the conversation that it is for, or `new:PROJECT`. With none, it goes wherever the chat does."""


class EditFrame(ClientFrame):
    """New text for one of the user's own messages."""

    id: MessageId
    text: str = Field(max_length=LONGEST_TEXT)


class ReactionFrame(ClientFrame):
    """A reaction that is added to a message or, with `remove`, taken off it."""

    id: MessageId
    emoji: str = Field(min_length=1, max_length=32)
    remove: bool = False


class TapFrame(ClientFrame):
    """A press of the button whose `data` this is. `text` is whatever the user had typed on the button's card."""

    data: str = Field(max_length=64)
    text: str = Field("", max_length=LONGEST_TEXT)


class PingFrame(ClientFrame):
    """A request for nothing but an acknowledgement, with which a client checks that its socket still works."""


_MODEL_BY_TYPE: dict[str, type[ClientFrame]] = {
    "msg": MessageFrame,
    "edit": EditFrame,
    "reaction": ReactionFrame,
    "tap": TapFrame,
    "ping": PingFrame,
}


def parse(fields: dict[str, Any]) -> ClientFrame:
    """Returns the frame for these fields, which is a message if they have no `type`.

    Raises `HttpRefusal`, naming each field that is wrong.
    """
    model = _MODEL_BY_TYPE.get(str(fields.get("type", "msg")))
    if not model:
        raise HttpRefusal(400, f"type: must be one of {', '.join(_MODEL_BY_TYPE)}")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        mistakes = (f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg']}" for mistake in error.errors())
        raise HttpRefusal(400, "; ".join(mistakes)) from None
