"""Builds the Claude Code permission rules for a session that uses channelkit, at a terminal or as a worker.

The rules let Claude reply without asking. They make it ask before it runs a command that changes access, and they deny
it the files that hold tokens, decide who has access, or hold an app's code.
"""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from channelkit.api.bridge import Bridge
from channelkit.claude import protected_files
from channelkit.claude.arguments import BUILT_IN_TOOLS
from channelkit.claude.tool_names import named_tools
from channelkit.config.config_file import ConfigFile, installed
from channelkit.config.files import from_home
from channelkit.ipc.locations import bridge_folder

ASKED_FIRST = ("access", "setup", "start", "demo", "away", "open", "audit", "uninstall", "resume", "tasks")
"""Claude must ask before it runs these `channelkit` commands.

They change who has access, or print tokens or other sessions' calls. The plugin's ask-first.sh has the same list.
"""
GUARDED_VARIABLE = "CHANNELKIT_GUARDED_TOOLS"
"""A session that has our permission rules gets this variable. It lists the apps' tools that those rules treat as not
read-only. An app may be edited after the rules were made, so the hub refuses any other tool that is not read-only.
"""
UNASKED_VARIABLE = "CHANNELKIT_UNASKED_TOOLS"
"""This variable maps each app's tool that may run without asking to the user's own allow rule for it. The user may
remove that rule after our rules were made, so the hub looks for it again at each call.
"""
DENIED_VARIABLE = "CHANNELKIT_DENIED_FILES"
"""This variable lists the files that our rules keep Claude from reading, as glob patterns with colons between them.
Claude Code's Grep tool skips those files. So the hub denies a search only if it would reach some other protected file.
"""


def rules(
    server: str,
    bridges: Sequence[Bridge],
    config_file: ConfigFile,
    env: Mapping[str, str],
    more_secrets: Sequence[Path] = (),
) -> dict[str, list[str]]:
    """Returns the `allow`, `ask` and `deny` rules. `server` is the name under which Claude Code runs channelkit."""
    config = config_file.current()
    home = path_pattern(config_file.path.parent)
    tools = [*BUILT_IN_TOOLS, *(name for name, tool in named_tools(bridges).items() if tool.read_only)]
    names = sorted({*installed(), *config.configured()})
    keys = [from_home(each.env_file, env) for each in config.hub.projects.values()]
    secrets = _patterns_in(config_file.path.parent, protected_files.SECRET_IN_STATE_FOLDER)
    allowlists = []
    for name in names:
        folder = Path(bridge_folder(name, env))
        secrets += _patterns_in(folder, protected_files.SECRET_IN_BRIDGE_FOLDER)
        allowlists += _patterns_in(folder, [protected_files.ALLOWLIST_IN_BRIDGE_FOLDER])
    secrets += map(path_pattern, dict.fromkeys((*keys, *(each.resolve() for each in keys), *more_secrets)))
    app_folders, app_files = protected_files.importable_folders_and_files(str(config_file.path.parent))
    apps = [*(f"{path_pattern(folder)}/**/*.py" for folder in app_folders), *map(path_pattern, app_files)]
    gates = [*secrets, *allowlists, *apps]
    return {
        "allow": [*(f"mcp__{server}__{tool}" for tool in tools), file_rule("Read", f"{home}/inbox/**")],
        "ask": [f"Bash(*channelkit* {name}*)" for name in ASKED_FIRST],
        "deny": [*(file_rule("Read", path) for path in secrets), *(file_rule("Edit", path) for path in gates)],
    }


def denied_files(deny_rules: Sequence[str]) -> str:
    """Returns the value of `DENIED_VARIABLE` that goes with these deny rules, which `rules` has made."""
    patterns = []
    for rule in deny_rules:
        # A path with a colon would be read back as two patterns, and the second could match any file.
        if rule.startswith("Read(/") and ":" not in rule:
            # This undoes `escaped_in_rule`, and then turns the escapes of `path_pattern` into those of a glob pattern.
            pattern = re.sub(r"\\(.)", r"\1", rule.removeprefix("Read(/").removesuffix(")"))
            patterns.append(re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern))
    return ":".join(patterns)


def _patterns_in(folder: Path, names: Sequence[str]) -> list[str]:
    """Returns the patterns for protected files in a folder, and for their real paths if a link leads elsewhere."""
    places = dict.fromkeys((str(folder), os.path.realpath(folder)))
    patterns = [f"{path_pattern(place)}/{name}" for place in places for name in names]
    for target in protected_files.link_targets(str(folder), names):
        patterns.append(f"{path_pattern(target)}/**" if os.path.isdir(target) else path_pattern(target))
    return patterns


def path_pattern(path: Path | str) -> str:
    """Returns a gitignore pattern that matches only this path. In a rule, an absolute path starts with two slashes."""
    return "/" + re.sub(r"[\\*?\[\]]", r"\\\g<0>", str(path))


def escaped_in_rule(pattern: str) -> str:
    """Escapes the characters that would end the brackets of a rule such as `Read(...)`."""
    return re.sub(r"[\\()]", r"\\\g<0>", pattern)


def file_rule(tool: str, pattern: str) -> str:
    return f"{tool}({escaped_in_rule(pattern)})"
