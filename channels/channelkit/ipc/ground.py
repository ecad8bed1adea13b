"""The files that a hub stands on. It holds them open, so it would not otherwise notice when they are taken away."""

import os


def identity(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


class Ground:
    def __init__(self) -> None:
        self._files: dict[str, tuple[int, int] | None] = {}

    def add(self, *paths: str | os.PathLike[str]) -> None:
        self._files |= {os.fspath(path): identity(path) for path in paths}

    def holds(self, path: str | os.PathLike[str]) -> bool:
        return identity(path) == self._files[os.fspath(path)]

    def problem(self) -> str:
        return next((f"{path} was moved, replaced or deleted" for path in self._files if not self.holds(path)), "")
