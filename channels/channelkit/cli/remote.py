"""The command's side of the hub's socket."""

import json
import os
import time
from collections.abc import Mapping
from typing import Any, Self

from channelkit.api.errors import ChannelError, Rejected, Unavailable
from channelkit.ipc.locations import home_folder
from channelkit.ipc.socket import HUB_WORD_PREFIX, LONGEST_LINE_BYTES, HubStarter, Link, encode

START_TIMEOUT_S = 30


class Remote:
    def __init__(self, link: Link) -> None:
        self._link = link

    @classmethod
    def if_running(cls, env: Mapping[str, str] = os.environ) -> Self | None:
        if not os.path.isdir(home := home_folder(env)):
            return None
        try:
            link = Link(home, {"control": True, "env": dict(env)})
        except (FileNotFoundError, ConnectionError):
            return None
        except TimeoutError:
            raise Unavailable(f"the hub does not answer; see {home}/logs/hub.log") from None
        if link.word == "welcome":
            return cls(link)
        link.close()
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
            self._link.socket.sendall(request)
            if (line := self._link.read()).startswith(HUB_WORD_PREFIX):
                raise ConnectionResetError
        except ConnectionError:
            raise Unavailable("the hub left before it answered") from None
        answer = json.loads(line)
        if "error" in answer:
            raise ChannelError(answer["error"])
        return dict(answer["result"])

    def end_hub(self, do: str) -> None:
        """Returns once the hub has let go of its bridges and its lock."""
        import psutil

        from channelkit.ipc.lock import is_claimed

        home, pid = home_folder(os.environ), self.ask("status")["hub"]["pid"]
        self._link.socket.sendall(encode({"do": do}))
        deadline = time.monotonic() + START_TIMEOUT_S
        while psutil.pid_exists(pid) and is_claimed(home):
            if time.monotonic() > deadline:
                raise Unavailable(f"the hub (pid {pid}) has not left; end it with `kill -9 {pid}`")
            time.sleep(0.02)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()
