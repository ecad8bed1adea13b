"""Keeps Claude from reading or changing channelkit's own tokens, database and allowlists, and from changing its apps.

`permissions.py` writes these files into Claude Code's deny rules. A plugin cannot carry such rules, so its hook runs
`channelkit guard`, which is `deny_if_protected` here. That runs before every call of a file tool, so this module
imports little.

The hub also checks each call that a hook reports. No rule stops `grep -r` on a folder above these files, and the rules
that `setup` has saved do not cover a key file or an app that the user has added since.
"""

import contextlib
import glob
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from channelkit.ipc.locations import (
    PRIVATE_IN_BRIDGE_FOLDER,
    STANDALONE,
    claude_folder,
    expand,
    home_folder,
    moved_bridge_folders,
)

SECRET_IN_STATE_FOLDER = ("config.toml", "channelkit.db*", "run/**", f"{STANDALONE}/*/channelkit.db*")
SECRET_IN_BRIDGE_FOLDER = (".env", f"{PRIVATE_IN_BRIDGE_FOLDER}/**")
ALLOWLIST_IN_BRIDGE_FOLDER = "access.json"

_OUR_FOLDERS = ("inbox", "outbox", "logs", "run", "models", "tasks", "repositories", "patches", "workers", STANDALONE)
"""The hub keeps its data in these folders, which can be large. One is searched only if it is a Python package."""
_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SEARCH_PROGRAM = re.compile(r"\b(?:rg|ag|ack|rgrep)\s|grep\s(?:.{0,200}\s)?(?:-\w*[rR]|--recursive)")
_SHELL_WORD = re.compile(r"[^\s;&|<>()`=]+")
_DENIAL = (
    "Access is denied, since {path} holds channelkit's secrets, decides who has access, or is code that its hub may"
    " run. Leave it to the user. If this was a search, try a folder that does not hold that file."
)


def deny_if_protected() -> None:
    """Runs as a `PreToolUse` hook. It reads the call from standard input, and prints a denial or nothing."""
    call = json.load(sys.stdin)
    denial = denial_of(call.get("tool_name", ""), call.get("tool_input"), call.get("cwd", ""), os.environ)
    if denial:
        print(json.dumps(denial))


def is_worth_checking(tool: str, tool_input: Mapping[str, object], key_files: Iterable[str]) -> bool:
    """Returns whether a call could reach a protected file, from its text alone.

    The hub asks this first, so that it need not look at the disk for every call. `key_files` are the names of the
    workers' key files, which can be anything.
    """
    if tool != "Bash":
        return tool in ("Read", "Grep", *_EDITING_TOOLS)
    command = str(tool_input.get("command"))
    words = ("channel", "toml", "env", *key_files)
    return bool(_SEARCH_PROGRAM.search(command)) or any(word in command for word in words)


def denial_of(
    tool: str, tool_input: object, folder: str, env: Mapping[str, str], *, denied_by_rules: Sequence[str] = ()
) -> dict[str, object] | None:
    """Returns the hook output that denies a call if it would reach a protected file, or else None.

    `folder` is where the call runs. `denied_by_rules` has a glob pattern for each file that the session's rules keep
    Claude from reading. The Grep tool skips those by itself, so it may search a folder that holds them.
    """
    fields = tool_input if isinstance(tool_input, dict) else {}
    patterns = list(_patterns(env, is_edit=tool in _EDITING_TOOLS))
    existing = [os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)]
    if tool == "Bash":
        reached = _reached_by_command(str(fields.get("command", "")), folder, env)
    else:
        name = str(fields.get("file_path") or fields.get("notebook_path") or fields.get("path") or ".")
        reached = {(_whole_path(name, folder, env), tool == "Grep")}
    if tool == "Grep":
        existing = [path for path in existing if not any(fnmatchcase(path, pattern) for pattern in denied_by_rules)]
    for path, is_searched in reached:
        if any(fnmatchcase(path, pattern) for pattern in patterns):
            return hook_denial(_DENIAL.format(path=path))
        for protected in existing:
            if _leads_to(path, protected, is_searched):
                return hook_denial(_DENIAL.format(path=protected))
    return None


def hook_denial(reason: str) -> dict[str, object]:
    """Returns the output with which a `PreToolUse` hook denies a call."""
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": denial}


def link_targets(folder: str, names: Iterable[str]) -> list[str]:
    """Returns the real path of each link among these protected files in a folder, or anywhere below them.

    Dotfile managers make such links, and the real file may then lie in a project.
    """
    paths = []
    for name in names:
        for path in glob.glob(f"{glob.escape(folder)}/{name.removesuffix('/**')}"):
            paths.append(path)
            for parent, folders, files in os.walk(path):
                paths += (os.path.join(parent, each) for each in (*folders, *files))
    return [os.path.realpath(path) for path in paths if os.path.islink(path)]


