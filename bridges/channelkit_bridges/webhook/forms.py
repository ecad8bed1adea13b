"""Reads a body that may be a form or carry files, for a route whose provider takes any body.

A form's fields become a JSON object, so that the route filters, summarises and stores them as it does any other.
"""

import binascii
import json
import math
import mimetypes
import re
from collections.abc import Iterable
from urllib.parse import unquote_plus

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from channelkit import Attachment
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.bodies import as_text, codec_for
from channelkit_bridges.webhook.json_bodies import CREDENTIAL_KEYS, MOST_VALUES
from channelkit_bridges.webhook.providers.fields import Fields, comma_list, one_line

MOST_FIELDS = 1000
MOST_FILES = 10
_NOT_TEXT = ("image/", "audio/", "video/", "application/pdf", "application/zip", "application/gzip")
_FIELD_NAME = re.compile(r"[\w%@$][\w.%+:\[\]-]{0,200}=")
_BETWEEN_FIELDS = re.compile(f"(?<!&)&++(?={_FIELD_NAME.pattern})")
_FIELD_UP_TO_A_SPACE = re.compile(r"(?:^|&)(?P<name>[\w-]{5,30}+)=[^&\s]*")
_WHITE_SPACE = re.compile(r"\s")


def read(body: bytes, content_type: str) -> tuple[str, list[Attachment]]:
    """Returns a body as JSON or other text, and its files. Raises `HttpRefusal` if it cannot be read."""
    media_type, options = parse_options_header(content_type.encode(errors="replace").lower()[:1000])
    charset = options.get(b"charset", b"").decode(errors="replace")
    if media_type == b"multipart/form-data":
        return _read_multipart(body, content_type)
    if media_type.decode(errors="replace").startswith(_NOT_TEXT):
        raise HttpRefusal(415, "the body is a file; send JSON, a form or text, and any file in a multipart form")
    text = as_text(body, charset)
    if media_type == b"application/x-www-form-urlencoded" and _FIELD_NAME.match(text.lstrip()):
        return _read_form(text.strip(), charset), []
    return text, []


def take_files_from(value: object) -> list[Attachment]:
    """Returns the files in a JSON object's lists, as in `"attachments": [{"filename": …, "base64": …}]`.

    It removes them from the object.
    """
    files: list[Attachment] = []
    for item in (item for _, items in Fields(value).items() for item in items):
        if isinstance(item.value, dict) and item.text("filename") and isinstance(item["base64"].value, str):
            try:
                content = binascii.a2b_base64(item.text("base64").rpartition(",")[2])  # It may be a `data:` address.
            except ValueError:
                item.value["base64"] = "(not valid base64, so this file is not attached)"
                continue
            _add_file(files, item.line("filename"), item.line("mimetype"), content)
            item.value.clear()
    return files


def _read_form(text: str, charset: str) -> str:
    """Returns a body that is labelled as a form, and begins like one, as JSON. If it is other text, it returns that.

    `curl -d` gives that label to whatever it sends. People also write forms by hand for it, with spaces in them. Such a
    value has not been encoded, so a `+` or a `%` in it stands for itself.
    """
    after_the_first_name = text.partition("=")[2]
    if after_the_first_name.startswith("{") and text.endswith("}") and '"' in text:
        return after_the_first_name  # It is JSON that has not been encoded, as in `payload={"text": "R&D"}`.
    if _WHITE_SPACE.search(text):
        # A credential goes now, since it could otherwise stay in the text, or take the words after it along.
        text = _FIELD_UP_TO_A_SPACE.sub(lambda field: "" if field["name"] in CREDENTIAL_KEYS else field[0], text)
        text = text.lstrip("& \t\r\n")
        if not _FIELD_NAME.match(text):
            return text
    pieces = _BETWEEN_FIELDS.split(text.rstrip("&"), MOST_FIELDS)
    if len(pieces) == 1 and ("\n" in text or (" " in text and text.count("=") > 1)):
        return text  # It is more like a log, as in `level=error msg=full`.
    _check_count(len(pieces))
    if text.count("%") > MOST_VALUES:
        raise HttpRefusal(413, f"the form has more than {MOST_VALUES:,} escaped characters; send JSON instead")
    codec = codec_for(charset)
    return _as_json(
        (unquote_plus(name, codec), value if _WHITE_SPACE.search(value) else unquote_plus(value, codec))
        for name, _, value in (piece.partition("=") for piece in pieces)
    )


def _read_multipart(body: bytes, content_type: str) -> tuple[str, list[Attachment]]:
    boundary = parse_options_header(content_type.encode(errors="replace")[:1000])[1].get(b"boundary")
    if not boundary:
        raise HttpRefusal(400, "the body is unreadable: its Content-Type names no boundary")
    fields: list[tuple[str, str]] = []
    files: list[Attachment] = []
    is_whole = False

    def add_field(field: Field) -> None:
        _check_count(len(fields) + 1)
        charset = parse_options_header(field.content_type)[1].get(b"charset", b"").decode(errors="replace")
        value = as_text(field.value, charset) if field.value and not field.value.isspace() else ""
        fields.append(((field.field_name or b"").decode(errors="replace"), value))

    def add_file(file: File) -> None:
        name = (file.file_name or b"").decode(errors="replace")
        file.file_object.seek(0)
        if name or file.size:
            _add_file(files, name, file.content_type or "", file.file_object.read())
        else:  # A web form sends this if no file was chosen.
            add_field(Field(file.field_name))

    def end() -> None:
        nonlocal is_whole
        is_whole = True

    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": math.inf}
        FormParser("multipart/form-data", add_field, add_file, end, boundary, config=in_memory).write(body)
    except FormParserError:
        raise HttpRefusal(400, "the body is unreadable: it is not a valid multipart form") from None
    if not is_whole:
        raise HttpRefusal(400, "the body is unreadable: the form ends before its last boundary")
    filled = [(name, value) for name, value in fields if value]
    if not filled and not files:
        raise HttpRefusal(400, "the body is empty")
    return _as_json(filled) if filled else f"Files sent: {comma_list(file.name for file in files)}", files


def _check_count(fields: int) -> None:
    if fields > MOST_FIELDS:
        raise HttpRefusal(413, f"the form has more than {MOST_FIELDS:,} fields")


def _add_file(files: list[Attachment], name: str, mime: str, content: bytes) -> None:
    if len(files) == MOST_FILES:
        raise HttpRefusal(413, f"the body has more than {MOST_FILES} files")
    name = one_line(name).rpartition("/")[2]
    mime = one_line(mime.partition(";")[0]).lower()
    if mime in ("", "application/octet-stream"):
        mime = mimetypes.guess_type(name)[0] or mime
    files.append(Attachment(kind=Attachment.kind_of(mime), name=name, mime=mime, size=len(content), content=content))


def _as_json(fields: Iterable[tuple[str, str]]) -> str:
    """Returns fields as a JSON object, in which a repeated one is a list. A form that only wraps JSON gives that."""
    by_name: dict[str, list[str]] = {}
    for name, value in fields:
        by_name.setdefault(name, []).append(value)
    values = {name: each[0] if len(each) == 1 else each for name, each in by_name.items()}
    first, *others = values.values()
    if not others and isinstance(first, str) and first.lstrip().startswith("{"):
        return first
    return json.dumps(values, ensure_ascii=False)
