"""The `[discord]` table, the token, and the remedies that several modules name."""

from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator

from channelkit import Misconfigured, Settings

TOKEN_VARIABLE = "DISCORD_BOT_TOKEN"
API_URL = "https://discord.com/api/v10"
GATEWAY_URL = "wss://gateway.discord.gg"
CDN_URL = "https://cdn.discordapp.com"
PORTAL_URL = "https://discord.com/developers/applications"
INTENT_REMEDY = f"turn on Message Content Intent on the application's Bot page at {PORTAL_URL}"

Json = dict[str, Any]
"""One of Discord's objects, as it was sent."""


class BadToken(Misconfigured):
    def __init__(self, cause: str = f"Discord refuses the token in {TOKEN_VARIABLE}") -> None:
        super().__init__(f"{cause}; run `channelkit setup discord` with a token from the Bot page at {PORTAL_URL}")


def _address(*schemes: str) -> AfterValidator:
    def checked(url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in schemes or not parts.hostname:
            raise ValueError(f"must be an address that starts with {schemes[0]}:// or {schemes[1]}://")
        return url.rstrip("/")

    return AfterValidator(checked)


class DiscordSettings(Settings):
    """The addresses move together: once `api_url` is changed, the other two default to its host."""

    auto_thread: bool = False
    api_url: Annotated[str, _address("https", "http")] = API_URL
    gateway_url: Annotated[str, _address("wss", "ws")] | None = None
    cdn_url: Annotated[str, _address("https", "http")] | None = None

    @property
    def gateway(self) -> str:
        return self.gateway_url or (GATEWAY_URL if self.api_url == API_URL else self._origin.replace("http", "ws", 1))

    @property
    def cdn(self) -> str:
        return self.cdn_url or (CDN_URL if self.api_url == API_URL else self._origin)

    @property
    def _origin(self) -> str:
        parts = urlsplit(self.api_url)
        return f"{parts.scheme}://{parts.netloc}"


def read_token(env: Mapping[str, str]) -> str:
    if not (token := env.get(TOKEN_VARIABLE, "").strip().removeprefix("Bot ")):
        raise BadToken(f"{TOKEN_VARIABLE} is not set")
    if not all("!" <= character <= "~" for character in token):
        raise BadToken(f"{TOKEN_VARIABLE} holds a space or another character that no token has")
    return token
