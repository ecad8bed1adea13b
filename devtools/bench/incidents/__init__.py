"""What flaps and storms cost Claude and a person, and what 100,000 distinct alerts cost the hub. 0.2 gets the same."""

import json
import subprocess
import sys

from devtools.bench.stage import ROOT, ms, report

RELEASE = ROOT / ".tools" / "release-2"
MOST_MIB, LONGEST_STALL_S = 250, 0.5


def measure() -> None:
    now, before = _beside_the_release("flaps")
    is_met = (now["turns"], now["cards"], now["notifications"]) == (1, 1, 1)
    report("Five flaps", _compared(_costs, now, before), "1 turn, 1 card", is_met)
    now, before = _beside_the_release("storm")
    is_met = now["turns"] <= 4 and now["messages"] <= 4
    report("600 alerts of 4 causes in ten minutes", _compared(_costs, now, before), "≤ 4 of each", is_met)
    for case, what in (("titles", "titles"), ("causes", "causes, each an incident")):
        now, before = _beside_the_release(case)
        is_met = now["mib"] < MOST_MIB and now["stall_s"] < LONGEST_STALL_S
        target = f"< {MOST_MIB} MiB, < {LONGEST_STALL_S} s"
        report(f"100,000 alerts with distinct {what}", _compared(_load, now, before), target, is_met)


def _beside_the_release(case: str) -> tuple[dict, dict | None]:
    def run(env: dict[str, str]) -> dict:
        command = [sys.executable, "-m", "devtools.bench.incidents", case]
        return json.loads(subprocess.check_output(command, env={"LANG": "C.UTF-8", **env}, cwd=ROOT))

    return run({}), run({"PYTHONPATH": str(RELEASE)}) if RELEASE.is_dir() else None


def _compared(in_words, now: dict, before: dict | None) -> str:
    return f"{in_words(now)} (0.2: {in_words(before)})" if before else in_words(now)


def _costs(figures: dict) -> str:
    return "turns {turns}, messages {messages}, cards {cards}, notifications {notifications}".format(**figures)


def _load(figures: dict) -> str:
    return f"{figures['mib']:.0f} MiB, stall {ms(figures['stall_s'])}, {figures['per_s']:,.0f}/s"
