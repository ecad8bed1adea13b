"""Messages' database, read-only."""

import asyncio
import contextlib
import json
import re
import sqlite3
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

from channelkit import ChannelError, Misconfigured, Retry
from channelkit_bridges.imessage.rows import (
    ANY_SERVICE,
    APPLE_EPOCH,
    DIRECT,
    GROUP,
    Columns,
    Conversation,
    Row,
    addresses_in,
    read_row,
    sending_address,
)

T = TypeVar("T")

BATCH = 200
# A message can be edited for 15 minutes, and the column has no index.
EDITABLE_ROWS = 1000
# Not all of history: a phone number that the owner gave up long ago is someone else's now.
RECENTLY_SENT = 1000

_MESSAGES = """
    SELECT m.*, m.ROWID AS row_id, h.id AS sender_handle,
        (SELECT c.guid FROM chat_message_join j JOIN chat c ON c.ROWID = j.chat_id WHERE j.message_id = m.ROWID) AS chat
    FROM message m LEFT JOIN handle h ON h.ROWID = m.handle_id"""


class ChatDb:
    """Each read has a connection and a thread of its own, so Messages is never kept from replacing the file."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.home = Path(env.get("HOME") or Path.home())
        self.path = self.expand(env.get("IMESSAGE_DB_PATH") or "~/Library/Messages/chat.db")

    def expand(self, path: str) -> Path:
        return self.home / path[2:] if path.startswith("~/") else Path(path).absolute()

    def own_addresses_now(self) -> tuple[str, ...]:
        query = "SELECT account FROM message WHERE is_from_me = 1 AND length(account) > 2 ORDER BY ROWID DESC LIMIT ?"
        return addresses_in(self._read_now(lambda db: [account for (account,) in db.execute(query, [RECENTLY_SENT])]))

    async def sent_as(self) -> tuple[str, ...]:
        """The addresses that the owner's iMessages went out from. `account` often lacks the phone number.

        Never `chat.last_addressed_handle`, which can be someone else's.
        """
        query = "SELECT * FROM message WHERE is_from_me = 1 ORDER BY ROWID DESC LIMIT ?"
        found = await self._read(lambda db: [sending_address(dict(row)) for row in db.execute(query, [RECENTLY_SENT])])
        return addresses_in(found)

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


def _conversation(db: sqlite3.Connection, guid: str) -> Conversation:
    service, _, rest = guid.partition(";")
    # The GUID of a direct chat ends in its partner's handle.
    named = tuple(re.findall(r"\A\w+;-;([^;]+)\Z", guid))
    query = "SELECT DISTINCT h.id FROM chat_handle_join j JOIN handle h ON h.ROWID = j.handle_id WHERE j.chat_id = ?"
    for candidate in (guid, f"{ANY_SERVICE};{rest}"):
        if chat := dict(db.execute("SELECT *, ROWID AS row_id FROM chat WHERE guid = ?", [candidate]).fetchone() or {}):
            members = tuple(handle for (handle,) in db.execute(query, [chat["row_id"]]))
            own_service = chat.get("service_name") or candidate.partition(";")[0]
            if (found := Conversation(candidate, chat["style"], members or named, own_service)).is_called(guid):
                return found
    return Conversation(guid, DIRECT if named else GROUP, named, service)


def _rows(db: sqlite3.Connection, clauses: str, *values: object) -> list[Row]:
    found = [dict(columns) for columns in db.execute(f"{_MESSAGES} {clauses}", values)]
    chats = {guid: _conversation(db, guid) for guid in {columns["chat"] for columns in found} if guid}
    return [read_row(columns, _files(db, columns["row_id"]), chats.get(columns["chat"])) for columns in found]


def _files(db: sqlite3.Connection, message: int) -> list[Columns]:
    query = """SELECT a.*, a.ROWID AS row_id FROM attachment a JOIN message_attachment_join j
               ON j.attachment_id = a.ROWID WHERE j.message_id = ? ORDER BY a.ROWID"""
    return [dict(file) for file in db.execute(query, [message])]
