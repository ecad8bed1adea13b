"""Reads, watches and safely replaces the small files that users also edit, such as config.toml and access.json."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from channelkit.api.errors import Misconfigured, Unavailable
from channelkit.ipc.locations import private_folder

LARGEST_FILE_BYTES = 1024 * 1024
LOCK_TIMEOUT_S = 3

Stamp = tuple[int | None, ...]
T = TypeVar("T")


class Unreadable(Misconfigured):
    """A file cannot be read. That may pass with no change to the file, as when file descriptors have run out."""


def stamp(path: Path | str) -> Stamp:
    """Returns a value that changes whenever the file does, without reading it."""
    try:
        found = os.stat(path)
    except OSError as error:
        return (error.errno,)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def read_text(path: Path) -> str | None:
    """Returns a file's text, or None if there is no such file. Raises `Misconfigured` if it cannot be read."""
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise Misconfigured(f"{path} is larger than 1 MiB")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise Misconfigured(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise Unreadable(f"{path} cannot be read: {error.strerror}") from None


class WatchedFile(Generic[T]):
    """A file that is parsed again whenever it changes. While it has a mistake, `problem` says what that is."""

    def __init__(self, path: Path, parse: Callable[[str | None], T]) -> None:
        self.path = path
        self.problem = ""
        self._parse = parse
        self._good: T | None = None
        """The result of the last parse that succeeded."""
        self._text: str | None = None
        """The file as it was last read, even if it has a mistake."""
        self._stamp: Stamp | None = None

    def _last_good(self) -> T | None:
        """Reads the file again if it has changed, and returns the result of the last parse that succeeded."""
        latest = stamp(self.path)
        if latest != self._stamp:
            try:
                self._text = read_text(self.path)
                self._good = self._parse(self._text)
                self._stamp = latest
                self.problem = ""
            # Parsing can raise `OSError` if it must import something. Such a failure may pass, so the next call tries
            # again.
            except (Unreadable, OSError) as error:
                self._stamp = None
                self.problem = str(error)
            except Misconfigured as error:
                self._stamp = latest
                self.problem = str(error)
        return self._good


def replace_text(path: Path, text: str) -> None:
    """Replaces a file's content in one atomic step, and gives it mode 0600.

    If the path is a symbolic link, as dotfile managers make, the link stays and its target is replaced.
    """
    target = path.resolve()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=target.parent, prefix=".saving-", delete=False) as new:
        try:
            new.write(text)
            new.flush()
            os.fsync(new.fileno())
            os.replace(new.name, target)
        except BaseException:
            os.unlink(new.name)
            raise


@contextmanager
def editing(path: Path) -> Iterator[None]:
    """Locks a file against other channelkit processes, so that it can be read and then written."""
    from filelock import FileLock

    try:
        private_folder(path.parent)
        with FileLock(f"{path}.lock", timeout=LOCK_TIMEOUT_S, mode=0o600):
            yield
    except OSError as error:
        raise Unavailable(f"{path} cannot be saved: {error.strerror or error}") from None


def from_home(path: str, env: Mapping[str, str]) -> Path:
    """Expands a leading `~` in a path, using the `HOME` in `env`."""
    return Path(env.get("HOME") or Path.home(), path[2:]) if path == "~" or path.startswith("~/") else Path(path)
