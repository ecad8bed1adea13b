"""Decides what an alert changes about each part of its cause. Nothing here reads or writes the database.

A part is one thing that can fail and recover by itself, such as one server or one workflow. Alerts can be repeated, and
can arrive out of order, so each part remembers the position of its newest news. Older news does not count.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from channelkit.api.reports import Part, Report, severity_rank
from channelkit.store.incidents import FILTERED, IncidentRow, PartRow, PartState


class PartChange(NamedTuple):
    """One part before and after an alert that counts for it. `before` is None if the part was not known."""

    before: PartRow | None
    after: PartRow

    @property
    def was_failing(self) -> bool:
        return self.before is not None and self.before.state is PartState.FAILING

    @property
    def was_shown_failing(self) -> bool:
        """True if it was failing, and an alert that no filter had dropped had said so."""
        return self.before is not None and _is_shown_failing(self.before)

    @property
    def was_unreported(self) -> bool:
        return self.before is not None and self.before.state is PartState.UNREPORTED

    @property
    def is_failing(self) -> bool:
        return self.after.state is PartState.FAILING

    @property
    def is_a_new_failure(self) -> bool:
        """True if the part has begun to fail, or has failed anew, as when another run fails."""
        if not self.before or not self.was_failing:
            return self.is_failing
        return self.is_failing and self.after.occurrence != self.before.occurrence

    @property
    def is_heard_at_last(self) -> bool:
        """True if apps had dropped every alert about this failure, and no app is left to drop this one."""
        was_unheard = self.before is not None and self.before.is_unheard
        return was_unheard and self.is_failing and not self.after.is_unheard

    @property
    def has_a_new_severity(self) -> bool:
        """True if its severity differs from the last alert's, or is worse than what has passed the filters."""
        if not self.before or self.before.passed_rank is None:
            return True
        return self.after.rank != self.before.rank or self.after.rank < self.before.passed_rank

    @property
    def is_a_repeat(self) -> bool:
        if not self.before or self.before.state is not self.after.state:
            return False
        if not self.is_failing:
            return True
        has_the_same_ranks = (self.before.rank, self.before.passed_rank) == (self.after.rank, self.after.passed_rank)
        return has_the_same_ranks and not self.is_a_new_failure


def changes_from(
    report: Report, known: Mapping[str, PartRow], *, cause: str, event: int, sent_event: int, now: float
) -> list[PartChange]:
    """Returns the changes that a report makes to the known parts, leaving out its news that is out of date.

    `event` is 0 for an alert that a route's filter has dropped, or that an app's may yet drop. Its new failures then
    stay unheard. `sent_event` is the last alert of the incident that was queued for Claude.
    """
    changes = []
    for part in report.parts:
        before = known.get(part.key)
        position = _position_after(part, before, reminds=report.reminds)
        if position is None:
            continue
        earlier_occurrence = before.occurrence if before and before.occurrence != FILTERED else ""
        after = PartRow(
            cause=cause,
            key=part.key,
            state=PartState.FAILING if part.failing else PartState.RECOVERED,
            position=position,
            revision=part.revision,
            head=part.head,
            occurrence=part.occurrence or earlier_occurrence,
            label=part.label,
            severity=part.severity,
            rank=severity_rank(part.severity),
            since=part.since or 0,
            changed_at=now,
            heard_at=now,
            event=0,
            passed_rank=None,
        )
        change = PartChange(before, after)
        if before and change.was_failing and change.is_failing:
            after = after._replace(since=before.since, event=before.event)
        if before and before.state is after.state and not change.is_a_new_failure:
            after = after._replace(changed_at=before.changed_at, passed_rank=before.passed_rank)
        if event and change.is_failing:
            after = with_passed_alert(after, event=event, rank=after.rank, sent_event=sent_event)
        if not change.was_shown_failing and not _is_shown_failing(after):
            # Nobody has seen it change, so its time stays. `states.py` takes a part that has changed since an
            # acknowledgement for one that was failing then, and lets the acknowledgement cover its next failure.
            after = after._replace(changed_at=before.changed_at if before else 0)
        changes.append(PartChange(before, after))
    return changes


def with_passed_alert(part: PartRow, *, event: int, rank: int, sent_event: int) -> PartRow:
    """Returns a part as it is once an alert that gives it this rank has passed the filters.

    While Claude has yet to be sent its failure, an alert with another severity takes the place of the earlier one.
    """
    is_held_back = part.event > sent_event
    if part.passed_rank is None or (is_held_back and rank != part.passed_rank):
        return part._replace(event=event, passed_rank=rank)
    return part._replace(passed_rank=rank)


def what_counts_if_filtered(report: Report, known: Mapping[str, PartRow], incident: IncidentRow | None) -> Report:
    """Returns what may count of a report that a route's filter has dropped.

    Its good news counts. Its failures can only keep an open incident from ending. None of their words or severities are
    taken, since the filter may be there to keep them from Claude and from people.
    """
    recoveries = [each for each in report.parts if not each.failing]
    failures = [each for each in report.parts if each.failing]
    if not incident or incident.ending:
        would_hide_a_failure = bool(failures) and incident is not None and incident.ending == "stale"
        return replace(report, parts=() if would_hide_a_failure else tuple(recoveries))
    unrecovered = {key: each for key, each in known.items() if each.state is not PartState.RECOVERED}
    may_end_it = any(each.key in unrecovered for each in recoveries)
    kept = []
    for part in failures:
        before = unrecovered.get(part.key)
        if before:
            kept.append(replace(part, label=before.label, severity=before.severity, occurrence=before.occurrence))
        elif may_end_it:
            kept.append(replace(part, label="", severity=incident.severity, occurrence=FILTERED))
    return replace(report, parts=(*recoveries, *kept))


def _is_shown_failing(part: PartRow) -> bool:
    return part.state is PartState.FAILING and part.occurrence != FILTERED


def _position_after(part: Part, before: PartRow | None, *, reminds: bool) -> list[float] | None:
    """Returns the position of the part's newest news once this news has counted, or None if it is too old to count."""
    order = list(part.order)
    if not before:
        return order
    known = list(before.position)
    if not order:
        return known
    if part.failing and reminds and order <= known:
        # A reminder carries the time at which its failure began, and so looks older than it is. It must count, or a
        # live failure could be shown as resolved. If it overrules a recovery, the position moves to just past that
        # recovery, so that a late copy of the recovery cannot count again.
        return [*known, 0] if before.state is PartState.RECOVERED else known
    # An order that comes with a head ends in a time. The later news knows best what the head is, and the head wins.
    is_late = order[-1:] < known[-1:]
    head = before.head if is_late else part.head
    if head and part.revision != before.revision:
        if head == part.revision:
            return order
        # If neither is the head, the order may be wrong. Late good news then waits for the head's own word.
        if head == before.revision or (is_late and not part.failing):
            return None
    return order if order >= known else None
