"""Prints for the `channelkit` command. Much of what it shows was written by a sender, and must not control the
terminal.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from channelkit.api.guide import Finding
from channelkit.api.redaction import redact

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "green": ("running", "listening", "seen", "answered", "ok", "resolved"),
    "yellow": (
        "starting",
        "degraded",
        "unresponsive",
        "not_enabled",
        "unconfirmed",
        "expired",
        "warning",
        "acknowledged",
        "muted",
        "stale",
    ),
    "red": ("failed", "problem", "open"),
}


def _unix_time(_context: click.Context, _option: click.Parameter, text: str | None) -> float:
    try:
        return datetime.fromisoformat(text).timestamp() if text else 0
    except (ValueError, OverflowError):
        raise click.BadParameter("write it as 2026-03-01, or as 2026-03-01T09:00Z") from None


since_option = click.option(
    "--since", metavar="DATE", callback=_unix_time, help="From this date or time on. It is local unless it has a zone."
)
"""Gives a command the argument `since`, as a Unix time. It is 0 if the option is not given."""


def inert(text: str) -> str:
    """Returns the text with control characters, and those that reorder text, written out as escapes."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str) -> None:
    click.echo(inert(text))


def warn(finding: Finding) -> None:
    click.secho(inert(redact(f"Warning: {finding.text}.\n  {finding.remedy}\n")), fg="yellow", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_each(lines: Iterable[str], otherwise: str) -> None:
    """Prints the lines as they come, or `otherwise` if there are none."""
    for line in lines:
        click.echo(line)
        otherwise = ""
    click.echo(otherwise, nl=bool(otherwise))


def print_json_list(items: Iterable[object]) -> None:
    """Prints a JSON list with one item on each line, as the items come."""
    count = 0
    for count, item in enumerate(items, 1):
        click.echo(("[\n" if count == 1 else ",\n") + json.dumps(item), nl=False)
    click.echo("\n]" if count else "[]")


def coloured(state: str) -> str:
    return click.style(state, fg=next((colour for colour, states in _COLOURS.items() if state.strip() in states), None))


def table(rows: Sequence[Sequence[str]], *, indent: str = "") -> None:
    """Prints rows in aligned columns. The second column is a state, and is coloured."""
    cells = [[inert(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = list(map(str.ljust, row, widths))
        padded[1] = coloured(padded[1])
        click.echo(indent + "  ".join(padded).rstrip())
