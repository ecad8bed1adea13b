"""What a `chat_id` from Claude stands for, and whether its session may write there."""

from collections.abc import Iterable
from dataclasses import dataclass

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Publishes, Sends
from channelkit.api.errors import Rejected
from channelkit.config.registry import LOCAL
from channelkit.delivery.choosing import could_reach
from channelkit.sessions.session import Session
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

LOOKED_BACK = 50


@dataclass(frozen=True, slots=True)
class Chat:
    handle: BridgeHandle
    address: str

    def __str__(self) -> str:
        return f"{self.handle.name}:{self.address}"


@dataclass(frozen=True, slots=True)
class Alerts:
    """One alert, or all of an overview's, if they share a bridge, a sender and an `answer_in`. Or public messages."""

    first: EventRow
    seqs: list[int]
    tag: str = ""
    """The ID by which Claude named them."""


@dataclass(frozen=True, slots=True)
class Addresses:
    _store: Store
    _bridges: Bridges

    def resolve(self, session: Session, chat_id: str) -> Chat | Alerts:
        reached = {handle.name: handle for handle in self._bridges.with_companions(session.memory.serves)}
        bridge, colon, address = chat_id.strip().partition(":")
        if not colon or (bridge not in self._bridges):
            bridge, address = "", chat_id.strip()
        if origins := self._store.events.origins(address):
            ours = all(could_reach(self._store, session, each) for each in origins)
            if not ours or bridge not in ("", *(each.bridge for each in origins)):
                raise Rejected(f"chat_id: {chat_id} is not one of this session's events")
            first = origins[0]
            is_a_chat = first.chat and not reached[first.bridge].has(Publishes)
            return Chat(reached[first.bridge], first.chat) if is_a_chat else self._alerts(address, origins)
        if bridge == LOCAL:
            raise Rejected(f"chat_id: nobody waits for an answer to {chat_id}")
        if bridge and bridge not in reached:
            raise Rejected(f"chat_id: this session does not serve the {bridge} bridge")
        if bridge and reached[bridge].has(Publishes):
            return self._asked_in_public(session, bridge, address)
        return Chat(reached[bridge] if bridge else self._only_candidate(reached.values(), address), address)

    def resolve_chat(self, session: Session, chat_id: str) -> Chat:
        if not isinstance(chat := self.resolve(session, chat_id), Chat):
            raise Rejected(f"chat_id: {chat_id} is an alert, not a chat; only reply and inbox work on it")
        return chat

    def destination(self, event: EventRow) -> Chat | None:
        """Its own chat, or the one where the user asked for answers to an alert to go."""
        bridge, _, address = event.destination.partition(":")
        return (
            Chat(self._bridges[bridge], address)
            if (event.chat or event.answer_in) and bridge in self._bridges and not self._bridges[bridge].has(Publishes)
            else None
        )

    def _alerts(self, tag: str, origins: list[EventRow]) -> Chat | Alerts:
        """A sender reads the answer to its alerts, and so must not get one that is also about another's."""
        if len({(each.source, each.answer_in) for each in origins}) == 1:
            return Alerts(origins[0], self._store.events.covered_by(tag), tag)
        if len({each.answer_in for each in origins}) == 1 and (chat := self.destination(origins[0])):
            return chat
        raise Rejected("chat_id: this overview has several senders and no one chat; to answer one, use an event's ID")

    def _asked_in_public(self, session: Session, bridge: str, chat: str) -> Alerts:
        """Claude may answer only where it was asked."""
        ours = [
            each for each in self._store.events.latest_in_chat(bridge, chat, LOOKED_BACK) if each.holder == session.seq
        ]
        if not ours:
            raise Rejected(f"chat_id: nobody has asked this session anything in {bridge}:{chat}")
        return Alerts(ours[0], [each.seq for each in ours if each is ours[0] or each.state == "seen"], ours[0].event_id)

    def _only_candidate(self, handles: Iterable[BridgeHandle], address: str) -> BridgeHandle:
        two_way = [each for each in handles if each.has(Sends)]
        known = [each for each in two_way if self._store.chats.get(each.name, address) or _lists(each, address)]
        if len(candidates := known or two_way) != 1:
            raise Rejected("chat_id: pass the event's whole chat_id, which has the form <bridge>:<address>")
        return candidates[0]


def _lists(handle: BridgeHandle, address: str) -> bool:
    return address in handle.policy().allow_from or address in handle.policy().groups
