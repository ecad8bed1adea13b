"""The `inbox` tool, with which Claude reads what a push did not bring.

With no arguments, it lists the events that are waiting or that Claude has not seen. With an event's ID, it returns that
event whole. With an overview's ID, it lists the overview's alerts.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import Rejected
from channelkit.api.messages import State
from channelkit.claude.arguments import Inbox
from channelkit.clock import iso
from channelkit.delivery.choosing import could_reach
from channelkit.delivery.presentation import present
from channelkit.delivery.waits import why_ended
from channelkit.outbound.literal import one_line
from channelkit.sessions.evidence import EvidenceRecorder
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Turn
from channelkit.store import ids
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

PAGE = 100
# Claude Code accepts about 25,000 tokens from one tool call.
PAGE_CHARACTERS = 60_000
PREVIEW = 120
FAILED_SENDS_FOR_S = 3600
UNSEEN_STATES: tuple[State, ...] = ("pushed", "stored", "unconfirmed", "expired")


@dataclass(frozen=True, slots=True)
class InboxTool:
    """Carries out the `inbox` tool. A session sees only the events that could be routed to it."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _evidence: EvidenceRecorder

    async def call(self, session: Session, arguments: Inbox) -> str:
        wanted = arguments.event_id.strip().rpartition(":")[2]
        offset = arguments.offset
        if not wanted:
            return self._listing(session, offset)
        origins = self._store.events.origins(wanted)
        if not origins or not all(could_reach(self._store, session, each) for each in origins):
            raise Rejected(f"event_id: this session has no event {wanted}")
        if ids.overview_seq(wanted):
            return self._members(wanted, arguments.group, offset)
        if origins[0].was_withdrawn:
            raise Rejected(f"event_id: {wanted} is not for you to read: {why_ended(origins[0])}")
        if origins[0].awaits_apps:
            raise Rejected(f"event_id: an app's filter has yet to see {wanted}; call again in a few seconds")
        page = self._whole(origins[0], offset)
        await self._store.commit(lambda: self._evidence.note_entered(session, [wanted]))
        return page

    def _members(self, overview_id: str, group: int | None, offset: int) -> str:
        """Lists a page of the alerts in an overview, or in one of its groups."""
        seqs = self._store.pushes.in_overview(overview_id, group)
        if not seqs:
            raise Rejected(f"group: {overview_id} has no group {group}")
        heading = f"Group {group} of {overview_id}" if group else f"Overview {overview_id}"
        lines = map(_line, self._store.events.among(seqs[offset : offset + PAGE]))
        more = _more(offset + PAGE) if offset + PAGE < len(seqs) else []
        return "\n".join([f"{heading} holds {len(seqs):,} events:", *lines, *more])

    def _whole(self, event: EventRow, offset: int) -> str:
        """Returns a page of one event: its attributes, its content, and the original body if it has one."""
        pushed, meta = present(self._store, event)
        meta.pop("truncated", None)
        content, original = self._store.events.body(event)
        sections = [json.dumps(meta, ensure_ascii=False), "\n\nContent (untrusted):\n", content or pushed]
        if original:
            sections += ["\n\nOriginal body (untrusted):\n", original]
        whole = "".join(sections)
        if offset >= len(whole):
            raise Rejected(f"offset: that is past the end of this event's {len(whole):,} characters")
        end = offset + PAGE_CHARACTERS
        lines = [whole[offset:end]]
        if offset:
            lines.insert(0, f"{event.event_id} from character {offset:,} of {len(whole):,} (untrusted):")
        if end < len(whole):
            lines += _more(end)
        return "\n".join(lines)

    def _listing(self, session: Session, offset: int) -> str:
        """Lists a page of the unseen events, followed by any broken bridges and any replies that could not be sent."""
        found = list(islice(self._unseen(session, offset), PAGE + 1))
        lines = ["Nothing more is waiting or unseen." if offset else "Nothing is waiting or unseen."]
        if found:
            lines = ["Waiting or unseen (untrusted previews). Call inbox with an event_id to read one:"]
            ours = (each for each in found[:PAGE] if could_reach(self._store, session, each) and not each.was_withdrawn)
            lines += [_line(each, withheld=_is_another_chats(each, session.turn)) for each in ours]
            lines += _more(offset + PAGE) if len(found) > PAGE else []
        for handle in self._bridges.with_companions(session.saved.serves):
            if handle.problem:
                lines.append(f"The {handle.name} bridge has a problem: {handle.problem}")
        failed = self._store.outbox.failed_replies(session.seq, self._store.clock.steady() - FAILED_SENDS_FOR_S)
        return "\n".join(
            [*lines, *(f"A reply to {row.bridge}:{row.address} was not sent: {row.problem}" for row in failed)]
        )

    def _unseen(self, session: Session, skip: int) -> Iterator[EventRow]:
        """Yields the unseen events after the first `skip`, leaving out those that another responsive session has been
        sent.
        """
        store = self._store
        working = [
            each.seq for each in self._sessions if each is not session and each.present and not each.unresponsive
        ]
        for state in UNSEEN_STATES:
            for head in store.events.lane_heads(state):
                if could_reach(store, session, head) and not head.awaits_apps:
                    skipped = store.events.count_in_lane(head.lane, state, skip, not_held_by=working)
                    yield from store.events.in_lane(head.lane, state, PAGE + 1, skipped, not_held_by=working)
                    skip -= skipped


def _is_another_chats(event: EventRow, turn: Turn) -> bool:
    """Returns whether the event is from a chat other than the one that will get this turn's final text.

    Its preview is then withheld, since its words could get into that text.
    """
    return bool(event.chat) and turn.has_one_audience and all(e.destination != event.chat_id for e in turn.inputs)


def _line(event: EventRow, *, withheld: bool = False) -> str:
    text = "(withheld)" if withheld or event.was_withdrawn else event.title or event.head or "(attachment)"
    summary = one_line(text, PREVIEW)
    origin = f"{event.chat_id} from {one_line(event.user, 40)}"
    return f"- {event.event_id} {event.state} {iso(event.sent_at)} {origin}: {summary}"


def _more(offset: int) -> list[str]:
    return [f"There are more: call again with offset {offset}."]
