import pytest

from channelkit.testing.contract import BridgeContract, Platform
from channelkit.testing.github import TOKEN


class Issues(Platform):
    bridge, sender, stranger = "github", "1", "9"
    secrets = (TOKEN,)
    two_way = approves = False  # It publishes, which test_posting.py covers.
    repeats = False  # Every poll lists it again by itself.

    def __init__(self, repo):
        self.repo = repo

    async def deliver(self, sender, text):
        return self.repo.comment(self.repo.open(), int(sender), f"@claude {text}")

    async def deliver_quote(self, author, quoted, text):
        self.repo.comment(self.repo.open(int(author), quoted), 1, f"@claude {text}")


class TestGitHub(BridgeContract):
    @pytest.fixture
    def platform(self, repo):
        return Issues(repo)
