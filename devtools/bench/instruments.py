"""Blocking clients that add as little as they can to what they time."""

import json
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, Self

BODY = "x" * 1024
INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}}


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_time(action: Callable[[], object], times: int) -> float:
    return median(timed(action) for _ in range(times))


class Stdio:
    """An MCP server as a child process. `started_s` is the time from its launch to its `initialize` reply."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
        began = time.perf_counter()
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=env["HOME"]
        )
        self.request("initialize", INITIALIZE)
        self.started_s = time.perf_counter() - began
        self.notify("notifications/initialized", {})

    def notify(self, method: str, params: object, **fields: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode() + b"\n"
        )
        self.process.stdin.flush()

    def request(self, method: str, params: object) -> Any:
        self.notify(method, params, id=1)
        return json.loads(self.read(b'"id":1'))["result"]

    def read(self, marker: bytes) -> bytes:
        """The next line that holds the marker."""
        assert self.process.stdout
        while marker not in (line := self.process.stdout.readline()):
            assert line, "the server has exited"
        return line

    def discard_output(self) -> None:
        def drain() -> None:
            while self.process.stdout and self.process.stdout.read1(1 << 20):  # type: ignore[attr-defined]
                pass

        threading.Thread(target=drain, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()


class Poster:
    """One keep-alive connection. It waits for the port to open."""

    def __init__(self, port: int, token: str = "") -> None:
        deadline = time.monotonic() + 60
        while True:
            try:
                self._socket = socket.create_connection(("127.0.0.1", port))
                break
            except ConnectionRefusedError:
                assert time.monotonic() < deadline, f"nothing listens on port {port}"
                time.sleep(0.002)
        head = f"POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(BODY)}"
        self._request = f"{head}\r\n\r\n{BODY}".encode()

    def send(self) -> None:
        self._socket.sendall(self._request)

    def finish(self) -> None:
        answer = b""
        while not answer.endswith(b"}"):
            answer += self._socket.recv(4096)
        assert answer.startswith(b"HTTP/1.1 202"), answer

    def round_trip(self) -> None:
        self.send()
        self.finish()


def requests_per_s(port: int, token: str = "", seconds: int = 3) -> float:
    """1 KB bodies over 32 connections, with `wrk`."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = "{BODY}"\nwrk.headers["Authorization"] = "Bearer {token}"\n')
        script.flush()
        command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script.name, f"http://127.0.0.1:{port}/"]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])
