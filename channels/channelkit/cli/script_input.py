"""What `send` and `ask` read alike."""

import sys
from typing import Any

import click

from channelkit.cli.terminal import inert, say
from channelkit.inbound.admission import clean_meta
from channelkit.ipc.socket import LONGEST_LINE_BYTES


def text_of(text: str | None) -> str:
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
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or not clean_meta({key: value}):
            raise click.BadParameter(
                f"{key!r}: write K=V, with a key of letters, digits and _ that is not one of the core's"
            )
    return dict(pair.split("=", 1) for pair in pairs)


meta_option = click.option(
    "--meta",
    multiple=True,
    metavar="K=V",
    callback=_attributes,
    help="An attribute for the event's tag. May be repeated.",
)
session_option = click.option("--session", default="", metavar="NAME", help="Wait for the session with this name.")


def note_any_wait(event: dict[str, Any]) -> None:
    if event["waits_because"]:
        click.echo(inert(f"Stored. It waits because {event['waits_because']}."), err=True)


def print_answer(text: str) -> None:
    """A program gets it as it is."""
    (say if sys.stdout.isatty() else click.echo)(text)
