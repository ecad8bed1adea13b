"""`channelkit away` and `channelkit back`, in the hub."""

from dataclasses import dataclass
from typing import Any

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.errors import Rejected
from channelkit.api.messages import split_chat_id
from channelkit.inbound.away_mode import AwayMode
from channelkit.sessions.session import Session, Sessions
from channelkit.store.store import Store


@dataclass(frozen=True, slots=True)
class AwayControl:
    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _away: AwayMode

    async def away(self, session: str, folder: str, to: str) -> dict[str, Any]:
        found = self._named(session)
        if len(found := [each for each in found if each.memory.cwd == folder] or found) > 1:
            raise Rejected(f"name a session with --session: {', '.join(each.name for each in found)}")
        handle, chat = self._given(found[0], to) if to else self._usual(found[0])
        if not found[0].memory.listens:
            raise Rejected(f"the session {found[0].name} was started without its channel; see `channelkit doctor`")
        whose = await gate.check_chat(self._store, handle, chat)
        if barred := gate.refusal(handle, str(whose), f"{to} is not an approver's private chat"):
            raise Rejected(barred)
        memory = found[0].memory
        await self._store.commit(lambda: self._away.turn_on(found[0], handle, chat, str(whose)))
        await self._away.await_confirmation(found[0])
        away = memory.away
        return {"session": memory.name, "to": away and away.chat_id, "on": memory.channel_on, "hooks": memory.has_hooks}

    async def back(self, session: str) -> dict[str, Any]:
        found = [each for each in (self._named(session) if session else self._sessions) if each.memory.away]
        await self._store.commit(lambda: list(map(self._away.turn_off, found)))
        return {"sessions": [each.name for each in found]}

    def _named(self, name: str) -> list[Session]:
        if not (found := [each for each in self._sessions if each.present and name in ("", each.name)]):
            raise Rejected(f"no session is named {name}" if name else "no session is connected")
        return found

    def _given(self, session: Session, to: str) -> tuple[BridgeHandle, str]:
        try:
            bridge, chat = split_chat_id(to)
        except ValueError:
            raise Rejected("--to takes BRIDGE:CHAT, such as telegram:111") from None
        if (handle := self._bridges.get(bridge)) not in self._bridges.with_companions(
            session.memory.serves
        ) or not handle:
            raise Rejected(
                f"the session {session.name} does not serve {bridge}; start it with `channelkit start {bridge}`"
            )
        return handle, chat

    def _usual(self, session: Session) -> tuple[BridgeHandle, str]:
        if not (chats := gate.usual_chats(self._bridges.with_companions(session.memory.serves))):
            raise Rejected(f"nobody approves for the session {session.name}; see `channelkit setup telegram`")
        if len(chats) > 1:
            raise Rejected(f"name a chat with --to: {', '.join(f'{handle.name}:{chat}' for handle, chat in chats)}")
        return chats[0]
