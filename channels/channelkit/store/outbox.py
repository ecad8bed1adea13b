"""The `outbox` table, which has the messages that are on their way to a platform, and those that have been sent.

A sent message is kept, so that it can be edited, and so that a reply to it can be traced to the session that wrote it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from channelkit.api.messages import Button, Detail, Outgoing, Prompt, Span
from channelkit.store import ids
from channelkit.store.table import DatabaseTable, seq_at, storable

SendGate = Literal["chat", "sender", "approver", "approvers_chat", "public", "anyone"]
"""The check that a message must pass at the moment when it is sent.

- `chat`: Claude may write to the chat.
- `sender`: the address is a sender who is admitted. The message goes to their direct chat.
- `approver`: the address is an approver. The message goes to their direct chat.
- `approvers_chat`: the chat is an approver's private one.
- `public`: an approver has allowed this post.
- `anyone`: there is no check, as for a pairing code.
"""
_ABOUT = "about "
_CARD_OF = "card of "
_QUEUED_IN_LANE = "state = 'queued' AND bridge = ? AND urgent = ? AND address = ?"


def topic_about(events: Sequence[int]) -> str:
    """Returns the topic for a notice that names these events."""
    return _ABOUT + " ".join(map(ids.event_id, events)) if events else ""


def topic_of_card(incident: int) -> str:
    """Returns the topic that all the cards of an incident have."""
    return f"{_CARD_OF}{incident}"


class Lane(NamedTuple):
    """A queue of messages that are sent in order. Everything but a reply is urgent, so no prompt waits behind a
    reply.
    """

    bridge: str
    urgent: bool
    address: str


@dataclass(frozen=True, slots=True)
class OutboxRow:
    """One message for a platform."""

    seq: int
    bridge: str
    urgent: bool
    address: str
    """A chat or, for the checks `sender` and `approver`, the person to whose direct chat it goes."""
    audience: SendGate
    batch: int
    """A number that all the parts of one long message share."""
    kind: str
    topic: str
    """What the message is about, by which it can be found again: a prompt's token, a turn, events or an incident."""
    session: int | None
    """The `seq` of the session that wrote it."""
    payload: str
    """The `Outgoing` message, as JSON."""
    state: Literal["queued", "sent", "failed"] = "queued"
    revision: int = 0
    """How many times the payload has been replaced."""
    not_before: float = 0
    chat: str = ""
    """The chat that it was sent to, once it has been sent."""
    message_id: str | None = None
    """The platform's ID for it. This is None until it is sent, and empty if the platform gives no ID."""
    problem: str = ""

    @property
    def lane(self) -> Lane:
        return Lane(self.bridge, self.urgent, self.address)

    @property
    def incident(self) -> int:
        """The `seq` of the incident whose card this is, or 0 if it is no such card."""
        return int(self.topic.removeprefix(_CARD_OF)) if self.topic.startswith(_CARD_OF) else 0

    @property
    def message(self) -> Outgoing:
        fields = json.loads(self.payload)
        return Outgoing(
            self.chat or self.address,
            fields.get("text", ""),
            spans=tuple(Span(**span) for span in fields.get("spans", ())),
            markup=fields.get("markup", ""),
            file=Path(fields["file"]) if "file" in fields else None,
            buttons=tuple(Button(**button) for button in fields.get("buttons", ())),
            reply_to=fields.get("reply_to", ""),
            key=f"{self.seq:x}",
            kind=fields["kind"],
            prompt=_prompt(fields["prompt"]) if "prompt" in fields else None,
            event_ids=tuple(fields.get("event_ids", ())),
            silent=fields.get("silent", False),
        )


def _prompt(fields: dict[str, Any]) -> Prompt:
    details = tuple(Detail(**each) for each in fields.pop("details", ()))
    return Prompt(**fields, details=details)


def payload_of(message: Outgoing) -> str:
    """Returns a message as the JSON to store, without its empty fields."""
    fields = {name: value for name, value in _fields(message).items() if value and name not in ("chat", "key")}
    return storable(json.dumps(fields, default=_fields, ensure_ascii=False))


def _fields(value: Any) -> Any:
    """Converts one level of a dataclass for JSON. `dataclasses.asdict` copies deeply, which would delay each
    verdict.
    """
    return str(value) if isinstance(value, Path) else {name: getattr(value, name) for name in value.__slots__}


@dataclass(frozen=True, slots=True)
class SendProblem:
    """A number of messages that could not be sent for the same reason."""

    bridge: str
    state: str
    problem: str
    count: int


