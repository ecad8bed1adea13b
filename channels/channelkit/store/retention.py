"""Deletes old rows from the database, and gives their space back to the disk.

The hub calls `sweep` every hour, for whatever ended more than `hub.keep_days` ago. `channelkit events purge` calls
`purge`.
"""

import asyncio
import json
import math
import time
from collections.abc import Callable, Collection
from functools import partial

from channelkit.api.messages import State
from channelkit.store.events import NOT_MISSED
from channelkit.store.table import IN_LIST, DatabaseTable, seq_at

BATCH_ROWS = 2000
BATCH_PAGES = 1000
BATCH_S = 0.02
MEASURED_EVERY_BYTES = 2**20
# A platform may repeat a delivery for about a day. So some rows are kept this long, however short `keep_days` is.
SHORTEST_MEMORY_S = 86400
AGED_OUT_COUNTED_DAYS = 30


class Retention(DatabaseTable[None]):
    """The queries that span all tables. Each batch of deletions has its own commit, so that the hub stays
    responsive.
    """

    _used_bytes = 0
    _unmeasured_bytes = math.inf

    def highest_seq(self) -> int:
        tables = "events", "sessions", "replies", "outbox", "prompts", "feeds", "incidents", "costs", "tasks", "steps"
        return max(int(self._value(f"SELECT max(seq) FROM {table}") or 0) for table in tables)

    def why_full(self, most_mib: float, adding_bytes: int = 0) -> str:
        """Returns why nothing more may be stored, or an empty string if there is room.

        This is called for each new event, so it measures the database only after enough has been added.
        """
        if self._unmeasured_bytes > MEASURED_EVERY_BYTES or self._used_bytes >= most_mib * 2**20:
            pages = self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
            files = self._value("SELECT total(size) FROM attachments WHERE path != ''")
            self._used_bytes = pages * self._value("PRAGMA page_size") + files
            self._unmeasured_bytes = 0
        self._unmeasured_bytes += adding_bytes
        if self._used_bytes < most_mib * 2**20:
            return ""
        remedy = "run `channelkit events purge --state STATE`"
        return f"stored events take over {most_mib:,.0f} MiB (hub.max_disk_mib); {remedy}"

    def count_aged_out(self) -> int:
        """Returns how many events were deleted for their age, without Claude having seen them, in the last 30 days."""
        return int(self._value("SELECT total(count) FROM aged_out"))

    async def purge(
        self,
        states: Collection[State],
        cutoff: float,
        discard: Callable[[str], object],
        *,
        ages_out: bool = False,
        spares_owed: bool = False,
    ) -> int:
        """Deletes the events in these states that were queued before the cutoff, and returns how many there were.

        `discard` is called with the path of each of their files. With `ages_out`, an event must also have ended before
        the cutoff, and it is counted for `count_aged_out`. With `spares_owed`, an event stays while someone is owed a
        notice about it.
        """
        ended_before = cutoff if ages_out else math.inf
        condition = f"seq = ? AND state {IN_LIST} AND queued_at < ? AND ended_at < ?"
        if spares_owed:
            condition += " AND NOT EXISTS (SELECT 1 FROM notices WHERE subject = +events.seq AND sent_at IS NULL)"
        deleted = 0
        position = 0
        listed = json.dumps(list(states))

        def delete_some(seqs: list[int]) -> tuple[int, int]:
            # A batch is limited by time too, since one event may be a thousand times larger than another.
            count = 0
            missed = 0
            deadline = time.monotonic() + BATCH_S
            for seq in seqs:
                outcome = self._value("SELECT outcome FROM events WHERE seq = ?", seq) if ages_out else ""
                if self._write(f"DELETE FROM events WHERE {condition}", seq, listed, cutoff, ended_before):
                    count += 1
                    if ages_out and outcome not in NOT_MISSED:
                        missed += 1
                    for path in self._column("SELECT path FROM attachments WHERE seq = ? AND path != ''", seq):
                        self._commits.after_commit(partial(discard, path))
                    self._write("DELETE FROM attachments WHERE seq = ?", seq)
                if time.monotonic() > deadline:
                    break
            if missed:
                tally = "INSERT INTO aged_out VALUES (?1, ?2) ON CONFLICT (seq) DO UPDATE SET count = count + ?2"
                self._write(tally, seq_at(self._commits.clock.steady()), missed)
            return count, seq

        query = f"SELECT seq, state {IN_LIST} FROM events WHERE seq > ? AND seq < ? ORDER BY seq LIMIT {BATCH_ROWS}"
        while batch := self._run(query, [listed, position, seq_at(cutoff)])[1]:
            position = batch[-1][0]
            to_delete = [seq for seq, matches in batch if matches]
            if to_delete:
                count, position = await self._commits.commit(partial(delete_some, to_delete))
                deleted += count
            await asyncio.sleep(0)
        return deleted

    async def sweep(self, cutoff: float, audit_cutoff: float, discard: Callable[[str], object]) -> None:
        """Deletes whatever is older than the cutoff and no longer needed. An event that waits for Claude stays, however
        old.
        """
        day_ago = self._commits.clock.steady() - SHORTEST_MEMORY_S
        memory_cutoff = min(cutoff, day_ago)
        # A notice about an event is deleted with that event. An owed notice is deleted here if nobody could be told for
        # all this time.
        of_open_sessions = "SELECT 'session ' || seq FROM sessions WHERE NOT ended"  # See `subject_for_session`.
        is_forgotten = f"typeof(subject) = 'text' AND subject NOT IN ({of_open_sessions})"
        is_stale = f"due_at < ? AND (sent_at IS NULL OR {is_forgotten})"
        await self._delete_all("notices", "subject, reason, audience", is_stale, memory_cutoff)
        await self.purge(("expired", "unconfirmed"), cutoff, discard, ages_out=True, spares_owed=True)
        await self.purge(("seen", "answered"), cutoff, discard, spares_owed=True)
        for table, key, condition, before in (
            ("attachments", "id", "seq NOT IN (SELECT seq FROM events)", cutoff),
            ("replies", "seq", "NOT EXISTS (SELECT 1 FROM answers WHERE reply = replies.seq)", cutoff),
            ("feeds", "seq", "1", cutoff),
            ("steps", "seq", "1", cutoff),
            ("turn_inputs", "tag, session, turn", "1", cutoff),
            ("costs", "seq", "1", memory_cutoff),
            ("aged_out", "seq", "1", self._commits.clock.steady() - AGED_OUT_COUNTED_DAYS * 86400),
            ("dedupe", "bridge, key", "seq NOT IN (SELECT seq FROM events)", memory_cutoff),
            ("prompts", "seq", "state = 'closed'", min(audit_cutoff, day_ago)),
            ("reasons", "seq", "token NOT IN (SELECT token FROM prompts WHERE state = 'open')", day_ago),
            ("inputs", "seq", "seq NOT IN (SELECT seq FROM prompts UNION ALL SELECT seq FROM calls)", day_ago),
            # A card's row stays as long as its prompt does, since the row is what hides the card when Claude reads the
            # chat's history.
            ("outbox", "seq", "state != 'queued' AND topic NOT IN (SELECT token FROM prompts)", memory_cutoff),
        ):
            await self._delete_all(table, key, f"seq < ? AND {condition}", seq_at(before))
        # The newest incident stays, so that the next one does not get the same ID.
        is_over = "ending != '' AND ended_at < ? AND number < (SELECT max(number) FROM incidents)"
        await self._delete_all("incidents", "seq", is_over, memory_cutoff)
        is_old_news = "state != 'failing' AND max(heard_at, changed_at) < ?"
        await self._delete_all("incident_parts", "cause, key", is_old_news, memory_cutoff)
        is_unused = "drawn_at < ? AND incident NOT IN (SELECT seq FROM incidents WHERE ending = '')"
        await self._delete_all("incident_cards", "incident", is_unused, memory_cutoff)
        # A session's row says where each of its messages came from, so it stays until they have gone.
        referred_to = " UNION ".join(f"SELECT session FROM {table}" for table in ("prompts", "tasks", "changes"))
        is_unused = f"ended AND ended_at < ? AND seq NOT IN ({referred_to})"
        await self._delete_all("sessions", "seq", is_unused, memory_cutoff)

    async def _delete_all(self, table: str, key: str, condition: str, value: float) -> None:
        to_delete = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH_ROWS}"
        while await self._commits.commit(
            partial(self._write, f"DELETE FROM {table} WHERE ({key}) IN ({to_delete})", value)
        ):
            pass

    async def shrink(self) -> None:
        """Gives the file's free pages back to the disk."""
        batches = math.ceil(self._value("PRAGMA freelist_count") / BATCH_PAGES)
        for _ in range(batches):
            self._commits.run_alone(f"PRAGMA incremental_vacuum({BATCH_PAGES})")
            await asyncio.sleep(0)
        if batches:
            self._commits.empty_log()
