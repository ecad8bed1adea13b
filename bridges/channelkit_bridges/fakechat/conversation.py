"""Stores the page's conversation, which has no outside service to keep it, in one of the hub's durable feeds.

The feed is an append-only log of the frames that clients get: `msg`, `edit` and `reaction`. Each frame's position in
it is its `seq`. The bridge adds Claude's frames and `OwnerActions` adds the user's. The WebSocket and `/history` read
them. The hub deletes frames after `hub.keep_days`.
"""

import asyncio
from collections.abc import Iterator
from typing import Any

from channelkit import Conversation, Core, Search
from channelkit_bridges.fakechat.settings import OWNER

CLAUDE_ID_PREFIX = "claude-"
"""Starts the ID of every message that is not the user's."""
LONGEST_QUOTE = 2000

# A page of history ends when it reaches either of these.
MESSAGES_PER_PAGE = 50
CHARACTERS_PER_PAGE = 1_000_000

# A search for an earlier message gives up when it has read either of these.
MOST_SEARCHED_FRAMES = 10_000
MOST_SEARCHED_CHARACTERS = 20_000_000

MOST_SEARCH_RESULTS = 30
LONGEST_EXCERPT = 300

_FEED = "chat"
_OPEN_PROMPTS_KEY = "open_prompts"
"""The saved value under this key maps each open prompt's message ID to the `seq` of its first and latest frames."""
_FRAMES_PER_READ = 100

Frame = dict[str, Any]


def conversation_fields(conversation: Conversation) -> Frame:
    """Returns what a frame says of the session or the task that it belongs to. A task's title is only for approvers."""
    return {
        "id": conversation.id,
        "name": conversation.name,
        "project": conversation.project,
        "task": conversation.task,
    }


