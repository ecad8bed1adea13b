"""Projects, and which repositories a folder is a checkout of. Files are read, and git is never run."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from channelkit.config.settings import ProjectSettings

LARGEST_CONFIG_BYTES = 1024 * 1024
_SECTION = re.compile(r"^[ \t]*\[", re.MULTILINE)
_URL = re.compile(r'^[ \t]*url[ \t]*=[ \t]*"?([^\s";#]+)', re.MULTILINE | re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Project:
    """A folder that is listed for workers. `workers.listing` keeps it current."""

    name: str
    folder: str
    env_file: Path
    settings: ProjectSettings
    repos: list[str] = field(default_factory=list)
    spent_usd: float = 0
    problem: str = ""
    """Why no worker could start."""

    def holds(self, folder: str) -> bool:
        return bool(folder) and Path(folder).is_relative_to(self.folder)


def repo_key(name_or_address: str) -> str:
    """`owner/name`, which is the same in a repository's SSH and HTTPS addresses and in what services call it."""
    parts = re.split("[:/]", name_or_address.lower().rstrip("/").removesuffix(".git"))
    return "/".join(parts[-2:]) if len(parts) > 1 else ""


class Repository(NamedTuple):
    top: Path
    git_folder: Path
    """For a worktree, this is the main checkout's."""


def repository_of(folder: str) -> Repository | None:
    top = next((each for each in (Path(folder), *Path(folder).parents) if (each / ".git").exists()), None)
    if not top:
        return None
    git = top / ".git"
    if git.is_file():  # A worktree or a submodule.
        git = top / _read(git).removeprefix("gitdir:").strip()
    return Repository(top, Path(os.path.realpath(git / _read(git / "commondir").strip())))


def checkout_in_use(project_folder: str, working_folder: str) -> str:
    """The project's folder or, if Claude has entered another worktree of its repository, the same folder in that."""
    with suppress(OSError, ValueError):
        ours, theirs = repository_of(project_folder), repository_of(working_folder) if working_folder else None
        if ours and theirs and theirs.top.resolve() != ours.top.resolve() and _is_a_worktree_of(theirs, ours):
            folder = theirs.top.resolve() / Path(project_folder).relative_to(ours.top)
            if folder.is_dir() and folder.resolve() == folder:  # A link there could lead anywhere.
                return str(folder)
    return project_folder


def _is_a_worktree_of(candidate: Repository, repository: Repository) -> bool:
    """The repository must itself list it, so a `.git` file or link that only points to the repository is not enough."""
    records = repository.git_folder.glob("worktrees/*/gitdir")
    listed = [repository.git_folder, *(record.parent / _read(record).strip() for record in records)]
    tops = [each.parent.resolve() for each in listed if each.name == ".git"]
    return candidate.git_folder == repository.git_folder and candidate.top.resolve() in tops


def repos_of(folder: str) -> list[str]:
    try:
        found = repository_of(folder)
        config = _read(found.git_folder / "config") if found else ""
    except (OSError, ValueError):
        return []
    remotes = (section for section in _SECTION.split(config) if section.lower().startswith("remote "))
    return sorted({key for section in remotes for url in _URL.findall(section) if (key := repo_key(url))})


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(LARGEST_CONFIG_BYTES)
