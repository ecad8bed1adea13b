"""Reads what Claude has changed in a copy, and stores its files as a git tree."""

import asyncio
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from channelkit.api.errors import Rejected
from channelkit.copies.git import Git

MOST_CHANGED_FILES = 2000
MOST_CHANGED_BYTES = 50 * 2**20
TIMEOUT_S = 120
LEFT_BY_TOOLS = "__pycache__/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .coverage node_modules .DS_Store".split()  # noqa: SIM905
"""Running a check leaves these behind. They are never part of a change, even if the project forgets to ignore them."""
_CACHES = """
    .venv/ venv/ .tox/ .nox/ .hypothesis/ *.egg-info/ .coverage.* coverage.xml htmlcov/ junit*.xml test-results/ *.log
    .gradle/ .next/ .turbo/ .cache/ .eslintcache .nyc_output/ playwright-report/ *.tsbuildinfo Cargo.lock
"""
_BUILD_FOLDERS = "target", "build", "dist", "coverage"
_MANIFESTS = {"Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "package.json", "pyproject.toml", "setup.py"}


class Snapshot(NamedTuple):
    """The files of a copy at one moment."""

    tree: str
    left_out: list[str]
    """What has changed, but cannot be in the tree: git repositories of their own, and files that git would convert."""
    ignored: dict[str, int]
    """When each file that git ignores last changed. Dependencies, caches and build folders are not listed."""


def build_folders(names: Sequence[str]) -> list[PurePosixPath]:
    """Returns where the project's tools would put what they build. `names` are the files of its commit."""
    manifests = (each for each in map(PurePosixPath, names) if each.name in _MANIFESTS)
    usual = [manifest.with_name(folder) for manifest in manifests for folder in _BUILD_FOLDERS]
    starts = tuple(f"{each}/" for each in usual)
    tracked = {folder for name in names if name.startswith(starts) for folder in PurePosixPath(name).parents}
    return [each for each in usual if each not in tracked]


async def take(git: Git, base: str, submodules: Sequence[str], generated: Path) -> Snapshot:
    """Returns a snapshot of git's work tree, or raises `Rejected` if too much has changed. It rewrites git's index.

    `generated` is a file of patterns for our links to dependencies, and for the build folders.
    """
    try:
        async with asyncio.timeout(TIMEOUT_S):  # Git waits for ever if a .gitignore is a named pipe, for example.
            return await _take(git, base, tuple(f"{each}/" for each in submodules), generated)
    except TimeoutError:
        raise Rejected(f"the copy's files could not be read within {TIMEOUT_S} seconds") from None


async def _take(git: Git, base: str, submodules: tuple[str, ...], generated: Path) -> Snapshot:
    async def others(*options: str) -> list[str]:
        names = await git.names("ls-files", "-z", "--others", *options)
        return [name for name in names if not name.startswith(submodules) and not _is_a_placeholder(git.folder / name)]

    await git("read-tree", "--reset", base)  # This keeps what the index knows of the files' times.
    await git.optional("update-index", "-q", "--ignore-submodules", "--refresh")
    listed = await git.names("diff-files", "-z", "--name-status", "--ignore-submodules=all")
    untracked = await others("--exclude-standard")
    caches = (f"--exclude={each}" for each in (*LEFT_BY_TOOLS, *_CACHES.split()))
    ignored = set(await others(f"--exclude-from={generated}", *caches)).difference(untracked)
    statuses = dict(zip(listed[1::2], listed[::2], strict=True))
    deleted = [name for name, status in statuses.items() if status == "D"]
    written = [name for name, status in statuses.items() if status != "D"]
    written += [name for name in untracked if not name.endswith("/")]
    if len(written) + len(deleted) > MOST_CHANGED_FILES:
        raise Rejected(f"more than {MOST_CHANGED_FILES:,} files have changed, which is the limit")
    if sum((git.folder / name).lstat().st_size for name in written) > MOST_CHANGED_BYTES:
        raise Rejected(f"the changed files take more than {MOST_CHANGED_BYTES // 2**20} MiB, which is the limit")
    converted = await _converted(git, written)
    await git("update-index", "--force-remove", "-z", "--stdin", stdin=_listed(deleted))
    await git("update-index", "--add", "--replace", "-z", "--stdin", stdin=_listed(set(written) - converted))
    repositories = [name for name in untracked if name.endswith("/")]
    changed_at = await asyncio.to_thread(lambda: {name: (git.folder / name).lstat().st_ctime_ns for name in ignored})
    return Snapshot(await git.line("write-tree"), [*repositories, *sorted(converted)], changed_at)


async def _converted(git: Git, names: Sequence[str]) -> set[str]:
    """Returns the files that git would store in another form, as git-crypt and LFS make it do.

    The hub runs no filter, so it would otherwise publish in plain text what the project keeps encrypted.
    """
    output = await git("check-attr", "-z", "--stdin", "filter", "ident", stdin=_listed(names)) if names else b""
    found = os.fsdecode(output).split("\0")[:-1]
    return {name for name, value in zip(found[::3], found[2::3], strict=True) if value not in ("unspecified", "unset")}


def _is_a_placeholder(path: Path) -> bool:
    """The sandbox protects some names with empty, read-only files, which stay if Claude Code is killed."""
    try:
        found = path.lstat()
    except FileNotFoundError:  # The sandbox has just removed it.
        return True
    return not found.st_size and not found.st_mode & stat.S_IWUSR


def _listed(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
