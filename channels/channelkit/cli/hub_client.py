"""How the `channelkit` command talks to a running hub, and how it starts, stops or replaces one.

`hub/control.py` answers the requests.
"""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from typing import Any, Self

from channelkit import __version__
from channelkit.api.errors import ChannelError, Rejected, Unavailable
from channelkit.ipc.locations import home_folder
from channelkit.ipc.lock import MAKING_WAY, OWN_PROCESS, HubLock, claim, is_claimed, last_holder
from channelkit.ipc.socket import HUB_WORD_PREFIX, LONGEST_LINE_BYTES, HubConnection, HubHung, HubStarter, encode

START_TIMEOUT_S = 30
PATIENCE_S = 8
SUCCESSOR_WAIT_S = 5
"""When a hub has left so that another can take its place, that other one is expected for this long."""


class HubNotAnswering(Unavailable):
    """The hub is running, but does not answer."""

    def __init__(self, hung: HubHung) -> None:
        self.hung = hung
        remedy = "`channelkit stop`" if hung.can_be_killed else f"`kill -9 {hung.pid or 'PID'}`"
        super().__init__(f"{hung}; end it with {remedy}")


class OtherVersion(Unavailable):
    """The running hub is from another version of channelkit, so its answers may not be understood."""

    def __init__(self) -> None:
        super().__init__(
            f"the running hub is of another version than this command, which is {__version__}; "
            "run `channelkit stop`, or `channelkit service install` if you use the service. Stored events are kept"
        )


