"""Reading and replacing the small files that users also edit."""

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
    """It may pass with no change to the file, as when descriptors have run out."""


def stamp(path: Path | str) -> Stamp:
    """Changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError as error:
        return (error.errno,)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def read_text(path: Path) -> str | None:
    """None if there is no such file."""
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
    """A file that is read again whenever it changes. While it is broken, `problem` says why."""

    def __init__(self, path: Path, parse: Callable[[str | None], T]) -> None:
        self.path = path
        self.problem = ""
        self._parse = parse
        self._good: T | None = None
        self._text: str | None = None
        """The file as it was last read, even if it has a mistake."""
        self._stamp: Stamp | None = None

    def _last_good(self) -> T | None:
        if (latest := stamp(self.path)) != self._stamp:
            try:
                self._text = read_text(self.path)
                self._good, self._stamp, self.problem = self._parse(self._text), latest, ""
            except (Unreadable, OSError) as error:  # Parsing may need to import something.
                self._stamp, self.problem = None, str(error)
            except Misconfigured as error:
                self._stamp, self.problem = latest, str(error)
        return self._good


def replace_text(path: Path, text: str) -> None:
    """Atomic, with mode 0600. A symlink, as dotfile managers make, keeps pointing at the new content."""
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
    """Hold the file's lock across a read and a write."""
    from filelock import FileLock

    try:
        private_folder(path.parent)
        with FileLock(f"{path}.lock", timeout=LOCK_TIMEOUT_S, mode=0o600):
            yield
    except OSError as error:
        raise Unavailable(f"{path} cannot be saved: {error.strerror or error}") from None


def from_home(path: str, env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home(), path[2:]) if path == "~" or path.startswith("~/") else Path(path)
