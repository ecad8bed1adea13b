"""Sends messages, files, edits, reactions and the typing indicator to Telegram.

`TelegramBridge` passes the core's calls on to `TelegramSender`. The core paces them and retries after a temporary
failure, so nothing here waits or retries for that reason.
"""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import telegram
from telegram import InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions, MessageEntity
from telegram.constants import ChatAction, ParseMode, ReactionEmoji

from channelkit import BoundedDict, Button, Core, Outgoing, Rejected
from channelkit_bridges.telegram import entities
from channelkit_bridges.telegram.addresses import TelegramAddress, follow_upgrade
from channelkit_bridges.telegram.api import UPLOAD_TIMEOUT_S, ChatClosed, FloodControl, GroupUpgraded, TelegramApi
from channelkit_bridges.telegram.topics import MessageTopics

LARGEST_PHOTO_BYTES = 10 * 2**20  # core.telegram.org/bots/api#sendphoto
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
REMEMBERED_MESSAGES = 5000
# A chat that the bot cannot write to is reported in `channelkit status` for this long, unless it works again sooner.
CLOSED_CHAT_SHOWN_S = 3600
_BUTTON_STYLES = {"allow": "success", "deny": "danger"}
_MESSAGE_ID = re.compile(r"[1-9][0-9]{0,9}")

T = TypeVar("T")


class TelegramSender:
    """Makes one bot's outgoing requests, and reports the chats that it cannot write to in `channelkit status`."""

    def __init__(self, core: Core, api: TelegramApi, topics: MessageTopics) -> None:
        self.api = api
        self.sent_messages = BoundedDict[tuple[int, int], None](REMEMBERED_MESSAGES)
        """The chat and message ID of the bot's latest messages. A reaction to one of them counts as a mention."""
        self._core = core
        self._topics = topics
        self._bot = api.bot
        self._no_typing_until: dict[TelegramAddress, float] = {}
        """When the typing indicator may be tried again in each chat that is closed or under flood control."""

    async def send(self, message: Outgoing) -> str:
        """Sends a text or a file, and returns the new message's ID.

        If the group turns out to have become a supergroup that is allowed, the message is sent there instead.
        """

        async def post(address: TelegramAddress) -> int:
            where: dict[str, Any] = {
                "chat_id": address.chat,
                "message_thread_id": address.topic,
                "disable_notification": message.silent or None,
            }
            # If the group has become a supergroup, the message is not sent as a reply, because the same message ID
            # means another message there.
            if _MESSAGE_ID.fullmatch(message.reply_to) and address == TelegramAddress.parse(message.chat):
                quoted = int(message.reply_to)
                where["reply_parameters"] = telegram.ReplyParameters(quoted, allow_sending_without_reply=True)
            if message.file:
                sent = await self._upload(message.file, where)
            else:
                sent = await self._bot.send_message(**where, **_body(message))
            self.sent_messages[address.chat, sent.message_id] = None
            await self._topics.remember(address, sent.message_id)
            return sent.message_id

        address = TelegramAddress.parse(message.chat).current(self._core)
        try:
            message_id = await self._attempt(address, post)
        except GroupUpgraded as upgrade:
            if str(upgrade.new_chat) not in self._core.rooms():
                raise
            message_id = await self._attempt(TelegramAddress(upgrade.new_chat), post)
        self._no_typing_until.pop(address, None)
        self._core.report(None, topic=f"chat {address}")
        return str(message_id)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        """Replaces a message's text and buttons. An edit that changes nothing succeeds, although Telegram
        refuses it.
        """
        number = _message_number(message_id)
        try:
            await self._attempt(
                TelegramAddress.parse(message.chat),
                lambda at: self._bot.edit_message_text(chat_id=at.chat, message_id=number, **_body(message)),
            )
        except Rejected as refusal:
            if "not modified" not in str(refusal):
                raise

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        """Sets the bot's reaction to a message. Raises `Rejected` for an emoji that is not on Telegram's list."""
        # Emoji are compared without the variation selector, which keyboards add and Telegram's list lacks.
        known = {each.replace("\ufe0f", ""): str(each) for each in ReactionEmoji}
        listed = known.get(emoji.strip().replace("\ufe0f", ""))
        if not listed:
            raise Rejected(f"emoji: Telegram takes only these reactions: {' '.join(known)}")
        number = _message_number(message_id)
        reaction = telegram.ReactionTypeEmoji(listed)
        await self._attempt(
            TelegramAddress.parse(chat), lambda at: self._bot.set_message_reaction(at.chat, number, reaction)
        )

    async def typing(self, chat: str) -> None:
        address = TelegramAddress.parse(chat).current(self._core)
        if self._core.monotonic() >= self._no_typing_until.get(address, 0):
            await self._attempt(address, lambda at: self._bot.send_chat_action(at.chat, ChatAction.TYPING, at.topic))

    async def _attempt(self, address: TelegramAddress, request: Callable[[TelegramAddress], Awaitable[T]]) -> T:
        """Makes one request to a chat, and raises Telegram's errors as `ChannelError`.

        If the chat is closed or under flood control, that is also shown in `channelkit status`. If the group has become
        a supergroup, its access rules are moved there first.
        """
        try:
            with self.api.translating_errors():
                return await request(address)
        except GroupUpgraded as upgrade:
            await follow_upgrade(self._core, address.chat, upgrade.new_chat)
            raise
        except (ChatClosed, FloodControl) as failure:
            # A stranger who has blocked the bot is not worth reporting.
            if address.room or self._core.admits(str(address.chat)):
                asked_wait_s = failure.after_s if isinstance(failure, FloodControl) else None
                shown_s = asked_wait_s or CLOSED_CHAT_SHOWN_S
                self._no_typing_until[address] = self._core.monotonic() + shown_s
                self._core.report(f"chat {address}: {failure}", topic=f"chat {address}", for_s=shown_s)
            raise

    async def _upload(self, path: Path, where: dict[str, Any]) -> telegram.Message:
        """Sends an image as a photo if Telegram accepts it as one, and any other file as a document."""
        content = await asyncio.to_thread(path.read_bytes)
        file = InputFile(content, path.name)
        if path.suffix.lower() in PHOTO_SUFFIXES and len(content) <= LARGEST_PHOTO_BYTES:
            # Telegram has many reasons to refuse a photo, such as its shape, and none applies to a document.
            with contextlib.suppress(telegram.error.BadRequest):
                return await self._bot.send_photo(photo=file, read_timeout=UPLOAD_TIMEOUT_S, **where)
        return await self._bot.send_document(document=file, read_timeout=UPLOAD_TIMEOUT_S, **where)


