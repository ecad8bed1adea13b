"""Handles a private message from someone whom the gate does not admit.

Such a sender may be told a pairing code, which the user can then confirm at the machine. During `channelkit setup`,
they may instead send the one-time code that the terminal shows, to identify themselves as the user. Nothing here admits
anyone. Only a command at the machine does that.
"""

import asyncio
import hmac
import re
from collections.abc import Iterable
from functools import partial

import structlog

from channelkit.access import gate, pairing
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Bridge
from channelkit.api.errors import ChannelError
from channelkit.api.messages import Message
from channelkit.api.redaction import explain
from channelkit.notices import access as access_notices
from channelkit.notices.owing import respond
from channelkit.schedule import NEVER
from channelkit.store.store import Store

log = structlog.get_logger()


class PairingHandler:
    """Answers strangers, and confirms new pairings."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._expected: dict[str, tuple[str, asyncio.Future[Message]]] = {}
        """For each bridge that is being set up, the one-time code, and a future for the message that sends it."""

    def expect(self, bridge: str, code: str) -> None:
        """Starts to watch for a one-time code, for `channelkit setup`."""
        self._expected[bridge] = (code, asyncio.get_running_loop().create_future())

    async def claimant(self, bridge: str) -> Message:
        """Waits for the message that sends the expected code, and returns it."""
        expected = self._expected[bridge]
        try:
            return await expected[1]
        finally:
            if self._expected.get(bridge) is expected:
                del self._expected[bridge]

    def claims_code(self, handle: BridgeHandle, message: Message) -> bool:
        """Returns whether this message is the expected code. If so, it is handed to `claimant`."""
        if handle.name not in self._expected:
            return False
        code, claimed = self._expected[handle.name]
        personal = message.chat and message.sender and not (message.room or message.bot or message.forwarded)
        offered = re.sub(r"^/start\s+", "", message.text.strip().lower())
        if not personal or claimed.done() or not hmac.compare_digest(offered.encode(errors="replace"), code.encode()):
            return False
        claimed.set_result(message)
        return True

    def greet(self, handle: BridgeHandle, message: Message) -> None:
        """Tells a stranger a pairing code, if the bridge allows that. Call this inside `Store.commit`."""
        if not handle.access or not gate.may_pair(handle, message):
            return
        try:
            code = pairing.offer_code(handle.access, message.sender, message.chat, self._store.clock.now())
        except ChannelError as error:
            log.warning("pairing failed", bridge=handle.name, problem=explain(error))
            return
        if code:
            command = f"channelkit access {handle.name} pair {code}"
            text = f"Pairing required. If this bot is yours, run this in a terminal:\n\n{command}"
            respond(self._store, handle.name, message.chat, text, gate="anyone")

    def confirm_pairings(self, handles: Iterable[BridgeHandle]) -> float:
        """Tells each sender whom the user has just paired that they are in. The hub's schedule calls this."""
        for handle in handles:
            if not handle.access or handle.access.static or handle.phase != "running":
                continue
            for sender, chat in pairing.newly_paired(handle.access):
                if gate.admits(handle, sender):
                    self._store.commit_soon(partial(self._confirm, handle, sender, chat))
        return NEVER

    def _confirm(self, handle: BridgeHandle, sender: str, chat: str) -> None:
        # Only the default `direct_chat` needs this. Any other asks its platform.
        if chat and type(handle.bridge).direct_chat is Bridge.direct_chat:
            self._store.chats.note_first_chat(handle.name, chat, sender)
        access_notices.is_paired(self._store, handle.name, sender, approves=sender in gate.approvers(handle))
