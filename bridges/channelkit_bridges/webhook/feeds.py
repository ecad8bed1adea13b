"""What one sender can read on `GET /events`. Prompts are kept apart, for as long as it is an approver."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from channelkit import Core, Outgoing

PAGE = 200
PROMPTS_LOOKED_BACK = 1000

Entry = tuple[int, dict[str, Any]]


class Feeds:
    def __init__(self, core: Core, sender: str) -> None:
        self._core = core
        self._replies, self._prompts = f"replies:{sender}", f"prompts:{sender}"

    async def add(self, message: Outgoing) -> int:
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
        feeds = (self._replies, self._prompts) if with_prompts else (self._replies,)
        pages = [page for feed in feeds if (page := self._core.read(feed, after=position, limit=PAGE))]
        # Any page may have been cut short, so nothing is known past the one that ends first.
        known_until = min((page[-1][0] for page in pages), default=0)
        return sorted((entry for page in pages for entry in page if entry[0] <= known_until), key=lambda each: each[0])

    def end(self) -> int:
        return max((n for feed in (self._replies, self._prompts) for n, _ in self._core.read(feed, limit=1)), default=0)

    async def open_prompts(self, until: int, take_turn: Callable[[], Awaitable[None]]) -> list[int]:
        """Only their numbers, since all of them may be too much to hold."""
        latest: dict[tuple[str, str], int | None] = {}
        before, left = until + 1, PROMPTS_LOOKED_BACK
        while page := self._core.read(self._prompts, before=before, limit=left):
            for number, entry in reversed(page):
                latest.setdefault(
                    (entry["session"], entry["request_id"]), number if entry["type"] == "prompt" else None
                )
            before, left = page[0][0], left - len(page)
            del page, entry
            await take_turn()
        return sorted(filter(None, latest.values()))

    def prompt(self, number: int) -> list[Entry]:
        return [entry for entry in self._core.read(self._prompts, after=number - 1, limit=1) if entry[0] == number]
