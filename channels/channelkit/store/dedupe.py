"""The keys of messages that have been dealt with."""

from channelkit.store.table import Table


class Dedupe(Table[None]):
    def seq_of(self, bridge: str, key: str) -> int | None:
        """An event's, unless the message was a verdict or a command."""
        seq: int | None = self._value("SELECT seq FROM dedupe WHERE bridge = ? AND key = ?", bridge, key)
        return seq

    def add(self, bridge: str, key: str, seq: int) -> None:
        self._write("INSERT OR IGNORE INTO dedupe VALUES (?, ?, ?)", bridge, key, seq)
