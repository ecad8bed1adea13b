"""Transcribes each voice note or other recording, and adds the words to its event, which waits for that.

The message has already been stored as an event by then. So spoken words can never answer a prompt or run a command.
"""

import asyncio
from functools import partial

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import ChannelError, Rejected
from channelkit.api.messages import Room
from channelkit.api.redaction import explain
from channelkit.clock import Signal
from channelkit.config.config_file import ConfigFile
from channelkit.inbound.attachments import LARGEST_EAGER_BYTES, AttachmentStore
from channelkit.notices import voice as voice_notices
from channelkit.store.attachments import AttachmentRow
from channelkit.store.store import Store
from channelkit.store.table import storable
from channelkit.voice import models
from channelkit.voice.transcriber import Transcriber

IDLE_S = 120
"""The transcribing process is closed after this long with no work."""
DOWNLOAD_WAIT_S = 30


class VoiceNotes:
    """Works through the voice notes, one at a time. The hub keeps `run` going."""

    def __init__(self, store: Store, config_file: ConfigFile, bridges: Bridges, attachments: AttachmentStore) -> None:
        self._store = store
        self._config_file = config_file
        self._bridges = bridges
        self._attachments = attachments
        self._transcriber = Transcriber()
        self._added = Signal(store.clock)
        store.attachments.watchers.append(lambda _: self._added.fire())

    async def run(self) -> None:
        try:
            while True:
                # The note is read through a commit, so that nothing is decoded which a rollback would then take back.
                while note := await self._store.commit_with_retries(self._store.attachments.next_to_hear):
                    await self._hear(note)
                if not await self._added.until(self._store.attachments.next_to_hear, IDLE_S):
                    await self._transcriber.close()
        finally:
            await self._transcriber.close()

    async def _hear(self, note: AttachmentRow) -> None:
        text = note.transcript
        unheard = ""
        try:
            text = text or storable(await self._transcribe(note))
        except Exception as error:  # Whatever has gone wrong, the note must not hold up the rest of its chat.
            unheard = storable(explain(error))
        # Any other recording, such as one of a screen, need not have speech in it.
        if note.kind == "voice" and not (text or unheard):
            unheard = "no speech was heard in it"
        await self._store.commit_with_retries(partial(self._record, note, text, unheard))

    async def _transcribe(self, note: AttachmentRow) -> str:
        home = self._config_file.path.parent
        voice = self._config_file.hub.voice
        problem = models.why_unusable(home, voice.model)
        if problem:
            raise Rejected(problem)
        if note.size > LARGEST_EAGER_BYTES:
            raise Rejected(f"it is larger than {LARGEST_EAGER_BYTES // 2**20} MiB")
        try:
            async with self._store.clock.timeout(DOWNLOAD_WAIT_S):
                path = await self._downloaded(note)
        except TimeoutError:
            raise Rejected("it did not download in time") from None
        return await self._transcriber.transcribe(models.folder(home, voice.model), path, voice.language)

    async def _downloaded(self, note: AttachmentRow) -> str:
        """Returns the path of the note's file, once it has been downloaded."""
        await self._bridges.changed.until(partial(self._is_running, note.bridge), 2 * DOWNLOAD_WAIT_S)
        if not self._is_still_admitted(note):
            raise Rejected("its sender is no longer admitted")
        note = next((each for each in self._store.attachments.of_event(note.seq) if each.id == note.id), note)
        path = await asyncio.shield(self._attachments.fetch(self._bridges[note.bridge], note))
        if isinstance(path, ChannelError):
            raise path
        return path

    def _is_running(self, bridge: str) -> bool:
        return bridge in self._bridges and self._bridges[bridge].phase == "running"

    def _is_still_admitted(self, note: AttachmentRow) -> bool:
        event = self._store.events.get(note.seq)
        known = self._store.chats.get(note.bridge, note.chat)
        room = known.owner if known and isinstance(known.owner, Room) else None
        return event is not None and gate.admits(self._bridges[note.bridge], event.sender, room, bot=event.bot)

    def _record(self, note: AttachmentRow, text: str, unheard: str) -> None:
        """Stores the transcript, or why there is none, and tells the speaker."""
        if not self._store.attachments.record_hearing(note, text, unheard):
            return
        event = self._store.events.get(note.seq)
        if not event:
            return
        content = self._store.events.body(event)[0]
        self._store.events.rewrite(event, self._attachments.with_transcripts(event, content, only=note))
        if unheard:
            voice_notices.not_transcribed(self._store, note, unheard)
        elif text:
            voice_notices.transcribed(self._store, note, text)
