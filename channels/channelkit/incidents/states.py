"""The rules of an incident, as one pure function, `advance`.

It takes an incident and something that has happened to it. It returns the incident as it then is, the news that people
are owed, and what Claude should get. `tracker.py` stores the result and carries it out.

An incident is failing for as long as any of its parts is. It is resolved only once every part that failed has had later
good news. If the source only stops mentioning a part, the incident ends as `stale`, and never as resolved.
"""

import math
from collections.abc import Mapping, Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from channelkit.api.reports import severity_rank
from channelkit.incidents.parts import PartChange
from channelkit.store.incidents import Ending, IncidentRow, LastWord
from channelkit.store.notices import APPROVERS


class IncidentLimits(NamedTuple):
    """The settings under `[hub]` that the rules depend on."""

    flap_s: float
    max_age_s: float
    keep_s: float

    def longest_silence_s(self, incident: IncidentRow) -> float:
        """Returns how long the source may say nothing of a failing part before it counts as no longer reported."""
        return self.max_age_s if incident.reminds else self.keep_s


class Alerted(NamedTuple):
    """An alert about the incident has arrived."""

    changes: Sequence[PartChange]
    severity: str
    """The worst severity among the parts that are now failing."""
    event: int
    passed_rank: int
    """See `PartTable.worst_passed_rank`."""
    earlier_alert_waits: bool = False
    """True if the last alert that was queued for Claude has yet to go to a session."""
    is_filtered: bool = False
    """True if Claude must not get this alert, whatever it says."""
    delivers_repeats: bool = False
    """True if the source's settings ask for Claude to get every alert."""
    awaits_apps: bool = False
    """True if an app may yet drop it. What Claude gets is then decided later, by `PassedApps`."""


class Failure(NamedTuple):
    """The bad news in one alert, which decides whether Claude gets it."""

    event: int
    rank: int
    """The `severity_rank` of the worst part that the alert itself names."""
    new_parts: Mapping[str, str]
    """The key and the occurrence of each part that has begun to fail, or has failed anew."""
    unheard_parts: Mapping[str, str]
    """The same for the parts that only dropped or undecided alerts have reported. They are new if that stays so."""
    ranks: Mapping[str, int]
    """The key and the `severity_rank` of each part that is new or unheard, or whose severity has changed."""
    names_the_worst_part: bool = False
    is_always_sent: bool = False


class PassedApps(NamedTuple):
    """The apps' filters, if any, have let an alert through. One that they drop changes nothing for Claude."""

    failure: Failure
    earlier_alert_waits: bool
    passed_rank: int
    """See `PartTable.worst_passed_rank`."""


class FellSilent(NamedTuple):
    """The source has stopped mentioning some of the failing parts."""

    parts: int
    """How many they are."""
    severity: str
    """The worst severity among the parts that are still failing."""
    quiet_since: float


class Answered(NamedTuple):
    """Claude has answered one of the incident's alerts."""

    wants_a_card: bool = True
    """False if the answer was about so many incidents that a card for each would be a flood."""
    is_on_the_card: bool = False
    """True if the answer has gone on the incident's card, and so made no message of its own."""


class Told(NamedTuple):
    """An audience has been sent a message that says how the incident stands."""

    audience: str
    word: LastWord


class Acknowledged(NamedTuple):
    by: str
    chat_ids: Sequence[str] = ()
    """The IDs of the chat in which that was done, which needs no message about it."""


class Muted(NamedTuple):
    by: str
    until: float


class Unmuted(NamedTuple):
    pass


class TimePassed(NamedTuple):
    passed_rank: int
    """See `PartTable.worst_passed_rank`."""


Happening = Alerted | PassedApps | FellSilent | Answered | Told | Acknowledged | Muted | Unmuted | TimePassed


class News(StrEnum):
    """What a person can be owed about an incident. The values are the reasons in the `notices` table."""

    ANSWERED = "incident_answered"
    """Claude has answered, so the chat should have a card."""
    ENDED = "incident_ended"
    STILL_FAILING = "incident_still_failing"
    UNACKNOWLEDGED = "incident_unacknowledged"
    ACKNOWLEDGED = "incident_acknowledged"
    MUTE_OVER = "incident_mute_over"
    NOW_CRITICAL = "incident_now_critical"
    UNCOVERED_BY_PART = "incident_uncovered_by_part"
    """A new part has failed, which ends the acknowledgement and the mute."""
    UNCOVERED_BY_SEVERITY = "incident_uncovered_by_severity"


