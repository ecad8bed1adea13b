"""Gives the page what its home screen and its timelines show: `/summary`, `/timelines` and the `needs` frame.

`routes.py` has already checked the client's credential. Whoever is signed in may see what has failed, but only an
approver gets the buttons, the details of prompts, and the timelines, which hold commands.
"""

import asyncio
from dataclasses import asdict, replace
from typing import Any

from channelkit import Core, Need
from channelkit_bridges.fakechat import limits, markdown
from channelkit_bridges.fakechat.settings import OWNER
from channelkit_bridges.http_server import HttpRefusal

FIRST_VISIT_S = 86400
"""How far back the summary goes for a browser that has not been here before."""


def require_approver(core: Core, action: str) -> None:
    if not core.approves(OWNER):
        raise HttpRefusal(403, f"only an approver can {action}")


def needs_for_the_page(core: Core) -> list[dict[str, Any]]:
    needs = core.needs()
    if not core.approves(OWNER):
        needs = list(map(_for_a_reader, needs))
    return list(map(asdict, needs))


def _for_a_reader(need: Need) -> Need:
    """Returns a need without what only an approver may see or do."""
    if need.kind in ("prompt", "review"):
        return Need(id=need.id, kind="problem", title=f"A {need.kind} is waiting for an approver", since=need.since)
    return replace(need, buttons=(), timeline="")


class HomeRoutes:
    """Has a method for each route, which returns the JSON body of the response or raises `HttpRefusal`."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._render_slots = asyncio.Semaphore(limits.SEARCHES_AT_ONCE)

    def summary(self, since: int | None) -> dict[str, Any]:
        """Returns what has happened since a Unix time. `now` is for the page to give as that time on its next visit."""
        now = self._core.now()
        summary = self._core.summary(min(since, now) if since else now - FIRST_VISIT_S)
        # The `needs` frame has these, in the form that this user may see.
        del summary["prompts"], summary["unhandled"]
        tasks = self._core.timelines()["tasks"] if self._core.approves(OWNER) else []
        return summary | {"tasks": tasks, "now": int(now)}

    def timelines(self) -> dict[str, Any]:
        require_approver(self._core, "list incidents and tasks")
        return self._core.timelines()

    async def timeline(self, subject_id: str) -> dict[str, Any]:
        """Returns a timeline, with each of Claude's answers also as HTML."""
        require_approver(self._core, "read a timeline")
        timeline = self._core.timeline(subject_id)
        if not timeline:
            raise HttpRefusal(404, "there is no such incident, task or event; they are deleted after hub.keep_days")
        async with self._render_slots:
            for entry in timeline["entries"]:
                if entry["kind"] == "answer":
                    entry["html"] = await asyncio.to_thread(markdown.render_reply, entry["text"])
        return timeline
