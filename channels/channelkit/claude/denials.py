"""Tells the chats that a turn is for when auto mode denies a call, since no prompt does."""

from channelkit.access import gate
from channelkit.approvals import layout
from channelkit.approvals.literal import one_line
from channelkit.claude.addresses import Addresses, Chat
from channelkit.inbound.away_mode import AwayMode
from channelkit.masking import masked
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store

MOST_IN_A_TURN = 3
LONGEST_REASON = 300


class Denials:
    def __init__(self, store: Store, sessions: Sessions, addresses: Addresses, away: AwayMode, outbox: Outbox) -> None:
        self._store = store
        self._sessions = sessions
        self._addresses = addresses
        self._away = away
        self._outbox = outbox
        self._counts: dict[Session, tuple[float, int]] = {}
        """When each session's turn began, and its denials."""

    def tell(self, session: Session, tool: str, tool_input: object, reason: str) -> None:
        """Within a change. Only an approver, in private, reads more than the tool's name."""
        turn = session.turn
        began_at, count = self._counts.get(session, (0, 0))
        count = count + 1 if began_at == turn.began_at else 1
        self._counts = {each: kept for each, kept in self._counts.items() if each.present}
        self._counts[session] = turn.began_at, count
        if not session.memory.channel_on or turn.phase is Phase.IDLE or count > MOST_IN_A_TURN:
            return
        events = (event for each in turn.inputs if each.awaited for event in self._store.events.origins(each.tag))
        chats = {
            e: turn.has_one_audience and self._is_an_approvers(e) for e in map(self._addresses.destination, events) if e
        }
        if turn.is_the_terminals:
            chats = {Chat(*away): True} if (away := self._away.chat_of(session)) else {}
        for chat, in_full in chats.items():
            lines = [f"{self._sessions.label(session)}Auto mode denied Claude the use of {one_line(tool, 60)}."]
            if in_full:
                lines += filter(None, (layout.subject_of(tool_input), one_line(masked(reason), LONGEST_REASON)))
                lines.append("To be asked instead, start the session with --permission-mode default.")
            lines += ["Further denials in this turn are not reported."] * (count == MOST_IN_A_TURN)
            self._outbox.notify(chat.handle, chat.address, "\n".join(lines), "approvers_chat" if in_full else "chat")

    def _is_an_approvers(self, chat: Chat) -> bool:
        known = self._store.chats.get(chat.handle.name, chat.address)
        return (known.owner if known else chat.address) in gate.approvers(chat.handle)
