"""What the benchmarks share: a scratch home with real processes in it, the baselines, and the report."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from channelkit.testing import Rig, free_port
from devtools.bench.instruments import Poster, Stdio

ROOT = Path(__file__).parents[2]
BUN_FOLDER = ROOT / ".tools" / "bun"
CHANNELKIT = Path(sys.executable).with_name("channelkit")
TOKEN = "token-of-the-benchmark"
MIB = 1024 * 1024
WARM_UP_S = 2.2


class Stage:
    def __init__(self, folder: Path) -> None:
        self.rig = Rig(folder)
        self.port = free_port()
        self.rig.configure(webhook={"port": self.port, "senders": {"ci": {"token": TOKEN}}})

    def session(self, *bridges: str) -> Stdio:
        return Stdio([CHANNELKIT, "serve", *bridges], self.rig.env)

    def hub(self) -> psutil.Process:
        return psutil.Process(self.rig.status()["hub"]["pid"])

    def stop_hub(self) -> None:
        subprocess.run([CHANNELKIT, "stop"], env=self.rig.env, check=True, capture_output=True)

    def poster(self) -> Poster:
        """Once the session that was just started takes pushes."""
        poster = Poster(self.port, TOKEN)
        time.sleep(WARM_UP_S)
        return poster

    def bun(self, port: int) -> Stdio:
        return Stdio([BUN_FOLDER / "node_modules/.bin/bun", BUN_FOLDER / "receiver.ts", str(port)], self.rig.env)


@contextmanager
def stage() -> Iterator[Stage]:
    # Beside the checkout, since /tmp may be memory, where a commit costs nothing.
    with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
        this = Stage(Path(folder))
        try:
            yield this
        finally:
            this.stop_hub()


@contextmanager
def bare_aiohttp() -> Iterator[int]:
    port = free_port()
    with subprocess.Popen([sys.executable, ROOT / "devtools/bench/baselines/bare_aiohttp.py", str(port)]) as process:
        try:
            Poster(port).round_trip()
            yield port
        finally:
            process.kill()


def report(measure: str, figure: str, target: str = "", met: bool | None = None) -> None:
    print(f"| {measure} | {figure} | {target} | { {True: 'met', False: '**missed**', None: ''}[met] } |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.{0 if seconds > 0.01 else 2}f} ms"
