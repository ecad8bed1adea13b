"""Messages' database, read-only. Apple does not document it, so a column that is missing counts as empty."""

import asyncio
import contextlib
import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from channelkit import Attachment, ChannelError, Misconfigured, Retry, Room
from channelkit_bridges.imessage import attributes, typedstream
from channelkit_bridges.unreadable import unshown

T = TypeVar("T")

APPLE_EPOCH = 978_307_200
DIRECT, GROUP = 45, 43
BATCH = 200
# A message can be edited for 15 minutes, and the column has no index.
EDITABLE_ROWS = 1000
# Not all of history: a phone number that the owner gave up long ago is someone else's now.
RECENTLY_SENT = 1000

_ATTACHMENT_MARK = "\ufffc"
_LINK_PREVIEW = "com.apple.messages.URLBalloonProvider"
# Since macOS 26, a chat's GUID starts with this instead of its service.
_ANY_SERVICE = "any"
_MESSAGES = """
    SELECT m.*, m.ROWID AS row_id, h.id AS sender_handle,
        (SELECT c.guid FROM chat_message_join j JOIN chat c ON c.ROWID = j.chat_id WHERE j.message_id = m.ROWID) AS chat
    FROM message m LEFT JOIN handle h ON h.ROWID = m.handle_id"""


@dataclass(frozen=True, slots=True)
class Conversation:
    guid: str
    style: int | None
    members: tuple[str, ...]
    service: str

    @property
    def room(self) -> Room | None:
        """A chat of an unknown kind is a room, which needs a listing of its own."""
        return None if self.style == DIRECT else Room(self.guid)

    @property
    def partner(self) -> str:
        return self.members[0] if self.members else ""

    @property
    def is_sms(self) -> bool:
        return self.service in ("SMS", "RCS")

    def is_called(self, guid: str) -> bool:
        """Also by the GUID that it had before macOS 26. A direct chat's service says how a reply would travel."""
        service, _, rest = guid.partition(";")
        renamed = self.guid == f"{_ANY_SERVICE};{rest}" and (self.style != DIRECT or service == self.service)
        return guid == self.guid or renamed


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    number: int
    guid: str
    text: str | None
    """None when it cannot be decoded."""
    shown: str
    """`text` for Claude, with its subject and the formatting that changes its meaning."""
    at: float
    edited_at: float
    from_me: bool
    is_imessage: bool
    is_written: bool
    """False for a tapback, a sticker on a message, or a notice such as a change of name."""
    handle: str
    chat: Conversation | None
    """None until Messages has linked the row to its chat."""
    files: tuple[Attachment, ...]
    lacks_files: bool
    """It has attachments that Messages has not linked yet."""
    replies_to: str
    is_link_preview: bool
    sent_as: str
    """For an iMessage of the owner's: which of their addresses it went out from."""


