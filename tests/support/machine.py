"""The core's parts with no sockets, for models that take thousands of steps."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

from hypothesis.stateful import RuleBasedStateMachine

from channelkit.config.config_file import ConfigFile
from channelkit.hub.wiring import Wiring
from channelkit.testing import Rig
from tests.support.chat import ChatBridge


class Client:
    bridges, enabled, relays, congested, process, problems = frozenset({"chat"}), True, True, False, (0, 0), ()

    def __init__(self, name, verdicts):
        self.send_verdict = lambda request_id, behavior: verdicts.append((name, request_id, behavior))

    def note_saved(self, saved):
        pass


class HubMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.rig, self.chat, self.verdicts = Rig(Path(self.folder.name)), ChatBridge(), []
        self.identities, self.sessions = {"api": "api", "docs": "docs"}, {}

    def run(self, step):
        async def awaited():
            return await step()

        return self.runner.run(awaited())

    def change(self, change):
        return self.run(lambda: self.parts.store.commit(change))

    async def start_hub(self):
        self.parts = Wiring(self.rig.home, ConfigFile(self.rig.home), self.rig.clock, {"chat": self.chat}, self.rig.env)
        self.parts.supervisor.request("chat", self.rig.env)
        for name in self.identities:
            await self.parts.store.commit(partial(self.connect, name))

    async def stop_hub(self):
        await self.parts.tasks.cancel()
        self.parts.store.close()

    def connect(self, name):
        session = self.sessions[name] = self.parts.sessions.open(self.identities[name], name, "/")
        self.parts.sessions.connect(session, [Client(name, self.verdicts)])

    def teardown(self):
        self.run(self.stop_hub)
        self.runner.close()
        self.folder.cleanup()
