"""Adds a note to an open prompt when the incident that led to it has resolved, since its remedy may not be needed."""

from dataclasses import dataclass

from channelkit.approvals.approver_cards import ApproverCards
from channelkit.clock import moment
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER
from channelkit.sessions.session import Sessions
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store

MOST_ALERTS = 20
"""A prompt gets no note if more alerts than this led to it."""
LONGEST_NAME = 40


@dataclass(frozen=True, slots=True)
class IncidentNotes:
    """Keeps the note on each open prompt true. The note goes again if the incident relapses."""

    _store: Store
    _sessions: Sessions
    _approver_cards: ApproverCards

    def review(self) -> float:
        """The hub's schedule calls this inside `Store.commit`, shortly after any change."""
        for prompt in self._store.prompts.unclosed():
            if prompt.is_open and prompt.event_id and self._approver_cards.is_offered(prompt):
                self._approver_cards.show_note(prompt, self._note_for(prompt))
        return NEVER

    def _note_for(self, prompt: PromptRow) -> str:
        store = self._store
        session = self._sessions.get(prompt.session)
        tags = {prompt.event_id}
        if session and session.turn.began_at <= prompt.opened_at:
            tags |= {each.tag for each in session.turn.inputs}
        behind = [
            seq for tag in sorted(tags)[: MOST_ALERTS + 1] for seq in store.events.incidents_behind(tag, MOST_ALERTS)
        ]
        if len(behind) > MOST_ALERTS or not any(behind):
            return ""
        # If the problem has come back as a new incident, it is that one which counts.
        latest = list(map(store.incidents.latest_of, {each.cause for each in store.incidents.among(set(behind))}))
        resolved = sorted(
            (each for each in latest if each and each.ending == "resolved"), key=lambda each: each.ended_at
        )
        if not resolved:
            return ""
        last = resolved[-1]
        text = f"“{one_line(last.name, LONGEST_NAME)}” has since resolved, {moment(store.clock.wall(last.ended_at))}."
        is_all_of_it = len(resolved) == len(latest) and all(behind)
        return text if is_all_of_it else f"{text} This may be about something else."
