"""The command's side of the hub's socket."""

import json
import os
import time
from collections.abc import Mapping
from typing import Any, Self

from channelkit import __version__
from channelkit.api.errors import ChannelError, Rejected, Unavailable
from channelkit.ipc.locations import home_folder
from channelkit.ipc.lock import Claim, claim, is_claimed
from channelkit.ipc.socket import HUB_WORD_PREFIX, LONGEST_LINE_BYTES, HubStarter, Hung, Link, encode

START_TIMEOUT_S = 30
PATIENCE_S = 8


class NoAnswer(Unavailable):
    def __init__(self, hung: Hung) -> None:
        self.hung = hung
        remedy = "`channelkit stop`" if hung.can_be_killed else f"`kill -9 {hung.pid or 'PID'}`"
        super().__init__(f"{hung}; end it with {remedy}")


class OtherVersion(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            f"the running hub is of another version than this command, which is {__version__}; "
            "run `channelkit stop`, or `channelkit service install` if you use the service. Stored events are kept"
        )


class Remote:
    def __init__(self, link: Link) -> None:
        self._link = link

    @classmethod
    def if_running(cls, env: Mapping[str, str] = os.environ, *, any_version: bool = False) -> Self | None:
        """Raises `OtherVersion` for a hub whose answers may differ from what this version expects.

        `any_version` is for a caller that only learns the hub's process ID or dismisses it, which every version allows.
        """
        if not os.path.isdir(home := home_folder(env)):
            return None
        try:
            link = Link(home, {"control": True, "env": dict(env)}, PATIENCE_S)
        except (FileNotFoundError, ConnectionError):
            return None
        except Hung as hung:
            raise NoAnswer(hung) from None
        if link.word == "welcome" and (any_version or link.version == __version__):
            return cls(link)
        link.close()
        if link.word == "welcome":
            raise OtherVersion
        return None

    @classmethod
    def started(cls) -> Self:
        starter, deadline = HubStarter(home_folder(os.environ)), time.monotonic() + START_TIMEOUT_S
        while not (remote := cls.if_running()):
            if starter.failure or time.monotonic() > deadline:
                raise Unavailable(f"the hub did not start: {starter.failure or 'it took too long'}")
            starter.start()
            time.sleep(0.02)
        return remote

    def ask(self, do: str, **arguments: object) -> dict[str, Any]:
        if len(request := encode({"do": do, **arguments})) > LONGEST_LINE_BYTES:
            raise Rejected(f"that is too large: the limit is {LONGEST_LINE_BYTES // 2**20} MiB, as JSON")
        try:
            self._link.send(request)
            if (line := self._link.answer(PATIENCE_S)).startswith(HUB_WORD_PREFIX):
                raise ConnectionResetError
        except ConnectionError:
            raise Unavailable("the hub left before it answered") from None
        except Hung as hung:
            raise NoAnswer(hung) from None
        answer = json.loads(line)
        if "error" in answer:
            raise ChannelError(answer["error"])
        return dict(answer["result"])

    def dismiss(self, how: str) -> int:
        """Returns the hub's process ID."""
        pid = self.ask("status")["hub"]["pid"]
        self._link.send(encode({"do": how}))
        return int(pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()


def end_hub(how: str) -> str:
    """Returns what became of the hub, once it has let go of its bridges and its lock."""
    from channelkit.claude.client import started_at

    try:
        if not (remote := Remote.if_running(any_version=True)):
            return "No hub is running."
        with remote:
            pid, outcome = remote.dismiss(how), "The hub has stopped."
    except NoAnswer as failure:
        if not failure.hung.can_be_killed:
            raise
        failure.hung.kill()
        pid = failure.hung.pid
        outcome = f"The hub (pid {pid}) did not answer, and was killed. An open session starts another."
    home, deadline = home_folder(os.environ), time.monotonic() + START_TIMEOUT_S
    while started_at(pid) and is_claimed(home):
        if time.monotonic() > deadline:
            raise Unavailable(f"the hub (pid {pid}) has not left; end it with `kill -9 {pid}`")
        time.sleep(0.02)
    return outcome


def take_over() -> Claim:
    """The hub's lock, from whichever hub has it. Its sessions wait for the next."""
    home, deadline = home_folder(os.environ), time.monotonic() + START_TIMEOUT_S
    while not (held := claim(home)):
        if time.monotonic() > deadline:
            raise Unavailable(f"another process holds the hub's lock in {home}, and does not answer")
        end_hub("hand_over")
        time.sleep(0.02)
    return held
