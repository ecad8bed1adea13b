"""Keeps the state folder in order. It deletes what is too old, and corrects stored paths after the folder has moved."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from channelkit.api.errors import ChannelError
from channelkit.api.messages import State
from channelkit.config.config_file import ConfigFile
from channelkit.inbound.attachments import AttachmentStore
from channelkit.store import upgrade_copies
from channelkit.store.store import Store

FIRST_SWEEP_S = 1
SWEEP_EVERY_S = 3600


@dataclass(frozen=True, slots=True)
class Housekeeping:
    """The hub calls `follow_move` once as it starts, and keeps `run` going."""

    _store: Store
    _config_file: ConfigFile
    _attachments: AttachmentStore
    _spool: Path
    _database: Path

    def follow_move(self) -> None:
        """Corrects the stored paths of files, since a backup may have been restored elsewhere. Call this inside
        `Store.commit`.
        """
        self._store.attachments.follow_move(self._attachments.folder)
        self._store.outbox.follow_move(self._spool)

    async def run(self) -> None:
        """Deletes old rows and files once an hour."""
        store = self._store
        await store.clock.sleep(FIRST_SWEEP_S)
        while True:
            # If config.toml has never been read, this round is skipped. The default must not delete what the user has
            # asked to keep for longer.
            with contextlib.suppress(ChannelError, OSError):
                hub = self._config_file.current().hub
                now = store.clock.steady()
                cutoff = now - hub.keep_days * 86400
                await store.retention.sweep(cutoff, max(now - hub.audit_days * 86400, 0), self._attachments.discard)
                self._attachments.delete_unused(cutoff)
                upgrade_copies.delete_copies(self._database, made_before=store.clock.now() - hub.keep_days * 86400)
                await store.retention.shrink()
            await store.clock.sleep(SWEEP_EVERY_S)

    async def purge(self, states: Collection[State], older_than_days: float) -> int:
        """Deletes the events in these states, for `channelkit events purge`. Returns how many there were."""
        cutoff = self._store.clock.steady() - older_than_days * 86400
        deleted = await self._store.retention.purge(states, max(cutoff, 0), self._attachments.discard)
        await self._store.retention.shrink()
        return deleted
