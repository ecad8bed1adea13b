"""Passes gateway events to the core: messages, edits, reactions and button presses.

`DiscordConnection` creates the receiver, and the gateway calls its `handle` for each event. Within a channel, messages
are delivered in order. After a gap, which is any time when events may have been missed, a channel's history is read
before its new events are delivered.

A channel's cursor is the ID up to which its messages have been read. The floor is that position for any channel which
has no cursor.
"""

import asyncio
import logging
import math
from collections import deque
from functools import partial

from channelkit import BoundedDict, ChannelError, Core, Message, Outgoing, Rejected, Tap
from channelkit_bridges.discord import forwards
from channelkit_bridges.discord.api import LARGEST_PAGE, DiscordApi
from channelkit_bridges.discord.channel_scan import ChannelScan
from channelkit_bridges.discord.cursors import ChannelCursors, time_of
from channelkit_bridges.discord.directory import ChannelDirectory, DiscordChannel, parse_channel
from channelkit_bridges.discord.incoming import PARSE_ERRORS, DiscordTranslator
from channelkit_bridges.discord.outgoing import message_body
from channelkit_bridges.discord.retrying import keep_trying
from channelkit_bridges.discord.settings import DiscordSettings, Json
from channelkit_bridges.discord.threads import DiscordThreads, moved_to_thread
from channelkit_bridges.unreadable import mark_unreadable

log = logging.getLogger(__name__)

CREATE = "MESSAGE_CREATE"
UPDATE = "MESSAGE_UPDATE"
REACTION = "MESSAGE_REACTION_ADD"
# A channel's queue holds at most this many events. Then it is emptied, and its messages are fetched from history.
MOST_QUEUED = 1000
# The core recognizes a repeated edit for at least this long, so an update about an older edit is ignored.
OLDEST_EDIT_S = 86400
MOST_EDITS_KEPT = 10_000
LOOK_FOR_COMMENT_S = 0.1
"""While a forward waits for its comment, the queue is checked this often."""

# These values come from "Receiving and Responding" in Discord's documentation.
COMPONENT_INTERACTION = 3
DEFERRED_UPDATE = 6
EPHEMERAL_FLAG = 1 << 6
"""A message with this flag is shown only to the user who pressed the button."""


