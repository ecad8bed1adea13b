"""The core's parts with no sockets and no background loops, for tests that take each step themselves."""

from functools import partial

from channelkit.config.config_file import ConfigFile
from channelkit.hub.wiring import Wiring
from channelkit.testing import FakeChat, Rig


class Client:
    bridges, enabled, relays, congested, process, problems = frozenset({"chat"}), True, True, False, (0, 0), ()

    def __init__(self, name, verdicts, **unlike_the_rest):
        self.send_verdict = lambda request_id, behavior: verdicts.append((name, request_id, behavior))
        self.saves = []
        vars(self).update(unlike_the_rest)

    def note_saved(self, saved):
        self.saves.append(saved)


class BareHub:
    def __init__(self, folder):
        self.rig, self.chat, self.verdicts = Rig(folder), FakeChat(), []
        self.identities, self.sessions = {"api": "api", "docs": "docs"}, {}

    def commit(self, change, *arguments, **keywords):
        return self.parts.store.commit(partial(change, *arguments, **keywords))

    async def send_notices(self):
        await self.parts.dispatcher.send_due()

    async def start_hub(self):
        self.parts = Wiring(self.rig.home, ConfigFile(self.rig.home), self.rig.clock, {"chat": self.chat}, self.rig.env)
        self.parts.supervisor.request("chat", self.rig.env)
        for name in self.identities:
            await self.commit(self.connect, name)

    async def stop_hub(self):
        await self.parts.background.cancel()
        self.parts.store.close()

    def connect(self, name):
        session = self.sessions[name] = self.parts.sessions.open(self.identities[name], name, "/")
        self.parts.sessions.connect(session, [Client(name, self.verdicts)])
