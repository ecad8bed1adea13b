"""A week away: what it costs the person and Claude, and what nobody is told. The first release lives it too."""

import json
import subprocess
import sys

from devtools.bench.stage import ROOT, report

RELEASE = ROOT / ".tools" / "release-1"
SEED = 1
FIGURES = {
    "notifications": "notifications",
    "taps": "taps and commands",
    "phone_characters": "characters on the phone",
    "claude_characters": "characters for Claude",
}


def measure() -> None:
    now = _live("week", {})
    report("A week away", _figures(now), "none untold", not now["untold"])
    if RELEASE.is_dir():
        report(
            "The same week on 0.1, with no voice or away mode",
            _figures(_live("week-0.1", {"PYTHONPATH": str(RELEASE)})),
        )


def _live(name: str, env: dict[str, str]) -> dict:
    """Leaves the conversation in `.tools`, to be read."""
    command = [sys.executable, "-m", "devtools.bench.week", str(SEED), ROOT / ".tools" / f"{name}.txt"]
    return json.loads(subprocess.check_output(command, env={"LANG": "C.UTF-8", **env}, cwd=ROOT))


def _figures(week: dict) -> str:
    costs = ", ".join(f"{week[key]:,} {words}" for key, words in FIGURES.items())
    return f"{costs}; {len(week['untold'])} of {week['outcomes']} outcomes untold"
