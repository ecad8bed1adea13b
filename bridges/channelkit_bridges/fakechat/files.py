"""Handles the chat page's files: it receives the user's uploads, stores Claude's files, and serves both at `/files/`.

All of them are kept in the hub's attachment inbox, a folder from which the core deletes them after `hub.keep_days`.
"""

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
from channelkit_bridges.fakechat.conversation import Frame
from channelkit_bridges.fakechat.limits import FILE_BYTES, FRAME_BYTES, MOST_FILES
from channelkit_bridges.http_server import HttpRefusal

LONGEST_PAUSE_S = 60
"""An upload is refused if the client sends nothing for this long."""

_IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
"""Only these files are shown in the page. Any other, even an SVG image, could run script, and is only downloaded."""
_STORED_NAME = re.compile(r"[0-9]{1,20}-[^/\0]+")
"""Matches a name in the inbox: a number, then the original name. The core keeps its letters, in any alphabet."""
_CHUNK_BYTES = 2**18
_MOST_FORM_FIELDS = 100
_TOO_LARGE = f"the upload is too large: a message's files may total {FILE_BYTES // 2**20} MiB at most"

T = TypeVar("T")


@dataclass(slots=True)
class UploadedForm:
    """The text fields of a form that was posted to `/upload`, and its files, which are already on disk."""

    fields: dict[str, str] = field(default_factory=dict)
    files: list[Attachment] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    """The paths of `files`, and of any file that is still being written."""

    def delete_files(self) -> None:
        for path in self.paths:
            path.unlink(missing_ok=True)


def file_fields(files: Sequence[Attachment]) -> Frame:
    """Returns the fields that list these files in a frame.

    `file` repeats the first one for clients of the official fakechat plugin, whose frames have only one.
    """
    listed = list(map(_describe_stored_file, files))
    return {"file": listed[0], "files": listed} if listed else {}


def describe_event_file(core: Core, file: Attachment) -> Frame:
    """Returns what the page needs to show a file of any bridge's event, without revealing its path.

    The result has a `url` if the file is in the inbox. Otherwise it has a `problem` that says why it cannot be served.
    """
    if file.path and Path(file.path).parent == core.attachment_path("").parent:
        return _describe_stored_file(file) | {"name": file.name or file.kind}
    return {"name": file.name or file.kind, "problem": file.problem or "it has not been downloaded"}


def _describe_stored_file(file: Attachment) -> Frame:
    path = Path(file.path)
    return {
        "url": f"/files/{path.name}",
        "name": file.name,
        "size": file.size,
        "image": path.suffix.lower() in _IMAGE_TYPES,
    }


async def store_outgoing_file(core: Core, source: Path) -> Frame:
    """Copies a file from Claude into the inbox, and returns its fields for a frame. The core deletes the original."""
    target = core.attachment_path(source.name)
    target.touch(0o600)
    await asyncio.to_thread(shutil.copyfile, source, target)
    return file_fields([_attachment(target, source.name)])


def serve_file(core: Core, name: str) -> web.StreamResponse:
    """Returns the response for `/files/NAME`. It serves only regular files that are directly in the inbox."""
    path = core.attachment_path("").with_name(name) if _STORED_NAME.fullmatch(name) else None
    if not path or os.path.islink(path) or not os.path.isfile(path):
        raise HttpRefusal(404, "there is no such file; files are deleted after hub.keep_days")
    image_type = _IMAGE_TYPES.get(path.suffix.lower())
    headers = {
        "Content-Type": image_type or "application/octet-stream",
        "Content-Disposition": "inline" if image_type else "attachment",
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox",
        "Cache-Control": "private, no-cache",
    }
    return web.FileResponse(path, headers=headers)


async def read_form(core: Core, request: web.BaseRequest) -> UploadedForm:
    """Reads a posted form, streaming its files to disk.

    If that fails, it deletes the files and raises `HttpRefusal`, or `Unavailable` if the disk is at fault.
    """
    if (request.content_length or 0) > FILE_BYTES + FRAME_BYTES:
        raise HttpRefusal(413, _TOO_LARGE)
    form = UploadedForm()
    try:
        await _read_fields_and_files(core, request, form)
    except BaseException as error:
        form.delete_files()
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
    return form


async def _read_fields_and_files(core: Core, request: web.BaseRequest, form: UploadedForm) -> None:
    if request.content_type == "application/x-www-form-urlencoded":
        # This avoids `request.post()`, which would decode with any codec that the request names, however slow.
        body = await _with_timeout(request.read())
        form.fields = dict(parse_qsl(body.decode(), errors="strict", max_num_fields=_MOST_FORM_FIELDS))
        return
    if request.content_type != "multipart/form-data":
        raise HttpRefusal(400, "send a multipart/form-data form with the fields id, text and file")
    parts = await request.multipart()
    for _ in range(_MOST_FORM_FIELDS):
        part = await _with_timeout(parts.next())
        if part is None:
            return
        if not isinstance(part, BodyPartReader):
            # The part is itself multipart. `read_form` reports this as a malformed form.
            raise ValueError
        if part.filename:
            await _save_file(core, part, form)
        else:
            await _read_text_field(part, form)
    raise HttpRefusal(413, "the form has too many fields")


async def _read_text_field(part: BodyPartReader, form: UploadedForm) -> None:
    value = bytearray()
    bytes_left = FRAME_BYTES - sum(map(len, form.fields.values()))
    while chunk := await _with_timeout(part.read_chunk(_CHUNK_BYTES)):
        value += chunk
        if len(value) > bytes_left:
            raise HttpRefusal(413, "the text is too long; attach it as a file")
    # A browser writes every line break in a form as CRLF.
    form.fields[part.name or ""] = value.decode().replace("\r\n", "\n")


async def _save_file(core: Core, part: BodyPartReader, form: UploadedForm) -> None:
    if len(form.files) == MOST_FILES:
        raise HttpRefusal(413, f"a message may have at most {MOST_FILES} files")
    # In a file's name, browsers and curl write a quotation mark as %22, but leave a real %22 as it is. The two cannot
    # be told apart, so the page sends the exact name in a `fileName` field before each file.
    name = form.fields.pop("fileName", "") or (part.filename or "").replace("%22", '"')
    # This replaces any lone surrogate, and cuts a long name at the front so that it keeps its extension.
    name = name.encode(errors="replace").decode()[-255:]
    path = core.attachment_path(name)
    bytes_left = FILE_BYTES - sum(file.size for file in form.files)
    form.paths.append(path)
    path.touch(0o600)
    with path.open("wb") as target:
        while chunk := await _with_timeout(part.read_chunk(_CHUNK_BYTES)):
            bytes_left -= len(chunk)
            if bytes_left < 0:
                raise HttpRefusal(413, _TOO_LARGE)
            target.write(chunk)
        target.flush()
        await asyncio.to_thread(os.fsync, target.fileno())
    form.files.append(_attachment(path, name))


async def _with_timeout(reading: Awaitable[T]) -> T:
    """Awaits one read from the client. Raises `TimeoutError` if it takes longer than `LONGEST_PAUSE_S`."""
    async with asyncio.timeout(LONGEST_PAUSE_S):
        return await reading


def _attachment(path: Path, name: str) -> Attachment:
    mime = _IMAGE_TYPES.get(path.suffix.lower()) or mimetypes.guess_type(path)[0] or ""
    kind = "image" if path.suffix.lower() in _IMAGE_TYPES else "document"
    return Attachment(kind=kind, name=name, mime=mime, size=path.stat().st_size, path=str(path))
