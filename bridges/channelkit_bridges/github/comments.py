"""Finds new GitHub comments that contain the trigger, such as `@claude`, and passes them to the hub as messages.

The poller reads two lists of comments in each repository: those in the conversation of an issue or pull request, and
those on lines of code in a review. A comment counts only if the trigger is in its writer's own words, and not in a
quote or in code.
"""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from markdown_it import MarkdownIt

from channelkit import Core, Message, Rejected, shorten
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.cursors import FeedCursor
from channelkit_bridges.github.failures import SKIPPABLE_ERRORS
from channelkit_bridges.github.items import author_of, unix_time
from channelkit_bridges.github.marker import marker_key
from channelkit_bridges.github.settings import GitHubSettings
from channelkit_bridges.webhook.providers import Fields
from channelkit_bridges.webhook.providers.fields import file_and_line

EDIT_TOLERANCE_S = 1
"""Timestamps are in whole seconds, so those of a new comment can differ by one although nobody has edited it."""
HUNK_LINES = 8
"""How many lines of code are quoted with a review comment."""

_MARKDOWN = MarkdownIt("commonmark")
_QUOTING_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(/?)(blockquote|code|kbd|pre|q|samp|tt)[\s>]", re.DOTALL)
"""Matches an HTML tag that opens or closes a quote or code. It also matches HTML comments, to skip any tags in them."""


async def changed_since(api: GitHubClient, repo: str, path: str, since: float) -> AsyncIterator[Fields]:
    """Yields the comments that were written or edited at `since` or later, newest first.

    The API's own `since` parameter is not used. It would give each poll a different URL, so no ETag would ever match.
    """
    async for comment in api.iterate(f"/repos/{repo}/{path}?sort=updated&direction=desc"):
        if unix_time(comment, "updated_at") < since:
            return
        yield comment


class CommentFeed:
    """Polls one repository for comments in the conversations of its issues and pull requests."""

    path = "issues/comments"

    def __init__(self, api: GitHubClient, core: Core, settings: GitHubSettings, repo: str) -> None:
        self.repo = repo
        self._api = api
        self._core = core
        self._settings = settings

    async def poll(self, cursor: FeedCursor) -> None:
        """Handles each comment that the cursor has not seen, oldest first, and saves the cursor."""
        recent = changed_since(self._api, self.repo, self.path, cursor.settled)
        comments = {comment.text("id"): comment async for comment in recent}
        for comment_id in sorted(comments.keys() - cursor.done.keys(), key=int):
            comment = comments[comment_id]
            if not await self._asks_claude(comment):
                cursor.done[comment_id] = 1
            elif await self._handle(comment, cursor.settled):
                cursor.done[comment_id] = 1
                await cursor.save(self._core)
        cursor.record_sweep(self._api.server_time, set(comments))
        await cursor.save(self._core)

    async def _asks_claude(self, comment: Fields) -> bool:
        """Returns whether the comment has the trigger, and is not one of the bridge's own posts."""
        text = comment.text("body")
        trigger = self._settings.trigger
        if marker_key(text) or trigger.lower() not in text.lower():
            return False
        # Parsing a long comment is slow, so it is done off the event loop.
        return await asyncio.to_thread(is_triggered, text, trigger)

    async def _handle(self, comment: Fields, settled: float) -> bool:
        """Stores, refuses or ignores a comment that has the trigger.

        Returns False if it is still a draft, so that the next poll looks at it again.
        """
        message = self._message(comment)
        if not self._core.admits(message.sender, bot=message.bot):
            self._core.refused(
                "a comment with the trigger from someone who is not allowed",
                "To let someone ask, run `channelkit access github allow ID` with their numeric ID",
            )
            return True
        published_at = await self._published_at(comment)
        if published_at is None:
            return False
        if published_at < settled:
            return True  # This is an old comment, which is listed only because it has changed since.
        if unix_time(comment, "updated_at") > published_at + EDIT_TOLERANCE_S:
            # Anyone who can write to the repository can edit a comment, and it keeps its author's name.
            self._core.refused("an edited comment with the trigger", "Edits are ignored, so write a new comment")
        else:
            await self._core.receive(await self._with_issue(message, comment))
        return True

    def _message(self, comment: Fields) -> Message:
        author = author_of(comment["user"])
        message = Message(
            _without_leading_trigger(comment.text("body"), self._settings.trigger),
            author.id,
            self._chat(comment),
            id=comment.text("id"),
            sender_name=author.name,
            sent_at=unix_time(comment, "updated_at"),
            meta={"repo": self.repo, "url": comment.link("html_url")},
            bot=author.bot,
        )
        return self._settings.applied_to(message)

    async def _with_issue(self, message: Message, comment: Fields) -> Message:
        """Adds the title and description of the issue or pull request, if they can be fetched.

        They are added as a quoted message, as is any code, so the core withholds them unless their author is allowed.
        """
        number = _issue_number(comment)
        try:
            issue = await self._api.get(f"/repos/{self.repo}/issues/{number}")
        except SKIPPABLE_ERRORS:
            return message
        parts = (issue.line("title", most=300), self._code_context(comment), issue.text("body"))
        number_key = "pr" if "pull_request" in issue else "issue"
        return replace(
            message,
            meta={**message.meta, number_key: number},
            reply_to_text="\n\n".join(filter(None, parts)),
            reply_to_author=author_of(issue["user"]),
        )

    def _chat(self, comment: Fields) -> str:
        return f"{self.repo}#{_issue_number(comment)}"

    def _code_context(self, comment: Fields) -> str:
        """Returns the file, line and code that the comment is about. Only a review comment has any."""
        return ""

    async def _published_at(self, comment: Fields) -> float | None:
        """Returns when other people could first see the comment, or None while it is a draft."""
        return unix_time(comment, "created_at")


