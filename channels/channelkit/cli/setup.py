"""`channelkit setup`, which guides the user through setting up a project, a bridge, voice notes or workers.

Each bridge has its own steps, in `Bridge.setup`. This module makes a subcommand for it, with a flag for each of its
questions. With no subcommand, `project_setup.py` sets up the current project.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

import click

from channelkit.api.bridge import Bridge
from channelkit.api.guide import Question
from channelkit.cli import local_state, project_setup, projects, service, voice
from channelkit.cli.terminal import say
from channelkit.cli.terminal_guide import PAIRING_QUESTIONS, TerminalGuide
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile, installed

_NOT_BRIDGES = {"voice": voice.setup, "workers": projects.setup}
SERVICE = Question("service", "Keep the hub running as a service, so that nothing is refused.", "yes_no")
CONNECT = Question("connect", "Add the bridge to this project's server.", "yes_no")


class _BridgeCommandGroup(click.Group):
    """A click group that builds a command for whichever bridge is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_NOT_BRIDGES, *installed(), *ConfigFile(local_state.home()).or_defaults().configured()})

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Bridges"):
            formatter.write_text(", ".join(self.list_commands(ctx)))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        config_file = local_state.editable_config()
        if cmd_name in _NOT_BRIDGES and not config_file.or_defaults().factory(cmd_name):
            return _NOT_BRIDGES[cmd_name]
        bridge = registry.create(cmd_name, config_file)
        questions = _questions_of(bridge)

        def run(**flags: Any) -> None:
            given = {name: flags[name.replace("-", "_")] for name in questions}
            _set_up_bridge(bridge, config_file, given, may_ask=True)
            # A bridge may have a question of its own with one of these names.
            ours = {each: given[each.name] if questions[each.name] is each else None for each in (SERVICE, CONNECT)}
            service.offer(ours[SERVICE], config_file.hub.linger_s)
            say(f"\n{cmd_name} is set up.")
            project_setup.offer_to_connect(cmd_name, config_file, ours[CONNECT])

        options: list[click.Parameter] = [_option(each) for each in questions.values()]
        return click.Command(cmd_name, params=options, callback=run, help=f"Set up {cmd_name}.")


def _questions_of(bridge: Bridge) -> dict[str, Question]:
    pairing_questions = PAIRING_QUESTIONS if bridge.pairing else ()
    return {each.name: each for each in (*pairing_questions, SERVICE, CONNECT, *bridge.questions)}


def _set_up_bridge(bridge: Bridge, config_file: ConfigFile, given: Mapping[str, object], *, may_ask: bool) -> None:
    """Runs the bridge's own steps. `given` has the value of each flag. Without `may_ask`, defaults are taken."""
    is_new = not config_file.current().mentions(bridge.name)
    guide = TerminalGuide(bridge, config_file, _questions_of(bridge), given, takes_defaults=not may_ask)
    generated = config_file.current().table(bridge.name)
    try:
        asyncio.run(bridge.setup(guide))
    except BaseException:
        # A bridge that has a table is served by `start`. So if this set-up has saved nothing but generated settings,
        # its table is removed again.
        if is_new and generated and config_file.current().table(bridge.name) == generated:
            config_file.update(bridge.name, lambda _: None)
        raise
    # This writes the bridge's table even if it is empty, which is what makes the bridge configured.
    guide.save_settings({})
    guide.warn_of_other_readers()


def _option(question: Question) -> click.Option:
    flag = f"--{question.name}/--no-{question.name}" if question.kind == "yes_no" else f"--{question.name}"
    return click.Option([flag], default=None, help=question.text)


@click.group(cls=_BridgeCommandGroup, invoke_without_command=True, subcommand_metavar="[BRIDGE [FLAGS]]")
@click.option("--phone", metavar="BRIDGE", help="Where to get permission prompts, such as telegram. Or none.")
@click.option("--yes", is_flag=True, help="Agree to the hooks and rules, and to connect the bridges that are set up.")
@click.pass_context
def command(ctx: click.Context, phone: str | None, yes: bool) -> None:
    """Set up this project, with a phone if you choose one.

    With a name, set up that bridge, voice or workers. Each question has a flag: see `channelkit setup BRIDGE --help`.
    """
    if ctx.invoked_subcommand is None:
        project_setup.set_up_project(
            phone.lower() if phone else None,
            yes=yes,
            set_up_bridge=lambda bridge, config_file: _set_up_bridge(bridge, config_file, {}, may_ask=not yes),
        )
    elif phone or yes:
        raise click.UsageError("--phone and --yes are for setting up a project, so name no bridge after them")
