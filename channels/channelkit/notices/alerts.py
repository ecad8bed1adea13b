"""Writes the notices about alerts that Claude has not dealt with, such as "2 alerts did not reach Claude".

`events.py` decides when such a notice is owed. It is worded only when it is due, so that it tells the truth at that
moment, and so that a storm of alerts becomes a few messages. For an alert that belongs to an incident, the incident's
card takes the place of the notice.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

from channelkit.api.redaction import redact
from channelkit.clock import with_local_times
from channelkit.delivery import destinations
from channelkit.delivery.outcomes import in_words
from channelkit.delivery.overview import Overview
from channelkit.delivery.presentation import STILL_FAILING
from channelkit.delivery.waits import WaitKind, why_ended
from channelkit.incidents.tracker import MOST_CARDS_AT_ONCE
from channelkit.masking import masked
from channelkit.notices.draft import NoticeContext, NoticeDraft, NoticeText
from channelkit.notices.pacing import NoticePacing
from channelkit.store.event_rows import Destination, EventRow, NoAnswer
from channelkit.store.incidents import IncidentRow
from channelkit.store.notices import APPROVERS

ARRIVED = "alert_arrived"
WAITING = "alert_waiting"
UNANSWERED = "alert_unanswered"
ENDED = "alert_ended"
ANSWER_NOT_SENT = "alert_answer_not_sent"
PASSING_S = 120
"""How much longer than `hub.escalate_s` an alert may wait for something that should be over in a moment."""
UNANSWERED_S = 600
"""How long Claude is given to answer an alert, outside a running turn. Without hooks, nothing else shows that it has
stopped.
"""
GATHERED_S = 0.5
"""Many alerts that end together get their outcomes a slice at a time. Their notice waits this long, to cover
them all.
"""
FILTERED_S = 0.5
"""A new alert that an app's filter may yet drop is looked at again after this long."""
CALLER_GONE_S = 60
"""A script that has not looked at its alert for this long counts as no longer waiting."""
MOST_LINES = 8
LONGEST_TEXT = 600


