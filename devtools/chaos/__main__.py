"""`python -m devtools.chaos`. It needs Linux, to limit another process's file size."""

import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import click

from devtools.chaos import act, script
from devtools.chaos.faults import FAULTS
from devtools.chaos.tasks import play as tasks

EXAMPLES_SHOWN = 3


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the traffic, the faults and their order.")
@click.option("--events", default=20_000, type=click.IntRange(min=100), show_default=True, help="How many to send.")
@click.option("--sabotage", is_flag=True, help="Make the hub acknowledge writes before it commits them. Must fail.")
@click.option("--only", type=click.Choice(["delivery", "tasks"]), help="Run only this part.")
def main(seed: int, events: int, sabotage: bool, only: str | None) -> None:
    """Send events over webhook, Telegram and Discord while things break, then check channelkit's promises.

    After that, have tasks fix failing branches while workers, hubs and pushes are killed.
    """
    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="channelkit-chaos-")).resolve()
    violations: defaultdict[str, list[str]] = defaultdict(list)
    figures = []
    if only != "tasks":
        figures += _play_delivery(seed, events, folder, violations, sabotage=sabotage)
    if only != "delivery" and not any(violations.values()):
        figures += _play_tasks(seed, events, folder, violations)

    click.echo(f"\nseed {seed}, {time.monotonic() - began:.0f} s" + (", sabotaged" if sabotage else ""))
    click.echo("\n".join(figures) + "\n")
    for promise, found in violations.items():
        click.echo(f"FAIL  {promise}: {len(found):,}" if found else f"ok    {promise}")
        for example in found[:EXAMPLES_SHOWN]:
            click.echo(f"        {example}")
    if any(violations.values()):
        click.echo(f"\nThe hub's database and log, and the transcripts, are in {folder}")
        sys.exit(1)
    shutil.rmtree(folder)


def _play_delivery(
    seed: int, events: int, folder: Path, violations: defaultdict[str, list[str]], *, sabotage: bool
) -> list[str]:
    """Adds to `violations`, and returns its lines of figures for the report."""
    struck, counts = Counter(dict.fromkeys(FAULTS, 0)), Counter[str]()
    acts = script.acts(seed, events)
    for number, rounds in enumerate(acts, 1):
        click.echo(f"act {number} of {len(acts)}: {len(rounds)} rounds", err=True)
        ledger = asyncio.run(act.play(rounds, folder / f"act{number}", struck, sabotage=sabotage))
        counts.update(ledger.counts())
        for promise, found in ledger.violations().items():
            violations[promise] += found
        if any(violations.values()):
            break
    return [f"faults: {_listed(struck)}", f"ledger: {_listed(counts)}"]


def _play_tasks(seed: int, events: int, folder: Path, violations: defaultdict[str, list[str]]) -> list[str]:
    """Adds to `violations`, and returns its lines of figures for the report."""
    rounds = tasks.rounds_for(seed, events)
    click.echo(f"tasks: {len(rounds)} rounds", err=True)
    ledger = asyncio.run(tasks.play(rounds, folder / "tasks"))
    for promise, found in ledger.violations().items():
        violations[promise] += found
    return [f"faults in tasks: {_listed(ledger.struck)}", f"ledger of tasks: {_listed(ledger.counts())}"]


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


if __name__ == "__main__":
    main()
