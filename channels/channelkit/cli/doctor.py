"""`channelkit doctor`, which checks everything that could keep events from arriving, and prints what to do.

The checks themselves are in the `checkup` package. With `--probe`, this module also sends one harmless event through a
live session, and reports how far it gets.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Iterator

import click

from channelkit.api.guide import Finding
from channelkit.api.redaction import redact
from channelkit.cli import local_state, projects, status, voice
from channelkit.cli.checkup import apps, bridges, claude_code, on_call, project, state
from channelkit.cli.checkup.claude_code import SessionReports
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import coloured, inert
from channelkit.config.config_file import ConfigFile

PROBE_TEXT = "This is a test from `channelkit doctor --probe`. Call reply with the text ok, and do nothing else."
_LATER_STATES = {"pushed": ["pushed", "seen", "answered"], "seen": ["seen", "answered"], "answered": ["answered"]}
_REACHED = {"pushed": "was pushed to the session", "seen": "entered a turn", "answered": "was answered"}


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
    has_projects = bool(config_file.or_defaults().hub.projects)
    yield "Hub", [*state.hub(now, configured, has_projects=has_projects), *state.stored_events(now)]
    for name in () if config_file.problem else names:
        yield f"Bridge {name}", asyncio.run(bridges.examine(name, config_file, running.get(name)))
    about_apps = [] if config_file.problem else list(apps.findings(config_file, now))
    if about_apps:
        yield "Apps", about_apps
    escalations = [] if config_file.problem else list(on_call.escalations(config_file, names))
    if escalations:
        yield "Escalation", escalations
    if config_file.or_defaults().schedules:
        yield "Schedules", on_call.schedules(config_file)
    yield "Voice", voice.findings(config_file)
    if has_projects:
        yield "Workers", projects.findings(config_file)
    about_claude_code = [
        *claude_code.registration(env, now["sessions"], has_projects=has_projects),
        *claude_code.switches(env, now["sessions"]),
        *claude_code.sessions_and_hooks(env, now["sessions"], has_projects=has_projects),
    ]
    if not config_file.problem:
        about_claude_code += project.findings(config_file)
    yield "Claude Code", about_claude_code
    if probing:
        yield "Probe", probe(now["sessions"], timeout_s)


def probe(sessions: SessionReports, timeout_s: float) -> Iterator[Finding]:
    live = sorted((each for each in sessions if each["state"] != "not_enabled"), key=lambda each: each["state"])
    client = HubClient.if_running() if live else None
    if not client:
        yield Finding("problem", "no session is listening, so nothing was sent", "Run `channelkit start` first")
        return
    with client:
        event_id = client.ask("send", text=PROBE_TEXT, meta={"event": "probe"}, session=live[0]["name"])["event_id"]
        yield Finding("ok", f"{event_id} was stored for the session {live[0]['name']}")
        try:
            for step, states in _LATER_STATES.items():
                event = client.ask("wait", event_id=event_id, states=states, timeout_s=timeout_s)
                if event["state"] not in states:
                    yield _stalled(step, event["queued"], timeout_s)
                    return
                yield Finding("ok", f"it {_REACHED[step]}")
        finally:
            # Otherwise an event that was never read would go to some later session.
            client.ask("withdraw", event_id=event_id)


def _stalled(step: str, queued: bool, timeout_s: float) -> Finding:
    """Explains why the event did not reach this step."""
    if step == "pushed":
        return Finding("problem", f"it was not pushed in {timeout_s:g} s", "The session is not reading: restart it")
    if step == "answered":
        return Finding("warning", "Claude did not reply", "Look at the terminal: `reply` may be waiting for permission")
    if queued:
        return Finding(
            "warning",
            "the channel is on, but the session is busy and holds it in its queue",
            "Try again after the turn",
        )
    return Finding(
        "problem",
        f"the session showed no sign of it in {timeout_s:g} s, so Claude Code is most likely dropping events",
        "Correct any problem above, and check that Claude Code is signed in to an account that has channels. "
        "`claude --debug` logs the reason after “Channel notifications skipped”",
    )
