"""The `notices` table, which has the notices that people are still owed and those that they have been sent.

A notice is a message from channelkit itself to a person. The `notices` package decides which are owed, and sends them.
"""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from channelkit.store.outbox import SendGate
from channelkit.store.table import IN_LIST, DatabaseTable

APPROVERS = "approvers"
"""This audience means the approvers who are likeliest to be reached."""
EVERY_APPROVER = "every approver"
"""This audience means the approvers on every bridge that people read. It is for news that one bridge may fail to
deliver.
"""
ONE_APPROVER = "the approver "
"""This, followed by a person's chat ID, is an audience that means that person for as long as they are an approver."""

Subject = int | str
"""What a notice is about: an event's `seq`, or a text that names something else."""

_OWED_IN_QUEUE = "sent_at IS NULL AND audience = ? AND reason = ? AND is_critical = ?"
_THESE = f"subject {IN_LIST} AND reason = ? AND audience = ? AND sent_at IS NULL"
_STARTS_WITH = "subject >= ?1 AND subject < ?1 || char(1114111) AND reason = ?2"


def subject_for_session(session: int) -> str:
    """Returns a subject whose sent notices are remembered for as long as the session is open."""
    return f"session {session}"


class NoticeRow(NamedTuple):
    """One notice. A subject, a reason and an audience together identify it, so the same notice is never owed twice."""

    subject: Subject
    reason: str
    audience: str
    """Who is to be told: a chat's ID, `APPROVERS`, `EVERY_APPROVER`, or `ONE_APPROVER` with a chat's ID."""
    due_at: float
    seq: int
    """Its place in the order. This and the remaining fields are empty for a notice that is worded only when it
    is due.
    """
    text: str
    gate: SendGate
    """The check that it must pass when it is sent."""
    session: int | None
    """The `seq` of the session that it is about."""
    topic: str
    buttons: str
    """Its buttons, as JSON."""
    silent: bool = False
    """True if it should arrive without a notification."""


class NoticeQueue(NamedTuple):
    """The owed notices that share an audience, a reason and an urgency."""

    audience: str
    reason: str
    is_critical: bool
    due_at: float
    """When the first of them is due."""


