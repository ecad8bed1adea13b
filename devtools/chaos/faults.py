"""The things that go wrong. Each returns once it is over, or once only channelkit can put it right."""

import asyncio
import contextlib
import fcntl
import math
import os
import random
import resource
import signal
import sqlite3
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import psutil

from channelkit.config.files import replace_text
from channelkit.store.rescue import SIDE_FILES
from channelkit.testing import until
from channelkit.testing.telegram import TelegramFault
from devtools.chaos.platforms import DEPUTIES, MEMBERS, without_approver
from devtools.chaos.sessions import is_gone
from devtools.chaos.stage import Stage

KILL_HUB = "hub killed"
STOP_HUB = "hub stopped"
KILL_THREE_HOSTS = "three hosts killed in a row"
STOP_SESSION = "session stopped"
FILL_DISK = "disk full"
EXHAUST_DESCRIPTORS = "descriptors exhausted"
MOVE_DATABASE = "database moved"
DAMAGE_PAGE = "page damaged"
STEP_CLOCK = "clock stepped"
REVOKE = "approver removed"
REVOKE_WITH_TYPO = "approver removed with a typo"
REVOKE_UNREAD = "approver removed with no descriptors"
READ_OUTCOMES = "outcomes read"
"""It is no fault, but has to keep out of the way of some."""

TAKEOVER_WAIT_S = 6
# The hub gives a session 30 s to show a sign of its events.
SESSION_STOPPED_S = 35
# The hub looks at its files once a second.
FILES_READ_WITHIN_S = 1.2
# It tries as often to save a turn that it could not.
SAVED_AGAIN_WITHIN_S = 1.2
STDIO_DESCRIPTORS = 3
HOUR_S, YEAR_S = 3600, 365 * 86400
TYPOS = ("[[[", "[hub]\nlinger = 1", "[telegran]")
ANY_REQUEST = r" /api/"


async def kill_hub(stage: Stage, dice: random.Random) -> None:
    hub = await stage.hub()
    # The hub has just answered, and so is between two pieces of work.
    await asyncio.sleep(dice.uniform(0, 0.1))
    with contextlib.suppress(psutil.NoSuchProcess):
        hub.kill()


async def stop_hub(stage: Stage, dice: random.Random) -> None:
    """Nothing here ends it, so this is over only once a connector has."""
    hub = await stage.hub()
    await asyncio.sleep(dice.uniform(0, 0.1))
    hub.suspend()
    try:
        await until(lambda: is_gone(hub), math.inf)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            hub.resume()


async def kill_connector(stage: Stage, dice: random.Random) -> None:
    stage.sessions.kill_connector(await stage.session(dice))
    await stage.sessions.open()


async def kill_host(stage: Stage, dice: random.Random) -> None:
    """In a turn, so that it dies with pushes in its queue."""
    session = await stage.session(dice)
    session.stalls += 1
    await asyncio.sleep(dice.uniform(0, 0.5))
    if session not in stage.sessions.connected:
        session.stalls -= 1
        return await kill_host(stage, dice)
    stage.sessions.kill_host(session)
    return await stage.sessions.open()


async def kill_three_hosts(stage: Stage, dice: random.Random) -> None:
    """Each dies with the same pushes unseen, which is what makes an event `unconfirmed`."""
    sessions = stage.sessions
    sessions.all_stalled = True
    for _ in range(3):
        with contextlib.suppress(AssertionError):
            await until(lambda: any(each.queue for each in sessions.awake), TAKEOVER_WAIT_S)
        fallback = await stage.session(dice)
        sessions.kill_host(next((each for each in sessions.awake if each.queue), fallback))
        await sessions.open()
    sessions.all_stalled = False


async def stall_host(stage: Stage, dice: random.Random) -> None:
    """It takes no turn and reads nothing. A stopped connector is how the hub's socket comes to back up."""
    session = await stage.session(dice)
    session.stalls += 1
    with contextlib.suppress(psutil.NoSuchProcess):
        session.connector.suspend()
    try:
        await asyncio.sleep(dice.uniform(1, 3))
    finally:
        session.stalls -= 1
        with contextlib.suppress(psutil.NoSuchProcess):
            session.connector.resume()


async def stop_session(stage: Stage, _dice: random.Random) -> None:
    """Ctrl-Z on the oldest session, which stops the host and its connector, and then `fg`."""
    sessions = stage.sessions
    await until(lambda: sessions.awake and not sessions.awake[0].stalls, math.inf)
    session = sessions.awake[0]
    session.stopped = True
    os.killpg(session.host.process.pid, signal.SIGSTOP)
    try:
        await asyncio.sleep(SESSION_STOPPED_S)
    finally:
        session.stopped = False
        os.killpg(session.host.process.pid, signal.SIGCONT)


