"""The schema follows programs that read the real database. It has not been compared with one."""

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

# It starts for every send, and importing `json` would double its cost.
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

_SIPS = """
import sys
*options, source, flag, target = sys.argv[1:]
picture = open(source, "rb").read()
assert (options, flag) == (["-s", "format", "jpeg"], "--out")
if picture:  # Given a file that it cannot read, the real one is said to warn and end with 0.
    open(target, "wb").write(b"JPEG of " + picture)
"""


class Send(NamedTuple):
    content: str
    """The text, or a file's path."""
    recipient: str
    script: str
    error: int | None


class FakeMessages:
    """Sending adds no row by itself: call `to_self` with the text, to bring it back as a Mac does."""

    def __init__(self, home: Path, programs: Path, now: Callable[[], float] = time.time) -> None:
        self.path = home / "Library" / "Messages" / "chat.db"
        self.prefix = ""
        """Of new chats' GUIDs, in place of their service. It is `any` since macOS 26."""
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
        self.say(OWNER, "an old note", is_from_me=1)

    def close(self) -> None:
        self.db.close()

    def date(self, seconds_ago: float = 0) -> int:
        return int((self._now() - seconds_ago - APPLE_EPOCH) * 1e9)

    def chat(self, *members: str, name: str = "", service: str = "iMessage") -> str:
        """A direct chat, or a group if it has a `name`. Returns its GUID."""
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
        """Add a row, by default in the direct chat with `handle`, and in none for None. Returns its GUID."""
        if chat == "":
            chat = self.chat(handle, service=str(columns.get("service", "iMessage")))
        row = {
            "guid": (guid := str(uuid.uuid4()).upper()),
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
        """A message in the self-chat. `copies` is the `is_from_me` of each row that it leaves."""
        guids = [self.say(OWNER, text, files=files, is_from_me=copy) for copy in copies]
        return guids[0]

    def link(self, guid: str, chat: str | None = None, files: Sequence[int] = ()) -> None:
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
        """With None for `content`, the file has not arrived yet."""
        if content is not None:
            self.arrive(name, content)
        values = (f"~/Library/Messages/Attachments/{name}", mime, name, len(content or b""))
        with self.db:
            return self.db.execute("INSERT INTO attachment VALUES (NULL, ?, ?, ?, ?)", values).lastrowid or 0

    def arrive(self, name: str, content: bytes) -> None:
        (folder := self.path.parent / "Attachments").mkdir(exist_ok=True)
        (folder / name).write_bytes(content)

    def fail_next_send(self, error: int) -> None:
        (self._records / "failures" / f"{time.time_ns()}_{error}").touch()

    def calls(self) -> list[Send]:
        """Every run of `osascript`, failed or not."""
        *lines, _unfinished = (self._records / "calls").read_text().split("\n")
        return [Send(*ast.literal_eval(line)) for line in lines]

    def sent(self, recipient: str = "") -> list[str]:
        """What went to the chats whose GUID ends in `recipient`."""
        return [call.content for call in self.calls() if not call.error and call.recipient.endswith(recipient)]

    def _handle(self, handle: str) -> int:
        self.db.execute("INSERT OR IGNORE INTO handle VALUES (NULL, ?)", [handle])
        return int(self.db.execute("SELECT ROWID FROM handle WHERE id = ?", [handle]).fetchone()[0])
