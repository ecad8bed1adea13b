"""The contract suite, with real clients in encrypted rooms."""

import secrets

import pytest

from channelkit.testing import until
from channelkit.testing.contract import BridgeContract, Platform
from tests.matrix.people import checked, reply_to


class Matrix(Platform):
    bridge = "matrix"

    def __init__(self, rig, proxy, bot, alice, mallory):
        self.sender, self.stranger, self.secrets = alice.id, mallory.id, [bot["access_token"]]
        self._rig, self._proxy, self._alice, self._mallory = rig, proxy, alice, mallory
        self._people = {alice.id: alice, mallory.id: mallory}
        self._chats = {}

    async def _chat_of(self, person):
        if person.id not in self._chats:
            # The bot joins only for someone who is admitted, so the stranger is admitted for that long.
            self._rig.write_access("matrix", allowFrom=[self.sender, person.id])
            self._chats[person.id] = await person.open_chat()
            self._rig.write_access("matrix", allowFrom=[self.sender])
        return self._chats[person.id]

    async def deliver(self, sender, text):
        person = self._people[sender]
        return await person.say(await self._chat_of(person), text)

    async def repeat(self, delivery):
        self._proxy.repeats_history = True
        reads = self._reads()
        topic = {"topic": secrets.token_hex(4)}
        checked(await self._alice.client.room_put_state(self._chats[self.sender], "m.room.topic", topic))
        await until(lambda: self._reads() > reads)

    def _reads(self):
        return sum(path.endswith("/messages") for path in self._proxy.paths)

    async def deliver_quote(self, author, quoted, text):
        if "group" not in self._chats:
            self._chats["group"] = await self._alice.open_chat(self._mallory)
            groups = {self._chats["group"]: {"requireMention": True}}
            self._rig.write_access("matrix", allowFrom=[self.sender], groups=groups)
        group = self._chats["group"]
        earlier = await self._people[author].say(group, quoted)
        mention = {"m.mentions": {"user_ids": [self._alice.bot_id]}}
        await self._alice.say(group, f"> <{author}> {quoted}\n\n{text}", reply_to(earlier) | mention)

    async def is_connected(self):
        return self._proxy.open_syncs > 0

    async def received(self):
        return await self._alice.texts()

    def fail_next_send(self, failure):
        self._proxy.fail_next("/send/", 502 if failure == "temporary" else 403)


class TestMatrix(BridgeContract):
    @pytest.fixture
    def platform(self, rig, proxy, bot, alice, mallory):
        return Matrix(rig, proxy, bot, alice, mallory)
