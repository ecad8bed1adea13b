"""Decides which notices are owed about an event, each time that the event moves on.

A notice is owed in advance, and withdrawn if things go well. For example, a new message is at once owed the notice that
it is waiting, due in three seconds. That is withdrawn when Claude reads the message. `messages.py` and `alerts.py` word
the notices that fall due.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from channelkit.api.messages import Outcome
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.waits import MESSAGE_UNANSWERED_S
from channelkit.notices import alerts, messages
from channelkit.store.event_rows import EventRow, NoAnswer, NoticeTarget
from channelkit.store.events import NOT_MISSED
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store

_WAITING = messages.WAITING, alerts.WAITING
_UNANSWERED = messages.UNANSWERED, alerts.UNANSWERED
_ENDED = messages.ENDED, alerts.ENDED


@dataclass(frozen=True, slots=True)
class EventNotices:
    """Listens to the table of events. Every method is called inside the commit that changes the event."""

    _store: Store
    _config_file: ConfigFile

    def arrived(self, event: EventRow, *, announces: bool) -> None:
        """Owes the first notices about a new event. With `announces`, a person is shown an alert at once."""
        if not event.audience:
            return
        notice_target = NoticeTarget(event.seq, event.audience, event.is_critical, event.audience == event.chat_id)
        if announces and not notice_target.is_message:
            self._owe([notice_target], alerts.ARRIVED, max(event.parts_until - event.queued_at, 0))
        self._owe_waiting_notices([notice_target])

    def queued_again(self, seqs: Sequence[int]) -> None:
        """Starts afresh for events that wait again, so that people can be told the same things once more."""
        self._store.notices.forget(seqs, (*_WAITING, *_UNANSWERED, *_ENDED, alerts.ANSWER_NOT_SENT))
        self._owe_waiting_notices(self._store.events.notice_targets(seqs))

    def seen(self, seqs: Sequence[int]) -> None:
        """Withdraws the notices that events are waiting, and owes those that they are unanswered.

        A notice that an event has ended stays owed, since a turn can fail before its events are marked as seen. If that
        notice is no longer true when it falls due, it is dropped then.
        """
        notice_targets = self._store.events.notice_targets(seqs)
        if notice_targets:
            self._store.notices.withdraw(seqs, _WAITING)
            self._owe([each for each in notice_targets if each.is_message], messages.UNANSWERED, MESSAGE_UNANSWERED_S)
            # With no chat for its answer, an alert that Claude has read needs no reply.
            with_a_chat = [each for each in notice_targets if not each.is_message and each.audience != APPROVERS]
            self._owe(with_a_chat, alerts.UNANSWERED, alerts.UNANSWERED_S)

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None:
        """Withdraws what is no longer true of events that have an outcome, and owes a notice if they ended badly."""
        notice_targets = self._store.events.notice_targets(seqs)
        if not notice_targets:
            return
        of_messages = [each for each in notice_targets if each.is_message]
        of_alerts = [each for each in notice_targets if not each.is_message]
        self._store.notices.withdraw(seqs, _WAITING)
        if outcome in ("unanswered", "interrupted"):
            self._make_no_answer_notices_due(of_messages, of_alerts, outcome, detail)
            return
        self._store.notices.withdraw(seqs, _UNANSWERED)
        self._store.notices.forget(seqs, _ENDED)
        if outcome in ("answered", "read"):
            return
        self._store.notices.withdraw(seqs, [alerts.ARRIVED])
        if outcome != "revoked":
            self._owe(of_messages, messages.ENDED, 0)
        if outcome == "stopped":  # An approver stopped the turn, and has already had the answer to that command.
            of_alerts = [each for each in of_alerts if each.audience != APPROVERS]
        if outcome not in ("cancelled", *NOT_MISSED):
            self._owe(of_alerts, alerts.ENDED, alerts.GATHERED_S)

    def answer_not_sent(self, seqs: Sequence[int]) -> None:
        """Owes the notice that Claude has answered these alerts, but that the answer cannot be sent to their chat."""
        self._owe(self._store.events.notice_targets(seqs), alerts.ANSWER_NOT_SENT, 0)

    def _make_no_answer_notices_due(
        self, of_messages: list[NoticeTarget], of_alerts: list[NoticeTarget], outcome: Outcome, detail: str
    ) -> None:
        """Makes the notice that there is no answer due now, since the turn is over."""
        # With no detail the turn was interrupted by Esc, and the user may yet have Claude go on. A session whose
        # channel is off must not cause messages through its hooks. In both cases, the notice keeps its usual time.
        if not detail or detail == NoAnswer.CHANNEL_OFF:
            return
        if outcome == "unanswered":
            of_alerts = [each for each in of_alerts if each.audience != APPROVERS]
        self._owe(of_messages, messages.UNANSWERED, 0)
        self._owe(of_alerts, alerts.UNANSWERED, alerts.GATHERED_S)

    def _owe_waiting_notices(self, notice_targets: Sequence[NoticeTarget]) -> None:
        self._owe([each for each in notice_targets if each.is_message], messages.WAITING, messages.WAITING_S)
        self._owe(
            [each for each in notice_targets if not each.is_message], alerts.WAITING, self._config_file.hub.escalate_s
        )

    def _owe(self, notice_targets: Sequence[NoticeTarget], reason: str, in_s: float) -> None:
        groups: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for each in notice_targets:
            groups[each.audience, each.is_critical].append(each.seq)
        for (audience, is_critical), seqs in groups.items():
            self._store.notices.owe(seqs, reason, audience, self._store.clock.steady() + in_s, is_critical=is_critical)
