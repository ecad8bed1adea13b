import pytest

from channelkit.testing.contract import BridgeContract, Platform
from channelkit.testing.slack import APP_TOKEN, BOT_TOKEN


class Workspace(Platform):
    bridge = "slack"
    sender = "U1"
    stranger = "U9"
    secrets = (BOT_TOKEN, APP_TOKEN)

    def __init__(self, slack):
        self.slack = slack

    async def deliver(self, sender, text):
        return self.slack.say(sender, text)

    async def deliver_quote(self, author, quoted, text):
        self.slack.mention(self.sender, text, thread_ts=self.slack.say(author, quoted, "C1")["ts"])

    async def repeat(self, delivery):
        self.slack.emit(delivery)

    def confirmed(self, delivery):
        return self.slack.confirmed(delivery)

    async def is_connected(self):
        return bool(self.slack.sockets)

    async def received(self):
        return self.slack.texts("D1")

    def fail_next_send(self, failure):
        self.slack.fail("chat.postMessage", f"no_luck {BOT_TOKEN}", status=500 if failure == "temporary" else 200)


class TestSlack(BridgeContract):
    @pytest.fixture
    def platform(self, slack):
        return Workspace(slack)
