"""From launch to the `initialize` reply."""

import subprocess
import sys
from statistics import median

import psutil

from channelkit.testing import free_port
from devtools.bench.instruments import timed
from devtools.bench.stage import MIB, ms, report, stage

ROUNDS = 9


def measure() -> None:
    times: dict[str, list[float]] = {"import": [], "bun": [], "cold": [], "warm": []}
    with stage() as this:
        for _ in range(ROUNDS):
            times["import"].append(timed(lambda: subprocess.run([sys.executable, "-c", "import mcp"], check=True)))
            with this.bun(free_port()) as bun:
                times["bun"].append(bun.started_s)
            with this.session("webhook") as first:
                times["cold"].append(first.started_s)
                this.poster()
                with this.session("webhook") as second:
                    times["warm"].append(second.started_s)
                    memory = psutil.Process(second.process.pid).memory_info().rss / MIB
            this.stop_hub()
    base, bun_s, cold, warm = map(median, times.values())
    report("`import mcp`; Bun receiver to `initialize` reply", f"{ms(base)}; {ms(bun_s)}")
    figure = f"{ms(warm)}: {warm / base:.2f}× `import mcp`, {warm / bun_s:.2f}× Bun"
    report("Connector start, hub running", figure, "≤ 0.10×, and faster than Bun", warm <= 0.1 * base and warm < bun_s)
    report("Connector start, no hub", f"{ms(cold)}: {cold / base:.2f}× `import mcp`", "≤ 1.5×", cold <= 1.5 * base)
    report("Connector memory (RSS)", f"{memory:.1f} MiB", "≤ 16 MiB", memory <= 16)
