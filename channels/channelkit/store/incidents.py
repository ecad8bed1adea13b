"""The tables of incidents, of their parts and of their cards.

An incident is all the alerts about one problem, from the first failure to its recovery. `incidents/states.py` decides
how one changes. Every time here but `since` is a `Clock.steady` time, and 0 means that there is none.
"""

import heapq
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

from channelkit.api.reports import severity_rank
from channelkit.store import ids
from channelkit.store.table import IN_LIST, DatabaseTable

IncidentState = Literal["open", "acknowledged", "muted", "resolved", "stale"]
"""How an incident stands. People read `stale` as "no longer reported"."""
Ending = Literal["", "resolved", "stale"]
LastWord = Literal["failing", "answered", "resolved", "stale"]
"""The last thing that a chat was told of an incident. An edit to a card does not count, since it notifies nobody."""

_FAILING_PARTS = "cause = ? AND state = 'failing'"
_RANK_FOR_CLAUDE = "max(rank, passed_rank)"
"""The milder of a part's two ranks. So a rise counts once it has passed the filters, and a fall counts at once."""
HowItEnded = Literal["stale", "fixed", "answered", "recovered"]
"""A resolved incident is `fixed` if a task's change was pushed for it, and has not been seen to fail. Otherwise it is
`answered` if Claude answered it, and `recovered` if not.
"""
_HAS_A_PUSHED_FIX = """seq IN (
    SELECT tasks.incident FROM changes JOIN tasks ON tasks.seq = changes.task
    WHERE changes.state = 'pushed' AND NOT EXISTS (SELECT 1 FROM json_each(changes.results) WHERE type = 'false'))"""
_ENDED: dict[HowItEnded, str] = {
    "stale": "ending = 'stale'",
    "fixed": f"ending = 'resolved' AND {_HAS_A_PUSHED_FIX}",
    "answered": f"ending = 'resolved' AND answered_at > 0 AND NOT {_HAS_A_PUSHED_FIX}",
    "recovered": f"ending = 'resolved' AND answered_at = 0 AND NOT {_HAS_A_PUSHED_FIX}",
}


class IncidentRow(NamedTuple):
    """One incident."""

    seq: int
    number: int
    """The short number in its ID."""
    cause: str
    """A hash of the bridge, the sender and the cause that its alerts name."""

    # These come from its newest failure, and from the settings of that alert's source.
    source: str = ""
    """The name of the route or the sender."""
    name: str = ""
    detail: str = ""
    link: str = ""
    is_run: bool = False
    reminds: bool = False
    can_recover: bool = True
    """False for an alert that names no cause. No later alert can say how it stands."""
    audience: str = ""
    """Who gets its card: a chat's ID, the approvers, or nobody."""
    escalate_to: Sequence[str] = ()
    escalate_after_s: float = 0

    # These say how the problem stands.
    failing: int = 0
    """How many of its parts are failing."""
    unreported: int = 0
    """How many of its parts were failing when the source stopped mentioning them."""
    severity: str = ""
    """The worst severity among its failing parts or, once it has ended, the last one."""
    worst_rank: int = severity_rank("")
    """The `severity_rank` of the worst severity that it has ever had."""
    since: float = 0
    """When it began to fail, or last relapsed, as a Unix time."""
    quiet_since: float = 0
    """The source has mentioned every failing part at this time or later."""
    relapses: int = 0
    ending: Ending = ""
    ended_at: float = 0
    alerts: int = 0
    """How many events have been stored for it."""
    newest_event: int = 0
    newest_words: str = ""
    """A hash of that event's text as it was received. A filter may change the stored text."""

    # These say what Claude has heard.
    sent_event: int = 0
    """The last of its alerts that was queued for Claude or, if apps have dropped them all, the last of those."""
    sent_at: float = 0
    """When that alert was queued. It is 0 if the alert was withdrawn before Claude saw it."""
    sent_rank: int | None = None
    """The `severity_rank` that an alert must be worse than to be a rise for Claude, or None if none was queued yet."""
    has_unsent_news: bool = False
    """True if a part has failed since, and Claude will hear of that once `hub.flap_s` has passed."""
    answered_at: float = 0

    # These say what people have heard and done.
    last_words: Mapping[str, LastWord] = {}
    """Each audience that has been told of it, and the last thing that it was told."""
    remind_at: float = 0
    """When to tell those who may think that it is over that it still fails."""
    escalate_at: float = 0
    escalated: int = 0
    """How many chats of `escalate_to` have been told."""
    acknowledged_by: str = ""
    muted_by: str = ""
    muted_until: float = 0
    covered_at: float = 0
    """When it was last acknowledged or muted. That covers the parts which were failing then."""
    covered_rank: int = 0
    """The `severity_rank` that it had then."""

    # These are for `incidents/tracker.py`.
    due_at: float | None = None
    new_answer: Literal["", "alone", "in a storm"] = ""
    """Set if Claude has answered, and the state machine has yet to be told. It says how many incidents were answered.
    """
    workflow: str = ""
    """A hash of its sender and its `Report.workflow`, by which a run of the same thing on another branch is known."""

    @property
    def incident_id(self) -> str:
        return ids.incident_id(self.number)

    @property
    def is_critical(self) -> bool:
        return severity_rank(self.severity) <= severity_rank("critical")

    def state(self, now: float) -> IncidentState:
        if self.ending:
            return self.ending
        if self.muted_until > now:
            return "muted"
        return "acknowledged" if self.acknowledged_by else "open"


