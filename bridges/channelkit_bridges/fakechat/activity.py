"""Implements the routes by which the page searches and lists: `/events`, `/audit` and, for the chat, `/messages`.

The first two cover every bridge, not only this chat. `routes.py` has already checked the client's credential.
Replaying, cancelling and reading the audit record also require the page's owner to be an approver.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, get_args
from zlib import crc32

from channelkit import Core, Event, Outcome, Rejected
from channelkit_bridges.fakechat import files, limits, markdown
from channelkit_bridges.fakechat.conversation import ConversationLog
from channelkit_bridges.fakechat.home import require_approver
from channelkit_bridges.http_server import HttpRefusal

DEFAULT_EVENTS_PER_PAGE = 30
RECORDS_PER_PAGE = 50
LONGEST_SUMMARY = 300
"""An event's summary has this many characters of its content, and of its last reply."""

_EVENTS_PER_READ = 5
"""Events are read in small batches. Each comes with its replies in full, and the hub does nothing else meanwhile."""
_STATES_AND_OUTCOMES = ("stored", "pushed", "seen", *get_args(Outcome))
_SUMMARY_FIELDS = (
    "event_id",
    "bridge",
    "user",
    "state",
    "outcome",
    "ts",
    "why",
    "group",
    "answer_is_shared",
    "reports_a_failure",
    "needs_a_person",
    "failure",
)


class ActivityRoutes:
    """Has a method for each route, which returns the JSON body of the response or raises `HttpRefusal`."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._search_slots = asyncio.Semaphore(limits.SEARCHES_AT_ONCE)

    async def search_events(self, query: Mapping[str, str], limit: int | None) -> dict[str, Any]:
        """Returns summaries of the events that match the query's filters, newest first, and whether there are more."""
        text, state, bridge, route, before = (
            _query_text(query, name) for name in ("q", "state", "bridge", "route", "before")
        )
        if state not in ("", *_STATES_AND_OUTCOMES):
            raise HttpRefusal(400, f"state must be one of {', '.join(_STATES_AND_OUTCOMES)}")
        limit = limit or DEFAULT_EVENTS_PER_PAGE
        if limit > limits.MOST_EVENTS:
            raise HttpRefusal(400, f"limit may be {limits.MOST_EVENTS} at most")
        # One extra event is read, to find out whether there is another page.
        wanted = limit + 1
        summaries: list[dict[str, Any]] = []
        async with self._search_slots:
            while len(summaries) < wanted:
                batch_size = min(_EVENTS_PER_READ, wanted - len(summaries))
                batch = await self._core.search(
                    text, outcome=state, bridge=bridge, route=route, before=before, limit=batch_size
                )
                summaries += map(_summary, batch)
                if len(batch) < batch_size:
                    break
                before = batch[-1].event_id
        return {"events": summaries[:limit], "more": len(summaries) > limit}

    async def older_failures(self, query: Mapping[str, str]) -> dict[str, Any]:
        """Returns the newest failure before the event `before`, for the group of each event in `ids`.

        A page of events may show a group with nothing but successes, although its failures are on the next page.
        """
        text, state, bridge, route, before = (
            _query_text(query, name) for name in ("q", "state", "bridge", "route", "before")
        )
        groups = set()
        for event_id in _split_ids(query.get("ids", "")):
            event = self._core.event(event_id, whole=False)
            if event and event.group:
                groups.add(event.group)
            await asyncio.sleep(0)
        if not groups:
            return {"events": []}
        async with self._search_slots:
            failures = await self._core.search(
                text, outcome=state, bridge=bridge, route=route, failures_of=groups, before=before, limit=len(groups)
            )
        return {"events": list(map(_summary, failures))}

    async def event_summaries(self, ids: str) -> dict[str, Any]:
        """Returns summaries of those of the events that still exist. The page uses this to refresh the rows it has."""
        summaries = []
        for event_id in _split_ids(ids):
            event = self._core.event(event_id, whole=False)
            if event:
                summaries.append(_summary(event))
            await asyncio.sleep(0)
        return {"events": summaries}

    async def event_details(self, event_id: str) -> dict[str, Any]:
        """Returns what an event's dialog shows: all of its fields, with long texts cut and its replies also as HTML."""
        event = self._core.event(event_id)
        if not event:
            raise HttpRefusal(404, "there is no such event; events are deleted after hub.keep_days")
        # The page is sent one character more than it shows, by which it can tell that a text has been cut.
        length = limits.LONGEST_SHOWN_EVENT + 1
        replies = [reply[:length] for reply in event.replies[-limits.MOST_SHOWN_REPLIES :]]
        details = asdict(event) | {
            "content": event.content[:length],
            "original": event.original[:length],
            "answer": event.answer[:length],
            "replies": replies,
            "earlier_replies": len(event.replies) - len(replies),
            "revision": _revision(event),
            "files": [files.describe_event_file(self._core, file) for file in event.files],
        }
        # The event may hold 25 MiB, which should not stay in memory while this waits for a slot.
        del event
        async with self._search_slots:
            return details | {"html": [await asyncio.to_thread(markdown.render_reply, reply) for reply in replies]}

    async def replay(self, ids: str, *, even_if_not_needed: bool) -> dict[str, Any]:
        """Replays events. One that does not need a person is refused, unless the user has confirmed that."""
        return await self._act_on_each(ids, partial(self._core.replay, only_if_needed=not even_if_not_needed))

    async def cancel(self, ids: str) -> dict[str, Any]:
        """Cancels events. `may_still_be_read` in the result lists those that a session has already."""
        may_still_be_read = []

        async def cancel(event_id: str) -> None:
            if await self._core.cancel(event_id):
                may_still_be_read.append(event_id)

        return await self._act_on_each(ids, cancel) | {"may_still_be_read": may_still_be_read}

    async def _act_on_each(self, ids: str, action: Callable[[str], Awaitable[None]]) -> dict[str, Any]:
        """Calls `action` with each event's ID. Returns the IDs for which it worked, and the reason for each refusal."""
        require_approver(self._core, "replay or cancel events")
        refused = {}

        async def attempt(event_id: str) -> None:
            try:
                await action(event_id)
            except Rejected as refusal:
                refused[event_id] = str(refusal)

        event_ids = _split_ids(ids)
        # The actions run together so that they share a commit. The shield lets them finish if the client disconnects.
        await asyncio.shield(asyncio.gather(*map(attempt, event_ids)))
        return {"done": [event_id for event_id in event_ids if event_id not in refused], "refused": refused}

    async def search_audit_record(
        self, query: Mapping[str, str], *, since: int | None, until: int | None, before: int | None
    ) -> dict[str, Any]:
        """Returns a page of the prompts that match the filters, newest first, and whether there are more."""
        text, person = (_query_text(query, name) for name in ("q", "person"))
        require_approver(self._core, "read the record")
        search = partial(self._core.audit, text, person=person, since=since or 0, until=until or math.inf)
        has_more = False
        async with self._search_slots:
            records = await search(before=before or 0, limit=RECORDS_PER_PAGE)
            # The core ends a page early if its inputs are large, so a short page may not be the last.
            if records:
                has_more = bool(await search(before=records[-1]["position"], limit=1))
        # The owner may have stopped being an approver during the search.
        require_approver(self._core, "read the record")
        return {"records": records, "more": has_more}

    async def search_chat(self, query: Mapping[str, str]) -> dict[str, Any]:
        """Returns the chat's newest messages that match the search text, and whether there are more."""
        text = _query_text(query, "q")
        async with self._search_slots:
            return await ConversationLog(self._core).search(text)


