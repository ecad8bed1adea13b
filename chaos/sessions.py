"""Claude's side: hosts that queue their pushes, take them into turns, list digests and reply."""

import asyncio
import contextlib
import math
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import psutil

from channelkit.testing import FakeHost, Pushed, Rig, until
from chaos.ledger import Host, Ledger, Prompt, Push, Reply, numbers_in

BRIDGES = ("webhook", "telegram", "discord")
SEATS = (("shop", "shop"), ("blog", "blog"), ("shop", "till"))
"""The folder and name of each session. One that ends is followed by another with the same, which `/use` waits for."""
REPLY_TO_ONE_IN = 30
LOOK_EVERY_S = 0.02


@dataclass(slots=True, eq=False)
class Session:
    name: str
    """In the ledger, where no two have the same."""
    folder: str
    given_name: str
    host: FakeHost
    connector: psutil.Process
    stalls: int = 0
    """While there are any, pushes wait in the host's queue."""
    stopped: bool = False
    """It takes no turn, and no other fault touches it."""
    dead: bool = False
    queue: deque[tuple[Pushed, Push]] = field(default_factory=deque)


class Sessions:
    def __init__(self, rig: Rig, ledger: Ledger, tasks: asyncio.TaskGroup) -> None:
        self.connected: list[Session] = []
        """Oldest first, which is the one that the hub prefers."""
        self.calls_under_way = 0
        self.all_stalled = False
        self._cut_off: list[Session] = []
        self._vacant = deque(SEATS)
        self._showed: dict[int, Session] = {}
        self._rig, self._ledger, self._tasks = rig, ledger, tasks

    @property
    def awake(self) -> list[Session]:
        return [session for session in self.connected if not session.stopped]

    async def open(self) -> None:
        folder, given_name = self._vacant.popleft()
        name = f"host{len(self._ledger.hosts) + 1}"
        self._ledger.hosts[name] = Host(folder)
        self._rig.project = self._rig.project.with_name(folder)  # The rig starts its next host there.
        self._rig.project.mkdir(exist_ok=True)
        host = await self._rig.session(*BRIDGES, name=given_name, busy=True)
        (connector,) = psutil.Process(host.process.pid).children()
        self.connected.append(Session(name, folder, given_name, host, connector))

    def that_showed(self, number: int) -> Session | None:
        return self._showed.get(number)

    async def offer(self, session: Session, chat: str, choices: Sequence[str]) -> str:
        """Returns the message's ID, or nothing if the session was not told of one."""
        result = await self._reply(session, Reply(chat), chat_id=chat, choices=choices)
        return found[1] if (found := re.match(r"sent \(id: (\d+)\)", result)) else ""

    def close(self, session: Session) -> None:
        """As when its user quits."""
        self._take_arrivals(session)
        self._part_with(session)
        session.dead = True
        _close_stdin(session)

    def kill_connector(self, session: Session) -> None:
        """The host lives on, and still works through its queue."""
        self._part_with(session)
        self._ledger.hosts[session.name].was_killed = True
        session.connector.kill()

    def kill_host(self, session: Session) -> None:
        """Its queue dies with it, and the connector is left to notice."""
        self._ledger.hosts[session.name].was_killed = True
        session.host.process.kill()
        self.close(session)

    def leave(self) -> None:
        for session in list(self.connected):
            self.close(session)

    async def run(self) -> None:
        while True:
            self.look()
            await asyncio.sleep(LOOK_EVERY_S)

    def look(self) -> None:
        # What a session got before it was cut off came before any repeat of it.
        for session in (*self._cut_off, *self.connected):
            if session.dead:
                continue
            self._take_arrivals(session)
            while session.queue and not (session.stalls or session.stopped or self.all_stalled):
                self._take_turn(session, *session.queue.popleft())

    def _part_with(self, session: Session) -> None:
        self.connected.remove(session)
        self._cut_off.append(session)
        self._vacant.append((session.folder, session.given_name))
        self._ledger.hosts[session.name].pushes_before_end = len(self._ledger.pushes)

    def _take_arrivals(self, session: Session) -> None:
        host, ledger = session.host, self._ledger
        for event in host.events:
            size = int(event.meta.get("digest", 0))
            numbers = [] if size else ledger.numbers_of(event.content, event.chat_id, event.meta)
            push = Push(event.event_id, "redelivered" in event.meta, numbers, size, session.name)
            ledger.pushes.append(push)
            session.queue.append((event, push))
            if size:
                self.calls_under_way += 1
                self._tasks.create_task(self._list_digest(push))
        for request_id, behaviour in host.verdicts:
            ledger.prompts.setdefault(request_id, Prompt("nobody")).verdicts.append((session.name, behaviour))
        host.events.clear()
        host.verdicts.clear()

    def _take_turn(self, session: Session, event: Pushed, push: Push) -> None:
        session.host.see(event)
        self._ledger.turns.append(push)
        push.shown_after_end = session not in self.connected
        self._showed.update(dict.fromkeys(push.numbers, session))
        if not push.digest_size and push.numbers and push.numbers[0] % REPLY_TO_ONE_IN == 0:
            if event.meta["bridge"] == "webhook":
                reply = Reply(self._ledger.sent[push.numbers[0]].reply_to, alert=push.numbers[0])
            else:
                reply = Reply(event.chat_id)
            if reply.chat:
                self.calls_under_way += 1
                self._tasks.create_task(self._answer(session, event, reply))

    async def _answer(self, session: Session, event: Pushed, reply: Reply) -> None:
        await self._reply(session, reply, chat_id=event.chat_id)
        self.calls_under_way -= 1

    async def _reply(self, session: Session, reply: Reply, **arguments: object) -> str:
        """Returns the tool's result, or nothing if the call failed."""
        if session not in self.connected:
            return ""
        ledger = self._ledger
        reply.host, reply.turns_before_call = session.name, len(ledger.turns)
        ledger.replies.append(reply)
        result = await _call(session, "reply", final="", text=f"reply #{len(ledger.replies) - 1}", **arguments)
        if result is not None:
            if not session.dead:
                self._take_arrivals(session)
            reply.acknowledged, reply.pushes_before_result = True, len(ledger.pushes)
        return result or ""

    async def _list_digest(self, push: Push) -> None:
        """As the digest tells Claude to. Any session will do, since this one may not live long enough."""
        listed = 0
        while listed < push.digest_size:
            page = await until(partial(self._page, push.event_id, listed), math.inf)
            if not (lines := page.count("\n- ")):
                self._ledger.mishaps.append(f"inbox lists {listed} of the {push.digest_size} in {push.event_id}")
                break
            listed += lines
            push.numbers += numbers_in(page)
        self.calls_under_way -= 1

    async def _page(self, digest: str, offset: int) -> str | None:
        if not self.awake:
            return None
        return await _call(self.awake[-1], "inbox", final="has no event", event_id=digest, offset=offset)


async def _call(session: Session, tool: str, *, final: str = "", **arguments: object) -> str | None:
    """The result, or an error with the `final` words. None for any other error, or if the connector has gone."""
    calling = asyncio.create_task(session.host.call(tool, **arguments))
    try:
        while not (await asyncio.wait([calling], timeout=1))[0]:
            if session.host.process.returncode is not None:
                return None
    finally:
        calling.cancel()
    result = calling.result()
    return result.text if not result.is_error or (final and final in result.text) else None


def _close_stdin(session: Session) -> None:
    assert session.host.process.stdin
    session.host.process.stdin.close()


def is_gone(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