class ForClaude(Enum):
    """What to do about Claude's queue."""

    NOTHING = auto()
    QUEUE_ALERT = auto()
    """Queue the alert that has just arrived."""
    REPLACE_ALERT = auto()
    """Queue it in place of the one that still waits."""
    QUEUE_UNSENT_NEWS = auto()
    """Queue the alert of the worst part whose failure was folded, and which is still failing."""
    WITHDRAW = auto()
    """Withdraw the alerts that still wait, since the problem is over."""


class IncidentStep(NamedTuple):
    """The result of `advance`."""

    incident: IncidentRow
    news: Sequence[tuple[News, str]] = ()
    """Each piece of news with the audience that is owed it."""
    for_claude: ForClaude = ForClaude.NOTHING
    undecided: Failure | None = None
    """Set if Claude may get the alert, once it has passed the apps' filters."""


def opened(
    seq: int, number: int, cause: str, now: float, *, audience: str, after_s: float, earlier: IncidentRow | None
) -> IncidentRow:
    """Returns a new incident, to be given its first alert. `earlier` is the last incident with the same cause."""
    incident = IncidentRow(seq, number, cause, quiet_since=now, escalate_at=now + after_s)
    if earlier and earlier.last_words.get(audience) == "resolved":
        # If nothing else is said to that chat, "recovered" must not stay the last word.
        return incident._replace(last_words={audience: "resolved"}, remind_at=now + after_s)
    return incident


def takes_a_failure(incident: IncidentRow, now: float, limits: IncidentLimits) -> bool:
    """Returns whether a failure now belongs to this incident. Otherwise it opens a new one."""
    return not incident.ending or now < max(incident.ended_at + limits.flap_s, incident.muted_until)


def advance(incident: IncidentRow, happening: Happening, now: float, limits: IncidentLimits) -> IncidentStep:
    match happening:
        case Alerted():
            return _alerted(incident, happening, now, limits)
        case PassedApps():
            return _for_claude(incident, happening, now, limits)
        case FellSilent(count, severity, quiet_since):
            incident = incident._replace(
                failing=incident.failing - count, unreported=incident.unreported + count, quiet_since=quiet_since
            )
            return IncidentStep(incident._replace(severity=severity)) if incident.failing else _ended(incident, now)
        case Answered(wants_a_card, is_on_the_card):
            return _answered(incident, now, wants_a_card=wants_a_card, is_on_the_card=is_on_the_card)
        case Told(audience, word):
            return _told(incident, audience, word)
        case Acknowledged(by, chat_ids):
            others = [(News.ACKNOWLEDGED, each) for each in incident.last_words if each not in chat_ids]
            return IncidentStep(_covered(incident, now)._replace(acknowledged_by=by), others)
        case Muted(by, until):
            return IncidentStep(_covered(incident, now)._replace(muted_by=by, muted_until=until))
        case Unmuted():
            return IncidentStep(_without_mute(incident, now))
        case TimePassed(passed_rank):
            return _time_passed(incident, passed_rank, now, limits)


def due_at(incident: IncidentRow, limits: IncidentLimits) -> float | None:
    """Returns when `TimePassed` or `FellSilent` will next change the incident, or None if neither will."""
    if incident.ending:
        return None
    moments = [incident.quiet_since + limits.longest_silence_s(incident)]
    if incident.has_unsent_news:
        moments.append(incident.sent_at + limits.flap_s)
    if incident.muted_until:
        moments.append(incident.muted_until)
    else:
        moments += incident.remind_at or math.inf, _next_escalation_at(incident)
    return min(moments)


def _alerted(before: IncidentRow, alert: Alerted, now: float, limits: IncidentLimits) -> IncidentStep:
    changes = alert.changes
    incident = before._replace(
        failing=before.failing + sum(each.is_failing for each in changes) - sum(each.was_failing for each in changes),
        unreported=max(before.unreported - sum(each.was_unreported for each in changes), 0),
    )
    if not incident.failing:
        ended = _ended(incident, now)
        withdraws = not before.ending or ended.incident.ending != before.ending
        if not withdraws or (alert.delivers_repeats and not alert.is_filtered):
            return ended
        if alert.earlier_alert_waits:
            ended = ended._replace(incident=ended.incident._replace(sent_at=0))
        return ended._replace(for_claude=ForClaude.WITHDRAW)

    rank = severity_rank(alert.severity)
    is_first = not before.failing and not before.ending
    has_risen = not is_first and rank < before.worst_rank
    incident = incident._replace(severity=alert.severity, worst_rank=rank if is_first else min(rank, before.worst_rank))
    if before.ending:
        incident = _relapsed(incident, now)
    if not before.failing:
        incident = incident._replace(since=min(each.after.since for each in changes if each.is_failing))

    news = None if alert.is_filtered else _why_no_longer_covered(incident, changes, rank)
    if news:
        incident = _uncovered(incident, now)
    elif has_risen and incident.is_critical and not before.is_critical:
        news = News.NOW_CRITICAL
    owed = [(news, each) for each in incident.last_words] if news else []
    failure = _failure_in(alert, incident)
    if not failure or alert.awaits_apps:
        return IncidentStep(incident, owed, undecided=failure)
    passed = PassedApps(failure, alert.earlier_alert_waits, alert.passed_rank)
    return _for_claude(incident, passed, now, limits)._replace(news=owed)


