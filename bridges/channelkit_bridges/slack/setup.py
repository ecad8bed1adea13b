"""Holds the steps of `channelkit setup slack`, and the bridge's checks for `channelkit doctor`.

Both run outside the hub, and `SlackBridge` imports this module only for them.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote

from channelkit import ChannelError, Finding, Guide
from channelkit_bridges.slack.addresses import is_user
from channelkit_bridges.slack.app import MANIFEST, SlackBot, require_sdk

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
    """Explains how to create the app, gets two working tokens, warns of missing scopes, and pairs the owner."""
    quoted = quote(json.dumps(MANIFEST, separators=(",", ":")), safe="")
    steps = _STEPS.format(manifest=json.dumps(MANIFEST, indent=2), quoted=quoted)
    bot = await guide.sign_in(lambda env: _log_in(bridge, env), steps)
    guide.say(f"Connected as {bot}.")
    if bot.missing_scopes:
        guide.say(f"Warning: {_missing_scopes_text(bot)}. {_ADD_SCOPES}")
    await guide.pair_owner()
    guide.say("To use it in a channel, /invite the app there, then run: channelkit access slack group add CHANNEL_ID")


async def findings(bridge: "SlackBridge") -> list[Finding]:
    """Checks that Slack accepts both tokens, that the app has every scope, and that each approver is a member ID."""
    try:
        require_sdk()
        bot = await _log_in(bridge, bridge.env)
    except ChannelError as error:
        return [Finding("problem", str(error))]
    found = [Finding("ok", f"Slack accepts both tokens: {bot}")]
    if bot.missing_scopes:
        found.append(Finding("problem", _missing_scopes_text(bot), _ADD_SCOPES))
    remedy = "Use the ID from Copy member ID in their Slack profile, such as U0123ABC."
    unknown = [name for name in bridge.settings.approvers if not is_user(name)]
    return found + [Finding("problem", f"the approver {name} is not a Slack member ID", remedy) for name in unknown]


async def _log_in(bridge: "SlackBridge", env: Mapping[str, str]) -> SlackBot:
    """Tries both tokens, and returns the bot. It opens no socket, which would take messages from a running bridge."""
    from channelkit_bridges.slack.api import SlackApi

    api = SlackApi(bridge.settings.api_url, env)
    try:
        bot = await api.identify()
        await api.socket_url()
        return bot
    finally:
        await api.close()


def _missing_scopes_text(bot: SlackBot) -> str:
    return f"the Slack app lacks the scopes {', '.join(bot.missing_scopes)}"