class NoticeTable(DatabaseTable[NoticeRow]):
    """The queries on notices. Its `watchers` are given the time at which a notice is now due."""

    name = "notices"
    row = NoticeRow

    def add(self, notice: NoticeRow) -> None:
        self._insert(notice, "INSERT OR IGNORE", key=notice.due_at)

    def owe(self, subjects: Sequence[Subject], reason: str, audience: str, due_at: float, *, is_critical: bool) -> None:
        """Adds notices that will be worded only when they are due. If one is already owed, it may become due sooner."""
        self._write(
            """INSERT INTO notices (subject, reason, audience, due_at, is_critical)
               SELECT value, ?, ?, ?, ? FROM json_each(?) WHERE true
               ON CONFLICT DO UPDATE SET due_at = excluded.due_at WHERE sent_at IS NULL AND excluded.due_at < due_at""",
            *(reason, audience, due_at, is_critical, json.dumps(subjects)),
            key=due_at,
        )

    def queues(self) -> list[NoticeQueue]:
        """Returns every queue that has an owed notice. That costs one index seek for each, however long it is."""
        queues: list[NoticeQueue] = []
        query = """SELECT audience, reason, is_critical, due_at FROM notices INDEXED BY notices_owed
                   WHERE sent_at IS NULL AND (audience, reason, is_critical) >= (?, ?, ?)
                   ORDER BY audience, reason, is_critical, due_at LIMIT 1"""
        start: tuple[str, str, int] = "", "", 0
        while found := self._query(NoticeQueue, query, *start):
            queues += found
            start = found[0].audience, found[0].reason, found[0].is_critical + 1
        return queues

    def first_in(self, queue: NoticeQueue, limit: int) -> list[NoticeRow]:
        return self._where(f"{_OWED_IN_QUEUE} ORDER BY due_at, seq LIMIT ?", *queue[:3], limit)

    def page(
        self, queue: NoticeQueue, after: tuple[float, Subject], due_by: float, limit: int
    ) -> list[tuple[float, Subject]]:
        """Returns the due time and the subject of the queue's next notices."""
        query = f"""SELECT due_at, subject FROM notices WHERE {_OWED_IN_QUEUE} AND (due_at, subject) > (?, ?)
                    AND due_at <= ? ORDER BY due_at, subject LIMIT ?"""
        return self._run(query, [*queue[:3], *after, due_by, limit])[1]

    def count_about(self, subject_start: str, reason: str) -> int:
        """Returns how many subjects that start with this text have a notice, whether it is owed or has been sent."""
        return int(
            self._value(f"SELECT count(DISTINCT subject) FROM notices WHERE {_STARTS_WITH}", subject_start, reason)
        )

    def sent_among(self, subjects: Sequence[Subject], reason: str) -> list[Subject]:
        query = f"SELECT subject FROM notices WHERE subject {IN_LIST} AND reason = ? AND sent_at IS NOT NULL"
        return self._column(query, json.dumps(subjects), reason)

    def mark_sent(self, subjects: Sequence[Subject], reason: str, audience: str) -> None:
        """Records that the outbox has accepted these notices. Their text is cleared, since the outbox has it now."""
        query = f"UPDATE notices SET sent_at = ?, text = '', buttons = '[]' WHERE {_THESE}"
        self._write(query, self._commits.clock.steady(), json.dumps(subjects), reason, audience)

    def put_off(self, subjects: Sequence[Subject], reason: str, audience: str, until: float) -> None:
        self._write(
            f"UPDATE notices SET due_at = ? WHERE {_THESE}", until, json.dumps(subjects), reason, audience, key=until
        )

    def move(self, subject: Subject, new_subject: Subject, *, is_critical: bool) -> None:
        """Makes every notice about one subject, whether it is owed or has been sent, a notice about another."""
        query = "UPDATE OR REPLACE notices SET subject = ?, is_critical = ? WHERE subject = ?"
        self._write(query, new_subject, is_critical, subject)

    def drop(self, subjects: Sequence[Subject], reason: str, audience: str) -> None:
        self._write(f"DELETE FROM notices WHERE {_THESE}", json.dumps(subjects), reason, audience)

    def keep_newest(self, queue: NoticeQueue, count: int) -> None:
        older = f"SELECT subject FROM notices WHERE {_OWED_IN_QUEUE} ORDER BY due_at DESC, seq DESC LIMIT -1 OFFSET ?"
        self.drop(self._column(older, *queue[:3], count), queue.reason, queue.audience)

    def withdraw(self, subjects: Sequence[Subject], reasons: Collection[str]) -> None:
        """Deletes these notices if they are still owed. Those that have been sent stay on record."""
        query = f"DELETE FROM notices WHERE subject {IN_LIST} AND reason {IN_LIST} AND sent_at IS NULL"
        self._write(query, json.dumps(subjects), json.dumps(list(reasons)))

    def forget(self, subjects: Sequence[Subject], reasons: Collection[str]) -> None:
        """Deletes these notices even if they have been sent, so that each can be owed again."""
        query = f"DELETE FROM notices WHERE subject {IN_LIST} AND reason {IN_LIST}"
        self._write(query, json.dumps(subjects), json.dumps(list(reasons)))

    def forget_about(self, subject_start: str, reason: str) -> None:
        """Works like `forget`, for every subject that starts with this text."""
        self._write(f"DELETE FROM notices WHERE {_STARTS_WITH}", subject_start, reason)

    def forget_if_sent_before(self, subject: Subject, reason: str, moment: float) -> None:
        self._write("DELETE FROM notices WHERE subject = ? AND reason = ? AND sent_at < ?", subject, reason, moment)
