"""Decides which notices are owed as an event moves on. `messages.py` and `alerts.py` put them into words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from channelkit.api.messages import Outcome
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.waits import MESSAGE_UNANSWERED_S
from channelkit.notices import alerts, messages
from channelkit.store.event_rows import Concern, EventRow, NoAnswer
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store

_WAITING = messages.WAITING, alerts.WAITING
_UNANSWERED = messages.UNANSWERED, alerts.UNANSWERED
_ENDED = messages.ENDED, alerts.ENDED


@dataclass(frozen=True, slots=True)
class EventNotices:
    """Every method works within a change."""

    _store: Store
    _config_file: ConfigFile

    def arrived(self, event: EventRow, *, announces: bool) -> None:
        if not event.audience:
            return
        concern = Concern(event.seq, event.audience, event.is_critical, event.audience == event.chat_id)
        if announces and not concern.is_message:
            self._owe([concern], alerts.ARRIVED, 0)
        self._owe_word_of_waiting([concern])

    def queued_again(self, seqs: Sequence[int]) -> None:
        self._store.notices.forget(seqs, (*_WAITING, *_UNANSWERED, *_ENDED, alerts.ANSWER_NOT_SENT))
        self._owe_word_of_waiting(self._store.events.concerns(seqs))

    def seen(self, seqs: Sequence[int]) -> None:
        if concerns := self._store.events.concerns(seqs):
            self._store.notices.withdraw(seqs, (*_WAITING, *_ENDED))
            self._owe([each for each in concerns if each.is_message], messages.UNANSWERED, MESSAGE_UNANSWERED_S)
            # With no chat for its answer, an alert that Claude has read needs no reply.
            with_a_chat = [each for each in concerns if not each.is_message and each.audience != APPROVERS]
            self._owe(with_a_chat, alerts.UNANSWERED, alerts.UNANSWERED_S)

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None:
        concerns = self._store.events.concerns(seqs)
        if not concerns:
            return
        of_messages = [each for each in concerns if each.is_message]
        of_alerts = [each for each in concerns if not each.is_message]
        self._store.notices.withdraw(seqs, _WAITING)
        if outcome in ("unanswered", "interrupted"):
            self._hasten_word_of_no_answer(of_messages, of_alerts, outcome, detail)
            return
        self._store.notices.withdraw(seqs, _UNANSWERED)
        self._store.notices.forget(seqs, _ENDED)
        if outcome in ("answered", "read"):
            return
        self._store.notices.withdraw(seqs, [alerts.ARRIVED])
        if outcome != "revoked":
            self._owe(of_messages, messages.ENDED, 0)
        if outcome == "stopped":  # An approver did that, and has had the answer to the command.
            of_alerts = [each for each in of_alerts if each.audience != APPROVERS]
        if outcome not in ("cancelled", "superseded"):
            self._owe(of_alerts, alerts.ENDED, alerts.GATHERED_S)

    def answer_not_sent(self, seqs: Sequence[int]) -> None:
        """Claude has answered these alerts, but their chat cannot get that answer."""
        self._owe(self._store.events.concerns(seqs), alerts.ANSWER_NOT_SENT, 0)

    def _hasten_word_of_no_answer(
        self, of_messages: list[Concern], of_alerts: list[Concern], outcome: Outcome, detail: str
    ) -> None:
        # After Esc, the user may yet have Claude go on. With its channel off, a session's hooks send nothing.
        if not detail or detail == NoAnswer.CHANNEL_OFF:
            return
        if outcome == "unanswered":
            of_alerts = [each for each in of_alerts if each.audience != APPROVERS]
        self._owe(of_messages, messages.UNANSWERED, 0)
        self._owe(of_alerts, alerts.UNANSWERED, alerts.GATHERED_S)

    def _owe_word_of_waiting(self, concerns: Sequence[Concern]) -> None:
        self._owe([each for each in concerns if each.is_message], messages.WAITING, messages.WAITING_S)
        self._owe([each for each in concerns if not each.is_message], alerts.WAITING, self._config_file.hub.escalate_s)

    def _owe(self, concerns: Sequence[Concern], reason: str, in_s: float) -> None:
        groups: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for each in concerns:
            groups[each.audience, each.is_critical].append(each.seq)
        for (audience, is_critical), seqs in groups.items():
            self._store.notices.owe(seqs, reason, audience, self._store.clock.steady() + in_s, is_critical=is_critical)
