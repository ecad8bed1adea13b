"""One message that follows a long turn. It shows tool names, never their arguments."""

from collections import Counter
from dataclasses import replace

from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Edits
from channelkit.api.messages import Outgoing
from channelkit.config.config_file import ConfigFile
from channelkit.inbound.away_mode import AwayMode
from channelkit.outbound.labels import label
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Turn
from channelkit.store.outbox import Audience
from channelkit.store.store import Store

LONG_TURN_S = 15
BETWEEN_EDITS_S = 5
MOST_NAMES = 6


class Progress:
    """Every method works within a change."""

    def __init__(
        self,
        store: Store,
        bridges: Bridges,
        sessions: Sessions,
        away: AwayMode,
        outbox: Outbox,
        config_file: ConfigFile,
    ) -> None:
        self._store = store
        self._bridges = bridges
        self._sessions = sessions
        self._away = away
        self._outbox = outbox
        self._config_file = config_file
        self._followed: dict[Session, tuple[Turn, float]] = {}
        """Each turn as it was last shown, and when."""

    def review(self) -> float:
        now = self._store.clock.steady()
        for session, (turn, _) in list(self._followed.items()):
            if not (session.present and session.turn.is_running(now) and session.turn.began_at == turn.began_at):
                self._show(session, self._followed.pop(session)[0], "No more news of this turn")
        sessions = self._sessions if self._config_file.hub.progress else ()
        return min((self._follow(session, now) for session in sessions), default=NEVER)

    def _follow(self, session: Session, now: float) -> float:
        """Returns when to look at the session's turn again."""
        turn, (_, shown_at) = session.turn, self._followed.get(session, (None, 0))
        if not (turn.is_running(now) and session.present and session.memory.channel_on):
            return NEVER
        due_at = max(turn.began_at + LONG_TURN_S, shown_at + BETWEEN_EDITS_S)
        if due_at > now:
            return due_at
        if turn.terminal_asks or not all(name.endswith("__reply") for name in turn.tools):
            self._followed[session] = turn, now
            self._show(session, turn, "Waiting at the terminal" if turn.terminal_asks else "Working", begin=True)
        # While it waits for a person, nothing will change until something is stored.
        return NEVER if turn.running_until == NEVER else now + BETWEEN_EDITS_S

    def finish(self, session: Session) -> None:
        if session in self._followed and self._followed[session][0].began_at == session.turn.began_at:
            del self._followed[session]
        self._show(session, session.turn, "Finished")

    def _show(self, session: Session, turn: Turn, status: str, *, begin: bool = False) -> None:
        common = Counter(turn.tools).most_common(MOST_NAMES)
        names = [one_line(name.rpartition("__")[2], 40) + f" ×{count}" * (count > 1) for name, count in common]

        def text(bridge: str, chat: str, audience: Audience) -> str:
            listed = ", ".join(names + ["…"] * (len(turn.tools) > MOST_NAMES))
            may_read = audience == "approvers_chat" or not turn.is_the_terminals
            heading = label(self._store, self._sessions, session.seq, bridge, chat) + status
            return f"{heading}: {listed}" if listed and may_read else heading

        topic = f"turn {session.seq} {turn.began_at}"
        shown = self._store.outbox.on_topic(topic)
        chats: dict[tuple[str, str], Audience] = {}
        if (shown or begin) and turn.is_the_terminals and (away := self._away.chat_of(session)):
            chats[away[0].name, away[1]] = "approvers_chat"
        for row in shown:
            has_lapsed = row.audience == "approvers_chat" and (row.bridge, row.address) not in chats
            latest = "No more news of this turn" if has_lapsed else text(row.bridge, row.address, row.audience)
            if row.state != "failed" and row.message.text != latest:
                self._store.outbox.revise(row, replace(row.message, text=latest))
        awaited = (self._store.events.find(each.tag) for each in turn.inputs if begin and each.awaited)
        for event in filter(None, awaited):
            if event.chat:
                chats.setdefault((event.bridge, event.chat), "chat")
        for bridge, chat in chats.keys() - {(row.bridge, row.address) for row in shown} if begin else ():
            if (handle := self._bridges.get(bridge)) and handle.has(Edits):
                message = Outgoing(chat, text(bridge, chat, chats[bridge, chat]), kind="progress", silent=True)
                self._outbox.add(handle, [message], chats[bridge, chat], session=session.seq, topic=topic)