class DiscordReceiver:
    """Delivers each channel's events from a separate queue and task, so that one blocked channel delays no other."""

    def __init__(
        self,
        *,
        api: DiscordApi,
        core: Core,
        directory: ChannelDirectory,
        cursors: ChannelCursors,
        tasks: asyncio.TaskGroup,
        settings: DiscordSettings,
    ) -> None:
        self._api = api
        self._core = core
        self._directory = directory
        self._cursors = cursors
        self._tasks = tasks
        self._translator = DiscordTranslator(api.me, core, directory.own_roles)
        self._threads = DiscordThreads(
            api=api, core=core, directory=directory, translator=self._translator, auto_thread=settings.auto_thread
        )
        self._queues: dict[str, deque[tuple[str, Json]]] = {}
        """The name and data of each event that waits, by channel ID. A channel has a queue only while its task runs."""
        self._behind: set[str] = set()
        """The channels whose history must be read before a message from the gateway may move their cursor."""
        self._live_from: dict[str, int] = {}
        """The ID of the first message that the gateway brought in each channel since the last gap.

        Reading history stops there, because the queue has the later messages with their edits in the right order.
        """
        self._scan: asyncio.Task[None] | None = None
        self._scanning = True
        """True until the scan for missed messages has finished.

        Until then, a channel may have unread messages and no cursor, so the floor must not rise.
        """
        self._newest = 0
        """The highest message ID that the gateway has brought."""
        self._edited_at = BoundedDict[str, float](MOST_EDITS_KEPT)
        """The time of the latest edit that was passed on, by message ID."""

    def handle(self, event: str, data: Json) -> None:
        """Handles one gateway event without waiting. Anything that takes time is queued or gets a task."""
        try:
            if event == "READY":
                self._directory.clear()
                self.recover_from_gap()
            elif event == "GUILD_CREATE":
                if self._directory.learn_server(data):
                    self._tasks.create_task(self._directory.save_roles())
            elif event == "THREAD_CREATE":
                self._directory.learn(data)
            elif event == "INTERACTION_CREATE":
                self._tasks.create_task(answer_click(self._api, self._core, self._directory, data))
            elif event in (CREATE, UPDATE, REACTION):
                self._enqueue(event, data)
        except PARSE_ERRORS as error:
            log.warning("skipped an unreadable %s: %r", event, error)

    def recover_from_gap(self) -> None:
        """Starts fetching the messages that were missed. It is called at the start and after each new login."""
        self._live_from.clear()
        if self._scan:
            self._scan.cancel()
        self._scan = self._tasks.create_task(self._run_scan())
        self._scanning = True
        for channel in self._cursors.channels():
            self._schedule_catch_up(channel)

    async def _run_scan(self) -> None:
        """Finds the channels with missed messages, raises the floor, and then keeps retrying unreadable channels."""
        scan = ChannelScan(
            api=self._api,
            core=self._core,
            directory=self._directory,
            cursors=self._cursors,
            on_found=self._schedule_catch_up,
        )
        await scan.run()
        self._scanning = False
        if self._newest:
            self._cursors.set_floor(self._newest)
        await scan.retry_unreadable()

    def _enqueue(self, event: str, data: Json) -> None:
        channel = data["channel_id"]
        if event == CREATE:
            self._note_message(channel, int(data["id"]))
        queue = self._queue(channel)
        if len(queue) >= MOST_QUEUED:
            queue.clear()
            self._behind.add(channel)
            self._live_from.pop(channel, None)
        queue.append((event, data))
        if event == CREATE:
            self._live_from.setdefault(channel, int(data["id"]))
            self._directory.learn_from_message(data)

    def _note_message(self, channel: str, message: int) -> None:
        """Makes sure that a new message's channel has a cursor, and raises the floor if that is safe."""
        self._newest = max(self._newest, message)
        if not self._scanning:
            # No channel without a cursor has missed anything, so this message is the first unread one there.
            self._cursors.set_if_missing(channel, message - 1)
            self._cursors.set_floor(self._newest)
        elif channel not in self._cursors:
            # The scan has not found this channel yet, so it may have missed earlier messages.
            self._cursors.set_if_missing(channel, message - 1 if self._cursors.first_start else self._cursors.floor)
            self._behind.add(channel)

    def _schedule_catch_up(self, channel: str) -> None:
        """Marks a channel as having unread history, and makes sure that its task is running."""
        self._behind.add(channel)
        self._queue(channel)

    def _queue(self, channel: str) -> deque[tuple[str, Json]]:
        """Returns a channel's queue. If there is none, it creates one and starts the task that empties it."""
        if channel not in self._queues:
            self._queues[channel] = deque()
            self._tasks.create_task(self._run_channel(channel))
        return self._queues[channel]

    async def _run_channel(self, channel_id: str) -> None:
        """Delivers a channel's events until none is left, and then removes its cursor if that is no longer needed."""
        try:
            channel = await keep_trying(self._core, partial(self._directory.get, channel_id))
        except (Rejected, *PARSE_ERRORS) as error:
            log.info("cannot look up the channel %s: %r", channel_id, error)
            self._behind.discard(channel_id)
            self._cursors.drop(channel_id)
        else:
            await self._drain(channel, self._queues[channel_id])
            # An archived thread can fall back on the floor, and history is not read in a channel that is not allowed.
            finished = channel.archived and self._cursors.position(channel_id) <= self._cursors.floor
            if finished or not self._directory.is_allowed(channel):
                self._cursors.drop(channel_id)
        del self._queues[channel_id]
        if channel_id not in self._cursors:
            self._live_from.pop(channel_id, None)

    async def _drain(self, channel: DiscordChannel, queue: deque[tuple[str, Json]]) -> None:
        """Empties a channel's queue. Whenever the channel is behind, its history is read first."""
        while queue or channel.id in self._behind:
            if channel.id not in self._behind:
                await self._deliver_next(channel, queue)
                continue
            self._behind.remove(channel.id)
            if self._directory.is_allowed(channel):
                await self._catch_up(channel)

    async def _deliver_next(self, channel: DiscordChannel, queue: deque[tuple[str, Json]]) -> None:
        """Delivers the first event in the queue. A forward first waits for its comment."""
        event, first = queue[0]
        bundle = [first]
        if event == CREATE and self._directory.is_allowed(channel):
            bundle = await self._wait_for_bundle(queue) or bundle
        # If the channel fell behind during that wait, its queue may have been emptied, and history must come first.
        if channel.id not in self._behind:
            for raw in bundle:
                queue.remove((event, raw))
            await self._deliver(channel, event, bundle)

    async def _wait_for_bundle(self, queue: deque[tuple[str, Json]]) -> list[Json] | None:
        """Returns the next message, or forwards with their comment. Returns None if no comment comes in time."""
        deadline = self._core.monotonic() + forwards.COMMENT_GAP_S
        while True:
            bundle = forwards.first_bundle(raw for event, raw in queue if event == CREATE)
            if bundle or self._core.monotonic() >= deadline:
                return bundle
            await self._core.sleep(LOOK_FOR_COMMENT_S)

    async def _catch_up(self, channel: DiscordChannel) -> None:
        """Delivers a channel's history from its cursor up to the first message that came through the gateway."""
        while True:
            next_page = partial(self._api.messages, channel.id, after=self._cursors.position(channel.id))
            try:
                page = await keep_trying(self._core, next_page)
            except Rejected as refusal:
                self._core.report(
                    f"cannot fetch the missed messages in the channel {channel.id}: {refusal}", topic=channel.id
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

    async def _deliver(self, channel: DiscordChannel, event: str, bundle: list[Json]) -> None:
        """Gives one event, or forwards with their comment, to the core, and then moves the channel's cursor."""
        parts = forwards.as_parts([message for raw in bundle if (message := self._translate(channel, event, raw))])
        if parts:
            await keep_trying(self._core, partial(self._pass_to_core, channel, parts))
        if event == CREATE:
            self._cursors.advance(channel.id, int(bundle[-1]["id"]))

    async def _pass_to_core(self, channel: DiscordChannel, parts: list[Message]) -> None:
        """Calls `Core.receive` for each part, after opening a thread or quoting a thread's first message if needed."""
        first, *rest = parts
        thread = await self._threads.open_for(channel, first)
        for part in (await self._threads.with_starter(channel, first), *rest):
            message = moved_to_thread(part, thread) if thread else part
            receipt = await self._core.receive(mark_unreadable(message))
            if receipt.status == "accepted":
                self._threads.note_accepted(message)

    def _translate(self, channel: DiscordChannel, event: str, raw: Json) -> Message | None:
        """Translates an event. Returns None if it is unreadable, the bot's own, out of date, or not for Claude."""
        if event == UPDATE and not raw.get("edited_timestamp"):
            return None  # The author changed nothing. Discord also sends an update for a pin or a link preview.
        translate = self._translator.reaction if event == REACTION else self._translator.message
        try:
            message = translate(raw, channel)
        except PARSE_ERRORS as error:
            log.warning("skipped an unreadable %s in the channel %s: %r", event, channel.id, error)
            return None
        return message if message and message.sender and self._is_current(event, message) else None

    def _is_current(self, event: str, message: Message) -> bool:
        """Returns False for an old edit or an outdated version of a message. Otherwise records the time of any edit."""
        written_at = message.sent_at or 0
        # Pinning an old message also causes an update, which carries the date of the message's last edit.
        if event == UPDATE and written_at < time_of(self._cursors.floor) - OLDEST_EDIT_S:
            return False
        # History gives a message in its latest version. Earlier versions may still be queued, and must not be delivered
        # after it.
        if written_at < self._edited_at.get(message.id, 0):
            return False
        if message.edited:
            self._edited_at[message.id] = written_at
        return True


async def answer_click(api: DiscordApi, core: Core, directory: ChannelDirectory, click: Json) -> None:
    """Passes a button press to the core, and shows the core's answer to the user who pressed it.

    A button carries everything that the core needs, so one that was sent before a restart still works.
    """
    if click.get("type") != COMPONENT_INTERACTION:
        return
    try:
        # Discord wants an acknowledgement within three seconds, so it is sent without waiting for the core. The press
        # counts even if the acknowledgement fails.
        acknowledged, outcome = await asyncio.gather(
            _acknowledge(api, click), _pass_click_to_core(core, directory, click)
        )
        if acknowledged and outcome:
            note = message_body(Outgoing("", outcome), EPHEMERAL_FLAG)
            ids = {"webhook_id": click["application_id"], "webhook_token": click["token"]}
            await api.call("POST", "/webhooks/{webhook_id}/{webhook_token}", {"json": note}, **ids)
    except (ChannelError, *PARSE_ERRORS) as error:
        log.warning("could not answer a click: %r", error)


async def _acknowledge(api: DiscordApi, click: Json) -> bool:
    """Tells Discord that a button press has arrived, and returns whether that worked."""
    path = "/interactions/{webhook_id}/{webhook_token}/callback"
    options = {"json": {"type": DEFERRED_UPDATE}}
    try:
        await api.call("POST", path, options, webhook_id=click["id"], webhook_token=click["token"])
    except ChannelError as error:
        log.warning("could not acknowledge a click: %s", error)
        return False
    return True


async def _pass_click_to_core(core: Core, directory: ChannelDirectory, click: Json) -> str:
    """Gives a button press to the core, and returns the line to show the user who pressed it."""
    user = click["member"]["user"] if click.get("member") else click["user"]
    try:
        channel = parse_channel(click["channel"]) if click.get("channel") else await directory.get(click["channel_id"])
        name = user.get("username", "")
        return await core.tap(
            Tap(click["data"]["custom_id"], user["id"], channel.id, sender_name=name, room=channel.room)
        )
    except ChannelError as error:
        return f"Your choice may not have been recorded: {error}. Press the button again."
