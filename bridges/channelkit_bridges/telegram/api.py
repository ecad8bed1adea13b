"""The connection to the Bot API, and its errors as the core's. No error leaves here with the token in it."""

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
from channelkit_bridges.telegram.settings import NEW_TOKEN

CONNECT_TIMEOUT_S = 10
ANSWER_TIMEOUT_S = 30
UPLOAD_TIMEOUT_S = 300
TOO_BIG = "Telegram lets a bot download only files of up to 20 MB"
WEBHOOK_REMEDY = "If nothing else needs it, run `channelkit setup telegram --delete-webhook`"
# Telegram remembers the last list that any program sent, so every poll carries it.
UPDATE_KINDS = ("message", "edited_message", "callback_query", "message_reaction")


class Flooded(Retry):
    pass


class RivalPoller(Retry):
    pass


class WebhookSet(Retry):
    pass


class ChatClosed(Rejected):
    """Nothing can be sent there until a person does something about it."""


class Upgraded(Rejected):
    def __init__(self, new_chat: int) -> None:
        super().__init__(f"the group is now the supergroup {new_chat}")
        self.new_chat = new_chat


_CLOSED_CHATS = {
    "blocked": "the user has blocked the bot; they can unblock it in their chat with it",
    "deactivated": "that account or group was deleted; remove it with `channelkit access telegram`",
    "kicked|not a member": "the bot is no longer in that group; add it again",
    "chat not found|initiate conversation": "the bot has no such chat; a user must press Start, a group must add it",
    "thread not found|topic_deleted": "that topic does not exist, or was deleted",
    "topic_closed": "that topic is closed; reopen it",
    "rights|write_forbidden": "the bot may not post that there; change its permissions in the group",
}


class Api:
    def __init__(self, token: str, url: str, env: Mapping[str, str]) -> None:
        """Blocks while it loads certificates."""
        # The library objects to reading updates one by one, and to its own `retry_after`.
        warnings.filterwarnings("ignore", r".*(Please use 'Bot\.getUpdates'|`retry_after`)")
        # In any case, since the library changes the case of Telegram's messages.
        self._secret = re.compile(re.escape(token.partition(":")[2]), re.IGNORECASE)
        proxy = proxy_for(url, env)
        self._route = urlsplit(url).netloc + (" through the proxy" if proxy else "")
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
        except Exception:  # Its text would quote the proxy's password.
            raise Misconfigured(
                "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http://, https:// or socks5:// address"
            ) from None
        # `Bot.initialize` is left out: it adds nothing to `get_me` but an error that quotes the token.
        self.bot = Bot(token, f"{url}/bot", f"{url}/file/bot", self._http, self._http)

    async def close(self) -> None:
        await self._http.shutdown()

    async def identify(self) -> User:
        with self.translating():
            return await self.bot.get_me()

    async def updates(self, offset: int | None, wait_s: int) -> list[dict[str, Any]]:
        """Unparsed, since the library refuses a whole batch over one update that it cannot read."""
        fields = {"offset": offset, "timeout": wait_s, "allowed_updates": UPDATE_KINDS}
        with self.translating():
            return list(await self.bot.do_api_request("getUpdates", fields, read_timeout=None))

    async def download(self, file_id: str, target: Path) -> None:
        with self.translating():
            file = await self.bot.get_file(file_id)
            try:
                await file.download_to_drive(target)
            except error.InvalidToken:  # The library's name for any 404.
                raise Rejected("Telegram no longer has the file") from None

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except error.TelegramError as failure:
            raise self._translated(failure) from None

    def _translated(self, failure: error.TelegramError) -> ChannelError:
        said = self._secret.sub("[secret]", failure.message)[:200].rstrip(": ")
        match failure:
            case error.RetryAfter(retry_after=wait):
                wait_s = wait.total_seconds() if isinstance(wait, timedelta) else wait
                return Flooded(f"Telegram's flood control asks for a pause of {wait_s:.0f} s", wait_s)
            case error.InvalidToken():
                return Misconfigured(f"Telegram does not accept the bot token. {NEW_TOKEN}")
            case error.Conflict() if "webhook" in said.lower():
                return WebhookSet(f"the bot has a webhook, which gets its messages instead. {WEBHOOK_REMEDY}")
            case error.Conflict():
                return RivalPoller(
                    "conflict: another program is polling with this bot's token, and takes some of its messages. "
                    "Stop it (the official plugin, or channelkit on another machine), or give each its own bot"
                )
            case error.ChatMigrated():
                return Upgraded(failure.new_chat_id)
            case error.BadRequest() if "temporarily unavailable" in said.lower():
                return Retry("Telegram says that the file is temporarily unavailable; download it again later")
            case error.Forbidden() | error.BadRequest():
                return _refusal(said)
        if "too large" in said.lower():
            return Rejected(f"Telegram refused it: {said}")
        return Retry(f"no answer from Telegram at {self._route} ({said}). Check the network and HTTPS_PROXY")


def _refusal(said: str) -> Rejected:
    lowered = said.lower()
    if "entit" in lowered:
        return BadFormatting(f"Telegram refused the formatting: {said}")
    if "file is too big" in lowered:
        return Rejected(TOO_BIG)
    for fragments, meaning in _CLOSED_CHATS.items():
        if re.search(fragments, lowered):
            return ChatClosed(meaning)
    return Rejected(f"Telegram refused it: {said}")
