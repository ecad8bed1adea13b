"""Puts an incident into words for people. Cards, notices, chat commands and the summary all use these."""

from typing import Any

from channelkit.clock import dated, iso, span, with_local_times
from channelkit.incidents.reports import label_as_shown
from channelkit.store import ids
from channelkit.store.incidents import IncidentRow
from channelkit.store.store import Store

MOST_PARTS_LISTED = 5
_FIX_STATES = {
    "open": "a fix is waiting for review",
    "pushing": "a fix is being pushed",
    "pushed": "a fix has been pushed",
    "discarded": "Claude's fix was discarded",
}


def title(incident: IncidentRow) -> str:
    """Returns its name with its severity, such as “DatabaseDown (critical)”."""
    name = with_local_times(incident.name)
    is_said_already = incident.severity.lower() in name.lower()
    return name if is_said_already else f"{name} ({incident.severity})"


def how_it_stands(store: Store, incident: IncidentRow) -> str:
    """Returns words such as “failing since Tue 3 Mar 03:14 CET” or “resolved Tue 3 Mar 03:30 CET, after 16 min”."""
    clock = store.clock
    since = dated(incident.since)
    if incident.ending == "resolved":
        ended = clock.wall(incident.ended_at)
        lasted = span(max(ended - incident.since, 0))
        if incident.relapses:
            return f"resolved {dated(ended)}, after failing {incident.relapses + 1:,} times, the last for {lasted}"
        return f"resolved {dated(ended)}, after {lasted}"
    if not incident.can_recover:
        return f"sent {since}"
    if incident.ending:
        return f"no longer reported, and may still be failing since {since}"
    return f"failing again since {since}" if incident.relapses else f"failing since {since}"


def who_has_it(store: Store, incident: IncidentRow) -> str:
    """Returns words on who has acknowledged or muted it, or an empty string if nobody has or it has ended."""
    state = incident.state(store.clock.steady())
    if state == "muted":
        return f"muted by {incident.muted_by} until {dated(store.clock.wall(incident.muted_until))}"
    return f"acknowledged by {incident.acknowledged_by}" if state == "acknowledged" else ""


def how_its_fix_stands(store: Store, incident: IncidentRow) -> str:
    """Returns words on the latest change that a task has offered for it, or else an empty string."""
    change = None if incident.ending else store.changes.latest_for_incident(incident.seq)
    if not change:
        return ""
    if False in change.results.values():
        return "the fix that was pushed did not work"
    return _FIX_STATES.get(change.state, "")


def status_phrases(store: Store, incident: IncidentRow) -> list[str]:
    """Returns how it stands, and then who has it and how its fix stands, if those apply."""
    found = how_it_stands(store, incident), who_has_it(store, incident), how_its_fix_stands(store, incident)
    return [words for words in found if words]


def in_one_line(store: Store, incident: IncidentRow) -> str:
    """Returns its title and its `status_phrases`, for a list of incidents."""
    return f"{title(incident)}: {'; '.join(status_phrases(store, incident))}"


def lines(store: Store, count: int, incidents: list[IncidentRow]) -> list[str]:
    """Returns a line for each of the first incidents in a list of `count`, and then one that counts the rest."""
    more = [f"• and {count - len(incidents):,} more"] if count > len(incidents) else []
    return [*(f"• {each.incident_id} {in_one_line(store, each)}" for each in incidents), *more]


def failing_parts(store: Store, incident: IncidentRow) -> list[str]:
    """Returns the names of the worst failing parts, and then a count of the rest. Parts need not have names."""
    failing = [] if incident.ending else store.incident_parts.failing(incident.cause, MOST_PARTS_LISTED)
    labels = [with_local_times(label_as_shown(each.label)) for each in failing if each.label]
    more = [f"and {incident.failing - len(labels):,} more"] if labels and incident.failing > len(labels) else []
    return labels + more


def as_sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}." if words else ""


def fields(store: Store, incident: IncidentRow) -> dict[str, Any]:
    """Returns an incident as `channelkit incidents --json` prints it."""
    clock = store.clock
    state = incident.state(clock.steady())
    return {
        "id": incident.incident_id,
        "title": incident.name,
        "severity": incident.severity,
        "state": state,
        "source": incident.source,
        "since": iso(incident.since),
        "ended": iso(clock.wall(incident.ended_at)) if incident.ending else None,
        "failing": failing_parts(store, incident),
        "relapses": incident.relapses,
        "answered": bool(incident.answered_at),
        "acknowledged_by": incident.acknowledged_by or None,
        "muted_until": iso(clock.wall(incident.muted_until)) if state == "muted" else None,
        "event_id": ids.event_id(incident.sent_event) if incident.sent_event else None,
        "link": incident.link or None,
    }
