"""The feeds of bridges that are their own platform."""

import json
from typing import Any

from channelkit.store.table import LAST_SEQ, Table

PAGE_BYTES = 1024 * 1024


class Feeds(Table[None]):
    def append(self, seq: int, bridge: str, feed: str, key: str, entry: dict[str, Any]) -> int:
        """Returns the entry's `seq`, which is the earlier one's if the key is a repeat."""
        query = "SELECT seq FROM feeds WHERE key != '' AND bridge = ? AND feed = ? AND key = ?"
        if earlier := self._value(query, bridge, feed, key):
            return int(earlier)
        self._write("INSERT INTO feeds VALUES (?, ?, ?, ?, ?)", seq, bridge, feed, key, json.dumps(entry))
        return seq

    def read(
        self, bridge: str, feed: str, after: int | None, before: int | None, limit: int
    ) -> list[tuple[int, dict[str, Any]]]:
        """The page ends early rather than pass `PAGE_BYTES`, but is empty only if there is nothing more."""
        # A client may send any number, and SQLite takes 64 bits.
        bounds = (min(max(number, 0), LAST_SEQ) for number in (after or 0, before or LAST_SEQ))
        query = f"""SELECT seq FROM feeds WHERE bridge = ? AND feed = ? AND seq > ? AND seq < ?
                    ORDER BY seq {"DESC" if after is None else "ASC"} LIMIT ?"""
        page: dict[int, dict[str, Any]] = {}
        size = 0
        for seq in self._column(query, bridge, feed, *bounds, limit):
            entry = self._value("SELECT entry FROM feeds WHERE seq = ?", seq)
            if (size := size + len(entry)) > PAGE_BYTES and page:
                break
            page[seq] = json.loads(entry)
        return sorted(page.items())
