"""Lists a message's attachments for Claude, and copies them out of Messages' folders.

A picture in a format that Claude cannot read, such as HEIC, is also offered as a JPEG. The bridge's `download` calls
`fetch`, which makes that JPEG with macOS's `sips`.
"""

import asyncio
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from channelkit import Attachment, Core, Rejected
from channelkit_bridges.imessage import programs
from channelkit_bridges.imessage.chat_db import ChatDb

ARRIVAL_TIMEOUT_S = 120
POLL_S = 1

_JPEG = ".jpg"
"""A `file_id` that ends in this asks for the picture as a JPEG."""
_CONVERTED = {"heic", "heics", "heic-sequence", "heif", "avif", "tif", "tiff", "bmp", "dng", "x-adobe-dng"}
"""The MIME subtypes and file name extensions of the pictures that are converted."""


def with_jpeg_versions(files: Iterable[Attachment]) -> Iterator[Attachment]:
    """Yields the attachments. A picture that needs converting is yielded as a JPEG, and then as the original."""
    for file in files:
        name = PurePath(file.name)
        if _CONVERTED & {file.mime.lower().removeprefix("image/"), name.suffix[1:].lower()}:
            yield replace(file, file_id=file.file_id + _JPEG, kind="photo", name=name.stem + _JPEG, mime="image/jpeg")
            yield replace(file, kind="document")
        else:
            yield file


async def fetch(env: Mapping[str, str], core: Core, file_id: str, target: Path) -> None:
    """Copies or converts an attachment to `target`."""
    path = await _wait_for_file(ChatDb(env), core, file_id.removesuffix(_JPEG))
    if file_id.endswith(_JPEG):
        await _convert(env, path, target)
    else:
        await asyncio.to_thread(shutil.copyfile, path, target)


async def _wait_for_file(db: ChatDb, core: Core, file_id: str) -> Path:
    """Returns an attachment's path once the file exists. Messages records a message before its files have arrived."""
    deadline = core.monotonic() + ARRIVAL_TIMEOUT_S
    while True:
        path = await db.attachment_path(file_id)
        if path and path.is_file():
            return path
        if core.monotonic() > deadline:
            raise Rejected("Messages has not received the file; open it in Messages, and try again")
        await core.sleep(POLL_S)


async def _convert(env: Mapping[str, str], picture: Path, target: Path) -> None:
    sips = shutil.which("sips", path=env.get("PATH", ""))
    if not sips:
        raise Rejected("sips is not on the PATH, so the picture is available only in its original format")
    status, _ = await programs.run(env, sips, "-s", "format", "jpeg", str(picture), "--out", str(target))
    if status or not (target.is_file() and target.stat().st_size):
        raise Rejected("sips could not convert the picture, so it is available only in its original format")
