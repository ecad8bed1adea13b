import uuid

import pytest

from channelkit.testing.contract import BridgeContract, Platform
from tests.nats.servers import TOKENS

PASSWORD = "password-of-nats-0123456789"


class ThroughTheEdge(Platform):
    bridge = "nats"
    sender = "me"
    stranger = "a-token-that-nobody-has"
    secrets = (PASSWORD, *TOKENS.values())
    two_way = approves = False

    def __init__(self, edge, server, js):
        self.edge, self.server, self.js = edge, server, js
        self.acknowledged = set()

    async def note_answer(self, answer):
        if answer.data in (b"", b"+ACK"):
            self.acknowledged.add(int(answer.subject.split(".")[-4]))

    async def deliver(self, sender, text):
        await self.edge.post(text, sender, key=str(uuid.uuid4()))
        return (await self.js.stream_info("channelkit")).state.last_seq

    async def repeat(self, delivery):
        # Without its Nats-Msg-Id, so that the stream lets it by and the hub must recognise it.
        stored = await self.js.get_msg("channelkit", delivery)
        await self.js.publish(stored.subject, stored.data)

    def confirmed(self, delivery):
        assert self.acknowledged, "acknowledgements are not being overheard"
        return delivery in self.acknowledged

    async def is_connected(self):
        return "channelkit hub" in await self.server.connections(self.edge.http)


class TestNats(BridgeContract):
    @pytest.fixture
    async def platform(self, rig, server, idle_edge):
        login = {"user": "team", "password": PASSWORD}
        server.config = f'authorization {{ user: team, password: "{PASSWORD}" }}'
        for each in (rig, idle_edge.rig):
            each.configure(nats=login)
        await server.start()
        await idle_edge.start()
        async with server.jetstream(**login) as js:
            platform = ThroughTheEdge(idle_edge, server, js)
            await js._nc.subscribe("$JS.ACK.>", cb=platform.note_answer)
            yield platform
