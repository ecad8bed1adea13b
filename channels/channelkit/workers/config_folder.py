"""Fills the config folder that Claude Code has for one task.

With a folder of its own, a task finds neither the user's claude.ai sign-in nor another task's conversation. But it
would not find the user's CLAUDE.md and skills either, so this links them in. For a task that works in a copy, the
project's own come from the user's checkout, and never from the branch that is being fixed.
"""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from channelkit.access.policy import parse
from channelkit.api.errors import Misconfigured
from channelkit.config.files import read_text, replace_text
from channelkit.sessions.projects import Project, repository_of
from channelkit.workers.hub_link import SERVER


def link_guidance(folder: Path, user_folder: Path, project: Path, *, has_a_copy: bool) -> list[Path]:
    """Gives the task the user's instructions, rules and skills. Returns the folders of those skills."""
    repository = repository_of(str(project))
    top = repository.top if repository else project
    places = [each for each in reversed((project, *project.parents)) if each.is_relative_to(top)]
    # In the checkout, Claude Code loads the project's shared files by itself.
    names = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md") if has_a_copy else ("CLAUDE.local.md",)
    files = [user_folder / "CLAUDE.md", *(place / name for place in places for name in names)]
    imports = (str(each).replace(" ", "\\ ") for each in files if each.is_file())
    replace_text(folder / "CLAUDE.md", "".join(f"@{each}\n" for each in imports))
    sources = [user_folder, *(place / ".claude" for place in places if has_a_copy)]
    _link_all(folder / "rules", {str(number): each / "rules" for number, each in enumerate(sources)})
    # As in Claude Code, the user's own skill wins over a project's of the same name.
    skills = {each.name: each for source in reversed(sources) for each in source.glob("skills/*/")}
    _link_all(folder / "skills", skills)
    return [folder / "skills", *skills.values()]


def _link_all(folder: Path, targets: dict[str, Path]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, target in targets.items():
        if target.is_dir():
            (folder / name).symlink_to(target)


def mcp_servers_of(project: Project) -> dict[str, Any]:
    """Returns the servers that the project's `mcp_servers` names, as the checkout's .mcp.json defines them."""
    names = project.settings.mcp_servers
    path = Path(project.folder, ".mcp.json")
    defined = parse(read_text(path) or "{}", str(path))[0].get("mcpServers") if names else {}
    servers = {}
    for name in names:
        server = defined.get(name) if isinstance(defined, dict) else None
        if not isinstance(server, dict):
            raise Misconfigured(f"its mcp_servers has {name}, which {path} does not define")
        if name == SERVER:
            raise Misconfigured(f"its mcp_servers has {name}, which every task has already; take it out")
        servers[name] = _started_in(project.folder, server)
    return servers


def _started_in(checkout: str, server: dict[str, Any]) -> dict[str, Any]:
    """Makes a server start in the checkout. It runs outside the sandbox, so it must never run a copy's files."""
    if server.get("headersHelper"):
        raise Misconfigured("one of its mcp_servers has a headersHelper, which a task cannot run safely")
    if "command" not in server:
        return server
    arguments: Sequence[object] = server.get("args") or ()
    script = 'cd "$0" && export CLAUDE_PROJECT_DIR="$0" && exec "$@"'
    words: Iterable[str] = (
        str(each).replace("${CLAUDE_PROJECT_DIR}", checkout) for each in (server["command"], *arguments)
    )
    return server | {"command": "/bin/sh", "args": ["-c", script, checkout, *words]}


def write_mcp_config(folder: Path, project: Project) -> str:
    """Writes the project's servers to a private file, since they may have tokens. Returns its path, or nothing."""
    servers = mcp_servers_of(project)
    path = folder / "servers.json"
    if not servers:
        path.unlink(missing_ok=True)
        return ""
    replace_text(path, json.dumps({"mcpServers": servers}))
    return str(path)
