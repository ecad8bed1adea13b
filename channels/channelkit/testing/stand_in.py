"""The script that plays Claude in `channelkit demo`.

For each event, it asks permission to run one fixed command, and replies with what Claude would do next. It never runs
the command. If an event names one of an app's tools, as in "pods namespace=prod", it really calls that tool instead.
The demo's sample alert has a script of its own, in `failed_build.py`.
"""

import asyncio
import json
import re
from collections.abc import Callable, Iterator, Mapping

from channelkit.api.app_handlers import AppHandler
from channelkit.apps.catalog import Catalog
from channelkit.testing.failed_build import FailedBuild
from channelkit.testing.host import FakeHost, Pushed

COMMAND = "pytest tests/ -x"
FOR_EVER_S = 1e9
_ARGUMENT = re.compile(r"\b(\w+)=(\S+)")
_OUTCOMES = {
    "allow": f"You allowed this, so Claude would now run it and report here:\n\n```sh\n{COMMAND}\n```",
    "deny": f"You denied `{COMMAND}`. Claude would now try another way.",
}


def how_to_try(catalog: Catalog) -> Iterator[str]:
    """Yields the lines that tell the user what to send in order to try the apps' handlers."""
    if catalog.commands or catalog.tools:
        yield "To try your app, send one of these in the chat. Its handlers really run."
    for name, command in catalog.commands.items():
        yield f"  /{name} WORDS" if command.words_parameter else f"  /{name}"
    for name, tool in catalog.tools.items():
        fields = tool.arguments.model_fields.values() if tool.arguments else ()
        yield " ".join([f"  {name}", *(f"{each.alias}=VALUE" for each in fields), " (the stand-in calls this tool)"])
    if any(tool.parameters for tool in catalog.tools.values()):
        yield 'A VALUE is one word, or JSON such as "two words" or {"size": 3}.'
    if catalog.filters:
        yield "Each message and alert goes through your filters, and is then printed here."
    if catalog.commands or catalog.tools or catalog.filters:
        yield ""


async def play(
    host: FakeHost, tools: Mapping[str, AppHandler], label: str, say: Callable[[str], None], story: FailedBuild | None
) -> None:
    """Answers each event, and ends its turn once it has answered all that came in that turn."""
    unanswered = 0

    async def scene(event: Pushed) -> None:
        nonlocal unanswered
        # The stand-in keeps no transcript. Without this, the hub would say that Claude has yet to see the event.
        await host.call("inbox", event_id=event.event_id)
        # A filter may have put words or lines of its own around the tool's name.
        named = [(tools[word], line) for line in event.content.splitlines() for word in line.split() if word in tools]
        if story and story.takes(event):
            await story.answer(host, event)
        elif named:
            await _call(host, event, *named[0], label, say)
        else:
            await _answer(host, event, label, say)
        unanswered -= 1
        if not unanswered:
            await host.hook("Stop")

    async with asyncio.TaskGroup() as scenes:
        while True:
            event = await host.next_event(FOR_EVER_S)
            unanswered += 1
            scenes.create_task(scene(event))


async def _call(
    host: FakeHost, event: Pushed, tool: AppHandler, line: str, label: str, say: Callable[[str], None]
) -> None:
    """Calls the tool that an event names. As Claude Code would, it first asks unless the tool is read-only."""
    arguments = _arguments_in(line)
    shown = json.dumps(arguments, ensure_ascii=False)
    verdict = "allow"
    if not tool.read_only:
        request_id = host.ask_permission(tool=f"mcp__channelkit__{tool.name}", preview=shown)
        say(f"{label} asks to call {tool.name}. An approver answers with “yes {request_id}” or “no {request_id}”.")
        verdict = await host.verdict(request_id, FOR_EVER_S)
    answer = f"You denied {tool.name}, so it was not called."
    if verdict == "allow":
        answer = f"I called {tool.name} with {shown}, and got:\n{(await host.call(tool.name, **arguments)).text}"
    await host.reply(event, f"{label} {answer}", format="text")
    say(f"{label} replied: {answer}\n")


def _arguments_in(line: str) -> dict[str, object]:
    """Reads each `name=value` of a line. A value is JSON, such as a list or a quoted text, or else one word."""
    arguments: dict[str, object] = {}
    position = 0
    while found := _ARGUMENT.search(line, position):
        try:
            value, position = json.JSONDecoder().raw_decode(line, found.start(2))
        except (ValueError, RecursionError):
            position = 0
        if position < found.end():  # It is not JSON, or only starts like it, as "3rd" does.
            value, position = found[2], found.end()
        arguments[found[1]] = value
    return arguments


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
