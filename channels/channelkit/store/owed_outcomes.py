"""The `owed_outcomes` table, which has the ended events that the apps' `on_outcome` handlers have yet to get."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from channelkit.store.table import IN_LIST, DatabaseTable


class OwedOutcome(NamedTuple):
    """An event that has ended, and that the apps' `on_outcome` handlers have yet to be given."""

    seq: int
    """When it ended. If it ends again, a new row replaces this one."""
    event: int
    tries: int = 0
    """How many times the hub has begun to give it to them."""


class OwedOutcomeTable(DatabaseTable[OwedOutcome]):
    """The queries on owed outcomes."""

    name = "owed_outcomes"
    row = OwedOutcome

    def add(self, owed: OwedOutcome) -> None:
        self._insert(owed, "REPLACE")

    def oldest(self, limit: int) -> list[OwedOutcome]:
        return self._where("1 ORDER BY seq LIMIT ?", limit)

    def count_tries(self, seqs: Sequence[int], more: int) -> None:
        self._write(f"UPDATE owed_outcomes SET tries = tries + ? WHERE seq {IN_LIST}", more, json.dumps(seqs))

    def delete(self, seqs: Sequence[int]) -> None:
        self._write(f"DELETE FROM owed_outcomes WHERE seq {IN_LIST}", json.dumps(seqs))
