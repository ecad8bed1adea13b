"""The `inbox` tool: the way to any event that a push did not bring, or brought cut short."""

import json
from collections.abc import Iterator
from itertools import islice

from channelkit.api.errors import Rejected
from channelkit.approvals.cards import one_line
from channelkit.claude.arguments import Inbox
from channelkit.clock import iso
from channelkit.delivery.choosing import could_reach
from channelkit.delivery.presentation import present
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Session
from channelkit.store import events
from channelkit.store.database import IN_LIST, Row, seq_at

PAGE = 100
PREVIEW = 120
FAILED_SENDS_FOR_S = 3600


async def call(engine: Engine, session: Session, arguments: Inbox) -> str:
    wanted = arguments.event_id.strip().rpartition(":")[2]
    if not wanted:
        return _listing(engine, session, arguments.offset)
    seqs = events.covered_by(engine.db, wanted)
    first = engine.db.row("SELECT * FROM events WHERE seq = ?", seqs[0]) if seqs else None
    if not first or not could_reach(engine.db, session, first):
        raise Rejected(f"event_id: this session has no event {wanted}")
    if events.digest_seq(wanted):
        page = json.dumps(seqs[arguments.offset : arguments.offset + PAGE])
        members = engine.db.rows(f"SELECT * FROM events WHERE seq {IN_LIST} ORDER BY seq", page)
        more = _more(arguments.offset) if arguments.offset + PAGE < len(seqs) else []
        return "\n".join([f"Digest {wanted} holds {len(seqs):,} events:", *map(_line, members), *more])
    whole = _whole(engine, first)
    engine.ledger.mark_seen(session, seqs)
    await engine.db.durable()
    return whole


def _whole(engine: Engine, event: Row) -> str:
    pushed, meta = present(engine.db, event)
    meta.pop("truncated", None)
    content, original = events.body(engine.db, event)
    sections = [json.dumps(meta, ensure_ascii=False), f"Content (untrusted):\n{content or pushed}"]
    if original:
        sections.append(f"Original body (untrusted):\n{original}")
    return "\n\n".join(sections)


def _listing(engine: Engine, session: Session, offset: int) -> str:
    found = list(islice(_unseen(engine, session, offset + PAGE + 1), offset, offset + PAGE + 1))
    lines = ["Nothing is waiting or unseen."]
    if found:
        lines = ["Waiting or unseen (untrusted previews). Call inbox with an event_id to read one:"]
        lines += [*map(_line, found[:PAGE]), *(_more(offset) if len(found) > PAGE else [])]
    for handle in engine.prompts.bridges_of(session):
        if handle.problem:
            lines.append(f"The {handle.name} bridge has a problem: {handle.problem}")
    failed = engine.db.rows(
        "SELECT * FROM outbox WHERE state = 'failed' AND seq > ? AND session = ? AND kind = 'reply' LIMIT 5",
        *(seq_at(engine.clock.now() - FAILED_SENDS_FOR_S), session.seq),
    )
    lines += [f"A reply to {row['bridge']}:{row['address']} was not sent: {row['problem']}" for row in failed]
    return "\n".join(lines)


def _unseen(engine: Engine, session: Session, most: int) -> Iterator[Row]:
    working = [each.seq for each in engine.sessions if each is not session and each.present and not each.unresponsive]
    query = f"""SELECT * FROM events WHERE {events.OPEN} AND state = ? AND lane = ?
                AND NOT (state = 'pushed' AND holder {IN_LIST}) ORDER BY seq LIMIT ?"""
    for state in ("pushed", "stored", "unconfirmed", "expired"):
        for head in events.lane_heads(engine.db, state):
            if could_reach(engine.db, session, head):
                in_lane = engine.db.rows(query, state, head["lane"], json.dumps(working), most)
                yield from (event for event in in_lane if could_reach(engine.db, session, event))


def _line(event: Row) -> str:
    summary = one_line(event["title"] or event["head"] or "(attachment)", PREVIEW)
    origin = f"{events.chat_id(event)} from {one_line(event['user'], 40)}"
    return f"- {events.event_id(event['seq'])} {event['state']} {iso(event['sent_at'])} {origin}: {summary}"


def _more(offset: int) -> list[str]:
    return [f"There are more: call again with offset {offset + PAGE}."]
