"""Notices when the hub's own files are moved, replaced or deleted.

The hub holds its database, its lock and its socket open. Without this check it would go on using files that no longer
have those names, and what it stored would be lost.
"""

import os


def identity(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """Returns the device and inode that a path now leads to, or None if it leads nowhere."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


class StateFiles:
    """Remembers which file each of some paths led to when it was added."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[int, int] | None] = {}

    def add(self, *paths: str | os.PathLike[str]) -> None:
        self._files |= {os.fspath(path): identity(path) for path in paths}

    def is_unchanged(self, path: str | os.PathLike[str]) -> bool:
        """Returns whether the path still leads to the same file."""
        return identity(path) == self._files[os.fspath(path)]

    def problem(self) -> str:
        """Describes the first path that no longer leads to its file, or returns an empty string if all do."""
        return next(
            (f"{path} was moved, replaced or deleted" for path in self._files if not self.is_unchanged(path)), ""
        )