def _failure_in(alert: Alerted, incident: IncidentRow) -> Failure | None:
    """Returns the bad news in an alert, or None if it has none that Claude could be sent."""
    failing = [each for each in alert.changes if each.is_failing]
    if alert.is_filtered or not failing:
        return None
    new_parts = {}
    unheard_parts = {}
    ranks = {}
    for change in failing:
        if change.is_a_new_failure or change.has_a_new_severity:
            ranks[change.after.key] = change.after.rank
        if change.is_a_new_failure or change.is_heard_at_last:
            new_parts[change.after.key] = change.after.occurrence
        elif change.after.is_unheard:
            unheard_parts[change.after.key] = change.after.occurrence
    rank = min(each.after.rank for each in failing)
    if not (ranks or alert.delivers_repeats or _has_risen_for_claude(incident, rank)):
        return None
    return Failure(
        alert.event,
        rank,
        new_parts,
        unheard_parts,
        ranks,
        names_the_worst_part=rank <= severity_rank(alert.severity),
        is_always_sent=alert.delivers_repeats or (bool(new_parts) and incident.is_run),
    )


def _has_risen_for_claude(incident: IncidentRow, rank: int) -> bool:
    return incident.sent_rank is None or rank < incident.sent_rank


def _with_past_peak_forgotten(incident: IncidentRow, passed_rank: int) -> IncidentRow:
    """Call this as Claude is sent an alert. If the incident is milder by now, its next rise is then news again."""
    if incident.sent_rank is None:
        return incident
    return incident._replace(sent_rank=max(incident.sent_rank, passed_rank))


def _for_claude(incident: IncidentRow, alert: PassedApps, now: float, limits: IncidentLimits) -> IncidentStep:
    """Decides whether Claude gets an alert that has bad news."""
    failure = alert.failure
    has_risen = _has_risen_for_claude(incident, failure.rank)
    sent = _with_past_peak_forgotten(incident, alert.passed_rank)
    sent = sent._replace(sent_event=failure.event, sent_at=now, has_unsent_news=False)
    if _has_risen_for_claude(sent, failure.rank):
        sent = sent._replace(sent_rank=failure.rank)
    if failure.is_always_sent:
        return IncidentStep(sent, (), ForClaude.QUEUE_ALERT)
    if not failure.new_parts and not has_risen:
        return IncidentStep(incident)
    if alert.earlier_alert_waits and failure.names_the_worst_part:
        return IncidentStep(sent, (), ForClaude.REPLACE_ALERT)
    if has_risen or not incident.sent_at or now >= incident.sent_at + limits.flap_s:
        return IncidentStep(sent, (), ForClaude.QUEUE_ALERT)
    return IncidentStep(incident._replace(has_unsent_news=not incident.ending))


def _ended(incident: IncidentRow, now: float) -> IncidentStep:
    """Ends an incident that has no failing part. One that has ended as stale can still become resolved."""
    ending: Ending = "stale" if incident.unreported else "resolved"
    if ending == incident.ending:
        return IncidentStep(incident)
    return _with_closing_news(incident._replace(ending=ending, ended_at=now, remind_at=0, has_unsent_news=False))


def _with_closing_news(incident: IncidentRow) -> IncidentStep:
    """If the incident has ended, owes that news to each audience whose last word on it was something else."""
    if not incident.ending or not incident.can_recover:
        return IncidentStep(incident)
    return IncidentStep(
        incident, [(News.ENDED, audience) for audience, word in incident.last_words.items() if word != incident.ending]
    )


def _relapsed(incident: IncidentRow, now: float) -> IncidentRow:
    """Opens an ended incident again. The time for which it was over does not count towards its next escalation."""
    incident = incident._replace(
        ending="",
        ended_at=0,
        relapses=incident.relapses + 1,
        quiet_since=now,
        remind_at=now + incident.escalate_after_s,
        escalate_at=incident.escalate_at + now - incident.ended_at,
    )
    return _without_mute(incident, now) if 0 < incident.muted_until <= now else incident