class ReviewCommentFeed(CommentFeed):
    """Polls one repository for comments on lines of its pull requests. Each thread is a chat of its own."""

    path = "pulls/comments"

    def _chat(self, comment: Fields) -> str:
        first_comment_id = comment.text("in_reply_to_id", "id")
        return f"{super()._chat(comment)}/{first_comment_id}"

    def _code_context(self, comment: Fields) -> str:
        location = file_and_line(comment.line("path"), comment.line("line", "original_line"))
        # GitHub ends the hunk at the line that the comment is on.
        code = comment.text("diff_hunk").splitlines()[-HUNK_LINES:]
        return "\n".join([location, *(shorten(line, 160) for line in code)])

    async def _published_at(self, comment: Fields) -> float | None:
        # Submitting a review updates the comments that were drafted in it, and that must not count as an edit.
        created_at = unix_time(comment, "created_at")
        review_id = comment.text("pull_request_review_id")
        if not review_id:
            return created_at
        try:
            review = await self._api.get(f"/repos/{self.repo}/pulls/{_issue_number(comment)}/reviews/{review_id}")
        except Rejected:
            return created_at
        if review.text("state") == "PENDING":
            return None
        return max(created_at, unix_time(review, "submitted_at"))


def _issue_number(comment: Fields) -> int:
    """Returns the number of the issue or pull request that the comment belongs to."""
    return int(comment.text("issue_url", "pull_request_url").rpartition("/")[2])


def is_triggered(text: str, trigger: str) -> bool:
    """Returns whether Markdown text has the trigger as a word of its own, outside quotes and code."""
    return bool(re.search(_trigger_pattern(trigger), "".join(_own_words(text))))


def _without_leading_trigger(text: str, trigger: str) -> str:
    """Removes the trigger from the start of the text, unless nothing would be left."""
    text = text.strip()
    leading = re.match(rf"{_trigger_pattern(trigger)}[\s,:]*", text)
    if not leading:
        return text
    return text[leading.end() :] or text


def _trigger_pattern(trigger: str) -> str:
    """Returns a pattern for the trigger in any case, but not as part of a longer name, an address or a path."""
    return rf"(?i)(?<![\w@/-]){re.escape(trigger)}(?![\w/-])"


def _own_words(text: str) -> Iterator[str]:
    """Yields the pieces of Markdown text that are outside quotes and code, and a newline for every other token."""
    quote_depth = 0
    open_tags = Counter[str]()
    for block in _MARKDOWN.parse(text):
        for token in block.children or [block]:
            if token.type.startswith("blockquote"):
                quote_depth += token.nesting
            # A tag inside a quote was written by the quoted person, so it must not close one of the writer's tags.
            elif token.type.startswith("html") and not quote_depth:
                for slash, name in _QUOTING_TAG.findall(token.content.lower()):
                    if slash:
                        open_tags[name] = max(open_tags[name] - 1, 0)
                    elif name:
                        open_tags[name] += 1
            is_quoted = quote_depth or open_tags.total()
            yield token.content if token.type == "text" and not is_quoted else "\n"
