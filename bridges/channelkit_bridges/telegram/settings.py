"""Defines the `[telegram]` table of config.toml, and reads the bot token from the environment.

This module does not import the Telegram library, so it is cheap to load before the bridge connects.
"""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from channelkit import Misconfigured, Settings

TOKEN_VARIABLE = "TELEGRAM_BOT_TOKEN"
TOKEN_SHAPE = re.compile(r"\d+:[\w-]+", re.ASCII)
TOKEN_REMEDY = "Get the token from @BotFather, then run `channelkit setup telegram`"

Json = dict[str, Any]
"""One of the Bot API's objects, as plain JSON."""


class TelegramSettings(Settings):
    """The keys of the `[telegram]` table, beside those that every bridge has."""

    api_url: str = "https://api.telegram.org"

    @field_validator("api_url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ValueError("must be an http:// or https:// address with no password or query")
        return url.rstrip("/")


def token_from(env: Mapping[str, str]) -> str:
    """Returns the bot token. Raises `Misconfigured` if it is missing or does not look like one."""
    token = env.get(TOKEN_VARIABLE, "").strip()
    if not token:
        raise Misconfigured(f"{TOKEN_VARIABLE} is not set. {TOKEN_REMEDY}")
    if not TOKEN_SHAPE.fullmatch(token):
        raise Misconfigured(f"{TOKEN_VARIABLE} is not a bot token, which looks like 123456789:AAH…. {TOKEN_REMEDY}")
    return token
