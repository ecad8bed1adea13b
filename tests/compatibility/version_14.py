"""Writes a version-14 database with a row in every table: `python -m tests.compatibility.version_14 PATH`.

It uses no code of the product, and must never change: it stands for what users of 0.3 have on disk.

The rows are in `version_14.jsonl`, one to a line. They were dumped from a running 0.3 hub, which had these:

- Seven incidents: i1 is no longer reported, i2 (a red build), i3 and i7 are open, i4 is acknowledged, i5 is muted and
  i6 is resolved. i3 has one part that fails, and one that has recovered.
- The task t1, which has fixed i2. Its review is undecided.
- The session `ops`, which has ended, and four alerts that wait for it. An app's filter has yet to pass the last.
- The session `docs`, which has failed one turn, and waits for a verdict in the next. A message waits behind that.
- A page with a used link, a browser that has signed out, and another that gets notifications.

Three rows were added to the dump, since a hub has them only for a moment or after weeks: the notice "An owed notice",
the outbox's "A queued notice", and the row of `aged_out`. Files, such as the task's copy, are not part of the database.
"""

import hmac
import json
import re
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

MIGRATIONS = sorted((Path(__file__).parents[2] / "channels/channelkit/store/migrations").glob("*.sql"))[:14]
ROWS = Path(__file__).with_suffix(".jsonl")
DUMPED_AT = 1798973263
PAGE_TOKEN = "a-token-for-the-tests-only"
REVIEW_ID = "ixghv"

# A time is in seconds. A `seq` is a time in microseconds, and an ID holds a `seq` in hexadecimal. The times from 2026
# are the monitor's own, and do not match, since its next alert must be able to repeat them.
_TIME_OR_SEQ = re.compile(r"(?<![\w.])(1(?:79|80)\d{7})(\d{6})?\b")
_ID = re.compile(r"\b(e?)(664[0-9a-f]{10})\b")


def write(path, page_port=8787, subscription=None):
    """Writes the database as if its hub had just been killed, and returns the rows of each table.

    A browser's subscription holds only at the port where it signed in, so give the page's port. `subscription`
    replaces its `endpoint`, `p256dh` and `auth`.
    """
    text = _moved_in_time(ROWS.read_text(encoding="utf-8"), int(time.time()) - DUMPED_AT)
    tables = {}
    for line in text.replace("$FOLDER", str(Path(path).absolute().with_name("gone"))).splitlines():
        table, row = json.loads(line)
        tables.setdefault(table, []).append(row)
    _fit_to_page(tables["notes"], page_port, subscription or {})
    with closing(sqlite3.connect(path)) as db, db:
        scripts = ";\n".join(each.read_text() for each in MIGRATIONS)
        db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; {scripts}; PRAGMA user_version = 14")
        for table, rows in tables.items():
            for row in rows:
                # Triggers have filled the tables of counts by the time that their own rows come.
                statement = f"INSERT OR REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
                db.execute(statement, [*row.values()])
    return tables


def _moved_in_time(text, seconds):
    """Moves each time, `seq` and ID, also within JSON columns. Otherwise a hub would expire the rows as too old."""
    text = _TIME_OR_SEQ.sub(lambda found: f"{int(found[1]) + seconds}{found[2] or ''}", text)
    return _ID.sub(lambda found: f"{found[1]}{int(found[2], 16) + seconds * 10**6:x}", text)


def _fit_to_page(notes, port, subscription):
    """Ties the subscription to the page's port, and adds the key for Web Push, which is kept out of the dump."""
    keys = hmac.new(PAGE_TOKEN.encode(), f"keys 127.0.0.1 {port}".encode(), "sha256").hexdigest()
    sign_ins = hmac.new(keys.encode(), b"generation", "sha256").hexdigest()[:16]
    [note] = [each for each in notes if each["key"] == "push_subscriptions"]
    [(browser, saved)] = json.loads(note["value"]).items()
    note["value"] = json.dumps({browser: saved | subscription | {"sign_ins": sign_ins}})
    pem = ec.derive_private_key(14, ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    notes.append({"bridge": "fakechat", "key": "push_private_key", "value": json.dumps(pem.decode())})


if __name__ == "__main__":
    write(sys.argv[1])
