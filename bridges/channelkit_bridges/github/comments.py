"""New comments that have the trigger, as chat messages."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from channelkit import Core, Message, Rejected
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.cursors import Cursor
from channelkit_bridges.github.failures import UNOBTAINABLE
from channelkit_bridges.github.items import author, seconds
from channelkit_bridges.github.marker import key_of
from channelkit_bridges.github.settings import GitHubSettings
from channelkit_bridges.github.trigger import is_triggered, without_leading
from channelkit_bridges.webhook.providers import Fields
from channelkit_bridges.webhook.providers.fields import file_and_line

# The times of one act can fall on either side of a second.
SAME_MOMENT_S = 1
HUNK_LINES = 8


async def changed_since(api: Api, repo: str, path: str, since: float) -> AsyncIterator[Fields]:
    """Newest first. The API's own `since` would give each poll another address, and so no ETag."""
    async for comment in api.each(f"/repos/{repo}/{path}?sort=updated&direction=desc"):
        if seconds(comment, "updated_at") < since:
            return
        yield comment


class Comments:
    """Those in the conversation of an issue or a pull request."""

    path = "issues/comments"

    def __init__(self, api: Api, core: Core, settings: GitHubSettings, repo: str) -> None:
        self.repo, self._api, self._core, self._settings = repo, api, core, settings

    async def poll(self, cursor: Cursor) -> None:
        recent = changed_since(self._api, self.repo, self.path, cursor.settled)
        listed = {comment.text("id"): comment async for comment in recent}
        for comment_id in sorted(listed.keys() - cursor.done.keys(), key=int):
            if not await self._calls(listed[comment_id]):
                cursor.done[comment_id] = 1
            elif await self._deal_with(listed[comment_id], cursor.settled):
                cursor.done[comment_id] = 1
                await cursor.save(self._core)
        cursor.note_sweep(self._api.date, set(listed))
        await cursor.save(self._core)

    async def _calls(self, comment: Fields) -> bool:
        text, trigger = comment.text("body"), self._settings.trigger
        if key_of(text) or trigger.lower() not in text.lower():
            return False
        return await asyncio.to_thread(is_triggered, text, trigger)

    async def _deal_with(self, comment: Fields, settled: float) -> bool:
        """False if it must be looked at again."""
        message = self._message(comment)
        if not self._core.admits(message.sender, bot=message.bot):
            self._core.refused(
                "a comment with the trigger from someone who is not allowed",
                "To let someone ask, run `channelkit access github allow ID` with their numeric ID",
            )
        elif (published := await self._published(comment)) is None:
            return False
        elif published < settled:
            pass
        elif seconds(comment, "updated_at") > published + SAME_MOMENT_S:
            # Anyone who can write to the repository can edit a comment, and it keeps its author's name.
            self._core.refused("an edited comment with the trigger", "Write a new comment")
        else:
            await self._core.receive(await self._with_topic(message, comment))
        return True

    def _message(self, comment: Fields) -> Message:
        writer = author(comment["user"])
        message = Message(
            without_leading(comment.text("body"), self._settings.trigger),
            writer.id,
            self._chat(comment),
            id=comment.text("id"),
            sender_name=writer.name,
            sent_at=seconds(comment, "updated_at"),
            meta={"repo": self.repo, "url": comment.link("html_url")},
            bot=writer.bot,
        )
        return self._settings.applied_to(message)

    async def _with_topic(self, message: Message, comment: Fields) -> Message:
        """All that the topic's author wrote goes into the quote, where the core's gate can withhold it."""
        try:
            topic = await self._api.get(f"/repos/{self.repo}/issues/{_number(comment)}")
        except UNOBTAINABLE:
            return message
        parts = (topic.line("title", most=300), self._lines(comment), topic.text("body"))
        return replace(
            message,
            meta={**message.meta, "pr" if "pull_request" in topic else "issue": _number(comment)},
            reply_to_text="\n\n".join(filter(None, parts)),
            reply_to_author=author(topic["user"]),
        )

    def _chat(self, comment: Fields) -> str:
        return f"{self.repo}#{_number(comment)}"

    def _lines(self, comment: Fields) -> str:
        return ""

    async def _published(self, comment: Fields) -> float | None:
        """None while it is a draft."""
        return seconds(comment, "created_at")


class ReviewComments(Comments):
    """Those on lines of a pull request. Each thread is a chat of its own."""

    path = "pulls/comments"

    def _chat(self, comment: Fields) -> str:
        return f"{super()._chat(comment)}/{comment.text('in_reply_to_id', 'id')}"

    def _lines(self, comment: Fields) -> str:
        place = file_and_line(comment.line("path"), comment.line("line", "original_line"))
        # A hunk ends at the line that the comment is on.
        return "\n".join([place, *(line[:160] for line in comment.text("diff_hunk").splitlines()[-HUNK_LINES:])])

    async def _published(self, comment: Fields) -> float | None:
        """A comment is written before its review is submitted, and that is not an edit."""
        created = seconds(comment, "created_at")
        if not (review_id := comment.text("pull_request_review_id")):
            return created
        try:
            review = await self._api.get(f"/repos/{self.repo}/pulls/{_number(comment)}/reviews/{review_id}")
        except Rejected:
            return created
        return None if review.text("state") == "PENDING" else max(created, seconds(review, "submitted_at"))


def _number(comment: Fields) -> int:
    return int(comment.text("issue_url", "pull_request_url").rpartition("/")[2])
