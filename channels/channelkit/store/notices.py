"""What people are still owed, and what they have already been told. The `notices` package decides both."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from channelkit.store.outbox import Audience
from channelkit.store.table import IN_LIST, Table

APPROVERS = "approvers"
"""As an audience: the approvers who are likeliest to be reached."""
EVERY_APPROVER = "every approver"
"""As an audience: the approvers on each bridge that people read, for news that one of those bridges may lose."""

Subject = int | str
"""An event's `seq`, or a text that says what else a notice is about."""

_OWED_IN_QUEUE = "sent_at IS NULL AND audience = ? AND reason = ? AND is_critical = ?"
_THESE = f"subject {IN_LIST} AND reason = ? AND audience = ? AND sent_at IS NULL"
_STARTS_WITH = "subject >= ?1 AND subject < ?1 || char(1114111) AND reason = ?2"


def subject_for_session(session: int) -> str:
    """What has been sent on this subject is remembered for as long as the session is open."""
    return f"session {session}"


class NoticeRow(NamedTuple):
    """010_outcomes_and_notices.sql explains the columns."""

    subject: Subject
    reason: str
    audience: str
    due_at: float
    seq: int
    text: str
    gate: Audience
    session: int | None
    topic: str
    buttons: str


class Queue(NamedTuple):
    """The owed notices that share an audience, a reason and an urgency."""

    audience: str
    reason: str
    is_critical: bool
    due_at: float
    """When the first of them is due."""


class Notices(Table[NoticeRow]):
    """A write's key is the time at which a notice has become due. A subject, reason and audience are owed only once."""

    name, row = "notices", NoticeRow

    def add(self, notice: NoticeRow) -> None:
        self._insert(notice, "INSERT OR IGNORE", key=notice.due_at)

    def owe(self, subjects: Sequence[Subject], reason: str, audience: str, due_at: float, *, is_critical: bool) -> None:
        """Add notices that are put into words only when they are due. One that is owed already may come sooner."""
        self._write(
            """INSERT INTO notices (subject, reason, audience, due_at, is_critical)
               SELECT value, ?, ?, ?, ? FROM json_each(?) WHERE true
               ON CONFLICT DO UPDATE SET due_at = excluded.due_at WHERE sent_at IS NULL AND excluded.due_at < due_at""",
            *(reason, audience, due_at, is_critical, json.dumps(subjects)),
            key=due_at,
        )

    def queues(self) -> list[Queue]:
        """This costs one seek for each queue, however long it is."""
        queues: list[Queue] = []
        query = """SELECT audience, reason, is_critical, due_at FROM notices INDEXED BY notices_owed
                   WHERE sent_at IS NULL AND (audience, reason, is_critical) >= (?, ?, ?)
                   ORDER BY audience, reason, is_critical, due_at LIMIT 1"""
        start: tuple[str, str, int] = "", "", 0
        while found := self._query(Queue, query, *start):
            queues += found
            start = found[0].audience, found[0].reason, found[0].is_critical + 1
        return queues

    def first_in(self, queue: Queue, limit: int) -> list[NoticeRow]:
        return self._where(f"{_OWED_IN_QUEUE} ORDER BY due_at, seq LIMIT ?", *queue[:3], limit)

    def page(
        self, queue: Queue, after: tuple[float, Subject], due_by: float, limit: int
    ) -> list[tuple[float, Subject]]:
        """The due time and the subject of the queue's next notices."""
        query = f"""SELECT due_at, subject FROM notices WHERE {_OWED_IN_QUEUE} AND (due_at, subject) > (?, ?)
                    AND due_at <= ? ORDER BY due_at, subject LIMIT ?"""
        return self._run(query, [*queue[:3], *after, due_by, limit])[1]

    def count_about(self, subject_start: str, reason: str) -> int:
        """How many subjects that start like this have a notice, whether it is owed or sent."""
        return int(
            self._value(f"SELECT count(DISTINCT subject) FROM notices WHERE {_STARTS_WITH}", subject_start, reason)
        )

    def sent_among(self, subjects: Sequence[Subject], reason: str) -> list[Subject]:
        query = f"SELECT subject FROM notices WHERE subject {IN_LIST} AND reason = ? AND sent_at IS NOT NULL"
        return self._column(query, json.dumps(subjects), reason)

    def mark_sent(self, subjects: Sequence[Subject], reason: str, audience: str) -> None:
        """The text is not kept, since the outbox has it now."""
        query = f"UPDATE notices SET sent_at = ?, text = '', buttons = '[]' WHERE {_THESE}"
        self._write(query, self._commits.clock.steady(), json.dumps(subjects), reason, audience)

    def put_off(self, subjects: Sequence[Subject], reason: str, audience: str, until: float) -> None:
        self._write(
            f"UPDATE notices SET due_at = ? WHERE {_THESE}", until, json.dumps(subjects), reason, audience, key=until
        )

    def drop(self, subjects: Sequence[Subject], reason: str, audience: str) -> None:
        self._write(f"DELETE FROM notices WHERE {_THESE}", json.dumps(subjects), reason, audience)

    def keep_newest(self, queue: Queue, count: int) -> None:
        older = f"SELECT subject FROM notices WHERE {_OWED_IN_QUEUE} ORDER BY due_at DESC, seq DESC LIMIT -1 OFFSET ?"
        self.drop(self._column(older, *queue[:3], count), queue.reason, queue.audience)

    def withdraw(self, subjects: Sequence[Subject], reasons: Collection[str]) -> None:
        """These notices are no longer owed. Those that were sent stay on record."""
        query = f"DELETE FROM notices WHERE subject {IN_LIST} AND reason {IN_LIST} AND sent_at IS NULL"
        self._write(query, json.dumps(subjects), json.dumps(list(reasons)))

    def forget(self, subjects: Sequence[Subject], reasons: Collection[str]) -> None:
        """Withdraw these notices and forget that any was sent, so that each can be owed again."""
        query = f"DELETE FROM notices WHERE subject {IN_LIST} AND reason {IN_LIST}"
        self._write(query, json.dumps(subjects), json.dumps(list(reasons)))

    def forget_about(self, subject_start: str, reason: str) -> None:
        """`forget`, for every subject that starts like this."""
        self._write(f"DELETE FROM notices WHERE {_STARTS_WITH}", subject_start, reason)

    def forget_if_sent_before(self, subject: Subject, reason: str, moment: float) -> None:
        self._write("DELETE FROM notices WHERE subject = ? AND reason = ? AND sent_at < ?", subject, reason, moment)
