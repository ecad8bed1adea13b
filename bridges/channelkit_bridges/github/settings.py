"""The `[github]` table."""

import re
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from channelkit import Settings
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.handling import HandlingSettings

TOKEN = "GITHUB_TOKEN"
ACTIONS = "actions"
"""The sender of alerts. A user's ID is a number, so it is nobody's."""
NO_REPOS = "github.repos names no repository; run `channelkit setup github`"
REPO = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)


def checked_repos(repos: tuple[str, ...]) -> tuple[str, ...]:
    """Without repeats. GitHub ignores case."""
    if not all(map(REPO.fullmatch, repos)):
        raise ValueError('write each repository as OWNER/NAME, such as "acme/api"')
    first: dict[str, str] = {}
    for repo in repos:
        first.setdefault(repo.lower(), repo)
    return tuple(first.values())


def checked_api_url(url: str) -> str:
    address = urlsplit(url)
    is_private = address.scheme == "https" or (address.scheme == "http" and is_loopback(address.hostname or ""))
    if not (is_private and address.hostname) or "@" in address.netloc:
        raise ValueError("the token is sent to the API, so its address must be https://HOST or https://HOST/api/v3")
    return url.rstrip("/")


class GitHubSettings(Settings, HandlingSettings):
    repos: tuple[str, ...] = ()
    poll_s: float = Field(60, ge=1, le=86400)
    trigger: str = Field("@claude", pattern=r"^(\S(.*\S)?)?$")
    """Empty: comments are not read."""
    comment: bool = False
    api_url: str = "https://api.github.com"
    branches: tuple[str, ...] = ()
    """Names or shell patterns. Empty: every branch."""
    forks: bool = False

    _repos = field_validator("repos")(checked_repos)
    _api_url = field_validator("api_url")(checked_api_url)

    def watches(self, branch: str) -> bool:
        return not self.branches or any(fnmatchcase(branch, pattern) for pattern in self.branches)

    @field_validator("approvers")
    @classmethod
    def _has_none(cls, approvers: tuple[str, ...]) -> tuple[str, ...]:
        if approvers:
            raise ValueError("nobody can approve on GitHub, where others read; remove it, and approve in a chat")
        return approvers

    @field_validator("reply_to")
    @classmethod
    def _is_elsewhere(cls, chat_id: str) -> str:
        if chat_id.startswith("github:"):
            raise ValueError('name a private chat on another bridge, such as "telegram:111"')
        return chat_id
