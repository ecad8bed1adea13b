"""Telegram's updates as the core's messages and taps."""

import logging
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import telegram
from telegram import MessageEntity, Update

from channelkit import Author, Message, Tap
from channelkit_bridges.telegram import contents
from channelkit_bridges.telegram.chats import Address
from channelkit_bridges.telegram.entities import LONGEST_TEXT_UNITS, units

log = logging.getLogger(__name__)

# Clients cut a long paste at a break, so a piece with more behind it can be well short of the limit.
SHORTEST_PIECE_UNITS = LONGEST_TEXT_UNITS // 2
PASTE_GAP_S = 2
UNREADABLE = "(part of this message could not be read)"
_ESSENTIALS = (
    *("message_id", "date", "edit_date", "chat", "from", "sender_chat", "text", "caption"),
    *("entities", "caption_entities", "message_thread_id", "is_topic_message", "media_group_id"),
)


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
    def __init__(self, bot: telegram.Bot, recent: Mapping[tuple[int, int], Address]) -> None:
        self._bot = bot
        self._recent = recent
        self._pastes: dict[object, tuple[str, float]] = {}
        name = re.escape(bot.username)
        self._address_to_us = re.compile(rf"^(?:@{name}[,:]?\s+(?=\S)|(/\w+)@{name}(?!\w))", re.IGNORECASE)

    def read(self, updates: Sequence[dict[str, Any]]) -> list[Reading]:
        """One reading for each update. It is None when there is nothing to act on."""
        readings = list(map(self._read_or_salvage, updates))
        # An album of documents has its caption, and so its mention, on the last part.
        called = {each.part_of for each in readings if isinstance(each, Message) and each.mentioned} - {""}
        return [
            replace(each, mentioned=True) if isinstance(each, Message) and each.part_of in called else each
            for each in readings
        ]

    def _read_or_salvage(self, raw: dict[str, Any]) -> Reading:
        try:
            return self._read(Update.de_json(raw, self._bot))
        except Exception as error:
            log.warning("update %s cannot be read (%s)", raw["update_id"], type(error).__name__)
        try:
            whole = raw.get("message") or raw["edited_message"]
            bare = telegram.Message.de_json({key: whole[key] for key in _ESSENTIALS if key in whole}, self._bot)
            message = self._message(bare, edited="message" not in raw, note=UNREADABLE)
            return message and replace(message, forwarded="forward_origin" in whole or "via_bot" in whole)
        except Exception:
            return None

    def _read(self, update: Update) -> Reading:
        if message := update.message:
            if message.migrate_to_chat_id or message.migrate_from_chat_id:
                here = message.chat_id
                return Upgrade(message.migrate_from_chat_id or here, message.migrate_to_chat_id or here)
            return self._message(message, edited=False)
        if message := update.edited_message:
            # Telegram also reports a moving location as an edit, and changes that nobody made.
            return self._message(message, edited=True) if message.edit_date and not message.location else None
        if query := update.callback_query:
            return self._press(query)
        if reaction := update.message_reaction:
            return self._reaction(reaction, update.update_id)
        return None

    def _message(self, message: telegram.Message, *, edited: bool, note: str = "") -> Message | None:
        # With `sender_chat`, the user is a stand-in that all anonymous admins and channels share.
        if message.sender_chat or not (user := message.from_user):
            return None
        text = self._address_to_us.sub(r"\1", "\n".join(filter(None, (contents.text(message), note))))
        attachments = contents.attachments(message)
        if not text and not attachments:
            return None
        address = _address(message)
        quoted = message.reply_to_message
        if quoted and quoted.forum_topic_created:
            quoted = None  # Every message in a topic "replies" to the one that opened it.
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
            mentioned=self._mentions_us(message) or bool(quoted and quoted.from_user == self._bot.bot),
            # An inline bot writes the text that its user sends.
            forwarded=bool(message.forward_origin or message.via_bot),
            edited=edited,
            bot=user.is_bot,
            reply_to=str(quoted.message_id) if quoted else "",
            reply_to_text=_quotation(message, quoted),
            reply_to_author=self._quoted_author(message, quoted),
            part_of="" if edited else self._part_of(message, (address, user.id, bool(message.forward_origin))),
        )

    def _quoted_author(self, message: telegram.Message, quoted: telegram.Message | None) -> Author | None:
        user = quoted.from_user if quoted and not quoted.sender_chat else None
        if message.external_reply and isinstance(message.external_reply.origin, telegram.MessageOriginUser):
            user = user or message.external_reply.origin.sender_user
        if not user:
            return Author() if quoted or message.quote else None
        return Author(str(user.id), name=user.username or str(user.id), bot=user.is_bot, own=user == self._bot.bot)

    def _mentions_us(self, message: telegram.Message) -> bool:
        naming: list[str | None] = [MessageEntity.MENTION, MessageEntity.BOT_COMMAND, MessageEntity.TEXT_MENTION]
        named = message.parse_entities(naming) | message.parse_caption_entities(naming)
        return any(
            entity.user == self._bot.bot if entity.user else text.lower().endswith(self._bot.name.lower())
            for entity, text in named.items()
        )

    def _part_of(self, message: telegram.Message, writer: object) -> str:
        if message.media_group_id:
            return f"album {message.media_group_id}"
        if not message.text:
            return ""
        # By Telegram's own dates, so that a backlog is grouped as it was written.
        at = message.date.timestamp()
        self._pastes = {who: paste for who, paste in self._pastes.items() if abs(at - paste[1]) <= PASTE_GAP_S}
        key, _ = self._pastes.get(writer, ("", 0))
        if units(message.text) >= SHORTEST_PIECE_UNITS:
            key = key or f"paste {message.chat_id} {message.message_id}"
            self._pastes[writer] = (key, at)
        return key

    def _press(self, query: telegram.CallbackQuery) -> Press | None:
        if not (message := query.message):
            return None
        if isinstance(message, telegram.Message) and message.is_accessible:
            address = _address(message)
        else:
            address = self._recent.get((message.chat.id, message.message_id), Address(message.chat.id))
        user = query.from_user
        tap = Tap(query.data or "", str(user.id), str(address), sender_name=user.username or "", room=address.room)
        return Press(tap, query.id)

    def _reaction(self, change: telegram.MessageReactionUpdated, update_id: int) -> Message | None:
        added = [getattr(each, "emoji", "") for each in change.new_reaction if each not in change.old_reaction]
        if not change.user or not added:
            return None
        emoji = "".join(added) or "a custom emoji"
        # The update names neither the topic nor the message's author.
        ours = self._recent.get((change.chat.id, change.message_id))
        address = ours or Address(change.chat.id)
        return Message(
            f"(reacted with {emoji})",
            str(change.user.id),
            str(address),
            sender_name=change.user.username or "",
            sent_at=change.date.timestamp(),
            meta={"reaction": emoji},
            dedupe_keys=(f"{self._bot.id}:update:{update_id}",),
            room=address.room,
            mentioned=ours is not None,
            bot=change.user.is_bot,
            expects_answer=False,
            reply_to=str(change.message_id),
        )


def _address(message: telegram.Message) -> Address:
    """A plain chain of replies has a thread ID too, which Telegram refuses to take back."""
    return Address(message.chat_id, message.message_thread_id if message.is_topic_message else None)


def _quotation(message: telegram.Message, quoted: telegram.Message | None) -> str:
    if message.quote:
        return message.quote.text
    if not quoted:
        return ""
    return contents.text(quoted) or "".join(f"({file.kind})" for file in contents.attachments(quoted))


def _origin(message: telegram.Message) -> str | None:
    match message.forward_origin or message.via_bot:
        case telegram.MessageOriginUser(sender_user=user) | (telegram.User() as user):
            return user.name
        case telegram.MessageOriginHiddenUser(sender_user_name=name):
            return name
        case telegram.MessageOriginChat(sender_chat=chat) | telegram.MessageOriginChannel(chat=chat):
            return chat.title
    return None
