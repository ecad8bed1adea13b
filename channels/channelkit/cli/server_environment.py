"""Works out which environment variables Claude Code will give an MCP server.

Some of them move the state folder or a bridge's folder, and the rules that protect those folders must follow. A server
gets the variables of the shell, then those under `env` in Claude Code's settings, and then those of its own entry.
"""

import os
import re
from collections.abc import Mapping, Sequence

from channelkit.cli import registrations
from channelkit.ipc.locations import home_folder

_REFERENCE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


def variables_in(section: Mapping[str, object]) -> dict[str, str]:
    """Returns the variables under `env` in a server's entry or in a settings file."""
    variables = section.get("env")
    return {key: str(value) for key, value in variables.items()} if isinstance(variables, dict) else {}


def assigned_in(command: Sequence[str]) -> dict[str, str]:
    """Returns the variables that a command line sets, as in `env NAME=value channelkit serve`."""
    return {match[1]: match[2] for match in map(_ASSIGNMENT.fullmatch, command) if match}


def expanded(text: str, env: Mapping[str, str]) -> str:
    """Replaces `${NAME}` and `${NAME:-default}`, as Claude Code does in an entry's command line and variables."""

    def value_of(reference: re.Match[str]) -> str:
        default = reference[0] if reference["default"] is None else reference["default"]
        return env.get(reference["name"], default)

    return _REFERENCE.sub(value_of, text)


def environment_with(variables: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment of a server whose entry gives it these variables."""
    return {**inherited, **{key: expanded(value, inherited) for key, value in variables.items()}}


def possible_environments(variables: Mapping[str, str]) -> list[dict[str, str]]:
    """Returns each environment that such a server may get if Claude Code is started from here.

    There is one for each settings file that has variables, and not only for the file that wins. Otherwise a
    repository's file could hide a folder that the user's own file names.
    """
    inherited = dict(os.environ)
    environments = [environment_with(variables, inherited)]
    for added in filter(None, map(variables_in, registrations.settings(os.environ))):
        inherited |= added
        environments.append(environment_with(variables, inherited))
    return environments


def has_our_state_folder(env: Mapping[str, str]) -> bool:
    """Returns whether a server with this environment uses the same state folder as this command."""
    return os.path.realpath(home_folder(env)) == os.path.realpath(home_folder(os.environ))
