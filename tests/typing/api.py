"""A user's program that `make lint` checks with strict mypy, and never runs.

Each `type: ignore` marks a mistake that mypy must catch. If it stops doing so, it reports the comment as unused.
"""

from pathlib import Path
from typing import assert_type

import channelkit
from channelkit import testing

app = channelkit.App("ops")


@app.tool(read_only=True)
async def pods(namespace: str) -> str:
    return namespace


@app.tool
def count(ctx: channelkit.Context) -> int:
    assert_type(ctx.folder, Path | None)
    ctx.sender = "someone"  # type: ignore[misc]
    return len(ctx.session + ctx.project + ctx.chat_id)


@app.command("restart", help="Restart a service")
async def restart(ctx: channelkit.Context, words: str) -> None:
    assert_type(await ctx.approve(f"Restart {words}?", timeout_s=60), bool)
    await ctx.reply("Restarted.", markdown=True)
    await ctx.reply(3)  # type: ignore[arg-type]
    ctx.reply("Not awaited.")  # type: ignore[unused-coroutine]


@app.on_event
async def filter_noise(event: channelkit.Incoming) -> None:
    event.text += event.meta["severity"]
    event.title = "Down"
    event.drop("a canary")
    event.sender = "someone"  # type: ignore[misc]
    event.meta["severity"] = "low"  # type: ignore[index]


@app.on_outcome
async def record(event: channelkit.Event) -> None:
    assert_type(event.outcome, channelkit.Outcome | None)


@app.on_event  # type: ignore[type-var]
async def takes_the_wrong_event(event: channelkit.Event) -> None: ...


async def the_decorators_keep_a_functions_type() -> None:
    assert_type(await pods("prod"), str)
    await pods(3)  # type: ignore[arg-type]
    await filter_noise(channelkit.Incoming("down"))


class MySettings(channelkit.Settings):
    token: channelkit.Secret


class MyBridge(channelkit.Bridge):
    limits = channelkit.Limits(text=4000, per_chat=channelkit.Rate(1, 1))
    settings: MySettings

    async def run(self) -> None:
        assert_type(self.settings.token.get_secret_value(), str)
        receipt = await self.core.receive(channelkit.Message("hello", "alice", "room"))
        assert_type(receipt.event_id, str)
        assert_type(await self.core.commands(), list[channelkit.Command])
        channelkit.Message("hello", 111)  # type: ignore[arg-type]

    async def send(self, message: channelkit.Outgoing) -> str:
        return message.key

    async def edit(self, message: channelkit.Outgoing) -> None: ...


sends: channelkit.Sends = MyBridge()
edits: channelkit.Edits = MyBridge()  # type: ignore[assignment]
reacts: channelkit.Reacts = MyBridge()  # type: ignore[assignment]

channelkit.run(MyBridge(), app)
channelkit.run(MyBridge)  # type: ignore[arg-type]
channelkit.Ap("ops")  # type: ignore[attr-defined]
assert_type(channelkit.ask("Is it safe?"), str)


async def a_test(rig: testing.Rig) -> None:
    rig.add(app)
    chat = await rig.chat()
    assert_type(await chat.card(), channelkit.Outgoing)
    assert_type(await (await rig.session("chat")).call("pods", namespace="prod"), testing.ToolResult)
