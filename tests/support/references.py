"""Watches what a bridge hands to the core, to check how it names the earlier message that something refers to."""

from channelkit import Button, Outgoing
from tests.support.steps import finished

BUTTON = Button("Go", "c:1:0")


class Watch:
    """Create it before the bridge starts. It goes on watching across restarts."""

    def __init__(self, rig, monkeypatch, bridge_class):
        self._rig, self._handed = rig, []
        connect = bridge_class.connect

        async def watched_connect(bridge):
            self.bridge, bridge.core = bridge, _WatchedCore(bridge.core, self._handed)
            return await connect(bridge)

        monkeypatch.setattr(bridge_class, "connect", watched_connect)

    async def send(self, chat, text="", **fields):
        """Returns the chat and the ID, which together are how the core knows the message."""
        return chat, await finished(self._rig, self.bridge.send(Outgoing(chat, text, **fields)))

    async def next(self):
        """The next `Message` or `Tap` that the core has been given."""
        await self._rig.skip_until(lambda: self._handed)
        return self._handed.pop(0)


class _WatchedCore:
    def __init__(self, core, handed):
        self._core, self._handed = core, handed

    def __getattr__(self, name):
        return getattr(self._core, name)

    async def receive(self, message):
        receipt = await self._core.receive(message)
        if receipt.status == "duplicate":
            return receipt
        self._handed.append(message)
        return receipt

    async def tap(self, tap):
        answer = await self._core.tap(tap)
        self._handed.append(tap)
        return answer


def named(message):
    return message.chat, message.id


def referred_to(message):
    """The chat and the ID of the message that this one edits, answers or reacts to."""
    if message.edited:
        return named(message)
    return message.reply_to_chat or message.chat, message.reply_to