async def fill_disk(stage: Stage, dice: random.Random) -> None:
    """No file of the hub's may grow. With some room left, the write that fails is torn."""
    hub, turns_before = await stage.hub(), len(stage.ledger.hooked_turns)
    with _limited(hub, resource.RLIMIT_FSIZE, dice.choice([0, dice.randrange(100_000)])):
        await asyncio.sleep(dice.uniform(0.5, 2))
    await asyncio.sleep(SAVED_AGAIN_WITHIN_S)
    if await stage.hub() != hub:
        stage.ledger.note_gap(turns_before)


async def exhaust_descriptors(stage: Stage, dice: random.Random) -> None:
    """The hub can open nothing, or only as much as it closes. Meanwhile new connections come."""
    hub, most = await stage.hub(), STDIO_DESCRIPTORS
    if dice.random() < 0.5:
        with contextlib.suppress(psutil.Error):
            most = hub.num_fds()
    with _limited(hub, resource.RLIMIT_NOFILE, most):
        stage.webhook.hang_ups_due += 5
        stage.webhook.send(dice.choice(MEMBERS))
        await asyncio.sleep(dice.uniform(1, 3))


async def move_database(stage: Stage, dice: random.Random) -> None:
    """With its side files or without. Nothing here brings it back."""
    await stage.status()
    turns_before = len(stage.ledger.hooked_turns)
    away = Path(tempfile.mkdtemp(prefix="moved-", dir=stage.rig.env["TMPDIR"]))
    for suffix in ("", *dice.choice([(), SIDE_FILES])):
        name = stage.database.name + suffix
        (stage.rig.home / name).rename(away / name)
    await until(stage.database.exists, math.inf)
    stage.ledger.note_gap(turns_before)


async def damage_page(stage: Stage, dice: random.Random) -> None:
    """The root of an index is zeroed between two hubs. It holds no row, so the salvage may lose nothing."""
    await stage.status()
    with (stage.rig.home / "run" / "hub.lock").open("rb") as lock:
        # Already waiting when the hub dies, so as to come before the one that a connector starts.
        locking = asyncio.create_task(asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX))
        while not locking.done():
            killing = asyncio.create_task(kill_hub(stage, dice))
            await asyncio.wait([locking], timeout=TAKEOVER_WAIT_S)
            killing.cancel()
        index = _zero_index_root(stage.database, dice)
    (report,) = await until(lambda: list(stage.rig.home.glob(f"{stage.database.name}.damaged-*.txt")), math.inf)
    await stage.status()
    if "Tables that lost rows: none." not in (text := report.read_text()):
        stage.ledger.mishaps.append(f"only {index} was damaged, but {text!r}")


async def step_clock(stage: Stage, dice: random.Random) -> None:
    """It stays so for later hubs. This is over once the hub has written something by the new time."""
    await stage.status()
    steps = [each for each in (0, -HOUR_S, HOUR_S, -YEAR_S, YEAR_S) if each != stage.clock.ahead_s]
    stage.clock.set(dice.choice(steps))
    sent = stage.webhook.send(dice.choice(MEMBERS))
    await until(lambda: sent.accepted, math.inf)


async def revoke(stage: Stage, dice: random.Random) -> None:
    async with stage.prompts.removal(DEPUTIES[0], stage.session_without_hooks, dice):
        _remove_approver(stage, DEPUTIES[0])


async def revoke_with_typo(stage: Stage, dice: random.Random) -> None:
    """The hub cannot read the file that removes them, and they answer before it is mended."""
    async with stage.prompts.removal(DEPUTIES[1], stage.session_without_hooks, dice):
        mend = _remove_approver(stage, DEPUTIES[1], typo=dice.choice(TYPOS))
        mending = asyncio.create_task(asyncio.sleep(dice.uniform(1.5, 3)))
        mending.add_done_callback(lambda _: mend())
    await mending


async def revoke_unread(stage: Stage, dice: random.Random) -> None:
    """The hub notices the edit while it cannot open the file, and must try again."""
    async with stage.prompts.removal(DEPUTIES[2], stage.session_without_hooks, dice):
        with _limited(await stage.hub(), resource.RLIMIT_NOFILE, STDIO_DESCRIPTORS):
            _remove_approver(stage, DEPUTIES[2])
            await asyncio.sleep(FILES_READ_WITHIN_S)


