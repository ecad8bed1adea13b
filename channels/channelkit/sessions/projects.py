"""Describes the projects that are listed for workers, and finds out which git repositories a folder belongs to.

This module reads git's files itself, and never runs git.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from channelkit.config.files import from_home
from channelkit.config.hub_settings import ProjectSettings

LARGEST_CONFIG_BYTES = 1024 * 1024
_SECTION = re.compile(r"^[ \t]*\[", re.MULTILINE)
_URL = re.compile(r'^[ \t]*url[ \t]*=[ \t]*(?:"([^"\n]+)"|([^\n";#]+))', re.MULTILINE | re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Project:
    """A folder that is listed under `[hub.projects]`, so that tasks may run for it. The `workers` package keeps this
    up to date.
    """

    name: str
    folder: str
    env_file: Path
    settings: ProjectSettings
    repos: list[str] = field(default_factory=list)
    """The `repo_key` of each of its git remotes."""
    spent_usd: float = 0
    """What its tasks have cost today."""
    problem: str = ""
    """Why no worker can start. It is empty if one can."""
    queue: dict[int, str] = field(default_factory=dict)
    """For each task that waits for its turn to run, by `seq`, what it waits for."""

    @classmethod
    def of(cls, name: str, settings: ProjectSettings, env: Mapping[str, str]) -> "Project":
        # `Path.resolve` is not used, since it raises an error for a link that leads to itself.
        return cls(name, os.path.realpath(from_home(settings.path, env)), from_home(settings.env_file, env), settings)

    def holds(self, folder: str) -> bool:
        """Returns whether `folder` is the project's folder or lies inside it."""
        return bool(folder) and Path(folder).is_relative_to(self.folder)


def repo_key(name_or_address: str) -> str:
    """Returns `owner/name` in lower case, or an empty string if there is no such pair.

    That part is the same in a repository's SSH address, in its HTTPS address, and in the name that services give it.
    """
    parts = re.split("[:/]", name_or_address.lower().rstrip("/").removesuffix(".git"))
    return "/".join(parts[-2:]) if len(parts) > 1 else ""


class GitRepository(NamedTuple):
    """Where a git checkout is on disk."""

    top: Path
    """The folder that holds `.git`."""
    git_folder: Path
    """The folder that holds the repository's data and config. For a worktree, this is the main checkout's `.git`."""


def repository_of(folder: str) -> GitRepository | None:
    """Returns the checkout that holds `folder`, or None if it is in none."""
    top = next((each for each in (Path(folder), *Path(folder).parents) if (each / ".git").exists()), None)
    if not top:
        return None
    git = top / ".git"
    if git.is_file():  # In a worktree or a submodule, `.git` is a file that points to the real folder.
        git = top / _read(git).removeprefix("gitdir:").strip()
    return GitRepository(top, Path(os.path.realpath(git / _read(git / "commondir").strip())))


def checkout_in_use(project_folder: str, working_folder: str) -> str:
    """Returns the folder that holds Claude's changes.

    That is the project's folder, unless Claude has entered another worktree of the same repository. It is then the same
    subfolder of that worktree.
    """
    with suppress(OSError, ValueError):
        ours = repository_of(project_folder)
        theirs = repository_of(working_folder) if working_folder else None
        if ours and theirs and theirs.top.resolve() != ours.top.resolve() and _is_a_worktree_of(theirs, ours):
            folder = theirs.top.resolve() / Path(project_folder).relative_to(ours.top)
            # A symbolic link there could lead anywhere, so it is refused.
            if folder.is_dir() and folder.resolve() == folder:
                return str(folder)
    return project_folder


def _is_a_worktree_of(candidate: GitRepository, repository: GitRepository) -> bool:
    """Returns whether the repository itself lists the candidate as a worktree.

    Anyone can write a `.git` file or link that points to the repository, so that alone is not enough.
    """
    records = repository.git_folder.glob("worktrees/*/gitdir")
    listed = [repository.git_folder, *(record.parent / _read(record).strip() for record in records)]
    tops = [each.parent.resolve() for each in listed if each.name == ".git"]
    return candidate.git_folder == repository.git_folder and candidate.top.resolve() in tops


def repos_of(folder: str) -> list[str]:
    """Returns the `repo_key` of each git remote of the checkout that holds `folder`."""
    try:
        found = repository_of(folder)
        config = _read(found.git_folder / "config") if found else ""
    except (OSError, ValueError):
        return []
    remotes = (section for section in _SECTION.split(config) if section.lower().startswith("remote "))
    urls = (quoted or bare for section in remotes for quoted, bare in _URL.findall(section))
    return sorted({repo_key(url.strip()) for url in urls} - {""})


def _read(path: Path) -> str:
    """Returns the start of a file, or an empty string if there is no such file."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(LARGEST_CONFIG_BYTES)
