"""`channelkit setup workers`, which lets Claude work unattended in a project, and `doctor`'s check of each such
project.
"""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

import click

from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.guide import Finding
from channelkit.api.messages import Mode
from channelkit.api.redaction import explain
from channelkit.cli import local_state, service
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import say
from channelkit.config.config_file import ConfigFile
from channelkit.config.hub_settings import HubSettings, ProjectSettings
from channelkit.config.tables import read_table
from channelkit.sessions.projects import Project, repository_of
from channelkit.workers import conditions, config_folder, readiness, sandbox, user_rules

TERMS = """\
The hub will run Claude by itself for events that name {name} or are about its repository,
and for chats that an approver ties to it. Each chat and each incident gets a task of its own.

{what_runs}
- Your own deny and ask rules apply. Whatever else Claude wants to do goes to your approvers,
  and is denied if none answers.
- You pay for it through the API key or cloud account in {env_file},
  and not through a claude.ai plan. It stops at ${budget_usd:.2f} a day, by Claude Code's own estimate.
  Whoever can send such an event can spend that.
"""
_IN_A_COPY = """\
- Each task works in its own copy of the repository. {path} is never changed.
- Without asking, Claude can read that copy{edits} and run any command in it,
  including the code of the branch that failed.
- Commands run in a sandbox. They get no credentials and no network. They cannot read your other
  listed projects, or your home folder apart from toolchains and this project's dependencies.
"""
_WHAT_RUNS = {
    "ask": """\
- A task works in {path} itself, one at a time, and only while no terminal is open there.
- Without asking, Claude can read the project, and do what your allow rules permit.
  The project's own hooks and allow rules apply, with no trust dialog.""",
    "investigate": _IN_A_COPY + "- The copy is thrown away, and you get Claude's answer.",
    "fix": _IN_A_COPY + "- Nothing is pushed until an approver has been shown the change, and has pressed Push.",
}
_MODE_QUESTION = """\
What may Claude do when an alert comes?
  fix          Edit and test in a sandboxed copy, and show you the change. One tap pushes it.
  investigate  Read and run commands in a sandboxed copy, and tell you what it found.
  ask          Work in your checkout, and ask before each edit or command.
Mode"""
_USUAL_CHECKS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "package.json": "npm test",
    "pyproject.toml": "pytest -q",
    "setup.py": "pytest -q",
}


