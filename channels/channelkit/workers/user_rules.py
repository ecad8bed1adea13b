"""Reads the user's own allow, ask and deny rules, so that they apply to a task too.

A worker has a config folder of its own, so that it cannot use the user's claude.ai sign-in. Claude Code therefore does
not find the user's settings for it, and does not trust the project's allow rules. They are read here and passed on.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from channelkit.access.policy import parse
from channelkit.api.errors import Misconfigured
from channelkit.claude.local_settings import without_ours
from channelkit.claude.permissions import escaped_in_rule, file_rule, path_pattern
from channelkit.config.files import read_text
from channelkit.ipc.locations import claude_folder
from channelkit.sessions.projects import repository_of

Rules = dict[str, list[str]]

MOST_FILES_PER_RULE = 50
"""How many files are named for one rule such as `Read(*.svg)`. All rules must fit on Claude Code's command line."""

# In a rule, a path with one slash in front starts from the folder that its settings file belongs to. With two slashes,
# it starts from the root of the disk.
_ABOUT_FILES = re.compile(r"(?P<tool>Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\((?P<path>.*)\)")
# Claude Code widens its sandbox for an allow rule about files or hosts, so a copy gets only the rules for these tools.
_ALLOWED_IN_A_COPY = "Bash", "mcp__", "Skill", "Agent", "WebSearch"
_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
# Claude Code runs these commands without asking, and its Read rules do not cover the files that they find below a
# folder. So if the user has any Read rule, a worker must ask first. It can still use the Grep tool, which does skip
# those files.
_SEARCH_COMMANDS = ("Bash(*grep *-*r*)", "Bash(*grep *-*R*)", "Bash(git grep *)", "Bash(rg *)", "Bash(diff *-*r*)")


def read(folder: str, env: Mapping[str, str]) -> Rules:
    """Returns the rules for a project. Raises `Misconfigured` if a file cannot be understood, since no rule may be
    skipped.
    """
    rules: Rules = {"deny": [], "ask": [], "allow": []}
    home = Path(env.get("HOME") or Path.home())
    for path, bases in _settings_files(folder, env).items():
        text = read_text(path)
        if not text or not text.strip():
            continue
        for kind, listed in _rules_in(text, path).items():
            rules[kind].extend(dict.fromkeys(_with_whole_path(rule, base, home) for rule in listed for base in bases))
    return rules


def for_the_checkout(rules: Rules) -> Rules:
    """Returns the rules for a task that runs in the user's checkout."""
    return rules | {"ask": rules["ask"] + _searches_if_any_reads([*rules["deny"], *rules["ask"]])}


def for_a_copy(rules: Rules, checkout: Path, copy: Path, names: Sequence[str] = ()) -> Rules:
    """Returns the rules for a task that runs in a copy. A rule about the checkout's files covers the copy's too.

    The sandbox itself hides what a deny rule names, even from a search. `names` are the files of the copy's commit.
    """
    moved = {
        kind: list(
            dict.fromkeys(each for rule in rules[kind] for each in (rule, *_in_the_copy(rule, checkout, copy, names)))
        )
        for kind in ("deny", "ask")
    }
    moved["ask"] += _searches_if_any_reads(rules["ask"])
    return moved | {"allow": allowed_in_a_copy(rules["allow"])}


def allowed_in_a_copy(rules: Iterable[str]) -> list[str]:
    return [rule for rule in rules if rule.startswith(_ALLOWED_IN_A_COPY)]


def unreadable(rules: Iterable[str], folder: str) -> list[str]:
    """Returns a regular expression for the paths that each Read rule covers. `folder` is where Claude works."""
    expressions = []
    for rule in rules:
        found = _ABOUT_FILES.fullmatch("Read(//**)" if rule.strip() == "Read" else rule.strip())
        if not found or found["tool"] != "Read":
            continue
        path = _unescaped(found["path"]).rstrip("/")
        if not path.startswith("//"):
            path = f"{path_pattern(folder)}/{path.removeprefix('./') if '/' in path else f'**/{path}'}"
        pieces = re.findall(r"\\.|\*\*/?|\[[^/\]]+\]|.", path[1:])
        expressions.append(f"(?s){''.join(map(_as_expression, pieces))}(/.*)?")
    return expressions


def _as_expression(piece: str) -> str:
    """Translates a wildcard or a character of a rule's path. A set such as `[a-z]` is taken to match any character."""
    is_a_set = piece.startswith("[") and len(piece) > 1
    return _WILDCARDS.get("?" if is_a_set else piece) or re.escape(piece[-1])


def _in_the_copy(rule: str, checkout: Path, copy: Path, names: Sequence[str]) -> Iterator[str]:
    """Yields any further rules that it takes to cover in the copy what this one covers in the checkout."""
    found = _ABOUT_FILES.fullmatch(rule.strip())
    if not found:
        return
    path = _unescaped(found["path"])
    if "/" not in path.rstrip("/"):
        # This covers the name at any depth, but the sandbox would hide it only at the top. A rule with `**` would
        # reach into the dependencies too, and hide their certificates, for example. So each file is named.
        places = {*names, *(name[: slash.start()] for name in names for slash in re.finditer("/", name))}
        below = (each for each in places if "/" in each and fnmatchcase(each.rpartition("/")[2], path.rstrip("/")))
        for place in sorted(below)[:MOST_FILES_PER_RULE]:
            yield file_rule(found["tool"], path_pattern(copy / place))
    elif path.startswith("//"):
        pattern = "".join(re.findall(r"/[^/]*(?<!\\)[*?\[].*", path)[:1])
        folder = Path(os.path.realpath(re.sub(r"\\(.)", r"\1", path[1:].removesuffix(pattern)) or "/"))
        if folder.is_relative_to(checkout):
            yield file_rule(found["tool"], path_pattern(copy / folder.relative_to(checkout)) + pattern)
        elif checkout.is_relative_to(folder) and pattern.startswith("/**/"):
            yield file_rule(found["tool"], path_pattern(copy) + pattern)


def _unescaped(in_a_rule: str) -> str:
    return re.sub(r"\\([\\()])", r"\1", in_a_rule)


def _searches_if_any_reads(rules: list[str]) -> list[str]:
    return list(_SEARCH_COMMANDS) if any(rule.startswith("Read") for rule in rules) else []


@lru_cache(maxsize=32)
def _rules_in(text: str, path: Path) -> dict[str, tuple[str, ...]]:
    """Returns the rules in one settings file. This is cached, since the hub looks at a worker's files every second."""
    # The rules that `channelkit setup` has added are not the user's. They are for a terminal, and a task gets its own.
    permissions = without_ours(parse(text, str(path))[0], path).get("permissions") or {}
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


def _with_whole_path(rule: str, base: Path, home: Path) -> str:
    """Makes the path in a rule absolute, since the rule will no longer be in the file that it was relative to."""
    found = _ABOUT_FILES.fullmatch(rule.strip())
    if not found or not re.match("~/|/(?!/)", found["path"]):
        return rule
    start = home if found["path"].startswith("~") else base
    return f"{found['tool']}({escaped_in_rule(path_pattern(start))}{found['path'].removeprefix('~')})"
