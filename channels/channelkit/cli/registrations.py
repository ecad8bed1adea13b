"""What Claude Code's own files say about servers, plugins and hooks. They are only ever read."""

import contextlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from channelkit.ipc.locations import claude_folder

MANAGED_FOLDER = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(found := json.loads(path.read_text(encoding="utf-8-sig")), dict):
            return found
    return {}


def _table(found: object, key: str) -> dict[str, Any]:
    value = found.get(key) if isinstance(found, dict) else None
    return value if isinstance(value, dict) else {}


def _account(env: Mapping[str, str]) -> dict[str, Any]:
    folder = Path(claude_folder(env))
    return _read((folder if env.get("CLAUDE_CONFIG_DIR") else folder.parent) / ".claude.json")


def _project() -> Path:
    """The root of the checkout, or else this folder."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def _repository() -> Path:
    """Claude Code files local servers under the main checkout, which all its worktrees share."""
    project = _project()
    with contextlib.suppress(OSError, ValueError):
        worktree = project / (project / ".git").read_text(encoding="utf-8").removeprefix("gitdir:").strip()
        common = (worktree / (worktree / "commondir").read_text(encoding="utf-8").strip()).resolve()
        return common.parent if common.name == ".git" else common
    return project


def local_servers(env: Mapping[str, str]) -> dict[str, Any]:
    return _table(_table(_account(env), "projects").get(str(_repository())), "mcpServers")


def servers(env: Mapping[str, str]) -> dict[str, Any]:
    shared = _table(_read(_project() / ".mcp.json"), "mcpServers") | _table(_read(Path(".mcp.json")), "mcpServers")
    return _table(_account(env), "mcpServers") | shared | local_servers(env)


def is_ours(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    words = [str(entry.get("command")), *map(str, entry.get("args") or ())]
    return "serve" in words and any("channelkit" in word for word in words[: words.index("serve")])


def settings(env: Mapping[str, str]) -> list[dict[str, Any]]:
    """Weakest first."""
    project = _project() / ".claude"
    managed = Path(MANAGED_FOLDER, "managed-settings.json")
    return list(
        map(
            _read,
            (
                Path(claude_folder(env), "settings.json"),
                project / "settings.json",
                project / "settings.local.json",
                managed,
            ),
        )
    )


def merged(env: Mapping[str, str], key: str) -> dict[str, Any]:
    return {name: value for each in settings(env) for name, value in _table(each, key).items()}


def enabled_plugins(env: Mapping[str, str]) -> list[str]:
    return [name for name, enabled in merged(env, "enabledPlugins").items() if enabled]
