"""`channelkit setup` with no bridge named. It prepares a project for Claude Code's channel `server:webhook`.

It offers to set up approvals by phone, registers the project's server, and saves channelkit's hooks and rules in the
project's local settings. When the user sets up another bridge later, this module offers to add it to that server.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import click

from channelkit.api.bridge import Bridge, HasPage, Sends
from channelkit.api.errors import Misconfigured
from channelkit.api.guide import Finding
from channelkit.claude.client import DEVELOPMENT_FLAG, PLUGIN
from channelkit.claude.local_settings import FILE_NAME
from channelkit.cli import local_state, project_git, project_server, registrations, restrictions
from channelkit.cli.checkup import apps, launch
from channelkit.cli.checkup.project import bridges_left_out, duplicate_servers, loadable_bridges, rules_only_at_the_top
from channelkit.cli.project_server import DOCUMENTED_SERVER, SET_UP_VARIABLE, ProjectServer
from channelkit.cli.project_settings import ProjectSettingsFile
from channelkit.cli.server_environment import environment_with, has_our_state_folder, inherited_environments
from channelkit.cli.terminal import inert, say, warn
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile, installed
from channelkit.ipc.locations import home_folder

NO_PHONE = "none"
_WEBHOOK_BRIDGE = "webhook"
_TOOL_PREFIX = f"mcp__{DOCUMENTED_SERVER}"
_PLUGIN_TOOL_PREFIX = f"mcp__plugin_{PLUGIN}_hub"
_NO_CLAUDE = (
    "Claude Code is not installed: there is no `claude` on PATH. Install it, and run this again. "
    "To try channelkit without it, run `channelkit demo`"
)
_ABOUT_PHONES = "When Claude needs your permission, channelkit can ask you on your phone."
_ABOUT_SETTINGS = """\
channelkit needs settings of its own in {path}:
  - Hooks, which tell it what Claude is doing, so that your phone can show a whole command and take your answer.
  - Rules that let Claude reply to alerts and chats, and use channelkit's read-only tools, without asking you.
  - Rules that keep Claude from reading channelkit's tokens, and from changing who may approve.
They apply whenever you run Claude Code in this project.
Your own settings stay as they are, and `channelkit uninstall` takes these out again."""
_WITHOUT_SETTINGS = (
    "They were not added. So Claude will ask before each reply, and no rule stops it reading channelkit's tokens.\n"
    "`channelkit setup --yes` adds them. To use them without saving them, run: channelkit start {bridges}"
)
_NEXT_STEPS = """
This project is set up. Start Claude Code here, and confirm its dialog about the development channel:
  claude {flag} server:{server}
In auto mode, Claude seldom asks for permission. To be asked, add: --permission-mode default
"""


def set_up_project(phone: str | None, *, yes: bool, set_up_bridge: Callable[[Bridge, ConfigFile], None]) -> None:
    """Runs the whole set-up. `phone` is the value of `--phone`, if it was given.

    `yes` accepts the hooks and rules. With no `phone`, it also connects the bridges that are ready, and sets up none.
    """
    local_state.editable_config()  # This raises if the state folder belongs to a standalone server.
    config_file = local_state.checked_config()
    claude = _claude()
    settings_file = ProjectSettingsFile()
    # Every check comes first, so that the user does not make a chat bot and then see the set-up fail.
    earlier = project_server.current()
    _check_project(settings_file, earlier, config_file)
    served = (earlier.bridges or config_file.current().chosen()) if earlier else []
    server = replace(
        earlier or ProjectServer(DOCUMENTED_SERVER, []),
        name=DOCUMENTED_SERVER,
        bridges=list(dict.fromkeys([_WEBHOOK_BRIDGE, *served])),
        variables={**(earlier.variables if earlier else {}), SET_UP_VARIABLE: "1"},
    )
    say(f"Setting up channelkit for {settings_file.folder}\n")

    if phone is None:
        left_out = loadable_bridges(bridges_left_out(server, config_file), config_file)
        ready = [bridge.name for bridge in left_out if not _awaits_pairing(bridge)]
        accepted = [name for name in ready if _agrees_to_connect(name, yes or None)]
        server = replace(server, bridges=[*server.bridges, *accepted])
        phone = NO_PHONE if yes else _ask_for_phone(server, config_file)
    if phone != NO_PHONE:
        set_up_bridge(_phone_bridge(phone, config_file), config_file)
        server = replace(server, bridges=list(dict.fromkeys([*server.bridges, phone])))
        say("")

    bridges = local_state.ready_bridges(config_file, server.bridges)
    _register(claude, server, earlier)
    if settings_file.was_agreed_to() or _agrees_to_settings(settings_file, yes):
        settings_file.add_ours(server.name, bridges, config_file)
        say(f"channelkit's hooks and rules are in {settings_file.path}")
        limit = rules_only_at_the_top()
        if limit:
            warn(limit)
    elif settings_file.additions():
        say("The file was not changed, so channelkit's hooks and rules there may be out of date.")
    else:
        say(_WITHOUT_SETTINGS.format(bridges=" ".join(server.bridges)))
    _show_next_steps(server, bridges, config_file)


def offer_to_connect(name: str, config_file: ConfigFile, wanted: bool | None) -> None:
    """Ends the set-up of one bridge, by offering to add it to this project's server. `wanted` is `--connect`."""
    server = project_server.current()
    if not server:
        if any(registrations.our_plugins(os.environ).values()):
            say("Start Claude Code again, and channelkit's plugin will serve it.")
        else:
            say("To use it with Claude Code in a terminal, run this in your project's folder: channelkit setup")
        return
    if name in bridges_left_out(server, config_file):
        if not _agrees_to_connect(name, wanted):
            say(f"This project does not use {name}. To connect it, run: channelkit setup {name} --connect")
            return
        server = replace(server, bridges=[*server.bridges, name])
        project_server.register(_claude(), server)
        bridges = local_state.ready_bridges(config_file, server.bridges)
        ProjectSettingsFile().update_ours(server.name, bridges, config_file)
        say(f"This project now uses {name}. If Claude Code is open here, start it again.")
    say(f"Start Claude Code with: claude {DEVELOPMENT_FLAG} server:{server.name}")


