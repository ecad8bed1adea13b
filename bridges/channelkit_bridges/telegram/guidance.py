"""`channelkit setup telegram`, and the checks for `doctor`. Neither polls, which would end the hub's own poll."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

from telegram import BotCommandScopeAllGroupChats, BotCommandScopeAllPrivateChats

from channelkit import ChannelError, Finding, Guide, Misconfigured, chat_commands
from channelkit_bridges.telegram.api import WEBHOOK_REMEDY, Api
from channelkit_bridges.telegram.groups import PRIVACY_REMEDY
from channelkit_bridges.telegram.settings import TOKEN_SHAPE, token_from

HELP = "Open https://t.me/BotFather, send /newbot, and copy the token that it gives you."


@contextlib.asynccontextmanager
async def _signed_in(url: str, env: Mapping[str, str]) -> AsyncIterator[Api]:
    api = Api(token_from(env), url, env)
    try:
        await api.identify()
        with api.translating():
            yield api
    finally:
        await api.close()


async def set_up(guide: Guide, url: str) -> None:
    async def attempt(env: Mapping[str, str]) -> Mapping[str, str]:
        async with _signed_in(url, env):
            return env

    async with _signed_in(url, await guide.sign_in(attempt, HELP, _token_in)) as api:
        username = api.bot.username
        guide.say(f"The token works: the bot is @{username}.")
        if host := await _webhook_host(api):
            guide.say(f"The bot has a webhook at {host}, which gets its messages. Another program may depend on it.")
            if not guide.confirm("delete-webhook"):
                raise Misconfigured("the webhook stays. Pass --delete-webhook, or make another bot for channelkit")
            await api.bot.delete_webhook()
            guide.say("The webhook is deleted.")
        menu = [(each.name, each.help) for each in chat_commands() if each.help]
        for scope in (BotCommandScopeAllPrivateChats(), BotCommandScopeAllGroupChats()):
            await api.bot.set_my_commands(menu, scope)
    await guide.pair_owner(lambda code: f"https://t.me/{username}?start={code}")


async def examine(url: str, env: Mapping[str, str]) -> list[Finding]:
    try:
        async with _signed_in(url, env) as api:
            findings = [Finding("ok", f"Telegram accepts the token of @{api.bot.username}")]
            if host := await _webhook_host(api):
                findings.append(Finding("problem", f"a webhook at {host} gets the bot's messages", WEBHOOK_REMEDY))
            if not api.bot.can_read_all_group_messages:
                text = "privacy mode is on: in groups the bot gets only commands and replies (private chats work)"
                findings.append(Finding("warning", text, PRIVACY_REMEDY))
            return findings
    except ChannelError as failure:
        text, _, remedy = str(failure).partition(". ")
        return [Finding("problem", text, remedy)]


def _token_in(pasted: str) -> str:
    """People also paste the words around it, or a whole line of a `.env`."""
    return str(max(TOKEN_SHAPE.findall(pasted), key=len, default=pasted))


async def _webhook_host(api: Api) -> str:
    """Only the host: the rest of the address is often a secret."""
    url = (await api.bot.get_webhook_info()).url
    return url and (urlsplit(url).hostname or "an unknown address")
