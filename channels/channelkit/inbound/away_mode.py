"""Away mode: turns typed at a session's terminal go to one approver's private chat. It works within a change."""

from dataclasses import replace

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.messages import Message
from channelkit.config.registry import LOCAL
from channelkit.inbound.admission import Admission
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Away, Session, Sessions
from channelkit.store.store import Store

PROBE = "channelkit is checking that this channel is on. It needs no reply and no action: carry on as you were."
PROBE_S = 8
_NO_HOOKS = " No hook has fired in it yet, and without hooks nothing comes. `channelkit start` sets them."


class AwayMode:
    def __init__(
        self, store: Store, bridges: Bridges, sessions: Sessions, admission: Admission, outbox: Outbox
    ) -> None:
        self._store = store
        self._bridges = bridges
        self._sessions = sessions
        self._admission = admission
        self._outbox = outbox

    def turn_on(self, session: Session, handle: BridgeHandle, chat: str, approver: str) -> None:
        """The chat is told once it is known whether the channel is on."""
        memory, earlier = session.memory, session.memory.away
        probe = earlier.probe if earlier else ""
        if not probe and not (memory.channel_on and memory.has_hooks):
            probe = self._admission.store_at_once(Message(PROBE, "channelkit", meta={"event": "probe"}), session)
        away = Away(handle.name, chat, approver, self._store.clock.steady(), probe)
        if earlier and earlier.chat_id != away.chat_id:
            self._tell(earlier, f"Away mode for the session “{session.name}” has moved to another chat.")
        self._set(session, away)
        self._confirm(session, away)

    def turn_off(self, session: Session) -> None:
        if away := session.memory.away:
            self._close(
                away, f"Away mode is off for the session “{session.name}”: its terminal turns are private again."
            )
            self._set(session, None)

    def end_with(self, session: Session) -> None:
        """Its last answer may still be on its way."""
        if away := session.memory.away:
            self._close(away, f"The session “{session.name}” has ended, so away mode is off.")

    def review(self) -> None:
        for session in self._sessions:
            if (away := session.memory.away) and (handle := self._bridges.get(away.bridge)):
                revoked = handle.bound and away.approver not in gate.last_known_approvers(handle) and not handle.doubt()
                if revoked or handle.phase == "removed":
                    self.turn_off(session)
                else:
                    self._confirm(session, away)

    def chat_of(self, session: Session) -> tuple[BridgeHandle, str] | None:
        """Where a private word may go now. If a broken file bars it, the chat is told that, once."""
        if not (away := session.memory.away) or not session.memory.channel_on or away.bridge not in self._bridges:
            return None
        doubt = (handle := self._bridges[away.bridge]).doubt()
        if bool(doubt) != away.knows_of_doubt:
            self._set(session, replace(away, knows_of_doubt=bool(doubt)))
            if doubt:
                self._tell(away, f"Nothing from the terminal comes here until this is put right: {doubt}.")
        return (handle, away.chat) if away.approver in gate.approvers(handle) else None

    def for_terminal(self, session: Session, *, again: bool) -> str:
        """What the terminal should show now, if anything."""
        if not (away := session.memory.away) or not session.memory.channel_on or (away.shown and not again):
            return ""
        self._set(session, replace(away, shown=True))
        return f"Away mode is on: Claude's answers here also go to {away.chat_id}. `channelkit back` turns it off."

    async def await_probe(self, session: Session) -> None:
        """Outside a change."""
        if (away := session.memory.away) and not session.memory.channel_on:
            left_s = away.asked_at + PROBE_S - self._store.clock.steady()
            await self._store.committed.until(lambda: session.memory.channel_on, left_s)

    def _confirm(self, session: Session, away: Away) -> None:
        memory, name = session.memory, f"the session “{session.name}”"
        if not (memory.channel_on and memory.has_hooks) and self._store.clock.steady() < away.asked_at + PROBE_S:
            return
        if memory.channel_on:
            said = (
                f"Away mode is on for {name}. Progress, questions and answers from its terminal come here until /back."
            )
            said += _NO_HOOKS * (not memory.has_hooks)
        else:
            said = f"The channel of {name} seems to be off: it showed no sign of a test event. "
            said += "Nothing comes here until it does. `channelkit doctor` says why."
        if said != away.said and not away.said.startswith(said):
            self._set(session, replace(away, said=said))
            self._tell(away, said)

    def _close(self, away: Away, last_words: str) -> None:
        self._store.events.delete_unseen(away.probe, LOCAL)  # Or it would go to a later session.
        self._tell(away, last_words)

    def _tell(self, away: Away, text: str) -> None:
        if handle := self._bridges.get(away.bridge):
            self._outbox.notify(handle, away.chat, text)

    def _set(self, session: Session, away: Away | None) -> None:
        if away != (before := session.memory.away):
            self._store.on_rollback(lambda: setattr(session.memory, "away", before))
            session.memory.away = away
            self._sessions.save(session)
