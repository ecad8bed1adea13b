"""`FakeMessages`, which gives a test a Messages database to write to, and fake `osascript` and `sips` programs.

The schema follows other programs that read the real database. It has not been compared with a real one.
"""

import ast
import shlex
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from channelkit.testing.imessage.archive import attributed_body

OWNER = "owner@example.com"
"""The address of the person who is signed in to the fake Messages."""
APPLE_EPOCH = 978_307_200

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE handle (ROWID INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE);
CREATE TABLE chat (
    ROWID INTEGER PRIMARY KEY AUTOINCREMENT, guid TEXT UNIQUE, style INTEGER, display_name TEXT, service_name TEXT
);
CREATE TABLE message (
    ROWID INTEGER PRIMARY KEY AUTOINCREMENT, guid TEXT NOT NULL UNIQUE, text TEXT, attributedBody BLOB,
    handle_id INTEGER DEFAULT 0, service TEXT, account TEXT, date INTEGER, date_edited INTEGER DEFAULT 0,
    is_from_me INTEGER DEFAULT 0, cache_has_attachments INTEGER DEFAULT 0, item_type INTEGER DEFAULT 0,
    associated_message_type INTEGER DEFAULT 0, thread_originator_guid TEXT, destination_caller_id TEXT,
    balloon_bundle_id TEXT, is_audio_message INTEGER DEFAULT 0, subject TEXT
);
CREATE TABLE attachment (
    ROWID INTEGER PRIMARY KEY AUTOINCREMENT, filename TEXT, mime_type TEXT, transfer_name TEXT, total_bytes INTEGER
);
CREATE TABLE chat_handle_join (chat_id INTEGER, handle_id INTEGER, UNIQUE (chat_id, handle_id));
CREATE TABLE chat_message_join (chat_id INTEGER, message_id INTEGER, PRIMARY KEY (chat_id, message_id));
CREATE INDEX chat_message_join_idx_message_id_only ON chat_message_join (message_id);
CREATE TABLE message_attachment_join (message_id INTEGER, attachment_id INTEGER, UNIQUE (message_id, attachment_id));
"""

# This is the fake `osascript`. It records its call, and fails if a failure is queued or the text is too long. It avoids
# `json`, because it starts for every send and that import would double its cost.
_OSASCRIPT = """
import os, sys
folder, _, content, recipient = sys.argv[1:]
script, waiting = sys.stdin.read(), sorted(os.listdir(f"{folder}/failures"))
error = None
if waiting:
    error = int(waiting[0].partition("_")[2])
    os.remove(f"{folder}/failures/{waiting[0]}")
elif len(content) > 10_000:
    error = -10000
with open(f"{folder}/calls", "a") as calls:
    calls.write(ascii([content, recipient, script, error]) + "\\n")
sys.exit(error and f"45:94: execution error: Messages got an error: Something went wrong. ({error})")
"""

# This is the fake `sips`, which only puts a prefix on the picture's bytes.
_SIPS = """
import sys
*options, source, flag, target = sys.argv[1:]
picture = open(source, "rb").read()
assert (options, flag) == (["-s", "format", "jpeg"], "--out")
if picture:  # The real sips is said to warn and exit with 0 when it cannot read a file.
    open(target, "wb").write(b"JPEG of " + picture)
