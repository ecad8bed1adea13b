"""The Discord bridge, which carries direct messages, server channels, threads and forum posts.

The hub loads `DiscordBridge` through an entry point and calls the methods that `Bridge` describes. This module sends
messages. Receiving starts in `connection.py`. Modules that need discord.py are imported inside the methods, because
that library is slow to load.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Message, Outgoing, Question, Rate, Rejected, Retry, Room
from channelkit_bridges.discord import contents, markup, outgoing
from channelkit_bridges.discord.settings import TOKEN_VARIABLE, DiscordSettings

if TYPE_CHECKING:
    from channelkit_bridges.discord.connection import DiscordConnection

_MESSAGES_PATH = "/channels/{channel_id}/messages"
_MESSAGE_PATH = _MESSAGES_PATH + "/{message_id}"
_CUSTOM_EMOJI = re.compile(r"<a?:(\w+:\d+)>")


class DiscordBridge(Bridge):
    """Connects one Discord bot to the hub. A chat is identified by the ID of a channel, a thread or a user."""

    name = "discord"
    phone_hint = "You make a bot, and invite it to a server of yours."
    instructions = (
        "direct messages, and channels that others can read too. fetch_messages reads earlier ones. "
        "An edit notifies nobody, so end long work with a new reply."
    )
    # These limits come from Discord's documentation: "Create Message", "Uploading Files", "Action Row", "Trigger Typing
    # Indicator" and "Rate Limits". Discord states a channel's rate only in response headers, which discord.py also
    # obeys.
    limits = Limits(text=2000, file_bytes=20 << 20, buttons=25, typing_s=10, per_chat=Rate(5, 5), overall=Rate(40, 1))
    credentials = (TOKEN_VARIABLE,)
    questions = (Question("token", "The bot's token.", "secret", TOKEN_VARIABLE),)
    pairing = True
    spans = True
    settings: DiscordSettings
    _connection: "DiscordConnection | None" = None

    async def connect(self) -> str:
        # Importing discord.py takes half a second, which would stall the other bridges on the event loop.
        await asyncio.to_thread(import_module, "discord")
        from channelkit_bridges.discord.connection import DiscordConnection

        self._connection = DiscordConnection(self.core, self.settings, self.env)
        await self._connection.open()
        return f"@{self._connection.api.me['username']}"

    async def run(self) -> None:
        await self._connected.run()

    async def close(self) -> None:
        connection = self._connection
        if connection:
            self._connection = None
            await connection.close()

    def measure(self, message: Outgoing) -> int:
        return len(markup.render(message))

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        return text.isdecimal()

    async def direct_chat(self, sender: str) -> str:
        return await self._connected.directory.direct_chat(sender)

    async def whose(self, chat: str) -> str | Room:
        """Returns the `Room` for a channel in a server, or the other user's ID for a private chat."""
        if chat in self.core.contacts():
            return chat
        channel = await self._connected.directory.get(chat)
        return channel.room or channel.user

    async def send(self, message: Outgoing) -> str:
        if await self._connected.directory.channel_holding(message.chat, message.reply_to) != message.chat:
            message = replace(message, reply_to="")  # Discord cannot reply to a message that is in another channel.
        options = await outgoing.create_options(message)
        created = await self._connected.api.call("POST", _MESSAGES_PATH, options, channel_id=message.chat)
        return str(created["id"])

    async def edit(self, message_id: str, message: Outgoing) -> None:
        options = {"json": outgoing.message_body(message)}
        await self._connected.api.call("PATCH", _MESSAGE_PATH, options, channel_id=message.chat, message_id=message_id)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        if not emoji.strip(". "):
            raise Rejected("emoji: give one emoji, or a server's custom emoji as <:name:id>")
        channel = await self._channel_id(chat)
        channel = await self._connected.directory.channel_holding(channel, message_id)
        emoji = _CUSTOM_EMOJI.sub(r"\1", emoji.strip())  # The API takes a custom emoji as `name:id`.
        path = _MESSAGE_PATH + "/reactions/{emoji}/@me"
        await self._connected.api.call("PUT", path, channel_id=channel, message_id=message_id, emoji=emoji)

    async def typing(self, chat: str) -> None:
        await self._connected.api.call("POST", "/channels/{channel_id}/typing", channel_id=chat)

    async def download(self, file_id: str, target: Path) -> None:
        # Attachment links expire, so the message is fetched again to get a fresh link.
        channel, message, attachment = file_id.split("-")
        raw = await self._connected.api.message(channel, message)
        links = [file["url"] for file in contents.files_of(raw) if file["id"] == attachment]
        if not links:
            raise Rejected("the file has been removed from its message")
        await self._connected.api.download(links[0], target, contents.LARGEST_DOWNLOAD_BYTES)

    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        from channelkit_bridges.discord.incoming import DiscordTranslator, resolve_thread_starter

        api = self._connected.api
        directory = self._connected.directory
        channel = await directory.get(await self._channel_id(chat))
        translator = DiscordTranslator(api.me, self.core, directory.own_roles)
        page = await api.messages(channel.id, limit)
        translated = (translator.message(resolve_thread_starter(raw), channel) for raw in page)
        return [message for message in translated if message]

    def welcome(self) -> str:
        if not self.env.get(TOKEN_VARIABLE):
            return "Discord needs a bot: run `channelkit setup discord`."
        return "Send your Discord bot a direct message, or mention it in a channel that you have added."

    async def setup(self, guide: Guide) -> None:
        from channelkit_bridges.discord import onboarding

        await onboarding.set_up(guide, self.settings)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.discord import onboarding

        return await onboarding.check(self.settings, self.env)

    @property
    def _connected(self) -> "DiscordConnection":
        """Returns the open connection. Raises `Retry` if there is none."""
        if not self._connection or not self._connection.is_open:
            raise Retry("Discord is not connected; `channelkit status` says why")
        return self._connection

    async def _channel_id(self, chat: str) -> str:
        """Returns the ID of a chat's channel.

        People never see the ID of a private channel, so a contact's user ID stands for the private chat with them.
        """
        return await self.direct_chat(chat) if chat in self.core.contacts() else chat
