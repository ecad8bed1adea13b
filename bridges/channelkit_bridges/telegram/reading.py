"""Translates Telegram's raw updates into the core's messages and button presses.

`TelegramPoller` passes each batch of updates to `UpdateReader.read`, and acts on the results. This module works out who
sent what, where, and in reply to what. The module `contents` supplies a message's text and files.
"""

import errno
import logging
import re
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import telegram
from telegram import MessageEntity, Update

from channelkit import Author, Message, Tap, Unavailable
from channelkit_bridges.telegram import contents, rich_messages
from channelkit_bridges.telegram.addresses import TelegramAddress
from channelkit_bridges.telegram.message_parts import PartJoiner
from channelkit_bridges.telegram.settings import Json
from channelkit_bridges.telegram.topics import MessageTopics
from channelkit_bridges.unreadable import PARTLY_UNREADABLE

log = logging.getLogger(__name__)

# If a message cannot be parsed whole, it is parsed again with only these fields.
_ESSENTIAL_FIELDS = (
    *("message_id", "date", "edit_date", "chat", "from", "sender_chat", "text", "caption"),
    *("entities", "caption_entities", "message_thread_id", "is_topic_message", "media_group_id"),
)
# These errors mean that the process has run out of file descriptors or memory. Any other `OSError` may be caused by the
# update itself, as with a date that is out of range.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(frozen=True, slots=True)
class CallbackTap:
    """A press on a button, with the ID of Telegram's callback query, which the bridge must answer."""

    tap: Tap
    query_id: str


@dataclass(frozen=True, slots=True)
class GroupUpgrade:
    """News that the group with the ID `old` has become the supergroup with the ID `new`."""

    old: int
    new: int


ParsedUpdate = Message | CallbackTap | GroupUpgrade | None
"""What one update means. None stands for an update that needs no action."""


