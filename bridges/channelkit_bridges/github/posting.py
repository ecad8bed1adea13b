"""Posts a reply that an approver has allowed, once."""

import asyncio

from channelkit import BoundedDict, Core, Outgoing, Rejected
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.comments import Comments, ReviewComments, changed_since
from channelkit_bridges.github.marker import key_of, marked

# GitHub's documentation asks for this, to stay under its secondary rate limit.
BETWEEN_WRITES_S = 1
MOST_REMEMBERED = 100
CLOCK_SLACK_S = 60


class Poster:
    def __init__(self, api: Api, core: Core, owner: str) -> None:
        self._api, self._core, self._owner = api, core, owner
        self._turn = asyncio.Lock()
        self._free_at = core.monotonic() + BETWEEN_WRITES_S  # The bridge may have only just restarted.

    async def post(self, message: Outgoing) -> str:
        repo, _, place = message.chat.partition("#")
        number, _, thread = place.partition("/")
        path = f"pulls/{number}/comments/{thread}/replies" if thread else f"issues/{number}/comments"
        async with self._turn:
            await self._core.sleep(max(self._free_at - self._core.monotonic(), 0))
            if posted := await self._earlier(repo, ReviewComments.path if thread else Comments.path, message.key):
                return posted
            try:
                body = {"body": marked(message.text, message.key)}
                return (await self._api.create(f"/repos/{repo}/{path}", body)).text("id")
            except Rejected as refusal:
                raise Rejected(f"nothing was posted in {message.chat}: {refusal}") from None
            finally:
                self._free_at = self._core.monotonic() + BETWEEN_WRITES_S

    async def _earlier(self, repo: str, path: str, key: str) -> str:
        """The comment that an earlier try made though its answer was lost. A first try is only noted."""
        tried = BoundedDict[str, float](MOST_REMEMBERED, self._core.recall("posts"))
        if key not in tried:
            tried[key] = self._api.date
            await self._core.remember("posts", dict(tried))
            return ""
        async for comment in changed_since(self._api, repo, path, tried[key] - CLOCK_SLACK_S):
            if key_of(comment.text("body")) == key and comment.text("user.id") == self._owner:
                return comment.text("id")
        return ""
