"""Steps that tests of hooks and prompts share."""

import asyncio

from channelkit.testing import until


async def held(host, **fields):
    """Start a `PermissionRequest` hook, and return its task once the hub has it."""
    call = asyncio.create_task(host.hook("PermissionRequest", **fields))
    await asyncio.sleep(0)
    await host.call("inbox")
    return call


async def settle(rig):
    await rig.clock.advance(3)
    await until(lambda: not rig.status()["queued_messages"])


async def rejoined(rig):
    await until(lambda: rig.status()["sessions"][0]["detail"] != "reconnecting")


async def typed_turn(host):
    """Begin a turn at the terminal, which lasts until the test fires `Stop`."""
    host.record({"type": "user", "message": {"content": "typed"}})
    await host.hook("UserPromptSubmit", prompt="typed")
    return host