def _check_project(settings_file: ProjectSettingsFile, earlier: ProjectServer | None, config_file: ConfigFile) -> None:
    """Raises `Misconfigured` if the set-up would lose something of the user's, or would not protect this folder."""
    project_server.check_name_is_free(DOCUMENTED_SERVER)
    project_server.check_entries_agree()
    settings_file.check_it_can_be_saved()
    settings_file.with_ours(DOCUMENTED_SERVER, [], config_file)  # A trial, which raises if saving would lose anything.
    limit = rules_only_at_the_top()
    if limit and Path.cwd() != settings_file.folder:
        raise Misconfigured(f"{limit.text}. {limit.remedy}")
    if earlier:
        project_server.check_arguments(earlier)
    _check_state_folder(earlier)
    for other in project_server.registered_here():
        is_in_use = other == earlier or not registrations.why_not_started(os.environ, other.name)
        if is_in_use and other.name != DOCUMENTED_SERVER:
            restrictions.check_they_still_apply(f"mcp__{other.name}", _TOOL_PREFIX)
    if any(registrations.our_plugins(os.environ).values()):
        restrictions.check_they_still_apply(_PLUGIN_TOOL_PREFIX, _TOOL_PREFIX)


def _check_state_folder(earlier: ProjectServer | None) -> None:
    """Raises `Misconfigured` if the server would not use the state folder that this set-up prepares."""
    variables = project_server.all_variables_for(DOCUMENTED_SERVER, earlier)
    env = environment_with(variables, inherited_environments(trusts_project=True)[-1])
    if not has_our_state_folder(env):
        raise Misconfigured(
            "Claude Code would give channelkit another state folder here, through a variable in its settings or in the "
            "server's entry. Take that variable out. Or, if you chose the folder yourself, run this again with "
            f"CHANNELKIT_HOME={shlex.quote(home_folder(env))}"
        )


def _claude() -> str:
    found = shutil.which("claude")
    if not found:
        raise Misconfigured(_NO_CLAUDE)
    return found


def _agrees(question: str, given: bool | None) -> bool:
    """Returns the answer that a flag has given, or else asks. With no terminal, the answer is no."""
    if given is not None:
        return given
    return sys.stdin.isatty() and click.confirm(inert(question), True)


def _agrees_to_connect(name: str, given: bool | None) -> bool:
    return _agrees(f"Connect {name} to this project? Anyone whom it admits can then write to Claude here.", given)