class OutboxTable(DatabaseTable[OutboxRow]):
    """The queries on the outbox. Its `watchers` are given the lane in which something has been queued."""

    name = "outbox"
    row = OutboxRow

    def batch(self, batch: int) -> list[OutboxRow]:
        return self._where("batch = ? ORDER BY seq", batch)

    def on_topic(self, topic: str) -> list[OutboxRow]:
        return self._where("topic != '' AND topic = ? ORDER BY seq", topic)

    def events_named_by(self, row: OutboxRow) -> list[str]:
        """Returns the IDs of the events that a notice is about. For a card, that is the last alert sent to Claude."""
        event = self._value("SELECT sent_event FROM incidents WHERE seq = ?", row.incident) if row.incident else None
        if event:
            return [ids.event_id(event)]
        return row.topic.removeprefix(_ABOUT).split() if row.topic.startswith(_ABOUT) else []

    def sent_as(self, bridge: str, chat: str, message_id: str) -> OutboxRow | None:
        query = "bridge = ? AND chat = ? AND message_id = ? ORDER BY seq DESC"
        return self._first(query, bridge, chat, message_id) if message_id else None

    def sent_without_id(self, bridge: str, chat: str, limit: int) -> list[OutboxRow]:
        return self._where("bridge = ? AND chat = ? AND message_id = '' ORDER BY seq DESC LIMIT ?", bridge, chat, limit)

    def latest_replies(self, bridge: str, chat: str, limit: int) -> list[OutboxRow]:
        query = "bridge = ? AND chat = ? AND kind = 'reply' AND message_id IS NOT NULL ORDER BY seq DESC LIMIT ?"
        return self._where(query, bridge, chat, limit)

    def writers_in(self, bridge: str, chat: str, since: float) -> list[int]:
        """Returns the sessions from which the chat has had any message since that time."""
        query = """SELECT DISTINCT session FROM outbox INDEXED BY outbox_by_origin
                   WHERE session IS NOT NULL AND bridge = ? AND seq > ? AND ? IN (address, chat)"""
        return self._column(query, bridge, seq_at(since), chat)

    def open_choices(self, session: int) -> list[OutboxRow]:
        """Returns the session's replies that still have choice buttons."""
        has_buttons = "kind = 'reply' AND state != 'failed' AND json_extract(payload, '$.buttons') IS NOT NULL"
        return self._where(f"seq > ?1 AND session = ?1 AND {has_buttons}", session)

    def failed_replies(self, session: int, since: float) -> list[OutboxRow]:
        return self._where(
            "state = 'failed' AND seq > ? AND session = ? AND kind = 'reply' LIMIT 5", seq_at(since), session
        )

    def send_problems(self, failed_since: float) -> list[SendProblem]:
        query = """SELECT bridge, state, problem, count(*) AS count FROM outbox
                   WHERE problem != '' AND (state = 'queued' OR seq > ?) GROUP BY 1, 2, 3 ORDER BY count DESC LIMIT 5"""
        return self._query(SendProblem, query, seq_at(failed_since))

    def queued_lanes(self) -> list[Lane]:
        query = "SELECT DISTINCT bridge, urgent, address FROM outbox WHERE state = 'queued'"
        return [Lane(bridge, bool(urgent), address) for bridge, urgent, address in self._run(query, ())[1]]

    def next_in(self, lane: Lane) -> OutboxRow | None:
        return self._first(f"{_QUEUED_IN_LANE} ORDER BY seq", *lane)

    def count_queued(self) -> int:
        return int(self._value("SELECT count(*) FROM outbox WHERE state = 'queued'"))

    def count_notices(self, lane: Lane) -> int:
        return int(self._value(f"SELECT count(*) FROM outbox WHERE {_QUEUED_IN_LANE} AND kind = 'notice'", *lane))

    def add(self, row: OutboxRow) -> None:
        self._insert(row, key=row.lane)

    def revise(self, row: OutboxRow, message: Outgoing) -> None:
        """Replaces a message. If it has been sent, that queues an edit. Edits that pile up become one."""
        query = "UPDATE outbox SET payload = ?, revision = revision + 1, state = 'queued', problem = '' WHERE seq = ?"
        self._write(query, payload_of(message), row.seq, key=row.lane)

    def mark_sent(self, row: OutboxRow, chat: str, message_id: str) -> None:
        """Records that a message was sent. If it has been revised meanwhile, it stays queued, now as an edit."""
        self._write(
            """UPDATE outbox SET chat = ?, message_id = ?, problem = '', not_before = 0,
               state = iif(revision = ?, 'sent', 'queued') WHERE seq = ?""",
            *(chat, message_id, row.revision, row.seq),
        )

    def put_off(self, row: OutboxRow, problem: str, until: float) -> None:
        self._write("UPDATE outbox SET problem = ?, not_before = ? WHERE seq = ?", problem, until, row.seq)

    def mark_failed(self, row: OutboxRow, problem: str) -> None:
        self._write("UPDATE outbox SET state = 'failed', problem = ? WHERE seq = ?", problem, row.seq)

    def follow_move(self, spool: Path) -> None:
        """Corrects the paths of queued files after the state folder has been moved, so that they point into `spool`."""
        for row in self._where("state = 'queued' AND json_extract(payload, '$.file') IS NOT NULL"):
            before = row.message.file
            if before and not before.is_relative_to(spool):
                self.revise(row, replace(row.message, file=spool.joinpath(*before.parts[-2:])))

    def delete(self, row: OutboxRow) -> None:
        self._write("DELETE FROM outbox WHERE seq = ?", row.seq)

    def delete_batch(self, batch: int) -> None:
        self._write("DELETE FROM outbox WHERE batch = ?", batch)
