"""What a client may send. Unknown fields are ignored, as the official plugin ignores them."""

import secrets
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from channelkit_bridges.fakechat.limits import LONGEST_ID, LONGEST_TEXT
from channelkit_bridges.http_server import HttpRefusal

Id = Annotated[str, Field(min_length=1, max_length=LONGEST_ID)]


class Incoming(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)


class Say(Incoming):
    id: Id = Field(default_factory=lambda: f"u{secrets.token_hex(8)}")
    text: str = Field("", max_length=LONGEST_TEXT)
    reply_to: str = Field("", alias="replyTo", max_length=LONGEST_ID)


class Edit(Incoming):
    id: Id
    text: str = Field(max_length=LONGEST_TEXT)


class React(Incoming):
    id: Id
    emoji: str = Field(min_length=1, max_length=32)
    remove: bool = False


class Press(Incoming):
    data: str = Field(max_length=64)
    text: str = Field("", max_length=LONGEST_TEXT)


class Ping(Incoming):
    pass


_BY_TYPE: dict[str, type[Incoming]] = {"msg": Say, "edit": Edit, "reaction": React, "tap": Press, "ping": Ping}


def parse(fields: dict[str, Any]) -> Incoming:
    if not (model := _BY_TYPE.get(str(fields.get("type", "msg")))):
        raise HttpRefusal(400, f"type: must be one of {', '.join(_BY_TYPE)}")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        mistakes = (f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg']}" for mistake in error.errors())
        raise HttpRefusal(400, "; ".join(mistakes)) from None
