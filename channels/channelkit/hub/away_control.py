"""Carries out the commands `channelkit away` and `channelkit back` in the hub.

In away mode, the turns that are typed at a session's terminal are also sent to an approver's private chat. This module
picks the session and the chat from the command's options. `inbound/away_mode.py` does the rest.
"""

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
    """Each public method answers one command, or raises `Rejected` with words for the user."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _away: AwayMode

    async def away(self, session: str, folder: str, to: str) -> dict[str, Any]:
        """Turns away mode on. With no session named, it takes the one in the folder where the command was run, or the
        only one.
        """
        named = self._named(session)
        candidates = [each for each in named if each.saved.cwd == folder] or named
        if len(candidates) > 1:
            raise Rejected(f"name a session with --session: {', '.join(each.name for each in candidates)}")
        found = candidates[0]
        handle, chat = self._given(found, to) if to else self._usual(found)
        saved = found.saved
        if not saved.listens:
            raise Rejected(f"the session {found.name} was started without its channel; see `channelkit doctor`")
        whose = await gate.check_chat(self._store, handle, chat)
        barred = gate.refusal(handle, str(whose), f"{to} is not an approver's private chat")
        if barred:
            raise Rejected(barred)
        await self._store.commit(lambda: self._away.turn_on(found, handle, chat, str(whose)))
        await self._away.await_confirmation(found)
        chat_id = saved.away.chat_id if saved.away else None
        return {"session": saved.name, "to": chat_id, "on": saved.channel_on, "hooks": saved.has_hooks}

    async def back(self, session: str) -> dict[str, Any]:
        """Turns away mode off for the named session, or for all."""
        found = [each for each in (self._named(session) if session else self._sessions) if each.saved.away]
        await self._store.commit(lambda: list(map(self._away.turn_off, found)))
        return {"sessions": [each.name for each in found]}

    def _named(self, name: str) -> list[Session]:
        found = [each for each in self._sessions if each.present and name in ("", each.name)]
        if not found:
            raise Rejected(f"no session is named {name}" if name else "no session is connected")
        return found

    def _given(self, session: Session, to: str) -> tuple[BridgeHandle, str]:
        """Returns the chat that `--to` names."""
        try:
            bridge, chat = split_chat_id(to)
        except ValueError:
            raise Rejected("--to takes BRIDGE:CHAT, such as telegram:111") from None
        handle = self._bridges.get(bridge)
        if not handle or handle not in self._bridges.with_companions(session.saved.serves):
            raise Rejected(
                f"the session {session.name} does not serve {bridge}; start it with `channelkit start {bridge}`"
            )
        return handle, chat

    def _usual(self, session: Session) -> tuple[BridgeHandle, str]:
        """Returns the chat of the session's approver, if it has exactly one."""
        chats = gate.usual_chats(self._bridges.with_companions(session.saved.serves))
        if not chats:
            raise Rejected(f"the session {session.name} has no approver; add one with `channelkit setup telegram`")
        if len(chats) > 1:
            raise Rejected(f"name a chat with --to: {', '.join(f'{handle.name}:{chat}' for handle, chat in chats)}")
        return chats[0]
