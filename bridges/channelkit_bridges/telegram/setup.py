"""Holds the steps of `channelkit setup telegram`, and the bridge's checks for `channelkit doctor`.

Both run outside the hub. Nothing here polls for updates, because Telegram would then end the hub's own poll.
"""

import contextlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

from channelkit import ChannelError, Finding, Guide, Misconfigured
from channelkit_bridges.telegram.api import WEBHOOK_REMEDY, TelegramApi
from channelkit_bridges.telegram.menu import set_menu
from channelkit_bridges.telegram.privacy_mode import PRIVACY_REMEDY
from channelkit_bridges.telegram.settings import TOKEN_SHAPE, token_from

TOKEN_HELP = "Open https://t.me/BotFather, send /newbot, and copy the token that it gives you."


@contextlib.asynccontextmanager
async def _signed_in(url: str, env: Mapping[str, str]) -> AsyncIterator[TelegramApi]:
    """Yields a client whose token Telegram has accepted. Errors inside the block are raised as `ChannelError`."""
    api = TelegramApi(token_from(env), url, env)
    try:
        await api.identify()
        with api.translating_errors():
            yield api
    finally:
        await api.close()


async def set_up(guide: Guide, url: str) -> None:
    """Gets a working token, offers to delete the bot's webhook, sets its command menu, and pairs its owner."""

    async def attempt(env: Mapping[str, str]) -> Mapping[str, str]:
        async with _signed_in(url, env):
            return env

    working_env = await guide.sign_in(attempt, TOKEN_HELP, _token_in)
    async with _signed_in(url, working_env) as api:
        username = api.bot.username
        guide.say(f"The token works: the bot is @{username}.")
        host = await _webhook_host(api)
        if host:
            guide.say(f"The bot has a webhook at {host}, which gets its messages. Another program may depend on it.")
            if not guide.confirm("delete-webhook"):
                raise Misconfigured(
                    "the webhook was not deleted, so channelkit would get no messages. "
                    "Pass --delete-webhook, or make another bot for channelkit"
                )
            await api.bot.delete_webhook()
            guide.say("The webhook is deleted.")
        await set_menu(api, guide.commands())
    await guide.pair_owner(lambda code: f"https://t.me/{username}?start={code}")


async def findings(url: str, env: Mapping[str, str]) -> list[Finding]:
    """Checks that Telegram accepts the token, that the bot has no webhook, and whether privacy mode is on."""
    try:
        async with _signed_in(url, env) as api:
            found = [Finding("ok", f"Telegram accepts the token of @{api.bot.username}")]
            host = await _webhook_host(api)
            if host:
                found.append(Finding("problem", f"a webhook at {host} gets the bot's messages", WEBHOOK_REMEDY))
            if not api.bot.can_read_all_group_messages:
                text = "privacy mode is on: in groups the bot gets only commands and replies (private chats work)"
                found.append(Finding("warning", text, PRIVACY_REMEDY))
            return found
    except ChannelError as failure:
        # The bridge's errors give the problem in their first sentence, and any remedy after it.
        text, _, remedy = str(failure).partition(". ")
        return [Finding("problem", text, remedy)]


def _token_in(pasted: str) -> str:
    """Returns the token in what was pasted, which may include the words around it or be a whole line of a `.env`."""
    return str(max(TOKEN_SHAPE.findall(pasted), key=len, default=pasted))


async def _webhook_host(api: TelegramApi) -> str:
    """Returns the host of the bot's webhook, or "" if it has none. The rest of the address is often a secret."""
    url = (await api.bot.get_webhook_info()).url
    if not url:
        return ""
    return urlsplit(url).hostname or "an unknown address"
