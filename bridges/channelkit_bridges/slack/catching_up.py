"""Reads from history what was written while no socket was open, or while nothing could be stored."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from channelkit import BoundedDict, Core, Rejected
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.chats import Chat, is_user
from channelkit_bridges.slack.listing import MOST_MESSAGES, Listing
from channelkit_bridges.slack.workspace import Workspace

# Events of different channels do not come strictly in order.
OVERLAP_S = 60
MOST_REMEMBERED = 500
# For each channel. Each costs a call, of about 50 that Slack allows a minute.
MOST_OLD_THREADS = 10
CUT_SHOWN_S = 86_400


@dataclass(slots=True)
class Round:
    """One reading of every chat. At a page a minute it can outlast a socket, so a new gap waits for the next."""

    gaps: int
    began: float
    read: set[str] = field(default_factory=set)
    listings: dict[Chat, Listing] = field(default_factory=dict)
    """Of the channel that is being read, and its threads."""


class CatchUp:
    """Every message up to the mark has been handled. The mark is a time on Slack's own clock.

    The messages just past the mark are remembered one by one. So none is read twice, even one that the gate refused
    and would now admit, or whose event has been deleted.
    """

    def __init__(self, workspace: Workspace, core: Core, take: Callable[[str, Json], Awaitable[None]]) -> None:
        self._workspace, self._core, self._take = workspace, core, take
        saved = core.recall("mark") or {"at": core.now(), "handled": {}}
        self._mark: float = saved["at"]
        self._handled = BoundedDict[str, float](MOST_REMEMBERED, saved["handled"])
        self._ahead: dict[str, float] = saved.get("ahead", {})
        """The marks of channels that have been read further than the rest."""
        self._gaps = self._gaps_closed = 0
        self._round: Round | None = None
        self.unreadable: dict[str, str] = {}
        """The channels that Slack would not show, and why."""

    @property
    def behind(self) -> bool:
        return self._gaps != self._gaps_closed

    def fall_behind(self) -> None:
        self._gaps += 1

    async def save(self) -> None:
        await self._core.remember("mark", {"at": self._mark, "handled": dict(self._handled), "ahead": self._ahead})

    async def passed(self, channel: str, ts: str) -> None:
        """Note a message that came over the socket."""
        self._note(channel, ts)
        self.unreadable.pop(channel, None)
        if not self.behind:
            self._advance(float(ts))
        await self.save()

    async def run(self) -> None:
        """After a failure, the next call goes on from the page that failed."""
        if not self._round:
            self._round, self.unreadable = Round(self._gaps, self._core.now()), {}
        this = self._round
        for name in (*filter(is_user, self._core.contacts()), *self._core.rooms()):
            if name in this.read:
                continue
            try:
                if channel := await self._channel_of(name):
                    await self._channel(channel, this.listings)
            except Rejected as refusal:
                self.unreadable[name] = str(refusal)
            this.read.add(name)
            this.listings.clear()
            await self.save()
        self._round, self._gaps_closed = None, this.gaps
        if not self.behind:
            self._advance(min(this.began, max(self._handled.values(), default=0)))
        await self.save()

    async def _channel_of(self, name: str) -> str:
        if not is_user(name):
            return Chat.parse(name).channel
        with contextlib.suppress(Rejected):  # A bot on the allowlist has no direct channel.
            return await self._workspace.direct_channel(name)
        return ""

    async def _channel(self, channel: str, listings: dict[Chat, Listing]) -> None:
        mark = max(self._mark, self._ahead.get(channel, 0))

        async def read(chat: Chat) -> list[Json]:
            listing = listings.setdefault(chat, Listing(self._workspace.api, *chat, since=mark))
            messages = await listing.read()
            if listing.is_cut:
                which = f"{'' if chat.thread else 'the latest '}{MOST_MESSAGES:,}"
                problem = f"only {which} missed messages of {chat} were read; send any others again"
                self._core.report(problem, topic="cut", for_s=CUT_SHOWN_S)
            return messages

        listed = await read(Chat(channel))
        newest = max((float(posted["ts"]) for posted in listed), default=0)
        first_messages = {posted["ts"] for posted in listed}
        followed = map(Chat.parse, self._workspace.threads)
        old = [chat.thread for chat in followed if chat.channel == channel and chat.thread not in first_messages]
        active = [posted["ts"] for posted in listed if float(posted.get("latest_reply", 0)) > mark]
        for thread in (*active, *old[-MOST_OLD_THREADS:]):
            with contextlib.suppress(Rejected):  # The thread has been deleted.
                listed += await read(Chat(channel, thread))
        for posted in sorted(listed, key=lambda each: float(each["ts"])):
            if float(posted["ts"]) > mark and f"{channel}/{posted['ts']}" not in self._handled:
                await self._take(channel, posted)
                self._note(channel, posted["ts"])
        self._ahead[channel] = max(mark, newest)

    def _note(self, channel: str, ts: str) -> None:
        self._handled[f"{channel}/{ts}"] = float(ts)

    def _advance(self, newest: float) -> None:
        self._mark = max(self._mark, newest - OVERLAP_S)
        past_the_mark = {key: at for key, at in self._handled.items() if at > self._mark}
        self._handled = BoundedDict(MOST_REMEMBERED, past_the_mark)
        self._ahead = {channel: at for channel, at in self._ahead.items() if at > self._mark}
