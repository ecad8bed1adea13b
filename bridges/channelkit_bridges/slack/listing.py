"""A conversation's or a thread's messages, read page by page. After a failure, reading goes on where it stopped."""

from channelkit import Retry
from channelkit_bridges.slack.api import Api
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.failures import Refused

PAGE = 200
MOST_MESSAGES = 2000
# Slack gives some apps pages of 15, one a minute.
MOST_PAGES = MOST_MESSAGES // 15 + 1


class Listing:
    def __init__(self, api: Api, channel: str, thread: str = "", *, since: float = 0) -> None:
        """History is read to the end of the page that passes `since`, as a new reply may hang under an old message."""
        self._api, self._since, self._is_thread = api, since, bool(thread)
        self._arguments = {"channel": channel, "ts": thread, "oldest": f"{since:.6f}" if thread and since else ""}
        self._messages: dict[str, Json] = {}
        self._cursor, self._pages, self._complete = "", 0, False

    @property
    def is_cut(self) -> bool:
        return not self._complete and (len(self._messages) >= MOST_MESSAGES or self._pages >= MOST_PAGES)

    async def read(self) -> list[Json]:
        while not (self._complete or self.is_cut):
            answer = await self._next_page()
            page = answer.get("messages") or []
            self._messages |= {posted["ts"]: posted for posted in page}  # A thread's first is on every page.
            self._cursor, self._pages = (answer.get("response_metadata") or {}).get("next_cursor", ""), self._pages + 1
            passed = page and not self._is_thread and float(page[-1]["ts"]) <= self._since
            self._complete = bool(passed) or not self._cursor
        return list(self._messages.values())

    async def _next_page(self) -> Json:
        method = "conversations.replies" if self._is_thread else "conversations.history"
        try:
            return await self._api.call(method, limit=PAGE, cursor=self._cursor, **self._arguments)
        except Refused as refusal:
            if refusal.code != "invalid_cursor":
                raise
            self._cursor, self._pages = "", 0
            raise Retry(str(refusal)) from None
