"""Reads from Slack's history the messages that the bridge missed.

Messages are missed while no socket is open, and while the hub cannot store them. `SlackListener` reports each such gap
to `SlackCatchUp`, and then has it read every allowed chat from the mark. The mark is a saved time on Slack's own clock,
up to which every message has been handled.
"""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from channelkit import BoundedDict, Core, Rejected
from channelkit_bridges.slack.addresses import SlackAddress, is_user
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.history import MOST_MESSAGES, SlackHistoryReader
from channelkit_bridges.slack.workspace import SlackWorkspace

# The saved mark stays this far behind the newest message, because Slack does not send the events of different channels
# strictly in order.
OVERLAP_S = 60
# At most this many messages past the mark are remembered as handled.
MOST_REMEMBERED = 500
# At most this many older threads are checked in each channel. Each costs one call, and Slack allows about 50 a minute.
MOST_OLD_THREADS = 10
# `channelkit status` says for this long that there were too many missed messages to read them all.
TRUNCATION_SHOWN_S = 86_400


@dataclass(slots=True)
class CatchUpPass:
    """The progress of one pass over all the allowed chats.

    Slack gives some apps one page a minute, so a pass can outlast a socket. A gap that opens meanwhile does not restart
    it, but is left for the next pass.
    """

    gaps: int
    """How many gaps had opened when the pass began. Finishing it closes those."""
    began_at: float
    finished: set[str] = field(default_factory=set)
    """The members and channels whose chats have been dealt with."""
    readers: dict[SlackAddress, SlackHistoryReader] = field(default_factory=dict)
    """The readers of the current channel and its threads, which are kept so that a retry resumes where they stopped."""


class SlackCatchUp:
    """Tracks which messages have been handled, and passes the missed ones to `handle`, with their channel.

    Handled messages that are later than the mark are remembered one by one. So no message is handled twice, even one
    that the core cannot recognise as a duplicate: one whose sender was refused and is now allowed, or whose event has
    been deleted.
    """

    def __init__(self, workspace: SlackWorkspace, core: Core, handle: Callable[[str, Json], Awaitable[None]]) -> None:
        self._workspace = workspace
        self._core = core
        self._handle = handle
        saved = core.recall("mark") or {"at": core.now(), "handled": {}}
        self._mark: float = saved["at"]
        self._handled = BoundedDict[str, float](MOST_REMEMBERED, saved["handled"])
        """The time of each handled message past the mark, by `channel/ts`."""
        self._ahead: dict[str, float] = saved.get("ahead", {})
        """A later mark for each channel that has been read further than the others."""
        self._gaps_opened = self._gaps_closed = 0
        self._pass: CatchUpPass | None = None
        self.unreadable: dict[str, str] = {}
        """Slack's reason for refusing each chat's history, by the ID of the channel or member."""

    @property
    def is_behind(self) -> bool:
        """Returns whether there may be missed messages that have not been read from history yet."""
        return self._gaps_opened != self._gaps_closed

    def open_gap(self) -> None:
        """Records that messages may have been missed. The mark then stays where it is until `run` has read them."""
        self._gaps_opened += 1

    async def save(self) -> None:
        await self._core.remember("mark", {"at": self._mark, "handled": dict(self._handled), "ahead": self._ahead})

    async def record_live_message(self, channel: str, ts: str) -> None:
        """Records that a message from the socket has been handled, and moves the mark if there is no gap before it."""
        self._record_handled(channel, ts)
        self.unreadable.pop(channel, None)
        if not self.is_behind:
            self._advance(float(ts))
        await self.save()

    async def run(self) -> None:
        """Reads every allowed chat, and closes the gaps that were open when this pass began.

        A temporary failure is raised, and the next call then resumes from the page that failed.
        """
        if not self._pass:
            self._pass = CatchUpPass(self._gaps_opened, self._core.now())
            self.unreadable = {}
        current = self._pass
        for name in (*filter(is_user, self._core.contacts()), *self._core.rooms()):
            if name in current.finished:
                continue
            try:
                channel = await self._channel_of(name)
                if channel:
                    await self._read_channel(channel, current.readers)
            except Rejected as refusal:
                self.unreadable[name] = str(refusal)
            current.finished.add(name)
            current.readers.clear()
            await self.save()
        self._pass = None
        self._gaps_closed = current.gaps
        if not self.is_behind:
            newest_handled = max(self._handled.values(), default=0)
            self._advance(min(current.began_at, newest_handled))
        await self.save()

    async def _channel_of(self, name: str) -> str:
        """Returns the channel to read for an ID in access.json, or "" if it is a member who has no direct channel."""
        if not is_user(name):
            return SlackAddress.parse(name).channel
        with contextlib.suppress(Rejected):  # A bot on the allowlist has no direct channel.
            return await self._workspace.direct_channel(name)
        return ""

    async def _read_channel(self, channel: str, readers: dict[SlackAddress, SlackHistoryReader]) -> None:
        """Handles the missed messages of a channel and its threads, oldest first, once all of them have been read."""
        mark = max(self._mark, self._ahead.get(channel, 0))

        async def read(chat: SlackAddress) -> list[Json]:
            reader = readers.setdefault(chat, SlackHistoryReader(self._workspace.api, *chat, since=mark))
            messages = await reader.read()
            if reader.is_truncated:
                # Slack lists a channel from its newest message, but a thread from its oldest.
                how_many = f"{MOST_MESSAGES:,}" if chat.thread else f"the latest {MOST_MESSAGES:,}"
                problem = f"only {how_many} missed messages of {chat} were read; send any others again"
                self._core.report(problem, topic="cut", for_s=TRUNCATION_SHOWN_S)
            return messages

        listed = await read(SlackAddress(channel))
        newest = max((float(raw["ts"]) for raw in listed), default=0)
        # A channel's history leaves out replies, so threads are read one by one: those whose first message shows a new
        # reply, and the bot's latest threads that start too far back to have been listed.
        first_messages = {raw["ts"] for raw in listed}
        followed = map(SlackAddress.parse, self._workspace.threads)
        old = [chat.thread for chat in followed if chat.channel == channel and chat.thread not in first_messages]
        active = [raw["ts"] for raw in listed if float(raw.get("latest_reply", 0)) > mark]
        for thread in (*active, *old[-MOST_OLD_THREADS:]):
            with contextlib.suppress(Rejected):  # The thread has been deleted.
                listed += await read(SlackAddress(channel, thread))
        for raw in sorted(listed, key=lambda each: float(each["ts"])):
            if float(raw["ts"]) > mark and f"{channel}/{raw['ts']}" not in self._handled:
                await self._handle(channel, raw)
                self._record_handled(channel, raw["ts"])
        self._ahead[channel] = max(mark, newest)

    def _record_handled(self, channel: str, ts: str) -> None:
        self._handled[f"{channel}/{ts}"] = float(ts)

    def _advance(self, newest: float) -> None:
        """Moves the mark to `OVERLAP_S` before that time, never backwards, and forgets whatever the mark now covers."""
        self._mark = max(self._mark, newest - OVERLAP_S)
        past_the_mark = {key: at for key, at in self._handled.items() if at > self._mark}
        self._handled = BoundedDict(MOST_REMEMBERED, past_the_mark)
        self._ahead = {channel: at for channel, at in self._ahead.items() if at > self._mark}
