"""The alerts whose chat is still owed an answer or a word, in groups that have the same news."""

import json
from collections.abc import Sequence

from channelkit.store.event_rows import EventRow, FollowUp, Headline
from channelkit.store.table import IN_LIST, Table

_GROUP = (
    "answer_in || char(31) || state || char(31) || ifnull(holder, 0) || char(31) || follow_up || trouble || given_up"
    " || lane"
)
_AWAITS_AN_ANSWER = f"follow_up > {FollowUp.ANNOUNCE:d} AND trouble = ''"


class FollowUps(Table[EventRow]):
    name, row = "events", EventRow

    def heads(self) -> dict[str, EventRow]:
        """The oldest of each group, by the group's key. It costs one seek a group, however large."""
        query = f"SELECT {_GROUP}, seq FROM events WHERE follow_up > 0 AND {_GROUP} > ? ORDER BY 1, 2 LIMIT 1"
        heads, key = {}, ""
        while found := self._run(query, [key])[1]:
            key, seq = found[0]
            heads[key] = self._where("seq = ?", seq)[0]
        return heads

    def headlines(self, group: str, after: int, limit: int, seen_by: float) -> list[Headline]:
        query = f"SELECT {', '.join(Headline._fields)} FROM events WHERE follow_up > 0 AND {_GROUP} = ? AND seq > ?"
        return self._query(
            Headline, f"{query} AND ifnull(seen_at, 0) <= ? ORDER BY seq LIMIT ?", group, after, seen_by, limit
        )

    def move(self, seqs: Sequence[int], like: EventRow, to: FollowUp) -> None:
        """Those that nothing has moved since they were read as `like`."""
        query = f"UPDATE events SET follow_up = ?, trouble = '' WHERE seq {IN_LIST} AND follow_up = ? AND trouble = ?"
        self._write(query, to, json.dumps(seqs), like.follow_up, like.trouble)

    def note_trouble(self, seqs: Sequence[int], chat_id: str, trouble: str, even_if_answered: bool) -> None:
        which = f"seq {IN_LIST} AND answer_in = ? AND follow_up != 0 AND (? OR state != 'answered')"
        query = f"UPDATE events SET follow_up = ?, trouble = ? WHERE {which}"
        self._write(query, FollowUp.WATCHED, trouble, json.dumps(seqs), chat_id, even_if_answered)

    def finish(self, seqs: Sequence[int]) -> None:
        query = f"UPDATE events SET follow_up = ? WHERE seq {IN_LIST} AND {_AWAITS_AN_ANSWER}"
        self._write(query, FollowUp.DONE, json.dumps(seqs))

    def finish_seen(self, session: int, chat_id: str) -> None:
        """That session has spoken in that chat since it read them."""
        query = f"UPDATE events SET follow_up = ? WHERE follow_up > 0 AND {_GROUP} BETWEEN ? AND ?"
        start = f"{chat_id}\x1fseen\x1f{session}"
        self._write(f"{query} AND {_AWAITS_AN_ANSWER}", FollowUp.DONE, f"{start}\x1f", f"{start}\x20")
