"""A chat bridge with every ability and no platform, for testing what the core does for all of them."""

import asyncio
import itertools
from dataclasses import replace

from channelkit import Bridge, Limits, Message, Rejected, Room, Tap
from channelkit.testing import until


class ChatBridge(Bridge):
    name = "chat"
    pairing = True
    spans = True
    limits = Limits(text=2000, file_bytes=1_000_000, buttons=25)

    def __init__(self):
        self.sent = []
        """Messages as they stand after any edits. A message's ID is `m` and its position."""
        self.files = {}
        self.edits = 0
        self.attempts = 0
        self.failures = []
        """What the next sends raise; None lets one through."""
        self.reactions = []
        self.typed_in = []
        self.downloads = {}
        self._ids = itertools.count(1)

    async def say(self, text, sender="1", chat=None, **fields):
        fields.setdefault("id", str(next(self._ids)))
        fields.setdefault("sender_name", f"user{sender}")
        room = fields.get("room")
        return await self.core.receive(Message(text, sender, chat or (room.id if room else sender), **fields))

    async def tap(self, button, sender="1", chat=None, text=""):
        data = getattr(button, "data", button)
        return await self.core.tap(Tap(data, sender, chat or sender, sender_name=f"user{sender}", text=text))

    def texts(self, chat="1", kind=None):
        return [message.text for message in self.sent if message.chat == chat and kind in (None, message.kind)]

    async def shown(self, text, chat="1"):
        """Wait for a message that holds the text, and return its ID and the message."""

        def find():
            return [(f"m{n}", each) for n, each in enumerate(self.sent) if each.chat == chat and text in each.text]

        return (await until(find))[-1]

    def open_cards(self):
        return [each for each in self.sent if each.buttons]

    async def card(self, request_id, chat="1"):
        """Wait for a prompt's open card."""
        return (await self.shown(f"Reply “yes {request_id}”", chat))[1]

    def measure(self, message):
        return len(message.text.encode("utf-16-le", "replace")) // 2

    async def whose(self, chat):
        return Room(chat) if chat.startswith("room") else chat

    async def send(self, message):
        self.attempts += 1
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        if self.measure(message) > self.limits.text or not (message.text.strip() or message.file):
            raise Rejected("the message is too long or empty")
        if message.file:
            self.files[message.file.name] = message.file.read_bytes()
        self.sent.append(message)
        return f"m{len(self.sent) - 1}"

    async def edit(self, message_id, message):
        if self.measure(message) > self.limits.text:
            raise Rejected("the message is too long")
        self.edits += 1
        self.sent[int(message_id[1:])] = replace(message, reply_to=self.sent[int(message_id[1:])].reply_to)

    async def react(self, chat, message_id, emoji):
        self.reactions.append((chat, message_id, emoji))

    async def typing(self, chat):
        self.typed_in.append((chat, self.core.now()))

    async def download(self, file_id, target):
        if file_id not in self.downloads:
            await asyncio.Event().wait()
        target.write_bytes(self.downloads[file_id])
