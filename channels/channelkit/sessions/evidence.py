"""Turns what a session shows into the states of its events. Every method joins the caller's change."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from channelkit.counters import Counters
from channelkit.sessions.observations import Blocked, Entered, Gap, Input, Inputs, Observation
from channelkit.sessions.session import Session, Sessions
from channelkit.store import ids
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store
from channelkit.tasks import Tasks

LOOKED_BACK = 50
MOST_ANSWERED = 10_000
"""How many of an overview's alerts are linked to its reply. The rest stay `seen`, with the outcome `answered`."""


class Evidence:
    def __init__(self, store: Store, sessions: Sessions, counters: Counters, tasks: Tasks) -> None:
        self._store = store
        self._sessions = sessions
        self._counters = counters
        self._tasks = tasks

    def pushed(self, session: Session, tags: Iterable[str]) -> list[str]:
        """Those that we did push to this session. Any other is no evidence."""
        return [tag for tag in tags if self._store.pushes.went_to(session.seq, tag)]

    def inputs(self, tags: Iterable[str]) -> Inputs:
        return frozenset(
            Input(tag, each.source, each.destination, each.is_awaited)
            for tag in tags
            for each in self._store.events.origins(tag)
        )

    def observe(self, session: Session, observation: Observation) -> None:
        before = session.turn.alerts_in_hand
        self._mark_seen(session, {each.tag for each in self._sessions.observe(session, observation)})
        if session.turn.resumed:
            for tag in session.turn.alerts_in_hand - before:
                self._store.events.reopen(self._store.events.covered_by(tag)[:MOST_ANSWERED])

    def note_entered(self, session: Session, tags: Collection[str], read_at: dict[str, float] | None = None) -> None:
        """Claude has these in its context: from a tool, or as prompts that it read at the given times."""
        self.observe(session, Entered(read_at or {}, self.inputs(self._mark_seen(session, tags))))

    def note_gap(self, session: Session) -> None:
        """The lost hooks may have begun a turn for what Claude has read since, so this turn takes those events on."""
        self.observe(session, Gap())
        in_hand, tags = session.turn.tags_in_hand, set[str]()
        while rest := self._store.events.in_hand(session.seq, math.inf, in_hand | tags):
            digests = {each.event_id: self._store.pushes.digest_of(each) for each in rest}
            tags |= {ids.digest_id(digest) if digest else event_id for event_id, digest in digests.items()}
        self.observe(session, Entered({}, self.inputs(tags)))

    def note_blocked(self, session: Session, tags: Collection[str], at: float) -> None:
        """Another session would have the same hooks, so these are not sent again."""
        self.observe(session, Blocked(frozenset(tags), at))
        for tag in tags:
            self._store.events.give_up(self._store.events.covered_by(tag), "blocked")

    def note_responsive(self, session: Session, *, channel_on: bool) -> None:
        memory = session.memory
        self._sessions.mark_silent(session, False)
        if not memory.responsive or channel_on > memory.channel_on:
            memory.responsive, memory.channel_on = True, memory.channel_on or channel_on
            self._sessions.save(session)

    def record_answer(
        self, session: Session, seqs: Sequence[int], reply: int, text: str, *, is_final_text: bool = False
    ) -> None:
        """For events that have been seen. `reply` is also the batch that carries it to a chat."""
        self._store.events.add_reply(reply, text)
        self._store.events.mark_answered(seqs[:MOST_ANSWERED], reply, is_final_text=is_final_text)
        self._end_as_answered(session, seqs)

    def record_word_on_alerts(self, session: Session, chat_id: str) -> None:
        """With no hooks, a reply in the chat where some alerts' answers go is all that will show that they are done."""
        if not session.memory.has_hooks:
            self._end_as_answered(session, self._store.events.alerts_in_hand(session.seq, chat_id))

    def record_answer_in_chat(
        self, session: Session, bridge: str, chat: str, quoted: str, reply: int, text: str
    ) -> None:
        """A reply names only its chat, so which events it answers must be worked out."""
        memory, unanswered = session.memory, self._store.events.unanswered_in_chat(bridge, chat, session.seq)
        opening = {each.tag for each in session.turn.opening}
        if any(not each.outcome for each in unanswered):  # The reply is to that one, and not to what was cut short.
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
        if unanswered and not answered and not memory.has_hooks:
            if memory.transcript:  # It is written late, so the evidence may be yet to come.
                self.record_answer(session, [], reply, text)
                self._keep_early_reply(session, bridge, chat, reply)
                return
            answered = [unanswered[0].seq]
            self.note_responsive(session, channel_on=False)
        self.note_entered(session, list(map(ids.event_id, answered)))
        if answered:
            self.record_answer(session, answered, reply, text)
            if session.is_transcript_unread and not memory.has_hooks and len(answered) < len(unanswered):
                self._keep_early_reply(session, bridge, chat, reply)
        else:  # It only adds to an earlier answer, which has had its outcome.
            self._store.events.add_reply(reply, text)
            self._store.events.mark_answered(self._last_answered(session, bridge, chat), reply)

    def _keep_early_reply(self, session: Session, bridge: str, chat: str, reply: int) -> None:
        session.memory.early_replies[f"{bridge}:{chat}"] = self._store.clock.steady(), reply
        self._sessions.save(session)

    def _end_as_answered(self, session: Session, seqs: Sequence[int]) -> None:
        """An event that a turn has in hand gets its outcome only when that turn ends, since it may yet fail."""
        events = self._store.events
        in_hand = {seq for tag in session.turn.tags_in_hand for seq in events.covered_by(tag)}
        over = [seq for seq in seqs if seq not in in_hand]
        events.end(over[:CHANGED_AT_ONCE], "answered")
        self._later_in_slices(over[CHANGED_AT_ONCE:], lambda some: events.end(some, "answered"))

    def _mark_seen(self, session: Session, tags: Collection[str]) -> list[str]:
        """Returns those that had not been seen before."""
        fresh = []
        for tag in tags:
            seqs = self._store.events.covered_by(tag)
            if self._mark_slice_seen(session, seqs[:CHANGED_AT_ONCE]):
                fresh.append(tag)
                self._later_in_slices(seqs[CHANGED_AT_ONCE:], partial(self._mark_slice_seen, session))
        if session.memory.early_replies:
            self._credit_early_replies(session, fresh)
        return fresh

    def _mark_slice_seen(self, session: Session, seqs: Sequence[int]) -> bool:
        now = self._store.clock.steady()
        if queued_at := self._store.events.mark_seen(seqs, session.seq, now):
            self._store.after_commit(partial(self._counters.seen_after, [now - each for each in queued_at]))
        return bool(queued_at)

    def _later_in_slices(self, seqs: Sequence[int], change: Callable[[Sequence[int]], object]) -> None:
        """Change a large overview's events a slice to a commit, so that the hub goes on meanwhile."""

        async def slice_by_slice() -> None:
            for start in range(0, len(seqs), CHANGED_AT_ONCE):
                await self._store.insist(partial(change, seqs[start : start + CHANGED_AT_ONCE]))

        if seqs:
            self._store.after_commit(lambda: self._tasks.spawn(slice_by_slice()))

    def _last_answered(self, session: Session, bridge: str, chat: str) -> list[int]:
        latest = self._store.events.latest_in_chat(bridge, chat, LOOKED_BACK)
        return [each.seq for each in latest if each.state == "answered" and each.holder == session.seq][:1]

    def _credit_early_replies(self, session: Session, tags: Sequence[str]) -> None:
        seen = list(filter(None, map(self._store.events.find, tags)))
        for chat in {event.chat_id for event in seen} & session.memory.early_replies.keys():
            replied_at, reply = session.memory.early_replies.pop(chat)
            self._sessions.save(session)
            before = [each.seq for each in seen if each.chat_id == chat and 0 < (each.pushed_at or 0) <= replied_at]
            self._store.events.mark_answered(before, reply)
            self._end_as_answered(session, before)
