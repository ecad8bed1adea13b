"""Puts outcomes into words, and gives an outcome to each event that Claude read and that no turn will finish.

An outcome says how an event ended. Most events get theirs elsewhere: from a reply, at the end of a turn, or when they
are given up before Claude has seen them. This module covers the rest, as after Esc or the end of a session.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from channelkit.api.messages import Attachment, Event, Outcome
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.destinations import conversation_of
from channelkit.delivery.overview import group_of
from channelkit.delivery.ranking import reports_a_failure
from channelkit.delivery.waits import Waits
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store import ids
from channelkit.store.event_rows import EventRow, NoAnswer
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

# Scripts are told of an outcome only after this long, since one of the user's hooks may make the turn go on after its
# `Stop`.
SETTLED_S = 2
# Claude Code goes on without a hook that takes too long. So a hub that has been held up may find an event in the
# transcript before it gets to the hook that began the event's turn. It waits this long for that hook.
LATE_HOOK_S = 5
_API_ERRORS = {
    "rate_limit": "it hit a rate or usage limit (rate_limit)",
    "billing_error": "there is a billing problem (billing_error)",
    "authentication_failed": "it must be signed in again at the terminal (authentication_failed)",
}
_NO_ANSWERS: dict[str, str] = {
    NoAnswer.SILENT: "Claude finished without replying.",
    NoAnswer.WITHHELD: (
        "Claude finished without replying here. "
        "The same turn also dealt with other things, so its answer is shown only in the terminal."
    ),
    NoAnswer.NOT_SENT: "Claude's answer could not be sent here.",
    NoAnswer.CHANNEL_OFF: "Claude read it, but did not reply, and the channel of that session is off.",
    NoAnswer.SESSION_ENDED: "The session ended before Claude answered.",
    NoAnswer.TOO_LATE: "Claude read it long ago, and has not replied.",
}
_ANSWERED_ELSEWHERE = "Claude's answer also dealt with other things, so it is not stored with this event."


def in_words(outcome: Outcome, detail: str) -> str:
    """Returns a sentence on why an event that Claude read has no final answer, or an empty string if it has one."""
    if outcome == "failed":
        return f"Claude stopped before it finished: {_API_ERRORS.get(detail) or one_line(detail, 200)}."
    if outcome == "stopped":
        return f"Claude has stopped, as {one_line(detail, 40)} asked."
    if outcome == "interrupted":
        return "The session ended before Claude finished." if detail else "The turn was interrupted."
    if outcome == "unanswered":
        return _NO_ANSWERS.get(detail, "Claude did not answer.")
    return ""


@dataclass(frozen=True, slots=True)
class Outcomes:
    """Describes events for bridges and scripts, and ends the events that have been left without an outcome."""

    _store: Store
    _sessions: Sessions
    _waits: Waits
    _config_file: ConfigFile

    def public(self, row: EventRow, *, whole: bool) -> Event:
        """Returns the event as bridges and scripts see it. Unless `whole` is set, long content is cut."""
        why = self._waits.why(row)
        event = self._described(row, self._store.events.public(row, whole=whole, why=str(why or "")), whole)
        if not row.outcome or self._may_go_on(row):
            return replace(event, outcome=None)
        if why:
            return replace(event, done=True, failure=why.reason)
        if row.outcome == "answered" and not event.answer:
            return replace(event, done=True, failure=_ANSWERED_ELSEWHERE)
        return replace(event, done=True, failure=in_words(row.outcome, row.outcome_detail))

    def review(self) -> float:
        """Ends the events that Claude has read and that their session is no longer working on.

        The hub's schedule calls this inside `Store.commit`. It returns when it is next due.
        """
        return min(map(self._review_holder, self._store.events.holders()), default=NEVER)

    def _review_holder(self, holder: int) -> float:
        """Does the work of `review` for one session, given by its `seq`."""
        events = self._store.events
        now = self._store.clock.steady()
        session = self._sessions.get(holder)
        if session is None:
            origin = self._store.sessions.origin(holder)
            outcome: Outcome = "interrupted" if origin and origin.has_hooks else "unanswered"
            return self._end(events.in_progress(holder, math.inf), outcome, NoAnswer.SESSION_ENDED)
        turn = session.turn
        # `claude/final_answers.py` is still giving an ended turn's events their outcomes.
        if turn.endings:
            return NEVER
        if session.saved.has_hooks:
            if not session.ready:  # After a restart, the connector has yet to report the hooks that the hub missed.
                return NEVER
            if turn.phase is not Phase.IDLE:
                return self._end(events.in_progress(holder, turn.began_at, turn.tags_in_progress), "interrupted", "")
            self._end(events.in_progress(holder, now - LATE_HOOK_S), "interrupted", "")
            return (events.first_seen_at(holder) or NEVER) + LATE_HOOK_S
        # With no hooks, nothing shows that a turn has ended, so only age ends an event.
        max_age_s = self._config_file.hub.max_age_s
        self._end(events.in_progress(holder, now - max_age_s), "unanswered", NoAnswer.TOO_LATE)
        return (events.first_seen_at(holder) or NEVER) + max_age_s

    def _end(self, events: list[EventRow], outcome: Outcome, detail: str) -> float:
        """Gives one slice of events the outcome. Returns when to go on, which is at once if there may be more."""
        ends: defaultdict[tuple[Outcome, str], list[int]] = defaultdict(list)
        for event in events:
            # If Claude has replied to a person, their message counts as answered. But a script must not take an early
            # reply for the result of a turn that was interrupted.
            if event.state == "answered" and (event.chat or outcome != "interrupted"):
                ends["answered", ""].append(event.seq)
            else:
                ends[outcome, detail].append(event.seq)
        for (its_outcome, its_detail), seqs in ends.items():
            self._store.events.end(seqs, its_outcome, its_detail)
        return self._store.clock.steady() if len(events) == CHANGED_AT_ONCE else NEVER

    def _described(self, row: EventRow, event: Event, whole: bool) -> Event:
        """Adds the fields of a public event that are not in its own row."""
        session = self._sessions.get(row.holder)
        is_alert = not row.chat
        incident = self._store.incidents.get(row.incident) if row.incident else None
        files = self._store.attachments.of_event(row.seq) if whole and row.has_files else ()
        return replace(
            event,
            answer=event.replies[-1] if event.replies else "",
            title=row.title,
            group=group_of(row) if is_alert else "",
            session=session.name if session else "",
            answer_is_shared=is_alert and bool(event.replies) and self._store.events.last_reply_is_shared(row.seq),
            conversation=conversation_of(self._store, self._sessions, row),
            reports_a_failure=is_alert and reports_a_failure(row.title, event.meta),
            needs_a_person=bool(row.outcome and self._store.failed_events.get(row.seq)),
            incident=incident.incident_id if incident else "",
            original=self._store.events.body(row)[1] if whole else "",
            files=tuple(
                Attachment(kind=e.kind, name=e.name, mime=e.mime, size=e.size, path=e.path, problem=e.problem)
                for e in files
            ),
        )

    def _may_go_on(self, alert: EventRow) -> bool:
        """Returns True while a script should not yet rely on an alert's outcome, since its turn may still continue."""
        session = self._sessions.get(alert.holder)
        if alert.chat or not session or not session.saved.has_hooks or alert.outcome not in ("answered", "unanswered"):
            return False
        turn = session.turn
        settled_at = alert.ended_at + SETTLED_S
        if turn.phase is not Phase.IDLE and turn.unexplained and turn.began_at < settled_at:
            return True
        return self._store.clock.steady() < settled_at or self._awaits_its_ending(alert, session)

    def _awaits_its_ending(self, alert: EventRow, session: Session) -> bool:
        """Returns whether the turn that read the alert has ended, and the hub has yet to finish with it."""
        tags = {alert.event_id, ids.overview_id(self._store.pushes.overview_of(alert) or 0)}
        return any(each.tag in tags for ending in session.turn.endings for each in ending.inputs)