def linked_secrets(env: Mapping[str, str]) -> list[str]:
    """Returns the real path of each secret file or folder that is a link, in the state folder or a bridge's."""
    targets = link_targets(home_folder(env), SECRET_IN_STATE_FOLDER)
    for folder in (*glob.glob(f"{glob.escape(claude_folder(env))}/channels/*"), *moved_bridge_folders(env)):
        targets += link_targets(folder, SECRET_IN_BRIDGE_FOLDER)
    return targets


def importable_folders_and_files(home: str) -> tuple[list[str], list[str]]:
    """Returns the real paths of the Python code that the hub can import from the state folder, such as an app.

    The folders are the state folder and each package that is linked into it. The files are the modules that are linked
    into any of those. A link counts even if its target is missing, since Claude could create that.
    """
    folders = [os.path.realpath(home)]
    files = []
    visited = set()
    entries = [
        entry
        for entry in _entries_of(home)
        if entry.name not in _OUR_FOLDERS or os.path.exists(os.path.join(entry, "__init__.py"))
    ]
    while entries:
        entry = entries.pop()
        if entry.name.endswith(".py") and entry.is_symlink():
            files.append(os.path.realpath(entry))
        # Python can import from any folder with such a name, even one with no `__init__.py`.
        elif entry.name.isidentifier() and not os.path.isfile(entry):
            folder = os.path.realpath(entry)
            if entry.is_symlink() and folder not in folders:
                folders.append(folder)
            if folder not in visited:
                visited.add(folder)
                entries += _entries_of(folder)
    return folders, files


def _entries_of(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _reached_by_command(command: str, folder: str, env: Mapping[str, str]) -> set[tuple[str, bool]]:
    """Returns each path that a shell command names, and whether the command reads every file below that path.

    Like Claude Code's own rules, this finds a file that the command names, but not one whose name the command works
    out.
    """
    command = re.sub("[\"']", "", command)
    command = re.sub(r"\$\{?(\w+)\}?", lambda variable: env.get(variable[1], variable[0]), command)
    named = []
    for step in re.split(r"[;&|\n]", command):
        words = _SHELL_WORD.findall(step)
        if words[:1] == ["cd"]:
            folder = _whole_path(words[-1] if len(words) > 1 else "~", folder, env)
            continue
        is_search = bool(_SEARCH_PROGRAM.search(step))
        if is_search and not any(os.path.exists(_whole_path(word, folder, env)) for word in words[2:]):
            words.append(".")  # With no path, it searches the folder that it runs in.
        named += [(word, folder, is_search) for word in words]
    return {(_whole_path(word, place, env), is_search) for word, place, is_search in set(named)}


def _whole_path(name: str, folder: str, env: Mapping[str, str]) -> str:
    name = name.replace("\0", "").encode(errors="replace").decode()
    return os.path.realpath(os.path.join(folder, expand(name, env) if name.startswith("~") else name))


def _leads_to(path: str, protected: str, is_searched: bool) -> bool:
    """Returns whether a path, which may have wildcards, names the protected file or a searched folder above it.

    A link, or a name in another letter case, can also lead to the same file.
    """
    named = path.rstrip("/").split("/")
    real = protected.split("/")
    is_deep_enough = len(named) == len(real) or (is_searched and len(named) < len(real))
    return (is_deep_enough and all(map(_is_matched_by, real, named))) or _is_same_file(path, protected)


def _is_matched_by(name: str, pattern: str) -> bool:
    """Matches one part of a path as a shell does, where a wildcard does not match a leading dot."""
    return name == pattern or (name.startswith(".") == pattern.startswith(".") and fnmatchcase(name, pattern))


def _patterns(env: Mapping[str, str], *, is_edit: bool) -> Iterator[str]:
    """Yields a glob pattern for each protected file. Allowlists and apps may be read, but not changed."""

    def pattern_of(path: str) -> str:
        return glob.escape(os.path.realpath(expand(path, env)))

    home = home_folder(env)
    yield from (f"{pattern_of(home)}/{name}" for name in SECRET_IN_STATE_FOLDER)
    yield from map(pattern_of, _env_files_of_workers(home))
    for target in linked_secrets(env):
        yield f"{pattern_of(target)}/**" if os.path.isdir(target) else pattern_of(target)
    for folder in (f"{pattern_of(claude_folder(env))}/channels/*", *map(pattern_of, moved_bridge_folders(env))):
        yield from (f"{folder}/{name}" for name in SECRET_IN_BRIDGE_FOLDER)
        for private in glob.glob(f"{folder}/{PRIVATE_IN_BRIDGE_FOLDER}"):  # A folder above it may be a link.
            yield f"{pattern_of(private)}/**"
        if is_edit:
            yield f"{folder}/{ALLOWLIST_IN_BRIDGE_FOLDER}"
    if is_edit:
        folders, files = importable_folders_and_files(home)
        # `denial_of` tests a path with `fnmatchcase`, where `*` matches slashes too. So files in subfolders match.
        yield from (f"{pattern_of(folder)}/*.py" for folder in folders)
        yield from map(pattern_of, files)


def _env_files_of_workers(home: str) -> list[str]:
    """Returns the files that hold workers' API keys. If config.toml cannot be read, the other files are still
    protected.
    """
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
