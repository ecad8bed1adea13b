"""Away mode, in which the turns that are typed at a session's terminal are also sent to one approver's private chat.

Such turns are otherwise private. An approver turns away mode on with `/away` or `channelkit away`. It works only if the
session's channel and hooks do, so the hub first tests them with a harmless event, which is called a probe.
"""

from dataclasses import dataclass, replace

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.messages import Message
from channelkit.config.registry import LOCAL
from channelkit.inbound.event_writer import EventWriter
from channelkit.notices import away as away_notices
from channelkit.schedule import NEVER
from channelkit.sessions.session import AwayChat, Session, Sessions
from channelkit.store.store import Store

PROBE = "channelkit is checking that this channel is on. It needs no reply and no action: carry on as you were."
PROBE_S = 8


@dataclass(frozen=True, slots=True)
class AwayMode:
    """Turns away mode on and off. Every method but the two that wait must be called inside `Store.commit`."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _event_writer: EventWriter

    def turn_on(self, session: Session, handle: BridgeHandle, chat: str, approver: str) -> None:
        """Turns away mode on. The chat is told once it is known whether the session's channel works."""
        earlier = session.saved.away
        probe = earlier.probe if earlier else ""
        if not probe and not _has_shown_all(session):
            probe = self._event_writer.store_at_once(Message(PROBE, "channelkit", meta={"event": "probe"}), session)
        away = AwayChat(handle.name, chat, approver, self._store.clock.steady(), probe)
        if earlier and earlier.chat_id != away.chat_id:
            away_notices.has_moved(self._store, session, earlier)
        away_notices.start_afresh(self._store, session)
        self._sessions.set_away(session, away)
        self._confirm(session, away)

    def turn_off(self, session: Session) -> None:
        away = session.saved.away
        if away:
            self._withdraw_probe(away)
            away_notices.is_off(self._store, session, away)
            self._sessions.set_away(session, None)

    def end_with(self, session: Session) -> None:
        """Tells the away chat that its session has ended. The mode stays on, since the last answer may still be on its
        way.
        """
        away = session.saved.away
        if away:
            self._withdraw_probe(away)
            away_notices.session_has_ended(self._store, session, away)

    def review(self) -> float:
        """Confirms away mode where that is due, and turns it off wherever its approver or its bridge has been removed.

        The hub's schedule calls this, and it returns when it is next due.
        """
        due_at = NEVER
        for session in self._sessions:
            away = session.saved.away
            handle = self._bridges.get(away.bridge) if away else None
            if not away or not handle:
                continue
            revoked = (
                handle.has_settings
                and away.approver not in gate.last_known_approvers(handle)
                and not handle.config_error()
            )
            if revoked or handle.phase == "removed":
                self.turn_off(session)
            else:
                due_at = min(due_at, self._confirm(session, away))
        return due_at

    def chat_of(self, session: Session) -> tuple[BridgeHandle, str] | None:
        """Returns the bridge and the chat that may be sent the session's private text now, or None if none may.

        If a mistake in a file is what prevents it, the chat is told so, once.
        """
        away = session.saved.away
        if not away or not session.saved.channel_on or away.bridge not in self._bridges:
            return None
        handle = self._bridges[away.bridge]
        away_notices.follow_config_error(self._store, session, away, handle.config_error())
        return (handle, away.chat) if away.approver in gate.approvers(handle) else None

    def for_terminal(self, session: Session, *, again: bool) -> str:
        """Returns a reminder that away mode is on, for the terminal. Unless `again` is set, it is returned only
        once.
        """
        away = session.saved.away
        if not away or not session.saved.channel_on or (away.shown and not again):
            return ""
        self._sessions.set_away(session, replace(away, shown=True))
        return f"Away mode is on: Claude's answers here also go to {away.chat_id}. `channelkit back` turns it off."

    async def await_probe(self, session: Session) -> None:
        """Waits until the session has shown that its channel is on, or has had its time to."""
        away = session.saved.away
        if away and not session.saved.channel_on:
            left_s = away.asked_at + PROBE_S - self._store.clock.steady()
            await self._store.committed.until(lambda: session.saved.channel_on, left_s)

    async def await_confirmation(self, session: Session) -> None:
        """Waits until the session has shown that its channel and its hooks work, or has had its time to."""
        await self._store.committed.until(lambda: not session.saved.away or _has_shown_all(session), PROBE_S)

    def _confirm(self, session: Session, away: AwayChat) -> float:
        """Tells the chat whether away mode works. If it is too early to know, this returns when to try again."""
        if not _has_shown_all(session) and self._store.clock.steady() < away.asked_at + PROBE_S:
            return away.asked_at + PROBE_S
        if session.saved.channel_on:
            away_notices.is_on(self._store, session, away)
        else:
            away_notices.channel_seems_off(self._store, session, away)
        return NEVER

    def _withdraw_probe(self, away: AwayChat) -> None:
        self._store.events.delete_unseen(away.probe, LOCAL)  # Otherwise the probe would be given to a later session.


def _has_shown_all(session: Session) -> bool:
    """Returns whether the session has shown that both its channel and its hooks work."""
    return session.saved.channel_on and session.saved.has_hooks
