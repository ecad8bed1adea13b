"""Fills each new database from a copy of the first, since the migrations cost more than most tests do."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from channelkit.store import schema


def install():
    """A file that exists already is migrated as usual, and so is any file once a test has changed the migrations."""
    connect, migrations = schema.connect_for_writing, list(schema.MIGRATIONS)
    with tempfile.TemporaryDirectory() as folder:
        connect(first := Path(folder, "first.db"), len(migrations), journal="DELETE").close()
        migrated = first.read_bytes()

    def connect_for_writing(path, wanted_version, **options):
        if path.exists() or schema.MIGRATIONS[:wanted_version] != migrations:
            return connect(path, wanted_version, **options)
        connection = connect(path, 0, **options)
        with closing(sqlite3.connect(":memory:")) as source:
            source.deserialize(migrated)
            source.backup(connection)
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return connection

    schema.connect_for_writing = connect_for_writing
