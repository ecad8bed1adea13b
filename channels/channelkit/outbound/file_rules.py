"""Which files Claude may send, and their copies that wait in the outbox."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from channelkit.api.errors import Rejected, Unavailable
from channelkit.ipc.locations import claude_folder, private_folder


@dataclass(frozen=True, slots=True)
class FileRules:
    project: Path
    roots: tuple[Path, ...]
    private: tuple[Path, ...]
    inbox: Path

    @classmethod
    def of(
        cls, project: str, env: Mapping[str, str], extra_roots: Iterable[str], private: Iterable[Path], inbox: Path
    ) -> "FileRules":
        home = env.get("HOME") or str(Path.home())
        roots = [project, env.get("TMPDIR") or "/tmp", *(home + r[1:] if r[:1] == "~" else r for r in extra_roots)]
        secret = [*private, Path(claude_folder(env)), Path(home, ".claude"), *Path(home).glob(".claude.json*")]
        secret += [Path(claude_folder(env), name) for name in ("settings.json", ".credentials.json")]
        return cls(Path(project), tuple(Path(root).resolve() for root in roots), tuple(secret), inbox.resolve())

    def check(self, name: str) -> Path:
        try:
            path = (self.project / name).resolve(strict=True)
            # By identity, since a file system may ignore letter case.
            lineage = {_identity(each) for each in (path, *path.parents)}
        except (OSError, ValueError, RuntimeError) as error:
            raise Rejected(f"files: {name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
        if path.is_relative_to(self.inbox):
            return path
        if any(each.exists() and _identity(each) in lineage for each in self.private):
            raise Rejected(f"files: {name} is part of channelkit's or Claude's own state, and is never sent")
        if not any(map(path.is_relative_to, self.roots)):
            raise Rejected(f"files: {name} is outside the project, the temporary folder and hub.file_roots")
        return path


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino


def spool_path(spool: Path, name: str) -> Path:
    return Path(tempfile.mkdtemp(dir=private_folder(spool)), name)


def spool_copy(path: Path, spool: Path, largest_bytes: int) -> Path:
    """Copy a checked file, so that what is sent later is what was checked now."""
    try:
        # Not through a link put there since the check, and without waiting on a pipe.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise Rejected(f"files: {path} cannot be read: {error.strerror}") from None
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise Rejected(f"files: {path} is not a regular file")
        if found.st_size > largest_bytes:
            raise Rejected(f"files: {path} has {found.st_size:,} bytes; this chat takes at most {largest_bytes:,}")
        target = spool_path(spool, path.name)
        with open(descriptor, "rb", closefd=False) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except OSError as error:
        raise Unavailable(f"{path} cannot be queued: {error.strerror}") from None
    finally:
        os.close(descriptor)
    return target


def discard(spooled: Path | None) -> None:
    if spooled:
        shutil.rmtree(spooled.parent, ignore_errors=True)
