import re
from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from channelkit import Misconfigured, Settings

TOKEN_VARIABLE = "TELEGRAM_BOT_TOKEN"
TOKEN_SHAPE = re.compile(r"\d+:[\w-]+", re.ASCII)
NEW_TOKEN = "Get the token from @BotFather, then run `channelkit setup telegram`"

Json = dict[str, Any]
"""One of the Bot API's objects, as it was sent."""


class TelegramSettings(Settings):
    api_url: str = "https://api.telegram.org"

    @field_validator("api_url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ValueError("must be an http:// or https:// address with no password or query")
        return url.rstrip("/")


def token_from(env: Mapping[str, str]) -> str:
    if not (token := env.get(TOKEN_VARIABLE, "").strip()):
        raise Misconfigured(f"{TOKEN_VARIABLE} is not set. {NEW_TOKEN}")
    if not TOKEN_SHAPE.fullmatch(token):
        raise Misconfigured(f"{TOKEN_VARIABLE} is not a bot token, which looks like 123456789:AAH…. {NEW_TOKEN}")
    return token
