"""GitHub's REST API and its log host on loopback, for the real `gidgethub` to talk to."""

from channelkit.testing.github.repository import OWNER, Repository
from channelkit.testing.github.server import TOKEN, Exchange, FakeGitHub

__all__ = ["OWNER", "TOKEN", "Exchange", "FakeGitHub", "Repository"]
