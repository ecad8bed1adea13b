"""Downloads and keeps the files of messages that have passed the gate.

A photo, a voice note or pasted text is downloaded at once, since it is the message itself. Any other file is downloaded
only if Claude asks for it. The files are kept in the state folder's `inbox`.
"""

import asyncio
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast
from unicodedata import category, normalize

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.backoff import backoff_s
from channelkit.api.bridge import Downloads
from channelkit.api.errors import ChannelError, Rejected, Retry, Unavailable
from channelkit.api.messages import Attachment, Message
from channelkit.api.redaction import explain
from channelkit.background import Background
from channelkit.ipc.locations import private_folder
from channelkit.store.attachments import AttachmentRow
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store
from channelkit.store.table import seq_at, storable

DOWNLOAD_TIMEOUT_S = 300
DOWNLOAD_TRIES = 4
LARGEST_EAGER_BYTES = 20 * 2**20
LONGEST_NAME_BYTES = 200
_RECORDING_SUFFIXES = (
    *(".aac", ".aif", ".aiff", ".amr", ".caf", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".wma"),
    *(".3gp", ".mkv", ".mov", ".mp4", ".webm"),
)
_NOT_RECORDING_SUFFIXES = (".ts", ".mts", ".mod", ".m3u", ".m3u8", ".mid")
"""Platforms give these an audio or video type because of their names, though most are source code or other text."""


