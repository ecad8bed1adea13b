"""Runs every query on `chat.db`, the SQLite database in which Messages keeps all of a Mac's conversations.

The database is only ever opened read-only. The watcher polls it for new rows, and the bridge looks up chats, history
and attachments in it. `rows.py` turns the columns into objects.
"""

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
    IMessageChat,
    MessageRow,
    addresses_in,
    read_row,
    sending_address,
)

T = TypeVar("T")

BATCH = 200
"""A poll reads at most this many new rows."""
# Edits are looked for only in this many of the latest rows. A message can be edited for just 15 minutes, and the column
# `date_edited` has no index.
EDITABLE_ROWS = 1000
# The owner's addresses are taken from only this many of the latest sent messages, because a phone number that the owner
# gave up long ago may belong to someone else now.
RECENTLY_SENT = 1000

_MESSAGES = """
    SELECT m.*, m.ROWID AS row_id, h.id AS sender_handle,
        (SELECT c.guid FROM chat_message_join j JOIN chat c ON c.ROWID = j.chat_id WHERE j.message_id = m.ROWID) AS chat
    FROM message m LEFT JOIN handle h ON h.ROWID = m.handle_id"""


class ChatDb:
    """Reads Messages' database. Raises `Misconfigured` if the user must fix something, and `Retry` for other failures.

    Each read opens a new connection, so the bridge never keeps Messages from replacing the file. The asynchronous
    methods read in a thread.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self.home = Path(env.get("HOME") or Path.home())
        self.path = self.expand(env.get("IMESSAGE_DB_PATH") or "~/Library/Messages/chat.db")

    def expand(self, path: str) -> Path:
        """Returns an absolute path, in which `~/` stands for the home folder of the bridge's environment."""
        return self.home / path[2:] if path.startswith("~/") else Path(path).absolute()

    def own_addresses_blocking(self) -> tuple[str, ...]:
        """Returns the addresses of the accounts that sent the latest outgoing messages. It blocks while it reads."""
        query = "SELECT account FROM message WHERE is_from_me = 1 AND length(account) > 2 ORDER BY ROWID DESC LIMIT ?"
        accounts = self._read_blocking(lambda db: [account for (account,) in db.execute(query, [RECENTLY_SENT])])
        return addresses_in(accounts)

    async def sending_addresses(self) -> tuple[str, ...]:
        """Returns the addresses from which the owner's latest iMessages were sent.

        This can find more than `own_addresses`, because the column `account` often lacks the phone number. The column
        `chat.last_addressed_handle` must not be used for this, because it can hold someone else's address.
        """
        query = "SELECT * FROM message WHERE is_from_me = 1 ORDER BY ROWID DESC LIMIT ?"
        found = await self._read(lambda db: [sending_address(dict(row)) for row in db.execute(query, [RECENTLY_SENT])])
        return addresses_in(found)

    async def own_addresses(self) -> tuple[str, ...]:
        """Does the same as `own_addresses_blocking`, in a thread."""
        return await asyncio.to_thread(self.own_addresses_blocking)

    async def last_row(self) -> MessageRow | None:
        return next(iter(await self._rows("ORDER BY m.ROWID DESC LIMIT 1")), None)

    async def highest_number(self) -> int:
        """Returns the highest ROWID that a message has ever had, even if that message has been deleted."""

        def read(db: sqlite3.Connection) -> int:
            query = "SELECT max(ROWID) FROM message"
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchone():
                query += " UNION SELECT seq FROM sqlite_sequence WHERE name = 'message'"
            return max(int(number or 0) for (number,) in db.execute(query))

        return await self._read(read)

    async def rows_after(self, cursor: int) -> list[MessageRow]:
        """Returns the next `BATCH` rows whose ROWID is above `cursor`, in order."""
        return await self._rows("WHERE m.ROWID > ? ORDER BY m.ROWID LIMIT ?", cursor, BATCH)

    async def with_numbers(self, numbers: Collection[int]) -> list[MessageRow]:
        wanted = json.dumps(list(numbers))
        return await self._rows("WHERE m.ROWID IN (SELECT value FROM json_each(?)) ORDER BY m.ROWID", wanted)

    async def with_guids(self, guids: Collection[str]) -> list[MessageRow]:
        wanted = json.dumps(list(guids))
        return await self._rows("WHERE m.guid IN (SELECT value FROM json_each(?)) ORDER BY m.ROWID", wanted)

    async def edited_since(self, cursor: int, since: float) -> list[MessageRow]:
        """Returns the recent rows, up to the ROWID `cursor`, that were edited after the Unix time `since`.

        They are in the order of their edits. A database that has no column for edits gives none.
        """

        def read(db: sqlite3.Connection) -> list[MessageRow]:
            if not db.execute("SELECT 1 FROM pragma_table_info('message') WHERE name = 'date_edited'").fetchone():
                return []
            where = "WHERE m.ROWID BETWEEN ? AND ? AND m.date_edited > ? ORDER BY m.date_edited"
            # The query allows a second for rounding between the two units of time. The exact test is made below.
            since_ns = max(since - APPLE_EPOCH - 1, 0) * 1e9
            return _rows(db, where, cursor - EDITABLE_ROWS, cursor, since_ns)

        return [row for row in await self._read(read) if row.edited_at > since]

    async def latest(self, chat: IMessageChat, limit: int) -> list[MessageRow]:
        """Returns a chat's latest messages, oldest first."""
        where = """WHERE m.ROWID IN (SELECT message_id FROM chat_message_join j JOIN chat c ON c.ROWID = j.chat_id
                   WHERE c.guid = ?) ORDER BY m.date DESC, m.ROWID DESC LIMIT ?"""
        return (await self._rows(where, chat.guid, limit))[::-1]

    async def chat_by_guid(self, guid: str) -> IMessageChat:
        return await self._read(lambda db: _find_chat(db, guid))

    async def direct_chats(self, handles: Collection[str]) -> list[IMessageChat]:
        """Returns the one-to-one chats with any of these handles, newest first."""
        query = """SELECT c.guid FROM chat c JOIN chat_handle_join j ON j.chat_id = c.ROWID
                   JOIN handle h ON h.ROWID = j.handle_id WHERE c.style = ?
                   AND lower(h.id) IN (SELECT lower(value) FROM json_each(?)) GROUP BY c.ROWID ORDER BY c.ROWID DESC"""
        values = (DIRECT, json.dumps(list(handles)))
        return await self._read(lambda db: [_find_chat(db, guid) for (guid,) in db.execute(query, values)])

    async def attachment_path(self, file_id: str) -> Path | None:
        """Returns where Messages keeps an attachment, if it has recorded that. The file may not have arrived yet."""
        query = "SELECT filename FROM attachment WHERE ROWID = ?"
        found = await self._read(lambda db: db.execute(query, [file_id]).fetchone())
        return self.expand(found[0]) if found and found[0] else None

    async def _rows(self, clauses: str, *values: object) -> list[MessageRow]:
        return await self._read(lambda db: _rows(db, clauses, *values))

    async def _read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.to_thread(self._read_blocking, read)

    def _read_blocking(self, read: Callable[[sqlite3.Connection], T]) -> T:
        try:
            # The file is not opened as `immutable`, which would hide the newest rows while they are in the write-ahead
            # log.
            with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, timeout=1)) as db:
                db.row_factory = sqlite3.Row
                db.text_factory = lambda raw: raw.decode(errors="replace")
                return read(db)
        except sqlite3.Error as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: sqlite3.Error) -> ChannelError:
        """Returns the core's error for one of SQLite's, with the likely cause and its remedy."""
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


