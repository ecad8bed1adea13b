"""Claude's side: hosts that queue their pushes, take them into turns, list digests and reply. One has hooks."""

import asyncio
import contextlib
import math
import random
import re
from collections import deque
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, get_args

import psutil

from channelkit.testing import FakeHost, Pushed, Rig, until
from devtools.chaos.ledger import Ending, HookedTurn, Host, Ledger, Prompt, Push, Reply, numbers_in

BRIDGES = ("webhook", "telegram", "discord")
SEATS = (("shop", "shop"), ("blog", "blog"), ("shop", "till"))
"""The folder and name of each session. One that ends is followed by another with the same, which `/use` waits for."""
SEAT_WITH_HOOKS = SEATS[0]
REPLY_TO_ONE_IN = 30
LONGEST_TURN_S = 0.1
LOOK_EVERY_S = 0.02

_T = TypeVar("_T")


class _SessionEnded(Exception):
    """It ends the session's turn."""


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
    is_cut_off: bool = False
    is_in_turn: bool = False
    """Only with hooks does a turn take any time."""
    queue: deque[tuple[Pushed, Push]] = field(default_factory=deque)

    @property
    def has_hooks(self) -> bool:
        """They are all fired from here. `FakeHost` would record a prompt before its hook had returned."""
        return (self.folder, self.given_name) == SEAT_WITH_HOOKS


