"""The iMessage bridge for a Mac. It reads the database of the Messages app, and sends through AppleScript.

The hub loads `IMessageBridge` through an entry point and calls the methods that `Bridge` describes. There is no bot
account. The owner, who is signed in to Messages, talks to Claude in the chat with their own address (the self-chat),
and everything that Claude sends goes out in the owner's name. A "handle" is Apple's word for a phone number or an
e-mail address.
"""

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
from channelkit_bridges.imessage.echoes import LONGEST_TEXT
from channelkit_bridges.imessage.incoming import IMessageTranslator, normalize_handle
from channelkit_bridges.imessage.rows import IMessageChat
from channelkit_bridges.imessage.settings import OWNER, IMessageSettings
from channelkit_bridges.imessage.watcher import ChatDbWatcher


class IMessageBridge(Bridge):
    """Connects this Mac's Messages account to the hub. A chat is identified by its GUID, or by a person's handle."""

    name = "imessage"
    phone_hint = "Needs a Mac that is signed in to Messages."
    instructions = "plain text only. chat_messages reads the allowed chats' history. Replies go out in the user's name."
    # Apple states no limits. The sizes are those of the official plugin, and the rate keeps a loop from flooding a
    # phone.
    limits = Limits(text=LONGEST_TEXT, file_bytes=100 * 1024 * 1024, per_chat=Rate(10, 10))
    questions = (Question("addresses", "Your own iMessage addresses, separated by commas"),)
    settings: IMessageSettings
    _detected: tuple[str, ...] | None = None
    """The owner's addresses as found in the database, or None if they have not been looked up yet."""
    _watcher: ChatDbWatcher

    @property
    def database(self) -> ChatDb:
        return ChatDb(self.env)

    @property
    def translator(self) -> IMessageTranslator:
        return IMessageTranslator(self.own_addresses, self.core, allow_sms=self.env.get("IMESSAGE_ALLOW_SMS") == "true")

    def own_addresses(self) -> tuple[str, ...]:
        """Returns the owner's addresses: those in the settings, or else those found in the database."""
        if self.settings.addresses:
            return tuple(map(normalize_handle, self.settings.addresses))
        if self._detected is None:  # This happens outside the hub, or before `connect`.
            self._detected = ()
            with contextlib.suppress(ChannelError):
                self._detected = self.database.own_addresses_blocking()
        return tuple(map(normalize_handle, self._detected))

    async def connect(self) -> str:
        await self._detect_addresses()
        sending.find_osascript(self.env)
        self._watcher = ChatDbWatcher(
            db=self.database, core=self.core, translator=self.translator, detect_addresses=self._detect_addresses
        )
        await self._watcher.start()
        addresses = ", ".join(self.own_addresses()) or "none yet; send yourself an iMessage"
        return f"self-chat: {addresses}"

    async def run(self) -> None:
        await self._watcher.run()

    def trusted_senders(self) -> Collection[str]:
        return self.own_addresses()

    def approvers(self) -> Collection[str]:
        """Returns the owner's addresses that the `approvers` setting selects.

        Nobody else can approve, because the prompt would go to a contact's phone in the owner's name.
        """
        named = set(map(normalize_handle, self.settings.approvers))
        return [address for address in self.own_addresses() if named & {OWNER, address}]

    def measure(self, message: Outgoing) -> int:
        """Returns the length of the text, with room for the longest signature that `send` may add."""
        return len(message.text) + echoes.LONGEST_SIGNATURE

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        return not text.startswith("@")

    async def direct_chat(self, sender: str) -> str:
        """Returns the GUID of the newest iMessage chat with a sender, or the GUID that a new one would have."""
        chats = await self.database.direct_chats([sender])
        return next((chat.guid for chat in chats if not chat.is_sms), f"iMessage;-;{sender}")

    async def whose(self, chat: str) -> str | Room:
        found = await self._find_chat(chat)
        return self.translator.room(found) or self.translator.as_listed(found.partner)

    async def send(self, message: Outgoing) -> None:
        chat = await self._find_chat(message.chat)
        to_self = self.translator.is_self_chat(chat)
        always_sign = self.env.get("IMESSAGE_APPEND_SIGNATURE") != "false"
        text = echoes.signed(message, to_self=to_self, always=always_sign)
        # A message to the self-chat comes back as new rows in the database. They are recorded as expected before it is
        # sent, because they may appear before osascript returns, or after a crash.
        expected = await self._watcher.expect_echoes(replace(message, text=text)) if to_self else []
        try:
            await sending.send(self.env, chat, message.file or text)
        except (Rejected, Misconfigured) as failure:
            await self._watcher.forget_echoes(expected)
            self.core.report(str(failure) if isinstance(failure, Misconfigured) else None, topic="sending")
            raise
        self.core.report(None, topic="sending")

    async def download(self, file_id: str, target: Path) -> None:
        await files.fetch(self.env, self.core, file_id, target)

    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        rows = await self.database.latest(await self._find_chat(chat), limit)
        return [replace(message, chat=chat) for message in history.as_messages(self.translator, rows)]

    def tools(self) -> Sequence[Tool]:
        async def call(given: history.ChatMessagesArguments) -> str:
            return await history.chat_messages(self.database, self.core, self.translator, given)

        return [Tool("chat_messages", history.DESCRIPTION, history.ChatMessagesArguments, call, read_only=True)]

    def welcome(self) -> str:
        return f"iMessage: send a message to {' or '.join(self.own_addresses()) or 'yourself'}."

    async def setup(self, guide: Guide) -> None:
        await setup.set_up(self, guide)

    async def check(self) -> Sequence[Finding]:
        return await setup.findings(self)

    async def _detect_addresses(self) -> None:
        self._detected = await self.database.own_addresses()

    async def _find_chat(self, address: str) -> IMessageChat:
        """Looks up a chat by its GUID, or by the handle of the person in it."""
        guid = address if ";" in address else await self.direct_chat(address)
        return await self.database.chat_by_guid(guid)
