"""The user's own deny and ask rules, for a worker.

A worker has a config folder of its own, so that it cannot use the user's claude.ai sign-in. Claude Code therefore reads
only the project's shared settings for it. The rules in the user's other settings files are read here and passed on.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from channelkit.access.policy import parse
from channelkit.api.errors import Misconfigured
from channelkit.claude.permissions import escaped_in_rule, path_pattern
from channelkit.config.files import read_text
from channelkit.ipc.locations import claude_folder

Rules = dict[str, list[str]]

# One slash means "from the folder that this settings file belongs to", while two mean the root of the disk.
_RELATIVE_TO_ITS_FILE = re.compile(r"(?P<tool>Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\((?P<path>/(?!/).*)\)")


def _settings_files(folder: str, env: Mapping[str, str]) -> dict[Path, Path]:
    """Each settings file, with the folder that its paths start from."""
    user_folder, project = Path(claude_folder(env)), Path(folder)
    files = {user_folder / "settings.json": user_folder, project / ".claude/settings.local.json": project}
    # Claude Code saves local rules at the top of the repository, also when it was started further down.
    if top := next((each for each in (project, *project.parents) if os.path.exists(each / ".git")), None):
        files[top / ".claude/settings.local.json"] = top
    return files


def read(folder: str, env: Mapping[str, str]) -> Rules:
    """Raises `Misconfigured` if a file cannot be understood, since it may hold a rule that must not be skipped."""
    rules: Rules = {"deny": [], "ask": []}
    for path, base in _settings_files(folder, env).items():
        text = read_text(path)
        if not text or not text.strip():
            continue
        permissions = parse(text, str(path))[0].get("permissions") or {}
        for kind, found in rules.items():
            listed = (permissions.get(kind) or []) if isinstance(permissions, dict) else None
            if not isinstance(listed, list) or not all(isinstance(rule, str) for rule in listed):
                raise Misconfigured(f"{path}: permissions.{kind} must be a list of rules, each in quotes")
            found.extend(_with_whole_path(rule, base) for rule in listed)
    return rules


def _with_whole_path(rule: str, base: Path) -> str:
    if not (relative := _RELATIVE_TO_ITS_FILE.fullmatch(rule.strip())):
        return rule
    return f"{relative['tool']}({escaped_in_rule(path_pattern(base))}{relative['path']})"
