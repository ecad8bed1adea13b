"""The `[github]` table of config.toml, and the constants that the github bridge's modules share.

docs/reference/github.md describes each key.
"""

import re
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from channelkit import Settings
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.handling import HandlingSettings

TOKEN_VARIABLE = "GITHUB_TOKEN"
ALERT_SENDER = "actions"
"""The sender of alerts about workflow runs. It cannot be mistaken for a user, whose ID is a number."""
NO_REPOS_MESSAGE = "github.repos names no repository; run `channelkit setup github`"
REPO_NAME = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)
"""Matches `OWNER/NAME`. The name cannot be `.` or `..`, because it goes into the path of a URL."""


def checked_repos(repos: tuple[str, ...]) -> tuple[str, ...]:
    """Validates the names and drops repeats, ignoring case as GitHub does. The first spelling of each is kept."""
    if not all(map(REPO_NAME.fullmatch, repos)):
        raise ValueError('write each repository as OWNER/NAME, such as "acme/api"')
    by_lower_case: dict[str, str] = {}
    for repo in repos:
        by_lower_case.setdefault(repo.lower(), repo)
    return tuple(by_lower_case.values())


def checked_api_url(url: str) -> str:
    """Returns the URL without a final slash. Raises `ValueError` unless it is safe to send the token there."""
    address = urlsplit(url)
    is_private = address.scheme == "https" or (address.scheme == "http" and is_loopback(address.hostname or ""))
    if not (is_private and address.hostname) or "@" in address.netloc:
        raise ValueError("the token is sent to the API, so its address must be https://HOST or https://HOST/api/v3")
    return url.rstrip("/")


class GitHubSettings(Settings, HandlingSettings):
    """Says what the bridge watches on GitHub, and whether Claude may post there."""

    repos: tuple[str, ...] = ()
    poll_s: float = Field(60, ge=1, le=86400)
    trigger: str = Field("@claude", pattern=r"^(\S(.*\S)?)?$")
    """What a comment must contain for Claude to get it. If this is empty, comments are not read."""
    comment: bool = False
    """Whether Claude may post replies, each of which an approver must allow."""
    api_url: str = "https://api.github.com"
    branches: tuple[str, ...] = ()
    """The branches whose runs count, as names or shell patterns. If there are none, every branch counts."""
    forks: bool = False
    """Whether runs of code from forks count."""

    _repos = field_validator("repos")(checked_repos)
    _api_url = field_validator("api_url")(checked_api_url)

    def watches(self, branch: str) -> bool:
        return not self.branches or any(fnmatchcase(branch, pattern) for pattern in self.branches)

    @field_validator("approvers")
    @classmethod
    def _refuse_approvers(cls, approvers: tuple[str, ...]) -> tuple[str, ...]:
        if approvers:
            raise ValueError(
                "nobody can approve on GitHub, which others can read; remove this key, and approve in a chat"
            )
        return approvers

    @field_validator("reply_to")
    @classmethod
    def _refuse_github_chat(cls, chat_id: str) -> str:
        if chat_id.startswith("github:"):
            raise ValueError('name a private chat on another bridge, such as "telegram:111"')
        return chat_id