class PartState(StrEnum):
    """What the source last said of a part."""

    FAILING = auto()
    RECOVERED = auto()
    UNREPORTED = auto()
    """It was failing, and the source has not mentioned it for a long time."""


FILTERED = "filtered"
"""The occurrence of a failure that only filtered alerts have reported. It becomes news once an unfiltered one does."""


class PartRow(NamedTuple):
    """The newest news of one part of a cause. `Part` explains the fields that come from it."""

    cause: str
    key: str
    state: PartState
    position: Sequence[float]
    """The `Part.order` of its newest news. Older news does not count."""
    revision: str
    head: str
    occurrence: str
    label: str
    severity: str
    rank: int
    since: float
    changed_at: float
    """When it last failed anew, stopped failing or became unreported. It is 0 if nobody could have seen it fail."""
    heard_at: float
    event: int
    """The alert that tells Claude of its failure, or 0 if no such alert has passed the filters."""
    passed_rank: int | None
    """Its `rank` in the newest alert about this failure that has passed the filters, or None if none has."""

    @property
    def is_unheard(self) -> bool:
        """True if it is failing, and no alert that says so has passed the filters."""
        return self.state is PartState.FAILING and self.passed_rank is None


class CardRow(NamedTuple):
    """What an incident's cards show besides the incident, and when they are next edited."""

    incident: int
    drawn_at: float
    redraw_at: float | None = None
    answer_chat: str = ""
    """The only chat whose card shows `answers`."""
    session: int | None = None
    """The session that wrote them."""
    event: int = 0
    """The alert that they answer."""
    answers: Sequence[Sequence[Any]] = ()
    """Claude's replies to that alert, each as its `seq`, its text and its format."""

    def author_shown_in(self, bridge: str, chat: str) -> int | None:
        """Returns the session whose answer the card in this chat shows, if it shows one."""
        return self.session if self.answers and self.answer_chat == f"{bridge}:{chat}" else None


