"""The same hub with 100,000 and with 1,000,000 stored events."""

import sqlite3
import subprocess
import time
from contextlib import closing
from statistics import median

from channelkit.store import schema
from channelkit.store.table import seq_at
from devtools.bench.instruments import BODY, median_time, requests_per_s
from devtools.bench.stage import CHANNELKIT, MIB, TOKEN, Stage, ms, report, stage

SIZES = (100_000, 1_000_000)
ROUNDS = 3


def measure() -> None:
    with stage() as small, stage() as large:
        for this, size in zip((small, large), SIZES, strict=True):
            _fill(this, size)
        rounds = [(_figures(small), _figures(large)) for _ in range(ROUNDS)]
    at_small, at_large = ([median(column) for column in zip(*side, strict=True)] for side in zip(*rounds, strict=True))
    shown = (
        ("ingest", lambda s: f"{1 / s:,.0f}/s"),
        ("`status`", ms),
        ("hub start", ms),
        ("hub memory", "{:.0f} MiB".format),
    )
    for (name, show), before, after in zip(shown, at_small, at_large, strict=True):
        figure = f"{show(before)}, then {show(after)}: {after / before:.2f}× the cost"
        report(f"At 100,000 and 1,000,000 events: {name}", figure, "≤ 1.5×", after <= 1.5 * before)


def _fill(this: Stage, size: int) -> None:
    """Copies of one real event. Half have been seen, and half wait for a session that is away."""
    this.rig.configure(hub={"max_waiting": 10 * size})
    subprocess.run([CHANNELKIT, "send", BODY, "--session", "away"], env=this.rig.env, check=True, capture_output=True)
    this.stop_hub()
    with closing(sqlite3.connect(this.rig.home / schema.FILE_NAME)) as db, db:
        copied = ", ".join(column[1] for column in db.execute("PRAGMA table_info(events)").fetchall()[2:])
        db.execute(
            f"""WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
                INSERT INTO events (seq, state, {copied})
                SELECT ? + n, iif(n % 2, 'seen', 'stored'), {copied} FROM numbers, (SELECT * FROM events LIMIT 1)""",
            (size - 1, seq_at(time.time() - 3600)),
        )


def _figures(this: Stage) -> tuple[float, float, float, float]:
    """Each is a cost: seconds for an event, for `status` and to start, and MiB."""
    command = [CHANNELKIT, "status", "--json"]
    with this.session("webhook") as session:
        session.discard_output()
        this.poster()
        status_s = median_time(lambda: subprocess.run(command, env=this.rig.env, check=True, capture_output=True), 5)
        rate = requests_per_s(this.port, TOKEN, seconds=2)
        memory = this.hub().memory_info().rss / MIB
    this.stop_hub()
    return 1 / rate, status_s, session.started_s, memory
