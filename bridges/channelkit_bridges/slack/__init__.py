"""Slack, over Socket Mode. Needs the `slack` extra."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Message, Outgoing, Question, Rate, Retry, Room
from channelkit_bridges.slack import blocks
from channelkit_bridges.slack.app import APP_TOKEN, BOT_TOKEN, LARGEST_FILE_BYTES, SlackSettings, require_sdk
from channelkit_bridges.slack.chats import Chat, is_user

if TYPE_CHECKING:
    from channelkit_bridges.slack.api import Api
    from channelkit_bridges.slack.listener import Listener
    from channelkit_bridges.slack.workspace import Workspace


class SlackBridge(Bridge):
    name = "slack"
    instructions = (
        "chat_id is slack:CHANNEL, or slack:CHANNEL/TS for a thread. "
        "Drop /TS to fetch the channel's messages; add a message_id as /TS to start a thread."
    )
    # Slack takes about one post a second in a channel, and short bursts.
    limits = Limits(
        text=blocks.LONGEST_TEXT_BYTES,
        file_bytes=LARGEST_FILE_BYTES,
        buttons=blocks.MOST_BUTTONS,
        per_chat=Rate(3, 3),
        per_room=Rate(3, 3),
    )
    credentials = (BOT_TOKEN, APP_TOKEN)
    questions = (
        Question("bot-token", "The Bot User OAuth Token (xoxb-…)", "secret", BOT_TOKEN),
        Question("app-token", "The app-level token (xapp-…)", "secret", APP_TOKEN),
    )
    pairing = True
    spans = True
    settings: SlackSettings
    _api: "Api | None" = None
    _connected: "Workspace | None" = None
    _listener: "Listener | None" = None

    async def connect(self) -> str:
        require_sdk()
        from channelkit_bridges.slack.api import Api
        from channelkit_bridges.slack.listener import Listener
        from channelkit_bridges.slack.workspace import Workspace

        self._api = Api(self.settings.api_url, self.env)
        bot = await self._api.identify()
        self._connected = Workspace(self._api, bot, self.core)
        self._listener = Listener(self._connected, self.core)
        await self._listener.connect()
        return str(bot)

    async def run(self) -> None:
        assert self._listener
        await self._listener.run()

    async def close(self) -> None:
        listener, api = self._listener, self._api
        self._listener = self._connected = self._api = None
        try:
            if listener:
                await listener.close()
        finally:
            if api:
                await api.close()

    @property
    def _workspace(self) -> "Workspace":
        if not self._connected:
            raise Retry("Slack is not connected")
        return self._connected

    def measure(self, message: Outgoing) -> int:
        return blocks.measure(message)

    async def direct_chat(self, sender: str) -> str:
        return await self._workspace.direct_channel(sender)

    async def whose(self, chat: str) -> str | Room:
        if is_user(chat):
            return chat
        place = Chat.parse(chat)
        return place.room or await self._workspace.partner(place.channel)

    async def send(self, message: Outgoing) -> str:
        return await self._workspace.post(message)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        await self._workspace.update(message_id, message)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        await self._workspace.react(chat, message_id, emoji)

    async def download(self, file_id: str, target: Path) -> None:
        await self._workspace.api.download(file_id, target)

    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        return await self._workspace.history(chat, limit)

    def welcome(self) -> str:
        return "Slack: send the app a direct message, or mention it in a channel that you have allowed."

    async def setup(self, guide: Guide) -> None:
        require_sdk()
        from channelkit_bridges.slack.setup import set_up

        await set_up(self, guide)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.slack.setup import findings

        return await findings(self)
