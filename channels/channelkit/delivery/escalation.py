"""Brings an alert to its `answer_in` chat when Claude does not. A storm becomes a few messages."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import Unavailable
from channelkit.api.redaction import redact
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.handover import MOST_IN_OVERVIEW
from channelkit.delivery.overview import Overview
from channelkit.delivery.waits import Kind, Waits
from channelkit.masking import masked
from channelkit.outbound.outbox import Outbox
from channelkit.store import ids
from channelkit.store.event_rows import EventRow, FollowUp, GivenUp
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

TICK_S = 0.5
LAST_NOTICES_S = 10
PASSING_S = 120
# Without hooks, nothing shows that Claude has stopped working on it.
UNANSWERED_S = 600
AT_ONCE = 3
FIRST_REST_S = 15
LONGEST_REST_S = {True: 60, False: 900}
"""By whether the message announces new alerts. A chat that has been quiet for as long starts afresh."""
MOST_LINES = 8
LONGEST_TEXT = 600
ABOUT = "about "
"""Starts the topic of a notice, before the IDs of the alerts that it names."""


class News(NamedTuple):
    words: str
    """They follow “2 alerts”. With none, nobody needs to hear."""
    then: FollowUp
    seen_by: float = math.inf
    """It holds only for those of the group that Claude had seen by then."""


@dataclass(slots=True)
class _Pace:
    streak: int = 0
    rests_until: float = 0

    def count(self, now: float, longest_s: float) -> None:
        self.streak = self.streak + 1 if now < self.rests_until + longest_s else 1
        self.rests_until = now + min(FIRST_REST_S * 2 ** min(self.streak - AT_ONCE, 10), longest_s) * (
            self.streak >= AT_ONCE
        )


class Escalation:
    def __init__(self, store: Store, bridges: Bridges, config_file: ConfigFile, waits: Waits, outbox: Outbox) -> None:
        self._store = store
        self._bridges = bridges
        self._config_file = config_file
        self._waits = waits
        self._outbox = outbox
        self._paces: defaultdict[tuple[str, bool], _Pace] = defaultdict(_Pace)
        self._looking = asyncio.Lock()

    async def run(self) -> None:
        while True:
            if not await self._look(last_chance=False):
                await self._store.committed.wait(30)
            await self._store.clock.sleep(TICK_S)

    async def tell_all(self) -> None:
        """The hub is about to leave, and what waits would be told of only by the next."""
        with contextlib.suppress(Unavailable):
            queued = self._store.outbox.count_queued()
            await self._look(last_chance=True)
            await self._store.committed.until(lambda: self._store.outbox.count_queued() <= queued, LAST_NOTICES_S)

    async def _look(self, *, last_chance: bool) -> bool:
        """Returns whether anything may fall due without a change in the store."""
        async with self._looking:
            with contextlib.suppress(Unavailable):
                if not (heads := self._store.follow_ups.heads()):
                    return False
                due: defaultdict[tuple[str, bool], dict[str, tuple[EventRow, News]]] = defaultdict(dict)
                for group, head in heads.items():
                    where = head.answer_in, head.follow_up is FollowUp.ANNOUNCE
                    rests = self._paces[where].rests_until > self._store.clock.steady() and not last_chance
                    if not rests and self._can_reach(head) and (news := self._news(head, last_chance)):
                        due[where][group] = head, news
                for where, groups in due.items():
                    await self._tell(*where, groups)
        return True

    def _can_reach(self, alert: EventRow) -> bool:
        """While the chat is down, its news is gathered here and not in the outbox."""
        bridge, _, chat = alert.answer_in.partition(":")
        return bridge in self._bridges and self._outbox.takes_notice(self._bridges[bridge], chat)

    def _news(self, alert: EventRow, last_chance: bool) -> News | None:
        why = self._waits.why(alert)
        if alert.given_up in (GivenUp.CANCELLED, GivenUp.RESOLVED):
            return News("", FollowUp.DONE)
        if alert.trouble:
            return News(f"got no final answer. {alert.trouble}", FollowUp.DONE)
        if why and why.kind is Kind.ENDED:
            return News(f"did not reach Claude: {why}.", FollowUp.DONE)
        if why and alert.follow_up is not FollowUp.TOLD:
            patience_s = self._config_file.hub.escalate_s + PASSING_S * (why.kind is Kind.PASSING)
            cannot_go = alert.follow_up is FollowUp.ANNOUNCE and why.kind is Kind.NO_SESSION
            if cannot_go or last_chance or self._store.clock.steady() - alert.queued_at >= patience_s:
                return News(f"waiting for Claude: {why}.", FollowUp.TOLD)
        if alert.follow_up is FollowUp.ANNOUNCE:
            return News("for Claude:", FollowUp.DONE if alert.state == "answered" else FollowUp.WATCHED)
        if alert.state == "seen" and (reason := self._waits.why_unanswered(alert, UNANSWERED_S)):
            overdue = self._store.clock.steady() - UNANSWERED_S
            return News(
                f"got no answer: {reason}.", FollowUp.DONE, overdue if (alert.seen_at or 0) <= overdue else math.inf
            )
        return None

    async def _tell(self, chat_id: str, announces: bool, groups: dict[str, tuple[EventRow, News]]) -> None:
        """A crash between the notice and the last of its marks repeats it."""
        overviews: dict[str, Overview] = {}
        marks = []
        for group, (head, news) in groups.items():
            overview, after = overviews.setdefault(news.words, Overview(0, head)), 0
            while overview.size < MOST_IN_OVERVIEW and (
                alerts := self._store.follow_ups.headlines(group, after, CHANGED_AT_ONCE, news.seen_by)
            ):
                overview.add(alerts)
                marks.append(partial(self._store.follow_ups.move, [each.seq for each in alerts], head, news.then))
                after = alerts[-1].seq
                await asyncio.sleep(0)

        def tell_and_mark() -> None:
            if sections := [self._section(words, each) for words, each in overviews.items() if words and each.size]:
                self._send(chat_id, [text for text, _ in sections], [seq for _, seqs in sections for seq in seqs])
                self._paces[chat_id, announces].count(self._store.clock.steady(), LONGEST_REST_S[announces])
            if marks:
                marks.pop()()

        await self._store.commit(tell_and_mark)
        for mark in marks:
            await self._store.insist(mark)

    def _section(self, words: str, overview: Overview) -> tuple[str, list[int]]:
        """Its text, and the newest alert of each line."""
        groups = overview.worst_first(lambda groups: len(groups) <= MOST_LINES)
        named = [max(group.seqs) for group in groups[:MOST_LINES]]
        if overview.size == 1 and (alert := self._store.events.get(named[0])):
            text = masked(redact(alert.head.strip()))  # Before the cut, which could leave half of a password.
            return (
                f"1 alert {words}\n{text[:LONGEST_TEXT]}{'…' * (len(text) > LONGEST_TEXT)}\n({alert.event_id})",
                named,
            )
        lines = [f"• {group.standing:,} × {redact(group.what)}" for group in groups[:MOST_LINES]]
        rest = sum(len(group.seqs) for group in groups[MOST_LINES:])
        return "\n".join([f"{overview.size:,} alerts {words}", *lines, *[f"• {rest:,} more"] * bool(rest)]), named

    def _send(self, chat_id: str, sections: Sequence[str], named: Sequence[int]) -> None:
        bridge, _, chat = chat_id.partition(":")
        text, topic = (
            "\n\n".join([*sections, "Reply to this to ask Claude."]),
            ABOUT + " ".join(map(ids.event_id, named)),
        )
        self._outbox.notify(self._bridges[bridge], chat, text, topic=topic)
