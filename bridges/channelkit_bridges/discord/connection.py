"""Holds the Discord bridge's connection: it logs in, runs the tasks that receive messages, and disconnects.

`DiscordBridge.connect` imports this module late, because it depends on discord.py.
"""

import asyncio
from collections.abc import Mapping
from typing import NoReturn

from channelkit import Core
from channelkit_bridges.discord.api import DiscordApi
from channelkit_bridges.discord.cursors import ChannelCursors
from channelkit_bridges.discord.directory import ChannelDirectory
from channelkit_bridges.discord.gateway import DiscordGateway
from channelkit_bridges.discord.receiver import DiscordReceiver
from channelkit_bridges.discord.settings import BadDiscordToken, DiscordSettings


class DiscordConnection:
    """Holds the REST client, the gateway (Discord's WebSocket) and what is known of the channels.

    `directory` caches what each channel is. The cursors record the last message that was read in each.
    """

    def __init__(self, core: Core, settings: DiscordSettings, env: Mapping[str, str]) -> None:
        self.api = DiscordApi(settings, env)
        self.is_open = False
        self._core = core
        self._settings = settings
        self._gateway = DiscordGateway(self.api, settings.gateway, core)

    async def open(self) -> None:
        """Checks the token and logs in to the gateway. `directory` exists only after this."""
        await self.api.log_in()
        self.directory = ChannelDirectory(self.api, self._core)
        self._cursors = ChannelCursors(self._core, self.api.me["id"])
        await self._gateway.open()
        self.is_open = True

    async def run(self) -> NoReturn:
        """Receives events until it is cancelled. Raises `BadDiscordToken` if Discord stops accepting the token."""
        async with asyncio.TaskGroup() as tasks:
            receiver = DiscordReceiver(
                api=self.api,
                core=self._core,
                directory=self.directory,
                cursors=self._cursors,
                tasks=tasks,
                settings=self._settings,
            )
            receiver.recover_from_gap()
            tasks.create_task(self._gateway.listen(receiver.handle))
            tasks.create_task(self._cursors.keep_saved())
            await self.api.revoked.wait()
            raise BadDiscordToken

    async def close(self) -> None:
        """Saves the read positions and disconnects. It may be called even if `open` failed."""
        try:
            if self.is_open:
                await self._cursors.save()
            await self._gateway.close()
        finally:
            await self.api.close()
