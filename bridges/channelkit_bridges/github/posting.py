"""Posts Claude's replies as comments on GitHub, once an approver has allowed them.

GitHub can accept a post although its answer is lost. So before a post is tried again, the recent comments are searched
for the hidden marker that the earlier try would have left.
"""

import asyncio

from channelkit import BoundedDict, Core, Outgoing, Rejected
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.comments import CommentFeed, ReviewCommentFeed, changed_since
from channelkit_bridges.github.marker import marker_key, with_marker

BETWEEN_WRITES_S = 1
"""GitHub's documentation asks for this pause between writes, to stay under its secondary rate limit."""
MOST_REMEMBERED_POSTS = 100
CLOCK_SLACK_S = 60
"""How far before the time of a post's first try the search for it goes back."""


class CommentPoster:
    """Posts comments one at a time, and does not repeat one when it is retried."""

    def __init__(self, api: GitHubClient, core: Core, owner_id: str) -> None:
        self._api = api
        self._core = core
        self._owner_id = owner_id
        self._lock = asyncio.Lock()
        # Even the first post waits, because the bridge may have posted just before it restarted.
        self._next_write_at = core.monotonic() + BETWEEN_WRITES_S

    async def post(self, message: Outgoing) -> str:
        """Posts the message, and returns the ID of the comment.

        The message's chat is `OWNER/NAME#NUMBER`, or `OWNER/NAME#NUMBER/THREAD` for a thread in a review.
        """
        repo, _, number_and_thread = message.chat.partition("#")
        number, _, thread = number_and_thread.partition("/")
        if thread:
            post_path = f"pulls/{number}/comments/{thread}/replies"
            list_path = ReviewCommentFeed.path
        else:
            post_path = f"issues/{number}/comments"
            list_path = CommentFeed.path
        async with self._lock:
            await self._core.sleep(max(self._next_write_at - self._core.monotonic(), 0))
            first_tried_at = await self._record_try(message.key)
            if first_tried_at is not None:
                comment_id = await self._find_post(repo, list_path, message.key, first_tried_at - CLOCK_SLACK_S)
                if comment_id:
                    return comment_id
            try:
                body = {"body": with_marker(message.text, message.key)}
                comment = await self._api.create(f"/repos/{repo}/{post_path}", body)
                return comment.text("id")
            except Rejected as refusal:
                raise Rejected(f"nothing was posted in {message.chat}: {refusal}") from None
            finally:
                self._next_write_at = self._core.monotonic() + BETWEEN_WRITES_S

    async def _record_try(self, key: str) -> float | None:
        """Returns when this post was first tried. If this is the first try, it saves the time and returns None."""
        first_tries = BoundedDict[str, float](MOST_REMEMBERED_POSTS, self._core.recall("posts"))
        if key in first_tries:
            return first_tries[key]
        first_tries[key] = self._api.server_time
        await self._core.remember("posts", dict(first_tries))
        return None

    async def _find_post(self, repo: str, list_path: str, key: str, since: float) -> str:
        """Returns the ID of the comment that the token's owner posted with this key, or "" if there is none."""
        async for comment in changed_since(self._api, repo, list_path, since):
            if marker_key(comment.text("body")) == key and comment.text("user.id") == self._owner_id:
                return comment.text("id")
        return ""