def _told(incident: IncidentRow, audience: str, word: LastWord) -> IncidentStep:
    last_words = {**incident.last_words, audience: word}
    if all(each == "failing" for each in last_words.values()):
        incident = incident._replace(remind_at=0)
    return _with_closing_news(incident._replace(last_words=last_words))


def _answered(incident: IncidentRow, now: float, *, wants_a_card: bool, is_on_the_card: bool) -> IncidentStep:
    incident = incident._replace(answered_at=now)
    audience = incident.audience
    if not audience:
        return IncidentStep(incident)
    card = [(News.ANSWERED, audience)] if wants_a_card else []
    if audience == APPROVERS:
        # No chat has had the answer. The approvers need a card only if it is up to them to stop an escalation.
        return IncidentStep(incident, card if incident.escalate_to and not incident.ending else ())
    last_word = incident.last_words.get(audience)
    if incident.ending and last_word in (None, incident.ending) and wants_a_card:
        return IncidentStep(incident, card)  # The card will say that it is over, or already does.
    # An answer is often only an edit to a card, which notifies nobody. So it never puts off a reminder that is coming.
    if not incident.ending and incident.can_recover and not incident.remind_at:
        incident = incident._replace(remind_at=now + incident.escalate_after_s)
    if is_on_the_card and last_word == "resolved":
        return IncidentStep(incident, card)  # The chat's last message is still "Recovered".
    step = _with_closing_news(incident._replace(last_words={**incident.last_words, audience: "answered"}))
    return step._replace(news=[*card, *step.news])


def _time_passed(incident: IncidentRow, passed_rank: int, now: float, limits: IncidentLimits) -> IncidentStep:
    if incident.ending:
        return IncidentStep(incident)
    news = []
    for_claude = ForClaude.NOTHING
    if incident.has_unsent_news and now >= incident.sent_at + limits.flap_s:
        incident = _with_past_peak_forgotten(incident, passed_rank)._replace(has_unsent_news=False)
        for_claude = ForClaude.QUEUE_UNSENT_NEWS
    if incident.muted_until > now:
        return IncidentStep(incident, (), for_claude)
    if incident.muted_until:
        incident = _without_mute(incident, now)._replace(remind_at=0)
        news += [(News.MUTE_OVER, each) for each in incident.last_words]
    if 0 < incident.remind_at <= now:
        incident = incident._replace(remind_at=0)
        news += [(News.STILL_FAILING, each) for each, word in incident.last_words.items() if word != "failing"]
    if _next_escalation_at(incident) <= now:
        news.append((News.UNACKNOWLEDGED, incident.escalate_to[incident.escalated]))
        if incident.audience and incident.audience not in incident.last_words:
            news.append((News.UNACKNOWLEDGED, incident.audience))
        # The next wait starts now, however late this is. So after a long sleep, the chats are still told one by one.
        incident = incident._replace(escalated=incident.escalated + 1, escalate_at=now + incident.escalate_after_s)
    return IncidentStep(incident, news, for_claude)


def _next_escalation_at(incident: IncidentRow) -> float:
    has_a_chat_left = incident.escalated < len(incident.escalate_to)
    return incident.escalate_at if has_a_chat_left and not incident.acknowledged_by else math.inf


def _covered(incident: IncidentRow, now: float) -> IncidentRow:
    return incident._replace(covered_at=now, covered_rank=severity_rank(incident.severity))


def _why_no_longer_covered(incident: IncidentRow, changes: Sequence[PartChange], rank: int) -> News | None:
    """Returns why an alert ends the acknowledgement and the mute, if there is one and it does."""
    if not incident.acknowledged_by and not incident.muted_until:
        return None
    if rank < incident.covered_rank:
        return News.UNCOVERED_BY_SEVERITY
    for change in changes:
        # A part that has stopped failing since `covered_at` was failing then, so its relapse is covered.
        was_covered = change.before is not None and change.before.changed_at > incident.covered_at
        if change.is_failing and not change.was_shown_failing and not was_covered:
            return News.UNCOVERED_BY_PART
    return None


def _uncovered(incident: IncidentRow, now: float) -> IncidentRow:
    """Ends the acknowledgement and the mute. Escalation starts again from its first chat."""
    return _without_mute(incident, now)._replace(acknowledged_by="", escalated=0)


def _without_mute(incident: IncidentRow, now: float) -> IncidentRow:
    return incident._replace(muted_by="", muted_until=0, escalate_at=now + incident.escalate_after_s)