def _query_text(query: Mapping[str, str], name: str) -> str:
    """Returns a query parameter, or an empty string if it is absent. Refuses the request if it is too long."""
    text = query.get(name, "")
    if len(text) > limits.LONGEST_SEARCH_TERM:
        raise HttpRefusal(400, f"{name} may have {limits.LONGEST_SEARCH_TERM} characters at most")
    return text


def _split_ids(ids: str) -> list[str]:
    """Returns the IDs in a comma-separated list, in order and without repeats."""
    event_ids = ids.split(",")
    if not ids or len(event_ids) > limits.MOST_EVENTS:
        raise HttpRefusal(400, f"ids must be 1 to {limits.MOST_EVENTS} event IDs, with commas between them")
    return list(dict.fromkeys(event_ids))


def _revision(event: Event) -> int:
    """Returns a checksum of the parts of an event that can change. The page fetches it again only when this differs."""
    revision = 0
    for part in (
        event.state,
        event.outcome,
        event.why,
        event.failure,
        event.session,
        event.needs_a_person,
        *event.replies,
    ):
        revision = crc32(f"{part}\0".encode(errors="replace"), revision)
    return revision


def _summary(event: Event) -> dict[str, Any]:
    """Returns what the Activity view needs for an event's row. `answer` is the last reply without its markup."""
    last_reply = next((reply[:LONGEST_SUMMARY] for reply in reversed(event.replies) if reply.strip()), "")
    answer = markdown.to_one_line(markdown.render_reply(last_reply)) if last_reply else ""
    return {
        **{name: getattr(event, name) for name in _SUMMARY_FIELDS},
        "content": event.content[:LONGEST_SUMMARY],
        "route": event.meta.get("route", ""),
        "replies": [last_reply] if last_reply else [],
        "answer": answer or last_reply,
        "revision": _revision(event),
    }
