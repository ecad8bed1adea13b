"""A `BareHub` for models that take thousands of steps."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis.stateful import RuleBasedStateMachine

from tests.support.bare_hub import BareHub


class HubMachine(RuleBasedStateMachine, BareHub):
    def __init__(self):
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        RuleBasedStateMachine.__init__(self)
        BareHub.__init__(self, Path(self.folder.name))

    def run(self, step):
        async def awaited():
            return await step()

        return self.runner.run(awaited())

    def change(self, change):
        return self.run(lambda: self.commit(change))

    def teardown(self):
        self.run(self.stop_hub)
        self.runner.close()
        self.folder.cleanup()
