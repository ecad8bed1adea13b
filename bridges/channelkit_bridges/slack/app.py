"""The Slack app that the bridge logs in as: its manifest, tokens and settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pydantic import Field

from channelkit import Misconfigured, Settings

BOT_TOKEN = "SLACK_BOT_TOKEN"
APP_TOKEN = "SLACK_APP_TOKEN"
# Our own limit, in both directions.
LARGEST_FILE_BYTES = 100 * 1024 * 1024
TOO_LARGE = f"the file is larger than {LARGEST_FILE_BYTES // 2**20} MiB"
NOT_STORED = "the file is not stored in Slack"

Json = dict[str, Any]
"""One of Slack's objects, as it is sent."""

_PREFIXES = {BOT_TOKEN: "xoxb-", APP_TOKEN: "xapp-"}
_KINDS = ("channels", "groups", "im", "mpim")
SCOPES = (
    *("app_mentions:read", "chat:write", "files:read", "files:write", "im:read", "im:write"),
    *("reactions:read", "reactions:write", "users:read", *(f"{kind}:history" for kind in _KINDS)),
)
MANIFEST = {
    "display_information": {"name": "Claude Code", "description": "Chat with a Claude Code session."},
    "features": {
        "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        "bot_user": {"display_name": "claude-code", "always_online": True},
    },
    "oauth_config": {"scopes": {"bot": SCOPES}},
    "settings": {
        "event_subscriptions": {
            "bot_events": ("app_mention", "reaction_added", *(f"message.{kind}" for kind in _KINDS))
        },
        "interactivity": {"is_enabled": True},
        "socket_mode_enabled": True,
        "token_rotation_enabled": False,
    },
}


class SlackSettings(Settings):
    api_url: str = Field("https://slack.com/api/", pattern=r"^https?://[^\s/]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Bot:
    """Who the bot token belongs to."""

    user_id: str
    bot_id: str
    name: str
    team_id: str
    team: str
    in_enterprise: bool
    missing_scopes: tuple[str, ...]

    def __str__(self) -> str:
        return f"@{self.name} in {self.team}"


def require_sdk() -> None:
    try:
        import_module("slack_sdk")
    except ImportError:
        raise Misconfigured(
            'the slack bridge needs the slack extra: in your clone of channelkit, run pip install ".[slack]" '
            '(with pipx: pipx install --force ".[slack]")'
        ) from None


def token(variable: str, env: Mapping[str, str]) -> str:
    if not (value := env.get(variable, "").strip()):
        raise Misconfigured(f"{variable} is not set; run `channelkit setup slack`")
    prefix = _PREFIXES[variable]
    # With a user token (xoxp-) the bridge would post as a person, and could answer prompts in their name.
    if not (value.startswith(prefix) and value.isascii() and value.isprintable() and " " not in value):
        raise Misconfigured(f"{variable} must be one word that starts with {prefix}; run `channelkit setup slack`")
    return value
