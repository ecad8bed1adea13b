"""Takes gateway events to the core: in order within a channel, and after whatever that channel missed."""

import asyncio
import logging
import math
from collections import deque
from functools import partial

from channelkit import BoundedDict, Core, Message, Rejected
from channelkit_bridges.discord import forwards
from channelkit_bridges.discord.api import LARGEST_PAGE, Api
from channelkit_bridges.discord.clicks import answer_click
from channelkit_bridges.discord.cursors import Cursors, time_of
from channelkit_bridges.discord.directory import Channel, Directory
from channelkit_bridges.discord.incoming import UNREADABLE, Translator
from channelkit_bridges.discord.retrying import outlast
from channelkit_bridges.discord.settings import DiscordSettings, Json
from channelkit_bridges.discord.survey import Survey
from channelkit_bridges.discord.threads import Threads, moved
from channelkit_bridges.unreadable import mark_unreadable

log = logging.getLogger(__name__)

CREATE, UPDATE, REACTION = "MESSAGE_CREATE", "MESSAGE_UPDATE", "MESSAGE_REACTION_ADD"
# For each channel. Past this, its messages are left with Discord and fetched later.
MOST_QUEUED = 1000
# The core remembers an edit for at least this long.
OLDEST_EDIT_S = 86400
MOST_EDITS_KEPT = 10_000
LOOK_FOR_COMMENT_S = 0.1


