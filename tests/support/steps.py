"""Steps that tests of hooks and prompts share."""

import asyncio
import json

from channelkit.testing import until
from channelkit.testing.waiting import PATIENCE_S


async def held(host, **fields):
    """Start a `PermissionRequest` hook, and return its task once the hub has it."""
    call = asyncio.create_task(host.hook("PermissionRequest", **fields))
    await asyncio.sleep(0)
    await host.call("inbox")
    return call


async def finished(rig, call, step_s=0.5):
    """Await a tool call while the clock skips, ever more slowly, so that no deadline passes for want of CPU."""
    task, skipped_s = asyncio.ensure_future(call), 0
    while not (await asyncio.wait([task], timeout=0.02 + step_s * skipped_s / 20))[0]:
        await rig.clock.advance(step_s)
        skipped_s += step_s
    return task.result()


async def settle(rig):
    await rig.clock.advance(3)
    await until(lambda: not rig.status()["queued_messages"])


async def rejoined(rig):
    """Wait until every session is back after a restart of the hub."""

    def all_are_back():
        details = [session["detail"] for session in rig.status()["sessions"]]
        return details and "reconnecting" not in details

    await until(all_are_back)


async def typed_turn(host):
    """Begin a turn at the terminal, which lasts until the test fires `Stop`."""
    host.record({"type": "user", "message": {"content": "typed"}})
    await host.hook("UserPromptSubmit", prompt="typed")
    return host


def preview_of(tool_input):
    """As the client makes it: white space folded, and the middle of a long field gone."""

    def cut(text):
        return text if len(text) <= 3500 else f"{text[:1750]} ⋯ {text[-1750:]}"

    fields = {name: cut(each) if isinstance(each, str) else each for name, each in tool_input.items()}
    return " ".join(json.dumps(fields, ensure_ascii=False).split())


def suggesting(*rules, tool="Bash"):
    listed = [{"toolName": tool, "ruleContent": rule} for rule in rules]
    return [{"type": "addRules", "behavior": "allow", "destination": "localSettings", "rules": listed}]


async def open_dialog(host, tool_input, tool="Bash", *, request_id="", **fields):
    """Send a call's hook and its request, as the client does. Returns the hook's task and the request's ID."""
    tool_input = {"command": tool_input} if isinstance(tool_input, str) else tool_input
    call = await held(host, tool_name=tool, tool_input=tool_input, **fields)
    return call, host.ask_permission(tool=tool, preview=preview_of(tool_input), request_id=request_id)


async def decision(call):
    return (await asyncio.wait_for(call, PATIENCE_S))["hookSpecificOutput"]["decision"]
