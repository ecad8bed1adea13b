"""Reads the messages of a Slack conversation or thread, page by page.

The bridge uses this to catch up on missed messages, and to give Claude a thread's history.
"""

from channelkit import Retry
from channelkit_bridges.slack.api import SlackApi
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.failures import SlackRefusal

PAGE_SIZE = 200
MOST_MESSAGES = 2000
# Slack gives some apps only 15 messages a page, and one page a minute.
MOST_PAGES = MOST_MESSAGES // 15 + 1


class SlackHistoryReader:
    """Reads one conversation or thread back to the time `since`. It keeps its place, so a failed `read` can be resumed.

    A conversation is read to the end of the page that reaches `since`. The older messages on that page are kept too,
    because one of them may have a new reply.
    """

    def __init__(self, api: SlackApi, channel: str, thread: str = "", *, since: float = 0) -> None:
        self._api = api
        self._since = since
        self._is_thread = bool(thread)
        self._arguments = {"channel": channel, "ts": thread, "oldest": f"{since:.6f}" if thread and since else ""}
        self._messages: dict[str, Json] = {}
        self._cursor = ""
        self._pages = 0
        self._complete = False

    @property
    def is_truncated(self) -> bool:
        """Returns whether reading stopped at the limit on messages or pages while Slack still had more."""
        return not self._complete and (len(self._messages) >= MOST_MESSAGES or self._pages >= MOST_PAGES)

    async def read(self) -> list[Json]:
        """Reads the remaining pages, and returns all the messages so far, in the order in which Slack gave them."""
        while not (self._complete or self.is_truncated):
            answer = await self._next_page()
            page = answer.get("messages") or []
            # Messages are kept by timestamp, because Slack repeats a thread's first message on every page.
            self._messages |= {raw["ts"]: raw for raw in page}
            self._cursor = (answer.get("response_metadata") or {}).get("next_cursor", "")
            self._pages += 1
            reached_since = bool(page) and not self._is_thread and float(page[-1]["ts"]) <= self._since
            self._complete = reached_since or not self._cursor
        return list(self._messages.values())

    async def _next_page(self) -> Json:
        method = "conversations.replies" if self._is_thread else "conversations.history"
        try:
            return await self._api.call(method, limit=PAGE_SIZE, cursor=self._cursor, **self._arguments)
        except SlackRefusal as refusal:
            if refusal.code != "invalid_cursor":
                raise
            # The cursor has expired, so the next attempt starts again from the first page.
            self._cursor = ""
            self._pages = 0
            raise Retry(str(refusal)) from None
