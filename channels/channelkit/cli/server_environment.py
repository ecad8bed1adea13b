"""Works out which environment variables Claude Code will give an MCP server.

Some of them move the state folder or a bridge's folder, and the rules that protect those folders must follow. A server
gets the variables of the shell, then those under `env` in Claude Code's settings, then those of its own entry, and last
those that a launcher on its command line sets. A later value replaces an earlier one.
"""

import os
import re
from collections.abc import Mapping, Sequence

from channelkit.cli import project_git, registrations
from channelkit.ipc.locations import home_folder

_REFERENCE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


def variables_in(section: Mapping[str, object]) -> dict[str, str]:
    """Returns the variables under `env` in a server's entry or in a settings file."""
    variables = section.get("env")
    return {key: str(value) for key, value in variables.items()} if isinstance(variables, dict) else {}


def assigned_in(command: Sequence[str]) -> dict[str, str]:
    """Returns each `NAME=value` word of a command line, as in `env NAME=value channelkit serve`."""
    return {match[1]: match[2] for match in map(_ASSIGNMENT.fullmatch, command) if match}


def expanded(text: str, env: Mapping[str, str]) -> str:
    """Replaces `${NAME}` and `${NAME:-default}`, as Claude Code does in an entry's command line and variables.

    A name that is not set, and has no default, stays as it is written.
    """

    def value_of(reference: re.Match[str]) -> str:
        default = reference[0] if reference["default"] is None else reference["default"]
        return env.get(reference["name"], default)

    return _REFERENCE.sub(value_of, text)


def environment_with(variables: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment of a server whose entry gives it these variables."""
    return {**inherited, **{key: expanded(value, inherited) for key, value in variables.items()}}


def inherited_environments(*, trusts_project: bool) -> list[dict[str, str]]:
    """Returns the shell's environment, and then what it has become after each settings file that has variables.

    The last is what a server inherits here. An earlier one may still name a folder of tokens that other projects use.

    Settings that may have come from a repository are left out, since they could choose files for channelkit to read.
    The project's local settings count only if `trusts_project` is true and git does not track them.
    """
    with_local = trusts_project and project_git.tracks_local_settings(registrations.project_folder()) is False
    environments = [dict(os.environ)]
    for added in filter(None, map(variables_in, registrations.trusted_settings(os.environ, with_local=with_local))):
        environments.append(environments[-1] | added)
    return environments


def has_our_state_folder(env: Mapping[str, str]) -> bool:
    """Returns whether a server with this environment uses the same state folder as this command."""
    return os.path.realpath(home_folder(env)) == os.path.realpath(home_folder(os.environ))