class IncidentTable(DatabaseTable[IncidentRow]):
    """The queries on incidents."""

    name = "incidents"
    row = IncidentRow
    json_columns = "escalate_to", "last_words"

    def get(self, seq: int) -> IncidentRow | None:
        return self._first("seq = ?", seq)

    def find(self, incident_id: str) -> IncidentRow | None:
        return self._first("number = ?", ids.incident_number(incident_id))

    def among(self, seqs: Collection[int]) -> list[IncidentRow]:
        """Returns these incidents, worst first."""
        return self._where(f"seq {IN_LIST} ORDER BY worst_rank, seq", json.dumps(list(seqs)))

    def latest_of(self, cause: str) -> IncidentRow | None:
        return self._first("cause = ? ORDER BY seq DESC", cause)

    def next_number(self) -> int:
        return int(self._value("SELECT ifnull(max(number), 0) + 1 FROM incidents"))

    def of_events(self, seqs: Sequence[int]) -> dict[int, int]:
        """Returns the incident of each of these events that has one."""
        query = f"SELECT seq, incident FROM events WHERE seq {IN_LIST} AND incident != 0"
        return dict(self._run(query, [json.dumps(seqs)])[1])

    def answered_by(self, reply: int) -> list[int]:
        """Returns the incidents of the alerts that one of Claude's replies answers."""
        query = "SELECT DISTINCT incident FROM answers JOIN events USING (seq) WHERE reply = ? AND incident != 0"
        return self._column(query, reply)

    def due(self, now: float, limit: int) -> list[IncidentRow]:
        return self._where("due_at <= ? ORDER BY due_at LIMIT ?", now, limit)

    def next_due_at(self) -> float | None:
        due_at: float | None = self._value("SELECT min(due_at) FROM incidents WHERE due_at IS NOT NULL")
        return due_at

    def count_unresolved(self) -> int:
        return int(self._value("SELECT count(*) FROM incidents WHERE ending = ''"))

    def unresolved(
        self, now: float, limit: int, *, states: Collection[IncidentState] = (), told_to: Collection[str] = ()
    ) -> tuple[int, list[IncidentRow]]:
        """Returns how many incidents have not ended, and the worst of them.

        With `states`, only incidents in those states count. With `told_to`, only those that one of these audiences
        has been told of do.
        """
        condition = "ending = ''"
        values: list[object] = []
        if states:
            condition += (
                f" AND iif(muted_until > ?, 'muted', iif(acknowledged_by = '', 'open', 'acknowledged')) {IN_LIST}"
            )
            values += now, json.dumps(list(states))
        if told_to:
            condition += f" AND EXISTS (SELECT 1 FROM json_each(last_words) WHERE key {IN_LIST})"
            values.append(json.dumps(list(told_to)))
        return self._counted(condition, values, "worst_rank, seq", limit)

    def unacknowledged(self, now: float, limit: int) -> tuple[int, list[IncidentRow]]:
        """Returns how many incidents are in the state `open`, and those whose present severity is worst.

        The newest come first among equals, so that old ones cannot hide a new one.
        """
        query = "SELECT seq, severity FROM incidents WHERE ending = '' AND muted_until <= ? AND acknowledged_by = ''"
        rows = self._run(query, [now])[1]
        worst = heapq.nsmallest(limit, rows, key=lambda row: (severity_rank(row[1]), -row[0]))
        return len(rows), list(filter(None, (self.get(seq) for seq, _ in worst)))

    def ended_since(self, since: float, limit: int, how: HowItEnded) -> tuple[int, list[IncidentRow]]:
        """Returns how many incidents have ended in this way since that time, and the latest of them."""
        return self._counted(f"ending != '' AND ended_at >= ? AND {_ENDED[how]}", [since], "ended_at DESC", limit)

    def newest(self, limit: int) -> list[IncidentRow]:
        return self._where("1 ORDER BY seq DESC LIMIT ?", limit)

    def all_so_far(self) -> Iterator[IncidentRow]:
        after = 0
        while page := self._where("seq > ? ORDER BY seq LIMIT 1000", after):
            yield from page
            after = page[-1].seq

    def save(self, incident: IncidentRow) -> None:
        self._insert(incident, "REPLACE")

    def note_answer(self, seqs: Collection[int], new_answer: str) -> None:
        """Makes these incidents due now, with an answer that the state machine has yet to be told of."""
        query = f"UPDATE incidents SET new_answer = ?, due_at = ? WHERE seq {IN_LIST}"
        self._write(query, new_answer, self._commits.clock.steady(), json.dumps(list(seqs)))

    def _counted(
        self, condition: str, values: Sequence[object], order: str, limit: int
    ) -> tuple[int, list[IncidentRow]]:
        count = self._value(f"SELECT count(*) FROM incidents WHERE {condition}", *values)
        return count, self._where(f"{condition} ORDER BY {order} LIMIT ?", *values, limit) if count else []