class Sessions:
    def __init__(self, rig: Rig, ledger: Ledger, tasks: asyncio.TaskGroup, dice: random.Random) -> None:
        self.connected: list[Session] = []
        """Oldest first, which is the one that the hub prefers."""
        self.calls_under_way = 0
        self.all_stalled = False
        self._cut_off: list[Session] = []
        self._vacant = deque(SEATS)
        self._showed: dict[int, Session] = {}
        self._listings: dict[Push, asyncio.Task[None]] = {}
        self._rig, self._ledger, self._tasks, self._dice = rig, ledger, tasks, dice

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
            while session.queue and not self._is_held_up(session):
                if not session.has_hooks:
                    self._take_turn(session, *session.queue.popleft())
                elif not self._begin_hooked_turn(session):
                    break

    def _is_held_up(self, session: Session) -> bool:
        return bool(session.stalls) or session.stopped or self.all_stalled

    def _part_with(self, session: Session) -> None:
        self.connected.remove(session)
        self._cut_off.append(session)
        session.is_cut_off = True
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
                self._listings[push] = self._tasks.create_task(self._list_digest(push))
        for request_id, behaviour in host.verdicts:
            ledger.prompts.setdefault(request_id, Prompt("nobody")).verdicts.append((session.name, behaviour))
        host.events.clear()
        host.verdicts.clear()

    def _show(self, session: Session, event: Pushed, push: Push, *, joins_turn: bool = False) -> None:
        session.host.see(event, joins_turn=joins_turn)
        self._ledger.turns.append(push)
        push.shown_after_end = session not in self.connected
        self._showed.update(dict.fromkeys(push.numbers, session))

    def _take_turn(self, session: Session, event: Pushed, push: Push) -> None:
        self._show(session, event, push)
        if (reply := self._reply_for(push)) and push.numbers[0] % REPLY_TO_ONE_IN == 0:
            self.calls_under_way += 1
            self._tasks.create_task(self._answer(session, event, reply))

    def _reply_for(self, push: Push) -> Reply | None:
        """None for a digest, and for an alert whose answer would reach no chat."""
        if push.digest_size or not push.numbers:
            return None
        sent = self._ledger.sent[push.numbers[0]]
        return Reply(sent.destination, alert=push.numbers[0] if sent.is_alert else None) if sent.destination else None

    def _begin_hooked_turn(self, session: Session) -> bool:
        """Returns whether it took anything from the queue."""
        if session not in self.connected:  # Its hooks fail at once, so nothing makes it wait.
            event, push = session.queue.popleft()
            self._show(session, event, push)
            self._ledger.hooked_turns.append(HookedTurn(session.name, [push]))
            return True
        if not session.is_in_turn:
            session.is_in_turn = True
            self.calls_under_way += 1
            self._tasks.create_task(self._play_hooked_turn(session, session.queue[0][0]))
        return False

    async def _play_hooked_turn(self, session: Session, first: Pushed) -> None:
        self._ledger.hooked_turns.append(turn := HookedTurn(session.name, []))
        with contextlib.suppress(_SessionEnded):
            await self._hook(session, "UserPromptSubmit", prompt=session.host.tag(first))
            await self._wait_until_free(session)
            self._take_into(turn, session, joins_turn=False)
            await self._run_a_tool(session, turn)
            await self._end_turn(session, turn, first)
        session.is_in_turn = False
        self.calls_under_way -= 1

    def _take_into(self, turn: HookedTurn, session: Session, *, joins_turn: bool) -> None:
        event, push = session.queue.popleft()
        self._show(session, event, push, joins_turn=joins_turn)
        turn.pushes.append(push)
        if not push.digest_size and not push.numbers:
            turn.unnumbered_for.add("" if event.meta["bridge"] == "webhook" else event.chat_id)

    async def _run_a_tool(self, session: Session, turn: HookedTurn) -> None:
        """What is in the queue meanwhile joins the turn, as in Claude Code."""
        await self._hook(session, "PreToolUse", tool_name="Read")
        await asyncio.sleep(self._dice.uniform(0, LONGEST_TURN_S))
        await self._wait_until_free(session)
        prompts = [session.host.tag(event) for event, _ in session.queue]
        await asyncio.gather(*(_fire(session, "UserPromptSubmit", prompt=each) for each in prompts))
        await self._wait_until_free(session)
        for _ in prompts:
            self._take_into(turn, session, joins_turn=True)
        await self._hook(session, "PostToolBatch")
        await asyncio.gather(*(self._listings[push] for push in turn.pushes if push.digest_size))

    async def _end_turn(self, session: Session, turn: HookedTurn, first: Pushed) -> None:
        ledger, text = self._ledger, ""
        ending: Ending = self._dice.choice(get_args(Ending))
        if ending == "a reply":
            await self._wait_until_free(session)
            if reply := self._reply_for(turn.pushes[0]):
                await self._reply(session, reply, chat_id=first.chat_id)
            else:
                ending = "a final text"
        await self._wait_until_free(session)
        if ending == "a final text":
            # With several audiences, it may be shown to none.
            chats = {ledger.sent[number].destination for number in turn.numbers} | turn.unnumbered_for
            turn.final_text, text = Reply(chats.pop() if len(chats) == 1 else ""), f"reply #{len(ledger.replies)}"
            ledger.replies.append(turn.final_text)
        self._take_arrivals(session)
        turn.ending, turn.others_waited = ending, bool(session.queue)
        if ending == "a failure":
            await self._hook(session, "StopFailure", error="rate_limit")
        else:
            await self._hook(session, "Stop", last_assistant_message=text)
        turn.replies_before_end = len(ledger.replies)

    async def _hook(self, session: Session, event: str, **fields: object) -> None:
        await self._wait_until_free(session)
        await _fire(session, event, **fields)

    async def _wait_until_free(self, session: Session) -> None:
        while session in self.connected and self._is_held_up(session):
            await asyncio.sleep(LOOK_EVERY_S)
        if session not in self.connected:
            raise _SessionEnded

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
    result = await _unless_gone(session, session.host.call(tool, **arguments))
    if result and (not result.is_error or (final and final in result.text)):
        return result.text
    return None


async def _unless_gone(session: Session, request: Coroutine[None, None, _T]) -> _T | None:
    calling = asyncio.create_task(request)
    try:
        while not (await asyncio.wait([calling], timeout=1))[0]:
            if session.host.process.returncode is not None:
                return None
    finally:
        calling.cancel()
    return calling.result()


async def _fire(session: Session, event: str, **fields: object) -> None:
    try:
        await _unless_gone(session, session.host.hook(event, **fields))
    except KeyError:  # `FakeHost.hook` finds no result if the connector has gone.
        if not session.is_cut_off:
            raise


def _close_stdin(session: Session) -> None:
    assert session.host.process.stdin
    session.host.process.stdin.close()


def is_gone(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
