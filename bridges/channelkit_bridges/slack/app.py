"""Describes the Slack app that the bridge logs in as: its manifest, scopes, tokens and settings.

The other modules of the bridge share these definitions. Nothing here needs `slack_sdk` to be installed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pydantic import Field

from channelkit import Misconfigured, Settings

BOT_TOKEN_VARIABLE = "SLACK_BOT_TOKEN"
APP_TOKEN_VARIABLE = "SLACK_APP_TOKEN"
# This limit is channelkit's own, and applies to both uploads and downloads.
LARGEST_FILE_BYTES = 100 * 1024 * 1024
TOO_LARGE = f"the file is larger than {LARGEST_FILE_BYTES // 2**20} MiB"
NOT_STORED = "the file is not stored in Slack"

Json = dict[str, Any]
"""One of Slack's objects, as plain JSON."""

_PREFIXES = {BOT_TOKEN_VARIABLE: "xoxb-", APP_TOKEN_VARIABLE: "xapp-"}
# These are Slack's names for public channels, private channels, direct messages and group direct messages.
_CONVERSATION_KINDS = ("channels", "groups", "im", "mpim")
SCOPES = (
    *("app_mentions:read", "chat:write", "files:read", "files:write", "im:read", "im:write"),
    *("reactions:read", "reactions:write", "users:read", *(f"{kind}:history" for kind in _CONVERSATION_KINDS)),
)
# `channelkit setup slack` prints this manifest, from which the user creates the app.
MANIFEST = {
    "display_information": {"name": "Claude Code", "description": "Chat with a Claude Code session."},
    "features": {
        "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        "bot_user": {"display_name": "claude-code", "always_online": True},
    },
    "oauth_config": {"scopes": {"bot": SCOPES}},
    "settings": {
        "event_subscriptions": {
            "bot_events": ("app_mention", "reaction_added", *(f"message.{kind}" for kind in _CONVERSATION_KINDS))
        },
        "interactivity": {"is_enabled": True},
        "socket_mode_enabled": True,
        "token_rotation_enabled": False,
    },
}


class SlackSettings(Settings):
    """The keys of the `[slack]` table in config.toml, beside those that every bridge has."""

    api_url: str = Field("https://slack.com/api/", pattern=r"^https?://[^\s/]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class SlackBot:
    """The bot that the bot token belongs to, as Slack's `auth.test` describes it. Slack calls a workspace a team."""

    user_id: str
    bot_id: str
    name: str
    team_id: str
    team: str
    in_enterprise: bool
    missing_scopes: tuple[str, ...]
    """The scopes that the bridge needs and the token lacks."""

    def __str__(self) -> str:
        return f"@{self.name} in {self.team}"


def require_sdk() -> None:
    """Raises `Misconfigured`, with the command that installs it, if `slack_sdk` is missing."""
    try:
        import_module("slack_sdk")
    except ImportError:
        raise Misconfigured(
            'the slack bridge needs the slack extra: in your clone of channelkit, run pip install ".[slack]" '
            '(with pipx: pipx install --force ".[slack]")'
        ) from None


def token_from(variable: str, env: Mapping[str, str]) -> str:
    """Returns the token in an environment variable. Raises `Misconfigured` if it is missing or of the wrong kind."""
    value = env.get(variable, "").strip()
    if not value:
        raise Misconfigured(f"{variable} is not set; run `channelkit setup slack`")
    prefix = _PREFIXES[variable]
    # The prefix matters. With a user token (xoxp-), the bridge would post as a person, and could answer prompts in
    # their name.
    if not (value.startswith(prefix) and value.isascii() and value.isprintable() and " " not in value):
        raise Misconfigured(f"{variable} must be one word that starts with {prefix}; run `channelkit setup slack`")
    return value
