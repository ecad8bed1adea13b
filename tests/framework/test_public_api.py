"""The surface that programs are written against."""

import pytest
from pydantic import BaseModel

import channelkit
from channelkit import Bridge, Misconfigured, Rejected, Secret, Settings, Tool

RELEASED = """
    Attachment BadFormatting Bridge Button ChannelError Core Event Finding Guide Limits Message Misconfigured Outgoing
    Prompt Question Rate Receipt Rejected Retry Room Secret Settings Span Table Tap Tool Unavailable
    explain load_bridge proxy_for run
"""


@pytest.mark.parametrize("name", sorted({*RELEASED.split(), *channelkit.__all__}))
def test_each_public_name_loads(name):
    assert getattr(channelkit, name) is not None


class Lookup(BaseModel):
    ticket: int


class TicketSettings(Settings):
    key: Secret


class TicketsBridge(Bridge):
    instructions = "tickets from the help desk."
    settings: TicketSettings

    def tools(self):
        return [Tool("ticket", "Read a ticket.", Lookup, self.read), Tool("inbox", "Clashes.", Lookup, self.read)]

    async def read(self, given):
        if given.ticket == 404:
            raise Rejected(f"no such ticket at /tickets?key={self.settings.key.get_secret_value()}")
        return f"ticket {given.ticket}"


async def test_a_bridge_adds_tools_instructions_and_secret_settings(rig):
    rig.env["DESK_KEY"] = "a-secret-of-the-desk"
    rig.configure(bridges={"tickets": {"key_env": "DESK_KEY"}})
    await rig.start(rig.add(TicketsBridge()))
    host = await rig.session("tickets")
    assert "tickets: tickets from the help desk." in host.initialized["instructions"]
    assert list(await host.tools()) == ["inbox", "ticket", "tickets_inbox"]
    assert (await host.call("ticket", ticket=7)).text == "ticket 7"
    assert "ticket: " in (await host.call("ticket", ticket="seven")).text
    assert (await host.call("ticket", ticket=404)).text == "ticket failed: no such ticket at /tickets?key=[secret]"


class FlakyBridge(Bridge):
    def __init__(self, errors):
        self.errors, self.runs, self.closes = errors, 0, 0

    async def run(self):
        self.runs += 1
        if self.errors:
            raise self.errors.pop(0)

    async def close(self):
        self.closes += 1


async def test_a_failed_bridge_restarts_unless_only_the_user_can_mend_it(rig, chat):
    flaky = FlakyBridge([ValueError("a bug"), SystemExit(1), Misconfigured("bad token; run setup")])
    await rig.start(rig.add(flaky))
    await rig.skip_until(lambda: rig.bridge_status("flaky")["detail"] == "bad token; run setup")
    await rig.clock.advance(600)
    assert (flaky.runs, flaky.closes, rig.bridge_status("chat")["state"]) == (3, 3, "running")
    rig.configure(bridges={"flaky": {"approvers": []}})
    await rig.skip_until(lambda: rig.bridge_status("flaky")["state"] == "running")
