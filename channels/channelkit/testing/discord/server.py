"""The fake as a test uses it: a server to start, and people who do things on it."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable
from typing import Self

from aiohttp import web

from channelkit.testing.discord.faults import Faults
from channelkit.testing.discord.gateway import Gateway
from channelkit.testing.discord.markdown import shown
from channelkit.testing.discord.posting import LARGEST_FILE, Posting
from channelkit.testing.discord.rest import ACKNOWLEDGE_WITHIN_S, PREFIX, Click, Rest
from channelkit.testing.discord.world import Json, World


class FakeDiscord(World):
    """Use it with `async with`, and give the bridge `settings` and `token`. It outlives any number of hubs.

    `faults` injects failed requests, and `gateway` broken sockets. Pass the rig's `clock.now` if that clock skips.
    """

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        super().__init__(now)
        self.faults = Faults()
        self.gateway = Gateway(self)
        self.posting = Posting(self)
        self.rest = Rest(self, self.gateway, self.posting, self.faults)
        self.settings: dict[str, str] = {}
        """The addresses for the `[discord]` table."""

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self.rest.application(), access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        for _ in range(3):  # As at Discord, each part has an address of its own.
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        api, gateway, cdn = (f"127.0.0.1:{port}" for _, port in self._runner.addresses)
        self.gateway.url, self.rest.cdn_url = f"ws://{gateway}", f"http://{cdn}"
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
        """A thread in a channel, perhaps on one of its messages, or a post in a forum."""
        return self.rest.open_thread(parent, on)

    def say(
        self, user: str, text: str, channel: str = "", *, reply_to: str = "", bot: bool = False, **fields: object
    ) -> Json:
        """A user writes, by default in private. `fields` are those of Discord's message object."""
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
        self.rest.announce("MESSAGE_CREATE", message)

    def edit(self, message: Json, text: str) -> None:
        self.update(message, content=text, edited_timestamp=self.timestamp())

    def update(self, message: Json, **fields: object) -> None:
        """A change that is not its author's, such as a pin or a link's preview."""
        message.update(fields)
        self.rest.announce("MESSAGE_UPDATE", message)

    def react(self, user: str, message: Json, emoji: str) -> None:
        about = {"message_id": message["id"], "message_author_id": message["author"]["id"], "user_id": user}
        event = {**about, **self._place(user, message), "emoji": {"id": None, "name": emoji}}
        self.gateway.dispatch("MESSAGE_REACTION_ADD", event)

    def click(self, user: str, message: Json, custom_id: str) -> Click:
        click = Click(secrets.token_urlsafe(32), asyncio.get_running_loop().time() + ACKNOWLEDGE_WITHIN_S)
        self.rest.clicks[click.token] = click
        place = self._place(user, message)
        event = {
            "id": self.next_id(),
            "application_id": self.application["id"],
            "type": 3,
            "token": click.token,
            "version": 1,
            "attachment_size_limit": LARGEST_FILE,
            "data": {"custom_id": custom_id, "component_type": 2},
            "message": self.rest.public(message),
            "channel": self.channels[message["channel_id"]],
            **place,
            **({} if "member" in place else {"user": self.user(user)}),
        }
        self.gateway.dispatch("INTERACTION_CREATE", event)
        return click

    def buttons(self, message: Json) -> dict[str, str]:
        """Each button's custom ID, by its label."""
        return {button["label"]: button["custom_id"] for row in message["components"] for button in row["components"]}

    def texts(self, channel: str) -> list[str]:
        """The bot's messages in a channel, as a person would read them."""
        return ["".join(piece.text for piece in shown(message["content"])) for message in self.sent(channel)]

    def _place(self, user: str, message: Json) -> Json:
        channel = self.channels[message["channel_id"]]
        server = {"guild_id": self.guild, "member": {"user": self.user(user)}} if "guild_id" in channel else {}
        return {"channel_id": channel["id"], **server}
