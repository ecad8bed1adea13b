"""Asks git about a project's `.claude/settings.local.json`.

That file is meant to be the user's own, but a repository can have one too. So it is trusted only if it is not in git.
"""

import subprocess
from pathlib import Path

from channelkit.claude.local_settings import FILE_NAME
from channelkit.sessions.projects import repository_of


def tracks_local_settings(project: Path) -> bool | None:
    """Returns whether git tracks the file, or a link or a submodule that stands in place of its folder.

    It returns None if git refuses to read the repository, as it does when that belongs to another user.
    """
    if not repository_of(str(project)):
        return False
    folder = (project / FILE_NAME).parent
    if (folder / ".git").exists():
        return True
    # Where file names ignore case, Claude Code also reads a file that was committed under `.Claude`.
    name = folder.name if folder.is_symlink() else FILE_NAME
    return _ask_git(project, "ls-files", "--error-unmatch", f":(icase){name}")


def ignores_local_settings(project: Path) -> bool:
    return bool(_ask_git(project, "check-ignore", "--quiet", "--no-index", FILE_NAME))


def _ask_git(project: Path, *arguments: str) -> bool | None:
    """Returns git's yes or no, or None if git fails. If git is not installed, the answer is no."""
    # A folder that came in an archive has its author's git settings, and `core.fsmonitor` names a program to run.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=project, capture_output=True, check=False)
    except FileNotFoundError:
        return False
    return {0: True, 1: False}.get(done.returncode)
