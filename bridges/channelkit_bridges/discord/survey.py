"""After a gap, finds every channel that may hold missed messages. Discord has no list of them."""

import contextlib
from collections.abc import Callable
from functools import partial

from channelkit import Core, Rejected
from channelkit_bridges.discord.api import LARGEST_PAGE, Api
from channelkit_bridges.discord.cursors import Cursors
from channelkit_bridges.discord.directory import CATEGORY, WITH_THREADS, Directory, describe
from channelkit_bridges.discord.retrying import outlast
from channelkit_bridges.discord.settings import Json

RETRY_UNREADABLE_S = 60


class Survey:
    """One pass. `found` is called for each channel, which by then has a cursor."""

    def __init__(
        self, api: Api, core: Core, directory: Directory, cursors: Cursors, found: Callable[[str], None]
    ) -> None:
        self._api, self._core, self._directory = api, core, directory
        self._cursors, self._found = cursors, found
        self._servers_seen: set[str] = set()
        self._unreadable: list[str] = []

    async def run(self) -> None:
        for user in self._core.contacts():
            with contextlib.suppress(Rejected):  # An allowlisted bot or webhook has no private chat.
                await outlast(self._core, partial(self._contact, user))
        await self._rooms(self._core.rooms())
        self._cursors.first_start = False

    async def retry_unreadable(self) -> None:
        """So that `status` clears once the user has mended a permission, or removed the channel from access.json."""
        while self._unreadable:
            await self._core.sleep(RETRY_UNREADABLE_S)
            await self._rooms([room for room in self._core.rooms() if room in self._unreadable])

    async def _rooms(self, rooms: list[str]) -> None:
        refusals = {}
        for room in rooms:
            try:
                await outlast(self._core, partial(self._room, room))
            except Rejected as refusal:
                refusals[room] = f"cannot read the channel {room}: {refusal}"
        self._unreadable = list(refusals)
        self._core.report("; ".join(refusals.values()), topic="unreadable")

    async def _contact(self, user: str) -> None:
        await self._follow({"id": await self._directory.direct(user)})

    async def _room(self, room: str) -> None:
        raw = await self._directory.fetch(room)
        if raw["type"] == CATEGORY:
            raise Rejected("it is a category; add each of its channels instead")
        if describe(raw).has_messages:
            await self._follow(raw)
        if raw["type"] not in WITH_THREADS or self._cursors.first_start:
            return
        if (server := raw["guild_id"]) not in self._servers_seen:
            self._threads(await self._api.call("GET", "/guilds/{guild_id}/threads/active", guild_id=server))
            self._servers_seen.add(server)
        query = {"params": {"limit": LARGEST_PAGE}}
        path = "/channels/{channel_id}/threads/archived/public"
        self._threads(await self._api.call("GET", path, query, channel_id=room))

    async def _follow(self, raw: Json) -> None:
        position = self._cursors.floor
        if self._cursors.first_start:
            # What was said before the first start was not said to us. Discord's IDs tell that better than our clock.
            latest = await self._api.messages(raw["id"], 1)
            position = int(latest[0]["id"] if latest else raw.get("last_message_id") or 0)
        self._cursors.pin(raw["id"], position)
        self._found(raw["id"])

    def _threads(self, listing: Json) -> None:
        for raw in listing["threads"]:
            thread = self._directory.learn(raw)
            has_news = int(raw.get("last_message_id") or 0) > self._cursors.position(thread.id)
            if has_news and self._directory.follows(thread):
                self._cursors.pin(thread.id, self._cursors.floor)
                self._found(thread.id)
