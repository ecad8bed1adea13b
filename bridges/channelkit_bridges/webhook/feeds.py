"""Stores and reads the messages that a webhook sender fetches from `GET /events`.

A feed is a list of numbered entries in the hub's database. `WebhookBridge.send` adds the entries, and `WebhookApp`
streams them.
"""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from channelkit import Core, Outgoing

PAGE = 200
"""The most entries that one read takes from a feed."""
PROMPTS_LOOKED_BACK = 1000
"""How many of the latest prompt entries are searched for prompts that are still open."""

Entry = tuple[int, dict[str, Any]]
"""An entry's number and its fields. The numbers rise across both feeds, and serve as the stream's event IDs."""


class SenderFeeds:
    """The two feeds of one sender: its replies, and its permission prompts.

    Prompts have a feed of their own, so that they can be withheld once the sender is no longer an approver.
    """

    def __init__(self, core: Core, sender: str) -> None:
        self._core = core
        self._replies = f"replies:{sender}"
        self._prompts = f"prompts:{sender}"

    async def add(self, message: Outgoing) -> int:
        """Adds the message to the feed that it belongs in, and returns the entry's number."""
        if not message.prompt:
            entry: dict[str, Any] = {"type": message.kind, "text": message.text}
            if message.event_ids:
                entry["event_id"] = message.event_ids[0]
            if len(message.event_ids) > 1:
                entry["event_ids"] = message.event_ids
            return await self._core.append(self._replies, entry, message.key)
        kind = "prompt_closed" if message.prompt.outcome else "prompt"
        fields = {name: value for name, value in asdict(message.prompt).items() if value}
        return await self._core.append(self._prompts, {"type": kind, **fields, "text": message.text}, message.key)

    def after(self, position: int, *, with_prompts: bool) -> list[Entry]:
        """Returns the next entries after the number `position`, oldest first, or an empty list if there are none."""
        feeds = (self._replies, self._prompts) if with_prompts else (self._replies,)
        pages = [page for feed in feeds if (page := self._core.read(feed, after=position, limit=PAGE))]
        # Either page may have been cut short. Entries past the end of the page that ends first are left for the next
        # call, so that none is skipped.
        known_until = min((page[-1][0] for page in pages), default=0)
        return sorted((entry for page in pages for entry in page if entry[0] <= known_until), key=lambda each: each[0])

    def last_number(self) -> int:
        """Returns the number of the newest entry in either feed, or 0 if both are empty."""
        feeds = (self._replies, self._prompts)
        return max((number for feed in feeds for number, _ in self._core.read(feed, limit=1)), default=0)

    async def open_prompts(self, until: int, take_turn: Callable[[], Awaitable[None]]) -> list[int]:
        """Returns the entry numbers of the prompts that were still open at the entry `until`, oldest first.

        It returns only numbers, because the entries together may be too large to keep in memory. It awaits `take_turn`
        after each page, so that other work can run.
        """
        # This maps each prompt to the number of its newest entry, or to None if that entry closed it.
        latest: dict[tuple[str, str], int | None] = {}
        before = until + 1
        left = PROMPTS_LOOKED_BACK
        while page := self._core.read(self._prompts, before=before, limit=left):
            for number, entry in reversed(page):
                prompt_key = (entry["session"], entry["request_id"])
                latest.setdefault(prompt_key, number if entry["type"] == "prompt" else None)
            before = page[0][0]
            left -= len(page)
            del page, entry  # This frees the page before the wait.
            await take_turn()
        return sorted(filter(None, latest.values()))

    def prompt(self, number: int) -> list[Entry]:
        """Returns a list that holds the prompt entry with this number, or an empty list if it has been deleted."""
        return [entry for entry in self._core.read(self._prompts, after=number - 1, limit=1) if entry[0] == number]
