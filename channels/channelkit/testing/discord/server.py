"""`FakeDiscord`, the class that tests use. It starts the server, and has a method for each thing that a user does."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable
from typing import Self

from aiohttp import web

from channelkit.testing.discord.faults import DiscordFaults
from channelkit.testing.discord.gateway import FakeDiscordGateway
from channelkit.testing.discord.markdown import shown
from channelkit.testing.discord.posting import LARGEST_FILE, DiscordPosting
from channelkit.testing.discord.rest import ACKNOWLEDGE_WITHIN_S, PREFIX, Click, FakeDiscordRest
from channelkit.testing.discord.state import DiscordState, Json


class FakeDiscord(DiscordState):
    """A Discord with one bot and one server, which listens on loopback.

    Enter it with `async with`, and give the bridge its `settings` and `token`. It keeps its state while hubs start and
    stop. Use `faults` to make requests fail, and `gateway` to break connections. If the test skips time with the rig's
    clock, pass that clock's `now`.
    """

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        super().__init__(now)
        self.faults = DiscordFaults()
        self.gateway = FakeDiscordGateway(self)
        self.posting = DiscordPosting(self)
        self.rest = FakeDiscordRest(self, self.gateway, self.posting, self.faults)
        self.settings: dict[str, str] = {}
        """The addresses to put in the `[discord]` table. They are set when the server starts."""

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self.rest.application(), access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        for _ in range(3):  # As at Discord, the API, the gateway and the file server each have their own address.
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        api, gateway, cdn = (f"127.0.0.1:{port}" for _, port in self._runner.addresses)
        self.gateway.url = f"ws://{gateway}"
        self.rest.cdn_url = f"http://{cdn}"
        self.settings = {
            "api_url": f"http://{api}{PREFIX}",
            "gateway_url": f"ws://{gateway}",
            "cdn_url": f"http://{cdn}",
        }
        return self

    async def __aexit__(self, *_: object) -> None:
        self.gateway.drop()
        await self._runner.cleanup()

    def add_thread(self, parent: str, *, on: Json | None = None) -> str:
        """Creates a thread in a channel, optionally `on` one of its messages, or a post in a forum. Returns its ID."""
        return self.rest.open_thread(parent, on)

    def say(
        self, user: str, text: str, channel: str = "", *, reply_to: str = "", bot: bool = False, **fields: object
    ) -> Json:
        """Posts a message as a user, by default in their private chat with the bot, and returns it.

        `fields` are set on Discord's message object.
        """
        channel = channel or self.direct(user)
        named = re.findall(r"<@!?(\d+)>", text)
        derived: Json = {
            "mentions": [self.bot if each == self.bot["id"] else self.user(each) for each in named],
            "mention_roles": re.findall(r"<@&(\d+)>", text),
            "mention_everyone": "@everyone" in text,
        }
        if reply_to:
            derived |= {"type": 19, "message_reference": {"type": 0, "message_id": reply_to, "channel_id": channel}}
        author = self.user(user) | ({"bot": True} if bot or "webhook_id" in fields else {})
        message = self.add_message(channel, author, text, **derived | fields)
        self.repeat(message)
        return message

    def repeat(self, message: Json) -> None:
        """Sends a message's MESSAGE_CREATE event. A test calls it to deliver a message a second time."""
        self.rest.announce("MESSAGE_CREATE", message)

    def edit(self, message: Json, text: str) -> None:
        """Changes a message's text, as its author would."""
        self.update(message, content=text, edited_timestamp=self.timestamp())

    def update(self, message: Json, **fields: object) -> None:
        """Sets fields of a message and announces the update. Use it for a change such as a pin or a link preview."""
        message.update(fields)
        self.rest.announce("MESSAGE_UPDATE", message)

    def react(self, user: str, message: Json, emoji: str) -> None:
        about = {"message_id": message["id"], "message_author_id": message["author"]["id"], "user_id": user}
        event = {**about, **self._event_location(user, message), "emoji": {"id": None, "name": emoji}}
        self.gateway.dispatch("MESSAGE_REACTION_ADD", event)

    def click(self, user: str, message: Json, custom_id: str) -> Click:
        """Presses a button as a user, and returns the record that will show how the bot responded."""
        click = Click(secrets.token_urlsafe(32), asyncio.get_running_loop().time() + ACKNOWLEDGE_WITHIN_S)
        self.rest.clicks[click.token] = click
        location = self._event_location(user, message)
        event = {
            "id": self.next_id(),
            "application_id": self.application["id"],
            "type": 3,
            "token": click.token,
            "version": 1,
            "attachment_size_limit": LARGEST_FILE,
            "data": {"custom_id": custom_id, "component_type": 2},
            "message": self.rest.as_served(message),
            "channel": self.channels[message["channel_id"]],
            **location,
            **({} if "member" in location else {"user": self.user(user)}),
        }
        self.gateway.dispatch("INTERACTION_CREATE", event)
        return click

    def buttons(self, message: Json) -> dict[str, str]:
        """Returns the custom ID of each of a message's buttons, by its label."""
        return {button["label"]: button["custom_id"] for row in message["components"] for button in row["components"]}

    def texts(self, channel: str) -> list[str]:
        """Returns the bot's messages in a channel, as a person would read them."""
        return ["".join(piece.text for piece in shown(message["content"])) for message in self.sent(channel)]

    def _event_location(self, user: str, message: Json) -> Json:
        """Returns the fields that say where a user acted: the channel and, in a server, the server and the member."""
        channel = self.channels[message["channel_id"]]
        server = {"guild_id": self.guild, "member": {"user": self.user(user)}} if "guild_id" in channel else {}
        return {"channel_id": channel["id"], **server}
