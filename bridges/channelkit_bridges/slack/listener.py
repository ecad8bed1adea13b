"""Keeps one socket open, and acknowledges each envelope once what it holds is on disk."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from channelkit import ChannelError, Core, Reconnection, Retry, Unavailable
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.catching_up import CatchUp
from channelkit_bridges.slack.inbound import Inbound
from channelkit_bridges.slack.link import LOOK_S, Link
from channelkit_bridges.slack.workspace import Workspace

log = logging.getLogger(__name__)

MOST_WAITING = 10_000
CATCH_UP_AGAIN_S = 10
RIVAL = "another program is connected to this Slack app and takes some of its messages; stop it, or give it its own app"

Queue = asyncio.Queue[tuple[Link, Json] | None]


@contextlib.contextmanager
def _skipping_malformed() -> Iterator[None]:
    """A payload of a shape that we do not know would fail again on every retry, and hold up the rest."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        log.warning("a Slack payload could not be read", exc_info=True)


class Listener:
    def __init__(self, workspace: Workspace, core: Core) -> None:
        self._workspace, self._core = workspace, core
        self._inbound = Inbound(workspace, core)
        self._catch_up = CatchUp(workspace, core, self._take_missed)
        # Presses have a queue of their own, so that an approval never waits for history.
        self._events: Queue = asyncio.Queue(MOST_WAITING)
        self._presses: Queue = asyncio.Queue(MOST_WAITING)
        self._link: Link | None = None
        self._catch_up_at = 0.0

    async def connect(self) -> None:
        await self._catch_up.save()
        self._core.report(RIVAL if await self._open() > 1 else None, topic="rival")

    async def run(self) -> None:
        jobs = (self._stay_connected, self._take_events, self._take_presses, self._watch_tokens)
        tasks = [asyncio.create_task(job()) for job in jobs]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        if link := self._link:
            self._link = None
            await link.hang_up()

    async def _open(self) -> int:
        self._link = Link(self._workspace.api, await self._workspace.api.socket_url(), self._enqueue)
        # Before the first envelope, which must not move the mark past the gap.
        self._catch_up.fall_behind()
        self._catch_up_at = float("inf")
        sockets = await self._link.open()
        self._catch_up.fall_behind()
        self._catch_up_at = 0
        with contextlib.suppress(asyncio.QueueFull):
            self._events.put_nowait(None)
        return sockets

    async def _stay_connected(self) -> None:
        """Slack replaces a socket every few hours. If no new one can be had, the hub restarts the bridge."""
        reconnection = Reconnection(self._core.monotonic, self._core.sleep)
        while self._link:
            reconnection.connected()
            await self._link.wait_until_lost()
            await self.close()
            await reconnection.pause()
            # Slack may still count the socket that we lost, so a higher count proves no rival.
            if await self._open() == 1:
                self._core.report(None, topic="rival")

    async def _watch_tokens(self) -> None:
        raise await asyncio.shield(self._workspace.api.locked_out)

    def _enqueue(self, link: Link, envelope: Json) -> None:
        try:
            (self._presses if envelope.get("type") == "interactive" else self._events).put_nowait((link, envelope))
        except asyncio.QueueFull:
            self._catch_up.fall_behind()

    async def _take_events(self) -> None:
        while True:
            if self._catch_up.behind and self._core.monotonic() >= self._catch_up_at:
                await self._try_catching_up()
            self._report_unreadable()
            try:
                async with asyncio.timeout(LOOK_S if self._catch_up.behind else None):
                    taken = await self._events.get()
            except TimeoutError:
                continue
            if taken:
                await self._take_event(*taken)

    async def _take_event(self, link: Link, envelope: Json) -> None:
        event = envelope["payload"].get("event")
        try:
            with _skipping_malformed():
                await self._inbound.event(event)
                match event:
                    case {"type": "message" | "app_mention", "channel": str(channel), "ts": str(ts)}:
                        await self._catch_up.passed(channel, ts)
        except (Retry, Unavailable) as error:
            self._catch_up.fall_behind()
            self._put_off(error)
        else:
            await link.acknowledge(envelope)

    async def _take_missed(self, channel: str, posted: Json) -> None:
        with _skipping_malformed():
            await self._inbound.message(channel, posted)

    async def _try_catching_up(self) -> None:
        try:
            await self._catch_up.run()
            self._core.report(None, topic="delay")
        except ChannelError as error:
            self._put_off(error)

    def _put_off(self, error: ChannelError) -> None:
        asked_s = error.after_s if isinstance(error, Retry) else None
        self._catch_up_at = self._core.monotonic() + (asked_s or CATCH_UP_AGAIN_S)
        self._core.report(f"some messages are still waiting in Slack: {error}", topic="delay")

    async def _take_presses(self) -> None:
        while taken := await self._presses.get():
            link, envelope = taken
            answer = None
            try:
                with _skipping_malformed():
                    if envelope["payload"].get("type") == "block_actions":
                        answer = await self._inbound.press(envelope["payload"])
            except Unavailable:
                continue  # Slack tells whoever pressed that the app did not respond.
            await link.acknowledge(envelope)
            if answer:
                await self._workspace.whisper(*answer)

    def _report_unreadable(self) -> None:
        unreadable = (f"the chat {name} cannot be read: {why}" for name, why in self._catch_up.unreadable.items())
        self._core.report(next(unreadable, None), topic="unreadable")
