"""Files in both directions. They live in the attachment inbox, which the core clears after `hub.keep_days`."""

import asyncio
import mimetypes
import os
import re
import shutil
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from channelkit import Attachment, Core, Unavailable
from channelkit_bridges.fakechat.limits import FILE_BYTES, FRAME_BYTES, MOST_FILES
from channelkit_bridges.fakechat.transcript import Frame
from channelkit_bridges.http_server import HttpRefusal

LONGEST_PAUSE_S = 60
# Only these are shown in the page. Anything else, SVG included, could run script, and is a download.
_IMAGES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp"}
_STORED_NAME = re.compile(r"[0-9]{1,20}-[^/\0]+")  # The core keeps a name's letters, in any script.
_CHUNK_BYTES = 2**18
_MOST_PARTS = 100
_TOO_LARGE = f"the upload is too large: a message's files may have {FILE_BYTES // 2**20} MiB in all"

T = TypeVar("T")


@dataclass(slots=True)
class Upload:
    fields: dict[str, str] = field(default_factory=dict)
    files: list[Attachment] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    """Those of `files`, and of one that is still being written."""

    def discard(self) -> None:
        for path in self.paths:
            path.unlink(missing_ok=True)


def listing(files: Sequence[Attachment]) -> Frame:
    """The fields of a frame that has these files. `file` is the official plugin's, which has room for one."""
    listed = list(map(_stored, files))
    return {"file": listed[0], "files": listed} if listed else {}


def described(core: Core, file: Attachment) -> Frame:
    """Any event's file. It has a `url` if it is in the inbox; where it is on this machine is not told."""
    if file.path and Path(file.path).parent == core.attachment_path("").parent:
        return _stored(file) | {"name": file.name or file.kind}
    return {"name": file.name or file.kind, "problem": file.problem or "it has not been downloaded"}


def _stored(file: Attachment) -> Frame:
    path = Path(file.path)
    return {"url": f"/files/{path.name}", "name": file.name, "size": file.size, "image": path.suffix.lower() in _IMAGES}


async def keep(core: Core, sent: Path) -> Frame:
    target = core.attachment_path(sent.name)
    target.touch(0o600)
    await asyncio.to_thread(shutil.copyfile, sent, target)
    return listing([_attachment(target, sent.name)])


def serve(core: Core, name: str) -> web.StreamResponse:
    path = core.attachment_path("").with_name(name) if _STORED_NAME.fullmatch(name) else None
    if not path or os.path.islink(path) or not os.path.isfile(path):
        raise HttpRefusal(404, "there is no such file; files are deleted after hub.keep_days")
    image = _IMAGES.get(path.suffix.lower())
    headers = {
        "Content-Type": image or "application/octet-stream",
        "Content-Disposition": "inline" if image else "attachment",
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox",
        "Cache-Control": "private, no-cache",
    }
    return web.FileResponse(path, headers=headers)


async def read_upload(core: Core, request: web.BaseRequest) -> Upload:
    """Stream a form's files to disk. If it fails, nothing is left behind."""
    if (request.content_length or 0) > FILE_BYTES + FRAME_BYTES:
        raise HttpRefusal(413, _TOO_LARGE)
    upload = Upload()
    try:
        await _read_form(core, request, upload)
    except BaseException as error:
        upload.discard()
        if isinstance(error, web.HTTPRequestEntityTooLarge):
            raise HttpRefusal(413, "the form is too large; send it as multipart/form-data") from None
        # aiohttp reports a form that ends early in any of these ways.
        if isinstance(error, ValueError | LookupError | AssertionError | HttpProcessingError | web.RequestPayloadError):
            raise HttpRefusal(400, "the form is malformed, or its text is not UTF-8") from None
        if isinstance(error, TimeoutError):
            raise HttpRefusal(408, f"the upload paused for more than {LONGEST_PAUSE_S} s") from None
        if isinstance(error, OSError):
            raise Unavailable(f"the upload cannot be stored: {error.strerror}") from None
        raise
    return upload


async def _read_form(core: Core, request: web.BaseRequest, upload: Upload) -> None:
    if request.content_type == "application/x-www-form-urlencoded":
        # Not `request.post()`, which decodes with any codec that the request names, however slow.
        form = await _soon(request.read())
        upload.fields = dict(parse_qsl(form.decode(), errors="strict", max_num_fields=_MOST_PARTS))
        return
    if request.content_type != "multipart/form-data":
        raise HttpRefusal(400, "send a multipart/form-data form with the fields id, text and file")
    parts = await request.multipart()
    for _ in range(_MOST_PARTS):
        if (part := await _soon(parts.next())) is None:
            return
        if not isinstance(part, BodyPartReader):
            raise ValueError
        if part.filename:
            await _save(core, part, upload)
        else:
            await _read_field(part, upload)
    raise HttpRefusal(413, "the form has too many fields")


async def _read_field(part: BodyPartReader, upload: Upload) -> None:
    value, room = bytearray(), FRAME_BYTES - sum(map(len, upload.fields.values()))
    while chunk := await _soon(part.read_chunk(_CHUNK_BYTES)):
        value += chunk
        if len(value) > room:
            raise HttpRefusal(413, "the text is too long; attach it as a file")
    # A browser writes every line break in a form as CRLF.
    upload.fields[part.name or ""] = value.decode().replace("\r\n", "\n")


async def _save(core: Core, part: BodyPartReader, upload: Upload) -> None:
    if len(upload.files) == MOST_FILES:
        raise HttpRefusal(413, f"a message may have {MOST_FILES} files")
    # Browsers and curl write a quotation mark as %22, and leave a real %22 as it is. So the page says which it was.
    name = upload.fields.pop("fileName", "") or (part.filename or "").replace("%22", '"')
    name = name.encode(errors="replace").decode()[-255:]
    path, room = core.attachment_path(name), FILE_BYTES - sum(file.size for file in upload.files)
    upload.paths.append(path)
    path.touch(0o600)
    with path.open("wb") as target:
        while chunk := await _soon(part.read_chunk(_CHUNK_BYTES)):
            if (room := room - len(chunk)) < 0:
                raise HttpRefusal(413, _TOO_LARGE)
            target.write(chunk)
        target.flush()
        await asyncio.to_thread(os.fsync, target.fileno())
    upload.files.append(_attachment(path, name))


async def _soon(reading: Awaitable[T]) -> T:
    async with asyncio.timeout(LONGEST_PAUSE_S):
        return await reading


def _attachment(path: Path, name: str) -> Attachment:
    mime = _IMAGES.get(path.suffix.lower()) or mimetypes.guess_type(path)[0] or ""
    kind = "image" if path.suffix.lower() in _IMAGES else "document"
    return Attachment(kind=kind, name=name, mime=mime, size=path.stat().st_size, path=str(path))
