"""Lets a test act as a person who uses Telegram: writing, attaching, editing, reacting and pressing buttons.

A test gets a person from `FakeTelegram.person`. Each action queues an update for the bot, and most return that update.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from channelkit.testing.telegram.chats import Sent, TelegramChat
from channelkit.testing.telegram.faults import Json
from channelkit.testing.telegram.methods import FakeBotApi
from channelkit.testing.telegram.texts import LONGEST_TEXT, units

# Telegram detects commands and mentions in a text by itself, and adds an entity for each.
_DETECTED = re.compile(r"(?<!\w)(?:(?P<bot_command>/\w+(?:@\w+)?)|(?P<mention>@\w{4,}))", re.ASCII)
_SIZE = {"width": 640, "height": 480}
# These fields are filled in for each kind of file, mostly because the Bot API requires them.
_REQUIRED: dict[str, Json] = {
    "photo": _SIZE,
    "document": {},
    "voice": {"duration": 3, "mime_type": "audio/ogg"},
    "audio": {"duration": 3},
    "video": {"duration": 3, **_SIZE},
    "animation": {"duration": 3, **_SIZE},
    "video_note": {"duration": 3, "length": 240},
    "sticker": {"type": "regular", "is_animated": False, "is_video": False, **_SIZE},
}


@dataclass(frozen=True, slots=True)
class Person:
    """A person who has one chat open. Extra keyword arguments of an action are fields of the Bot API's `Message`."""

    api: FakeBotApi
    user: Json
    chat: TelegramChat
    topic: int | None = None

    def within(self, chat_id: int, topic: int | None = None) -> "Person":
        """Returns the same person with a group or one of its topics open. Both are created if they do not exist."""
        chat = self.api.chat(chat_id)
        if topic:
            chat.topics.add(topic)
        return replace(self, chat=chat, topic=topic)

    def say(self, text: str = "", *, reply_to: int | None = None, **fields: Any) -> Json:
        """Sends a message, and returns its update. The result is empty if privacy mode hides it from the bot."""
        assert units(text) <= LONGEST_TEXT, "a client would send this in pieces"
        if text:
            fields |= {"text": text, "entities": [*_entities(text), *fields.get("entities", ())]}
        caption = fields.get("caption")
        if caption:
            fields["caption_entities"] = [*_entities(caption), *fields.get("caption_entities", ())]
        if reply_to:
            fields["reply_to_message"] = dict(self.chat.messages[reply_to])
            if self.chat.id < 0 and not self.topic:
                # Telegram gives a chain of replies a thread ID, although it is not a topic.
                fields["message_thread_id"] = reply_to
        elif self.topic:
            # In a topic, a message that replies to nothing is shown as a reply to the one that opened the topic.
            opening = {"message_id": self.topic, "date": 1, "chat": self.chat.as_json(), "from": self.api.user()}
            fields["reply_to_message"] = opening | {"forum_topic_created": {"name": "Topic", "icon_color": 0}}
        message = self.chat.post(self.user, self.api.clock.now(), self.topic, fields)
        return self._queue_update("message", message)

    def attach(self, kind: str, content: bytes, about: Json | None = None, **fields: Any) -> Json:
        """Sends a file of a kind such as `photo`. `about` holds the file's own fields, such as `file_name`."""
        file_id = f"file{len(self.api.files)}"
        self.api.files[file_id] = content
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(content)}
        file |= _REQUIRED[kind] | (about or {})
        thumbnail = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 90, "height": 60}
        fields[kind] = [thumbnail, file] if kind == "photo" else file
        if kind == "animation":
            fields["document"] = file
        return self.say(**fields)

    def edit(self, message_id: int, text: str) -> Json:
        revision = {"text": text, "entities": _entities(text), "edit_date": int(self.api.clock.now())}
        self.chat.messages[message_id] = self.chat.messages[message_id] | revision
        return self._queue_update("edited_message", self.chat.messages[message_id])

    def react(self, message_id: int, emoji: str, *, remove: bool = False) -> Json:
        reaction = [{"type": "emoji", "emoji": emoji}]
        where = {"chat": self.chat.as_json(), "message_id": message_id, "date": int(self.api.clock.now())}
        change = {"old_reaction": reaction if remove else [], "new_reaction": [] if remove else reaction}
        return self.api.updates.add("message_reaction", where | change | {"user": self.user})

    def tap(self, message: Sent, label: str = "", *, data: str = "", stub: bool = False) -> str:
        """Presses the button with this label, or sends `data` as if a button held it. Returns its key in `tap_answers`.

        With `stub`, the update has only the message's ID and chat, as when the bot can no longer access the message.
        """
        data = data or next(button["callback_data"] for button in message.buttons if button["text"] == label)
        query_id = f"query{len(self.api.tap_answers)}"
        self.api.tap_answers[query_id] = None
        inaccessible = {"message_id": message.id, "date": 0, "chat": self.chat.as_json()}
        query = {"id": query_id, "from": self.user, "chat_instance": "1", "data": data}
        shown = inaccessible if stub else self.chat.messages[message.id]
        self.api.updates.add("callback_query", query | {"message": shown})
        return query_id

    def upgrade_group(self, new_id: int) -> "Person":
        """Turns the group into a supergroup with a new ID, and returns the same person with the supergroup open."""
        self.say(migrate_to_chat_id=new_id)
        self.chat.moved_to = new_id
        moved = self.within(new_id)
        moved.say(migrate_from_chat_id=self.chat.id)
        return moved

    def _queue_update(self, kind: str, message: Json) -> Json:
        """Queues an update for the bot, and returns it. Returns an empty one if privacy mode hides the message."""
        quoted = message.get("reply_to_message", {})
        for_the_bot = (
            (quoted.get("from") == self.api.user() and "forum_topic_created" not in quoted)
            or message.get("text", "").startswith("/")
            or any(key.startswith(("migrate_", "new_chat_")) for key in message)
        )
        hidden = self.chat.id < 0 and self.api.privacy_mode and not self.chat.bot_is_admin and not for_the_bot
        return {} if hidden else self.api.updates.add(kind, message)


def _entities(text: str) -> list[Json]:
    return [
        {"type": found.lastgroup, "offset": units(text[: found.start()]), "length": len(found[0])}
        for found in _DETECTED.finditer(text)
    ]
