"""`channelkit setup workers`, which lets Claude work unattended in a project, and `doctor`'s check of each such
project.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.guide import Finding
from channelkit.api.redaction import explain
from channelkit.cli import local_state, service
from channelkit.cli.terminal import say
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import from_home
from channelkit.config.hub_settings import HubSettings, ProjectSettings
from channelkit.config.tables import read_table
from channelkit.sessions.projects import Project
from channelkit.workers import conditions, user_rules

TERMS = """\
When no terminal is open in {path}, the hub will run Claude there by itself,
for events that name {name} or are about its repository, and for chats that an approver ties to it.

- Claude can read the project without asking, and the project's own hooks and allow rules apply, with no trust dialog.
  Your own deny and ask rules apply too.
  Whatever else it wants to do goes to your approvers, and is denied if none answers.
- You pay for it through the API key or cloud account in {env_file}, not through a claude.ai plan.
  It stops at ${budget_usd:.2f} a day, by Claude Code's own estimate. Whoever can send such an event can spend that.
"""


@click.command("workers")
@click.option("--path", default=".", type=click.Path(exists=True, file_okay=False), help="The project's folder.")
@click.option("--name", help="The project's name. By default, it is the folder's.")
@click.option("--env-file", prompt="A file with ANTHROPIC_API_KEY=…, outside the project", help="Holds the API key.")
@click.option("--model", default="", help="The model to use, such as sonnet.")
@click.option("--budget-usd", default=5.0, show_default=True, help="The most to spend in a day.")
@click.option("--yes", is_flag=True, help="Do not ask to confirm.")
def setup(path: str, name: str | None, env_file: str, model: str, budget_usd: float, yes: bool) -> None:
    """List a project, so that Claude can work there when no terminal is open."""
    config_file = local_state.editable_config()
    folder = Path(path).resolve()
    name = name or folder.name
    table = {"path": str(folder), "env_file": os.path.abspath(os.path.expanduser(env_file)), "budget_usd": budget_usd}
    if model:
        table["model"] = model
    listed = read_table(HubSettings, "hub", {"projects": {**config_file.hub.projects, name: table}}, None).projects
    problem = _problem(name, listed)
    if problem:
        raise Misconfigured(f"nothing was saved: {problem}")
    say(TERMS.format(name=name, **table))
    if not yes and not (sys.stdin.isatty() and click.confirm("List it?", False)):
        raise click.ClickException("nothing was saved; --yes confirms without a terminal")
    config_file.update("hub", lambda _: {"projects": {name: table}})
    say(f"{name} is listed. From a chat: /new {name}")
    service.offer(None, config_file.hub.linger_s)


def findings(config_file: ConfigFile) -> Iterator[Finding]:
    listed = config_file.or_defaults().hub.projects
    for name in listed:
        problem = _problem(name, listed)
        if problem:
            yield Finding("problem", f"no worker can run for {name}: {problem}")
        else:
            yield Finding("ok", f"a worker can run for {name}")


def _problem(name: str, listed: Mapping[str, ProjectSettings]) -> str:
    """Makes the same checks as the hub does before it starts a worker. Returns what is wrong, or an empty string."""
    settings = listed[name]
    project = Project(
        name, str(from_home(settings.path, os.environ)), from_home(settings.env_file, os.environ), settings
    )
    try:
        conditions.check_machine(project)
        conditions.check_secrets_are_outside(project, listed, os.environ)
        conditions.environment(project.env_file, {}, Path())
        user_rules.read(project.folder, os.environ)
    except (ChannelError, OSError) as error:
        return explain(error)
    return ""