async def drop_sockets(stage: Stage, dice: random.Random) -> None:
    stage.webhook.hang_ups_due += 5
    _fail_telegram(stage, TelegramFault(socket=dice.choice(["drop", "drop_answer"])))
    stage.discord.fake.faults.lose_answer(on=ANY_REQUEST)
    stage.discord.fake.faults.lose_answer()
    stage.discord.fake.gateway.drop()


async def answer_429(stage: Stage, dice: random.Random) -> None:
    _fail_telegram(stage, TelegramFault.flood(1))
    stage.discord.fake.faults.rate_limit(dice.uniform(0.2, 1), everywhere=dice.random() < 0.5, on=ANY_REQUEST)
    stage.discord.fake.faults.rate_limit(dice.uniform(0.2, 1))


async def answer_500(stage: Stage, _dice: random.Random) -> None:
    _fail_telegram(stage, TelegramFault())
    stage.discord.fake.faults.refuse(on=ANY_REQUEST)
    stage.discord.fake.faults.refuse()


def _fail_telegram(stage: Stage, fault: TelegramFault) -> None:
    for method in ("getUpdates", "sendMessage", "editMessageText"):
        stage.telegram.fake.faults.add(method, fault, None)


@contextlib.contextmanager
def _limited(hub: psutil.Process, kind: int, most: int) -> Iterator[None]:
    """The hub may be killed meanwhile."""
    usual = resource.getrlimit(kind)  # It has inherited ours.
    with contextlib.suppress(psutil.NoSuchProcess):
        hub.rlimit(kind, (most, usual[1]))
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            hub.rlimit(kind, usual)


def _zero_index_root(database: Path, dice: random.Random) -> str:
    """Returns the index's name."""
    with contextlib.closing(sqlite3.connect(database)) as connection:
        # Or a later copy of the page, in the log, would hide the damage.
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
        roots = connection.execute("SELECT name, rootpage FROM sqlite_schema WHERE type = 'index' ORDER BY name")
        name, page = dice.choice(roots.fetchall())
    with database.open("r+b") as file:
        file.seek((page - 1) * page_bytes)
        file.write(bytes(page_bytes))
    return str(name)


def _remove_approver(stage: Stage, user: str, *, typo: str = "") -> Callable[[], None]:
    """In one save. Returns the way to save it again without the typo."""
    path = stage.rig.home / "config.toml"
    text = without_approver(path.read_text(), user)
    replace_text(path, f"{text}\n{typo}\n")
    return lambda: replace_text(path, text)


FAULTS: dict[str, Callable[[Stage, random.Random], Awaitable[None]]] = {
    KILL_HUB: kill_hub,
    STOP_HUB: stop_hub,
    "connector killed": kill_connector,
    "host killed": kill_host,
    KILL_THREE_HOSTS: kill_three_hosts,
    "host stalled": stall_host,
    STOP_SESSION: stop_session,
    FILL_DISK: fill_disk,
    EXHAUST_DESCRIPTORS: exhaust_descriptors,
    MOVE_DATABASE: move_database,
    DAMAGE_PAGE: damage_page,
    STEP_CLOCK: step_clock,
    REVOKE: revoke,
    REVOKE_WITH_TYPO: revoke_with_typo,
    REVOKE_UNREAD: revoke_unread,
    "sockets dropped": drop_sockets,
    "429": answer_429,
    "500": answer_500,
}

RESTARTS = {KILL_HUB, STOP_HUB, MOVE_DATABASE, DAMAGE_PAGE}
REVOCATIONS = {REVOKE, REVOKE_WITH_TYPO, REVOKE_UNREAD}
_NO_DESCRIPTORS = {EXHAUST_DESCRIPTORS, REVOKE_UNREAD}
_CLASHES = (
    # Each must meet a hub that runs. Only the hub that had the database open can bring it back.
    (RESTARTS, RESTARTS),
    # Bringing it back, or salvaging it, takes room and descriptors.
    ({MOVE_DATABASE, DAMAGE_PAGE}, {FILL_DISK, *_NO_DESCRIPTORS}),
    # A step ahead that no hub has recorded looks like time without a hub, in which events rightly expire.
    ({STEP_CLOCK}, {STEP_CLOCK, *RESTARTS}),
    # The end of one would end the other.
    (_NO_DESCRIPTORS, _NO_DESCRIPTORS),
    (REVOCATIONS, REVOCATIONS),
    # A reader would keep the database's log open. Two readers could report in the wrong order.
    ({READ_OUTCOMES}, {READ_OUTCOMES, MOVE_DATABASE, DAMAGE_PAGE}),
)


def clash(one: str, other: str) -> bool:
    """Whether one must wait until the other is over."""
    return any((one in these and other in those) or (other in these and one in those) for these, those in _CLASHES)
