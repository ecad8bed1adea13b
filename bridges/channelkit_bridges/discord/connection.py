"""Everything that lasts from one `connect` to its `close`."""

import asyncio
from collections.abc import Mapping
from typing import NoReturn

from channelkit import Core
from channelkit_bridges.discord.api import Api
from channelkit_bridges.discord.cursors import Cursors
from channelkit_bridges.discord.directory import Directory
from channelkit_bridges.discord.gateway import Gateway
from channelkit_bridges.discord.receiver import Receiver
from channelkit_bridges.discord.settings import BadToken, DiscordSettings


class Connection:
    def __init__(self, core: Core, settings: DiscordSettings, env: Mapping[str, str]) -> None:
        self.api = Api(settings, env)
        self.is_open = False
        self._core, self._settings = core, settings
        self._gateway = Gateway(self.api, settings.gateway, core)

    async def open(self) -> None:
        await self.api.log_in()
        self.directory = Directory(self.api, self._core)
        self._cursors = Cursors(self._core, self.api.me["id"])
        await self._gateway.open()
        self.is_open = True

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            receiver = Receiver(self.api, self._core, self.directory, self._cursors, tasks, self._settings)
            receiver.after_gap()
            tasks.create_task(self._gateway.listen(receiver.handle))
            tasks.create_task(self._cursors.keep_saved())
            await self.api.revoked.wait()
            raise BadToken

    async def close(self) -> None:
        try:
            if self.is_open:
                await self._cursors.save()
            await self._gateway.close()
        finally:
            await self.api.close()