class HubClient:
    """A command's connection to the hub. Use it in a `with` block."""

    def __init__(self, link: HubConnection) -> None:
        self._link = link

    @classmethod
    def if_running(cls, env: Mapping[str, str] = os.environ, *, any_version: bool = False) -> Self | None:
        """Returns a connection, or None if there is no hub. If one is leaving or restarting, this waits to see how that
        ends.
        """
        home = home_folder(env)
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            client = cls.if_answering(env, any_version=any_version)
            if client or not hub_exists(home):
                return client
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the hub (pid {last_holder(home)[0] or 'unknown'}) has neither answered nor exited in "
                    f"{START_TIMEOUT_S} s. It may be repairing its database, so try again before you kill it"
                )
            time.sleep(0.02)

    @classmethod
    def if_answering(cls, env: Mapping[str, str] = os.environ, *, any_version: bool = False) -> Self | None:
        """Tries once to connect, and returns None if no hub answers. Raises `OtherVersion` for a hub of another
        version.

        Pass `any_version` only to learn the hub's process ID or to dismiss it, which works with every version.
        """
        home = home_folder(env)
        if not os.path.isdir(home):
            return None
        try:
            link = HubConnection(home, {"control": True, "env": dict(env)}, PATIENCE_S)
        except (FileNotFoundError, ConnectionError):
            return None
        except HubHung as hung:
            raise HubNotAnswering(hung) from None
        if link.word == "welcome" and (any_version or link.version == __version__):
            return cls(link)
        link.close()
        if link.word == "welcome":
            raise OtherVersion
        return None

    @classmethod
    def started(cls) -> Self:
        """Returns a connection, and starts a hub if there is none."""
        starter = HubStarter(home_folder(os.environ))
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            client = cls.if_running()
            if client:
                return client
            if starter.failure or time.monotonic() > deadline:
                raise Unavailable(f"the hub did not start: {starter.failure or 'it took too long'}")
            starter.start()
            time.sleep(0.02)

    def ask(self, do: str, **arguments: object) -> dict[str, Any]:
        """Sends one request, and returns its result. If the hub answers with an error, this raises it as a
        `ChannelError`.
        """
        request = encode({"do": do, **arguments})
        if len(request) > LONGEST_LINE_BYTES:
            raise Rejected(f"that is too large: the limit is {LONGEST_LINE_BYTES // 2**20} MiB, as JSON")
        try:
            self._link.send(request)
            # One of the hub's own words in place of an answer means that it is leaving.
            line = self._link.answer(PATIENCE_S)
            if line.startswith(HUB_WORD_PREFIX):
                raise ConnectionResetError
        except ConnectionError:
            raise Unavailable("the hub stopped before it answered") from None
        except HubHung as hung:
            raise HubNotAnswering(hung) from None
        answer = json.loads(line)
        if "error" in answer:
            raise ChannelError(answer["error"])
        return dict(answer["result"])

    def dismiss(self, how: str) -> None:
        """Asks the hub to leave, and does not wait. It may be leaving already, for a reason of its own."""
        with contextlib.suppress(ConnectionError):
            self._link.send(encode({"do": how}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()


def bridge_status(name: str, env: Mapping[str, str] = os.environ) -> tuple[str, str]:
    """Returns a bridge's state and detail as `channelkit status` shows them. It blocks.

    Both are empty if no hub is running the bridge.
    """
    client = HubClient.if_answering(env)
    if client:
        with client:
            for bridge in client.ask("status")["bridges"]:
                if bridge["name"] == name:
                    return bridge["state"], bridge["detail"]
    return "", ""


def hub_exists(home: str) -> bool:
    """Returns whether another process is the hub, or is about to be.

    The lock alone does not show that, since nobody holds it while a hub restarts itself.
    """
    if not os.path.isdir(home):
        return False
    pid, role, written_at = last_holder(home)
    if role == MAKING_WAY and abs(time.time() - written_at) < SUCCESSOR_WAIT_S:
        return True
    # The record is checked before the lock, since the next hub erases the record only once it has the lock.
    return (role in (OWN_PROCESS, MAKING_WAY) and _is_still_alive(pid, written_at)) or is_claimed(home)


def _is_still_alive(pid: int, written_at: float) -> bool:
    """Returns whether the process that wrote the lock's record still runs.

    A hub keeps its process ID when it restarts itself. But after a reboot, or outside its container, that ID is another
    process's.
    """
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return pid != os.getpid() and process.create_time() <= written_at and "python" in process.exe().lower()
    return False


def stop_hub() -> str:
    """Stops the hub, and waits until it has let go of its bridges and its lock. Returns what happened, in words."""
    outcome = "No hub is running."
    deadline = time.monotonic() + 2 * START_TIMEOUT_S
    try:
        # A hub that had already decided to restart ignores the request, so whichever answers next is asked too.
        while client := HubClient.if_running(any_version=True):
            with client:
                client.dismiss("stop")
            if time.monotonic() > deadline:
                raise Unavailable("the hub keeps starting again; close your sessions, and try again")
            outcome = "The hub has stopped."
            time.sleep(0.02)
    except HubNotAnswering as failure:
        _kill(failure)
        return f"The hub (pid {failure.hung.pid}) did not answer, and was killed. An open session starts another."
    return outcome


def take_over() -> HubLock:
    """Takes the hub's lock from whichever hub has it. That hub's sessions wait for the next one."""
    home = home_folder(os.environ)
    deadline = time.monotonic() + 2 * START_TIMEOUT_S
    while True:
        held = claim(home)
        if held:
            return held
        if time.monotonic() > deadline:
            raise Unavailable(f"another process holds the hub's lock in {home}, and does not answer")
        try:
            client = HubClient.if_answering(any_version=True)
            if client:
                with client:
                    client.dismiss("hand_over")
        except HubNotAnswering as failure:
            _kill(failure)
        time.sleep(0.02)


def _kill(failure: HubNotAnswering) -> None:
    """Kills a hub that does not answer, and waits until it has gone. If it is part of another program, this raises
    `failure`.
    """
    from channelkit.claude.client import started_at

    if not failure.hung.can_be_killed:
        raise failure
    failure.hung.kill()
    pid = failure.hung.pid
    deadline = time.monotonic() + START_TIMEOUT_S
    while started_at(pid):
        if time.monotonic() > deadline:
            raise Unavailable(f"the hub (pid {pid}) was killed, but has not exited")
        time.sleep(0.02)
