"""The `fetch_messages` tool. History passes the same sender gate as live messages."""

from typing import NamedTuple, cast

from channelkit.access import gate
from channelkit.api.bridge import HasHistory
from channelkit.api.messages import Room
from channelkit.approvals.cards import HIDDEN_PROMPT, one_line
from channelkit.claude.addresses import Chat
from channelkit.clock import iso
from channelkit.delivery.choosing import could_reach
from channelkit.hub.wiring import Engine
from channelkit.outbound import payloads
from channelkit.sessions.session import Session
from channelkit.store.admission import store_attachments
from channelkit.store.database import time_of

MOST_MESSAGES = 100
LONGEST_MESSAGE = 4000


class _Line(NamedTuple):
    at: float
    who: str | None
    """None for the bot's own."""
    text: str
    message_id: str
    files: int

    def __str__(self) -> str:
        name = one_line(self.who or "", 60)
        who = "me" if self.who is None else f"“{name}”" if name.lower() == "me" else name
        text = " ⏎ ".join(self.text[:LONGEST_MESSAGE].splitlines()) + " […]" * (len(self.text) > LONGEST_MESSAGE)
        return f"[{iso(self.at)}] {who}: {text}  (id: {self.message_id}{f' +{self.files}att' if self.files else ''})"


async def fetch(engine: Engine, session: Session, chat: Chat, limit: int) -> str:
    whose = await gate.check_chat(engine.db, chat.handle, chat.address)
    room = whose if isinstance(whose, Room) else None
    limit = min(limit, MOST_MESSAGES)
    if chat.handle.has(HasHistory):
        lines, hidden = await _from_platform(engine, chat, room, limit)
    else:
        lines, hidden = _from_store(engine, session, chat, room, limit), 0
    note = [f"({hidden} from senders who are not allowlisted are left out)"] if hidden else []
    return "\n".join([*map(str, lines), *note]) or "(no messages)"


async def _from_platform(engine: Engine, chat: Chat, room: Room | None, limit: int) -> tuple[list[_Line], int]:
    handle, db = chat.handle, engine.db
    messages = await cast(HasHistory, handle.bridge).history(chat.address, limit)
    admitted = [
        message
        for message in messages
        if not message.sender or gate.admits(handle, message.sender, room, bot=message.bot)
    ]
    lines = []
    for message in admitted:
        known = "SELECT 1 FROM attachments WHERE bridge = ? AND chat = ? AND message_id = ?"
        if message.attachments and not db.value(known, handle.name, message.chat, message.id):
            store_attachments(db, db.next_seq(), handle.name, message)
        own = None if message.sender else engine.outbox.sent_as(handle.name, message.chat or chat.address, message.id)
        text = HIDDEN_PROMPT if own and own["kind"] == "prompt" else message.text
        who = (message.sender_name or message.sender) if message.sender else None
        lines.append(_Line(message.sent_at or 0, who, text, message.id, len(message.attachments)))
    await db.durable()
    return lines, len(messages) - len(admitted)


def _from_store(engine: Engine, session: Session, chat: Chat, room: Room | None, limit: int) -> list[_Line]:
    key = (chat.handle.name, chat.address, limit)
    received = engine.db.rows(
        """SELECT *, (SELECT count(*) FROM attachments WHERE attachments.seq = events.seq) AS files
           FROM events WHERE chat != '' AND bridge = ? AND chat = ? ORDER BY seq DESC LIMIT ?""",
        *key,
    )
    sent = engine.db.rows(
        """SELECT * FROM outbox WHERE bridge = ? AND chat = ? AND kind = 'reply' AND message_id IS NOT NULL
           ORDER BY seq DESC LIMIT ?""",
        *key,
    )
    lines = [
        _Line(time_of(event["seq"]), event["user"], event["head"], event["message_id"], event["files"])
        for event in received
        if gate.admits(chat.handle, event["sender"], room) and could_reach(engine.db, session, event)
    ]
    for row in sent:
        message = payloads.load(row["payload"])
        lines.append(_Line(time_of(row["seq"]), None, message.text, row["message_id"], bool(message.file)))
    return sorted(lines, key=lambda line: line.at)[-limit:]
