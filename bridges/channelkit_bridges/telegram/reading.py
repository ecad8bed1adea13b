"""Telegram's updates as the core's messages and taps."""

import errno
import logging
import re
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import telegram
from telegram import MessageEntity, Update

from channelkit import Author, Message, Tap, Unavailable
from channelkit_bridges.telegram import contents, rich
from channelkit_bridges.telegram.chats import Address
from channelkit_bridges.telegram.parts import Parts
from channelkit_bridges.telegram.settings import Json
from channelkit_bridges.telegram.topics import Topics
from channelkit_bridges.unreadable import PARTLY_UNREADABLE

log = logging.getLogger(__name__)

_ESSENTIALS = (
    *("message_id", "date", "edit_date", "chat", "from", "sender_chat", "text", "caption"),
    *("entities", "caption_entities", "message_thread_id", "is_topic_message", "media_group_id"),
)
# Any other `OSError` may be the update's own doing, as with a date that is out of range.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(frozen=True, slots=True)
class Press:
    tap: Tap
    query_id: str


@dataclass(frozen=True, slots=True)
class Upgrade:
    old: int
    new: int


Reading = Message | Press | Upgrade | None


class Reader:
    def __init__(self, bot: telegram.Bot, recent: Container[tuple[int, int]], topics: Topics) -> None:
        self._bot = bot
        self._recent = recent
        self._topics = topics
        self._parts = Parts()
        name = re.escape(bot.username)
        self._address_to_us = re.compile(rf"^(?:@{name}[,:]?\s+(?=\S)|(/\w+)@{name}(?!\w))", re.IGNORECASE)

    def read(self, updates: Sequence[Json]) -> list[Reading]:
        """One reading for each update. It is None when there is nothing to act on."""
        readings = list(map(self._read_or_salvage, updates))
        new = {at: each for at, each in enumerate(readings) if isinstance(each, Message) and "message" in updates[at]}
        for at, joined in zip(new, self._parts.join([(updates[at], each) for at, each in new.items()]), strict=True):
            readings[at] = joined
        return readings

    def _read_or_salvage(self, raw: Json) -> Reading:
        try:
            return self._read(Update.de_json(raw, self._bot), raw)
        except Exception as error:
            _raise_if_shortage(error)
            log.warning("update %s cannot be read (%s)", raw["update_id"], type(error).__name__)
        try:
            whole = raw.get("message") or raw["edited_message"]
            bare = {key: whole[key] for key in _ESSENTIALS if key in whole}
            parsed = telegram.Message.de_json(bare, self._bot)
            message = self._message(parsed, bare, edited="message" not in raw, note=PARTLY_UNREADABLE)
            return message and replace(message, forwarded="forward_origin" in whole or "via_bot" in whole)
        except Exception as error:
            _raise_if_shortage(error)
            return None

    def _read(self, update: Update, raw: Json) -> Reading:
        if message := update.message:
            if message.migrate_to_chat_id or message.migrate_from_chat_id:
                here = message.chat_id
                return Upgrade(message.migrate_from_chat_id or here, message.migrate_to_chat_id or here)
            return self._message(message, raw["message"], edited=False)
        if message := update.edited_message:
            # Telegram also reports a moving location as an edit, and changes that nobody made.
            is_revised = message.edit_date and not message.location
            return self._message(message, raw["edited_message"], edited=True) if is_revised else None
        if query := update.callback_query:
            return self._press(query)
        if reaction := update.message_reaction:
            return self._reaction(reaction, update.update_id)
        return None

    def _message(self, message: telegram.Message, raw: Json, *, edited: bool, note: str = "") -> Message | None:
        # With `sender_chat`, the user is a stand-in that all anonymous admins and channels share.
        if message.sender_chat or not (user := message.from_user):
            return None
        text = self._address_to_us.sub(r"\1", "\n".join(filter(None, (contents.text(raw), note))))
        attachments = contents.attachments(raw)
        if not text and not attachments:
            return None
        address = _address(message)
        quoted = contents.replied_to(raw)
        author = self._quoted_author(raw, quoted)
        # From another chat, Telegram gives the files and the chosen words, but not the message.
        source = quoted or {key: value for key, value in raw.get("external_reply", {}).items() if key != "origin"}
        reply_to, reply_to_chat = self._replied_to(address, raw, quoted)
        # A new bot numbers the same chat's messages from 1 again.
        key = f"{self._bot.id}:{address.chat}:{message.message_id}"
        if edited:
            key += f":{message.edit_date}:{zlib.crc32(text.encode(errors='replace'))}"
        return Message(
            text,
            str(user.id),
            str(address),
            id=str(message.message_id),
            sender_name=user.username or "",
            sent_at=((edited and message.edit_date) or message.date).timestamp(),
            # No group title: any member may be able to change it, admitted or not.
            meta={"forwarded_from": _origin(message)},
            dedupe_keys=(key,),
            attachments=attachments,
            room=address.room,
            mentioned=self._mentions_us(message, raw) or bool(quoted and author and author.own),
            # An inline bot writes the text that its user sends.
            forwarded=bool(message.forward_origin or message.via_bot),
            edited=edited,
            bot=user.is_bot,
            reply_to=reply_to,
            reply_to_chat=reply_to_chat,
            reply_to_text=contents.quotation(raw, source),
            reply_to_author=author,
            reply_to_attachments=contents.attachments(source),
        )

    def _replied_to(self, address: Address, raw: Json, quoted: Json) -> tuple[str, str]:
        """The ID of the message that is answered, and its chat if that is another topic of the same group."""
        outside = raw.get("external_reply", {})
        if outside.get("chat", {}).get("id") == address.chat and "message_id" in outside:
            return str(outside["message_id"]), str(self._topics.address_of(address.chat, outside["message_id"]))
        return str(quoted.get("message_id", "")), ""

    def _quoted_author(self, raw: Json, quoted: Json) -> Author | None:
        origin = raw.get("external_reply", {}).get("origin", {})
        user = quoted.get("from") if quoted and "sender_chat" not in quoted else origin.get("sender_user")
        if not user:
            return Author() if quoted or raw.keys() & {"quote", "external_reply", "reply_to_story"} else None
        name = user.get("username") or str(user["id"])
        return Author(str(user["id"]), name=name, bot=user["is_bot"], own=user["id"] == self._bot.id)

    def _mentions_us(self, message: telegram.Message, raw: Json) -> bool:
        naming: list[str | None] = [MessageEntity.MENTION, MessageEntity.BOT_COMMAND, MessageEntity.TEXT_MENTION]
        entities = message.parse_entities(naming) | message.parse_caption_entities(naming)
        named = [entity.user.id if entity.user else text for entity, text in entities.items()]
        for node in rich.nodes(raw.get("rich_message")):
            if node.get("type") in naming:
                named.append(node.get("user", {}).get("id") or node.get("bot_command") or f"@{node['username']}")
        return any(each == self._bot.id or str(each).lower().endswith(self._bot.name.lower()) for each in named)

    def _press(self, query: telegram.CallbackQuery) -> Press | None:
        if not (message := query.message):
            return None
        if isinstance(message, telegram.Message) and message.is_accessible:
            address = _address(message)
        else:
            address = self._topics.address_of(message.chat.id, message.message_id)
        user = query.from_user
        tap = Tap(query.data or "", str(user.id), str(address), sender_name=user.username or "", room=address.room)
        return Press(tap, query.id)

    def _reaction(self, change: telegram.MessageReactionUpdated, update_id: int) -> Message | None:
        added = [getattr(each, "emoji", "") for each in change.new_reaction if each not in change.old_reaction]
        if not change.user or not added:
            return None
        emoji = "".join(added) or "a custom emoji"
        # The update names neither the topic nor the message's author.
        address = self._topics.address_of(change.chat.id, change.message_id)
        return Message(
            f"(reacted with {emoji})",
            str(change.user.id),
            str(address),
            sender_name=change.user.username or "",
            sent_at=change.date.timestamp(),
            meta={"reaction": emoji},
            dedupe_keys=(f"{self._bot.id}:update:{update_id}",),
            room=address.room,
            mentioned=(change.chat.id, change.message_id) in self._recent,
            bot=change.user.is_bot,
            expects_answer=False,
            reply_to=str(change.message_id),
        )


def _raise_if_shortage(error: Exception) -> None:
    """Reading can load a module, such as a codec. If that fails, the update is sound and must stay with Telegram."""
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        raise Unavailable(f"a message cannot be read for now: {error.strerror}") from None


def _address(message: telegram.Message) -> Address:
    """A plain chain of replies has a thread ID too, which Telegram refuses to take back."""
    return Address(message.chat_id, message.message_thread_id if message.is_topic_message else None)


def _origin(message: telegram.Message) -> str | None:
    match message.forward_origin or message.via_bot:
        case telegram.MessageOriginUser(sender_user=user) | (telegram.User() as user):
            return user.name
        case telegram.MessageOriginHiddenUser(sender_user_name=name):
            return name
        case telegram.MessageOriginChat(sender_chat=chat) | telegram.MessageOriginChannel(chat=chat):
            return chat.title
    return None
