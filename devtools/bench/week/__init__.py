"""A week away: what it costs the person and Claude, what gets fixed, and what nobody is told. 0.2 lives it too."""

import json
import subprocess
import sys
from typing import Any

from devtools.bench.stage import ROOT, report

RELEASE = ROOT / ".tools" / "release-2"
SEED = 1
FIGURES = (
    "{notifications} notifications, {silent} silent messages and {edits} edits; "
    "{taps} taps and commands, {fix_taps} of them for fixes; {turns} turns; "
    "{fixes} fixes shipped, in {commits} commits; "
    "{phone_characters:,} characters on the phone and {claude_characters:,} for Claude; "
    "{teammates_notifications} notifications for the teammate"
)
NOT_IN_THE_RELEASE = "{summaries} of the messages are summaries, and {outage_taps} taps acknowledge or mute"


def measure() -> None:
    now = _live("week", "failures", {})
    title = "A week away" if now["has_voice"] else "A week away, with its voice notes typed for want of a speech model"
    report(title, _in_words(now), "none untold", not now["untold"])
    report("Of that, what 0.2 cannot do", NOT_IN_THE_RELEASE.format(**now), "it escalates", now["has_escalated"])
    if not RELEASE.is_dir():
        report("The same week on 0.2", "not measured: it needs `make .tools/release-2`")
        return
    # 0.2 either spends a turn on each piece of good news or drops it, so neither setting is plainly its best.
    for name, only in (("week-0.2", "all"), ("week-0.2-failures", "failures")):
        before = _live(name, only, {"PYTHONPATH": str(RELEASE)})
        report(f'The same week on 0.2, with `only = "{only}"`', _in_words(before))


def _live(name: str, only: str, env: dict[str, str]) -> dict[str, Any]:
    """Leaves the conversation in `.tools`, to be read."""
    command = [sys.executable, "-m", "devtools.bench.week", str(SEED), only, ROOT / ".tools" / f"{name}.txt"]
    return json.loads(subprocess.check_output(command, env={"LANG": "C.UTF-8", "TZ": "UTC", **env}, cwd=ROOT))


def _in_words(week: dict[str, Any]) -> str:
    return f"{FIGURES.format(**week)}; {len(week['untold'])} of {week['outcomes']} outcomes untold"
