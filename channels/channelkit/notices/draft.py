"""The base class for notices that are worded only when they are due.

That lets many of them share one message, and lets the message tell the truth at the moment when it is sent.
`alerts.py`, `incidents.py`, `messages.py` and `refusals.py` have the subclasses, and `dispatcher.py` uses them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

from channelkit.access.bridge_handle import Bridges
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.waits import Waits
from channelkit.incidents.tracker import ADVANCED_AT_ONCE, IncidentTracker
from channelkit.notices.incident_cards import IncidentCards
from channelkit.notices.pacing import NoticePacing
from channelkit.sessions.session import Sessions
from channelkit.store.event_rows import EventRow
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.notices import Subject
from channelkit.store.outbox import SendGate
from channelkit.store.store import Store


@dataclass(frozen=True, slots=True, kw_only=True)
class NoticeContext:
    """The parts of the hub that a draft may look at."""

    store: Store
    config_file: ConfigFile
    bridges: Bridges
    sessions: Sessions
    waits: Waits
    incidents: IncidentTracker
    incident_cards: IncidentCards


class NoticeText(NamedTuple):
    """One message that a draft has written."""

    text: str
    session: int | None = None
    """The `seq` of the session that it is about."""
    events: Sequence[int] = ()
    """The events that it names. A reply to the notice goes where the first of them went."""
    silent: bool = False


class NoticeDraft(ABC):
    """Gathers the notices that are due for one audience, and words them. Defining a subclass registers its `reasons`.

    The dispatcher calls `read` with a page of subjects at a time, and then sends what `wordings` returns. For each
    subject that is due, `read` calls `told`, `drop` or `put_off`.
    """

    for_reason: ClassVar[dict[str, type["NoticeDraft"]]] = {}
    reasons: ClassVar[tuple[str, ...]]
    pacing: ClassVar[NoticePacing | None] = None
    gathers: ClassVar[tuple[str, ...]] = ()
    """The reasons whose notices may go before they are due: along with the same news, or when the hub is leaving."""
    last_words: ClassVar[tuple[str, ...]] = ()
    """The reasons whose notices go before they are due only when the hub is leaving."""
    group_gate: ClassVar[SendGate] = "approver"
    """The check to pass when the audience is a group. This default holds a notice back while a bridge's files have a
    mistake.
    """

    def __init_subclass__(cls) -> None:
        NoticeDraft.for_reason.update(dict.fromkeys(cls.reasons, cls))

    def __init__(self, context: NoticeContext, audience: str, *, is_last_chance: bool) -> None:
        self.context = context
        self.audience = audience
        self.is_last_chance = is_last_chance
        """True if the hub is about to leave, so that nothing could be said later until another one starts."""
        self.has_news = False
        self.cards_sent: set[int] = set()
        """The incidents whose cards this draft sends, in place of words."""
        self.marks: list[list[Callable[[], None]]] = []
        """What to record once the messages are owed, in batches that are each small enough for one commit."""
        self._room_in_batch = 0

    def may_go_early(self, reason: str) -> bool:
        return reason in self.gathers or (self.is_last_chance and reason in self.last_words)

    @abstractmethod
    def read(self, reason: str, subjects: Sequence[Any], *, is_early: bool) -> None:
        """Takes in some notices. With `is_early` they are not due yet, and those that do not belong with this news are
        left alone.
        """

    @abstractmethod
    def wordings(self) -> list[NoticeText]:
        """Returns the messages to send."""

    def alike(self, reason: str, seqs: Sequence[int]) -> Iterator[tuple[EventRow, list[int]]]:
        """Yields the groups of these events that have the same news, each with its oldest event. It drops those that
        are gone.
        """
        events = self.context.store.events
        groups = events.alike(seqs, self.audience)
        self.drop(reason, list(set(seqs).difference(*groups)))
        for group in groups:
            first = events.get(group[0])
            assert first
            yield first, group

    def put_off_while_answer_may_come(self, reason: str, event: EventRow, seqs: list[int], patience_s: float) -> bool:
        """Puts off the notices about events that Claude has read, if an answer may still come. Returns whether
        it did.
        """
        now = self.context.store.clock.steady()
        due_by = self.context.waits.answer_due_by(event, patience_s)
        if due_by > now:
            self.put_off(reason, seqs, min(due_by, now + patience_s))
        return due_by > now

    def told(self, reason: str, subjects: Sequence[Subject]) -> None:
        """Records that this draft's messages cover these notices."""
        self.has_news = True
        self._mark(len(subjects), partial(self.context.store.notices.mark_sent, subjects, reason, self.audience))

    def send_card(self, incident: int, *, silent: bool = False) -> None:
        """Has an incident's card sent to the audience."""
        self.cards_sent.add(incident)
        self._mark(1, partial(self.context.incident_cards.show, incident, self.audience, silent=silent))

    def edit_cards(self, incident: int) -> None:
        """Has an incident's cards brought up to date."""
        self._mark(1, partial(self.context.store.incident_cards.redraw, [incident]))

    def told_of_incidents(self, incidents: Sequence[int]) -> None:
        """Records that this draft's messages or cards say how these incidents stand."""
        for start in range(0, len(incidents), ADVANCED_AT_ONCE):
            some = incidents[start : start + ADVANCED_AT_ONCE]
            size = len(some) * CHANGED_AT_ONCE // ADVANCED_AT_ONCE
            self._mark(size, partial(self.context.incidents.told, some, self.audience))

    def drop(self, reason: str, subjects: Sequence[Subject]) -> None:
        """Records that these notices are no longer true, and need not be sent."""
        if subjects:
            self._mark(len(subjects), partial(self.context.store.notices.drop, subjects, reason, self.audience))

    def put_off(self, reason: str, subjects: Sequence[Subject], until: float) -> None:
        self._mark(len(subjects), partial(self.context.store.notices.put_off, subjects, reason, self.audience, until))

    def _mark(self, size: int, mark: Callable[[], None]) -> None:
        if size > self._room_in_batch or not self.marks:
            self.marks.append([])
            self._room_in_batch = CHANGED_AT_ONCE
        self.marks[-1].append(mark)
        self._room_in_batch -= size
