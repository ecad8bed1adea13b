"""Records each change to an incident that its timeline shows, such as an acknowledgement or the recovery."""

from collections.abc import Iterator

from channelkit.store.incidents import IncidentRow
from channelkit.store.steps import StepRow
from channelkit.store.store import Store
from channelkit.store.table import seq_at


def record_steps(store: Store, before: IncidentRow, after: IncidentRow) -> None:
    """Call this inside `Store.commit`, each time that an incident is stored."""
    for step in _steps(before, after, store.clock.steady()):
        store.steps.add(step._replace(seq=store.next_seq(), incident=after.seq))


def _steps(before: IncidentRow, after: IncidentRow, now: float) -> Iterator[StepRow]:
    if after.ending != before.ending:
        yield StepRow(0, after.ending or "relapsed")
    elif before.severity and after.severity and after.severity != before.severity:
        yield StepRow(0, "severity", name=after.severity)
    if after.acknowledged_by and not before.acknowledged_by:
        yield StepRow(0, "acknowledged", name=after.acknowledged_by)
    if after.muted_until > now and after.muted_until != before.muted_until:
        yield StepRow(0, "muted", name=after.muted_by, refers_to=seq_at(after.muted_until))
    elif before.muted_until > now >= after.muted_until and not after.ending:
        yield StepRow(0, "unmuted")
    for chat in after.escalate_to[before.escalated : after.escalated]:
        yield StepRow(0, "escalated", name=chat)