def _agrees_to_settings(settings_file: ProjectSettingsFile, yes: bool) -> bool:
    say("\n" + _ABOUT_SETTINGS.format(path=os.path.realpath(settings_file.path)))
    plugins = [name for name, is_enabled in registrations.our_plugins(os.environ).items() if is_enabled]
    if any(name not in settings_file.read().get("enabledPlugins", {}) for name in plugins):
        say("They also turn channelkit's plugin off in this project, since it would be a second server.")
    is_in_git = project_git.tracks_local_settings(settings_file.folder)
    if is_in_git is None:
        say(
            "Git would not say whether it tracks that file. Do not commit the rules: they contain this machine's paths."
        )
    elif is_in_git:
        say("Git tracks that file, and the rules contain this machine's paths.")
        say(f"To avoid committing them, run: git rm --cached {FILE_NAME}")
    else:
        say("If the project uses git, that is told to ignore the file.")
    return _agrees("Add them?", yes or None)


def _awaits_pairing(bridge: Bridge) -> bool:
    """Returns whether a chat bridge has no approver yet, as when its set-up was interrupted."""
    return bridge.pairing and not bridge.approvers()


def _can_ask_a_person(bridge: Bridge) -> bool:
    """Returns whether a person can answer a prompt through this bridge. The webhook's prompts are for scripts."""
    return bridge.name != _WEBHOOK_BRIDGE and isinstance(bridge, Sends) and bridge.can_approve()


def _phones(config_file: ConfigFile) -> dict[str, Bridge]:
    """Returns the bridges that can be chosen as a phone, by name."""
    names = sorted({*installed(), *config_file.current().configured()})
    return {bridge.name: bridge for bridge in loadable_bridges(names, config_file) if _can_ask_a_person(bridge)}


def _has_a_chat_app(server: ProjectServer, config_file: ConfigFile) -> bool:
    """Returns whether the server's prompts reach a chat app. A phone may be unable to reach a web page."""
    bridges = loadable_bridges(server.bridges, config_file)
    return any(
        _can_ask_a_person(each) and not isinstance(each, HasPage) and not _awaits_pairing(each) for each in bridges
    )


def _phone_bridge(name: str, config_file: ConfigFile) -> Bridge:
    bridge = registry.bind(registry.create(name, config_file), config_file, os.environ)
    if not _can_ask_a_person(bridge):
        raise Misconfigured(f"{name} cannot show prompts on a phone; choose from {', '.join(_phones(config_file))}")
    return bridge


def _ask_for_phone(server: ProjectServer, config_file: ConfigFile) -> str:
    """Asks which phone to set up, unless the project has one already or there is no terminal."""
    if not sys.stdin.isatty() or _has_a_chat_app(server, config_file):
        return NO_PHONE
    phones = _phones(config_file)
    say(_ABOUT_PHONES)
    width = max(map(len, [*phones, NO_PHONE]))
    for name, bridge in phones.items():
        say(f"  {name:{width}}  {bridge.phone_hint}".rstrip())
    say(f"  {NO_PHONE:{width}}  Add none now. You can run this again later.")
    choices = click.Choice([*phones, NO_PHONE], case_sensitive=False)
    return str(click.prompt("Which one?", NO_PHONE, type=choices, show_choices=False, prompt_suffix=" "))


def _register(claude: str, server: ProjectServer, earlier: ProjectServer | None) -> None:
    same_named = registrations.servers(os.environ).get(server.name)
    project_server.register(claude, server)
    say(f"Claude Code will run channelkit here as the server “{server.name}”. It uses: {', '.join(server.bridges)}")
    if earlier and earlier.name != server.name and earlier.name not in registrations.servers(os.environ):
        say(f"It replaces “{earlier.name}”. In your allow rules, change mcp__{earlier.name} to {_TOOL_PREFIX}.")
    if same_named and not registrations.is_ours(same_named):
        say(f"In this project, it takes the place of another program's server that is also named “{server.name}”.")
    why_not = registrations.why_not_started(os.environ, server.name)
    if why_not:
        warn(Finding("warning", f"the server {server.name} {why_not}", "Enable it with /mcp in Claude Code"))


def _show_next_steps(server: ProjectServer, bridges: Sequence[Bridge], config_file: ConfigFile) -> None:
    say(_NEXT_STEPS.format(flag=DEVELOPMENT_FLAG, server=server.name))
    launch.show_how_to_try(bridges)
    apps.warn_of_problems(config_file, bridges)
    for finding in duplicate_servers():
        warn(finding)
    if not _has_a_chat_app(server, config_file):
        say("To approve from a chat app on your phone, run `channelkit setup` again, and choose one.")
    say("If nothing arrives, run: channelkit doctor")
