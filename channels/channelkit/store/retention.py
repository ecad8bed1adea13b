"""Deletes what has been dealt with for longer than `hub.keep_days`. Anything unseen stays."""

import json
from functools import partial

from channelkit.store.table import IN_LIST, Table, seq_at

BATCH_ROWS = 2000
# A platform may repeat a delivery for about a day, however short `keep_days` is.
SHORTEST_MEMORY_S = 86400


class Retention(Table[None]):
    def highest_seq(self) -> int:
        tables = ("events", "sessions", "replies", "outbox", "prompts", "feeds")
        return max(int(self._value(f"SELECT max(seq) FROM {table}") or 0) for table in tables)

    async def sweep(self, cutoff: float) -> None:
        """A batch to a commit, so that the hub goes on meanwhile."""
        commit, position = self._commits.commit, 0
        query = "SELECT seq FROM events WHERE seq > ? AND seq < ? ORDER BY seq LIMIT ?"
        while old := self._column(query, position, seq_at(cutoff), BATCH_ROWS):
            position = old[-1]
            done = f"DELETE FROM events WHERE seq {IN_LIST} AND state IN ('seen', 'answered') AND queued_at < ?"
            await commit(partial(self._write, done, json.dumps(old), cutoff))

        memory_cutoff = min(cutoff, self._commits.clock.steady() - SHORTEST_MEMORY_S)
        for table, key, condition, before in (
            ("attachments", "id", "seq NOT IN (SELECT seq FROM events)", cutoff),
            ("replies", "seq", "NOT EXISTS (SELECT 1 FROM answers WHERE reply = replies.seq)", cutoff),
            ("feeds", "seq", "1", cutoff),
            ("dedupe", "bridge, key", "seq NOT IN (SELECT seq FROM events)", memory_cutoff),
            ("prompts", "seq", "state = 'closed'", memory_cutoff),
            ("outbox", "seq", "state != 'queued' AND topic NOT IN (SELECT token FROM prompts)", memory_cutoff),
            ("sessions", "seq", "ended", memory_cutoff),
        ):
            doomed = f"SELECT {key} FROM {table} WHERE seq < ? AND {condition} LIMIT {BATCH_ROWS}"
            while await commit(
                partial(self._write, f"DELETE FROM {table} WHERE ({key}) IN ({doomed})", seq_at(before))
            ):
                pass
