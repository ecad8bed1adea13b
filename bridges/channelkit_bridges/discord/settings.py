"""The Discord bridge's settings: the `[discord]` table of config.toml, and the bot's token.

It also holds the `Json` type and the remedies that several modules share. It does not import discord.py, so the bridge
class can import it at once.
"""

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
"""One of Discord's JSON objects, as Discord sent it."""


class BadDiscordToken(Misconfigured):
    """The bot's token is missing, malformed or refused. The message says how to get a new one."""

    def __init__(self, cause: str = f"Discord refuses the token in {TOKEN_VARIABLE}") -> None:
        super().__init__(f"{cause}; run `channelkit setup discord` with a token from the Bot page at {PORTAL_URL}")


def _address(*schemes: str) -> AfterValidator:
    """Returns a validator that requires a URL with one of two schemes, and removes any trailing slash."""

    def checked(url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in schemes or not parts.hostname:
            raise ValueError(f"must be an address that starts with {schemes[0]}:// or {schemes[1]}://")
        return url.rstrip("/")

    return AfterValidator(checked)


class DiscordSettings(Settings):
    """The `[discord]` table. If `api_url` is changed, the other two addresses default to its host."""

    auto_thread: bool = False
    """If true, a mention of the bot in a text channel is answered in a new thread."""
    api_url: Annotated[str, _address("https", "http")] = API_URL
    gateway_url: Annotated[str, _address("wss", "ws")] | None = None
    cdn_url: Annotated[str, _address("https", "http")] | None = None

    @property
    def gateway(self) -> str:
        """Returns the address of the gateway, with the default applied."""
        return self.gateway_url or (GATEWAY_URL if self.api_url == API_URL else self._origin.replace("http", "ws", 1))

    @property
    def cdn(self) -> str:
        """Returns the address of the file server, with the default applied."""
        return self.cdn_url or (CDN_URL if self.api_url == API_URL else self._origin)

    @property
    def _origin(self) -> str:
        parts = urlsplit(self.api_url)
        return f"{parts.scheme}://{parts.netloc}"


def read_token(env: Mapping[str, str]) -> str:
    """Returns the bot's token without any "Bot " prefix. Raises `BadDiscordToken` if it is missing or malformed."""
    token = env.get(TOKEN_VARIABLE, "").strip().removeprefix("Bot ")
    if not token:
        raise BadDiscordToken(f"{TOKEN_VARIABLE} is not set")
    if not all("!" <= character <= "~" for character in token):
        raise BadDiscordToken(f"{TOKEN_VARIABLE} contains a space or another character that cannot be part of a token")
    return token
