"""Polls Telegram for updates, and hands them to the core. This is what the bridge does while it runs.

Telegram keeps an update until a later `getUpdates` call confirms it, by passing a higher offset. The library's own
polling loop confirms updates that are only in memory, so a crash would lose them. This loop confirms an update only
after the core has stored it.
"""

import asyncio
import contextlib
from collections.abc import Container
from typing import Any

from channelkit import ChannelError, Core, Message, Rejected, Retry, Unavailable
from channelkit_bridges.telegram.addresses import TelegramAddress, follow_upgrade
from channelkit_bridges.telegram.api import PollingConflict, TelegramApi, WebhookSet
from channelkit_bridges.telegram.menu import follow_apps
from channelkit_bridges.telegram.message_parts import may_be_comment
from channelkit_bridges.telegram.privacy_mode import watch_groups
from channelkit_bridges.telegram.reading import CallbackTap, GroupUpgrade, ParsedUpdate, UpdateReader
from channelkit_bridges.telegram.topics import MessageTopics
from channelkit_bridges.unreadable import mark_unreadable

POLL_S = 25
# A poll is abandoned after this long, because a network fault can leave the socket open and silent for ever.
DEADLINE_S = POLL_S + 15
# A conflict with another polling program is shown for this long. The two take turns at getting through, so one
# successful poll does not prove that the other has stopped.
CONFLICT_SHOWN_S = 90
# The advice on how to allow a group stays in `channelkit status` for this long.
HINT_SHOWN_S = 600
# A text waits this long in case it is the comment on a forward, which follows at once but seldom in the same poll.
FORWARD_WAIT_S = 0.25
MOST_PER_POLL = 100  # core.telegram.org/bots/api#getupdates
LONGEST_TAP_ANSWER = 200  # core.telegram.org/bots/api#answercallbackquery


class TelegramPoller:
    """Receives one bot's updates. `sent_messages` holds the chat and message ID of the bot's latest messages."""

    def __init__(
        self, *, core: Core, api: TelegramApi, sent_messages: Container[tuple[int, int]], topics: MessageTopics
    ) -> None:
        self._core = core
        self._api = api
        self._topics = topics
        self._reader = UpdateReader(api.bot, sent_messages, topics)
        self._offset: int | None = None
        """The next poll confirms every update below this ID.

        It need not survive a restart: Telegram sends unconfirmed updates again, and the core drops duplicates.
        """
        self._held_back_id: int | None = None
        """The update that last waited for a forward to follow it. No update waits twice."""

    async def run(self) -> None:
        """Polls until cancelled. It retries temporary failures itself, and raises others, such as a refused token."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(watch_groups(self._core, self._api))
                self._tasks.create_task(follow_apps(self._core, self._api))
                await self._poll_for_ever()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _poll_for_ever(self) -> None:
        failures = 0
        problem = ""
        conflict_until = 0.0
        while True:
            try:
                # While a problem is shown, the poll does not wait for updates, so that a recovery is noticed at once.
                updates = await self._poll(0 if problem else POLL_S)
                await self._handle_batch(updates)
            except (Retry, Rejected, Unavailable) as failure:
                failures += 1
                if isinstance(failure, PollingConflict):
                    conflict_until = self._core.monotonic() + CONFLICT_SHOWN_S
                    self._core.report(str(failure), topic="rival", for_s=CONFLICT_SHOWN_S)
                problem = _problem_to_show(failure, failures)
                self._core.report(problem, topic="poll")
                await self._core.back_off(failures, failure)
            else:
                problem = ""
                self._core.report(None, topic="poll")
                # The pauses keep growing for as long as another program may be polling.
                if self._core.monotonic() >= conflict_until:
                    failures = 0

    async def _poll(self, wait_s: int) -> list[dict[str, Any]]:
        """Makes one `getUpdates` call. Raises `Retry` if there is no answer within `DEADLINE_S` on the hub's clock."""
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
        # The offset has confirmed its updates, and must not be sent again. After a week without updates Telegram
        # restarts their IDs at random, and an old offset could confirm new ones unread.
        self._offset = None
        return updates

    async def _handle_batch(self, updates: list[dict[str, Any]]) -> None:
        """Hands each update to the core, and then moves the offset past it.

        If the last one could be the comment on a forward, it is left unconfirmed once. The next poll then returns it
        together with any forward that has followed.
        """
        hold_back = bool(updates) and may_be_comment(updates[-1]) and updates[-1]["update_id"] != self._held_back_id
        ready = updates[:-1] if hold_back else updates
        for update, parsed in zip(ready, self._reader.read(ready), strict=True):
            await self._handle(parsed)
            self._offset = update["update_id"] + 1
        if hold_back:
            self._held_back_id = self._offset = updates[-1]["update_id"]
            # A full batch means that there is a backlog, in which any forward is already waiting.
            await self._core.sleep(FORWARD_WAIT_S if len(updates) < MOST_PER_POLL else 0)

    async def _handle(self, parsed: ParsedUpdate) -> None:
        match parsed:
            case Message() as message:
                receipt = await self._core.receive(mark_unreadable(message))
                if receipt.status == "refused":
                    self._suggest_allowing_group(message)
                else:
                    # The chat works again, so any report that the bot cannot send there is withdrawn.
                    self._core.report(None, topic=f"chat {message.chat}")
                    if message.id:
                        await self._topics.remember(TelegramAddress.parse(message.chat), int(message.id))
            case CallbackTap(tap, query_id):
                answer = await self._core.tap(tap)
                self._tasks.create_task(self._answer_tap(query_id, answer))
            case GroupUpgrade(old, new):
                # `follow_upgrade` has already shown the failure in `channelkit status`.
                with contextlib.suppress(Rejected):
                    await follow_upgrade(self._core, old, new)

    async def _answer_tap(self, query_id: str, text: str) -> None:
        """Shows a line to whoever pressed a button. The press has already counted, so a failure here is ignored."""
        with contextlib.suppress(ChannelError), self._api.translating_errors():
            await self._api.bot.answer_callback_query(query_id, text[:LONGEST_TAP_ANSWER])

    def _suggest_allowing_group(self, message: Message) -> None:
        """Shows in `channelkit status` how to allow a group in which an approver has addressed the bot.

        Telegram's apps do not show a group's ID, so this is how the user learns it.
        """
        if not message.room or not message.mentioned or not self._core.approves(message.sender):
            return
        group = message.room.parent or message.room.id
        if not {group, message.room.id} & set(self._core.rooms()):
            remedy = f"To allow it: channelkit access telegram group add {group}"
            hint = f"{message.sender} wrote to the bot in {message.chat}, which is not an allowed group. {remedy}"
            self._core.report(hint, topic=f"unlisted {group}", for_s=HINT_SHOWN_S)


def _problem_to_show(failure: ChannelError, failures: int) -> str:
    """Returns what `channelkit status` should say after this many failures, or "" if it should say nothing."""
    if isinstance(failure, Unavailable):
        return f"{failure}; Telegram keeps new messages for 24 hours"
    # One dropped connection is routine. A conflict is reported separately, so that it outlasts a successful poll.
    lasting = failures > 1 or isinstance(failure, WebhookSet)
    return str(failure) if lasting and not isinstance(failure, PollingConflict) else ""
