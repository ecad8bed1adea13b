"""`channelkit doctor`, which checks everything that could keep events from arriving, and prints what to do.

The checks themselves are in the `checkup` package.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Iterator

import click

from channelkit.api.guide import Finding
from channelkit.api.redaction import redact
from channelkit.cli import local_state, projects, status, voice
from channelkit.cli.checkup import bridges, claude_code, state
from channelkit.cli.checkup.probe import probe
from channelkit.cli.terminal import coloured, inert
from channelkit.config.config_file import ConfigFile


@click.command()
@click.option("--probe", "probing", is_flag=True, help="Also send one harmless event through a live session.")
@click.option(
    "--timeout", type=click.FloatRange(0), default=30, show_default=True, help="Seconds for each step of the probe."
)
@click.pass_context
def command(ctx: click.Context, probing: bool, timeout: float) -> None:
    """Find out why nothing arrives. Exits with 1 when something is wrong."""
    levels: Counter[str] = Counter()
    for heading, findings in _sections(probing, timeout):
        click.secho(heading, bold=True)
        for finding in findings:
            levels[finding.level] += 1
            click.echo(f"  {coloured(finding.level.ljust(8))} {inert(redact(finding.text))}")
            if finding.remedy:
                click.echo(f"{'':11}→ {inert(redact(finding.remedy))}")
    click.echo(f"\n{levels['problem']} problem(s), {levels['warning']} warning(s).")
    ctx.exit(1 if levels["problem"] else 0)


def _sections(probing: bool, timeout_s: float) -> Iterator[tuple[str, Iterable[Finding]]]:
    """Yields each heading of the report with its findings. They are made as they are printed, since some are slow."""
    config_file = ConfigFile(local_state.home())
    now = status.current()
    env = os.environ
    running = {bridge["name"]: bridge for bridge in now["bridges"]}
    configured = config_file.or_defaults().configured()
    names = config_file.or_defaults().chosen([*configured, *running])
    yield "Files", [*state.configuration(config_file), *state.file_modes(local_state.home(), names)]
    yield "Hub", [*state.hub(now), *state.stored_events(now)]
    for name in () if config_file.problem else names:
        yield f"Bridge {name}", asyncio.run(bridges.examine(name, config_file, running.get(name)))
    yield "Voice", voice.findings(config_file)
    if config_file.or_defaults().hub.projects:
        yield "Workers", projects.findings(config_file)
    checks = (claude_code.registration, claude_code.switches, claude_code.sessions_and_hooks)
    yield "Claude Code", [finding for check in checks for finding in check(env, now["sessions"])]
    if probing:
        yield "Probe", probe(now["sessions"], timeout_s)
