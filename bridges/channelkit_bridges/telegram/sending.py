"""Messages, files, edits, reactions and typing. Each is tried once: the core paces and retries."""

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
from channelkit_bridges.telegram.api import UPLOAD_TIMEOUT_S, Api, ChatClosed, Flooded, Upgraded
from channelkit_bridges.telegram.chats import Address, follow_upgrade
from channelkit_bridges.telegram.topics import Topics

LARGEST_PHOTO_BYTES = 10 * 2**20  # core.telegram.org/bots/api#sendphoto
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
REMEMBERED_MESSAGES = 5000
CLOSED_CHAT_SHOWN_S = 3600
_BUTTON_STYLES = {"allow": "success", "deny": "danger"}
_MESSAGE_ID = re.compile(r"[1-9][0-9]{0,9}")

T = TypeVar("T")


class Sender:
    def __init__(self, core: Core, api: Api, topics: Topics) -> None:
        self.api = api
        self.recent = BoundedDict[tuple[int, int], None](REMEMBERED_MESSAGES)
        """The bot's latest messages, by chat and message ID."""
        self._core = core
        self._topics = topics
        self._bot = api.bot
        self._no_typing_until: dict[Address, float] = {}

    async def send(self, message: Outgoing) -> str:
        async def post(address: Address) -> int:
            where: dict[str, Any] = {
                "chat_id": address.chat,
                "message_thread_id": address.topic,
                "disable_notification": message.silent or None,
            }
            # A message's ID means something else in the supergroup that its group has become.
            if _MESSAGE_ID.fullmatch(message.reply_to) and address == Address.parse(message.chat):
                quoted = int(message.reply_to)
                where["reply_parameters"] = telegram.ReplyParameters(quoted, allow_sending_without_reply=True)
            if message.file:
                sent = await self._upload(message.file, where)
            else:
                sent = await self._bot.send_message(**where, **_body(message))
            self.recent[address.chat, sent.message_id] = None
            await self._topics.note(address, sent.message_id)
            return sent.message_id

        address = Address.parse(message.chat).current(self._core)
        try:
            message_id = await self._attempt(address, post)
        except Upgraded as upgrade:
            if str(upgrade.new_chat) not in self._core.rooms():
                raise
            message_id = await self._attempt(Address(upgrade.new_chat), post)
        self._no_typing_until.pop(address, None)
        self._core.report(None, topic=f"chat {address}")
        return str(message_id)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        number = _number(message_id)
        try:
            await self._attempt(
                Address.parse(message.chat),
                lambda at: self._bot.edit_message_text(chat_id=at.chat, message_id=number, **_body(message)),
            )
        except Rejected as refusal:
            if "not modified" not in str(refusal):
                raise

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        # Keyboards add a variation selector that Telegram's list lacks.
        known = {each.replace("\ufe0f", ""): str(each) for each in ReactionEmoji}
        if not (listed := known.get(emoji.strip().replace("\ufe0f", ""))):
            raise Rejected(f"emoji: Telegram takes only these reactions: {' '.join(known)}")
        number, reaction = _number(message_id), telegram.ReactionTypeEmoji(listed)
        await self._attempt(Address.parse(chat), lambda at: self._bot.set_message_reaction(at.chat, number, reaction))

    async def typing(self, chat: str) -> None:
        address = Address.parse(chat).current(self._core)
        if self._core.monotonic() >= self._no_typing_until.get(address, 0):
            await self._attempt(address, lambda at: self._bot.send_chat_action(at.chat, ChatAction.TYPING, at.topic))

    async def _attempt(self, address: Address, request: Callable[[Address], Awaitable[T]]) -> T:
        """Make one request, and keep `status` up to date with what is wrong in that chat."""
        try:
            with self.api.translating():
                return await request(address)
        except Upgraded as upgrade:
            await follow_upgrade(self._core, address.chat, upgrade.new_chat)
            raise
        except (ChatClosed, Flooded) as failure:
            # A stranger who blocks the bot is nobody's problem.
            if address.room or self._core.admits(str(address.chat)):
                shown_s = (isinstance(failure, Flooded) and failure.after_s) or CLOSED_CHAT_SHOWN_S
                self._no_typing_until[address] = self._core.monotonic() + shown_s
                self._core.report(f"chat {address}: {failure}", topic=f"chat {address}", for_s=shown_s)
            raise

    async def _upload(self, path: Path, where: dict[str, Any]) -> telegram.Message:
        content = await asyncio.to_thread(path.read_bytes)
        file = InputFile(content, path.name)
        if path.suffix.lower() in PHOTO_SUFFIXES and len(content) <= LARGEST_PHOTO_BYTES:
            # Telegram has many reasons to refuse a photo, such as its shape, and none applies to a document.
            with contextlib.suppress(telegram.error.BadRequest):
                return await self._bot.send_photo(photo=file, read_timeout=UPLOAD_TIMEOUT_S, **where)
        return await self._bot.send_document(document=file, read_timeout=UPLOAD_TIMEOUT_S, **where)


def _number(message_id: str) -> int:
    if not _MESSAGE_ID.fullmatch(message_id):
        raise Rejected("message_id: Telegram's are numbers")
    return int(message_id)


def _body(message: Outgoing) -> dict[str, Any]:
    text, found = entities.lay_out(message)
    return {
        "text": text,
        "parse_mode": ParseMode.MARKDOWN_V2 if message.markup else None,
        "entities": [MessageEntity(**entity) for entity in found] or None,
        # For a preview Telegram fetches the link, which would carry off whatever Claude was led to put in it.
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
    # Labels that share a row are cut short on a phone.
    is_verdict = all(each.style != "default" for each in buttons)
    return InlineKeyboardMarkup.from_row(keys) if is_verdict else InlineKeyboardMarkup.from_column(keys)