class ConversationLog:
    """Reads and appends the conversation's frames. It keeps no state of its own, so any module may make one."""

    def __init__(self, core: Core) -> None:
        self._core = core

    async def add(self, frame_type: str, message_id: str, author: str, content: Frame) -> Frame:
        """Appends a frame, and returns it as stored. For a `msg` whose ID is taken, it returns the earlier frame."""
        frame = {"type": frame_type, "id": message_id, "from": author, "ts": round(self._core.now() * 1000), **content}
        dedupe_key = message_id if frame_type == "msg" else ""
        seq = await self._core.append(_FEED, frame, dedupe_key)
        prompt = content.get("prompt")
        if prompt:
            await self._track_prompt(message_id, seq, is_open=not prompt["outcome"])
        stored = self._frame_at(seq)
        assert stored
        return stored

    def last_seq(self) -> int:
        """Returns the `seq` of the newest frame, or 0 if there is none."""
        return max((seq for seq, _ in self._core.read(_FEED, limit=1)), default=0)

    def frames_after(self, after: int) -> tuple[list[Frame], int]:
        """Returns the next batch of frames that the user may see, and the `after` for the batch that follows it."""
        entries = self._core.read(_FEED, after=after, limit=_FRAMES_PER_READ)
        frames = self._without_hidden_prompts([{**frame, "seq": seq} for seq, frame in entries])
        read_up_to = entries[-1][0] if entries else after
        return frames, read_up_to

    def history_page(self, before: int | None) -> dict[str, Any]:
        """Returns the body of `/history`: a page of the frames before that `seq`, or with None, the newest page.

        A page has only the latest of its edits for each message. The newest page also has every open prompt, however
        old. `before` in the result leads to the next older page, and `after` is where a socket should start.
        """
        frames_by_seq: dict[int, Frame] = {}
        edited_ids: set[str] = set()
        message_count = 0
        oldest_seq = 0
        for frame in self.newest_first(before, most_characters=CHARACTERS_PER_PAGE):
            oldest_seq = frame["seq"]
            if frame["type"] == "edit":
                if frame["id"] in edited_ids:
                    continue
                edited_ids.add(frame["id"])
            frames_by_seq[frame["seq"]] = frame
            if frame["type"] == "msg":
                message_count += 1
            if message_count == MESSAGES_PER_PAGE:
                break
        if before is None:
            frames_by_seq |= {frame["seq"]: frame for frame in self._open_prompt_frames()}
        frames = self._without_hidden_prompts([frames_by_seq[seq] for seq in sorted(frames_by_seq)])
        has_older = oldest_seq > 0 and bool(self._core.read(_FEED, before=oldest_seq, limit=1))
        return {
            "frames": [self._with_event_state(frame) for frame in frames],
            "before": oldest_seq if has_older else None,
            "after": self.last_seq(),
        }

    def newest_first(
        self,
        before: int | None = None,
        *,
        most_frames: int = MOST_SEARCHED_FRAMES,
        most_characters: int = MOST_SEARCHED_CHARACTERS,
    ) -> Iterator[Frame]:
        """Yields frames from the newest backwards, until either limit is reached. It does not hide prompts."""
        frames_left = most_frames
        characters_left = most_characters
        while entries := self._core.read(_FEED, before=before, limit=min(frames_left, _FRAMES_PER_READ)):
            for seq, frame in reversed(entries):
                yield {**frame, "seq": seq}
                characters_left -= len(frame.get("text", "")) + len(frame.get("html", ""))
                if characters_left <= 0:
                    return
            before = entries[0][0]
            frames_left -= len(entries)

    def find_message(self, message_id: str) -> Frame | None:
        """Returns a message's latest `edit` frame, or else its `msg` frame.

        Returns None if it is not among the recent frames, or if it is a prompt and the user is not an approver.
        """
        for frame in self.newest_first():
            if frame["id"] == message_id and frame["type"] != "reaction":
                return frame if self._without_hidden_prompts([frame]) else None
        return None

    def quote_fields(self, message_id: str) -> Frame:
        """Returns the fields that make a frame a reply to this message, or none if the ID is empty.

        `quote` has the start of the message, and is empty if that cannot be found. If the message was rendered as
        HTML, `quoteWords` has the same without markup.
        """
        if not message_id:
            return {}
        quoted = self.find_message(message_id) or {}
        text = quoted.get("text") or quoted.get("file", {}).get("name", "")
        prompt = quoted.get("prompt")
        if prompt:
            text = prompt["description"] or prompt["title"]
        fields = {"replyTo": message_id, "quote": text[:LONGEST_QUOTE]}
        html = quoted.get("html")
        if html:
            # The Markdown parser is slow to import, and this module is imported whenever the bridge's class is.
            from channelkit_bridges.fakechat.markdown import to_one_line

            fields["quoteWords"] = to_one_line(html[: 4 * LONGEST_QUOTE])[:LONGEST_QUOTE]
        return fields

    def last_user_reaction(self, message_id: str, emoji: str) -> Frame | None:
        """Returns the latest frame in which the user added this reaction to the message or removed it, if any."""
        for frame in self.newest_first():
            if frame["id"] == message_id and frame["type"] == "msg":
                break
            if (frame["id"], frame["from"], frame.get("emoji")) == (message_id, "user", emoji):
                return frame
        return None

    async def search(self, text: str) -> dict[str, Any]:
        """Returns the newest messages whose latest text matches a search, and whether there are more."""
        search = Search(text)
        found: list[Frame] = []
        latest_edits: dict[str, Frame | None] = {}  # It has None for an edit that does not match.
        before = None
        while len(found) <= MOST_SEARCH_RESULTS and (page := self._core.read(_FEED, before=before)):
            for frame in self._without_hidden_prompts([frame for _, frame in reversed(page)]):
                if frame["type"] == "reaction" or frame.get("kind") == "progress":
                    continue
                names = (file["name"] for file in frame.get("files", ()))
                match = _excerpt(frame) if search.matches(frame["text"], *names, id=frame.get("eventId", "")) else None
                if frame["type"] == "edit":
                    latest_edits.setdefault(frame["id"], match)
                elif match := latest_edits.pop(frame["id"], match):
                    found.append(match | {"ts": frame["ts"]})
            before = page[0][0]
            await asyncio.sleep(0)
        return {"messages": found[:MOST_SEARCH_RESULTS], "more": len(found) > MOST_SEARCH_RESULTS}

    def delivery(self, event_id: str) -> Frame:
        """Returns how far one of the user's messages has come, and where it went. It is empty for a deleted event."""
        event = self._core.event(event_id, whole=False)
        if not event:
            return {}
        conversation = conversation_fields(event.conversation) if event.conversation else None
        return {"state": event.state, "outcome": event.outcome, "conversation": conversation}

    def _with_event_state(self, frame: Frame) -> Frame:
        if not frame.get("eventId"):
            return frame
        delivery = self.delivery(frame["eventId"])
        return {**frame, "state": delivery.get("state", ""), "delivery": delivery}

    def _frame_at(self, seq: int) -> Frame | None:
        """Returns the frame with this `seq`, or None if it has been deleted for its age."""
        for found_seq, frame in self._core.read(_FEED, after=seq - 1, limit=1):
            if found_seq == seq:
                return {**frame, "seq": seq}
        return None

    def _without_hidden_prompts(self, frames: list[Frame]) -> list[Frame]:
        """Leaves out the prompts, unless the user is an approver at this moment."""
        others = [frame for frame in frames if frame.get("kind") != "prompt"]
        has_prompts = len(others) < len(frames)
        if has_prompts and not self._core.approves(OWNER):
            return others
        return frames

    def _open_prompt_frames(self) -> Iterator[Frame]:
        for seqs in self._core.recall(_OPEN_PROMPTS_KEY, {}).values():
            for seq in seqs:
                frame = self._frame_at(seq)
                if frame:
                    yield frame

    async def _track_prompt(self, message_id: str, seq: int, *, is_open: bool) -> None:
        """Records where an open prompt's frames are, or forgets a closed one.

        This lets the newest page of history include the prompt, however many messages have followed it.
        """
        open_prompts = self._core.recall(_OPEN_PROMPTS_KEY, {})
        first_seq = open_prompts.pop(message_id, [seq])[0]
        if is_open:
            open_prompts = open_prompts | {message_id: [first_seq, seq]}
        await self._core.remember(_OPEN_PROMPTS_KEY, open_prompts)


def _excerpt(frame: Frame) -> Frame:
    """Returns what the list of search results shows of a message."""
    from channelkit_bridges.fakechat.markdown import to_one_line

    words = to_one_line(frame.get("html", "")[: 4 * LONGEST_EXCERPT])
    text = words or frame["text"] or frame.get("file", {}).get("name", "")
    return {"id": frame["id"], "from": frame["from"], "kind": frame.get("kind"), "text": text[:LONGEST_EXCERPT]}
