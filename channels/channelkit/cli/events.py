import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import get_args

import click

from channelkit.api.errors import Rejected
from channelkit.api.messages import Event, State
from channelkit.cli import local_state
from channelkit.cli.remote import Remote
from channelkit.cli.terminal import coloured, inert, print_json, say
from channelkit.store import events
from channelkit.store.database import Reader

PAGE = 1000
TAIL_POLL_S = 0.25
TAIL_FOLLOWS = 1000


@click.group()
def command() -> None:
    """Look at stored events, or deliver one again."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each event's whole content.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="The newest N. 0 gives all.")
@click.option("--state", type=click.Choice(get_args(State)), help="Only events in this state.")
def list_events(as_json: bool, limit: int, state: str | None) -> None:
    """List events, oldest first."""
    with local_state.reading() as reader:
        found = _newest(reader, limit, state, whole=as_json) if reader else iter(())
        count = 0
        for count, event in enumerate(found, 1):
            click.echo(
                ("[\n" if count == 1 else ",\n") + json.dumps(asdict(event)) if as_json else _line(event),
                nl=not as_json,
            )
    if as_json:
        click.echo("\n]" if count else "[]")
    elif not count:
        click.echo("No events.")


@command.command()
@click.argument("event_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(event_id: str, as_json: bool) -> None:
    """Show one event whole, or list a digest's."""
    with local_state.reading() as reader:
        if not reader or not (seqs := events.covered_by(reader, event_id)):
            raise Rejected(f"there is no event {event_id}")
        rows = [row for seq in seqs if (row := events.find(reader, events.event_id(seq)))]
        found = [events.as_event(reader, row, whole=True) for row in rows]
        original = events.body(reader, rows[0])[1]
    if events.digest_seq(event_id):
        print_json(list(map(asdict, found))) if as_json else click.echo("\n".join(map(_line, found)))
        return
    fields = asdict(found[0])
    if as_json:
        print_json(fields | {"original": original})
        return
    content, replies, meta = fields.pop("content"), fields.pop("replies"), fields.pop("meta")
    say("\n".join(f"{key}: {value}" for key, value in (fields | meta).items() if value))
    say(f"\n{content}")
    for heading, text in [("Original body", original), *(("Reply", reply) for reply in replies)]:
        if text:
            say(f"\n{heading}:\n{text}")


@command.command()
@click.argument("event_id", metavar="ID")
def replay(event_id: str) -> None:
    """Deliver an event again, whatever its state."""
    with local_state.reading() as reader:
        if not reader or not events.covered_by(reader, event_id):
            raise Rejected(f"there is no event {event_id}")
    with Remote.started() as remote:
        remote.ask("replay", event_id=event_id)
    click.echo(f"{event_id} is waiting for a session again.")


@command.command()
def tail() -> None:
    """Print events as they arrive and as their state changes, until interrupted."""
    states: dict[str, str] = {}
    last: int | None = None
    while True:
        with local_state.reading() as reader:
            if last is None:
                last = _start(reader, 10, None) - 1 if reader else 0
            arrived = (
                reader.rows("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?", last, PAGE) if reader else []
            )
            followed = [events.find(reader, event_id) for event_id in states] if reader else []
            for row in (*followed, *arrived):
                if reader and row and states.get(events.event_id(row["seq"])) != row["state"]:
                    states[events.event_id(row["seq"])], last = row["state"], max(last, row["seq"])
                    click.echo(_line(events.as_event(reader, row, whole=False)))
        states = dict([each for each in states.items() if each[1] != "answered"][-TAIL_FOLLOWS:])
        time.sleep(0 if len(arrived) == PAGE else TAIL_POLL_S)


def _start(reader: Reader, limit: int, state: str | None) -> int:
    query = "SELECT seq FROM events WHERE state = coalesce(?, state) ORDER BY seq DESC LIMIT 1 OFFSET ?"
    return int(reader.value(query, state, min(limit, 1 << 62) - 1) or 0) if limit else 0


def _newest(reader: Reader, limit: int, state: str | None, *, whole: bool) -> Iterator[Event]:
    """A page at a time, so that a million events need no more memory than a thousand."""
    position, last = _start(reader, limit, state), reader.value("SELECT max(seq) FROM events")
    query = "SELECT * FROM events WHERE seq BETWEEN ? AND ? AND state = coalesce(?, state) ORDER BY seq LIMIT ?"
    while rows := reader.rows(query, position, last, state, PAGE):
        yield from (events.as_event(reader, row, whole=whole) for row in rows)
        position = rows[-1]["seq"] + 1


def _line(event: Event) -> str:
    summary = " ".join(event.content[:200].split())[:70]
    said = inert(f"{event.bridge}/{event.user}: {summary}")
    return f"{event.event_id}  {coloured(event.state.ljust(11))} {event.ts}  {said}"
