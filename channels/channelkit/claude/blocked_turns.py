"""Tells the chats that wait for a turn when something blocks it that no card can show.

That is a call which auto mode has denied, or a dialog that can be answered only at the terminal. This module works out
whom to tell, and `notices/turns.py` has the words. Every method must be called inside `Store.commit`.
"""

from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.approvals import layout
from channelkit.approvals.pairing import PLAN_TOOL, QUESTION_TOOL
from channelkit.claude.addresses import AddressResolver, ChatTarget
from channelkit.inbound.away_mode import AwayMode
from channelkit.notices import turns as turn_notices
from channelkit.outbound.literal import one_line
from channelkit.sessions.observations import TerminalAsks
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store

_NETWORK = "a permission, such as for a sandboxed command to reach the network"


@dataclass(frozen=True, slots=True)
class BlockedTurnReporter:
    """`hooks.py` calls one method of this for each hook that shows a blocked turn."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _addresses: AddressResolver
    _away: AwayMode

    def auto_mode_denied(self, session: Session, tool: str, tool_input: object, reason: str) -> None:
        if session.saved.channel_on and session.turn.phase is not Phase.IDLE:
            chats = self._listeners(session)
            subject = layout.subject_of(tool_input)
            turn_notices.auto_mode_denied(self._store, session, chats, tool, subject, reason)

    def server_asks(self, session: Session, server: str, question: str) -> None:
        """Reports an MCP server's question, which blocks the terminal and comes with no permission request."""
        self._terminal_asks(session, f"an answer to the MCP server {one_line(server, 60)}".rstrip(), question)

    def dialog_waits(self, session: Session, message: str) -> None:
        """Reports a dialog that Claude Code says has been left open, unless a card already shows it."""
        prompts = self._store.prompts.unclosed(session.seq)
        running = {each.tool for each in session.running}
        if any(each.blocks_a_turn for each in prompts):
            return
        unrelayed = {call.tool_name for call in self._store.calls.of_session(session.seq) if not call.token}
        tools = sorted(unrelayed | (running & {QUESTION_TOOL, PLAN_TOOL}))
        self._terminal_asks(session, f"permission to use {tools[0]}" if tools else _NETWORK, message)

    def _terminal_asks(self, session: Session, what: str, question: str) -> None:
        """Records what the terminal waits for, and has the chats told.

        The sandbox may ask its question only once the turn is over. The chats of that last turn are then told.
        """
        self._sessions.observe(session, TerminalAsks(what))
        if session.saved.channel_on:
            approvers = gate.usual_chats(self._bridges.with_companions(session.saved.serves))
            their_chats = [str(ChatTarget(*each)) for each in approvers]
            turn_notices.terminal_asks(self._store, session, self._listeners(session), their_chats, what, question)

    def _listeners(self, session: Session) -> turn_notices.Listeners:
        """Returns the chats that wait for the turn, and for each whether it may read the details of a call."""
        turn = session.turn
        if turn.is_private:
            away = self._away.chat_of(session)
            return {str(ChatTarget(*away)): True} if away else {}
        events = (event for each in turn.inputs if each.awaited for event in self._store.events.origins(each.tag))
        chats = filter(None, map(self._addresses.destination, events))
        return {str(chat): turn.has_one_audience and self._is_an_approvers(chat) for chat in chats}

    def _is_an_approvers(self, chat: ChatTarget) -> bool:
        known = self._store.chats.get(chat.handle.name, chat.address)
        return (known.owner if known else chat.address) in gate.approvers(chat.handle)
