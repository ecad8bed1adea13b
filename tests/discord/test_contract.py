import pytest

from channelkit.testing.contract import BridgeContract, Platform
from tests.discord.people import OWNER, STRANGER


class Discord(Platform):
    bridge = "discord"
    sender = OWNER
    stranger = STRANGER

    def __init__(self, fake, room):
        self.fake, self.room = fake, room
        self.secrets = (fake.token,)

    async def deliver(self, sender, text):
        return self.fake.say(sender, text)

    async def deliver_quote(self, author, quoted, text):
        first = self.fake.say(author, quoted, self.room)
        self.fake.say(OWNER, f"<@{self.fake.bot['id']}> {text}", self.room, reply_to=first["id"])

    async def repeat(self, delivery):
        self.fake.repeat(delivery)

    def confirmed(self, delivery):
        return False

    async def is_connected(self):
        return bool(self.fake.gateway.sockets)

    async def received(self):
        return self.fake.texts(self.fake.direct(OWNER))

    def fail_next_send(self, failure):
        self.fake.faults.refuse(*{"temporary": (500, 0), "permanent": (403, 50007)}[failure], f"no {self.fake.token}")


class TestDiscord(BridgeContract):
    @pytest.fixture
    def platform(self, fake, room):
        return Discord(fake, room)