def _message_number(message_id: str) -> int:
    if not _MESSAGE_ID.fullmatch(message_id):
        raise Rejected("message_id: a Telegram message ID must be a number")
    return int(message_id)


def _body(message: Outgoing) -> dict[str, Any]:
    """Returns the arguments that sending and editing a text have in common."""
    text, found = entities.lay_out(message)
    return {
        "text": text,
        "parse_mode": ParseMode.MARKDOWN_V2 if message.markup else None,
        "entities": [MessageEntity(**entity) for entity in found] or None,
        # To preview a link, Telegram would fetch it. That would leak any data that Claude was tricked into putting in
        # the address.
        "link_preview_options": LinkPreviewOptions(is_disabled=True),
        "reply_markup": _keyboard(message.buttons),
    }


def _keyboard(buttons: tuple[Button, ...]) -> InlineKeyboardMarkup | None:
    if not buttons:
        return None
    keys = [
        InlineKeyboardButton(each.label, callback_data=each.data, style=_BUTTON_STYLES.get(each.style))
        for each in buttons
    ]
    # Buttons share a row only if all of them allow or deny. Others get a row each, or a phone would cut their labels.
    is_verdict = all(each.style != "default" for each in buttons)
    return InlineKeyboardMarkup.from_row(keys) if is_verdict else InlineKeyboardMarkup.from_column(keys)
