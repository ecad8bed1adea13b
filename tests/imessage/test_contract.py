import pytest

from channelkit.testing.contract import BridgeContract, Platform
from channelkit.testing.imessage import OWNER

FRIEND = "+15550100001"


class Mac(Platform):
    bridge = "imessage"
    sender = OWNER
    stranger = "+15550109999"

    def __init__(self, mac):
        self.mac = mac
        self.echoed = 0
        self.team = mac.chat(FRIEND, self.stranger, name="team")

    async def deliver(self, sender, text):
        return self.mac.to_self(text) if sender == OWNER else self.mac.say(sender, text)

    async def deliver_quote(self, author, quoted, text):
        first = self.mac.say(author, quoted, self.team, is_from_me=author == OWNER)
        self.mac.say(FRIEND, text, self.team, thread_originator_guid=first)

    async def repeat(self, delivery):
        """As when Messages rebuilds its table: the same GUID, in a new row."""
        db = self.mac.db
        [(new,)] = db.execute("SELECT max(ROWID) + 1 FROM message")
        [(old,)] = db.execute("SELECT ROWID FROM message WHERE guid = ?", [delivery])
        with db:
            db.execute("UPDATE message SET ROWID = ? WHERE ROWID = ?", (new, old))
            db.execute("UPDATE chat_message_join SET message_id = ? WHERE message_id = ?", (new, old))

    def confirmed(self, delivery):
        return False

    async def is_connected(self):
        return False

    async def received(self):
        sent = self.mac.sent(OWNER)
        for text in sent[self.echoed :]:
            self.mac.to_self(text)
        self.echoed = len(sent)
        return sent

    def fail_next_send(self, failure):
        self.mac.fail_next_send(-600 if failure == "temporary" else -10000)


class TestIMessage(BridgeContract):
    @pytest.fixture
    def platform(self, rig, mac):
        platform = Mac(mac)
        rig.write_access("imessage", allowFrom=[FRIEND], groups={platform.team: {"requireMention": False}})
        return platform