"""


class Send(NamedTuple):
    """One recorded call of `osascript`."""

    content: str
    """The text that was sent, or the path of the file."""
    recipient: str
    """A chat's GUID, or a person's handle."""
    script: str
    error: int | None
    """The number of the error with which the call failed, or None if it succeeded."""


class FakeMessages:
    """Creates `chat.db` under `home`, and the fake programs in the folder `programs`, which must be on the PATH.

    Sending adds no row to the database. To bring a sent text back as a Mac does, call `to_self` with it.
    """

    def __init__(self, home: Path, programs: Path, now: Callable[[], float] = time.time) -> None:
        self.path = home / "Library" / "Messages" / "chat.db"
        self.prefix = ""
        """If set, the GUIDs of new chats start with this instead of their service. Since macOS 26 it is `any`."""
        self._now = now
        self._records = home / "osascript"
        self.path.parent.mkdir(parents=True)
        (self._records / "failures").mkdir(parents=True)
        (self._records / "calls").touch()
        for name, program in {"osascript": [_OSASCRIPT, str(self._records)], "sips": [_SIPS]}.items():
            command = shlex.join([sys.executable, "-IS", "-c", *program])
            (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (programs / name).chmod(0o755)
        self.db = sqlite3.connect(self.path)
        self.db.executescript(_SCHEMA)
        # The bridge finds the owner's address in the messages that this Mac has sent.
        self.say(OWNER, "an old note", is_from_me=1)

    def close(self) -> None:
        self.db.close()

    def date(self, seconds_ago: float = 0) -> int:
        """Returns a time as the database stores it, in nanoseconds since 2001."""
        return int((self._now() - seconds_ago - APPLE_EPOCH) * 1e9)

    def chat(self, *members: str, name: str = "", service: str = "iMessage") -> str:
        """Creates a direct chat, or a group if it has a `name`, unless it exists. Returns its GUID."""
        guid = (self.prefix or service) + (f";+;chat-{name}" if name else f";-;{members[0]}")
        with self.db:
            insert = "INSERT OR IGNORE INTO chat (guid, style, display_name, service_name) VALUES (?, ?, ?, ?)"
            self.db.execute(insert, (guid, 43 if name else 45, name, service))
            for member in members:
                join = "INSERT OR IGNORE INTO chat_handle_join SELECT ROWID, ? FROM chat WHERE guid = ?"
                self.db.execute(join, (self._handle(member), guid))
        return guid

    def say(
        self, handle: str, text: str, chat: str | None = "", *, files: Sequence[int] = (), **columns: object
    ) -> str:
        """Adds a message's row, and returns its GUID. `columns` are set on the row, and `files` come from `file`.

        By default the row is in the direct chat with `handle`. If `chat` is None, it is not linked to any chat.
        """
        if chat == "":
            chat = self.chat(handle, service=str(columns.get("service", "iMessage")))
        guid = str(uuid.uuid4()).upper()
        row = {
            "guid": guid,
            "attributedBody": attributed_body(text),
            "handle_id": 0 if columns.get("is_from_me") else self._handle(handle),
            "service": "iMessage",
            "account": f"E:{OWNER}",
            "date": self.date(),
            "cache_has_attachments": bool(files),
            **columns,
        }
        self.db.execute(f"INSERT INTO message ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
        self.link(guid, chat, files)
        return guid

    def to_self(self, text: str, copies: Sequence[int] = (1, 0), *, files: Sequence[int] = ()) -> str:
        """Adds a message to the owner's chat with their own address, and returns the GUID of its first row.

        `copies` has the value of `is_from_me` for each row that the message leaves.
        """
        guids = [self.say(OWNER, text, files=files, is_from_me=copy) for copy in copies]
        return guids[0]

    def link(self, guid: str, chat: str | None = None, files: Sequence[int] = ()) -> None:
        """Links a message to a chat and to files, as Messages does after it has written the row."""
        with self.db:
            rows = "SELECT chat.ROWID, message.ROWID FROM chat, message WHERE chat.guid = ? AND message.guid = ?"
            self.db.execute(f"INSERT INTO chat_message_join {rows}", (chat, guid))
            for file in files:
                join = "INSERT INTO message_attachment_join SELECT ROWID, ? FROM message WHERE guid = ?"
                self.db.execute(join, (file, guid))

    def edit(self, guid: str, text: str) -> None:
        with self.db:
            change = "UPDATE message SET text = NULL, attributedBody = ?, date_edited = ? WHERE guid = ?"
            self.db.execute(change, (attributed_body(text), self.date(), guid))

    def file(self, name: str, mime: str, content: bytes | None) -> int:
        """Adds an attachment, and returns its ROWID. If `content` is None, the file has not arrived yet."""
        if content is not None:
            self.arrive(name, content)
        values = (f"~/Library/Messages/Attachments/{name}", mime, name, len(content or b""))
        with self.db:
            return self.db.execute("INSERT INTO attachment VALUES (NULL, ?, ?, ?, ?)", values).lastrowid or 0

    def arrive(self, name: str, content: bytes) -> None:
        """Writes an attachment's file, as when Messages has finished downloading it."""
        folder = self.path.parent / "Attachments"
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)

    def fail_next_send(self, error: int) -> None:
        """Makes one call of `osascript` fail with this Apple event error. Several failures are used in order."""
        (self._records / "failures" / f"{time.time_ns()}_{error}").touch()

    def calls(self) -> list[Send]:
        """Returns every call of `osascript`, including those that failed."""
        *lines, _unfinished = (self._records / "calls").read_text().split("\n")
        return [Send(*ast.literal_eval(line)) for line in lines]

    def sent(self, recipient: str = "") -> list[str]:
        """Returns the texts and file paths that were sent successfully to recipients that end in `recipient`."""
        return [call.content for call in self.calls() if not call.error and call.recipient.endswith(recipient)]

    def _handle(self, handle: str) -> int:
        """Returns the ROWID of a handle, and adds the handle if it is new."""
        self.db.execute("INSERT OR IGNORE INTO handle VALUES (NULL, ?)", [handle])
        return int(self.db.execute("SELECT ROWID FROM handle WHERE id = ?", [handle]).fetchone()[0])
