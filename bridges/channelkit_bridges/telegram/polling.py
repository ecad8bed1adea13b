"""The `getUpdates` loop. The library's own confirms updates that are only in memory; this one stores first."""

import asyncio
import contextlib
from collections.abc import Container
from typing import Any

from channelkit import ChannelError, Core, Message, Rejected, Retry, Unavailable
from channelkit_bridges.telegram.api import Api, RivalPoller, WebhookSet
from channelkit_bridges.telegram.chats import Address, follow_upgrade
from channelkit_bridges.telegram.groups import watch_groups
from channelkit_bridges.telegram.parts import may_be_comment
from channelkit_bridges.telegram.reading import Press, Reader, Reading, Upgrade
from channelkit_bridges.telegram.topics import Topics
from channelkit_bridges.unreadable import mark_unreadable

POLL_S = 25
# A network fault can leave the socket open and silent for ever.
DEADLINE_S = POLL_S + 15
# Two pollers take turns at winning, so one good poll does not show that the other has gone.
RIVAL_REMEMBERED_S = 90
HINT_SHOWN_S = 600
# A forward follows its comment at once, but seldom within the same poll.
FORWARD_WAIT_S = 0.25
MOST_PER_POLL = 100  # core.telegram.org/bots/api#getupdates
LONGEST_TAP_ANSWER = 200  # core.telegram.org/bots/api#answercallbackquery


class Poller:
    def __init__(self, core: Core, api: Api, recent: Container[tuple[int, int]], topics: Topics) -> None:
        self._core = core
        self._api = api
        self._topics = topics
        self._reader = Reader(api.bot, recent, topics)
        self._offset: int | None = None
        """Never saved: Telegram keeps what is unconfirmed, and the core knows what it has stored."""
        self._put_off: int | None = None

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(watch_groups(self._core, self._api))
                await self._poll_for_ever()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _poll_for_ever(self) -> None:
        failures, healthy, rival_until = 0, True, 0.0
        while True:
            try:
                # After a failure, a short poll shows at once whether it is over.
                await self._take(await self._poll(POLL_S if healthy else 0))
            except (Retry, Rejected, Unavailable) as failure:
                failures += 1
                if isinstance(failure, RivalPoller):
                    rival_until = self._core.monotonic() + RIVAL_REMEMBERED_S
                    self._core.report(str(failure), topic="rival", for_s=RIVAL_REMEMBERED_S)
                healthy = not (problem := _worth_showing(failure, failures))
                self._core.report(problem, topic="poll")
                await self._core.back_off(failures, failure)
            else:
                self._core.report(None, topic="poll")
                failures, healthy = failures if self._core.monotonic() < rival_until else 0, True

    async def _poll(self, wait_s: int) -> list[dict[str, Any]]:
        polling = asyncio.create_task(self._api.updates(self._offset, wait_s))
        deadline = asyncio.create_task(self._core.sleep(DEADLINE_S))
        try:
            done, _ = await asyncio.wait((polling, deadline), return_when=asyncio.FIRST_COMPLETED)
        finally:
            polling.cancel()
            deadline.cancel()
            await asyncio.gather(polling, deadline, return_exceptions=True)
        if polling not in done:
            raise Retry(f"Telegram has not answered for {DEADLINE_S} s; check the network and HTTPS_PROXY")
        updates = polling.result()
        # It has done its work. After a quiet week IDs restart at random, and an old offset would confirm them unread.
        self._offset = None
        return updates

    async def _take(self, updates: list[dict[str, Any]]) -> None:
        """A last update that may be a comment is left with Telegram, to come again with whatever it forwards."""
        waits = bool(updates) and may_be_comment(updates[-1]) and updates[-1]["update_id"] != self._put_off
        ready = updates[:-1] if waits else updates
        for update, reading in zip(ready, self._reader.read(ready), strict=True):
            await self._act(reading)
            self._offset = update["update_id"] + 1
        if waits:
            self._put_off = self._offset = updates[-1]["update_id"]
            await self._core.sleep(FORWARD_WAIT_S if len(updates) < MOST_PER_POLL else 0)

    async def _act(self, reading: Reading) -> None:
        match reading:
            case Message():
                if (await self._core.receive(mark_unreadable(reading))).status == "refused":
                    self._point_out_group(reading)
                else:
                    self._core.report(None, topic=f"chat {reading.chat}")
                    if reading.id:
                        await self._topics.note(Address.parse(reading.chat), int(reading.id))
            case Press(tap, query_id):
                self._tasks.create_task(self._answer(query_id, await self._core.tap(tap)))
            case Upgrade(old, new):
                with contextlib.suppress(Rejected):
                    await follow_upgrade(self._core, old, new)

    async def _answer(self, query_id: str, text: str) -> None:
        """The tap has already counted, so an answer that is too late does no harm."""
        with contextlib.suppress(ChannelError), self._api.translating():
            await self._api.bot.answer_callback_query(query_id, text[:LONGEST_TAP_ANSWER])

    def _point_out_group(self, message: Message) -> None:
        """Telegram's apps do not show a group's ID, so this is how its owner learns it."""
        if not message.room or not message.mentioned or not self._core.approves(message.sender):
            return
        group = message.room.parent or message.room.id
        if not {group, message.room.id} & set(self._core.rooms()):
            remedy = f"To allow it: channelkit access telegram group add {group}"
            hint = f"{message.sender} wrote to the bot in {message.chat}, which is not an allowed group. {remedy}"
            self._core.report(hint, topic=f"unlisted {group}", for_s=HINT_SHOWN_S)


def _worth_showing(failure: ChannelError, failures: int) -> str:
    if isinstance(failure, Unavailable):
        return f"{failure}; Telegram keeps new messages for 24 hours"
    # One dropped connection is routine, and a rival is shown for longer than one poll.
    lasting = failures > 1 or isinstance(failure, WebhookSet)
    return str(failure) if lasting and not isinstance(failure, RivalPoller) else ""
