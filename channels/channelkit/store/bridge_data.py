"""Three small tables in which the hub keeps things for its bridges: dedupe keys, notes and feeds."""

import json
from typing import Any

from channelkit.store.table import LAST_SEQ, DatabaseTable

PAGE_BYTES = 1024 * 1024


class DedupeTable(DatabaseTable[None]):
    """The keys of the messages that have been dealt with, so that a repeat is recognised as a duplicate."""

    def seq_of(self, bridge: str, key: str) -> int | None:
        """Returns the `seq` stored with a key. It is an event's, unless the message was a verdict or a command."""
        seq: int | None = self._value("SELECT seq FROM dedupe WHERE bridge = ? AND key = ?", bridge, key)
        return seq

    def add(self, bridge: str, key: str, seq: int) -> None:
        self._write("INSERT OR IGNORE INTO dedupe VALUES (?, ?, ?)", bridge, key, seq)


class NoteTable(DatabaseTable[None]):
    """JSON values by key, such as a bridge's cursor. The hub keeps its own under an empty bridge name."""

    def get(self, bridge: str, key: str, default: Any) -> Any:
        saved = self._value("SELECT value FROM notes WHERE bridge = ? AND key = ?", bridge, key)
        return default if saved is None else json.loads(saved)

    def put(self, bridge: str, key: str, value: object) -> None:
        if value is None:
            self._write("DELETE FROM notes WHERE bridge = ? AND key = ?", bridge, key)
        else:
            self._write("REPLACE INTO notes VALUES (?, ?, ?)", bridge, key, json.dumps(value))


class FeedTable(DatabaseTable[None]):
    """Lists of JSON entries, for a bridge that has no platform to keep its history, such as the web page."""

    def append(self, seq: int, bridge: str, feed: str, key: str, entry: dict[str, Any]) -> int:
        """Adds an entry, and returns its `seq`. If the key has been used before, it adds nothing and returns that
        entry's.
        """
        query = "SELECT seq FROM feeds WHERE key != '' AND bridge = ? AND feed = ? AND key = ?"
        earlier = self._value(query, bridge, feed, key)
        if earlier:
            return int(earlier)
        self._write("INSERT INTO feeds VALUES (?, ?, ?, ?, ?)", seq, bridge, feed, key, json.dumps(entry))
        return seq

    def read(
        self, bridge: str, feed: str, after: int | None, before: int | None, limit: int
    ) -> list[tuple[int, dict[str, Any]]]:
        """Returns a page of entries, oldest first. It ends early so as not to pass `PAGE_BYTES`, but has at least one
        if any is left.
        """
        # A client may send any number, but SQLite takes only 64 bits.
        bounds = (min(max(number, 0), LAST_SEQ) for number in (after or 0, before or LAST_SEQ))
        query = f"""SELECT seq FROM feeds WHERE bridge = ? AND feed = ? AND seq > ? AND seq < ?
                    ORDER BY seq {"DESC" if after is None else "ASC"} LIMIT ?"""
        page: dict[int, dict[str, Any]] = {}
        size = 0
        for seq in self._column(query, bridge, feed, *bounds, limit):
            entry = self._value("SELECT entry FROM feeds WHERE seq = ?", seq)
            size += len(entry)
            if size > PAGE_BYTES and page:
                break
            page[seq] = json.loads(entry)
        return sorted(page.items())
