"""The conversation, as a durable log of the frames that clients get: `msg`, `edit` and `reaction`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from channelkit import Core
from channelkit_bridges.fakechat.settings import OWNER

CLAUDE_PREFIX = "claude-"
"""Starts the ID of every message that is not the owner's."""
MESSAGES_PER_PAGE = 50
CHARACTERS_PER_PAGE = 1_000_000
LONGEST_SEARCH = 10_000
LONGEST_SEARCH_CHARACTERS = 20_000_000
LONGEST_QUOTE = 2000

_FEED = "chat"
_OPEN_PROMPTS = "open_prompts"
_BATCH = 100

Frame = dict[str, Any]


class Transcript:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def add(self, kind: str, message_id: str, author: str, content: Frame) -> Frame:
        """Returns the frame as it is stored. For a `msg` whose ID is taken, that is the earlier one."""
        frame = {"type": kind, "id": message_id, "from": author, "ts": round(self._core.now() * 1000), **content}
        seq = await self._core.append(_FEED, frame, message_id if kind == "msg" else "")
        if prompt := content.get("prompt"):
            await self._track_prompt(message_id, seq, is_open=not prompt["outcome"])
        return self._at(seq)[0]

    def end(self) -> int:
        return max((seq for seq, _ in self._core.read(_FEED, limit=1)), default=0)

    def after(self, position: int) -> tuple[list[Frame], int]:
        """The next frames, and the position past them."""
        entries = self._core.read(_FEED, after=position, limit=_BATCH)
        return self._allowed([{**frame, "seq": seq} for seq, frame in entries]), entries[-1][0] if entries else position

    def page(self, before: int | None) -> Frame:
        """A page of history, with only the last edit of each message. The newest page has every open prompt."""
        frames: dict[int, Frame] = {}
        edited: set[str] = set()
        messages, oldest = 0, 0
        for frame in self.backwards(before, characters=CHARACTERS_PER_PAGE):
            oldest = frame["seq"]
            if frame["type"] != "edit" or frame["id"] not in edited:
                frames[oldest] = frame
            if frame["type"] == "edit":
                edited.add(frame["id"])
            if (messages := messages + (frame["type"] == "msg")) == MESSAGES_PER_PAGE:
                break
        if before is None:
            open_prompts = self._core.recall(_OPEN_PROMPTS, {}).values()
            frames |= {seq: frame for seqs in open_prompts for seq in seqs for frame in self._at(seq)}
        shown = self._allowed([frames[seq] for seq in sorted(frames)])
        more = oldest and self._core.read(_FEED, before=oldest, limit=1)
        return {"frames": list(map(self._with_state, shown)), "before": oldest if more else None, "after": self.end()}

    def backwards(
        self, before: int | None = None, *, frames: int = LONGEST_SEARCH, characters: int = LONGEST_SEARCH_CHARACTERS
    ) -> Iterator[Frame]:
        """Newest first, until there have been that many frames or characters."""
        while entries := self._core.read(_FEED, before=before, limit=min(frames, _BATCH)):
            for seq, frame in reversed(entries):
                yield {**frame, "seq": seq}
                if (characters := characters - len(frame.get("text", "")) - len(frame.get("html", ""))) <= 0:
                    return
            before, frames = entries[0][0], frames - len(entries)

    def find(self, message_id: str) -> Frame | None:
        """A recent message, or its last edit. A prompt is found only while the owner approves."""
        found = (frame for frame in self.backwards() if frame["id"] == message_id and frame["type"] != "reaction")
        return next(iter(self._allowed(list(islice(found, 1)))), None)

    def quoting(self, message_id: str) -> Frame:
        """The fields of a message that replies to this one."""
        if not message_id:
            return {}
        quoted = self.find(message_id) or {}
        text = quoted.get("text") or quoted.get("file", {}).get("name", "")
        if prompt := quoted.get("prompt"):
            text = prompt["description"] or prompt["title"]
        fields = {"replyTo": message_id, "quote": text[:LONGEST_QUOTE]}
        if html := quoted.get("html"):
            from channelkit_bridges.fakechat.markdown import words_in  # The parser is slow to import.

            fields["quoteWords"] = words_in(html[: 4 * LONGEST_QUOTE])[:LONGEST_QUOTE]
        return fields

    def last_reaction(self, message_id: str, emoji: str) -> Frame | None:
        """The owner's, which may be one that takes it back."""
        for frame in self.backwards():
            if frame["id"] == message_id and frame["type"] == "msg":
                break
            if (frame["id"], frame["from"], frame.get("emoji")) == (message_id, "user", emoji):
                return frame
        return None

    def state_of(self, event_id: str) -> str:
        event = self._core.event(event_id, whole=False)
        return event.state if event else ""

    def _with_state(self, frame: Frame) -> Frame:
        return {**frame, "state": self.state_of(frame["eventId"])} if frame.get("eventId") else frame

    def _at(self, seq: int) -> list[Frame]:
        """Empty once the entry has passed `hub.keep_days`."""
        return [{**frame, "seq": seq} for at, frame in self._core.read(_FEED, after=seq - 1, limit=1) if at == seq]

    def _allowed(self, frames: list[Frame]) -> list[Frame]:
        others = [frame for frame in frames if frame.get("kind") != "prompt"]
        return frames if len(others) == len(frames) or self._core.approves(OWNER) else others

    async def _track_prompt(self, message_id: str, seq: int, *, is_open: bool) -> None:
        """Note where an open prompt and its last edit are, so that no amount of later chat can bury it."""
        open_prompts = self._core.recall(_OPEN_PROMPTS, {})
        first = open_prompts.pop(message_id, [seq])[0]
        await self._core.remember(_OPEN_PROMPTS, open_prompts | ({message_id: [first, seq]} if is_open else {}))
