"""The `costs` table, which has what each of a worker's turns cost. The summary adds them up."""

from channelkit.store.table import DatabaseTable, seq_at


class CostTable(DatabaseTable[None]):
    """The queries on costs."""

    def add(self, seq: int, project: str, usd: float) -> None:
        self._write("INSERT INTO costs VALUES (?, ?, ?)", seq, project, usd)

    def total_since(self, since: float) -> float:
        return float(self._value("SELECT total(usd) FROM costs WHERE seq >= ?", seq_at(since)))