class UnhandledAlertNotices(NoticeDraft):
    """Gathers the news about alerts that is due for one chat, or for the approvers."""

    reasons: ClassVar[tuple[str, ...]] = WAITING, UNANSWERED, ENDED, ANSWER_NOT_SENT
    gathers: ClassVar[tuple[str, ...]] = (WAITING,)
    last_words = (UNANSWERED,)
    pacing = NoticePacing("unhandled alerts", at_once=3, first_pause_s=15, longest_pause_s=900)

    def __init__(self, context: NoticeContext, audience: str, *, is_last_chance: bool) -> None:
        super().__init__(context, audience, is_last_chance=is_last_chance)
        self._messages: defaultdict[Destination, dict[str, Overview]] = defaultdict(dict)
        """The messages to send, one for each place that a reply would go to. Each has a section for each piece
        of news.
        """

    def read(self, reason: str, subjects: Sequence[int], *, is_early: bool) -> None:
        for first, seqs in self.alike(reason, subjects):
            if self._is_left_to_its_caller(reason, first, seqs):
                continue
            if reason == WAITING:
                self._read_waiting(first, seqs, is_early)
            elif reason == UNANSWERED:
                self._read_unanswered(first, seqs)
            elif reason == ANSWER_NOT_SENT:
                self.tell(reason, first, seqs, f"got no final answer. {in_words('unanswered', NoAnswer.NOT_SENT)}")
            else:
                self._read_ended(first, seqs)

    def wordings(self) -> list[NoticeText]:
        wordings = []
        for place, sections in self._messages.items():
            texts = []
            named = list[int]()
            for words, overview in sections.items():
                text, its_alerts = self._section(words, overview)
                texts.append(text)
                named += its_alerts
            wordings.append(
                NoticeText("\n\n".join([*texts, "Reply to this message to ask Claude about it."]), place.wanted, named)
            )
        return wordings

    def tell(self, reason: str, first: EventRow, seqs: list[int], words: str) -> None:
        """Adds alerts to the section with these words, which will follow a count such as “2 alerts”."""
        left = seqs if reason == ANSWER_NOT_SENT else self._not_covered_by_cards(seqs)
        if left:
            overview = self._messages[self._place_of(first)].setdefault(words, Overview(0, first))
            overview.add(self.context.store.events.summaries_among(left))
        self.told(reason, seqs)

    def _not_covered_by_cards(self, seqs: list[int]) -> list[int]:
        """Sends or edits the cards of these alerts' incidents, unless there are many. Returns the other alerts."""
        store = self.context.store
        by_alert = store.incidents.of_events(seqs)
        incidents = set(by_alert.values())
        if len(incidents | self.cards_sent) > MOST_CARDS_AT_ONCE:
            self.told_of_incidents(sorted(incidents))
            return seqs
        covered = {each.seq for each in store.incidents.among(incidents) if self._is_covered_by_a_card(each)}
        return [seq for seq in seqs if by_alert.get(seq) not in covered]

    def _is_covered_by_a_card(self, incident: IncidentRow) -> bool:
        """Sends or edits the incident's card. Returns False if the audience needs a message as well."""
        cards = self.context.incident_cards
        self.edit_cards(incident.seq)
        if incident.state(self.context.store.clock.steady()) in ("resolved", "muted"):
            return True
        # An edit notifies nobody. That will do only for someone who already knows that it is failing.
        if incident.last_words.get(self.audience) == "failing" and cards.is_kept_current(incident, self.audience):
            return True
        has_card = cards.has_card(incident, self.audience)
        if not has_card:
            self.send_card(incident.seq)
        self.told_of_incidents([incident.seq])
        return not has_card

    def _is_left_to_its_caller(self, reason: str, alert: EventRow, seqs: list[int]) -> bool:
        """Returns whether to say nothing for now, because a script waits for the alert and will get the news itself.

        The approvers are told after all if the script stops waiting.
        """
        if self.audience != APPROVERS or not alert.caller_waits:
            return False
        if alert.outcome and alert.caller_seen_at >= alert.ended_at:
            self.drop(reason, seqs)
            return True
        gone_at = alert.caller_seen_at + CALLER_GONE_S
        if gone_at > self.context.store.clock.steady():
            self.put_off(reason, seqs, gone_at)
            return True
        return False

    def _place_of(self, alert: EventRow) -> Destination:
        """Returns where a reply to a notice about this alert would go, without the time, so that alerts can be grouped
        by it. Alerts that no task has begun on are grouped whatever their tasks.
        """
        place = destinations.of_event(self.context.store, self.context.sessions, alert) or Destination()
        return place._replace(pinned_at=0, task=place.task if alert.holder else 0)

    def _read_waiting(self, alert: EventRow, seqs: list[int], is_early: bool) -> None:
        why = self.context.waits.why(alert)
        if not why or why.kind is WaitKind.ENDED:
            self.drop(WAITING, seqs)
            return
        words = f"waiting for Claude: {why}."
        # A notice that is not due yet goes only if the same news is being sent anyway.
        if is_early:
            if words in self._messages.get(self._place_of(alert), ()):
                self.tell(WAITING, alert, seqs, words)
            return
        patient_until = alert.queued_at + self.context.config_file.hub.escalate_s + PASSING_S
        if (
            why.kind is WaitKind.PASSING
            and self.context.store.clock.steady() < patient_until
            and not self.is_last_chance
        ):
            self.put_off(WAITING, seqs, patient_until)
        else:
            self.tell(WAITING, alert, seqs, words)

    def _read_unanswered(self, alert: EventRow, seqs: list[int]) -> None:
        is_answered = alert.state == "answered" and alert.outcome != "interrupted"
        if is_answered or alert.is_unseen or alert.outcome not in ("", "unanswered", "interrupted"):
            self.drop(UNANSWERED, seqs)
        elif alert.outcome:
            self.tell(UNANSWERED, alert, seqs, f"got no final answer. {in_words(alert.outcome, alert.outcome_detail)}")
        elif not self.put_off_while_answer_may_come(UNANSWERED, alert, seqs, UNANSWERED_S):
            self.tell(UNANSWERED, alert, seqs, f"got no answer: {self.context.waits.why_unanswered(alert)}.")

    def _read_ended(self, alert: EventRow, seqs: list[int]) -> None:
        why = why_ended(alert)
        if why:
            self.tell(ENDED, alert, seqs, f"did not reach Claude: {why}.")
        elif alert.outcome in ("failed", "stopped"):
            self.tell(ENDED, alert, seqs, f"got no final answer. {in_words(alert.outcome, alert.outcome_detail)}")
        else:
            self.drop(ENDED, seqs)

    def _section(self, words: str, overview: Overview) -> tuple[str, list[int]]:
        """Returns the text of one section, and the newest alert of each of its lines."""
        groups = overview.worst_first(lambda groups: len(groups) <= MOST_LINES)
        named = [max(group.seqs) for group in groups[:MOST_LINES]]
        alone = self.context.store.events.get(named[0]) if overview.size == 1 else None
        if alone:
            # The text is masked before it is cut, since a cut could leave half of a password that is no longer
            # recognised.
            text = with_local_times(masked(redact(alone.head.strip())))
            if len(text) > LONGEST_TEXT:
                text = f"{text[:LONGEST_TEXT]}…"
            if STILL_FAILING in json.loads(alone.meta):
                text += "\nThis did not end the incident, which was still failing."
            return f"1 alert {words}\n{text}\n({alone.event_id})", named
        lines = [f"• {group.standing:,} × {with_local_times(redact(group.what))}" for group in groups[:MOST_LINES]]
        rest = sum(len(group.seqs) for group in groups[MOST_LINES:])
        if rest:
            lines.append(f"• {rest:,} more")
        return "\n".join([f"{overview.size:,} alerts {words}", *lines]), named


class NewAlertNotices(UnhandledAlertNotices):
    """Gathers the alerts that a person is shown as soon as they arrive, because their source has `notify =
    "always"`.
    """

    reasons = (ARRIVED,)
    gathers = ()
    pacing = NoticePacing("new alerts", at_once=3, first_pause_s=15, longest_pause_s=60)

    def read(self, reason: str, subjects: Sequence[int], *, is_early: bool) -> None:
        for first, seqs in self.alike(reason, subjects):
            why = self.context.waits.why(first)
            if first.awaits_apps and first.state == "stored" and not self.is_last_chance:
                self.put_off(ARRIVED, seqs, self.context.store.clock.steady() + FILTERED_S)
            elif first.incident and first.state == "answered" and first.answer_in:
                self.drop(ARRIVED, seqs)  # The answer has already brought the card.
            elif why and why.kind is WaitKind.NO_SESSION:
                self.tell(ARRIVED, first, seqs, f"waiting for Claude: {why}.")
                self.told(WAITING, seqs)
            else:
                self.tell(ARRIVED, first, seqs, "for Claude:")
