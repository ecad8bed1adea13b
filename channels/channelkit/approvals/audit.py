"""The record of who decided what."""

import json
from collections.abc import Iterator
from typing import Any

from channelkit.approvals import layout, states
from channelkit.approvals.masking import masked
from channelkit.approvals.states import Cause
from channelkit.clock import iso
from channelkit.store.prompts import AuditRow
from channelkit.store.store import Store
from channelkit.store.table import time_of


def records(store: Store, since: float) -> Iterator[dict[str, Any]]:
    """One for each prompt. One whose card was replaced goes on in its replacement."""
    for row in store.prompts.all_so_far():
        if row.cause != Cause.REPLACED and (asked_at := row.asked_at or time_of(row.seq)) >= since:
            yield {"ts": iso(asked_at), **_record(row, store.prompts.input_of(row) if row.asked_at else "")}


def _record(row: AuditRow, whole: str) -> dict[str, Any]:
    at_terminal = states.was_the_terminals(row.outcome)
    return {
        "session": row.session_name,
        "request_id": row.request_id,
        "tool_name": row.tool_name,
        "input": json.loads(whole) if whole else _previewed(row),
        "whole": bool(whole) or row.kind != "permission",
        "outcome": row.outcome or "open",
        "verdict": row.verdict or None,
        "actor": "terminal" if at_terminal else row.actor or None,
        "actor_name": None if at_terminal else row.answered_by or None,
        "rule": row.rule or None,
        "event_id": row.event_id or None,
    }


def _previewed(row: AuditRow) -> object:
    if row.kind == "post":
        return {"chat_id": row.description, "text": row.preview}
    if row.kind == "question":
        return {"question": masked(row.description), "options": masked(row.preview)}
    return {"plan": masked(row.preview)} if row.kind == "plan" else layout.fields_in(row.preview) or masked(row.preview)