class PartTable(DatabaseTable[PartRow]):
    """The queries on the parts of causes."""

    name = "incident_parts"
    row = PartRow
    json_columns = ("position",)

    def among(self, cause: str, keys: Sequence[str]) -> list[PartRow]:
        return self._where(f"cause = ? AND key {IN_LIST}", cause, json.dumps(keys))

    def not_recovered(self, cause: str) -> list[PartRow]:
        return self._where("cause = ? AND state != 'recovered'", cause)

    def failing(self, cause: str, limit: int) -> list[PartRow]:
        """Returns the failing parts, worst first."""
        query = f"SELECT * FROM incident_parts INDEXED BY incident_parts_failing WHERE {_FAILING_PARTS}"
        return self._query(PartRow, f"{query} ORDER BY rank, since, label LIMIT ?", cause, limit)

    def worst_passed_rank(self, cause: str) -> int:
        """Returns the rank of the worst failure, leaving out the failures and rises that have not passed the filters.

        If there is none, it returns the mildest rank.
        """
        parts = f"incident_parts INDEXED BY incident_parts_passed WHERE {_FAILING_PARTS} AND passed_rank IS NOT NULL"
        ranks = self._column(f"SELECT {_RANK_FOR_CLAUDE} FROM {parts} ORDER BY {_RANK_FOR_CLAUDE} LIMIT 1", cause)
        return ranks[0] if ranks else severity_rank("info")

    def worst_unsent_failure(self, cause: str, after: int) -> int | None:
        """Returns the alert of the worst failing part whose alert came after that event, and was folded.

        Among equally bad parts, it takes the newest alert.
        """
        is_folded = "EXISTS (SELECT 1 FROM events WHERE seq = event AND outcome = 'folded')"
        query = f"SELECT event FROM incident_parts WHERE {_FAILING_PARTS} AND event > ? AND {is_folded}"
        events = self._column(f"{query} ORDER BY ifnull({_RANK_FOR_CLAUDE}, rank), event DESC LIMIT 1", cause, after)
        return events[0] if events else None

    def quiet_since(self, cause: str) -> float:
        """Returns when the source last mentioned the failing part that it has been silent about for longest."""
        return float(self._value(f"SELECT min(heard_at) FROM incident_parts WHERE {_FAILING_PARTS}", cause) or 0)

    def save(self, part: PartRow) -> None:
        self._insert(part, "REPLACE")

    def mark_unreported(self, cause: str, heard_by: float) -> int:
        """Marks the failing parts that have not been mentioned since that time. Returns how many there were."""
        changed_at = f"CASE occurrence WHEN '{FILTERED}' THEN changed_at ELSE ? END"
        query = f"UPDATE incident_parts SET state = 'unreported', changed_at = {changed_at} WHERE {_FAILING_PARTS}"
        return self._write(f"{query} AND heard_at <= ?", self._commits.clock.steady(), cause, heard_by)

    def forget_unreported(self, cause: str) -> None:
        self._write("DELETE FROM incident_parts WHERE cause = ? AND state = 'unreported'", cause)


class CardTable(DatabaseTable[CardRow]):
    """The queries on the incidents that have cards."""

    name = "incident_cards"
    row = CardRow
    json_columns = ("answers",)

    def get(self, incident: int) -> CardRow | None:
        return self._first("incident = ?", incident)

    def due(self, now: float, limit: int) -> list[CardRow]:
        return self._where("redraw_at <= ? ORDER BY redraw_at LIMIT ?", now, limit)

    def next_due_at(self) -> float | None:
        due_at: float | None = self._value("SELECT min(redraw_at) FROM incident_cards WHERE redraw_at IS NOT NULL")
        return due_at

    def save(self, card: CardRow) -> None:
        self._insert(card, "REPLACE")

    def redraw(self, incidents: Collection[int], pause_s: float = 0) -> None:
        """Has the cards of these incidents edited, if they have any, once `pause_s` has passed since the last edit."""
        sooner = "redraw_at = min(ifnull(redraw_at, drawn_at + ?1), drawn_at + ?1)"
        query = f"UPDATE incident_cards SET {sooner} WHERE incident IN (SELECT value FROM json_each(?2))"
        self._write(query, pause_s, json.dumps(list(incidents)))
