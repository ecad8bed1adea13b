"""Records that Claude has read or answered an event, from the evidence that its session gives.

Claude Code never acknowledges a channel event. The evidence comes instead from hooks, from the session's transcript and
from Claude's tool calls. It names events by tag. A tag is the ID under which something was pushed to the session: that
of one event, or that of an overview, which stands for many alerts.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from channelkit.background import Background
from channelkit.counters import Counters
from channelkit.sessions.observations import HooksMissed, InputsRead, Observation, PromptBlocked, TurnInput, TurnInputs
from channelkit.sessions.session import Session, Sessions
from channelkit.store import ids
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

LOOKED_BACK = 50
"""How many of a chat's latest events are searched for the one that Claude last answered."""
MOST_ANSWERED = 10_000
"""How many of an overview's alerts are linked to its reply. The rest keep the state `seen`, and still get the outcome
`answered`.
"""


class EvidenceRecorder:
    """Moves events on to `seen` and `answered`. Every method must be called inside `Store.commit`."""

    def __init__(self, store: Store, sessions: Sessions, counters: Counters, background: Background) -> None:
        self._store = store
        self._sessions = sessions
        self._counters = counters
        self._background = background

    def pushed(self, session: Session, tags: Iterable[str]) -> list[str]:
        """Returns those of the tags that the hub really pushed to this session. Any other tag is no evidence."""
        return [tag for tag in tags if self._store.pushes.went_to(session.seq, tag)]

    def inputs(self, tags: Iterable[str]) -> TurnInputs:
        """Looks up who sent the events behind these tags, and where their answers go."""
        return frozenset(
            TurnInput(tag, each.source, each.destination, each.is_awaited)
            for tag in tags
            for each in self._store.events.origins(tag)
        )

    def observe(self, session: Session, observation: Observation) -> None:
        """Advances the session's turn, and marks as seen whatever the observation shows Claude to have read."""
        before = session.turn.alerts_in_progress
        self._mark_seen(session, {each.tag for each in self._sessions.observe(session, observation)})
        # If a turn goes on after it had seemed to end, its alerts are not finished after all.
        if session.turn.resumed:
            for tag in session.turn.alerts_in_progress - before:
                self._store.events.reopen(self._store.events.covered_by(tag)[:MOST_ANSWERED])

    def note_entered(self, session: Session, tags: Collection[str], read_at: dict[str, float] | None = None) -> None:
        """Records that these tags are in Claude's context.

        `read_at` gives the time at which Claude read each one as a prompt. Leave it out if Claude got them from a tool.
        """
        self.observe(session, InputsRead(read_at or {}, self.inputs(self._mark_seen(session, tags))))

    def note_gap(self, session: Session) -> None:
        """Records that some of the session's hooks were lost.

        A lost hook may have begun a turn. So the current turn takes on every event that Claude has read and that has no
        outcome yet.
        """
        self.observe(session, HooksMissed())
        in_progress = session.turn.tags_in_progress
        tags = set[str]()
        while rest := self._store.events.in_progress(session.seq, math.inf, in_progress | tags):
            overviews = {each.event_id: self._store.pushes.overview_of(each) for each in rest}
            tags |= {ids.overview_id(overview) if overview else event_id for event_id, overview in overviews.items()}
        self.observe(session, InputsRead({}, self.inputs(tags)))

    def note_blocked(self, session: Session, tags: Collection[str], at: float, reason: str = "") -> None:
        """Records that one of the user's own hooks kept these prompts from Claude.

        Their events are not sent again, since another session would have the same hooks.
        """
        self.observe(session, PromptBlocked(frozenset(tags), at))
        for tag in tags:
            self._store.events.give_up(self._store.events.covered_by(tag), "blocked", reason)

    def note_responsive(self, session: Session, *, channel_on: bool) -> None:
        """Records that the session reacts to what it is sent and, with `channel_on`, that its channel is known
        to work.
        """
        saved = session.saved
        self._sessions.mark_silent(session, False)
        if not saved.responsive or (channel_on and not saved.channel_on):
            saved.responsive = True
            saved.channel_on = saved.channel_on or channel_on
            self._sessions.save(session)

    def record_answer(
        self, session: Session, seqs: Sequence[int], reply: int, text: str, *, is_final_text: bool = False
    ) -> None:
        """Stores a reply as the answer to events that Claude has seen.

        `reply` is the new reply's `seq`. If the reply goes to a chat, its batch in the outbox has the same number.
        """
        self._store.events.add_reply(reply, text)
        self._store.events.mark_answered(seqs[:MOST_ANSWERED], reply, is_final_text=is_final_text)
        self._end_as_answered(session, seqs)

    def record_word_on_alerts(self, session: Session, chat_id: str) -> None:
        """Counts a reply in a chat as the answer to the alerts whose answers go to that chat.

        This applies only to a session with no hooks, where nothing else will show that Claude has finished with them.
        """
        if not session.saved.has_hooks:
            self._end_as_answered(session, self._store.events.alerts_in_progress(session.seq, chat_id))

    def record_answer_in_chat(
        self, session: Session, bridge: str, chat: str, quoted: str, reply: int, text: str
    ) -> None:
        """Stores a reply that Claude sent to a chat, and works out which of the chat's messages it answers.

        `quoted` is the ID of the message that the reply quotes, if it quotes one.
        """
        saved = session.saved
        unanswered = self._store.events.unanswered_in_chat(bridge, chat, session.seq)
        opening = {each.tag for each in session.turn.opening}
        # If a newer message is still open, the reply is to that one, and not to one whose turn failed or was stopped.
        if any(not each.outcome for each in unanswered):
            unanswered = [
                each
                for each in unanswered
                if each.outcome not in ("failed", "stopped") or (quoted and each.message_id == quoted)
            ]
        answered = [
            each.seq
            for each in unanswered
            if each.state == "seen" or each.event_id in opening or (quoted and each.message_id == quoted)
        ]
        if unanswered and not answered and not saved.has_hooks:
            # The transcript is written late, so the evidence of what this answers may be yet to come.
            if saved.transcript:
                self.record_answer(session, [], reply, text)
                self._keep_early_reply(session, bridge, chat, reply)
                return
            answered = [unanswered[0].seq]
            self.note_responsive(session, channel_on=False)
        self.note_entered(session, list(map(ids.event_id, answered)))
        if answered:
            self.record_answer(session, answered, reply, text)
            if session.is_transcript_unread and not saved.has_hooks and len(answered) < len(unanswered):
                self._keep_early_reply(session, bridge, chat, reply)
        else:  # No message was waiting, so this adds to an earlier answer.
            self._store.events.add_reply(reply, text)
            self._store.events.mark_answered(self._last_answered(session, bridge, chat), reply)

    def _keep_early_reply(self, session: Session, bridge: str, chat: str, reply: int) -> None:
        """Remembers a reply that came before the evidence of what Claude had read. `_credit_early_replies` uses it."""
        session.saved.early_replies[f"{bridge}:{chat}"] = self._store.clock.steady(), reply
        self._sessions.save(session)

    def _end_as_answered(self, session: Session, seqs: Sequence[int]) -> None:
        """Gives these events the outcome `answered`, except those that the running turn is working on.

        Those get their outcome only when the turn ends, since it may yet fail.
        """
        events = self._store.events
        in_progress = {seq for tag in session.turn.tags_in_progress for seq in events.covered_by(tag)}
        over = [seq for seq in seqs if seq not in in_progress]
        events.end(over[:CHANGED_AT_ONCE], "answered")
        self._later_in_slices(over[CHANGED_AT_ONCE:], lambda some: events.end(some, "answered"))

    def _mark_seen(self, session: Session, tags: Collection[str]) -> list[str]:
        """Marks the events behind these tags as seen. Returns the tags that had not been seen before."""
        fresh = []
        for tag in tags:
            seqs = self._store.events.covered_by(tag)
            if self._mark_slice_seen(session, seqs[:CHANGED_AT_ONCE]):
                fresh.append(tag)
                self._later_in_slices(seqs[CHANGED_AT_ONCE:], partial(self._mark_slice_seen, session))
        if session.saved.early_replies:
            self._credit_early_replies(session, fresh)
        return fresh

    def _mark_slice_seen(self, session: Session, seqs: Sequence[int]) -> bool:
        """Returns whether any of these events had not been seen before."""
        now = self._store.clock.steady()
        queued_at = self._store.events.mark_seen(seqs, session.seq, now)
        if queued_at:
            self._store.after_commit(partial(self._counters.seen_after, [now - each for each in queued_at]))
        return bool(queued_at)

    def _later_in_slices(self, seqs: Sequence[int], change: Callable[[Sequence[int]], object]) -> None:
        """Applies a change to many events in the background, a slice in each commit, so that the hub stays
        responsive.
        """

        async def slice_by_slice() -> None:
            for start in range(0, len(seqs), CHANGED_AT_ONCE):
                await self._store.commit_with_retries(partial(change, seqs[start : start + CHANGED_AT_ONCE]))

        if seqs:
            self._store.after_commit(lambda: self._background.spawn(slice_by_slice()))

    def _last_answered(self, session: Session, bridge: str, chat: str) -> list[int]:
        """Returns the latest of the chat's events that this session has answered, as a list of one or none."""
        latest = self._store.events.latest_in_chat(bridge, chat, LOOKED_BACK)
        return [each.seq for each in latest if each.state == "answered" and each.holder == session.seq][:1]

    def _credit_early_replies(self, session: Session, tags: Sequence[str]) -> None:
        """Links a reply that came early to the newly seen events that had been pushed before it."""
        seen = list(filter(None, map(self._store.events.find, tags)))
        for chat in {event.chat_id for event in seen} & session.saved.early_replies.keys():
            replied_at, reply = session.saved.early_replies.pop(chat)
            self._sessions.save(session)
            before = [each.seq for each in seen if each.chat_id == chat and 0 < (each.pushed_at or 0) <= replied_at]
            self._store.events.mark_answered(before, reply)
            self._end_as_answered(session, before)
