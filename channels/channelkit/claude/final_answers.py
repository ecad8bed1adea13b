"""When a turn has ended, whoever waits in a chat gets its final text, or is told why not."""

import contextlib
from functools import partial

from channelkit.api.errors import ChannelError
from channelkit.approvals.literal import one_line
from channelkit.claude.addresses import Addresses, Alerts, Chat
from channelkit.claude.replies import AWAY, Answer, Replies, safe_to_send
from channelkit.inbound.away_mode import AwayMode
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.observations import Concluded
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Ending
from channelkit.store import ids
from channelkit.store.endings import EndingRow
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store
from channelkit.store.table import storable
from channelkit.tasks import Tasks

# The transcript is written late: this is how long a push may take to show that it began a later turn.
LATE_EVIDENCE_S = 1
NO_REPLY = (
    "Claude finished without replying here. The turn also dealt with other things, so its answer stays in the terminal."
)
_FAILURES = {
    "rate_limit": "it hit a rate or usage limit (rate_limit)",
    "billing_error": "there is a billing problem (billing_error)",
    "authentication_failed": "it must be signed in again at the terminal (authentication_failed)",
}


class FinalAnswers:
    def __init__(
        self,
        store: Store,
        sessions: Sessions,
        outbox: Outbox,
        addresses: Addresses,
        replies: Replies,
        away: AwayMode,
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._sessions = sessions
        self._outbox = outbox
        self._addresses = addresses
        self._replies = replies
        self._away = away
        self._tasks = tasks
        self._busy: set[Session] = set()
        store.sessions.watchers.append(self._start)

    def _start(self, seq: int) -> None:
        if (session := self._sessions.get(seq)) and session.turn.endings and session not in self._busy:
            self._busy.add(session)
            self._tasks.spawn(self._conclude_in_order(session))

    async def _conclude_in_order(self, session: Session) -> None:
        try:
            while session.turn.endings:
                await self._store.committed.until(lambda: not session.turn.endings[0].unseen, LATE_EVIDENCE_S)
                for step in (self._forward, self._forward_to_away):
                    while not await step(session, session.turn.endings[0]):
                        await self._store.clock.sleep(1)
                await self._store.insist(partial(self._tell_the_rest, session, session.turn.endings[0]))
        finally:
            self._busy.discard(session)

    async def _forward(self, session: Session, ending: Ending) -> bool:
        """Returns False if the store failed it. It sends nothing twice, since the ending records it."""
        for chat, first, seqs in self._waiting(session, ending) if ending.answer else ():
            # An alert's sender reads its answer too, and so must not get one that is also about something else.
            sources = {each.source for each in ending.inputs | ending.unseen}
            target = Alerts(first, seqs) if first.answer_in and sources == {first.source} else chat
            with contextlib.suppress(ChannelError):
                answer = Answer(
                    ending.answer, ends_turn_of=[] if first.answer_in else seqs, turn_began_at=ending.began_at
                )
                await self._replies.queue(session, target, answer)
            return not self._store.problem
        return True

    async def _forward_to_away(self, session: Session, ending: Ending) -> bool:
        if not ending.for_away or AWAY in ending.replied_in:
            return True
        await self._away.await_probe(session)
        if not ending.private_text or not (away := await self._store.insist(partial(self._away.chat_of, session))):
            return True
        asked = [
            seqs for chat, first, seqs in self._waiting(session, ending) if chat == Chat(*away) and not first.answer_in
        ]
        answer = Answer(
            ending.private_text, ends_turn_of=asked[0] if asked else [], turn_began_at=ending.began_at, is_private=True
        )
        with contextlib.suppress(ChannelError):
            await self._replies.queue(session, Chat(*away), answer)
        return not self._store.problem

    def _tell_the_rest(self, session: Session, ending: Ending) -> None:
        notice = self._sessions.label(session) + _notice(ending)
        away = Chat(*found) if ending.for_away and (found := self._away.chat_of(session)) else None
        waiting = [] if ending.answer else self._waiting(session, ending)
        hears_with_an_alert = any(chat == away and first.follow_up for chat, first, _ in waiting)
        if away and not (ending.private_text or hears_with_an_alert):
            self._outbox.notify(away.handle, away.address, notice, "approvers_chat")
        for chat, first, seqs in waiting:
            if first.answer_in:
                self._store.follow_ups.note_trouble(
                    seqs, first.answer_in, notice, bool(ending.failure or ending.stopped_by)
                )
            elif chat != away:
                self._outbox.notify(chat.handle, chat.address, notice)
        self._record_for_scripts(ending)
        for chat_id in ending.replied_in:
            self._store.follow_ups.finish_seen(session.seq, chat_id)
        for each in ending.inputs:
            self._store.events.stop_watching([event_seq] if (event_seq := ids.event_seq(each.tag)) else [])
        self._sessions.observe(session, Concluded(ending.began_at))

    def _record_for_scripts(self, ending: Ending) -> None:
        """A sender reads the final text only of a turn that was about nothing else."""
        inputs, notice = ending.inputs | ending.unseen, _notice(ending)
        text = storable(safe_to_send(ending.text)) if len({each.source for each in inputs}) == 1 else ""
        failure = notice * bool(ending.failure or ending.stopped_by)
        for tag in {each.tag for each in ending.inputs if each.is_alert}:
            self._store.endings.put(EndingRow(ids.tag_seq(tag), self._store.clock.steady(), text, failure, notice))

    def _waiting(self, session: Session, ending: Ending) -> list[tuple[Chat, EventRow, list[int]]]:
        """Each chat that is owed a word, for its messages and for its alerts: the first of them, and all."""
        awaited = [each for each in ending.inputs if each.awaited and session.memory.channel_on]
        followed_up = {each.tag for each in awaited if each.again and ending.spoke}
        waiting: dict[tuple[Chat, str], tuple[EventRow, set[str]]] = {}
        for tag in sorted({each.tag for each in awaited}, key=lambda tag: tag[1:]):
            for event in self._store.events.origins(tag):
                unanswered = event.state == "seen" or (event.state == "answered" and tag in followed_up)
                # A turn that was cut short is news even after a reply.
                owed = (
                    ending.failure or ending.stopped_by or (unanswered and event.destination not in ending.replied_in)
                )
                if owed and (chat := self._addresses.destination(event)):
                    waiting.setdefault((chat, event.chat), (event, set()))[1].add(tag)
        covered_by = self._store.events.covered_by
        return [
            (chat, first, sorted({seq for tag in tags for seq in covered_by(tag)}))
            for (chat, _), (first, tags) in waiting.items()
        ]


def _notice(ending: Ending) -> str:
    if ending.failure:
        return f"Claude stopped before it finished: {_FAILURES.get(ending.failure) or one_line(ending.failure, 200)}."
    if ending.stopped_by:
        return f"Claude has stopped, as {one_line(ending.stopped_by, 40)} asked."
    return NO_REPLY if ending.spoke else "Claude finished without replying."
