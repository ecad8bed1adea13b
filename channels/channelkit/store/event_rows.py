"""An event, as the store's queries return it."""

from enum import StrEnum, auto
from typing import Literal, NamedTuple

from channelkit.api.messages import Outcome, State
from channelkit.store import ids
from channelkit.store.chats import Tie


class NoAnswer(StrEnum):
    """The detail of the outcomes `unanswered` and `interrupted`."""

    SILENT = auto()
    """The turn ended with no final text."""
    WITHHELD = auto()
    """The turn had another audience too, so its final text stays in the terminal."""
    NOT_SENT = auto()
    CHANNEL_OFF = auto()
    SESSION_ENDED = auto()
    TOO_LATE = auto()
    """A session with no hooks has had it for `hub.max_age_s`."""


class Destination(NamedTuple):
    """Where an event must go. With no field set, the router chooses."""

    addressed: str = ""
    wanted: int | None = None
    tie: Tie = Tie()
    pinned_at: float = 0
    """If set, only the `wanted` session gets it or, once that has ended, the next one that is opened in its folder.

    It is the time of the message that the event refers to. For a worker's message, `addressed` names the project, whose
    next worker takes the event, since a worker's conversation outlives its process.
    """


class EventRow(NamedTuple):
    """The migrations explain the columns. As a frozen dataclass, it would take a tenth of the time of ingest."""

    seq: int
    bridge: str
    chat: str
    addressed: str
    digest_key: str
    wanted: int | None
    queued_at: float
    parts_until: float
    files_until: float
    part_of: str
    sender: str
    user: str
    message_id: str
    sent_at: float
    bot: bool
    answer_in: str
    title: str
    length: int
    has_body: bool
    has_files: bool
    meta: str
    head: str
    state: State = "stored"
    holder: int | None = None
    pushed_at: float | None = None
    seen_at: float | None = None
    kept_until: float = 0
    tie_folder: str = ""
    tie_name: str = ""
    repo: str = ""
    cause: str = ""
    push_by: float = 0
    outcome: Outcome | Literal[""] = ""
    outcome_detail: str = ""
    """The API's error for `failed`, the approver's name for `stopped`, and otherwise a `NoAnswer` or nothing."""
    ended_at: float = 0
    audience: str = ""
    is_critical: bool = False
    expects_answer: bool = True
    moves_chat: bool = True
    caller_waits: bool = False
    caller_seen_at: float = 0
    pinned_at: float = 0

    @property
    def lane(self) -> str:
        parts = self.bridge, self.chat, self.addressed, self.digest_key, self.tie_folder, self.tie_name, self.repo
        numbers = self.wanted or 0, int(self.pinned_at > 0), int(self.caller_waits)
        return "\x1f".join((*parts, *map(str, numbers)))

    @property
    def is_unseen(self) -> bool:
        return self.state not in ("seen", "answered")

    @property
    def was_withdrawn(self) -> bool:
        """Someone or something decided that Claude should not read it."""
        return self.outcome in ("cancelled", "blocked", "superseded", "revoked")

    @property
    def is_awaited(self) -> bool:
        """A chat waits for its answer."""
        return bool(self.answer_in) or self.audience == self.chat_id

    @property
    def tie(self) -> Tie:
        return Tie(self.tie_folder, self.tie_name)

    @property
    def place(self) -> Destination:
        """Where it was sent. `destination` is where its answer goes."""
        return Destination(self.addressed, self.wanted, self.tie, self.pinned_at)

    @property
    def event_id(self) -> str:
        return ids.event_id(self.seq)

    @property
    def chat_id(self) -> str:
        return f"{self.bridge}:{self.chat or self.event_id}"

    @property
    def source(self) -> str:
        return f"{self.bridge}:{self.sender}:{self.chat}"

    @property
    def destination(self) -> str:
        """The chat where its answer goes."""
        return self.answer_in or self.chat_id


class Headline(NamedTuple):
    """As much of a waiting alert as an overview needs."""

    seq: int
    holder: int | None
    bridge: str
    sender: str
    user: str
    sent_at: float
    title: str
    meta: str
    cause: str


class Concern(NamedTuple):
    """As much of an event as decides who gets notices about it."""

    seq: int
    audience: str
    is_critical: bool
    is_message: bool
    """The audience is the chat that it came from."""
