"""Connects to the Telegram Bot API, and translates the library's errors into channelkit's own.

The rest of the bridge makes every request inside `TelegramApi.translating_errors`, which also removes the bot token
from the text of an error.
"""

import re
import ssl
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from telegram import Bot, User, error
from telegram.request import HTTPXRequest

from channelkit import BadFormatting, ChannelError, Misconfigured, Rejected, Retry, proxy_for
from channelkit_bridges.telegram.settings import TOKEN_REMEDY

CONNECT_TIMEOUT_S = 10
ANSWER_TIMEOUT_S = 30
UPLOAD_TIMEOUT_S = 300
TOO_BIG = "Telegram lets a bot download only files of up to 20 MB"
WEBHOOK_REMEDY = "If nothing else needs it, run `channelkit setup telegram --delete-webhook`"
# These are the kinds of update that the bridge asks for. Telegram remembers the last list that any program sent with
# this token, so every poll sends the list again.
UPDATE_KINDS = ("message", "edited_message", "callback_query", "message_reaction")


class FloodControl(Retry):
    """The bot has made too many requests, and Telegram asks it to wait `after_s` seconds."""


class PollingConflict(Retry):
    """Another program is polling with the same token. Telegram allows only one poll at a time."""


class WebhookSet(Retry):
    """The bot has a webhook, and Telegram refuses to be polled until it is deleted."""


class ChatClosed(Rejected):
    """Nothing can be sent to the chat until a person acts, for example by unblocking the bot or reopening a topic."""


class GroupUpgraded(Rejected):
    """The group has become a supergroup, whose ID is `new_chat`."""

    def __init__(self, new_chat: int) -> None:
        super().__init__(f"the group is now the supergroup {new_chat}")
        self.new_chat = new_chat


# Each key is a pattern to look for in Telegram's error, in lower case. Its value is what the user is told.
_CLOSED_CHATS = {
    "blocked": "the user has blocked the bot; they can unblock it in their chat with it",
    "deactivated": "that account or group was deleted; remove it with `channelkit access telegram`",
    "kicked|not a member": "the bot is no longer in that group; add it again",
    "chat not found|initiate conversation": (
        "the bot has no such chat; the user must press Start, or the group must add the bot"
    ),
    "thread not found|topic_deleted": "that topic does not exist, or was deleted",
    "topic_closed": "that topic is closed; reopen it",
    "rights|write_forbidden": "the bot may not post that there; change its permissions in the group",
}


class TelegramApi:
    """Holds the HTTP client for one bot token. `bot` is the library's object for calling the Bot API."""

    def __init__(self, token: str, url: str, env: Mapping[str, str]) -> None:
        """Builds the client without connecting. It blocks while it loads certificates.

        Raises `Misconfigured` if the proxy or `SSL_CERT_FILE` in `env` cannot be used.
        """
        # The library warns when `getUpdates` is called directly, as `updates` does, and when `retry_after` is read from
        # its own error.
        warnings.filterwarnings("ignore", r".*(Please use 'Bot\.getUpdates'|`retry_after`)")
        # The token's secret half is matched whatever its case, since the library changes the case of error messages.
        self._secret = re.compile(re.escape(token.partition(":")[2]), re.IGNORECASE)
        proxy = proxy_for(url, env)
        self._destination = urlsplit(url).netloc + (" through the proxy" if proxy else "")
        try:
            certificates = env.get("SSL_CERT_FILE")
            verify = ssl.create_default_context(cafile=certificates) if certificates else True
        except OSError as failure:
            raise Misconfigured(f"SSL_CERT_FILE cannot be read: {failure.strerror}") from None
        try:
            self._http = HTTPXRequest(
                connect_timeout=CONNECT_TIMEOUT_S,
                read_timeout=ANSWER_TIMEOUT_S,
                write_timeout=ANSWER_TIMEOUT_S,
                media_write_timeout=UPLOAD_TIMEOUT_S,
                proxy=proxy,
                httpx_kwargs={"trust_env": False, "verify": verify},
            )
        except Exception:  # The text of this error would quote the proxy's password.
            raise Misconfigured(
                "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http://, https:// or socks5:// address"
            ) from None
        # `Bot.initialize` is never called. All that it adds to `get_me` is an error that quotes the token.
        self.bot = Bot(token, f"{url}/bot", f"{url}/file/bot", self._http, self._http)

    async def close(self) -> None:
        await self._http.shutdown()

    async def identify(self) -> User:
        """Returns the bot's own user. After the first call, `bot.id` and `bot.username` can be read too."""
        with self.translating_errors():
            return await self.bot.get_me()

    async def updates(self, offset: int | None, wait_s: int) -> list[dict[str, Any]]:
        """Confirms every update below `offset`, and waits up to `wait_s` for later ones.

        They are returned as plain JSON, since the library would refuse a whole batch if it could not parse one of them.
        """
        fields = {"offset": offset, "timeout": wait_s, "allowed_updates": UPDATE_KINDS}
        with self.translating_errors():
            return list(await self.bot.do_api_request("getUpdates", fields, read_timeout=None))

    async def download(self, file_id: str, target: Path) -> None:
        with self.translating_errors():
            file = await self.bot.get_file(file_id)
            try:
                await file.download_to_drive(target)
            except error.InvalidToken:  # The library raises this for any HTTP 404.
                raise Rejected("Telegram no longer has the file") from None

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turns an error that the library raises inside the block into a `ChannelError` that holds no token."""
        try:
            yield
        except error.TelegramError as failure:
            raise self._translated(failure) from None

    def _translated(self, failure: error.TelegramError) -> ChannelError:
        description = self._secret.sub("[secret]", failure.message)[:200].rstrip(": ")
        match failure:
            case error.RetryAfter(retry_after=wait):
                wait_s = wait.total_seconds() if isinstance(wait, timedelta) else wait
                return FloodControl(f"Telegram's flood control asks for a pause of {wait_s:.0f} s", wait_s)
            case error.InvalidToken():
                return Misconfigured(f"Telegram does not accept the bot token. {TOKEN_REMEDY}")
            case error.Conflict() if "webhook" in description.lower():
                return WebhookSet(f"the bot has a webhook, which gets its messages instead. {WEBHOOK_REMEDY}")
            case error.Conflict():
                return PollingConflict(
                    "conflict: another program is polling with this bot's token, and takes some of its messages. "
                    "Stop it (the official plugin, or channelkit on another machine), or give each its own bot"
                )
            case error.ChatMigrated():
                return GroupUpgraded(failure.new_chat_id)
            case error.BadRequest() if "temporarily unavailable" in description.lower():
                return Retry("Telegram says that the file is temporarily unavailable; download it again later")
            case error.Forbidden() | error.BadRequest():
                return _refusal(description)
        if "too large" in description.lower():
            return Rejected(f"Telegram refused the request: {description}")
        return Retry(
            f"no answer from Telegram at {self._destination} ({description}). Check the network and HTTPS_PROXY"
        )


def _refusal(description: str) -> Rejected:
    """Returns the error for an HTTP 400 or 403. Telegram tells their causes apart only by the description."""
    lowered = description.lower()
    if "entit" in lowered:  # This matches "entity" and "entities", Telegram's word for formatting.
        return BadFormatting(f"Telegram refused the formatting: {description}")
    if "file is too big" in lowered:
        return Rejected(TOO_BIG)
    for pattern, explanation in _CLOSED_CHATS.items():
        if re.search(pattern, lowered):
            return ChatClosed(explanation)
    return Rejected(f"Telegram refused the request: {description}")
