"""`FakeChat`, a chat bridge with no platform behind it, through which a test plays the people in a chat."""

import asyncio
import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from channelkit.api.bridge import Bridge, Limits
from channelkit.api.errors import Rejected
from channelkit.api.messages import Button, Message, Outgoing, Receipt, Room, Tap
from channelkit.testing.waiting import until


class FakeChat(Bridge):
    """It has buttons, edits and files. A private chat has its sender's ID, and a room's starts with "room"."""

    name = "chat"
    pairing = True
    spans = True
    limits = Limits(text=2000, file_bytes=1_000_000, buttons=25)

    def __init__(self) -> None:
        self.sent: list[Outgoing] = []
        """The messages as they stand after any edits. A message's ID is `m` and its position."""
        self.files: dict[str, bytes] = {}
        self.edits = 0
        self.attempts = 0
        self.failures: list[Exception | None] = []
        """What the next sends raise. None lets one through."""
        self.reactions: list[tuple[str, str, str]] = []
        self.typed_in: list[tuple[str, float]] = []
        self.downloads: dict[str, bytes] = {}
        """The content of each attachment, by its `file_id`. Any other download never finishes."""
        self._ids = itertools.count(1)

    async def say(self, text: str, sender: str = "1", chat: str | None = None, **fields: Any) -> Receipt:
        """Sends a message as a person. `fields` are those of `Message`."""
        fields.setdefault("id", str(next(self._ids)))
        fields.setdefault("sender_name", f"user{sender}")
        room = fields.get("room")
        return await self.core.receive(Message(text, sender, chat or (room.id if room else sender), **fields))

    async def tap(self, button: Button | str, sender: str = "1", chat: str | None = None, text: str = "") -> str:
        """Presses a button, and returns the line that the person would be shown."""
        data = button.data if isinstance(button, Button) else button
        return await self.core.tap(Tap(data, sender, chat or sender, sender_name=f"user{sender}", text=text))

    def texts(self, chat: str = "1", kind: str | None = None) -> list[str]:
        return [message.text for message in self.sent if message.chat == chat and kind in (None, message.kind)]

    async def shown(self, text: str, chat: str = "1") -> tuple[str, Outgoing]:
        """Waits for a message that holds the text, and returns the ID and the content of the latest such."""

        def find() -> list[tuple[str, Outgoing]]:
            return [(f"m{n}", each) for n, each in enumerate(self.sent) if each.chat == chat and text in each.text]

        await until(find)
        return find()[-1]

    def open_cards(self) -> list[Outgoing]:
        return [each for each in self.sent if each.buttons]

    async def card(self, request_id: str = "", chat: str = "1") -> Outgoing:
        """Waits for the open card of one prompt, or of any."""
        return (await self.shown(f"Reply “yes {request_id}”" if request_id else "Reply “yes ", chat))[1]

    def measure(self, message: Outgoing) -> int:
        return len(message.text.encode("utf-16-le", "replace")) // 2

    async def whose(self, chat: str) -> str | Room:
        return Room(chat) if chat.startswith("room") else chat

    async def direct_chat(self, sender: str) -> str:
        return sender

    async def send(self, message: Outgoing) -> str:
        self.attempts += 1
        failure = self.failures.pop(0) if self.failures else None
        if failure:
            raise failure
        if self.measure(message) > (self.limits.text or 0) or not (message.text.strip() or message.file):
            raise Rejected("the message is too long or empty")
        if message.file:
            self.files[message.file.name] = message.file.read_bytes()
        self.sent.append(message)
        return f"m{len(self.sent) - 1}"

    async def edit(self, message_id: str, message: Outgoing) -> None:
        if self.measure(message) > (self.limits.text or 0):
            raise Rejected("the message is too long")
        self.edits += 1
        self.sent[int(message_id[1:])] = replace(message, reply_to=self.sent[int(message_id[1:])].reply_to)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        self.reactions.append((chat, message_id, emoji))

    async def typing(self, chat: str) -> None:
        self.typed_in.append((chat, self.core.now()))

    async def download(self, file_id: str, target: Path) -> None:
        if file_id not in self.downloads:
            await asyncio.Event().wait()
        target.write_bytes(self.downloads[file_id])
