"""The Telegram bridge, which talks to the Bot API through the python-telegram-bot library.

The hub loads `TelegramBridge` through its entry point before the MCP handshake. The library is slow to import, so the
modules that need it are imported only when they are first used.
"""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Outgoing, Question, Rate, Retry, Room
from channelkit_bridges.telegram import entities
from channelkit_bridges.telegram.addresses import TelegramAddress
from channelkit_bridges.telegram.settings import TOKEN_VARIABLE, TelegramSettings, token_from

if TYPE_CHECKING:
    from channelkit_bridges.telegram.api import TelegramApi
    from channelkit_bridges.telegram.sending import TelegramSender


class TelegramBridge(Bridge):
    """Connects one Telegram bot to the hub. `TelegramPoller` receives for it, and `TelegramSender` sends."""

    name = "telegram"
    phone_hint = "The quickest. You make a bot, and scan a QR code."
    instructions = "Telegram is read on a phone: keep replies short. Read a photo from its image_path."
    # These limits come from core.telegram.org/bots/api and /bots/faq. The limit on buttons is ours, since more would
    # not fit on a phone. `typing_s` keeps its default, because Telegram's typing indicator lasts 5 s.
    limits = Limits(
        keeps_tabs=False,
        text=entities.LONGEST_TEXT_UNITS,
        file_bytes=50 * 2**20,
        buttons=25,
        per_chat=Rate(3, 3),
        per_room=Rate(20, 60),
        overall=Rate(30, 1),
    )
    credentials = (TOKEN_VARIABLE,)
    questions = (
        Question("token", "The bot's token, from @BotFather.", "secret", TOKEN_VARIABLE),
        Question("delete-webhook", "Delete the bot's webhook, so that channelkit gets its messages.", "yes_no"),
    )
    pairing = True
    spans = True
    markups = ("markdownv2",)
    settings: TelegramSettings
    _api: "TelegramApi | None" = None
    _sender: "TelegramSender | None" = None

    async def connect(self) -> str:
        token = token_from(self.env)
        await asyncio.to_thread(import_module, "telegram")
        from channelkit_bridges.telegram.api import TelegramApi
        from channelkit_bridges.telegram.polling import TelegramPoller
        from channelkit_bridges.telegram.sending import TelegramSender
        from channelkit_bridges.telegram.topics import MessageTopics

        api = self._api = await asyncio.to_thread(TelegramApi, token, self.settings.api_url, self.env)
        me = await api.identify()
        topics = MessageTopics(self.core, me.id)
        self._sender = TelegramSender(self.core, api, topics)
        self._poller = TelegramPoller(core=self.core, api=api, sent_messages=self._sender.sent_messages, topics=topics)
        return f"@{me.username}"

    async def run(self) -> None:
        await self._poller.run()

    async def close(self) -> None:
        api = self._api
        self._api = None
        self._sender = None
        if api:
            await api.close()

    async def send(self, message: Outgoing) -> str:
        return await self._connected().send(message)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        await self._connected().edit(message_id, message)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        await self._connected().react(chat, message_id, emoji)

    async def typing(self, chat: str) -> None:
        await self._connected().typing(chat)

    async def download(self, file_id: str, target: Path) -> None:
        await self._connected().api.download(file_id, target)

    def measure(self, message: Outgoing) -> int:
        return entities.measure(message)

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        return text.removeprefix("-").replace("/", "", 1).isdecimal()

    async def direct_chat(self, sender: str) -> str:
        """Returns the private chat itself, and never one of its topics."""
        return sender

    async def whose(self, chat: str) -> str | Room:
        """Returns the group or topic that a chat is in, or the user's ID if the chat is private."""
        address = TelegramAddress.parse(chat).current(self.core)
        return address.room or str(address.chat)

    def welcome(self) -> str:
        if not self.env.get(TOKEN_VARIABLE):
            return "Telegram has no bot yet. Run: channelkit setup telegram"
        approvals = "Permission prompts arrive there too." if self.approvers() else "Nobody can approve there yet."
        return f"Telegram: write to your bot. {approvals}"

    async def setup(self, guide: Guide) -> None:
        from channelkit_bridges.telegram.setup import set_up

        await set_up(guide, self.settings.api_url)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.telegram.setup import findings

        return await findings(self.settings.api_url, self.env)

    def _connected(self) -> "TelegramSender":
        """Returns the sender, or raises `Retry` if the bridge is not connected."""
        if not self._sender:
            raise Retry("the Telegram bridge is not connected; see `channelkit status`")
        return self._sender
