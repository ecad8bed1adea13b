"""The script that plays Claude in `channelkit demo`.

For each event, it asks permission to run one fixed command, and replies with what Claude would do next. It never runs
the command.
"""

import asyncio
from collections.abc import Callable

from channelkit.testing.host import FakeHost, Pushed

COMMAND = "pytest tests/ -x"
FOR_EVER_S = 1e9
_OUTCOMES = {
    "allow": f"You allowed this, so Claude would now run it and report here:\n\n```sh\n{COMMAND}\n```",
    "deny": f"You denied `{COMMAND}`. Claude would now try another way.",
}


async def play(host: FakeHost, label: str, say: Callable[[str], None]) -> None:
    async with asyncio.TaskGroup() as scenes:
        while True:
            scenes.create_task(_answer(host, await host.next_event(FOR_EVER_S), label, say))


async def _answer(host: FakeHost, event: Pushed, label: str, say: Callable[[str], None]) -> None:
    summary = " ".join(event.content[:200].split())
    say(f"{label} got an event from {event.meta['user']} on {event.meta['bridge']}: {summary}")
    if event.meta["bridge"] == "local":
        return
    outcome = "Claude would now act on it."
    if "claude/channel/permission" in host.initialized["capabilities"]["experimental"]:
        request_id = host.ask_permission(COMMAND)
        say(f"{label} asks to run `{COMMAND}`. An approver answers with “yes {request_id}” or “no {request_id}”.")
        verdict = await host.verdict(request_id, FOR_EVER_S)
        say(f"{label} got the verdict: {verdict}")
        outcome = _OUTCOMES[verdict]
    answer = f"I got “{summary}”. {outcome}"
    result = await host.reply(event, f"{label} {answer}")
    say(f"{label} replied: {result.text if result.is_error else answer}\n")
