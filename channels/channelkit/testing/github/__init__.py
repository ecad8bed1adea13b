"""A fake GitHub for tests, which serves the REST API and the host of job logs on loopback.

The github bridge talks to it through the real `gidgethub` library. A test enters a `FakeGitHub`, adds a repository, and
then starts workflow runs and writes comments in that repository.
"""

from channelkit.testing.github.repository import OWNER, FakeRepository
from channelkit.testing.github.server import TOKEN, Exchange, FakeGitHub

__all__ = ["OWNER", "TOKEN", "Exchange", "FakeGitHub", "FakeRepository"]