class AttachmentStore:
    """The downloaded files, and the downloads that are under way."""

    def __init__(self, store: Store, folder: Path, background: Background) -> None:
        self.folder = folder
        self._store = store
        self._background = background
        self._fetching: dict[int | None, asyncio.Task[str | ChannelError]] = {}

    def add(self, handle: BridgeHandle, message: Message, seq: int, *, fetch: bool) -> bool:
        """Records a message's files, and returns whether its event should wait for a download.

        Without `fetch`, nothing is downloaded or transcribed. Call this inside `Store.commit`.
        """
        eager = [fetch and _is_wanted_at_once(handle, file) for file in message.attachments]
        for file, wanted in zip(message.attachments, eager, strict=True):
            described = storable(file.kind), storable(file.name[:255]), storable(file.mime[:255]), int(file.size)
            origin = seq, handle.name, message.chat, message.id, file.file_id
            row = AttachmentRow(*origin, *described, wanted, file.path, file.problem)
            is_speech = fetch and _may_hold_speech(message, file)
            self._store.attachments.add(
                replace(row, transcript=storable(file.transcript), to_hear=True) if is_speech else row
            )
        if any(eager):
            self._store.after_commit(lambda: self._background.spawn(self._fetch_awaited(handle, seq)))
        return any(eager)

    async def with_contents_saved(self, files: Sequence[Attachment]) -> tuple[Attachment, ...]:
        """Writes the files that came with their `content`, and returns all of them. It may raise `Unavailable`."""
        saved = []
        written = []
        try:
            for file in files:
                if file.content is None:
                    saved.append(file)
                    continue
                written.append(self.fresh_path(file.name))
                await asyncio.to_thread(_write_durably, written[-1], file.content)
                saved.append(replace(file, path=str(written[-1]), size=len(file.content), content=None))
        except OSError as error:
            for path in written:
                path.unlink(missing_ok=True)
            raise Unavailable(f"a file could not be saved: {error.strerror}") from None
        return tuple(saved)

    def fresh_path(self, name: str) -> Path:
        """Returns a new path for a file. `name` may be a sender's, so only its letters, digits and `._-` are kept."""
        kept = (each if each in "._-" or category(each)[0] in "LMN" else " " for each in normalize("NFC", name[-1000:]))
        plain = "_".join("".join(kept).split()).encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore")
        plain = (f"file{plain}" if plain[:1] in ("", ".") else plain).rstrip(".")
        return Path(private_folder(self.folder), f"{self._store.next_seq()}-{plain}")

    def fetch(self, handle: BridgeHandle, file: AttachmentRow) -> asyncio.Task[str | ChannelError]:
        """Returns a task that ends with the file's path, or with the error that says why it cannot be had.

        The download goes on even if the caller stops waiting, and two callers share one.
        """

        async def fetch_or_explain() -> str | ChannelError:
            try:
                return await self._download(handle, file)
            except ChannelError as error:
                return error
            finally:
                del self._fetching[file.id]

        if file.id not in self._fetching:
            self._fetching[file.id] = self._background.spawn(fetch_or_explain())
        return self._fetching[file.id]

    def discard(self, *paths: str) -> None:
        for path in map(Path, paths):
            if path.parent == self.folder:
                path.unlink(missing_ok=True)

    def delete_unused(self, cutoff: float) -> None:
        """Deletes the files that are older than the cutoff, and that no event refers to."""
        in_use = self._store.attachments.paths()
        for path in self.folder.glob("*"):
            # Names start with the `seq` at which they were handed out.
            stem = path.name.partition("-")[0]
            if stem.isdecimal() and int(stem) < seq_at(cutoff) and str(path) not in in_use:
                path.unlink(missing_ok=True)

    async def _fetch_awaited(self, handle: BridgeHandle, seq: int) -> None:
        """Downloads the files that an event waits for, and then lets it go."""

        def awaited() -> list[AttachmentRow]:
            return [file for file in self._store.attachments.of_event(seq) if file.is_awaited]

        await asyncio.gather(*(self.fetch(handle, file) for file in awaited()))
        if not awaited():  # A further part of the message may have brought more files meanwhile.
            self._store.commit_soon(lambda: self._store.events.stop_waiting_for_files(seq))

    def with_transcripts(self, event: EventRow, text: str, *, only: AttachmentRow | None = None) -> str:
        """Returns the text, followed by the transcript of each of the event's voice notes, or of `only` one."""
        quoted = json.loads(event.meta).get("reply_to_files", "").split()
        lines = [text]
        for number, file in enumerate(self._store.attachments.of_event(event.seq), 1):
            if file.transcript and not file.to_hear and (not only or file.id == only.id):
                whose = "the quoted" if str(number) in quoted else "a"
                what = "voice message" if file.kind == "voice" else "recording"
                lines.append(f"[Automatic transcript of {whose} {what}; words may be wrong] {file.transcript}")
        return "\n".join(filter(None, lines))

    async def _download(self, handle: BridgeHandle, file: AttachmentRow) -> str:
        if file.path and Path(file.path).exists():
            return file.path
        if not file.file_id or not handle.has(Downloads):
            raise Rejected(file.problem or "the file is no longer available")
        target = self.fresh_path(file.name or file.kind + (".jpg" if file.kind == "photo" else ""))
        try:
            async with self._store.clock.timeout(DOWNLOAD_TIMEOUT_S):
                await self._try_to_download(cast(Downloads, handle.bridge), file.file_id, target)
            target.chmod(0o600)
        except BaseException as error:
            target.unlink(missing_ok=True)
            if not isinstance(error, Exception):
                raise
            problem = f"the download failed: {explain(error)}"
            await self._store.commit(lambda: self._store.attachments.record_download(file, problem=storable(problem)))
            raise Rejected(problem) from None
        await self._store.commit(lambda: self._store.attachments.record_download(file, path=str(target)))
        return str(target)

    async def _try_to_download(self, bridge: Downloads, file_id: str, target: Path) -> None:
        for failures in range(1, DOWNLOAD_TRIES):
            try:
                return await bridge.download(file_id, target)
            except Retry as failure:
                await self._store.clock.sleep(backoff_s(failures, failure))
        return await bridge.download(file_id, target)


def _write_durably(path: Path, content: bytes) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _may_hold_speech(message: Message, file: Attachment) -> bool:
    """Returns whether to transcribe a file: a voice note, or any other sound or video that a person has sent."""
    if file.kind == "voice":
        return True
    name = file.name.lower()
    if not message.chat or message.bot or name.endswith(_NOT_RECORDING_SUFFIXES):
        return False
    if file.kind != "document":
        return file.kind in ("audio", "video", "video_note")
    return file.mime.startswith(("audio/", "video/", "application/ogg")) or name.endswith(_RECORDING_SUFFIXES)


def _is_wanted_at_once(handle: BridgeHandle, file: Attachment) -> bool:
    """Returns whether to download a file before Claude gets its message."""
    if file.path or file.problem or file.eager is not None:
        return bool(file.eager) and not file.path and not file.problem
    is_the_message = file.kind in ("photo", "voice") or file.pasted
    return is_the_message and file.size <= LARGEST_EAGER_BYTES and bool(file.file_id) and handle.has(Downloads)
