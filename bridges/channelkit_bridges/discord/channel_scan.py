"""Finds the channels that may hold messages which the bridge missed while it was disconnected.

Discord offers no list of them, so the scan goes through the contacts and channels in access.json, and those channels'
threads. The receiver starts a scan when the bridge starts and after each new gateway login.

A channel's cursor is the ID up to which its messages have been read. The floor is that position for any channel which
has no cursor.
"""

import contextlib
from collections.abc import Callable
from functools import partial

from channelkit import Core, Rejected
from channelkit_bridges.discord.api import LARGEST_PAGE, DiscordApi
from channelkit_bridges.discord.cursors import ChannelCursors
from channelkit_bridges.discord.directory import CATEGORY, WITH_THREADS, ChannelDirectory, parse_channel
from channelkit_bridges.discord.retrying import keep_trying
from channelkit_bridges.discord.settings import Json

RETRY_UNREADABLE_S = 60


class ChannelScan:
    """Makes one scan. It gives each channel that it finds a cursor, and then calls `on_found` with the channel's ID."""

    def __init__(
        self,
        *,
        api: DiscordApi,
        core: Core,
        directory: ChannelDirectory,
        cursors: ChannelCursors,
        on_found: Callable[[str], None],
    ) -> None:
        self._api = api
        self._core = core
        self._directory = directory
        self._cursors = cursors
        self._on_found = on_found
        self._servers_seen: set[str] = set()
        """The servers whose active threads have been listed. One request lists them for a whole server."""
        self._unreadable: list[str] = []
        """The channels in access.json that could not be read at the last attempt."""

    async def run(self) -> None:
        for user in self._core.contacts():
            with contextlib.suppress(Rejected):  # An allowlisted bot or webhook has no private chat.
                await keep_trying(self._core, partial(self._scan_contact, user))
        await self._scan_rooms(self._core.rooms())
        self._cursors.first_start = False

    async def retry_unreadable(self) -> None:
        """Scans the unreadable channels again every minute, until none is left.

        This clears the problem from `channelkit status` once the user has fixed a permission or removed the channel
        from access.json.
        """
        while self._unreadable:
            await self._core.sleep(RETRY_UNREADABLE_S)
            await self._scan_rooms([room for room in self._core.rooms() if room in self._unreadable])

    async def _scan_rooms(self, rooms: list[str]) -> None:
        """Scans these channels from access.json, and reports those that cannot be read."""
        refusals = {}
        for room in rooms:
            try:
                await keep_trying(self._core, partial(self._scan_room, room))
            except Rejected as refusal:
                refusals[room] = f"cannot read the channel {room}: {refusal}"
        self._unreadable = list(refusals)
        self._core.report("; ".join(refusals.values()), topic="unreadable")

    async def _scan_contact(self, user: str) -> None:
        await self._add_channel({"id": await self._directory.direct_chat(user)})

    async def _scan_room(self, room: str) -> None:
        """Scans a server channel, its server's active threads, and one page of its archived public threads."""
        raw = await self._directory.fetch(room)
        if raw["type"] == CATEGORY:
            raise Rejected("it is a category; add each of its channels instead")
        if parse_channel(raw).has_messages:
            await self._add_channel(raw)
        if raw["type"] not in WITH_THREADS or self._cursors.first_start:
            return
        server = raw["guild_id"]
        if server not in self._servers_seen:
            self._add_threads(await self._api.call("GET", "/guilds/{guild_id}/threads/active", guild_id=server))
            self._servers_seen.add(server)
        query = {"params": {"limit": LARGEST_PAGE}}
        path = "/channels/{channel_id}/threads/archived/public"
        self._add_threads(await self._api.call("GET", path, query, channel_id=room))

    async def _add_channel(self, raw: Json) -> None:
        """Gives a channel a cursor unless it has one, and passes it to `on_found`."""
        position = self._cursors.floor
        if self._cursors.first_start:
            # Messages from before the bridge's first start are not delivered. The channel's latest ID marks that point
            # more reliably than this machine's clock.
            latest = await self._api.messages(raw["id"], 1)
            position = int(latest[0]["id"] if latest else raw.get("last_message_id") or 0)
        self._cursors.set_if_missing(raw["id"], position)
        self._on_found(raw["id"])

    def _add_threads(self, listing: Json) -> None:
        """Passes each allowed thread in Discord's listing to `on_found`, if it has unread messages."""
        for raw in listing["threads"]:
            thread = self._directory.learn(raw)
            has_unread = int(raw.get("last_message_id") or 0) > self._cursors.position(thread.id)
            if has_unread and self._directory.is_allowed(thread):
                self._cursors.set_if_missing(thread.id, self._cursors.floor)
                self._on_found(thread.id)
