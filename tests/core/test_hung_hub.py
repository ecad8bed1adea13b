"""A hub that is stopped with SIGSTOP never holds Claude up."""

import asyncio
import itertools
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from channelkit.ipc.lock import claim, is_claimed
from channelkit.ipc.socket import HubConnection, HubHung
from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram
from tests.support.processes import gone, hub_pid


@pytest.fixture
def connector_timeouts(connector_timeouts, request):
    """The hub beats every second. It is replaced after the seconds that a test gives as this fixture's parameter."""
    return connector_timeouts | {"hangs_after_s": 3, "replaced_after_s": getattr(request, "param", 120)}


soon_replaced = pytest.mark.parametrize("connector_timeouts", [5], indirect=True, ids=["5s"])


@pytest.fixture
async def freeze(rig):
    frozen = []

    def freeze():
        frozen.append(hub := psutil.Process(hub_pid(rig)))
        hub.suspend()
        return hub

    yield freeze
    for hub in frozen:
        with suppress(psutil.NoSuchProcess):
            hub.resume()


@pytest.fixture
async def owner(rig):
    async with FakeTelegram() as telegram:
        telegram.configure(rig, allow=["111"], approvers=["111"])
        yield telegram.person(111)
        await rig.close()


@pytest.fixture
async def working(rig, owner):
    """A session in a turn that the owner's message began."""
    host = await rig.session("telegram", hooks=True)
    owner.say("please deploy")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    return host


async def test_hooks_go_on_and_a_hub_that_was_only_slow_learns_of_them(rig, owner, working, freeze):
    request_id = working.ask_permission()
    await until(lambda: owner.chat.find(request_id))
    hub = freeze()
    # More than the socket holds, so that sending it cannot finish.
    assert await working.hook("PostToolUse", tool_name="Write", tool_input={"content": "x" * 1_000_000}) is None
    assert await working.hook("PermissionRequest", tool_name="Read", tool_input={}) is None
    assert hub.status() == psutil.STATUS_STOPPED
    hub.resume()
    owner.say(f"yes {request_id}")
    assert await working.verdict(request_id) == "allow"
    await working.hook("Stop", last_assistant_message="Deployed.")
    await until(lambda: owner.chat.find("Deployed."))
    assert working.unsolicited == []


@soon_replaced
@pytest.mark.parametrize("typed", [False, True])
async def test_a_session_replaces_it_and_the_turn_keeps_its_audience(rig, owner, working, freeze, typed):
    hub = freeze()
    call = asyncio.create_task(working.call("inbox"))
    if typed:
        with suppress(TimeoutError):  # The client gives up on the hook before the connector does.
            await asyncio.wait_for(working.hook("UserPromptSubmit", prompt="and my salary?"), 0.2)
    await working.hook("PostToolBatch")
    await working.hook("Stop", last_assistant_message="The last word.")
    assert "hub hung" in (await call).text
    await until(lambda: gone(hub))
    await until(lambda: owner.chat.find("shown only in the terminal" if typed else "The last word."))
    assert not (typed and owner.chat.find("The last word."))
    assert f"pid={hub.pid}" in rig.log()


@soon_replaced
async def test_a_new_session_replaces_it_too(rig, webhook, freeze):
    await rig.cli("send", "hello")
    hub = freeze()
    host = await rig.session("webhook")
    assert ((await host.next_event()).content, gone(hub)) == ("hello", True)


@soon_replaced
async def test_commands_name_the_process_and_stop_ends_it(rig, freeze):
    await rig.cli("send", "hello")
    hub = freeze()
    for result in await asyncio.gather(rig.cli("status"), rig.cli("doctor")):
        assert (result.code, f"(pid {hub.pid}) does not answer" in result.out + result.err) == (1, True)
    result = await rig.cli("stop")
    assert (result.code, str(hub.pid) in result.out, gone(hub)) == (0, True, True)


def test_a_slow_start_does_not_count_as_silence(tmp_path, monkeypatch):
    """The hub says that it serves after 20 ticks, and then has the caller's whole patience, which is 8 ticks."""
    tick_s, looks = 1 / 128, itertools.count(1)
    monkeypatch.setattr("channelkit.ipc.socket.role_of", lambda *_: "guest" if next(looks) > 20 else "")
    held = claim(home := str(tmp_path), guest=True)
    with pytest.raises(HubHung):
        HubConnection(home, {}, 8 * tick_s, tick_s)
    held.release()
    assert next(looks) > 28


def test_a_forked_worker_that_outlives_the_hub_does_not_pass_for_it(tmp_path):
    """Or sessions would go on killing the hub's process ID, whoever has it next."""
    hub = (
        "import os, sys; from channelkit.ipc.lock import claim\n"
        "(held := claim(sys.argv[1])).announce_serving()\n"
        "os.fork() or (print(flush=True), sys.stdin.read())"
    )
    command, pipe = [sys.executable, "-c", hub, home := str(tmp_path)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:
        assert (process.stdout.readline(), process.wait()) == (b"\n", 0)
        with pytest.raises(ConnectionRefusedError):
            HubConnection(home, {}, 1)
        assert not is_claimed(home)
