"""Writes the notices that follow an incident after its card, such as that it has recovered or is still failing.

`incidents/states.py` decides when each is owed. It is worded only when it is due, so that it is dropped if it has
ceased to be true, and so that many incidents can share one message.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from channelkit.incidents import wording
from channelkit.incidents.states import News
from channelkit.incidents.tracker import MOST_CARDS_AT_ONCE
from channelkit.notices.draft import NoticeContext, NoticeDraft, NoticeText
from channelkit.notices.pacing import NoticePacing
from channelkit.store.incidents import IncidentRow
from channelkit.store.notices import APPROVERS

MOST_LINES = 8
_RECOVERED = "Recovered"
_NO_LONGER_REPORTED = "No longer reported"
_FAILING_AFTER_ANSWER = "Still failing after Claude's answer"
_HEADINGS = {
    News.UNACKNOWLEDGED: "Nobody has acknowledged",
    News.ACKNOWLEDGED: "Acknowledged",
    News.MUTE_OVER: "The mute has ended, and it is still failing",
    News.NOW_CRITICAL: "Now critical",
    News.UNCOVERED_BY_PART: "No longer acknowledged or muted, because a new part is failing",
    News.UNCOVERED_BY_SEVERITY: "No longer acknowledged or muted, because its severity has risen",
}
_SILENT = (_RECOVERED, _NO_LONGER_REPORTED, _HEADINGS[News.ACKNOWLEDGED])


class IncidentNotices(NoticeDraft):
    """Gathers the news about incidents that is due for one chat, or for the approvers."""

    reasons = tuple(each for each in News if each is not News.ANSWERED)
    gathers = reasons
    pacing = NoticePacing("news of incidents", at_once=4, first_pause_s=15, longest_pause_s=300)

    def __init__(self, context: NoticeContext, audience: str, *, is_last_chance: bool) -> None:
        super().__init__(context, audience, is_last_chance=is_last_chance)
        self._worst: defaultdict[str, list[IncidentRow]] = defaultdict(list)
        """For each heading, the incidents that its message will name."""
        self._counts: Counter[str] = Counter()
        self._with_a_sound: set[str] = set()
        """The headings whose messages should notify the person."""

    def read(self, reason: str, subjects: Sequence[str], *, is_early: bool) -> None:
        news = News(reason)
        found = filter(None, map(self.context.store.incidents.find, subjects))
        incidents = [each for each in found if self._is_still_true(news, each)]
        has_room_for_cards = len(incidents) + len(self.cards_sent) <= MOST_CARDS_AT_ONCE
        for incident in incidents:
            lacks_a_card = has_room_for_cards and not self.context.incident_cards.has_card(incident, self.audience)
            if news is News.UNACKNOWLEDGED and lacks_a_card:
                self.send_card(incident.seq)
            else:
                heading = self._heading(news, incident)
                self._counts[heading] += 1
                if heading not in _SILENT and not _is_known_already(heading, incident):
                    self._with_a_sound.add(heading)
                self._worst[heading] = sorted([*self._worst[heading], incident], key=lambda each: each.worst_rank)[
                    :MOST_LINES
                ]
        # The notices are deleted, and not marked as sent, since each can be owed again. That comes first, because
        # being told can itself make one owed.
        self.drop(reason, subjects)
        if news is not News.ACKNOWLEDGED:
            self.told_of_incidents([each.seq for each in incidents])

    def wordings(self) -> list[NoticeText]:
        return [
            NoticeText(
                self._text(heading, incidents),
                events=[each.sent_event for each in incidents],
                silent=heading not in self._with_a_sound,
            )
            for heading, incidents in self._worst.items()
        ]

    def _is_still_true(self, news: News, incident: IncidentRow) -> bool:
        state = incident.state(self.context.store.clock.steady())
        last_word = incident.last_words.get(self.audience)
        if news is News.ENDED:
            return bool(incident.ending) and last_word != incident.ending
        if news is News.UNACKNOWLEDGED:
            return state == "open"
        if news is News.ACKNOWLEDGED:
            return state == "acknowledged" and not self.context.incident_cards.is_kept_current(incident, self.audience)
        if news is News.STILL_FAILING and last_word == "failing":
            return False
        return state in ("open", "acknowledged")

    def _heading(self, news: News, incident: IncidentRow) -> str:
        if news is News.ENDED:
            return _RECOVERED if incident.ending == "resolved" else _NO_LONGER_REPORTED
        if news is News.STILL_FAILING:
            follows_an_answer = incident.last_words.get(self.audience) == "answered"
            return _FAILING_AFTER_ANSWER if follows_an_answer else "It came back, and is still failing"
        return _HEADINGS[news]

    def _text(self, heading: str, incidents: list[IncidentRow]) -> str:
        store = self.context.store
        count = self._counts[heading]
        if count > 1:
            return "\n".join([f"{heading} ({count:,} incidents):", *wording.lines(store, count, incidents)])
        [incident] = incidents
        sentences = " ".join(map(wording.as_sentence, wording.status_phrases(store, incident)))
        parts = [] if heading in _SILENT else [f"• {each}" for each in wording.failing_parts(store, incident)]
        return "\n".join(
            [f"{heading}: {wording.title(incident)}", f"{sentences} Incident {incident.incident_id}.", *parts]
        )


def _is_known_already(heading: str, incident: IncidentRow) -> bool:
    """Returns whether a reminder tells nothing new. A build that has failed once stays red until it runs again, and
    whoever has acknowledged an incident is watching it.
    """
    has_run_once = incident.is_run and incident.alerts == 1
    return heading == _FAILING_AFTER_ANSWER and (has_run_once or bool(incident.acknowledged_by))


class AnsweredIncidentCards(NoticeDraft):
    """Sends the cards of the incidents that Claude has answered, where the answer did not come on a card."""

    reasons = (News.ANSWERED,)

    def read(self, reason: str, subjects: Sequence[str], *, is_early: bool) -> None:
        self.drop(reason, subjects)
        for incident in filter(None, map(self.context.store.incidents.find, subjects)):
            has_card = self.context.incident_cards.has_card(incident, self.audience)
            if not has_card and len(self.cards_sent) < MOST_CARDS_AT_ONCE:
                # A chat has just been notified of the answer itself. The approvers have had no answer.
                self.send_card(incident.seq, silent=self.audience != APPROVERS)
                if incident.ending or self.audience == APPROVERS:
                    self.told_of_incidents([incident.seq])

    def wordings(self) -> list[NoticeText]:
        return []
