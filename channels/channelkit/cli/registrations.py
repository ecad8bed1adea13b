"""Reads what Claude Code's own files say about MCP servers, plugins and hooks, for the current folder.

This module writes none of those files. To change a server or a plugin, channelkit runs the `claude` command.
"""

import contextlib
import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from channelkit.api.errors import Misconfigured
from channelkit.claude.client import MANAGED_FOLDER, PLUGIN
from channelkit.claude.local_settings import FILE_NAME
from channelkit.ipc.connector import HOOK_TOOL
from channelkit.ipc.locations import claude_folder

COMMAND_TIMEOUT_S = 60


def _read(path: Path) -> dict[str, Any]:
    """Returns a JSON file's object, or an empty one if the file is missing or cannot be understood."""
    with contextlib.suppress(OSError, ValueError):
        found = json.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(found, dict):
            return found
    return {}


def _table(found: object, key: str) -> dict[str, Any]:
    value = found.get(key) if isinstance(found, dict) else None
    return value if isinstance(value, dict) else {}


def account_file(env: Mapping[str, str]) -> Path:
    """Returns the path of `.claude.json`, where Claude Code keeps the user's servers and projects."""
    folder = Path(claude_folder(env))
    return (folder if env.get("CLAUDE_CONFIG_DIR") else folder.parent) / ".claude.json"


def _account(env: Mapping[str, str]) -> dict[str, Any]:
    return _read(account_file(env))


def _project() -> Path:
    """Returns the root of the current git checkout, or else the current folder."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def project_folder() -> Path:
    """Returns the folder under which Claude Code keeps this project's local servers and settings. All worktrees share
    the main checkout's.
    """
    project = _project()
    with contextlib.suppress(OSError, ValueError):
        worktree = project / (project / ".git").read_text(encoding="utf-8").removeprefix("gitdir:").strip()
        common = (worktree / (worktree / "commondir").read_text(encoding="utf-8").strip()).resolve()
        return common.parent if common.name == ".git" else common
    return project


def why_local_settings_stay_at_the_top() -> str:
    """Returns why Claude Code reads the project's local settings only when it is started in `project_folder`, or an
    empty string if it reads them in subfolders and worktrees too.

    The project's local servers run in all of those folders either way. The cases are from Claude Code's documentation,
    at https://code.claude.com/docs/en/settings.
    """
    top = project_folder()
    if not (top / ".git").exists():
        return ""
    if top == Path.home().resolve():
        return "your home folder is a git repository"
    for path in (top, top / ".git", top / ".claude"):
        if os.path.lexists(path) and path.lstat().st_uid != os.getuid():
            return f"{path} belongs to another user"
    return ""


def _project_entry(env: Mapping[str, str]) -> dict[str, Any]:
    return _table(_table(_account(env), "projects"), str(project_folder()))


def local_servers(env: Mapping[str, str]) -> dict[str, Any]:
    """Returns the servers that the user has registered for this project alone."""
    return _table(_project_entry(env), "mcpServers")


def servers_of_user(env: Mapping[str, str]) -> dict[str, Any]:
    """Returns the servers that the user has registered for all projects."""
    return _table(_account(env), "mcpServers")


def shared_servers() -> dict[str, Any]:
    """Returns the servers in the project's `.mcp.json`."""
    return _table(_read(_project() / ".mcp.json"), "mcpServers") | _table(_read(Path(".mcp.json")), "mcpServers")


def servers(env: Mapping[str, str]) -> dict[str, Any]:
    """Returns the servers of every scope that apply here."""
    return servers_of_user(env) | shared_servers() | local_servers(env)


def known_projects(env: Mapping[str, str]) -> list[Path]:
    """Returns the folder of each project that Claude Code has been used in."""
    return list(map(Path, _table(_account(env), "projects")))


