"""An event as bridges and scripts see it: whether its turn is over, and with what answer."""

from dataclasses import dataclass, replace

from channelkit.api.messages import Attachment, Event
from channelkit.delivery.overview import group_of
from channelkit.delivery.waits import Kind, Waits
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store import ids
from channelkit.store.endings import EndingRow
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

# Another hook may make the turn go on after its `Stop`.
SETTLED_S = 2


@dataclass(frozen=True, slots=True)
class Outcomes:
    _store: Store
    _sessions: Sessions
    _waits: Waits

    def public(self, row: EventRow, *, whole: bool) -> Event:
        why = self._waits.why(row)
        event = self._described(row, self._store.events.public(row, whole=whole, why=str(why or "")), whole)
        if why:
            return replace(event, done=why.kind is Kind.ENDED, failure=why.reason * (why.kind is Kind.ENDED))
        digest, session = self._store.pushes.digest_of(row), self._sessions.get(row.holder)
        ending, tags = self._store.endings.of(row, digest), {row.event_id, ids.digest_id(digest or 0)}
        answer = event.replies[-1] if event.replies else ending.text if ending else ""
        if session and self._is_under_way(session, tags, ending, bool(answer)):
            return replace(event, answer=answer)
        if ending and not ending.is_missing:
            failure = ending.failure or ending.silence * (not answer)
        elif session and session.memory.has_hooks and not row.chat and (ending or row.state == "seen"):
            failure = "The turn was interrupted."
        elif ending and answer:
            failure = "The session ended before Claude finished."
        else:
            failure = "The session ended before Claude answered." * (not answer)
        return replace(event, done=True, answer=answer, failure=failure)

    def _described(self, row: EventRow, event: Event, whole: bool) -> Event:
        session, is_alert = self._sessions.get(row.holder), not row.chat
        files = self._store.attachments.of_event(row.seq) if whole and row.has_files else ()
        return replace(
            event,
            title=row.title,
            group=group_of(row) if is_alert else "",
            session=session.name if session else "",
            answer_is_shared=is_alert and bool(event.replies) and self._store.events.last_reply_is_shared(row.seq),
            original=self._store.events.body(row)[1] if whole else "",
            files=tuple(
                Attachment(kind=e.kind, name=e.name, mime=e.mime, size=e.size, path=e.path, problem=e.problem)
                for e in files
            ),
        )

    def _is_under_way(self, session: Session, tags: set[str], ending: EndingRow | None, answered: bool) -> bool:
        turn = session.turn
        if not session.memory.has_hooks:
            return not answered
        holding = [each.inputs for each in turn.endings] + [turn.inputs | turn.queued] * (turn.phase is not Phase.IDLE)
        if any(each.tag in tags for inputs in holding for each in inputs):
            return True
        if not ending or ending.failure or ending.is_missing:
            return False
        goes_on = turn.phase is not Phase.IDLE and turn.unexplained and turn.began_at < ending.at + SETTLED_S
        return goes_on or self._store.clock.steady() < ending.at + SETTLED_S
