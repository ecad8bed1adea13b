"""Bridges that misbehave."""

import asyncio

import structlog

from channelkit import Retry
from channelkit.api.redaction import keep_secret
from channelkit.testing import FakeChat, until


async def test_a_failed_bridge_is_not_taken_over_by_another_state_folder(rig, tmp_path):
    class Flaky(FakeChat):
        down = None

        async def run(self):
            self.down = asyncio.Event()
            await self.down.wait()
            raise Retry("network is down", after_s=300)

    chat = Flaky()
    rig.add(chat)
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1"])
    await rig.start("chat")
    await rig.session("chat", name="work")
    other = tmp_path / "family"
    other.mkdir()
    (other / "access.json").write_text('{"allowFrom": ["9"]}')
    chat.down.set()
    await until(lambda: rig.bridge_status("chat")["state"] == "failed")
    await rig.session("chat", name="family", env={"CHAT_STATE_DIR": str(other)})
    await rig.clock.advance(2)
    assert [(await chat.say("hello", sender)).status for sender in "19"] == ["accepted", "refused"]


async def test_a_stray_cancellation_in_a_bridge_restarts_it(rig):
    class Lib(FakeChat):
        runs = 0

        async def run(self):
            self.runs += 1
            self.inner = asyncio.create_task(asyncio.Event().wait())
            await self.inner

    chat = Lib()
    rig.add(chat)
    await rig.start("chat")
    chat.inner.cancel()  # as a library does with its reader when the socket closes
    await rig.clock.advance(120)
    assert chat.runs > 1, (rig.bridge_status("chat"), rig.log())


async def test_a_stray_cancellation_in_send_is_retried(rig, chat):
    host = await rig.session("chat")
    chat.failures = [asyncio.CancelledError()]
    host.ask_permission()
    await until(lambda: chat.attempts)
    await rig.clock.advance(300)
    assert chat.sent, rig.status()["queued_messages"]


async def test_a_time_in_milliseconds_does_not_stop_delivery(rig, chat):
    host = await rig.session("chat")
    await chat.say("hello", sent_at=rig.clock.now() * 1000)
    assert (await host.next_event()).content == "hello"


async def test_a_secret_with_a_quote_or_backslash_stays_out_of_the_log(rig, chat):
    keep_secret(secret := 'made-up"pass\\word')
    structlog.get_logger("channelkit.x").warning("failed", exc_info=RuntimeError(f"bad password {secret}"))
    assert "made-up" not in rig.log()
