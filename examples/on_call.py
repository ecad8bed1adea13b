"""An app for whoever is on call: a tool for Claude, a command for the chat, and a filter for alerts.

To try it with no Claude Code, run `channelkit demo on_call:app` in this folder. To use it, copy this file into
~/.claude/channels/channelkit/, add these lines to the config.toml there, and run `channelkit start`:

    [hub]
    apps = ["on_call:app"]

It manages the systemd services of your own user. Change the names in `Service` to yours.
"""

import asyncio
from typing import Literal, get_args

import channelkit

Service = Literal["api", "worker"]
SERVICES = get_args(Service)

app = channelkit.App("on-call")


@app.tool(read_only=True)  # A read-only tool needs no approval.
async def service_status(service: Service) -> str:
    """Show whether a service is running, and its latest log lines."""
    # Claude reads that docstring. The hub has already checked `service` against its type.
    return await systemctl("status", service)


@app.command("restart", help="Restart a service", argument="SERVICE")  # Only approvers can use it.
async def restart(ctx: channelkit.Context, words: str) -> None:
    if words not in SERVICES:
        await ctx.reply(f"Send /restart and one of these: {', '.join(SERVICES)}.")
    elif await ctx.approve(f"Restart {words}?"):  # This sends a card, and waits for a tap.
        await ctx.reply(await systemctl("restart", words) or f"Restarted {words}.")


@app.on_event
async def filter_alerts(event: channelkit.Incoming) -> None:
    if not event.is_alert:
        return  # People's messages come through here too.
    if "canary" in event.text:
        event.drop("a canary")
    else:
        event.text += "\nRunbook: docs/on-call.md"


async def systemctl(action: str, service: str) -> str:
    """Returns what systemctl prints. No shell is involved, so no text can become a second command."""
    pipe, same_pipe = asyncio.subprocess.PIPE, asyncio.subprocess.STDOUT
    try:
        process = await asyncio.create_subprocess_exec(
            "systemctl", "--user", action, service, stdout=pipe, stderr=same_pipe
        )
    except FileNotFoundError:
        # A ChannelError is a refusal. Claude or the chat gets its text, and `status` shows no fault.
        raise channelkit.ChannelError("this machine has no systemctl") from None
    output, _ = await process.communicate()
    return output.decode(errors="replace").strip()
