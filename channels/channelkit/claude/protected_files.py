"""The files that Claude must not read or change: channelkit's tokens, database and allowlists.

`permissions.py` writes them as Claude Code's deny rules. A plugin cannot carry rules, so its hook runs
`channelkit guard`, which is `deny_if_protected` here. That runs before every file tool, so this module imports little.
"""

import contextlib
import glob
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from channelkit.ipc.locations import STANDALONE, claude_folder, expand, home_folder

SECRET_IN_STATE_FOLDER = ("config.toml", "channelkit.db*", "run/**", f"{STANDALONE}/*/channelkit.db*")
SECRET_IN_BRIDGE_FOLDER = ".env"
ALLOWLIST_IN_BRIDGE_FOLDER = "access.json"

_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SHELL_WORD = re.compile(r"[^\s;&|<>()`=]+")
_DENIAL = (
    "This would reach {path}, which holds channelkit's secrets or decides who has access. Only the user may do that."
)


def deny_if_protected() -> None:
    """A `PreToolUse` hook. It reads the call from standard input, and prints a denial or nothing."""
    call = json.load(sys.stdin)
    if path := protected_path_in(
        call.get("tool_name", ""), call.get("tool_input") or {}, call.get("cwd", ""), os.environ
    ):
        denial = {"permissionDecision": "deny", "permissionDecisionReason": _DENIAL.format(path=path)}
        print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}))


def protected_path_in(tool: str, tool_input: Mapping[str, object], folder: str, env: Mapping[str, str]) -> str:
    """A protected file that the call would reach, or an empty string."""
    patterns = list(_patterns(env, with_allowlists=tool in _EDITING_TOOLS))
    existing = [path for pattern in patterns for path in glob.glob(pattern)]
    for name in _names_in(tool, tool_input, env):
        path = os.path.realpath(os.path.join(folder, expand(name, env) if name.startswith("~") else name))
        if any(fnmatchcase(path, pattern) for pattern in patterns):
            return path
        for protected in existing:
            # Grep reads every file below a folder. A link or another letter case can lead to the same file.
            is_below = tool == "Grep" and os.path.realpath(protected).startswith(os.path.join(path, ""))
            if is_below or _is_same_file(path, protected):
                return protected
    return ""


def _names_in(tool: str, tool_input: Mapping[str, object], env: Mapping[str, str]) -> Iterable[str]:
    if tool != "Bash":
        return [str(tool_input.get("file_path") or tool_input.get("notebook_path") or tool_input.get("path") or ".")]
    # Like Claude Code's own rules, this catches a command that names the file, and not one that works the name out.
    command = re.sub("[\"']", "", str(tool_input.get("command", "")))
    command = re.sub(r"\$\{?(\w+)\}?", lambda variable: env.get(variable[1], variable[0]), command)
    return set(_SHELL_WORD.findall(command))


def _patterns(env: Mapping[str, str], *, with_allowlists: bool) -> Iterator[str]:
    def pattern_of(path: str) -> str:
        return glob.escape(os.path.realpath(expand(path, env)))

    home = home_folder(env)
    yield from (f"{pattern_of(home)}/{name}" for name in SECRET_IN_STATE_FOLDER)
    yield from map(pattern_of, _env_files_of_workers(home))
    moved = [pattern_of(folder) for name, folder in env.items() if name.endswith("_STATE_DIR") and folder]
    for folder in (f"{pattern_of(claude_folder(env))}/channels/*", *moved):
        yield f"{folder}/{SECRET_IN_BRIDGE_FOLDER}"
        if with_allowlists:
            yield f"{folder}/{ALLOWLIST_IN_BRIDGE_FOLDER}"


def _env_files_of_workers(home: str) -> list[str]:
    """A config.toml that cannot be read must not stop the other files from being protected."""
    with (
        contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError),
        open(os.path.join(home, "config.toml"), encoding="utf-8-sig") as config,
    ):
        projects = tomllib.loads(config.read())["hub"]["projects"].values()
        return [str(project["env_file"]) for project in projects if "env_file" in project]
    return []


def _is_same_file(path: str, other: str) -> bool:
    try:
        return os.path.samefile(path, other)
    except (OSError, ValueError):
        return False
