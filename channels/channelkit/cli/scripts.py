"""The public functions `channelkit.send` and `channelkit.ask`, with which a program gives Claude an event or a
question.

The commands of the same names use this module too. Every function here blocks, and an event is the JSON object that the
hub returns.
"""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from channelkit.api.errors import Rejected, Unavailable
from channelkit.cli.hub_client import HubClient
from channelkit.inbound.event_writer import clean_meta

# These characters around an answer are ignored when it is compared with the choices.
_DRESSING = " \t\r\n*_`\"'“”‘’.!"


def send(text: str, *, session: str = "", meta: Mapping[str, str] | None = None, reply_to: str = "") -> str:
    """Stores an event for Claude, and returns its ID. With `reply_to`, as `<bridge>:<chat>`, the answer goes to that
    chat.
    """
    return str(submit(text, session, meta or {}, reply_to=reply_to)["event_id"])


def ask(
    text: str,
    *,
    session: str = "",
    meta: Mapping[str, str] | None = None,
    choices: Sequence[str] = (),
    timeout: float = 600,
) -> str:
    """Returns Claude's final answer, which with `choices` is exactly one of them.

    If there is no such answer, it raises a `ChannelError` that says why.
    """
    event = conclude(submit(text, session, meta or {}, choices=choices, waits=True), choices, timeout)
    if event["failure"]:
        error = Rejected if event["done"] else Unavailable
        raise error(event["failure"])
    return str(event["answer"])


def submit(
    text: str,
    session: str,
    meta: Mapping[str, str],
    *,
    reply_to: str = "",
    choices: Sequence[str] = (),
    waits: bool = False,
) -> dict[str, Any]:
    """Stores an event, starting a hub if needed, and returns it. Pass `waits` if the caller will wait for the
    answer.
    """
    if not text.strip():
        raise Rejected("the text is empty")
    refused = [key for key in meta if not clean_meta({key: ""})]
    if refused:
        raise Rejected(
            f"meta: {refused[0]!r} is one of channelkit's own keys, or has other characters than letters, digits and _"
        )
    if isinstance(choices, str) or len({_bare(each) for each in choices} - {""}) != len(choices):
        raise Rejected("choices: give a list of words that differ by more than letter case and punctuation")
    options = {"session": session, "reply_to": reply_to, "instruction": _instruction(choices), "waits": waits}
    with HubClient.started() as client:
        return client.ask("send", text=text, meta=dict(meta), **options)


def conclude(event: dict[str, Any], choices: Sequence[str], timeout_s: float) -> dict[str, Any]:
    """Waits until the event is done or the time is up, and returns it with either an `answer` that fits or a
    `failure`.
    """
    event = wait(event, timeout_s)
    if not event["done"]:
        cause = event["why"] or "Claude is still working on it"
        return event | {"failure": f"No answer to {event['event_id']} in {timeout_s:g} s: {cause}."}
    if event["failure"] or not choices:
        return event
    chosen = next((each for each in choices if _bare(each) == _bare(event["answer"])), None)
    if chosen:
        return event | {"answer": chosen}
    return event | {"failure": f"The answer is none of {', '.join(choices)}: {event['answer'][:300]}"}


def wait(event: dict[str, Any], timeout_s: float, states: Sequence[str] = ()) -> dict[str, Any]:
    """Waits until the event is in one of the states, or is done, or the time is up. It goes on across a restart of the
    hub.
    """
    deadline = time.monotonic() + timeout_s
    while event["state"] not in states and not event["done"]:
        left_s = deadline - time.monotonic()
        if left_s <= 0:
            break
        client = HubClient.if_answering()
        if client:
            with client, contextlib.suppress(Unavailable):
                event = client.ask("wait", event_id=event["event_id"], states=list(states), timeout_s=left_s)
        else:
            time.sleep(0.2)
    return event


def _instruction(choices: Sequence[str]) -> str:
    if not choices:
        return ""
    listed = ", ".join(json.dumps(each, ensure_ascii=False) for each in choices)
    return f"A script reads your last reply. It must be exactly one of these, and nothing else: {listed}"


def _bare(text: str) -> str:
    return text.strip(_DRESSING).casefold()