def _find_chat(db: sqlite3.Connection, guid: str) -> IMessageChat:
    """Returns the chat with this GUID, which may be in its form from before macOS 26.

    If the database has no such chat, the result is built from what the GUID itself says.
    """
    service, _, rest = guid.partition(";")
    # The GUID of a direct chat ends in its partner's handle.
    named = tuple(re.findall(r"\A\w+;-;([^;]+)\Z", guid))
    query = "SELECT DISTINCT h.id FROM chat_handle_join j JOIN handle h ON h.ROWID = j.handle_id WHERE j.chat_id = ?"
    for candidate in (guid, f"{ANY_SERVICE};{rest}"):
        found = db.execute("SELECT *, ROWID AS row_id FROM chat WHERE guid = ?", [candidate]).fetchone()
        if not found:
            continue
        columns = dict(found)
        members = tuple(handle for (handle,) in db.execute(query, [columns["row_id"]]))
        own_service = columns.get("service_name") or candidate.partition(";")[0]
        chat = IMessageChat(candidate, columns["style"], members or named, own_service)
        if chat.matches_guid(guid):
            return chat
    return IMessageChat(guid, DIRECT if named else GROUP, named, service)


def _rows(db: sqlite3.Connection, clauses: str, *values: object) -> list[MessageRow]:
    """Returns the messages that the SQL `clauses` select, each with its chat and its attachments."""
    found = [dict(columns) for columns in db.execute(f"{_MESSAGES} {clauses}", values)]
    chats = {guid: _find_chat(db, guid) for guid in {columns["chat"] for columns in found} if guid}
    return [read_row(columns, _files(db, columns["row_id"]), chats.get(columns["chat"])) for columns in found]


def _files(db: sqlite3.Connection, message: int) -> list[Columns]:
    query = """SELECT a.*, a.ROWID AS row_id FROM attachment a JOIN message_attachment_join j
               ON j.attachment_id = a.ROWID WHERE j.message_id = ? ORDER BY a.ROWID"""
    return [dict(file) for file in db.execute(query, [message])]
