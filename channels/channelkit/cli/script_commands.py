"""The commands `channelkit send` and `channelkit ask`, with which a shell script gives Claude an event or asks it
something.

`scripts.py` does the work, and offers the same two to Python programs.
"""

import sys
from typing import Any

import click

from channelkit.cli import scripts
from channelkit.cli.terminal import inert, print_json, say
from channelkit.inbound.event_writer import clean_meta
from channelkit.ipc.socket import LONGEST_LINE_BYTES


def _text_of(text: str | None) -> str:
    """Returns the TEXT argument or, if that is `-` or missing, what standard input holds."""
    if text is None and sys.stdin.isatty():
        raise click.UsageError("give the TEXT, or pipe it in")
    if text in (None, "-"):
        text = sys.stdin.buffer.read(LONGEST_LINE_BYTES + 1).decode("utf-8-sig", errors="replace")
    if not text or not text.strip():
        raise click.UsageError("the text is empty")
    if "\0" in text:
        raise click.UsageError("the input is not text in UTF-8: it holds NUL bytes, as UTF-16 and binary files do")
    return text


def _attributes(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Checks the `--meta` options, and returns them as a dict."""
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or not clean_meta({key: value}):
            raise click.BadParameter(
                f"{key!r}: write K=V, with a key of letters, digits and _ that is not one of channelkit's own"
            )
    return dict(pair.split("=", 1) for pair in pairs)


_meta_option = click.option(
    "--meta",
    multiple=True,
    metavar="K=V",
    callback=_attributes,
    help="An attribute for the event's tag. May be repeated.",
)
_session_option = click.option("--session", default="", metavar="NAME", help="Wait for the session with this name.")


def _note_any_wait(event: dict[str, Any]) -> None:
    """Says on stderr why an event cannot reach Claude yet, if it cannot."""
    if event["waits_because"]:
        click.echo(inert(f"Stored. It waits because {event['waits_because']}."), err=True)


def _print_answer(text: str) -> None:
    """Prints Claude's answer. A terminal gets it with control characters made harmless, and a program gets it
    as it is.
    """
    if sys.stdout.isatty():
        say(text)
    else:
        click.echo(text)


@click.command()
@click.argument("text", required=False)
@_meta_option
@_session_option
@click.option("--reply-to", default="", metavar="BRIDGE:CHAT", help="Send the answer to this chat.")
@click.option(
    "--wait", is_flag=True, help="Print Claude's first answer instead of the event's ID. `ask` gives the last."
)
@click.option("--timeout", type=click.FloatRange(0), default=600, show_default=True, help="Seconds to --wait.")
def send(text: str | None, meta: dict[str, str], session: str, reply_to: str, wait: bool, timeout: float) -> None:
    """Push an event from a script. With `-` or no TEXT, it is read from standard input."""
    event = scripts.submit(_text_of(text), session, meta, reply_to=reply_to, waits=wait)
    _note_any_wait(event)
    if not wait:
        click.echo(event["event_id"])
        return
    event = scripts.wait(event, timeout, ["answered"])
    if not event["replies"]:
        how = f"its outcome is {event['outcome']}" if event["outcome"] else f"the event is {event['state']}"
        raise click.ClickException(f"no answer: {how}; see `channelkit events show {event['event_id']}`")
    _print_answer("\n\n".join(event["replies"]))


@click.command()
@click.argument("text", required=False)
@_meta_option
@_session_option
@click.option("--choices", default="", metavar="A,B", help="The answer must be exactly one of these.")
@click.option("--timeout", type=click.FloatRange(0), default=600, show_default=True, help="Seconds to wait.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, also on a failure.")
def ask(text: str | None, meta: dict[str, str], session: str, choices: str, timeout: float, as_json: bool) -> None:
    """Print Claude's final answer, or exit with 1. With `-` or no TEXT, it is read from standard input."""
    listed = [each.strip() for each in choices.split(",")] if choices else []
    event = scripts.submit(_text_of(text), session, meta, choices=listed, waits=True)
    _note_any_wait(event)
    event = scripts.conclude(event, listed, timeout)
    if as_json:
        fields = {name: event[name] for name in ("event_id", "state", "outcome", "done", "replies", "why")}
        print_json(fields | {name: event[name] or None for name in ("answer", "failure")})
    elif not event["failure"]:
        _print_answer(event["answer"])
    if event["failure"]:
        raise click.ClickException(inert(event["failure"]))
