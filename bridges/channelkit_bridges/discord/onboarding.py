"""The Discord steps of `channelkit setup` and `channelkit doctor`.

The bridge's `setup` and `check` methods call them. Their checks use only the REST API, because a gateway session would
use up one of the day's logins.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial

import discord

from channelkit import ChannelError, Finding, Guide
from channelkit_bridges.discord.api import DiscordApi
from channelkit_bridges.discord.settings import INTENT_REMEDY, PORTAL_URL, DiscordSettings, Json

PERMISSIONS = discord.Permissions(
    view_channel=True,
    read_message_history=True,
    send_messages=True,
    send_messages_in_threads=True,
    attach_files=True,
    add_reactions=True,
)
"""The permissions that the invite link always asks for."""
FEW_LOGINS = 200
"""`doctor` warns when fewer than this many of the day's gateway logins are left."""
INTRODUCTION = f"""\
1. Open {PORTAL_URL}, choose New Application, and go to its Bot page.
2. Turn on Message Content Intent, and save. Without it, Discord blanks most messages in servers.
3. Choose Reset Token, and copy the token.
"""


async def set_up(guide: Guide, settings: DiscordSettings) -> None:
    """Asks for the bot's token, prints the invite link, and pairs the owner."""
    me, application = await guide.sign_in(
        partial(_profile, settings), INTRODUCTION, lambda pasted: pasted.removeprefix("Bot ")
    )
    guide.say(f"The token belongs to the bot {me['username']}.")
    for finding in _application_problems(application):
        guide.say(f"Warning: {finding.text}. {finding.remedy}")
    guide.say("\nYou can write to a bot only if you share a server with it. Add it to one of yours:")
    guide.say(f"{_invite_link(application, settings)}\n")
    await guide.pair_owner()
    guide.say("To use it in a server's channel too: channelkit access discord group add CHANNEL_ID")


async def check(settings: DiscordSettings, env: Mapping[str, str]) -> list[Finding]:
    """Checks the token, the application's settings, the bot's servers and the day's remaining logins."""
    findings = []
    try:
        async with _logged_in(settings, env) as api:
            findings.append(Finding("ok", f"the token belongs to the bot {api.me['username']}"))
            application = await api.call("GET", "/oauth2/applications/@me")
            findings += _application_problems(application)
            if not await api.call("GET", "/users/@me/guilds", {"params": {"limit": 1}}):
                remedy = f"Add it to one of yours: {_invite_link(application, settings)}"
                findings.append(Finding("warning", "the bot is in no server, so nobody can write to it", remedy))
            logins = (await api.call("GET", "/gateway/bot"))["session_start_limit"]
            if logins["remaining"] < FEW_LOGINS:
                text = f"only {logins['remaining']} of today's {logins['total']:,} logins are left"
                remedy = "Stop any other program that uses this token: Discord resets it when none is left."
                findings.append(Finding("warning", text, remedy))
    except ChannelError as error:
        # This bridge's errors have the form "cause; remedy".
        cause, _, remedy = str(error).partition("; ")
        findings.append(Finding("problem", cause, _capitalized(remedy or "check the network and HTTPS_PROXY")))
    return findings


@contextlib.asynccontextmanager
async def _logged_in(settings: DiscordSettings, env: Mapping[str, str]) -> AsyncIterator[DiscordApi]:
    api = DiscordApi(settings, env)
    try:
        await api.log_in()
        yield api
    finally:
        await api.close()


async def _profile(settings: DiscordSettings, env: Mapping[str, str]) -> tuple[Json, Json]:
    """Returns the bot's user object and its application object, using the token in `env`."""
    async with _logged_in(settings, env) as api:
        return api.me, await api.call("GET", "/oauth2/applications/@me")


def _application_problems(application: Json) -> Iterator[Finding]:
    """Yields a finding for each setting in the developer portal that would keep the bridge from working."""
    intent = discord.ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True)
    if not application.get("flags", 0) & intent.value:
        yield Finding("problem", "Message Content Intent is turned off", _capitalized(INTENT_REMEDY))
    if application.get("interactions_endpoint_url"):
        remedy = f"Clear Interactions Endpoint URL on the application's General Information page at {PORTAL_URL}"
        yield Finding("problem", "button presses go to a web address, and never reach channelkit", remedy)


def _invite_link(application: Json, settings: DiscordSettings) -> str:
    """Returns the link that adds the bot to a server with the permissions that it needs."""
    wanted = PERMISSIONS | discord.Permissions(create_public_threads=settings.auto_thread)
    return f"https://discord.com/oauth2/authorize?client_id={application['id']}&scope=bot&permissions={wanted.value}"


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