class UpdateReader:
    """Parses one bot's updates. `sent_messages` holds the chat and message ID of the bot's latest messages."""

    def __init__(self, bot: telegram.Bot, sent_messages: Container[tuple[int, int]], topics: MessageTopics) -> None:
        self._bot = bot
        self._sent_messages = sent_messages
        self._topics = topics
        self._joiner = PartJoiner()
        name = re.escape(bot.username)
        # This matches the bot's name in a leading `@bot text` or `/command@bot`. It is removed from each message.
        self._leading_name = re.compile(rf"^(?:@{name}[,:]?\s+(?=\S)|(/\w+)@{name}(?!\w))", re.IGNORECASE)

    def read(self, updates: Sequence[Json]) -> list[ParsedUpdate]:
        """Returns one result for each update, in order.

        Raises `Unavailable` if the process is out of file descriptors or memory.
        """
        results = list(map(self._read_or_salvage, updates))
        # Only new messages can be parts of a paste or an album. Edits and reactions cannot.
        new = {at: each for at, each in enumerate(results) if isinstance(each, Message) and "message" in updates[at]}
        joined = self._joiner.join([(updates[at], message) for at, message in new.items()])
        for at, message in zip(new, joined, strict=True):
            results[at] = message
        return results

    def _read_or_salvage(self, raw: Json) -> ParsedUpdate:
        """Parses an update. If that fails, it keeps at least a message's text, with a note that something is missing.

        An update that still cannot be read is skipped, since it would otherwise hold up all later ones.
        """
        try:
            return self._read(Update.de_json(raw, self._bot), raw)
        except Exception as error:
            _raise_if_shortage(error)
            log.warning("update %s cannot be read (%s)", raw["update_id"], type(error).__name__)
        try:
            whole = raw.get("message") or raw["edited_message"]
            bare = {key: whole[key] for key in _ESSENTIAL_FIELDS if key in whole}
            parsed = telegram.Message.de_json(bare, self._bot)
            message = self._message(parsed, bare, edited="message" not in raw, note=PARTLY_UNREADABLE)
            if not message:
                return None
            return replace(message, forwarded="forward_origin" in whole or "via_bot" in whole)
        except Exception as error:
            _raise_if_shortage(error)
            return None

    def _read(self, update: Update, raw: Json) -> ParsedUpdate:
        message = update.message
        if message:
            if message.migrate_to_chat_id or message.migrate_from_chat_id:
                here = message.chat_id
                return GroupUpgrade(message.migrate_from_chat_id or here, message.migrate_to_chat_id or here)
            return self._message(message, raw["message"], edited=False)
        message = update.edited_message
        if message:
            # Telegram also reports an edit when a live location moves, and for changes that no person made, which have
            # no `edit_date`.
            is_revised = message.edit_date and not message.location
            return self._message(message, raw["edited_message"], edited=True) if is_revised else None
        query = update.callback_query
        if query:
            return self._press(query)
        reaction = update.message_reaction
        if reaction:
            return self._reaction(reaction, update.update_id)
        return None

    def _message(self, message: telegram.Message, raw: Json, *, edited: bool, note: str = "") -> Message | None:
        """Returns the message for the core, or None if it has no content or no sender that can be identified.

        `message` is the library's parsed form of `raw`. A `note` is added to the end of the text.
        """
        user = message.from_user
        # When `sender_chat` is set, the user is a placeholder that all anonymous admins or all channels share.
        if message.sender_chat or not user:
            return None
        text = "\n".join(filter(None, (contents.text(raw), note)))
        text = self._leading_name.sub(r"\1", text)
        attachments = contents.attachments(raw)
        if not text and not attachments:
            return None
        address = _address(message)
        quoted = contents.replied_to(raw)
        author = self._quoted_author(raw, quoted)
        # For a reply to a message in another chat, Telegram gives that message's files and the selected words, but not
        # the message itself.
        source = quoted or {key: value for key, value in raw.get("external_reply", {}).items() if key != "origin"}
        reply_to, reply_to_chat = self._replied_to(address, raw, quoted)
        # The key includes the bot's ID, because a new bot numbers the same chat's messages from 1 again.
        key = f"{self._bot.id}:{address.chat}:{message.message_id}"
        if edited:
            key += f":{message.edit_date}:{zlib.crc32(text.encode(errors='replace'))}"
        sent_at = message.edit_date if edited and message.edit_date else message.date
        return Message(
            text,
            str(user.id),
            str(address),
            id=str(message.message_id),
            sender_name=user.username or "",
            sent_at=sent_at.timestamp(),
            # The group's title is left out, because a member who is not allowed to talk to Claude may have set it.
            meta={"forwarded_from": _forwarded_from(message)},
            dedupe_keys=(key,),
            attachments=attachments,
            room=address.room,
            mentioned=self._mentions_us(message, raw) or bool(quoted and author and author.own),
            # A message sent through an inline bot counts as forwarded, because that bot wrote the text.
            forwarded=bool(message.forward_origin or message.via_bot),
            edited=edited,
            bot=user.is_bot,
            reply_to=reply_to,
            reply_to_chat=reply_to_chat,
            reply_is_deliberate=bool(reply_to_chat),
            reply_to_text=contents.quotation(raw, source),
            reply_to_author=author,
            reply_to_attachments=contents.attachments(source),
        )

    def _replied_to(self, address: TelegramAddress, raw: Json, quoted: Json) -> tuple[str, str]:
        """Returns the ID of the message that is replied to, and its chat if it is in another topic of the same group.

        Each is "" where it does not apply.
        """
        outside = raw.get("external_reply", {})
        if outside.get("chat", {}).get("id") == address.chat and "message_id" in outside:
            return str(outside["message_id"]), str(self._topics.address_of(address.chat, outside["message_id"]))
        return str(quoted.get("message_id", "")), ""

    def _quoted_author(self, raw: Json, quoted: Json) -> Author | None:
        """Returns who wrote the message that is replied to, or None if `raw` is not a reply.

        The author has no ID if Telegram names no user. The core then withholds the quote from Claude.
        """
        origin = raw.get("external_reply", {}).get("origin", {})
        user = quoted.get("from") if quoted and "sender_chat" not in quoted else origin.get("sender_user")
        if not user:
            is_reply = quoted or raw.keys() & {"quote", "external_reply", "reply_to_story"}
            return Author() if is_reply else None
        name = user.get("username") or str(user["id"])
        return Author(str(user["id"]), name=name, bot=user["is_bot"], own=user["id"] == self._bot.id)

    def _mentions_us(self, message: telegram.Message, raw: Json) -> bool:
        """Returns whether the message names the bot, in a mention or in a command such as `/status@bot`."""
        naming: list[str | None] = [MessageEntity.MENTION, MessageEntity.BOT_COMMAND, MessageEntity.TEXT_MENTION]
        entities = message.parse_entities(naming) | message.parse_caption_entities(naming)
        named = [entity.user.id if entity.user else text for entity, text in entities.items()]
        for node in rich_messages.nodes(raw.get("rich_message")):
            if node.get("type") in naming:
                named.append(node.get("user", {}).get("id") or node.get("bot_command") or f"@{node['username']}")
        return any(each == self._bot.id or str(each).lower().endswith(self._bot.name.lower()) for each in named)

    def _press(self, query: telegram.CallbackQuery) -> CallbackTap | None:
        message = query.message
        if not message:
            return None
        if isinstance(message, telegram.Message) and message.is_accessible:
            address = _address(message)
        else:
            address = self._topics.address_of(message.chat.id, message.message_id)
        user = query.from_user
        tap = Tap(query.data or "", str(user.id), str(address), sender_name=user.username or "", room=address.room)
        return CallbackTap(tap, query.id)

    def _reaction(self, change: telegram.MessageReactionUpdated, update_id: int) -> Message | None:
        """Returns a message that reports a new reaction, or None if one was only removed or its sender is anonymous."""
        added = [getattr(each, "emoji", "") for each in change.new_reaction if each not in change.old_reaction]
        if not change.user or not added:
            return None
        emoji = "".join(added) or "a custom emoji"
        # The update names neither the topic nor the author of the message, so both come from the bridge's own records.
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
            mentioned=(change.chat.id, change.message_id) in self._sent_messages,
            bot=change.user.is_bot,
            expects_answer=False,
            reply_to=str(change.message_id),
        )


def _raise_if_shortage(error: Exception) -> None:
    """Raises `Unavailable` if the error means that the process is out of file descriptors or memory.

    Parsing can need a descriptor to import a module, such as a codec. The update itself is then sound, and must stay
    unconfirmed so that Telegram sends it again.
    """
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        raise Unavailable(f"a message cannot be read for now: {error.strerror}") from None


def _address(message: telegram.Message) -> TelegramAddress:
    """Returns the address of the message's chat, with its topic if it has one.

    An ordinary chain of replies has a thread ID too. That is left out, since Telegram refuses it in a message from the
    bot.
    """
    return TelegramAddress(message.chat_id, message.message_thread_id if message.is_topic_message else None)


def _forwarded_from(message: telegram.Message) -> str | None:
    """Returns the name of whoever first wrote a forwarded message, or of the inline bot that wrote it, if any."""
    match message.forward_origin or message.via_bot:
        case telegram.MessageOriginUser(sender_user=user) | (telegram.User() as user):
            return user.name
        case telegram.MessageOriginHiddenUser(sender_user_name=name):
            return name
        case telegram.MessageOriginChat(sender_chat=chat) | telegram.MessageOriginChannel(chat=chat):
            return chat.title
    return None
