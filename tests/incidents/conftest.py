import json
import time

import pytest

from channelkit.testing import until
from tests.support.steps import settle
from tests.webhook.routes import Routes


class OnCall:
    """A hub with the routes `alertmanager` and `github`, whose answers go to chat 1. Users 1 and 3 are approvers."""

    def __init__(self, rig, chat, webhook):
        self.rig, self.chat, self.routes = rig, chat, Routes(rig, webhook)
        self.deliveries = 0
        rig.configure(bridges={"chat": {"approvers": ["1", "3"]}})
        rig.write_access("chat", allowFrom=["1", "2", "3"], groups={"room": {"requireMention": False}})

    async def start(self, **keys):
        keys = {name: value for name, value in ({"reply_to": "chat:1"} | keys).items() if value is not None}
        await self.routes.start(alertmanager=keys, github=keys)

    async def session(self, **options):
        self.host = await self.rig.session("webhook", "chat", hooks=True, transcript=False, **options)
        return self.host

    async def post(self, body):
        """Returns the status that the sender is given, such as "accepted"."""
        is_a_run = "workflow_run" in body
        self.deliveries += 1
        route, event = ("github", "workflow_run") if is_a_run else ("alertmanager", "")
        return (await self.routes.post(route, body, event, delivery=str(self.deliveries)))[1]

    async def answer(self, text="I restarted it."):
        """Has Claude take the next event, and end its turn with this text."""
        event = await self.host.next_event()
        await self.host.call("inbox")
        await self.host.hook("Stop", last_assistant_message=text)
        await until(lambda: all(each.state != "seen" or each.outcome for each in self.rig.events()))
        await self.settle()
        return event

    async def answered(self, body, **keys):
        """Starts everything, and has Claude answer this alert. Returns the card's ID."""
        await self.start(**keys)
        await self.session()
        await self.post(body)
        await self.answer()
        return (await self.chat.shown("I restarted it."))[0]

    async def settle(self, seconds=1):
        await self.rig.clock.advance(seconds)
        await settle(self.rig)

    async def restart(self):
        await self.rig.stop()
        await self.rig.start("chat", "webhook")

    async def listed(self, *options):
        done = await self.rig.cli("incidents", "--json", *options)
        assert done.code == 0, done.err
        return json.loads(done.out)

    async def states(self):
        return [each["state"] for each in await self.listed("--all")]

    async def command(self, text, sender="1", **fields):
        """Sends a chat command, and returns its answer."""
        before = len(self.chat.sent)
        await self.chat.say(text, sender, **fields)
        await self.settle()
        here = fields["room"].id if "room" in fields else sender
        return next(each.text for each in self.chat.sent[before:] if each.chat == here)

    def messages(self, chat="1"):
        return [each for each in self.chat.sent if each.chat == chat]

    def headings(self, chat="1"):
        return [each.text.partition("\n")[0] for each in self.messages(chat)]


@pytest.fixture
def on_call(rig, chat, webhook):
    return OnCall(rig, chat, webhook)


@pytest.fixture
def zone(rig, monkeypatch):
    """Sets the time zone of this process, and of the commands that the rig runs."""

    def set_zone(name):
        rig.env["TZ"] = name
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.delenv("TZ", raising=False)
    time.tzset()
