"""Reads the user's own allow, ask and deny rules, so that they apply to a task too.

A worker has a config folder of its own, so that it cannot use the user's claude.ai sign-in. Claude Code therefore does
not find the user's settings for it, and does not trust the project's allow rules. They are read here and passed on.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from channelkit.access.policy import parse
from channelkit.api.errors import Misconfigured
from channelkit.claude.permissions import escaped_in_rule, path_pattern
from channelkit.config.files import read_text
from channelkit.ipc.locations import claude_folder
from channelkit.sessions.projects import repository_of

Rules = dict[str, list[str]]

# In a rule, a path with one slash in front starts from the folder that its settings file belongs to. With two slashes,
# it starts from the root of the disk.
_RELATIVE_TO_ITS_FILE = re.compile(r"(?P<tool>Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\((?P<path>/(?!/).*)\)")
# Claude Code runs these commands without asking, and its Read rules do not cover the files that they find below a
# folder. So if the user has any Read rule, a worker must ask first. It can still use the Grep tool, which does skip
# those files.
_SEARCH_COMMANDS = ("Bash(*grep *-*r*)", "Bash(*grep *-*R*)", "Bash(git grep *)", "Bash(rg *)", "Bash(diff *-*r*)")


def read(folder: str, env: Mapping[str, str]) -> Rules:
    """Returns the rules for a project. Raises `Misconfigured` if a file cannot be understood, since no rule may be
    skipped.
    """
    rules: Rules = {"deny": [], "ask": [], "allow": []}
    for path, bases in _settings_files(folder, env).items():
        text = read_text(path)
        if not text or not text.strip():
            continue
        for kind, listed in _rules_in(text, path).items():
            rules[kind].extend(dict.fromkeys(_with_whole_path(rule, base) for rule in listed for base in bases))
    return rules


def for_the_checkout(rules: Rules) -> Rules:
    """Returns the rules for a task that runs in the user's checkout."""
    return rules | {"ask": rules["ask"] + _searches_if_any_reads([*rules["deny"], *rules["ask"]])}


def for_a_copy(rules: Rules, checkout: Path, copy: Path) -> Rules:
    """Returns the rules for a task that runs in a copy. A rule about the checkout's files covers the copy's too.

    Claude Code widens its sandbox for an allow rule about files or hosts, so only those for commands and for MCP tools
    are kept. The sandbox itself hides what a deny rule names, even from a search.
    """
    theirs, ours = (f"({escaped_in_rule(path_pattern(each))}/" for each in (checkout, copy))
    moved = {
        kind: list(dict.fromkeys(each for rule in rules[kind] for each in (rule, rule.replace(theirs, ours, 1))))
        for kind in ("deny", "ask")
    }
    moved["ask"] += _searches_if_any_reads(rules["ask"])
    return moved | {"allow": [rule for rule in rules["allow"] if rule.startswith(("Bash", "mcp__"))]}


def _searches_if_any_reads(rules: list[str]) -> list[str]:
    return list(_SEARCH_COMMANDS) if any(rule.startswith("Read") for rule in rules) else []


@lru_cache(maxsize=32)
def _rules_in(text: str, path: Path) -> dict[str, tuple[str, ...]]:
    """Returns the rules in one settings file. This is cached, since the hub looks at a worker's files every second."""
    permissions = parse(text, str(path))[0].get("permissions") or {}
    rules = {}
    for kind in ("deny", "ask", "allow"):
        listed = (permissions.get(kind) or []) if isinstance(permissions, dict) else None
        if not isinstance(listed, list) or not all(isinstance(rule, str) for rule in listed):
            raise Misconfigured(f"{path}: permissions.{kind} must be a list of rules, each in quotes")
        rules[kind] = tuple(listed)
    return rules


def _settings_files(folder: str, env: Mapping[str, str]) -> dict[Path, list[Path]]:
    """Returns each settings file, with the folders that a path in one of its rules may start from."""
    user_folder = Path(claude_folder(env))
    project = Path(folder)
    files = {user_folder / "settings.json": [user_folder], project / ".claude/settings.json": [project]}
    # Claude Code also reads the local rules at the top of the repository, and those of a worktree's main checkout.
    repository = repository_of(folder)
    for place in (project, repository.top, repository.git_folder.parent) if repository else (project,):
        files[place / ".claude/settings.local.json"] = [project, place]
    return files


def _with_whole_path(rule: str, base: Path) -> str:
    """Makes the path in a rule absolute, since the rule will no longer be in the file that it was relative to."""
    relative = _RELATIVE_TO_ITS_FILE.fullmatch(rule.strip())
    if not relative:
        return rule
    return f"{relative['tool']}({escaped_in_rule(path_pattern(base))}{relative['path']})"
