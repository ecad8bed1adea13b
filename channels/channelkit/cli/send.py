import contextlib
import sys
import time
from typing import Any

import click

from channelkit.api.errors import Unavailable
from channelkit.cli.remote import Remote
from channelkit.cli.terminal import inert, say
from channelkit.inbound.admission import clean_meta
from channelkit.ipc.socket import LONGEST_LINE_BYTES

# `stored` and `pushed` may yet be answered; these need a `replay` first.
_ENDS = ["answered", "unconfirmed", "expired"]


@click.command()
@click.argument("text", required=False)
@click.option("--meta", multiple=True, metavar="K=V", help="An attribute for the event's tag. May be repeated.")
@click.option("--session", default="", metavar="NAME", help="Wait for the session with this name.")
@click.option("--wait", is_flag=True, help="Print Claude's answer instead of the event's ID.")
@click.option("--timeout", type=click.FloatRange(0), default=600, show_default=True, help="Seconds to --wait.")
def command(text: str | None, meta: tuple[str, ...], session: str, wait: bool, timeout: float) -> None:
    """Push an event from a script. With `-` or no TEXT, it is read from standard input."""
    if text is None and sys.stdin.isatty():
        raise click.UsageError("give the TEXT, or pipe it in")
    if text in (None, "-"):
        text = sys.stdin.buffer.read(LONGEST_LINE_BYTES + 1).decode("utf-8-sig", errors="replace")
    if not text or not text.strip():
        raise click.UsageError("the text is empty")
    if "\0" in text:
        raise click.UsageError("the input is not text in UTF-8: it holds NUL bytes, as UTF-16 and binary files do")
    attributes = dict(map(_attribute, meta))
    with Remote.started() as remote:
        event = remote.ask("send", text=text, meta=attributes, session=session)
    if event["waits_because"]:
        click.echo(inert(f"Stored. It waits because {event['waits_because']}."), err=True)
    if not wait:
        click.echo(event["event_id"])
        return
    event = _wait(event, time.monotonic() + timeout)
    if not event["replies"]:
        raise click.ClickException(
            f"no answer: the event is {event['state']}; see `channelkit events show {event['event_id']}`"
        )
    (say if sys.stdout.isatty() else click.echo)("\n\n".join(event["replies"]))


def _attribute(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals or not clean_meta({key: value}):
        raise click.BadParameter(
            f"{key!r}: write K=V, with a key of letters, digits and _ that is not one of the core's",
            param_hint="--meta",
        )
    return key, value


def _wait(event: dict[str, Any], deadline: float) -> dict[str, Any]:
    """Outlasts a restart of the hub."""
    while event["state"] not in _ENDS and (left_s := deadline - time.monotonic()) > 0:
        if remote := Remote.if_running():
            with remote, contextlib.suppress(Unavailable):
                event = remote.ask("wait", event_id=event["event_id"], states=_ENDS, timeout_s=left_s)
        else:
            time.sleep(0.2)
    return event
