"""Builds the audit record, which says who decided each prompt. `channelkit audit` and the web page show it.

There is no separate log. Each record is built from a row of the `prompts` table.
"""

import asyncio
import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from channelkit.api.search import Search
from channelkit.approvals import previews, states
from channelkit.approvals.states import CloseCause
from channelkit.clock import iso
from channelkit.masking import masked, masked_value
from channelkit.store.prompts import AuditRow, PromptRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

SEARCHED_AT_ONCE = 20
PAGE_CHARACTERS = 1_000_000


def records(store: Store, since: float) -> Iterator[dict[str, Any]]:
    """Yields a record for each prompt that was opened since that time. A replaced prompt is shown as its
    replacement.
    """
    for row in store.prompts.all_so_far():
        if row.cause != CloseCause.REPLACED and (row.asked_at or time_of(row.seq)) >= since:
            yield _record(store, row)


class AuditFilter(NamedTuple):
    """Which records to find. The times are Unix times."""

    text: str = ""
    person: str = ""
    """A part of the name or the ID of whoever decided."""
    since: float = 0
    until: float = math.inf


async def search(store: Store, which: AuditFilter, below: int, limit: int) -> list[dict[str, Any]]:
    """Returns the records that match, newest first, starting below a `seq`. A page ends early once it is large."""
    found: list[dict[str, Any]] = []
    size = 0
    words = Search(which.text)
    person = Search(which.person)
    while rows := store.prompts.below(below, SEARCHED_AT_ONCE):
        for row in rows:
            if len(found) >= limit or size > PAGE_CHARACTERS:
                return found
            if row.cause == CloseCause.REPLACED or not which.since <= (row.asked_at or time_of(row.seq)) < which.until:
                continue
            record = _record(store, row)
            texts = list(_texts_in(record))
            if words.matches(*texts) and person.matches(record["actor"] or "", record["actor_name"] or ""):
                found.append(record | {"position": row.seq})
                size += sum(map(len, texts))
        below = rows[-1].seq
        await asyncio.sleep(0)
    return found


def _texts_in(record: dict[str, Any]) -> Iterator[str]:
    """Yields every text and number in a record, and the names of its input's fields."""
    pending = list(record.values())
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += *value.keys(), *value.values()
        elif isinstance(value, list):
            pending += value
        elif value is not None:
            yield str(value)


def decided_by(row: AuditRow | PromptRow) -> str:
    """Returns the ID of the approver who decided a prompt, or "terminal", or an empty string if nobody did."""
    at_terminal = states.was_decided_at_terminal(row.verdict, row.cause, through_hook=row.through_hook)
    return "terminal" if at_terminal else row.actor


def _record(store: Store, row: AuditRow) -> dict[str, Any]:
    whole = store.prompts.input_of(row) if row.asked_at else ""
    actor = decided_by(row)
    return {
        "ts": iso(row.asked_at or time_of(row.seq)),
        "session": row.session_name,
        "request_id": row.request_id,
        "tool_name": row.tool_name,
        # This is masked again, since an earlier version of channelkit may have masked less when it stored the input.
        "input": masked_value(json.loads(whole) if whole else _previewed(row)),
        "whole": bool(whole) or row.kind != "permission",
        "outcome": masked(row.outcome) or "open",
        "verdict": row.verdict or None,
        "actor": actor or None,
        "actor_name": None if actor == "terminal" else row.answered_by or None,
        "reason": masked(row.reason) or None,
        "rule": masked(row.rule) or None,
        "event_id": row.event_id or None,
    }


def _previewed(row: AuditRow) -> object:
    """Returns what the prompt was about, for a prompt whose whole input is not stored."""
    if row.kind == "post":
        return {"chat_id": row.description, "text": row.preview}
    if row.kind == "app":
        return {"question": row.preview, "started_by": row.started_by}
    if row.kind == "question":
        return {"question": row.description, "options": row.preview}
    return {"plan": row.preview} if row.kind == "plan" else previews.fields_in(row.preview) or row.preview
