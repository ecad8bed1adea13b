"""Holds the fake Telegram's chats and the messages in them. A test reads these to see what the bot has sent."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from channelkit.testing.telegram.faults import Json
from channelkit.testing.telegram.texts import covered


@dataclass(slots=True, kw_only=True)
class Sent:
    """One of the bot's messages, as it stands after any edits."""

    id: int
    topic: int | None
    fields: Json
    """The fields of the request that sent it."""
    text: str = ""
    entities: list[Json] = field(default_factory=list)
    buttons: list[Json] = field(default_factory=list)
    kind: str = "text"
    """One of `text`, `photo` and `document`."""
    file_name: str = ""
    content: bytes = b""

    def styled(self, entity_type: str) -> list[str]:
        """Returns each piece of the text that has this type of formatting, such as `bold`."""
        return [covered(self.text, entity) for entity in self.entities if entity["type"] == entity_type]


@dataclass(slots=True)
class TelegramChat:
    """A chat that the bot is in. It is a private chat if its ID is positive, and a group otherwise."""

    id: int
    topics: set[int] = field(default_factory=set)
    bot_is_admin: bool = False
    closed: str = ""
    """If set, the bot may not write here, and this is the reason, such as `bot was blocked by the user`."""
    moved_to: int = 0
    """The ID of the supergroup that this group has become, or 0."""
    sent: list[Sent] = field(default_factory=list)
    """The bot's messages, oldest first."""
    messages: dict[int, Json] = field(default_factory=dict)
    """Everyone's messages as the Bot API shows them, by ID."""
    reactions: dict[int, str] = field(default_factory=dict)
    """The emoji that the bot has put on each message, by the message's ID."""
    typing: list[tuple[int | None, float]] = field(default_factory=list)
    """The topic and time of each typing indicator."""
    ids: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def texts(self) -> list[str]:
        """Returns the text of each of the bot's messages, leaving out files."""
        return [message.text for message in self.sent if message.text]

    def find(self, text: str) -> Sent | None:
        """Returns the bot's latest message that contains the text, or None."""
        return next((message for message in reversed(self.sent) if text in message.text), None)

    def as_json(self) -> Json:
        if self.id > 0:
            return {"id": self.id, "type": "private"}
        kind = "supergroup" if str(self.id).startswith("-100") else "group"
        return {"id": self.id, "type": kind, "title": "Team", "is_forum": bool(self.topics)}

    def post(self, author: Json, now: float, topic: int | None, fields: Json) -> Json:
        """Adds a message with the next ID to the chat, and returns it as the Bot API shows it."""
        message = {"message_id": next(self.ids), "date": int(now), "chat": self.as_json(), "from": author}
        if topic:
            message |= {"message_thread_id": topic, "is_topic_message": True}
        message |= fields
        self.messages[message["message_id"]] = message  # type: ignore[index]
        return message