def own_servers_everywhere(env: Mapping[str, str]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each channelkit server in any project: its project's folder, its name and its entry.

    The folder is empty for a server that the user has registered for all projects.
    """
    account = _account(env)
    for folder, table in {"": account, **_table(account, "projects")}.items():
        yield from ((folder, name, entry) for name, entry in _table(table, "mcpServers").items() if is_ours(entry))


def why_not_started(env: Mapping[str, str], name: str) -> str:
    """Returns why Claude Code will not start this server here, as words that follow its name, or an empty string."""
    sources = [_project_entry(env), *settings(env)]

    def is_in(key: str) -> bool:
        lists = (source.get(key) for source in sources)
        return any(isinstance(listed, list) and name in listed for listed in lists)

    if is_in("disabledMcpServers"):
        return "is disabled in this project"
    if name in local_servers(env) or name not in shared_servers():
        return ""
    if is_in("disabledMcpjsonServers"):
        return "in .mcp.json has been rejected"
    approved = is_in("enabledMcpjsonServers") or any(each.get("enableAllProjectMcpServers") for each in sources)
    return "" if approved else "in .mcp.json is still pending approval"


def run_claude(claude: str, *arguments: str, folder: str | None = None) -> str:
    """Runs the `claude` command. Returns what went wrong, or an empty string."""
    try:
        done = subprocess.run(
            [claude, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_TIMEOUT_S,
            cwd=folder,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Misconfigured(f"`claude {' '.join(arguments[:2])}` did not finish in {COMMAND_TIMEOUT_S} s") from None
    if not done.returncode:
        return ""
    return (done.stderr or done.stdout).decode(errors="replace").strip() or "no reason was given"


def words_of(entry: object) -> list[str]:
    """Returns the command line of a server's entry."""
    if not isinstance(entry, dict):
        return []
    return [str(entry.get("command")), *map(str, entry.get("args") or ())]


def split_at_serve(entry: object) -> tuple[list[str], list[str]] | None:
    """Returns the words before and after `serve` if a server's entry runs `channelkit serve`, and otherwise None."""
    words = words_of(entry)
    for position, (word, then) in enumerate(pairwise(words), 1):
        if then == "serve" and re.fullmatch(r"(.*/)?channelkit(\.sh|@.*)?", word):
            return words[:position], words[position + 1 :]
    return None


def is_ours(entry: object) -> bool:
    """Returns whether a server's entry runs `channelkit serve`."""
    return split_at_serve(entry) is not None


def settings(env: Mapping[str, str]) -> list[dict[str, Any]]:
    """Returns the content of each of Claude Code's settings files. A later one overrides an earlier one."""
    shared = [folder / ".claude/settings.json" for folder in (_project(), Path.cwd())]
    local = [folder / FILE_NAME for folder in dict.fromkeys((project_folder(), _project(), Path.cwd()))]
    return [_read(path) for path in dict.fromkeys((_user_settings(env), *shared, *local, _managed_settings()))]


def trusted_settings(env: Mapping[str, str], *, with_local: bool) -> list[dict[str, Any]]:
    """Returns the content of the user's and the organisation's settings files, and of the project's local one if
    `with_local` is true. A later one overrides an earlier one.
    """
    local = [project_folder() / FILE_NAME] if with_local else []
    return [_read(path) for path in (_user_settings(env), *local, _managed_settings())]


def _user_settings(env: Mapping[str, str]) -> Path:
    return Path(claude_folder(env), "settings.json")


def _managed_settings() -> Path:
    return Path(MANAGED_FOLDER, "managed-settings.json")


def merged(env: Mapping[str, str], key: str) -> dict[str, Any]:
    return {name: value for each in settings(env) for name, value in _table(each, key).items()}


def enabled_plugins(env: Mapping[str, str]) -> list[str]:
    return [name for name, enabled in merged(env, "enabledPlugins").items() if enabled]


def our_plugins(env: Mapping[str, str]) -> dict[str, Any]:
    """Returns whether each installed channelkit plugin is enabled. There is one for each marketplace that it
    came from.
    """
    return {name: enabled for name, enabled in merged(env, "enabledPlugins").items() if name.startswith(f"{PLUGIN}@")}


def has_our_hooks(env: Mapping[str, str]) -> bool:
    return any(f'"{HOOK_TOOL}"' in json.dumps(each.get("hooks")) for each in settings(env))
