"""Discord: direct messages, servers' channels, threads and forum posts."""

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
    from channelkit_bridges.discord.connection import Connection

_MESSAGES = "/channels/{channel_id}/messages"
_MESSAGE = _MESSAGES + "/{message_id}"
_CUSTOM_EMOJI = re.compile(r"<a?:(\w+:\d+)>")


class DiscordBridge(Bridge):
    name = "discord"
    instructions = (
        "direct messages, and channels that others can read too. fetch_messages reads earlier ones. "
        "An edit notifies nobody, so end long work with a new reply."
    )
    # Discord's documentation: "Create Message", "Uploading Files", "Action Row", "Trigger Typing Indicator" and
    # "Rate Limits". It gives a channel's rate only in response headers, which the library also obeys.
    limits = Limits(text=2000, file_bytes=20 << 20, buttons=25, typing_s=10, per_chat=Rate(5, 5), overall=Rate(40, 1))
    credentials = (TOKEN_VARIABLE,)
    questions = (Question("token", "The bot's token.", "secret", TOKEN_VARIABLE),)
    pairing = True
    spans = True
    settings: DiscordSettings
    _connection: "Connection | None" = None

    async def connect(self) -> str:
        await asyncio.to_thread(import_module, "discord")  # It takes half a second, which other bridges would feel.
        from channelkit_bridges.discord.connection import Connection

        self._connection = Connection(self.core, self.settings, self.env)
        await self._connection.open()
        return f"@{self._connection.api.me['username']}"

    async def run(self) -> None:
        await self._live.run()

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()

    def measure(self, message: Outgoing) -> int:
        return len(markup.render(message))

    async def direct_chat(self, sender: str) -> str:
        return await self._live.directory.direct(sender)

    async def whose(self, chat: str) -> str | Room:
        if chat in self.core.contacts():
            return chat
        channel = await self._live.directory.get(chat)
        return channel.room or channel.user

    async def send(self, message: Outgoing) -> str:
        if await self._live.directory.home_of(message.chat, message.reply_to) != message.chat:
            message = replace(message, reply_to="")  # A reply cannot reach into another channel.
        options = await outgoing.creation(message)
        return str((await self._live.api.call("POST", _MESSAGES, options, channel_id=message.chat))["id"])

    async def edit(self, message_id: str, message: Outgoing) -> None:
        options = {"json": outgoing.body(message)}
        await self._live.api.call("PATCH", _MESSAGE, options, channel_id=message.chat, message_id=message_id)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        if not emoji.strip(". "):
            raise Rejected("emoji: give one emoji, or a server's own as <:name:id>")
        channel, emoji = await self._channel(chat), _CUSTOM_EMOJI.sub(r"\1", emoji.strip())
        channel = await self._live.directory.home_of(channel, message_id)
        path = _MESSAGE + "/reactions/{emoji}/@me"
        await self._live.api.call("PUT", path, channel_id=channel, message_id=message_id, emoji=emoji)

    async def typing(self, chat: str) -> None:
        await self._live.api.call("POST", "/channels/{channel_id}/typing", channel_id=chat)

    async def download(self, file_id: str, target: Path) -> None:
        # Links expire, so the message is asked for a fresh one.
        channel, message, attachment = file_id.split("-")
        raw = await self._live.api.message(channel, message)
        if not (links := [file["url"] for file in contents.files_of(raw) if file["id"] == attachment]):
            raise Rejected("the file has been removed from its message")
        await self._live.api.download(links[0], target, contents.LARGEST_DOWNLOAD_BYTES)

    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        from channelkit_bridges.discord.incoming import Translator, shown_by

        api, directory = self._live.api, self._live.directory
        channel = await directory.get(await self._channel(chat))
        translator = Translator(api.me, self.core, directory.own_roles)
        translated = (translator.message(shown_by(raw), channel) for raw in await api.messages(channel.id, limit))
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
    def _live(self) -> "Connection":
        if not self._connection or not self._connection.is_open:
            raise Retry("Discord is not connected; `channelkit status` says why")
        return self._connection

    async def _channel(self, chat: str) -> str:
        """A contact's own ID stands for the private chat with them, whose ID people never see."""
        return await self.direct_chat(chat) if chat in self.core.contacts() else chat
