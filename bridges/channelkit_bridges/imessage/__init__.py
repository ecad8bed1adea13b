"""iMessage on a Mac: reads Messages' database, and sends through AppleScript."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from channelkit import (
    Bridge,
    ChannelError,
    Finding,
    Guide,
    Limits,
    Message,
    Misconfigured,
    Outgoing,
    Question,
    Rate,
    Rejected,
    Room,
    Tool,
)
from channelkit_bridges.imessage import echoes, files, history, sending, setup
from channelkit_bridges.imessage.chat_db import ChatDb
from channelkit_bridges.imessage.people import People, normal
from channelkit_bridges.imessage.rows import Conversation
from channelkit_bridges.imessage.settings import OWNER, IMessageSettings
from channelkit_bridges.imessage.watcher import Watcher


class IMessageBridge(Bridge):
    name = "imessage"
    instructions = "plain text only. chat_messages reads the allowed chats' history. Replies go out in the user's name."
    # Apple states no limits. The sizes are the official plugin's, and the rate keeps a loop from flooding a phone.
    limits = Limits(text=10_000, file_bytes=100 * 1024 * 1024, per_chat=Rate(10, 10))
    questions = (Question("addresses", "Your own iMessage addresses, separated by commas"),)
    settings: IMessageSettings
    _detected: tuple[str, ...] | None = None
    _watcher: Watcher

    @property
    def database(self) -> ChatDb:
        return ChatDb(self.env)

    @property
    def people(self) -> People:
        return People(self.own_addresses, self.core, allow_sms=self.env.get("IMESSAGE_ALLOW_SMS") == "true")

    def own_addresses(self) -> tuple[str, ...]:
        if self.settings.addresses:
            return tuple(map(normal, self.settings.addresses))
        if self._detected is None:  # Outside the hub, or before `connect`.
            self._detected = ()
            with contextlib.suppress(ChannelError):
                self._detected = self.database.own_addresses_now()
        return tuple(map(normal, self._detected))

    async def connect(self) -> str:
        await self._detect_addresses()
        sending.find_osascript(self.env)
        self._watcher = Watcher(self.database, self.core, self.people, self._detect_addresses)
        await self._watcher.start()
        return f"self-chat: {', '.join(self.own_addresses()) or 'none yet; send yourself an iMessage'}"

    async def run(self) -> None:
        await self._watcher.run()

    def trusted_senders(self) -> Collection[str]:
        return self.own_addresses()

    def approvers(self) -> Collection[str]:
        """Never anyone but the owner: a prompt would go out in the owner's name, to a contact's phone."""
        named = set(map(normal, self.settings.approvers))
        return [address for address in self.own_addresses() if named & {OWNER, address}]

    def measure(self, message: Outgoing) -> int:
        return len(message.text) + echoes.LONGEST_SIGNATURE

    async def direct_chat(self, sender: str) -> str:
        chats = await self.database.direct_chats([sender])
        return next((chat.guid for chat in chats if not chat.is_sms), f"iMessage;-;{sender}")

    async def whose(self, chat: str) -> str | Room:
        conversation = await self._conversation(chat)
        return self.people.room(conversation) or self.people.as_listed(conversation.partner)

    async def send(self, message: Outgoing) -> None:
        chat = await self._conversation(message.chat)
        to_self = self.people.is_self_chat(chat)
        signs = self.env.get("IMESSAGE_APPEND_SIGNATURE") != "false"
        text = echoes.signed(message, to_self=to_self, always=signs)
        # On disk first: the copies may appear before osascript returns, or after a crash.
        expected = await self._watcher.expect(replace(message, text=text)) if to_self else []
        try:
            await sending.send(self.env, chat, message.file or text)
        except (Rejected, Misconfigured) as failure:
            await self._watcher.forget(expected)
            self.core.report(str(failure) if isinstance(failure, Misconfigured) else None, topic="sending")
            raise
        self.core.report(None, topic="sending")

    async def download(self, file_id: str, target: Path) -> None:
        await files.fetch(self.env, self.core, file_id, target)

    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        rows = await self.database.latest(await self._conversation(chat), limit)
        return [replace(message, chat=chat) for message in history.as_messages(self.people, rows)]

    def tools(self) -> Sequence[Tool]:
        async def call(given: history.ChatMessages) -> str:
            return await history.chat_messages(self.database, self.core, self.people, given)

        return [Tool("chat_messages", history.DESCRIPTION, history.ChatMessages, call, read_only=True)]

    def welcome(self) -> str:
        return f"iMessage: send a message to {' or '.join(self.own_addresses()) or 'yourself'}."

    async def setup(self, guide: Guide) -> None:
        await setup.set_up(self, guide)

    async def check(self) -> Sequence[Finding]:
        return await setup.findings(self)

    async def _detect_addresses(self) -> None:
        self._detected = await self.database.own_addresses()

    async def _conversation(self, address: str) -> Conversation:
        """`address` is a chat's GUID, or a person's handle."""
        guid = address if ";" in address else await self.direct_chat(address)
        return await self.database.conversation(guid)
