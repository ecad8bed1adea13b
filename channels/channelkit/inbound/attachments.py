"""The attachment inbox. Only files whose message passed the gate are ever fetched."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Downloads
from channelkit.api.errors import ChannelError, Rejected
from channelkit.api.redaction import explain
from channelkit.ipc.locations import private_folder
from channelkit.store.database import Database, Row
from channelkit.tasks import Tasks

DOWNLOAD_TIMEOUT_S = 300
LONGEST_NAME = 100


class AttachmentStore:
    def __init__(self, db: Database, folder: Path) -> None:
        self.folder = folder
        self._db = db
        self._fetching: dict[int, asyncio.Task[str | ChannelError]] = {}

    def fresh_path(self, name: str) -> Path:
        plain = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-LONGEST_NAME:].strip("_")
        plain = (f"file{plain}" if plain[:1] in ("", ".") else plain).rstrip(".")
        return Path(private_folder(self.folder), f"{self._db.next_seq()}-{plain}")

    def fetch(self, handle: BridgeHandle, file: Row, tasks: Tasks) -> asyncio.Task[str | ChannelError]:
        """Ends with the file's path, or why it cannot be had. It goes on when its caller stops waiting."""

        async def fetch_or_explain() -> str | ChannelError:
            try:
                return await self._fetch(handle, file)
            except ChannelError as error:
                return error
            finally:
                del self._fetching[file["id"]]
                self._db.changed.fire()

        if file["id"] not in self._fetching:
            self._fetching[file["id"]] = tasks.spawn(fetch_or_explain())
        return self._fetching[file["id"]]

    async def _fetch(self, handle: BridgeHandle, file: Row) -> str:
        if file["path"] and Path(file["path"]).exists():
            return str(file["path"])
        if not file["file_id"] or not handle.has(Downloads):
            raise Rejected(file["problem"] or "the file is no longer available")
        target = self.fresh_path(file["name"] or file["kind"] + (".jpg" if file["kind"] == "photo" else ""))
        try:
            async with self._db.clock.timeout(DOWNLOAD_TIMEOUT_S):
                await cast(Downloads, handle.bridge).download(file["file_id"], target)
            target.chmod(0o600)
        except BaseException as error:
            target.unlink(missing_ok=True)
            if not isinstance(error, Exception):
                raise
            problem = f"the download failed: {explain(error)}"
            self._db.write("UPDATE attachments SET problem = ? WHERE id = ?", problem, file["id"])
            raise Rejected(problem) from None
        self._db.write("UPDATE attachments SET path = ?, problem = '' WHERE id = ?", str(target), file["id"])
        await self._db.durable()
        return str(target)

    def unfetched(self, seq: int) -> Sequence[Row]:
        return self._db.rows("SELECT * FROM attachments WHERE seq = ? AND eager AND path = '' AND problem = ''", seq)
