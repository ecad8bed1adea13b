"""`channelkit setup`, which guides the user through setting up a bridge, voice notes or workers.

Each bridge has its own steps, in `Bridge.setup`. This module makes a subcommand for it, with a flag for each of its
questions.
"""

import asyncio
from typing import Any

import click

from channelkit.api.guide import Question
from channelkit.cli import local_state, projects, service, voice
from channelkit.cli.terminal import say
from channelkit.cli.terminal_guide import PAIRING_QUESTIONS, TerminalGuide
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile, installed

_NOT_BRIDGES = {"voice": voice.setup, "workers": projects.setup}
SERVICE = Question("service", "Keep the hub running as a service, so that nothing is refused.", "yes_no")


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
        pairing_questions = PAIRING_QUESTIONS if bridge.pairing else ()
        questions = {each.name: each for each in (*pairing_questions, SERVICE, *bridge.questions)}

        def run(**flags: Any) -> None:
            given = {name: flags[name.replace("-", "_")] for name in questions}
            is_new = not config_file.current().mentions(cmd_name)
            guide = TerminalGuide(bridge, config_file, questions, given)
            generated = config_file.current().table(cmd_name)
            try:
                asyncio.run(bridge.setup(guide))
            except BaseException:
                # A bridge that has a table is served by `start`. So if this set-up has saved nothing but generated
                # settings, its table is removed again.
                if is_new and generated and config_file.current().table(cmd_name) == generated:
                    config_file.update(cmd_name, lambda _: None)
                raise
            # This writes the bridge's table even if it is empty, which is what makes the bridge configured.
            guide.save_settings({})
            guide.warn_of_other_readers()
            service.offer(given[SERVICE.name] if questions[SERVICE.name] is SERVICE else None, config_file.hub.linger_s)
            say(f"\n{cmd_name} is set up. Start Claude Code with it: channelkit start")

        options: list[click.Parameter] = [_option(each) for each in questions.values()]
        return click.Command(cmd_name, params=options, callback=run, help=f"Set up {cmd_name}.")


def _option(question: Question) -> click.Option:
    flag = f"--{question.name}/--no-{question.name}" if question.kind == "yes_no" else f"--{question.name}"
    return click.Option([flag], default=None, help=question.text)


@click.group(cls=_BridgeCommandGroup, subcommand_metavar="BRIDGE [FLAGS]")
def command() -> None:
    """Guided set-up of a bridge, voice or workers. Each question has a flag: see `channelkit setup BRIDGE --help`."""
