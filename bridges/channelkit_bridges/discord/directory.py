"""What kind of chat each channel is, and which channel is a user's private one."""

import contextlib
from dataclasses import dataclass

from channelkit import BoundedDict, Core, Room, Unavailable
from channelkit_bridges.discord.api import Api
from channelkit_bridges.discord.settings import Json

# "Channel Types", in Discord's documentation
DIRECT = 1
THREADS = (10, 11, 12)
FORUMS = (15, 16)
TEXTS = (0, 5)
WITH_THREADS = (*TEXTS, *FORUMS)
CATEGORY = 4
MOST_KEPT = 20_000


@dataclass(frozen=True, slots=True)
class Channel:
    id: str
    room: Room | None = None
    user: str = ""
    """In a private chat, the other party."""
    user_name: str = ""
    name: str = ""
    has_messages: bool = True
    takes_threads: bool = False
    """One can be opened on any of its messages."""
    archived: bool = False


def describe(raw: Json) -> Channel:
    channel, kind = str(raw["id"]), raw["type"]
    if kind == DIRECT:
        user: Json = next(iter(raw.get("recipients") or ()), {})
        return Channel(channel, user=user.get("id", ""), user_name=user.get("username", ""))
    # Any other channel's `parent_id` is its category, whose rules do not pass down.
    return Channel(
        channel,
        Room(channel, raw.get("parent_id") or "" if kind in THREADS else ""),
        name=raw.get("name") or "",
        has_messages=kind not in (*FORUMS, CATEGORY),
        takes_threads=kind in TEXTS,
        archived=raw.get("thread_metadata", {}).get("archived", False),
    )


class Directory:
    def __init__(self, api: Api, core: Core) -> None:
        self._api, self._core = api, core
        self._known = BoundedDict[str, Channel](MOST_KEPT)
        self._roles_key = f"roles:{api.me['id']}"
        self.own_roles: set[str] = set(core.recall(self._roles_key, ()))
        """The role that each server makes for the bot. It has the bot's name, so people mention it by mistake."""

    def learn(self, raw: Json) -> Channel:
        channel = self._known[str(raw["id"])] = describe(raw)
        return channel

    def learn_server(self, guild: Json) -> bool:
        """Returns whether the bot has a new role."""
        for raw in (*guild.get("channels", ()), *guild.get("threads", ())):
            self.learn(raw)
        me = self._api.me["id"]
        roles = {role["id"] for role in guild.get("roles", ()) if role.get("tags", {}).get("bot_id") == me}
        is_new = not roles <= self.own_roles
        self.own_roles |= roles
        return is_new

    async def save_roles(self) -> None:
        """After a restart, missed messages can be fetched before their server has described itself."""
        with contextlib.suppress(Unavailable):
            await self._core.remember(self._roles_key, list(self.own_roles))

    def learn_from_message(self, raw: Json) -> None:
        """Spares a request for each new private chat. Only a live message says which server it is from."""
        author = raw.get("author")
        if raw["channel_id"] in self._known or raw.get("guild_id") or raw.get("webhook_id") or not author:
            return
        if author["id"] != self._api.me["id"]:
            self.learn({"id": raw["channel_id"], "type": DIRECT, "recipients": [author]})

    def clear(self) -> None:
        self._known.clear()

    async def fetch(self, channel: str) -> Json:
        raw: Json = await self._api.call("GET", "/channels/{channel_id}", channel_id=channel)
        self.learn(raw)
        return raw

    async def get(self, channel: str) -> Channel:
        return self._known.get(channel) or describe(await self.fetch(channel))

    async def home_of(self, channel: str, message: str) -> str:
        """The channel that holds a message. Except in a forum, the one that a thread was opened on is in its parent."""
        room = (await self.get(channel)).room if message == channel else None
        return room.parent if room and room.parent and (await self.get(room.parent)).has_messages else channel

    async def direct(self, user: str) -> str:
        """Saved, since Discord limits how fast a bot may open private chats."""
        key = f"direct:{self._api.me['id']}:{user}"
        if not (channel := self._core.recall(key)):
            raw = await self._api.call("POST", "/users/@me/channels", {"json": {"recipient_id": user}})
            await self._core.remember(key, channel := self.learn({"recipients": [{"id": user}], **raw}).id)
        return str(channel)

    def follows(self, channel: Channel) -> bool:
        """Whether the gate might admit something from there, so that its history is worth fetching."""
        if channel.room:
            return not {channel.room.id, channel.room.parent}.isdisjoint(self._core.rooms())
        return self._core.admits(channel.user)
