"""Works out what a `chat_id` in one of Claude's tool calls stands for, and whether the session may write there.

A `chat_id` is normally `<bridge>:<chat>`. An alert has no chat, so its `chat_id` is `<bridge>:<event ID>`, and an
overview of many alerts has its own ID in that place. Claude may also leave out the bridge.
"""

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
"""How many of a public chat's latest events are searched for one that this session was sent."""


@dataclass(frozen=True, slots=True)
class ChatTarget:
    """A chat that Claude can write to. As a string, it is the chat's ID."""

    handle: BridgeHandle
    address: str

    def __str__(self) -> str:
        return f"{self.handle.name}:{self.address}"


@dataclass(frozen=True, slots=True)
class AlertTarget:
    """The events that a reply answers, when that reply does not simply go to their chat.

    They are one alert, or all the alerts of an overview if those have the same sender and the same `answer_in`. They
    can also be messages in a public place, where a reply needs approval.
    """

    first: EventRow
    seqs: list[int]
    tag: str = ""
    """The ID by which Claude named them."""


@dataclass(frozen=True, slots=True)
class AddressResolver:
    """Resolves `chat_id`s. Each method raises `Rejected`, with words for Claude, if the session may not use one."""

    _store: Store
    _bridges: Bridges

    def resolve(self, session: Session, chat_id: str) -> ChatTarget | AlertTarget:
        """Returns the chat or the events that a reply with this `chat_id` is for."""
        reached = {handle.name: handle for handle in self._bridges.with_companions(session.saved.serves)}
        bridge, colon, address = chat_id.strip().partition(":")
        if not colon or (bridge not in self._bridges):
            bridge = ""
            address = chat_id.strip()
        origins = self._store.events.origins(address)
        if origins:
            ours = all(could_reach(self._store, session, each) for each in origins)
            if not ours or bridge not in ("", *(each.bridge for each in origins)):
                raise Rejected(f"chat_id: {chat_id} is not one of this session's events")
            first = origins[0]
            is_a_chat = first.chat and not reached[first.bridge].has(Publishes)
            return ChatTarget(reached[first.bridge], first.chat) if is_a_chat else self._alerts(address, origins)
        if bridge == LOCAL:
            raise Rejected(f"chat_id: nobody waits for an answer to {chat_id}")
        if bridge and bridge not in reached:
            raise Rejected(f"chat_id: this session does not serve the {bridge} bridge")
        if bridge and reached[bridge].has(Publishes):
            return self._asked_in_public(session, bridge, address)
        return ChatTarget(reached[bridge] if bridge else self._only_candidate(reached.values(), address), address)

    def resolve_chat(self, session: Session, chat_id: str) -> ChatTarget:
        """Works like `resolve`, for a tool that needs a real chat."""
        chat = self.resolve(session, chat_id)
        if not isinstance(chat, ChatTarget):
            raise Rejected(f"chat_id: {chat_id} is an alert, not a chat; only reply and inbox work on it")
        return chat

    def destination(self, event: EventRow) -> ChatTarget | None:
        """Returns the chat where an event's answer goes: its own chat, or the one that the user chose for an alert's.

        Returns None if there is no such chat, or if it is public.
        """
        bridge, _, address = event.destination.partition(":")
        has_a_chat = event.chat or event.answer_in
        if not has_a_chat or bridge not in self._bridges or self._bridges[bridge].has(Publishes):
            return None
        return ChatTarget(self._bridges[bridge], address)

    def _alerts(self, tag: str, origins: list[EventRow]) -> ChatTarget | AlertTarget:
        """Resolves the ID of an alert or an overview.

        A sender can read the answer to its alerts. So an answer that is about several senders' alerts goes only to
        their chat.
        """
        if len({(each.source, each.answer_in) for each in origins}) == 1:
            return AlertTarget(origins[0], self._store.events.covered_by(tag), tag)
        chat = self.destination(origins[0])
        if chat and len({each.answer_in for each in origins}) == 1:
            return chat
        raise Rejected("chat_id: this overview has several senders and no one chat; to answer one, use an event's ID")

    def _asked_in_public(self, session: Session, bridge: str, chat: str) -> AlertTarget:
        """Resolves a public chat. Claude may answer there only if this session was asked something there."""
        ours = [
            each for each in self._store.events.latest_in_chat(bridge, chat, LOOKED_BACK) if each.holder == session.seq
        ]
        if not ours:
            raise Rejected(f"chat_id: nobody has asked this session anything in {bridge}:{chat}")
        return AlertTarget(
            ours[0], [each.seq for each in ours if each is ours[0] or each.state == "seen"], ours[0].event_id
        )

    def _only_candidate(self, handles: Iterable[BridgeHandle], address: str) -> BridgeHandle:
        """Returns the only bridge that a `chat_id` with no bridge in front can mean."""
        two_way = [each for each in handles if each.has(Sends)]
        known = [each for each in two_way if self._store.chats.get(each.name, address) or _lists(each, address)]
        candidates = known or two_way
        if len(candidates) != 1:
            raise Rejected("chat_id: pass the event's whole chat_id, which has the form <bridge>:<address>")
        return candidates[0]


def _lists(handle: BridgeHandle, address: str) -> bool:
    """Returns whether the bridge's access.json lists this sender or group."""
    return address in handle.policy().allow_from or address in handle.policy().groups