class ChatDb:
    """Each read has a connection and a thread of its own, so Messages is never kept from replacing the file."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.home = Path(env.get("HOME") or Path.home())
        self.path = self.expand(env.get("IMESSAGE_DB_PATH") or "~/Library/Messages/chat.db")

    def expand(self, path: str) -> Path:
        return self.home / path[2:] if path.startswith("~/") else Path(path).absolute()

    def own_addresses_now(self) -> tuple[str, ...]:
        query = "SELECT account FROM message WHERE is_from_me = 1 AND length(account) > 2 ORDER BY ROWID DESC LIMIT ?"
        return _addresses(self._read_now(lambda db: [account for (account,) in db.execute(query, [RECENTLY_SENT])]))

    async def sent_as(self) -> tuple[str, ...]:
        """The addresses that the owner's iMessages went out from. `account` often lacks the phone number.

        Never `chat.last_addressed_handle`, which can be someone else's.
        """
        query = "SELECT * FROM message WHERE is_from_me = 1 ORDER BY ROWID DESC LIMIT ?"
        found = await self._read(lambda db: [_sent_as(dict(row)) for row in db.execute(query, [RECENTLY_SENT])])
        return _addresses(found)

    async def own_addresses(self) -> tuple[str, ...]:
        return await asyncio.to_thread(self.own_addresses_now)

    async def last(self) -> Row | None:
        return next(iter(await self._rows("ORDER BY m.ROWID DESC LIMIT 1")), None)

    async def highest_number(self) -> int:
        """The highest that a row has ever had, since the newest message may have been deleted."""

        def read(db: sqlite3.Connection) -> int:
            query = "SELECT max(ROWID) FROM message"
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchone():
                query += " UNION SELECT seq FROM sqlite_sequence WHERE name = 'message'"
            return max(int(number or 0) for (number,) in db.execute(query))

        return await self._read(read)

    async def after(self, cursor: int) -> list[Row]:
        return await self._rows("WHERE m.ROWID > ? ORDER BY m.ROWID LIMIT ?", cursor, BATCH)

    async def numbered(self, numbers: Collection[int]) -> list[Row]:
        wanted = json.dumps(list(numbers))
        return await self._rows("WHERE m.ROWID IN (SELECT value FROM json_each(?)) ORDER BY m.ROWID", wanted)

    async def with_guids(self, guids: Collection[str]) -> list[Row]:
        wanted = json.dumps(list(guids))
        return await self._rows("WHERE m.guid IN (SELECT value FROM json_each(?)) ORDER BY m.ROWID", wanted)

    async def edited(self, cursor: int, since: float) -> list[Row]:
        def read(db: sqlite3.Connection) -> list[Row]:
            if not db.execute("SELECT 1 FROM pragma_table_info('message') WHERE name = 'date_edited'").fetchone():
                return []
            where = "WHERE m.ROWID BETWEEN ? AND ? AND m.date_edited > ? ORDER BY m.date_edited"
            return _rows(db, where, cursor - EDITABLE_ROWS, cursor, max(since - APPLE_EPOCH - 1, 0) * 1e9)

        return [row for row in await self._read(read) if row.edited_at > since]

    async def latest(self, chat: Conversation, limit: int) -> list[Row]:
        """Oldest first."""
        where = """WHERE m.ROWID IN (SELECT message_id FROM chat_message_join j JOIN chat c ON c.ROWID = j.chat_id
                   WHERE c.guid = ?) ORDER BY m.date DESC, m.ROWID DESC LIMIT ?"""
        return (await self._rows(where, chat.guid, limit))[::-1]

    async def conversation(self, guid: str) -> Conversation:
        return await self._read(lambda db: _conversation(db, guid))

    async def direct_chats(self, handles: Collection[str]) -> list[Conversation]:
        """Newest first."""
        query = """SELECT c.guid FROM chat c JOIN chat_handle_join j ON j.chat_id = c.ROWID
                   JOIN handle h ON h.ROWID = j.handle_id WHERE c.style = ?
                   AND lower(h.id) IN (SELECT lower(value) FROM json_each(?)) GROUP BY c.ROWID ORDER BY c.ROWID DESC"""
        values = (DIRECT, json.dumps(list(handles)))
        return await self._read(lambda db: [_conversation(db, guid) for (guid,) in db.execute(query, values)])

    async def attachment_path(self, file_id: str) -> Path | None:
        query = "SELECT filename FROM attachment WHERE ROWID = ?"
        found = await self._read(lambda db: db.execute(query, [file_id]).fetchone())
        return self.expand(found[0]) if found and found[0] else None

    async def _rows(self, clauses: str, *values: object) -> list[Row]:
        return await self._read(lambda db: _rows(db, clauses, *values))

    async def _read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.to_thread(self._read_now, read)

    def _read_now(self, read: Callable[[sqlite3.Connection], T]) -> T:
        try:
            # Not `immutable`, which would hide the newest rows in the write-ahead log.
            with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, timeout=1)) as db:
                db.row_factory = sqlite3.Row
                db.text_factory = lambda raw: raw.decode(errors="replace")
                return read(db)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _explained(self, error: sqlite3.Error) -> ChannelError:
        code = error.sqlite_errorcode & 0xFF
        if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_NOTADB):
            return Misconfigured(f"{self.path} is not a Messages database ({error}); check IMESSAGE_DB_PATH")
        if code not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_AUTH, sqlite3.SQLITE_PERM):
            return Retry(f"{self.path} cannot be read right now ({error})")
        try:
            self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return Misconfigured(f"{self.path} does not exist; iMessage needs a Mac that is signed in to Messages")
        except PermissionError:
            pass
        return Misconfigured(
            f"{self.path} cannot be read without Full Disk Access. Grant it to the app that starts channelkit, such as "
            "your terminal, in System Settings > Privacy & Security; then run `channelkit stop` and restart that app"
        )


def _unix_time(date: Any) -> float:
    """Nanoseconds since 2001, or seconds before macOS 10.13."""
    return APPLE_EPOCH + (date / 1e9 if date > 1e11 else date) if isinstance(date, int | float) else APPLE_EPOCH


def _addresses(written: Iterable[str]) -> tuple[str, ...]:
    bare = (re.sub(r"^([a-z]|tel|mailto):", "", each.lower()) for each in written)
    return tuple(dict.fromkeys(address for address in bare if "@" in address or address.startswith("+")))


def _sent_as(columns: dict[str, Any]) -> str:
    is_vouched = columns.get("is_from_me") and columns.get("service") == "iMessage"
    return "".join(_addresses([str(columns.get("destination_caller_id"))])) if is_vouched else ""


def _conversation(db: sqlite3.Connection, guid: str) -> Conversation:
    service, _, rest = guid.partition(";")
    # The GUID of a direct chat ends in its partner's handle.
    named = tuple(re.findall(r"\A\w+;-;([^;]+)\Z", guid))
    query = "SELECT DISTINCT h.id FROM chat_handle_join j JOIN handle h ON h.ROWID = j.handle_id WHERE j.chat_id = ?"
    for candidate in (guid, f"{_ANY_SERVICE};{rest}"):
        if chat := dict(db.execute("SELECT *, ROWID AS row_id FROM chat WHERE guid = ?", [candidate]).fetchone() or {}):
            members = tuple(handle for (handle,) in db.execute(query, [chat["row_id"]]))
            own_service = chat.get("service_name") or candidate.partition(";")[0]
            if (found := Conversation(candidate, chat["style"], members or named, own_service)).is_called(guid):
                return found
    return Conversation(guid, DIRECT if named else GROUP, named, service)


def _rows(db: sqlite3.Connection, clauses: str, *values: object) -> list[Row]:
    found = [dict(columns) for columns in db.execute(f"{_MESSAGES} {clauses}", values)]
    chats = {guid: _conversation(db, guid) for guid in {columns["chat"] for columns in found} if guid}
    return [_row(db, columns, chats.get(columns["chat"])) for columns in found]


def _row(db: sqlite3.Connection, columns: dict[str, Any], chat: Conversation | None) -> Row:
    text, blob = columns.get("text"), columns.get("attributedBody")
    blob = blob if isinstance(blob, bytes) else b""
    if not (text and isinstance(text, str)):
        text = typedstream.text_of(blob) if blob else ""
    body, app = attributes.read(text or "", blob), str(columns.get("balloon_bundle_id") or "")
    query = """SELECT a.*, a.ROWID AS row_id FROM attachment a JOIN message_attachment_join j
               ON j.attachment_id = a.ROWID WHERE j.message_id = ? ORDER BY a.ROWID"""
    files = [dict(file) for file in db.execute(query, [columns["row_id"]])]
    attachments = tuple(_attachment(file) for file in files if not _is_link_preview(file))
    if len(attachments) == 1 and (columns.get("is_audio_message") or body.transcript):
        attachments = (replace(attachments[0], kind="voice", transcript=body.transcript),)
    return Row(
        number=columns["row_id"],
        guid=columns["guid"],
        text=text and text.replace(_ATTACHMENT_MARK, ""),
        shown=_shown(body.marked, columns.get("subject"), app),
        at=_unix_time(columns.get("date")),
        edited_at=_unix_time(columns["date_edited"]) if columns.get("date_edited") else 0,
        from_me=bool(columns.get("is_from_me")),
        is_imessage=columns.get("service") == "iMessage",
        is_written=not (columns.get("associated_message_type") or columns.get("item_type")),
        handle=columns["sender_handle"] or "",
        chat=chat,
        files=attachments,
        lacks_files=bool(columns.get("cache_has_attachments") and not files and app != _LINK_PREVIEW),
        replies_to=columns.get("thread_originator_guid") or "",
        is_link_preview=app == _LINK_PREVIEW,
        sent_as=_sent_as(columns),
    )


def _shown(text: str, subject: object, app: str) -> str:
    text = text.replace(_ATTACHMENT_MARK, "")
    if app not in ("", _LINK_PREVIEW):  # Such as a poll or a drawing. U+FFFD stands for it in the text.
        text = unshown(f"made with {app.rpartition(':')[2]}") + " " + text.replace("\ufffd", "")
    return "\n".join(part for part in (str(subject or ""), text) if part.strip())


def _is_link_preview(file: dict[str, Any]) -> bool:
    return str(file.get("transfer_name")).endswith(".pluginPayloadAttachment")


def _attachment(file: dict[str, Any]) -> Attachment:
    mime, size = file.get("mime_type") or "", file.get("total_bytes") or 0
    kind = {"image": "photo", "audio": "audio", "video": "video"}.get(mime.partition("/")[0], "document")
    name = file.get("transfer_name") or Path(file.get("filename") or "").name
    return Attachment(file_id=str(file["row_id"]), kind=kind, name=name, mime=mime, size=size)
