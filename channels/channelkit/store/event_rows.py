"""An event, as the store's queries return it."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from channelkit.api.messages import State
from channelkit.store import ids
from channelkit.store.chats import Tie


class GivenUp(StrEnum):
    NOT = ""
    CANCELLED = auto()
    BLOCKED = auto()
    SENDER_REMOVED = auto()
    RESOLVED = auto()


class Attention(IntEnum):
    NONE = 0
    AWAITED = 1
    """A person waits for the answer."""
    TOLD = 2
    """They still wait, and have had a notice."""


class FollowUp(IntEnum):
    """What an alert's `answer_in` chat is owed."""

    DONE = -1
    NEVER = 0
    ANNOUNCE = 1
    """The alert itself, at once."""
    WATCHED = 2
    """An answer, or word of why there is none."""
    TOLD = 3
    """The same, and it has heard that the alert waits."""


class EventRow(NamedTuple):
    """The migrations explain the columns. As a frozen dataclass, it would take a tenth of the time of ingest."""

    seq: int
    bridge: str
    chat: str
    addressed: str
    digest_key: str
    wanted: int | None
    queued_at: float
    attention: Attention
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
    given_up: GivenUp = GivenUp.NOT
    follow_up: FollowUp = FollowUp.NEVER
    trouble: str = ""

    @property
    def lane(self) -> str:
        parts = self.bridge, self.chat, self.addressed, self.digest_key, self.tie_folder, self.tie_name, self.repo
        return "\x1f".join(parts)

    @property
    def tie(self) -> Tie:
        return Tie(self.tie_folder, self.tie_name)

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
        """Where its answer goes."""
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
    push_by: float


@dataclass(frozen=True, slots=True)
class WatchedChat:
    """A chat where someone waits: for their oldest unseen event, their newest seen one, and those given up."""

    bridge: str
    chat: str
    unseen: int | None
    seen: int | None
    abandoned: int
    last_abandoned: int | None
