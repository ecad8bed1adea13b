"""What Activity and the record read and do: every bridge's events, and who decided what."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from zlib import crc32

from channelkit import Core, Event, Rejected
from channelkit_bridges.fakechat import files, limits, markdown
from channelkit_bridges.fakechat.settings import OWNER
from channelkit_bridges.fakechat.transcript import Frame
from channelkit_bridges.http_server import HttpRefusal

EVENTS_PER_PAGE = 30
RECORDS_PER_PAGE = 50
LONGEST_SUMMARY = 300
# Each event comes with its whole replies, and the hub does nothing else while they are read.
_READ_AT_ONCE = 5
_STATES = ("stored", "pushed", "seen", "answered", "unconfirmed", "expired")
_SUMMARISED = ("event_id", "bridge", "user", "state", "outcome", "ts", "why", "group", "answer_is_shared")


class Triage:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._searching = asyncio.Semaphore(limits.SEARCHES_AT_ONCE)

    async def search(self, query: Mapping[str, str], limit: int | None) -> Frame:
        text, state, bridge, route, before = (
            _term(query, name) for name in ("q", "state", "bridge", "route", "before")
        )
        if state not in ("", *_STATES):
            raise HttpRefusal(400, f"state must be one of {', '.join(_STATES)}")
        if (limit := limit or EVENTS_PER_PAGE) > limits.MOST_EVENTS:
            raise HttpRefusal(400, f"limit may be {limits.MOST_EVENTS} at most")
        found: list[Frame] = []
        async with self._searching:
            while (wanted := min(_READ_AT_ONCE, limit + 1 - len(found))) > 0:
                some = await self._core.search(
                    text, state=state, bridge=bridge, route=route, before=before, limit=wanted
                )
                found += map(_summary, some)
                if len(some) < wanted:
                    break
                before = some[-1].event_id
        return {"events": found[:limit], "more": len(found) > limit}

    async def summaries(self, ids: str) -> Frame:
        """For rows that are on the page already."""
        found = []
        for event_id in _listed(ids):
            if event := self._core.event(event_id, whole=False):
                found.append(_summary(event))
            await asyncio.sleep(0)
        return {"events": found}

    async def whole(self, event_id: str) -> Frame:
        if not (event := self._core.event(event_id)):
            raise HttpRefusal(404, "there is no such event; events are deleted after hub.keep_days")
        shown = slice(limits.LONGEST_SHOWN_EVENT + 1)  # One more, by which the page knows that it is cut.
        replies = [reply[shown] for reply in event.replies[-limits.MOST_SHOWN_REPLIES :]]
        fields = asdict(event) | {name: getattr(event, name)[shown] for name in ("content", "original", "answer")}
        fields |= {
            "replies": replies,
            "earlier_replies": len(event.replies) - len(replies),
            "revision": _revision(event),
            "files": [files.described(self._core, file) for file in event.files],
        }
        del event  # It may hold 25 MiB.
        async with self._searching:
            return fields | {"html": [await asyncio.to_thread(markdown.of_reply, reply) for reply in replies]}

    async def change(self, action: Callable[[str], Awaitable[None]], ids: str) -> Frame:
        """One event's refusal does not stop the others."""
        self._check_approver("replay or cancel events")
        refused = {}

        async def attempt(event_id: str) -> None:
            try:
                await action(event_id)
            except Rejected as refusal:
                refused[event_id] = str(refusal)

        chosen = _listed(ids)
        # Together, so that they share a commit; and a client that leaves must not stop it half-way.
        await asyncio.shield(asyncio.gather(*map(attempt, chosen)))
        return {"done": [each for each in chosen if each not in refused], "refused": refused}

    async def record(self, query: Mapping[str, str], before: int | None) -> Frame:
        text = _term(query, "q")
        self._check_approver("read the record")
        async with self._searching:
            records = await self._core.audit(text, before=before or 0, limit=RECORDS_PER_PAGE)
            # A page of large inputs ends early, so its length does not tell.
            more = records and await self._core.audit(text, before=records[-1]["position"], limit=1)
        self._check_approver("read the record")
        return {"records": records, "more": bool(more)}

    def _check_approver(self, action: str) -> None:
        if not self._core.approves(OWNER):
            raise HttpRefusal(403, f"only an approver can {action}")


def _term(query: Mapping[str, str], name: str) -> str:
    if len(term := query.get(name, "")) > limits.LONGEST_SEARCH_TERM:
        raise HttpRefusal(400, f"{name} may have {limits.LONGEST_SEARCH_TERM} characters at most")
    return term


def _listed(ids: str) -> list[str]:
    if not ids or len(listed := ids.split(",")) > limits.MOST_EVENTS:
        raise HttpRefusal(400, f"ids must be 1 to {limits.MOST_EVENTS} event IDs, with commas between them")
    return list(dict.fromkeys(listed))


def _revision(event: Event) -> int:
    """Changes with what the dialog shows, so that the page need not fetch a whole event to find out."""
    revision = 0
    for part in (event.state, event.outcome, event.why, event.failure, event.session, *event.replies):
        revision = crc32(f"{part}\0".encode(errors="replace"), revision)
    return revision


def _summary(event: Event) -> Frame:
    last = [reply[:LONGEST_SUMMARY] for reply in event.replies if reply.strip()][-1:]
    return {
        **{name: getattr(event, name) for name in _SUMMARISED},
        "content": event.content[:LONGEST_SUMMARY],
        "route": event.meta.get("route", ""),
        "replies": last,
        "answer": "".join(markdown.words_in(markdown.of_reply(reply)) or reply for reply in last),
        "revision": _revision(event),
    }
