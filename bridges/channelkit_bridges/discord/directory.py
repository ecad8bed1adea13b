"""Looks up and caches what the bridge needs to know about Discord's channels.

Discord uses the word "channel" for private chats, threads, forums and categories too. Both sending and receiving ask
`ChannelDirectory` which kind an ID is, and which channel is the private chat with a user.
"""

import contextlib
from dataclasses import dataclass

from channelkit import BoundedDict, Core, Room, Unavailable
from channelkit_bridges.discord.api import DiscordApi
from channelkit_bridges.discord.settings import Json

# These values come from "Channel Types" in Discord's documentation.
DIRECT = 1
THREADS = (10, 11, 12)
FORUMS = (15, 16)
TEXT_CHANNELS = (0, 5)
WITH_THREADS = (*TEXT_CHANNELS, *FORUMS)
CATEGORY = 4
MOST_CACHED_CHANNELS = 20_000


@dataclass(frozen=True, slots=True)
class DiscordChannel:
    """Describes a private chat, or a channel, thread, forum or category in a server."""

    id: str
    room: Room | None = None
    """The channel as the access rules know it. It is None for a private chat."""
    user: str = ""
    """The ID of the other user in a private chat."""
    user_name: str = ""
    name: str = ""
    has_messages: bool = True
    """False for a forum or a category, which only contain other channels."""
    takes_threads: bool = False
    """True if a thread can be opened on any of the channel's messages."""
    archived: bool = False


def parse_channel(raw: Json) -> DiscordChannel:
    """Builds a `DiscordChannel` from Discord's channel object."""
    channel = str(raw["id"])
    kind = raw["type"]
    if kind == DIRECT:
        user: Json = next(iter(raw.get("recipients") or ()), {})
        return DiscordChannel(channel, user=user.get("id", ""), user_name=user.get("username", ""))
    # Only a thread follows its parent's access rules. The `parent_id` of any other channel is its category.
    parent = raw.get("parent_id") if kind in THREADS else None
    return DiscordChannel(
        channel,
        Room(channel, parent or ""),
        name=raw.get("name") or "",
        has_messages=kind not in (*FORUMS, CATEGORY),
        takes_threads=kind in TEXT_CHANNELS,
        archived=raw.get("thread_metadata", {}).get("archived", False),
    )


class ChannelDirectory:
    """Caches the channels that Discord has described, fetches the others on demand, and knows the bot's roles."""

    def __init__(self, api: DiscordApi, core: Core) -> None:
        self._api = api
        self._core = core
        self._known = BoundedDict[str, DiscordChannel](MOST_CACHED_CHANNELS)
        self._roles_key = f"roles:{api.me['id']}"
        self.own_roles: set[str] = set(core.recall(self._roles_key, ()))
        """The IDs of the roles that servers have created for the bot.

        Such a role has the bot's name, so people often mention it when they mean the bot.
        """

    def learn(self, raw: Json) -> DiscordChannel:
        """Caches one of Discord's channel objects, and returns the parsed channel."""
        channel = self._known[str(raw["id"])] = parse_channel(raw)
        return channel

    def learn_server(self, guild: Json) -> bool:
        """Caches a server's channels and threads, and notes the bot's role there. Returns whether that role is new."""
        for raw in (*guild.get("channels", ()), *guild.get("threads", ())):
            self.learn(raw)
        me = self._api.me["id"]
        roles = {role["id"] for role in guild.get("roles", ()) if role.get("tags", {}).get("bot_id") == me}
        is_new = not roles <= self.own_roles
        self.own_roles |= roles
        return is_new

    async def save_roles(self) -> None:
        """Saves `own_roles`, because after a restart missed messages may be fetched before Discord describes their
        server.
        """
        with contextlib.suppress(Unavailable):
            await self._core.remember(self._roles_key, list(self.own_roles))

    def learn_from_message(self, raw: Json) -> None:
        """Caches a new private chat from a message in it, which saves a request.

        Pass only messages from the gateway. Those from history never name their server, so they would all look private.
        """
        author = raw.get("author")
        if raw["channel_id"] in self._known or raw.get("guild_id") or raw.get("webhook_id") or not author:
            return
        if author["id"] != self._api.me["id"]:
            self.learn({"id": raw["channel_id"], "type": DIRECT, "recipients": [author]})

    def clear(self) -> None:
        self._known.clear()

    async def fetch(self, channel: str) -> Json:
        """Requests a channel from Discord, caches it, and returns Discord's object."""
        raw: Json = await self._api.call("GET", "/channels/{channel_id}", channel_id=channel)
        self.learn(raw)
        return raw

    async def get(self, channel: str) -> DiscordChannel:
        """Returns a channel from the cache, or else from Discord. Raises `Rejected` if the bot cannot see it."""
        return self._known.get(channel) or parse_channel(await self.fetch(channel))

    async def channel_holding(self, channel: str, message: str) -> str:
        """Returns the ID of the channel that holds a message which was referred to from `channel`.

        That is `channel` itself, with one exception. A thread has the ID of the message that it was opened on, and that
        message stays in the parent channel, unless the parent is a forum.
        """
        if message != channel:
            return channel
        room = (await self.get(channel)).room
        if room and room.parent and (await self.get(room.parent)).has_messages:
            return room.parent
        return channel

    async def direct_chat(self, user: str) -> str:
        """Returns the ID of the private channel with a user, and opens that channel if necessary.

        The ID is saved, because Discord limits how fast a bot may open private chats.
        """
        key = f"direct:{self._api.me['id']}:{user}"
        channel = self._core.recall(key)
        if not channel:
            raw = await self._api.call("POST", "/users/@me/channels", {"json": {"recipient_id": user}})
            channel = self.learn({"recipients": [{"id": user}], **raw}).id
            await self._core.remember(key, channel)
        return str(channel)

    def is_allowed(self, channel: DiscordChannel) -> bool:
        """Returns whether the access rules could admit a message from this channel, so that its history is worth
        fetching.
        """
        if channel.room:
            return not {channel.room.id, channel.room.parent}.isdisjoint(self._core.rooms())
        return self._core.admits(channel.user)
