"""Keeps one message up to date in the chat that waits for a long turn, such as "Working: Bash ×3, Edit".

The message shows the names of the tools that Claude has called, and never their arguments.
"""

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
from channelkit.store.outbox import SendGate
from channelkit.store.store import Store

LONG_TURN_S = 15
BETWEEN_EDITS_S = 5
MOST_NAMES = 6
NO_MORE_UPDATES = "No more updates for this turn"


class Progress:
    """Sends and edits the progress messages of every session. Each method must be called inside `Store.commit`."""

    def __init__(
        self,
        store: Store,
        *,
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
        """For each session with a progress message, the turn as it was last shown, and when that was."""

    def review(self) -> float:
        """Updates every progress message that is due. The hub's schedule calls this, and it returns when it is next
        due.
        """
        now = self._store.clock.steady()
        for session, (turn, _) in list(self._followed.items()):
            if not (session.present and session.turn.is_running(now) and session.turn.began_at == turn.began_at):
                self._show(session, self._followed.pop(session)[0], NO_MORE_UPDATES)
        sessions = self._sessions if self._config_file.hub.progress else ()
        return min((self._follow(session, now) for session in sessions), default=NEVER)

    def _follow(self, session: Session, now: float) -> float:
        """Shows the session's turn if it has run for long enough. Returns when to look at it again."""
        turn = session.turn
        _, shown_at = self._followed.get(session, (None, 0))
        if not (turn.is_running(now) and session.present and session.saved.channel_on):
            return NEVER
        due_at = max(turn.began_at + LONG_TURN_S, shown_at + BETWEEN_EDITS_S)
        if due_at > now:
            return due_at
        # A turn that has called no tool but `reply` has no progress to show.
        if turn.terminal_asks or not all(name.endswith("__reply") for name in turn.tools):
            self._followed[session] = turn, now
            self._show(session, turn, "Waiting at the terminal" if turn.terminal_asks else "Working", begin=True)
        # While the turn waits for a person, nothing will change until something is stored.
        return NEVER if turn.running_until == NEVER else now + BETWEEN_EDITS_S

    def finish(self, session: Session) -> None:
        """Marks the turn's progress message as finished, if it has one."""
        if session in self._followed and self._followed[session][0].began_at == session.turn.began_at:
            del self._followed[session]
        self._show(session, session.turn, "Finished")

    def _show(self, session: Session, turn: Turn, status: str, *, begin: bool = False) -> None:
        """Edits the turn's progress messages. With `begin`, it also sends one to each waiting chat that has none."""
        topic = f"turn {session.seq} {turn.began_at}"
        shown = self._store.outbox.on_topic(topic)
        chats: dict[tuple[str, str], SendGate] = {}
        away = self._away.chat_of(session) if (shown or begin) and turn.is_private else None
        if away:
            away_handle, away_chat = away
            chats[away_handle.name, away_chat] = "approvers_chat"

        def text(bridge: str, chat: str, audience: SendGate) -> str:
            heading = label(self._store, self._sessions, session.seq, bridge, chat) + status
            tools = _tools_in_words(turn)
            may_read = audience == "approvers_chat" or not turn.is_private
            return f"{heading}: {tools}" if tools and may_read else heading

        for row in shown:
            is_no_longer_away = row.audience == "approvers_chat" and (row.bridge, row.address) not in chats
            latest = NO_MORE_UPDATES if is_no_longer_away else text(row.bridge, row.address, row.audience)
            if row.state != "failed" and row.message.text != latest:
                self._store.outbox.revise(row, replace(row.message, text=latest))
        if not begin:
            return
        for each in turn.inputs:
            event = self._store.events.find(each.tag) if each.awaited else None
            if event and event.chat:
                chats.setdefault((event.bridge, event.chat), "chat")
        for bridge, chat in chats.keys() - {(row.bridge, row.address) for row in shown}:
            handle = self._bridges.get(bridge)
            if handle and handle.has(Edits):
                message = Outgoing(chat, text(bridge, chat, chats[bridge, chat]), kind="progress", silent=True)
                self._outbox.add(handle, [message], chats[bridge, chat], session=session.seq, topic=topic)


def _tools_in_words(turn: Turn) -> str:
    """Lists the tools that the turn has called, such as "Bash ×3, Edit; denied: Write"."""
    not_run = Counter(turn.tools_not_run)
    others = _tool_names(Counter(turn.tools) - not_run)
    if not not_run:
        return others
    return f"{others or 'nothing ran'}; denied: {_tool_names(not_run)}"


def _tool_names(calls: Counter[str]) -> str:
    """Lists the tools that have the most calls."""
    names = []
    for tool, count in calls.most_common(MOST_NAMES):
        name = one_line(tool.rpartition("__")[2], 40)
        names.append(f"{name} ×{count}" if count > 1 else name)
    if len(calls) > MOST_NAMES:
        names.append("…")
    return ", ".join(names)
