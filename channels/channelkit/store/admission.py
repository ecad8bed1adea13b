"""Writes an admitted message as an event."""

import hashlib
import json
import re
from collections.abc import Mapping

from channelkit.api.messages import Attachment, Message
from channelkit.store.database import Database, Row
from channelkit.store.events import PUSHED_CHARACTERS, body

PARTS_QUIET_S = 2
FILES_WAIT_S = 15
LONGEST_META_VALUE = 2000
LONGEST_TITLE = 160
MOST_META_KEYS = 64
# A later time was given in milliseconds.
LATEST_TIME = 1e11
CORE_KEYS = {
    *("source", "event_id", "bridge", "chat_id", "user", "user_id", "ts", "message_id", "reply_to_message_id"),
    *("reply_to_text", "edited", "forwarded", "redelivered", "instruction", "digest", "truncated", "bot"),
}
CORE_PREFIXES = ("image_path", "file_path", "attachment")

_META_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_INSERT = """
    INSERT INTO events (
        seq, bridge, chat, addressed, digest_key, wanted, queued_at, attention, parts_until, files_until, part_of,
        sender, user, message_id, sent_at, bot, answer_in, title, length, has_body, has_files, meta, head
    ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""


def storable(text: str) -> str:
    """JSON can carry half a surrogate pair, which is not text that SQLite takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def clean_meta(meta: Mapping[str, object]) -> dict[str, str]:
    """Claude Code drops a whole event over one value that is not a string."""
    cleaned = {}
    for key, value in meta.items():
        valid = isinstance(key, str) and _META_KEY.fullmatch(key)
        if valid and value is not None and key.lower() not in CORE_KEYS and not key.startswith(CORE_PREFIXES):
            cleaned[key] = (value if isinstance(value, str) else json.dumps(value, default=str))[:LONGEST_META_VALUE]
            if len(cleaned) == MOST_META_KEYS:
                break
    return cleaned


def _meta(message: Message) -> str:
    meta = clean_meta(message.meta)
    for key, value in (
        ("instruction", message.instruction),
        ("reply_to_message_id", message.reply_to),
        ("reply_to_text", message.reply_to_text[:LONGEST_META_VALUE]),
        ("edited", message.edited and "true"),
        ("forwarded", message.forwarded and "true"),
        ("bot", message.bot and message.chat and "true"),
    ):
        if value:
            meta[key] = value
    return json.dumps(meta)


def store(db: Database, bridge: str, message: Message, *, wanted: int | None, watched: bool) -> int:
    """Returns the event's `seq`, which is an earlier event's if the message is a further part of it."""
    now = db.clock.now()
    text = storable(message.text)
    files_until = now + FILES_WAIT_S if any(map(wants_download, message.attachments)) else 0
    if message.part_of and (earlier := _gathering(db, bridge, message)):
        seq = _join(db, earlier, text, files_until, bool(message.attachments))
    else:
        seq = db.next_seq()
        head, tail = text[:PUSHED_CHARACTERS], text[PUSHED_CHARACTERS:]
        alert = not message.chat
        sent_at = message.sent_at if message.sent_at and 0 < message.sent_at < LATEST_TIME else now
        title = storable((message.title or head.lstrip())[:LONGEST_TITLE].partition("\n")[0]) if alert else ""
        db.write(
            _INSERT,
            *(seq, bridge, message.chat, message.session, message.digest_key if alert else "", wanted, now, watched),
            *(now + PARTS_QUIET_S if message.part_of else 0, files_until, message.part_of, message.sender),
            *(storable(message.sender_name[:200]) or message.sender, message.id, sent_at, message.bot),
            *(message.answer_in if alert else "", title, len(text), bool(tail or message.original)),
            *(bool(message.attachments), _meta(message), head),
        )
        if tail or message.original:
            db.write("INSERT INTO bodies VALUES (?, ?, ?)", seq, tail, storable(message.original))
    store_attachments(db, seq, bridge, message)
    return seq


def store_attachments(db: Database, seq: int, bridge: str, message: Message) -> None:
    for file in message.attachments:
        db.write(
            "INSERT INTO attachments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(seq, bridge, message.chat, message.id, file.file_id, file.kind, storable(file.name[:255])),
            *(storable(file.mime[:255]), file.size, wants_download(file), file.path, file.problem),
        )


def wants_download(file: Attachment) -> bool:
    return file.eager and not file.path and not file.problem


def continues_event(db: Database, bridge: str, message: Message) -> bool:
    """Whether this is a further part of an event. Only an album's first part carries the mention."""
    return bool(message.part_of and _gathering(db, bridge, message))


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _gathering(db: Database, bridge: str, message: Message) -> Row | None:
    return db.row(
        """SELECT * FROM (SELECT * FROM events WHERE chat != '' AND bridge = ? AND chat = ? ORDER BY seq DESC LIMIT 20)
           WHERE state = 'stored' AND holder IS NULL AND part_of = ? AND sender = ? AND parts_until > ? LIMIT 1""",
        *(bridge, message.chat, message.part_of, message.sender, db.clock.now()),
    )


def _join(db: Database, event: Row, text: str, files_until: float, has_files: bool) -> int:
    earlier, original = body(db, event)
    whole = "\n".join(filter(None, (earlier, text)))
    db.write(
        """UPDATE events SET head = ?, length = ?, has_body = 1, has_files = has_files OR ?, parts_until = ?,
           files_until = max(files_until, ?) WHERE seq = ?""",
        *(whole[:PUSHED_CHARACTERS], len(whole), has_files, db.clock.now() + PARTS_QUIET_S, files_until, event["seq"]),
    )
    db.write("REPLACE INTO bodies VALUES (?, ?, ?)", event["seq"], whole[PUSHED_CHARACTERS:], original)
    return int(event["seq"])
