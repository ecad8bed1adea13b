"""The typed rows that the queries on events return. An event is one stored message or alert."""

from enum import StrEnum, auto
from typing import Literal, NamedTuple

from channelkit.api.messages import Mode, Outcome, State
from channelkit.store import ids
from channelkit.store.chats import SessionSelector


class NoAnswer(StrEnum):
    """Why an event got no answer. This is the detail of the outcomes `unanswered` and `interrupted`."""

    SILENT = auto()
    """The turn ended with no final text."""
    WITHHELD = auto()
    """The turn also read something for other readers, so its final text stays in the terminal."""
    NOT_SENT = auto()
    """The answer could not be sent to the chat."""
    CHANNEL_OFF = auto()
    """The session has never shown that its channel is on, so its final text is not forwarded."""
    SESSION_ENDED = auto()
    TOO_LATE = auto()
    """A session with no hooks has had the event for `hub.max_age_s`, and has not replied."""


class Destination(NamedTuple):
    """Which session an event must go to. With no field set, the router chooses. See `delivery/choosing.py`."""

    addressed: str = ""
    """The name of the session that the event is for. For a reply to a task's message, it is the project's."""
    wanted: int | None = None
    """The `seq` of the session that should get the event, if it still can."""
    selector: SessionSelector = SessionSelector()
    """The sessions that the event's chat had chosen when the event was sent."""
    pinned_at: float = 0
    """For a reply, the time of the message that it refers to. It is 0 for any other event.

    Such a reply is pinned: only the `wanted` session gets it or, once that has ended, the next one that is opened in
    its folder. A reply to a task goes to that task, whichever worker runs it.
    """
    task: int = 0
    """The `seq` of the task that gets the event, unless a terminal session does."""


class EventSource(NamedTuple):
    """A chat, or a source of alerts. The apps' filters get each one's events in order."""

    bridge: str
    chat: str
    digest_key: str


class EventRow(NamedTuple):
    """One row of the `events` table. Times are `Clock.steady` times, except for `sent_at`.

    This is a named tuple because building a frozen dataclass would take a tenth of the time of storing an event.
    """

    seq: int
    bridge: str
    chat: str
    """The chat that the message came from. It is empty for an alert."""
    addressed: str
    """See `Destination`, which also explains `wanted`, `tie_folder`, `tie_name`, `pinned_at` and `task`."""
    digest_key: str
    """Alerts with the same key share a rate limit, past which they go into an overview."""
    wanted: int | None
    queued_at: float
    """When the event was stored, or last replayed."""
    parts_until: float
    """Until this time it is held back, in case more parts of the same message arrive."""
    files_until: float
    """Until this time it is held back while its files download."""
    part_of: str
    """The key that the parts of one message share."""
    sender: str
    user: str
    """The sender's name, for showing."""
    message_id: str
    sent_at: float
    bot: bool
    answer_in: str
    """For an alert, the chat where its answer goes."""
    title: str
    length: int
    """The length of the whole content."""
    has_body: bool
    """True if the table `bodies` has more of it: the rest of long content, or the original that it summarises."""
    has_files: bool
    meta: str
    """More attributes for its `<channel>` tag, as JSON."""
    head: str
    """The start of the content, which is as much as is pushed to a session."""
    state: State = "stored"
    holder: int | None = None
    """The `seq` of the session that has the event, or had it last."""
    pushed_at: float | None = None
    seen_at: float | None = None
    kept_until: float = 0
    """The event does not expire before this time."""
    tie_folder: str = ""
    tie_name: str = ""
    repo: str = ""
    """The repository that an alert is about, as `owner/name`."""
    cause: str = ""
    push_by: float = 0
    """If this is set, the event is hurried: from this time on, it no longer waits for a turn to end."""
    outcome: Outcome | Literal[""] = ""
    outcome_detail: str = ""
    """The API's error for `failed`, the approver's name for `stopped`, any reason for `blocked` and `dropped`, and
    otherwise a `NoAnswer` or nothing.
    """
    ended_at: float = 0
    audience: str = ""
    """Who gets notices about the event. It is a chat's ID, the approvers, or nobody."""
    is_critical: bool = False
    expects_answer: bool = True
    moves_chat: bool = True
    """True if the chat's next messages should go to the session that gets this one. It is False for edits, for
    reactions, and for a message that names its conversation.
    """
    caller_waits: bool = False
    """True if a script has waited for the answer."""
    caller_seen_at: float = 0
    """When that script last looked at the event."""
    pinned_at: float = 0
    incident: int = 0
    """The `seq` of the alert's incident. It is 0 for an event that Claude gets although it is no failure."""
    task: int = 0
    mode: Mode | Literal[""] = ""
    """The mode that the alert's source has set for its task, if it has set one."""
    awaits_apps: int = 0
    """Above 0 until the apps' `on_event` handlers have had the event. It is 1 at first, and rises with each try."""

    @property
    def lane(self) -> str:
        """The key of the queue that the event waits in. Events in one lane are routed alike, and in order.

        The table computes the same value in its column `lane`.
        """
        parts = self.bridge, self.chat, self.addressed, self.digest_key, self.tie_folder, self.tie_name, self.repo
        numbers = (
            self.wanted or 0,
            int(self.pinned_at > 0),
            int(self.caller_waits),
            self.task,
            int(self.awaits_apps > 0),
        )
        return "\x1f".join((*parts, self.mode, *map(str, numbers)))

    @property
    def is_unseen(self) -> bool:
        return self.state not in ("seen", "answered")

    @property
    def was_withdrawn(self) -> bool:
        """True if it was decided that Claude should not read the event."""
        return self.outcome in ("cancelled", "blocked", "superseded", "revoked", "dropped")

    @property
    def is_awaited(self) -> bool:
        """True if a chat waits for the event's answer."""
        return bool(self.answer_in) or self.audience == self.chat_id

    @property
    def selector(self) -> SessionSelector:
        return SessionSelector(self.tie_folder, self.tie_name)

    @property
    def place(self) -> Destination:
        """Which session the event was meant for. Compare `destination`, which is where its answer goes."""
        return Destination(self.addressed, self.wanted, self.selector, self.pinned_at, self.task)

    @property
    def event_id(self) -> str:
        return ids.event_id(self.seq)

    @property
    def chat_id(self) -> str:
        """The `chat_id` that Claude is given. An alert has no chat, so its own ID takes that place."""
        return f"{self.bridge}:{self.chat or self.event_id}"

    @property
    def source(self) -> str:
        return f"{self.bridge}:{self.sender}:{self.chat}"

    @property
    def destination(self) -> str:
        """The ID of the chat where the event's answer goes."""
        return self.answer_in or self.chat_id


class AlertSummary(NamedTuple):
    """The columns of an alert that an overview needs."""

    seq: int
    holder: int | None
    bridge: str
    sender: str
    user: str
    sent_at: float
    title: str
    meta: str
    cause: str


class NoticeTarget(NamedTuple):
    """The columns of an event that decide who gets notices about it."""

    seq: int
    audience: str
    is_critical: bool
    is_message: bool
    """True if notices go to the chat that the event came from, as for a person's message. It is False for an alert."""
