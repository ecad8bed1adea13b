"""Keeps one incident for each problem. It passes whatever happens to `states.advance`, and carries out the result.

No other code changes a stored incident. Every method must be called inside `Store.commit`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from channelkit.api.messages import Message, Outcome
from channelkit.api.reports import Report, severity_rank
from channelkit.config.config_file import ConfigFile
from channelkit.config.hub_settings import HubSettings
from channelkit.incidents import parts, reports, states
from channelkit.incidents.parts import PartChange
from channelkit.incidents.states import ForClaude, Happening, IncidentLimits, IncidentStep, News
from channelkit.incidents.steps import record_steps
from channelkit.incidents.wording import MOST_PARTS_LISTED
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER
from channelkit.store.event_rows import EventRow
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.incidents import IncidentRow
from channelkit.store.retention import SHORTEST_MEMORY_S
from channelkit.store.store import Store
from channelkit.store.undecided_alerts import UndecidedAlert

MOST_CARDS_AT_ONCE = 5
"""If more incidents than this have the same news, they share one message, and get no cards."""
ADVANCED_AT_ONCE = 100
"""The most incidents to change in one commit, since the hub waits meanwhile."""
REDRAW_PAUSE_S = 3
"""While alerts keep coming, an incident's cards are edited at most this often."""
COUNT_REDRAW_PAUSE_S = 60
"""The same, for a card that has more failing parts than it lists. Mostly, only its count of the rest then changes."""
SILENCE_CHECKED_EVERY_S = 60
GATHERED_S = 0.25
"""News waits this long, so that incidents which change together share a message."""
_CRITICAL_IF_THE_INCIDENT_IS = (
    News.NOW_CRITICAL,
    News.UNCOVERED_BY_PART,
    News.UNCOVERED_BY_SEVERITY,
    News.STILL_FAILING,
)


class Fate(Enum):
    """What becomes of an alert itself, once its incident has been updated."""

    QUEUED = auto()
    """It is stored, and Claude gets it. If it awaits the apps' filters, it can still be folded after those."""
    FOLDED = auto()
    """It is stored, and Claude does not get it."""
    REPEAT = auto()
    """It only repeats the latest state, and is not stored."""
    FILTERED = auto()
    """It mattered only to its incident, and is not stored."""


class Filing(NamedTuple):
    """What `IncidentTracker.take` has made of an alert."""

    fate: Fate
    incident: int = 0
    """The incident to store with the alert."""
    repeated_event: int = 0
    """For a repeat, the newest alert that is stored."""
    is_misleading: bool = False
    """True if Claude gets good or neutral news although the problem is still failing."""


def _pause_before_redraw(before: IncidentRow, step: IncidentStep) -> float:
    """Returns how long after its last edit a card may be edited for an alert."""
    after = step.incident
    if after.ending != before.ending:
        return 0
    has_a_count = min(before.failing, after.failing) > MOST_PARTS_LISTED
    shown_beside_it = attrgetter("severity", "acknowledged_by", "muted_until")
    if has_a_count and shown_beside_it(after) == shown_beside_it(before):
        return COUNT_REDRAW_PAUSE_S
    return REDRAW_PAUSE_S


def limits_of(hub: HubSettings) -> IncidentLimits:
    return IncidentLimits(hub.flap_s, hub.max_age_s, hub.keep_days * 86400 or SHORTEST_MEMORY_S)


