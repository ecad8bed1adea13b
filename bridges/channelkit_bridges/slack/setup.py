"""`channelkit setup slack`, and the bridge's part of `doctor`."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote

from channelkit import ChannelError, Finding, Guide
from channelkit_bridges.slack.app import MANIFEST, Bot, require_sdk
from channelkit_bridges.slack.chats import is_user

if TYPE_CHECKING:
    from channelkit_bridges.slack import SlackBridge

_ADD_SCOPES = "Add them under OAuth & Permissions in the app's settings, and reinstall the app."
_STEPS = """\
1. Create the Slack app. Paste this manifest at https://api.slack.com/apps (Create New App, From a manifest):

{manifest}

   Or open this link, which fills it in:

https://api.slack.com/apps?new_app=1&manifest_json={quoted}

2. Under Install App, install it to your workspace, and copy the Bot User OAuth Token.
3. Under Basic Information, App-Level Tokens, generate a token with the scope connections:write.
"""


async def set_up(bridge: "SlackBridge", guide: Guide) -> None:
    quoted = quote(json.dumps(MANIFEST, separators=(",", ":")), safe="")
    steps = _STEPS.format(manifest=json.dumps(MANIFEST, indent=2), quoted=quoted)
    bot = await guide.sign_in(lambda env: _log_in(bridge, env), steps)
    guide.say(f"Connected as {bot}.")
    if bot.missing_scopes:
        guide.say(f"Warning: {_lacking(bot)}. {_ADD_SCOPES}")
    await guide.pair_owner()
    guide.say("To use it in a channel, /invite the app there, then run: channelkit access slack group add CHANNEL_ID")


async def findings(bridge: "SlackBridge") -> list[Finding]:
    try:
        require_sdk()
        bot = await _log_in(bridge, bridge.env)
    except ChannelError as error:
        return [Finding("problem", str(error))]
    found = [Finding("ok", f"Slack accepts both tokens: {bot}")]
    if bot.missing_scopes:
        found.append(Finding("problem", _lacking(bot), _ADD_SCOPES))
    remedy = "Use the ID from Copy member ID in their Slack profile, such as U0123ABC."
    unknown = [name for name in bridge.settings.approvers if not is_user(name)]
    return found + [Finding("problem", f"the approver {name} is not a Slack member ID", remedy) for name in unknown]


async def _log_in(bridge: "SlackBridge", env: Mapping[str, str]) -> Bot:
    """Tries both tokens. It opens no socket, which would take messages away from a running bridge."""
    from channelkit_bridges.slack.api import Api

    api = Api(bridge.settings.api_url, env)
    try:
        bot = await api.identify()
        await api.socket_url()
        return bot
    finally:
        await api.close()


def _lacking(bot: Bot) -> str:
    return f"the Slack app lacks the scopes {', '.join(bot.missing_scopes)}"
