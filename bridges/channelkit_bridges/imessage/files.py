"""A message's files. A picture in a format that Claude cannot read is offered as a JPEG too."""

import asyncio
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from channelkit import Attachment, Core, Rejected
from channelkit_bridges.imessage import programs
from channelkit_bridges.imessage.chat_db import ChatDb

ARRIVAL_S = 120
LOOK_S = 1

_JPEG = ".jpg"
_CONVERTED = {"heic", "heics", "heic-sequence", "heif", "avif", "tif", "tiff", "bmp", "dng", "x-adobe-dng"}


def offered(files: Iterable[Attachment]) -> Iterator[Attachment]:
    for file in files:
        name = PurePath(file.name)
        if _CONVERTED & {file.mime.lower().removeprefix("image/"), name.suffix[1:].lower()}:
            yield replace(file, file_id=file.file_id + _JPEG, kind="photo", name=name.stem + _JPEG, mime="image/jpeg")
            yield replace(file, kind="document")
        else:
            yield file


async def fetch(env: Mapping[str, str], core: Core, file_id: str, target: Path) -> None:
    """A message is in the database before its files have arrived."""
    db, deadline = ChatDb(env), core.monotonic() + ARRIVAL_S
    while not ((path := await db.attachment_path(file_id.removesuffix(_JPEG))) and path.is_file()):
        if core.monotonic() > deadline:
            raise Rejected("Messages has not received the file; open it there, and try again")
        await core.sleep(LOOK_S)
    if file_id.endswith(_JPEG):
        await _convert(env, path, target)
    else:
        await asyncio.to_thread(shutil.copyfile, path, target)


async def _convert(env: Mapping[str, str], picture: Path, target: Path) -> None:
    if not (sips := shutil.which("sips", path=env.get("PATH", ""))):
        raise Rejected("sips is not on the PATH, so the picture can be had only in its own format")
    status, _ = await programs.run(env, sips, "-s", "format", "jpeg", str(picture), "--out", str(target))
    if status or not (target.is_file() and target.stat().st_size):
        raise Rejected("sips could not convert the picture, so it can be had only in its own format")
