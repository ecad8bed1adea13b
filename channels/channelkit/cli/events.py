"""`channelkit events`, which lists and shows stored events, and cancels, replays or deletes them.

The commands that only look read the database directly, and so work with no hub. Those that change something ask the
hub.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import takewhile
from typing import Any, get_args

import click

from channelkit.api.errors import ChannelError, Rejected
from channelkit.api.messages import Event, State
from channelkit.cli import local_state
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import coloured, inert, print_each, print_json, print_json_list, say
from channelkit.clock import in_a_listing, with_local_times
from channelkit.delivery.waits import NO_HUB, why_ended
from channelkit.store import ids
from channelkit.store.event_history import EventFilter
from channelkit.store.event_rows import EventRow
from channelkit.store.events import NOT_MISSED
from channelkit.store.store import Store
from channelkit.store.table import storable

PAGE = 1000
TAIL_POLL_S = 0.25
MOST_FOLLOWED_BY_TAIL = 1000
"""`tail` follows the state of this many events at most."""


@click.group()
def command() -> None:
    """Look at stored events, cancel one, deliver one again, or delete some."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each event's whole content.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="The newest N. 0 gives all.")
@click.option("--state", type=click.Choice(get_args(State)), help="Only events in this state.")
@click.option("--bridge", metavar="NAME", help="Only this bridge's events.")
@click.option("--search", default="", metavar="TEXT", help="Only events that have all these words, or this ID.")
def list_events(as_json: bool, limit: int, state: str | None, bridge: str | None, search: str) -> None:
    """List events, oldest first, with what each waits for."""
    with local_state.reading() as store:
        found = (
            _newest(store, limit, EventFilter(state, bridge, storable(search)), whole=as_json) if store else iter(())
        )
        if as_json:
            print_json_list(map(_fields, found))
        else:
            print_each(map(_line, found), "No events.")


@command.command()
@click.argument("event_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(event_id: str, as_json: bool) -> None:
    """Show one event whole, or list the alerts in an overview."""
    with local_state.reading() as store:
        rows = store.events.among(store.events.covered_by(event_id)) if store else []
        if not store or not rows:
            raise Rejected(f"there is no event {event_id}")
        found = list(_explained(store, rows, whole=True))
        _, original = store.events.body(rows[0])
    if ids.overview_seq(event_id):
        if as_json:
            print_json(list(map(_fields, found)))
        else:
            click.echo("\n".join(map(_line, found)))
        return
    fields = _fields(found[0])
    if as_json:
        print_json(fields | {"original": original})
        return
    content = fields.pop("content")
    replies = fields.pop("replies")
    meta = fields.pop("meta")
    fields["ts"] = in_a_listing(fields["ts"])
    say("\n".join(f"{key}: {value}" for key, value in (fields | meta).items() if value))
    say(f"\n{content}")
    for heading, text in [("Original body", original), *(("Reply", reply) for reply in replies)]:
        if text:
            say(f"\n{heading}:\n{text}")


@command.command()
@click.argument("event_id", metavar="ID")
def replay(event_id: str) -> None:
    """Deliver an event again, whatever its state."""
    with local_state.reading() as store:
        if not store or not store.events.covered_by(event_id):
            raise Rejected(f"there is no event {event_id}")
    with HubClient.started() as client:
        client.ask("replay", event_id=event_id)
    click.echo(f"{event_id} is waiting for a session again.")


@command.command()
@click.argument("event_id", metavar="ID")
def cancel(event_id: str) -> None:
    """Give up on an event that Claude has not seen. It stays stored, and can be replayed."""
    with HubClient.started() as client:
        was_pushed = client.ask("cancel", event_id=event_id)["was_pushed"]
    warning = " A session has it already, and may still read it." if was_pushed else ""
    click.echo(f"{event_id} is cancelled.{warning}")


@command.command()
@click.option(
    "--state", "states", type=click.Choice(get_args(State)), multiple=True, required=True, help="Can be repeated."
)
@click.option("--older-than", type=click.FloatRange(0), default=0, metavar="DAYS", help="Keep events that are newer.")
def purge(states: tuple[str, ...], older_than: float) -> None:
    """Delete the events in a state for good, with their files, and give the space back."""
    with HubClient.started() as client:
        deleted = client.ask("purge", states=states, older_than_days=older_than)["deleted"]
    click.echo(f"Deleted {deleted:,} event(s).")


@command.command()
def tail() -> None:
    """Print events as they arrive and as their state changes, until interrupted."""
    states: dict[int, str] = {}
    last: int | None = None
    while True:
        arrived = []
        with local_state.reading() as store:
            if last is None:
                last = store.event_history.before_newest(10) if store else 0
            if store:
                arrived = store.event_history.after(last, PAGE)
                for row in filter(None, (*map(store.events.get, states), *arrived)):
                    if states.get(row.seq) != row.state:
                        states[row.seq] = row.state
                        last = max(last, row.seq)
                        click.echo(_line(store.events.public(row, whole=False)))
        states = dict([each for each in states.items() if each[1] != "answered"][-MOST_FOLLOWED_BY_TAIL:])
        time.sleep(0 if len(arrived) == PAGE else TAIL_POLL_S)


def _newest(store: Store, limit: int, which: EventFilter, *, whole: bool) -> Iterator[Event]:
    """Yields the newest events, oldest first. It reads a page at a time, so that a million need no more memory than a
    thousand.
    """
    position = store.event_history.before_newest(limit, which) if limit else 0
    last = store.event_history.before_newest(0)
    while rows := [row for row in store.event_history.after(position, PAGE, which) if row.seq <= last]:
        yield from _explained(store, rows, whole=whole)
        position = rows[-1].seq


def _explained(store: Store, rows: Sequence[EventRow], *, whole: bool) -> Iterator[Event]:
    """Yields the events with why each has not reached Claude. Only the hub knows what an event waits for, so it is
    asked.
    """
    waiting = dict.fromkeys((row.event_id for row in rows if row.state in ("stored", "pushed")), str(NO_HUB))
    with contextlib.suppress(ChannelError):
        client = HubClient.if_running() if waiting else None
        if client:
            with client:
                waiting |= client.ask("why", event_ids=list(waiting))["why"]
    for row in rows:
        yield store.events.public(row, whole=whole, why=str(why_ended(row) or waiting.get(row.event_id, "")))


def _fields(event: Event) -> dict[str, Any]:
    """Returns the event's fields for printing.

    `done`, and the fields that `Event` declares after it, are left out. Only a running hub can work those out.
    """
    return dict(takewhile(lambda field: field[0] != "done", asdict(event).items()))


def _line(event: Event) -> str:
    summary = " ".join(with_local_times(event.content[:200]).split())[:70]
    remark = event.why or (event.outcome if event.outcome != event.state else "")
    state: str = event.state
    if event.outcome and event.outcome in (*NOT_MISSED, "cancelled"):
        state = event.outcome
        remark = event.why.rpartition(";")[0] if event.outcome == "dropped" else ""
    said = inert(f"{event.bridge}/{event.user}: {summary}" + (f"  ({remark})" if remark else ""))
    return f"{event.event_id}  {coloured(state.ljust(11))} {in_a_listing(event.ts)}  {said}"