@dataclass(frozen=True, slots=True)
class IncidentTracker:
    """Updates incidents for alerts, for people's actions and for the passing of time. It also listens to events."""

    _store: Store
    _config_file: ConfigFile

    def take(self, alert: EventRow, message: Message) -> Filing:
        """Updates the incident of an alert that is about to be stored, and says what to do with the alert."""
        report = reports.report_of(self._store, alert, message)
        if report is None:
            return Filing(Fate.FILTERED if message.resolves else Fate.QUEUED)
        now = self._store.clock.steady()
        cause = reports.cause_of(alert, message)
        incident = self._store.incidents.latest_of(cause)
        is_long_over = incident and not states.takes_a_failure(incident, now, self._limits())
        if is_long_over and not message.resolves and any(each.failing for each in report.parts):
            self._store.incident_parts.forget_unreported(cause)  # They must not keep a new incident from resolving.
        known = {each.key: each for each in self._store.incident_parts.among(cause, [p.key for p in report.parts])}
        if message.resolves:
            report = parts.what_counts_if_filtered(report, known, incident)
        changes = parts.changes_from(
            report,
            known,
            cause=cause,
            event=0 if message.resolves or alert.awaits_apps else alert.seq,
            sent_event=incident.sent_event if incident else 0,
            now=now,
        )
        for change in changes:
            self._store.incident_parts.save(change.after)
        if any(each.is_failing for each in changes):
            incident = self._for_a_failure(incident, cause, alert, message, report, now)
        if not incident:
            return Filing(_fate_if_not_a_failure_for_claude(message, report, changes))
        return self._alerted(incident, alert, message, report, changes, now)

    def advance(self, incident: IncidentRow, happening: Happening) -> IncidentRow:
        """Applies a happening, and returns the incident as it then is. It must have been read in this same commit."""
        step = states.advance(incident, happening, self._store.clock.steady(), self._limits())
        if not isinstance(happening, states.Told):
            self._store.incident_cards.redraw([incident.seq])
        return self._carry_out(incident, step)

    def told(self, seqs: Sequence[int], audience: str) -> None:
        """Records that an audience has been sent a message which says how these incidents stand."""
        for incident in self._store.incidents.among(seqs):
            self.advance(incident, states.Told(audience, incident.ending or "failing"))

    def filtered(self, alert: EventRow, *, is_dropped: bool) -> None:
        """Decides whether Claude gets an alert that the apps' filters have finished with, and folds it if not."""
        undecided = self._store.undecided_alerts.take(alert.seq)
        incident = self._store.incidents.get(alert.incident)
        if not incident or alert.state != "stored":
            return
        if is_dropped:
            if incident.sent_rank is None:  # The incident's card can then say why Claude has not heard of it.
                self._store.incidents.save(incident._replace(sent_event=alert.seq))
            return
        if undecided:
            failure = states.Failure(**json.loads(undecided.failure))
        else:  # Damage to the database has lost it. The mildest rank cannot hide a later rise.
            failure = states.Failure(alert.seq, severity_rank("info"), {}, {}, {}, is_always_sent=True)
        if alert.task:  # People have been told already that the task gets this alert.
            failure = failure._replace(is_always_sent=True)
        new_parts = {**failure.new_parts, **self._record_as_passed(incident, failure)}
        earlier = self._waiting_alert_of(incident) if incident.sent_event < alert.seq else None
        passed = states.PassedApps(
            failure._replace(new_parts=new_parts),
            earlier_alert_waits=earlier is not None,
            passed_rank=self._store.incident_parts.worst_passed_rank(incident.cause),
        )
        step = states.advance(incident, passed, self._store.clock.steady(), self._limits())
        if step.for_claude is ForClaude.NOTHING:
            self._store.events.give_up([alert.seq], "folded")
        elif step.for_claude is ForClaude.REPLACE_ALERT and earlier:
            self._replace(earlier, alert)
        self._store.incident_cards.redraw([incident.seq], REDRAW_PAUSE_S)
        self._carry_out(incident, step)

    def review(self) -> float:
        """Advances one slice of the incidents that are due, and returns when the hub should call it again."""
        now = self._store.clock.steady()
        for due in self._store.incidents.due(now, ADVANCED_AT_ONCE):
            incident = due
            if incident.new_answer:
                card = self._store.incident_cards.get(incident.seq)
                is_on_the_card = card is not None and card.event == incident.sent_event
                answered = states.Answered(wants_a_card=incident.new_answer == "alone", is_on_the_card=is_on_the_card)
                incident = self.advance(incident._replace(new_answer=""), answered)
            if not incident.ending and now >= incident.quiet_since + self._limits().longest_silence_s(incident):
                incident = self.advance(incident, self._silence(incident, now))
            self.advance(incident, states.TimePassed(self._store.incident_parts.worst_passed_rank(incident.cause)))
        due_at = self._store.incidents.next_due_at()
        return NEVER if due_at is None else due_at

    # These three make the tracker an `EventListener`. A card says how far Claude has come with the incident's alert.

    def queued_again(self, seqs: Sequence[int]) -> None:
        self._redraw_cards_of(seqs)

    def seen(self, seqs: Sequence[int]) -> None:
        self._redraw_cards_of(seqs)

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None:
        if outcome == "folded":
            return
        incidents = self._redraw_cards_of(seqs)
        if outcome == "answered" and incidents:
            self._store.incidents.note_answer(
                incidents, "alone" if len(incidents) <= MOST_CARDS_AT_ONCE else "in a storm"
            )

    def _redraw_cards_of(self, seqs: Sequence[int]) -> set[int]:
        """Has the cards of these events' incidents edited, and returns those incidents."""
        incidents = set(self._store.incidents.of_events(seqs).values())
        if incidents:
            self._store.incident_cards.redraw(incidents, REDRAW_PAUSE_S)
        return incidents

    def _limits(self) -> IncidentLimits:
        return limits_of(self._config_file.hub)

    def _for_a_failure(
        self, latest: IncidentRow | None, cause: str, alert: EventRow, message: Message, report: Report, now: float
    ) -> IncidentRow:
        """Returns the incident that a failure belongs to, which may be new, with that alert's words and settings."""
        if latest and message.resolves:
            return latest
        if latest and states.takes_a_failure(latest, now, self._limits()):
            incident = latest
        else:
            incident = states.opened(
                self._store.next_seq(),
                self._store.incidents.next_number(),
                cause,
                now,
                audience=alert.audience,
                after_s=message.escalate_after_s,
                earlier=latest,
            )
        return incident._replace(
            source=one_line(str(message.meta.get("route") or alert.user), 60),
            name=report.name,
            detail=report.detail,
            link=report.link,
            is_run=report.is_run,
            workflow=reports.workflow_of(alert, report),
            reminds=report.reminds,
            can_recover=bool(message.cause),
            audience=alert.audience,
            escalate_to=list(message.escalate_to),
            escalate_after_s=message.escalate_after_s,
        )

    def _alerted(
        self,
        incident: IncidentRow,
        alert: EventRow,
        message: Message,
        report: Report,
        changes: Sequence[PartChange],
        now: float,
    ) -> Filing:
        earlier = self._waiting_alert_of(incident)
        alerted = states.Alerted(
            changes,
            self._severity_of(incident),
            alert.seq,
            passed_rank=self._store.incident_parts.worst_passed_rank(incident.cause),
            earlier_alert_waits=earlier is not None,
            is_filtered=message.resolves,
            delivers_repeats=message.repeats == "deliver",
            awaits_apps=bool(alert.awaits_apps),
        )
        step = states.advance(incident, alerted, now, self._limits())
        words = reports.words_of(alert)
        if step.undecided or step.for_claude in (ForClaude.QUEUE_ALERT, ForClaude.REPLACE_ALERT):
            filing = Filing(Fate.QUEUED, incident.seq)
        else:
            has_new_words = incident.newest_words not in ("", words)
            fate = _fate_if_not_a_failure_for_claude(message, report, changes, has_new_words=has_new_words)
            # A recovery can come long after its incident, as when every later run passes too.
            belongs = fate is Fate.FOLDED and (not incident.ending or step.incident.ending != incident.ending)
            is_misleading = fate is Fate.QUEUED and not step.incident.ending
            filing = Filing(fate, incident.seq if belongs else 0, incident.newest_event, is_misleading)
        if filing.incident:
            counted = step.incident._replace(alerts=incident.alerts + 1, newest_event=alert.seq, newest_words=words)
            step = step._replace(incident=counted)
        if step.for_claude is ForClaude.REPLACE_ALERT and earlier:
            self._replace(earlier, alert)
        if step.undecided:
            self._store.undecided_alerts.add(UndecidedAlert(alert.seq, json.dumps(step.undecided._asdict())))
        if not all(each.is_a_repeat for each in changes):
            self._store.incident_cards.redraw([incident.seq], _pause_before_redraw(incident, step))
        self._carry_out(incident, step)
        return filing

    def _record_as_passed(self, incident: IncidentRow, failure: states.Failure) -> dict[str, str]:
        """Records in each of its parts that an alert has passed the apps' filters.

        Returns the key and the occurrence of each part whose failure this alert is the first to bring through them.
        """
        occurrences = {**failure.unheard_parts, **failure.new_parts}
        first_heard = {}
        for stored in self._store.incident_parts.among(incident.cause, list(failure.ranks)):
            part = stored
            if part.occurrence == occurrences.get(part.key) and (part.is_unheard or part.key in failure.new_parts):
                first_heard[part.key] = part.occurrence
                part = part._replace(passed_rank=None)
            elif part.is_unheard:
                continue  # It has failed anew while the filters ran. This alert does not tell Claude of that failure.
            rank = failure.ranks[part.key]
            passed = parts.with_passed_alert(part, event=failure.event, rank=rank, sent_event=incident.sent_event)
            self._store.incident_parts.save(passed)
        return first_heard

    def _waiting_alert_of(self, incident: IncidentRow) -> EventRow | None:
        """Returns the last alert that was queued for Claude, if it has yet to go to a session."""
        alert = self._store.events.get(incident.sent_event)
        return alert if alert and alert.state == "stored" else None

    def _replace(self, earlier: EventRow, alert: EventRow) -> None:
        # The new alert takes over the wait of the old one, so that a stream of them cannot put off its notice.
        self._store.notices.move(earlier.seq, alert.seq, is_critical=alert.is_critical)
        self._store.events.give_up([earlier.seq], "folded")

    def _severity_of(self, incident: IncidentRow) -> str:
        worst = self._store.incident_parts.failing(incident.cause, 1)
        return worst[0].severity if worst else ""

    def _silence(self, incident: IncidentRow, now: float) -> states.FellSilent:
        """Marks the parts that the source has not mentioned for too long, and returns that as a happening."""
        heard_by = now - self._limits().longest_silence_s(incident)
        count = self._store.incident_parts.mark_unreported(incident.cause, heard_by)
        quiet_since = max(self._store.incident_parts.quiet_since(incident.cause), heard_by + SILENCE_CHECKED_EVERY_S)
        return states.FellSilent(count, self._severity_of(incident), quiet_since)

    def _carry_out(self, before: IncidentRow, step: IncidentStep) -> IncidentRow:
        """Changes Claude's queue, owes the news, and stores the incident and the steps of its timeline."""
        store = self._store
        incident = step.incident
        now = store.clock.steady()
        if step.for_claude is ForClaude.WITHDRAW:
            waiting = store.events.waiting_in_incident(incident.seq)
            for start in range(0, len(waiting), CHANGED_AT_ONCE):
                store.events.give_up(waiting[start : start + CHANGED_AT_ONCE], "superseded")
        elif step.for_claude is ForClaude.QUEUE_UNSENT_NEWS:
            unsent = store.incident_parts.worst_unsent_failure(incident.cause, after=incident.sent_event)
            if unsent:
                store.events.replay([unsent], now)
                incident = incident._replace(sent_event=unsent, sent_at=now)
        for news, audience in step.news:
            is_critical = news is News.UNACKNOWLEDGED or (news in _CRITICAL_IF_THE_INCIDENT_IS and incident.is_critical)
            store.notices.owe([incident.incident_id], news, audience, now + GATHERED_S, is_critical=is_critical)
        incident = incident._replace(due_at=now if incident.new_answer else states.due_at(incident, self._limits()))
        store.incidents.save(incident)
        record_steps(store, before, incident)
        return incident


def _fate_if_not_a_failure_for_claude(
    message: Message, report: Report, changes: Sequence[PartChange], *, has_new_words: bool = False
) -> Fate:
    """Returns what becomes of an alert that is good news, old news, or no news at all."""
    if message.resolves:
        return Fate.FILTERED
    reports_a_failure = any(each.failing for each in report.parts)
    if message.repeats == "deliver" or (not reports_a_failure and (report.is_run or not report.parts)):
        return Fate.QUEUED
    # An alert with an ID or words of its own is worth keeping even if it changes nothing, unless it is a reminder.
    is_distinct = not report.reminds and (has_new_words or bool(message.id or message.dedupe_keys))
    return Fate.REPEAT if all(each.is_a_repeat for each in changes) and not is_distinct else Fate.FOLDED