class Receiver:
    """Each channel with work has a queue and a task, so that one which is held up delays no other."""

    def __init__(
        self,
        api: Api,
        core: Core,
        directory: Directory,
        cursors: Cursors,
        tasks: asyncio.TaskGroup,
        settings: DiscordSettings,
    ) -> None:
        self._api, self._core, self._directory = api, core, directory
        self._cursors, self._tasks = cursors, tasks
        self._translator = Translator(api.me, core, directory.own_roles)
        self._threads = Threads(api, core, directory, self._translator, auto=settings.auto_thread)
        self._queues: dict[str, deque[tuple[str, Json]]] = {}
        self._behind: set[str] = set()
        """Channels whose history must be read before any live message may move their cursor."""
        self._live_from: dict[str, int] = {}
        """Each channel's first message since its last gap. From there on, the queue has them, with edits in place."""
        self._survey: asyncio.Task[None] | None = None
        self._surveying = True
        """Meanwhile some channel may have unread messages and no cursor yet, so the floor stays put."""
        self._newest = 0
        self._edited_at = BoundedDict[str, float](MOST_EDITS_KEPT)

    def handle(self, event: str, data: Json) -> None:
        try:
            if event == "READY":
                self._directory.clear()
                self.after_gap()
            elif event == "GUILD_CREATE":
                if self._directory.learn_server(data):
                    self._tasks.create_task(self._directory.save_roles())
            elif event == "THREAD_CREATE":
                self._directory.learn(data)
            elif event == "INTERACTION_CREATE":
                self._tasks.create_task(answer_click(self._api, self._core, self._directory, data))
            elif event in (CREATE, UPDATE, REACTION):
                self._enqueue(event, data)
        except UNREADABLE as error:
            log.warning("skipped an unreadable %s: %r", event, error)

    def after_gap(self) -> None:
        self._live_from.clear()
        if self._survey:
            self._survey.cancel()
        self._survey, self._surveying = self._tasks.create_task(self._run_survey()), True
        for channel in self._cursors.channels():
            self._fall_behind(channel)

    async def _run_survey(self) -> None:
        survey = Survey(self._api, self._core, self._directory, self._cursors, self._fall_behind)
        await survey.run()
        self._surveying = False
        if self._newest:
            self._cursors.set_floor(self._newest)
        await survey.retry_unreadable()

    def _enqueue(self, event: str, data: Json) -> None:
        channel = data["channel_id"]
        if event == CREATE:
            self._note_message(channel, int(data["id"]))
        if len(queue := self._queue(channel)) >= MOST_QUEUED:
            queue.clear()
            self._behind.add(channel)
            self._live_from.pop(channel, None)
        queue.append((event, data))
        if event == CREATE:
            self._live_from.setdefault(channel, int(data["id"]))
            self._directory.learn_from_message(data)

    def _note_message(self, channel: str, message: int) -> None:
        self._newest = max(self._newest, message)
        if not self._surveying:
            self._cursors.pin(channel, message - 1)
            self._cursors.set_floor(self._newest)
        elif channel not in self._cursors:
            self._cursors.pin(channel, message - 1 if self._cursors.first_start else self._cursors.floor)
            self._behind.add(channel)

    def _fall_behind(self, channel: str) -> None:
        self._behind.add(channel)
        self._queue(channel)

    def _queue(self, channel: str) -> deque[tuple[str, Json]]:
        if channel not in self._queues:
            self._queues[channel] = deque()
            self._tasks.create_task(self._work(channel))
        return self._queues[channel]

    async def _work(self, channel_id: str) -> None:
        try:
            channel = await outlast(self._core, partial(self._directory.get, channel_id))
        except (Rejected, *UNREADABLE) as error:
            log.info("cannot look up the channel %s: %r", channel_id, error)
            self._behind.discard(channel_id)
            self._cursors.drop(channel_id)
        else:
            await self._drain(channel, self._queues[channel_id])
            finished = channel.archived and self._cursors.position(channel_id) <= self._cursors.floor
            if finished or not self._directory.follows(channel):
                self._cursors.drop(channel_id)
        del self._queues[channel_id]
        if channel_id not in self._cursors:
            self._live_from.pop(channel_id, None)

    async def _drain(self, channel: Channel, queue: deque[tuple[str, Json]]) -> None:
        while queue or channel.id in self._behind:
            if channel.id not in self._behind:
                await self._deliver_next(channel, queue)
                continue
            self._behind.remove(channel.id)
            if self._directory.follows(channel):
                await self._catch_up(channel)

    async def _deliver_next(self, channel: Channel, queue: deque[tuple[str, Json]]) -> None:
        event, first = queue[0]
        may_wait = event == CREATE and self._directory.follows(channel)
        bundle = (await self._with_comment(queue) if may_wait else None) or [first]
        if channel.id not in self._behind:  # Otherwise the queue may have been emptied meanwhile.
            for raw in bundle:
                queue.remove((event, raw))
            await self._deliver(channel, event, bundle)

    async def _with_comment(self, queue: deque[tuple[str, Json]]) -> list[Json] | None:
        deadline = self._core.monotonic() + forwards.COMMENT_GAP_S
        while not (bundle := forwards.first_bundle(raw for event, raw in queue if event == CREATE)):
            if self._core.monotonic() >= deadline:
                break
            await self._core.sleep(LOOK_FOR_COMMENT_S)
        return bundle

    async def _catch_up(self, channel: Channel) -> None:
        while True:
            next_page = partial(self._api.messages, channel.id, after=self._cursors.position(channel.id))
            try:
                page = await outlast(self._core, next_page)
            except Rejected as refusal:
                self._core.report(
                    f"cannot fetch what was missed in the channel {channel.id}: {refusal}", topic=channel.id
                )
                return
            self._core.report(None, topic=channel.id)
            unread = page
            while unread:
                missed = [raw for raw in unread if int(raw["id"]) < self._live_from.get(channel.id, math.inf)]
                if not missed:
                    return
                bundle = forwards.first_bundle(missed) or missed[:1]
                await self._deliver(channel, CREATE, bundle)
                unread = unread[len(bundle) :]
            if len(page) < LARGEST_PAGE:
                return

    async def _deliver(self, channel: Channel, event: str, bundle: list[Json]) -> None:
        parts = forwards.as_parts([message for raw in bundle if (message := self._read(channel, event, raw))])
        if parts:
            await outlast(self._core, partial(self._hand_over, channel, parts))
        if event == CREATE:
            self._cursors.advance(channel.id, int(bundle[-1]["id"]))

    async def _hand_over(self, channel: Channel, parts: list[Message]) -> None:
        first, *rest = parts
        thread = await self._threads.opened_on(channel, first)
        for part in (await self._threads.with_starter(channel, first), *rest):
            message = moved(part, thread) if thread else part
            if (await self._core.receive(mark_unreadable(message))).status == "accepted":
                self._threads.accepted(message)

    def _read(self, channel: Channel, event: str, raw: Json) -> Message | None:
        translate = self._translator.reaction if event == REACTION else self._translator.message
        try:
            message = translate(raw, channel) if event != UPDATE or raw.get("edited_timestamp") else None
        except UNREADABLE as error:
            log.warning("skipped an unreadable %s in the channel %s: %r", event, channel.id, error)
            return None
        return message if message and message.sender and self._is_current(event, message) else None

    def _is_current(self, event: str, message: Message) -> bool:
        written_at = message.sent_at or 0
        # Pinning an old message is an update too, and carries the date of whatever edit it once had.
        if event == UPDATE and written_at < time_of(self._cursors.floor) - OLDEST_EDIT_S:
            return False
        # History has a message as it stands. Its earlier wordings may still be queued, and must not have the last word.
        if written_at < self._edited_at.get(message.id, 0):
            return False
        if message.edited:
            self._edited_at[message.id] = written_at
        return True
