"""`channelkit incidents` and `channelkit summary`. Both read the database, and need no running hub."""

from collections.abc import Iterator
from contextlib import nullcontext

import click

from channelkit.cli import local_state
from channelkit.cli.terminal import coloured, inert, print_each, print_json, print_json_list, say, since_option
from channelkit.incidents import wording
from channelkit.incidents.summary import DEFAULT_PERIOD_S, MOST_IN_JSON, MOST_LISTED, PeriodSummary
from channelkit.store import schema
from channelkit.store.incidents import IncidentRow
from channelkit.store.store import Store


@click.command()
@click.option("--all", "lists_all", is_flag=True, help="Also list those that have ended, all oldest first.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def incidents(lists_all: bool, as_json: bool) -> None:
    """List the incidents that are still failing, worst first."""
    with local_state.reading() as store:
        found = _listed(store, lists_all=lists_all) if store else iter(())
        if as_json:
            print_json_list(wording.fields(store, each) for each in found if store)
        else:
            nothing = "There are no incidents." if lists_all else "No incident is open."
            print_each((_line(store, each) for each in found if store), nothing)


@click.command()
@since_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def summary(since: float, as_json: bool) -> None:
    """Show what needs a person, and what happened. By default, it covers the last 24 hours."""
    with local_state.reading() as stored, nullcontext(stored) if stored else schema.empty() as store:
        start = store.clock.steady_at(since) if since else store.clock.steady() - DEFAULT_PERIOD_S
        if as_json:
            print_json(PeriodSummary.of(store, start, MOST_IN_JSON).fields())
        else:
            say(PeriodSummary.of(store, start, MOST_LISTED).text())


def _listed(store: Store, *, lists_all: bool) -> Iterator[IncidentRow]:
    if lists_all:
        return store.incidents.all_so_far()
    return iter(store.incidents.unresolved(store.clock.steady(), -1)[1])


def _line(store: Store, incident: IncidentRow) -> str:
    state = incident.state(store.clock.steady())
    parts = "".join(f"\n{'':21}{each}" for each in wording.failing_parts(store, incident))
    words = inert(wording.in_one_line(store, incident) + parts)
    return f"{incident.incident_id:<6} {coloured(state.ljust(12))}  {words}"
