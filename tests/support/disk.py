"""Faults of the database, made from outside the hub."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from itertools import islice

PAGE_BYTES = 4096


@asynccontextmanager
async def failing_commits(rig, write):
    """Meanwhile a write such as `INSERT ON pushes` succeeds and its COMMIT fails, as on a full disk."""

    async def run(script):
        # On the hub's own loop, so that the hub never meets this connection's lock.
        while True:
            with closing(sqlite3.connect(rig.home / "channelkit.db", timeout=0)) as connection:
                try:
                    return connection.executescript(f"BEGIN IMMEDIATE; {script}; COMMIT")
                except sqlite3.OperationalError as error:
                    assert "locked" in str(error)
            await asyncio.sleep(0.001)

    await run(f"""CREATE TABLE trap (seq REFERENCES events DEFERRABLE INITIALLY DEFERRED);
                  CREATE TRIGGER spring AFTER {write} BEGIN INSERT INTO trap VALUES (-1); END""")
    yield
    await run("DROP TRIGGER spring; DROP TABLE trap")


def zero_page(path, number):
    with open(path, "r+b") as file:
        file.seek((number - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def leaves_of(path, table):
    """Each leaf page's number, with the `seq` of its rows."""
    with closing(sqlite3.connect(path)) as connection:
        seqs = iter([seq for (seq,) in connection.execute(f"SELECT seq FROM {table} ORDER BY seq")])
        leaves = "SELECT pageno, ncell FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY path"
        return [(page, list(islice(seqs, count))) for page, count in connection.execute(leaves, [table])]
