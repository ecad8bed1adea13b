"""Tasks with real git and real worker processes, in which tests/support/scripted_worker.py stands in for Claude."""

import itertools
import json

import pytest

from channelkit import Message, Room
from channelkit.testing import until
from channelkit.workers import conditions, process, sandbox
from tests.support import scripted_worker
from tests.support.alerts import run
from tests.support.origin import BROKEN, Origin
from tests.support.workplace import Workplace
from tests.webhook.routes import Routes

PATIENCE_S = 60
CHECK = "grep -q 'a + b' shop.py"
FIX = "run: sed -i 's/a - b/a + b/' shop.py\ncheck:\nsay: Add, do not subtract"


class Night:
    """The project api, in `fix` mode. User 1 approves, and user 2 and the group `room` may chat."""

    def __init__(self, rig, chat, webhook):
        self.rig, self.chat, self.routes = rig, chat, Routes(rig, webhook)
        self.origin = Origin(rig.project)
        self.place = Workplace(rig)
        self.place.list(mode="fix", check=CHECK)
        self.go = rig.project.parent / "go"
        """Tasks that have the step `self.wait` go on once this file exists."""
        self.wait = f"wait: {self.go}"
        self._numbers = itertools.count(1)
        rig.write_access("chat", allowFrom=["1", "2"], groups={"room": {"requireMention": False}})

    async def listed(self, **keys):
        """Changes the project's settings, and waits until the hub knows the project."""
        self.place.list(**keys)
        await self.rig.clock.advance(2)
        await until(lambda: self.rig.status()["projects"])

    async def alert(self, steps, sender="1", **fields):
        fields["meta"] = {"repo": "acme/api"} | fields.get("meta", {})
        fields.setdefault("answer_in", "chat:1")
        return await self.chat.core.receive(Message(f"The build failed\n{steps}", sender, **fields))

    async def review(self, steps=FIX, branch="feature", files=None):
        """A branch fails, and a task changes it. Returns the review's card."""
        sha = self.origin.push(branch, files or {"shop.py": BROKEN})
        await self.alert(steps, meta={"branch": branch, "sha": sha})
        return await self.card()

    async def ci(self, conclusion, branch, sha, **keys):
        """GitHub reports a run."""
        number = next(self._numbers)
        body = run(number, conclusion, head_branch=branch, head_sha=sha, **keys)
        body["repository"]["full_name"] = body["workflow_run"]["head_repository"]["full_name"] = "acme/api"
        await self.routes.post("github", body, "workflow_run", delivery=str(number))

    async def in_topic(self, topic, text, sender="1", **fields):
        return await self.chat.say(text, sender, chat=f"room/{topic}", room=Room("room"), **fields)

    def prompts(self):
        return [each for each in self.chat.open_cards() if each.kind == "prompt"]

    async def card(self, other_than=None):
        def others():
            return [each for each in self.prompts() if not other_than or each.buttons != other_than.buttons]

        return (await until(others, PATIENCE_S))[-1]

    async def press(self, card, label, **fields):
        return await self.chat.tap(next(each for each in card.buttons if label in each.label), **fields)

    async def reply_to(self, message, text, sender="1"):
        return await self.chat.say(text, sender, reply_to=f"m{self.chat.sent.index(message)}")

    async def told(self, text, chat="1"):
        return (await until(lambda: [each for each in self.chat.texts(chat) if text in each], PATIENCE_S))[-1]

    async def states(self, **states):
        await until(lambda: self.place.states() == states, PATIENCE_S)

    async def heard(self, task_id, count=1, what="prompt"):
        await until(lambda: len(self.place.heard(task_id, what)) >= count, PATIENCE_S)
        return self.place.heard(task_id, what)

    async def outcomes(self, *outcomes):
        await until(lambda: [each.outcome for each in self.rig.events()] == list(outcomes), PATIENCE_S)

    async def workers_gone(self):
        await until(lambda: not self.rig.status()["sessions"] and not self.place.processes(), PATIENCE_S)

    async def let_workers_leave(self):
        await self.rig.clock.advance(1000)
        await self.workers_gone()

    async def restart(self):
        await self.rig.stop()
        await self.rig.start("chat")

    async def cli_json(self, *arguments):
        return json.loads((await self.rig.cli(*arguments, "--json")).out)


@pytest.fixture
async def night(rig, chat, webhook, monkeypatch):
    async def has_a_sandbox(_env):
        pass

    monkeypatch.setattr(conditions, "has_extra", lambda: True)
    monkeypatch.setattr(sandbox, "check_machine", has_a_sandbox)
    monkeypatch.setattr(process, "COMMAND", scripted_worker.COMMAND)
    night = Night(rig, chat, webhook)
    await night.listed()
    return night