@click.command("workers")
@click.option("--path", default=".", type=click.Path(exists=True, file_okay=False), help="The project's folder.")
@click.option("--name", help="The project's name. By default, it is the folder's.")
@click.option("--env-file", prompt="A file with ANTHROPIC_API_KEY=…, outside the project", help="Holds the API key.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="What a task may do. With no terminal, it is ask.")
@click.option("--check", help="The command that shows whether a fix works, such as 'pytest -q'.")
@click.option("--model", default="", help="The model to use, such as sonnet.")
@click.option("--budget-usd", type=float, help="The most to spend in a day. By default, it is 5.")
@click.option("--yes", is_flag=True, help="Ask nothing, and do not ask to confirm.")
def setup(
    *,
    path: str,
    name: str | None,
    env_file: str,
    mode: str | None,
    check: str | None,
    model: str,
    budget_usd: float | None,
    yes: bool,
) -> None:
    """List a project, so that Claude can work on it unattended."""
    config_file = local_state.editable_config()
    folder = Path(path).resolve()
    name = name or folder.name
    before = config_file.hub.projects.get(name)
    may_ask = sys.stdin.isatty() and not yes
    if not mode and may_ask:
        proposed = "fix" if repository_of(str(folder)) else "ask"
        mode = click.prompt(_MODE_QUESTION, proposed, type=click.Choice(get_args(Mode)), show_choices=False)
    if mode == "fix" and check is None and may_ask:
        usual = next((command for file, command in _USUAL_CHECKS.items() if (folder / file).exists()), "")
        check = click.prompt(
            "Which command shows that a fix works?", before.check if before and before.check else usual
        )
    given = {"mode": mode, "check": check, "model": model or None, "budget_usd": budget_usd}
    table: dict[str, object] = {"path": str(folder), "env_file": os.path.abspath(os.path.expanduser(env_file))}
    table |= {key: value for key, value in given.items() if value is not None}
    whole = (before.model_dump() if before else {}) | table
    listed = read_table(HubSettings, "hub", {"projects": {**config_file.hub.projects, name: whole}}, None).projects
    settings = listed[name]
    problem = _problem(name, listed) or _problem_with_copies(name, settings)
    if problem:
        raise Misconfigured(f"nothing was saved: {problem}")
    what_runs = _WHAT_RUNS[settings.mode].format(path=folder, edits=", edit it," if settings.mode == "fix" else "")
    say("\n" + TERMS.format(name=name, what_runs=what_runs, env_file=settings.env_file, budget_usd=settings.budget_usd))
    if not yes and not may_ask:
        raise click.ClickException("nothing was saved; --yes confirms without a terminal")
    if not yes and not click.confirm("Allow that?", False):
        raise click.ClickException("nothing was saved, since you did not answer y")
    config_file.update("hub", lambda _: {"projects": {name: table}})
    say(f"Claude can now work on {name} unattended, in {settings.mode} mode. To start a task from a chat: /new {name}")
    if settings.mode == "ask" and not mode:
        say("To wake up to a tested fix, run this again with --mode fix --check 'YOUR TEST COMMAND'.")
    elif settings.mode != "ask":
        say("`channelkit doctor` checks that the hub can fetch and push.")
    service.offer(None, config_file.hub.linger_s)


def findings(config_file: ConfigFile) -> Iterator[Finding]:
    listed = config_file.or_defaults().hub.projects
    for name, settings in listed.items():
        problem = _problem(name, listed)
        if problem:
            yield Finding("problem", f"no worker can run for {name}: {problem}")
            continue
        yield Finding("ok", f"a worker can run for {name}")
        if settings.mode == "fix" and not settings.check:
            yield Finding(
                "warning", f"{name} has no check, so its fixes are untested", f"Set hub.projects.{name}.check"
            )
        if settings.mode != "ask" or _some_source_wants_a_copy(config_file.or_defaults().document):
            yield from _findings_on_copies(name, settings)


def _some_source_wants_a_copy(table: object) -> bool:
    """Returns whether any route, sender or schedule sets a mode that needs a copy."""
    if not isinstance(table, Mapping):
        return False
    inner = (value for key, value in table.items() if key != "projects")
    return table.get("mode") in ("investigate", "fix") or any(map(_some_source_wants_a_copy, inner))


def _findings_on_copies(name: str, settings: ProjectSettings) -> Iterator[Finding]:
    """Has the hub test the sandbox and the remote, since a service may lack what this terminal has."""
    try:
        hub = HubClient.if_running()
        if hub:
            with hub:
                found = hub.ask("check_project", project=name)["findings"]
        else:
            found = asyncio.run(
                readiness.findings(Project.of(name, settings, os.environ), local_state.home(), os.environ)
            )
    except ChannelError as error:
        yield Finding("problem", f"{name} could not be checked: {explain(error)}")
        return
    yield from (Finding(*each) for each in found)
    if not hub:
        yield Finding(
            "warning",
            f"no hub is running, so {name} was checked with this terminal's environment, and a service has less",
            "Run `channelkit service install`, and then this again",
        )


def _problem_with_copies(name: str, settings: ProjectSettings) -> str:
    project = Project.of(name, settings, os.environ)
    if settings.mode == "ask":
        return ""
    if not repository_of(project.folder):
        return f"the mode {settings.mode} needs a git repository, and {project.folder} is in none"
    try:
        asyncio.run(sandbox.check_machine(conditions.environment(project.env_file, os.environ, Path())))
    except ChannelError as error:
        return explain(error)
    return ""


def _problem(name: str, listed: Mapping[str, ProjectSettings]) -> str:
    """Makes the same checks as the hub does before it starts a worker. Returns what is wrong, or an empty string."""
    project = Project.of(name, listed[name], os.environ)
    try:
        conditions.check_machine(project)
        conditions.check_secrets_are_outside(project, listed, os.environ)
        conditions.environment(project.env_file, {}, Path())
        user_rules.read(project.folder, os.environ)
        config_folder.mcp_servers_of(project)
    except (ChannelError, OSError) as error:
        return explain(error)
    return ""
