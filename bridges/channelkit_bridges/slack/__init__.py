"""The Slack bridge, which receives over Socket Mode and sends through the Web API.

The hub loads `SlackBridge` through its entry point. The bridge needs `slack_sdk`, from the `slack` extra. Modules that
import it are loaded only after `require_sdk`, so that a user who lacks it is told how to install it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Message, Outgoing, Question, Rate, Retry, Room
from channelkit_bridges.slack import outgoing_blocks
from channelkit_bridges.slack.addresses import SlackAddress, is_user
from channelkit_bridges.slack.app import (
    APP_TOKEN_VARIABLE,
    BOT_TOKEN_VARIABLE,
    LARGEST_FILE_BYTES,
    SlackSettings,
    require_sdk,
)

if TYPE_CHECKING:
    from channelkit_bridges.slack.api import SlackApi
    from channelkit_bridges.slack.listener import SlackListener
    from channelkit_bridges.slack.workspace import SlackWorkspace


class SlackBridge(Bridge):
    """Connects one Slack app to the hub. `SlackListener` receives for it, and `SlackWorkspace` sends and looks up."""

    name = "slack"
    phone_hint = "You make an app in your workspace."
    instructions = (
        "chat_id is slack:CHANNEL, or slack:CHANNEL/TS for a thread. "
        "Drop /TS to fetch the channel's messages; add a message_id as /TS to start a thread."
    )
    # Slack accepts about one message a second in a channel, and allows short bursts.
    limits = Limits(
        text=outgoing_blocks.LONGEST_TEXT_BYTES,
        file_bytes=LARGEST_FILE_BYTES,
        buttons=outgoing_blocks.MOST_BUTTONS,
        per_chat=Rate(3, 3),
        per_room=Rate(3, 3),
    )
    credentials = (BOT_TOKEN_VARIABLE, APP_TOKEN_VARIABLE)
    questions = (
        Question("bot-token", "The Bot User OAuth Token (xoxb-…)", "secret", BOT_TOKEN_VARIABLE),
        Question("app-token", "The app-level token (xapp-…)", "secret", APP_TOKEN_VARIABLE),
    )
    pairing = True
    spans = True
    settings: SlackSettings
    _api: "SlackApi | None" = None
    _connected_workspace: "SlackWorkspace | None" = None
    _listener: "SlackListener | None" = None

    async def connect(self) -> str:
        require_sdk()
        from channelkit_bridges.slack.api import SlackApi
        from channelkit_bridges.slack.listener import SlackListener
        from channelkit_bridges.slack.workspace import SlackWorkspace

        self._api = SlackApi(self.settings.api_url, self.env)
        bot = await self._api.identify()
        self._connected_workspace = SlackWorkspace(self._api, bot, self.core)
        self._listener = SlackListener(self._connected_workspace, self.core)
        await self._listener.connect()
        return str(bot)

    async def run(self) -> None:
        assert self._listener
        await self._listener.run()

    async def close(self) -> None:
        listener = self._listener
        api = self._api
        self._listener = self._connected_workspace = self._api = None
        try:
            if listener:
                await listener.close()
        finally:
            if api:
                await api.close()

    @property
    def _workspace(self) -> "SlackWorkspace":
        """Returns the workspace, or raises `Retry` if the bridge is not connected."""
        if not self._connected_workspace:
            raise Retry("the Slack bridge is not connected; see `channelkit status`")
        return self._connected_workspace

    def measure(self, message: Outgoing) -> int:
        return outgoing_blocks.measure(message)

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        if is_user(text):
            return not of_a_room
        return text.isalnum() and text.isupper() and text.startswith(("C", "G") if of_a_room else "B")

    async def direct_chat(self, sender: str) -> str:
        return await self._workspace.direct_channel(sender)

    async def whose(self, chat: str) -> str | Room:
        """Returns the channel that a chat is in, or the member's ID if the chat is a direct one."""
        if is_user(chat):
            return chat
        address = SlackAddress.parse(chat)
        return address.room or await self._workspace.member_in(address.channel)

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
