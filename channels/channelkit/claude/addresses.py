"""What a `chat_id` from Claude stands for, and whether its session may write there."""

import json
from dataclasses import dataclass

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Sends
from channelkit.api.errors import Rejected
from channelkit.config.registry import LOCAL
from channelkit.delivery.choosing import could_reach
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Session
from channelkit.store import events
from channelkit.store.database import IN_LIST, Row


@dataclass(frozen=True, slots=True)
class Chat:
    handle: BridgeHandle
    address: str

    def __str__(self) -> str:
        return f"{self.handle.name}:{self.address}"


@dataclass(frozen=True, slots=True)
class Alerts:
    """One alert, or all of a digest's. They share a bridge, a sender and an `answer_in`."""

    first: Row
    seqs: list[int]


def resolve(engine: Engine, session: Session, chat_id: str) -> Chat | Alerts:
    slots = {handle.name: handle for handle in engine.prompts.bridges_of(session)}
    bridge, colon, address = chat_id.strip().partition(":")
    if not colon or (bridge not in engine.slots):
        bridge, address = "", chat_id.strip()
    if seqs := events.covered_by(engine.db, address):
        first = engine.db.rows(f"SELECT * FROM events WHERE seq {IN_LIST} LIMIT 1", json.dumps(seqs))[0]
        if bridge not in ("", first["bridge"]) or not could_reach(engine.db, session, first):
            raise Rejected(f"chat_id: {chat_id} is not one of this session's events")
        return Chat(slots[first["bridge"]], first["chat"]) if first["chat"] else Alerts(first, seqs)
    if bridge == LOCAL:
        raise Rejected(f"chat_id: nobody waits for an answer to {chat_id}")
    if bridge and bridge not in slots:
        raise Rejected(f"chat_id: this session does not serve the {bridge} bridge")
    return Chat(slots[bridge] if bridge else _only_candidate(engine, list(slots.values()), address), address)


def _only_candidate(engine: Engine, slots: list[BridgeHandle], address: str) -> BridgeHandle:
    two_way = [handle for handle in slots if handle.has(Sends)]
    query = "SELECT 1 FROM chats WHERE bridge = ? AND chat = ?"
    known = [handle for handle in two_way if engine.db.value(query, handle.name, address) or _lists(handle, address)]
    if len(candidates := known or two_way) != 1:
        raise Rejected("chat_id: pass the event's whole chat_id, which has the form <bridge>:<address>")
    return candidates[0]


def _lists(handle: BridgeHandle, address: str) -> bool:
    return address in handle.policy().allow_from or address in handle.policy().groups


def answer_chat(engine: Engine, alert: Row) -> Chat | None:
    """Where the user asked for answers to this alert to go."""
    bridge, _, address = alert["answer_in"].partition(":")
    return Chat(engine.slots[bridge], address) if bridge in engine.slots else None
