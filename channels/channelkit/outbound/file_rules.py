"""Decides which files Claude may send to a chat, and copies them for sending.

Claude can be talked into sending a file, so only those in the project, the temporary folder and `hub.file_roots` are
allowed, and never one that is known to hold a secret. A file waits for the outbox as a copy in a folder called the
spool, so that what is sent later is what was checked now.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import Rejected, Unavailable
from channelkit.config.config_file import ConfigFile, installed
from channelkit.config.files import from_home
from channelkit.ipc.locations import PRIVATE_IN_BRIDGE_FOLDER, bridge_folder, claude_folder, private_folder
from channelkit.masking import masked
from channelkit.outbound.secret_files import LONGEST_MARK_BYTES, has_secret_name, secret_in_file
from channelkit.sessions.session import Session

CHUNK_BYTES = 2**19


@dataclass(frozen=True, slots=True)
class FileRules:
    """The rules for one session."""

    project: Path
    """The folder that a relative name starts from."""
    roots: tuple[Path, ...]
    """The folders whose files may be sent."""
    private: tuple[Path, ...]
    """The files and folders that are never sent, wherever they are."""
    inbox: Path
    """The folder of downloaded attachments. Those came from a chat, and may be sent back."""
    home: Path

    @classmethod
    def of(
        cls, project: str, env: Mapping[str, str], extra_roots: Iterable[str], private: Iterable[Path], inbox: Path
    ) -> "FileRules":
        home = env.get("HOME") or str(Path.home())
        roots = [project, env.get("TMPDIR") or "/tmp", *(home + r[1:] if r[:1] == "~" else r for r in extra_roots)]
        secret = [*private, Path(claude_folder(env)), Path(home, ".claude"), *Path(home).glob(".claude.json*")]
        secret += [Path(claude_folder(env), name) for name in ("settings.json", ".credentials.json")]
        resolved = tuple(Path(root).resolve() for root in roots)
        return cls(Path(project), resolved, tuple(secret), inbox.resolve(), Path(home).resolve())

    def check_named(self, name: str) -> Path:
        """Works like `check`, for a name as Claude writes it, which may start with `~/`."""
        return self.check(str(self.home) + name[1:] if name.startswith("~/") else name)

    def check(self, name: str, *, may_be_gone: bool = False) -> Path:
        """Returns the real path of a file that may be sent, or raises `Rejected` with the reason why it may not."""
        try:
            path = (self.project / name).resolve(strict=not may_be_gone)
            # The file and its folders are compared by inode and not by name, since a file system may ignore letter
            # case.
            lineage = {_identity(each) for each in (path, *path.parents) if each.exists()}
        except (OSError, ValueError, RuntimeError) as error:
            raise Rejected(f"files: {name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
        if path.is_relative_to(self.inbox):
            return path
        if _has_any(lineage, self.private):
            raise Rejected(f"files: {name} is part of channelkit's or Claude's own state, and is never sent")
        roots = list(filter(path.is_relative_to, self.roots))
        if not roots:
            raise Rejected(f"files: {name} is outside the project, the temporary folder and hub.file_roots")
        # The name is checked both as it is written and as it resolves. A link may have the name that gives it away, as
        # `~/.aws` does if it leads to `~/dotfiles/aws`.
        spellings = path, Path(os.path.normpath(self.project.resolve() / name))
        if any(map(has_secret_name, spellings)):
            raise Rejected(f"files: {name} is never sent, since files of this name hold secrets")
        # Programs keep their logins in the home folder's hidden files. Those are refused if the file is allowed only
        # because the whole home folder is. A root inside the home folder has been chosen on purpose.
        if all(map(self.home.is_relative_to, roots)):
            below_home = (each.relative_to(self.home) for each in spellings if each.is_relative_to(self.home))
            dotted = any(part.startswith(".") for each in below_home for part in each.parts)
            if dotted or _has_any(lineage, [self.home / "Library"]):
                raise Rejected(f"files: {name} is hidden in the home folder, and is never sent")
        return path


@dataclass(frozen=True, slots=True)
class FileRulesBuilder:
    """Builds the `FileRules` for a session from the hub's present settings."""

    _state: Path
    _inbox: Path
    _config_file: ConfigFile
    _bridges: Bridges

    def of(self, session: Session, env: Mapping[str, str]) -> FileRules:
        """Returns the session's rules. If Claude has entered a worktree of the project, names are relative to that, and
        both folders are allowed.
        """
        environments = [env, *(handle.env for handle in self._bridges.values())]
        private = {Path(bridge_folder(name, each)) for name in {*installed(), *self._bridges} for each in environments}
        # These are also listed one by one, since each may be a link to somewhere else.
        private |= {folder / name for folder in private for name in (".env", "access.json", PRIVATE_IN_BRIDGE_FOLDER)}
        private |= {self._state, self._config_file.path.parent, self._config_file.path}
        hub = self._config_file.or_defaults().hub
        private |= {from_home(each.env_file, env) for each in hub.projects.values()}
        if session.saved.is_in_a_copy:  # Sending a file must be no way round the sandbox.
            own_temporary = env.get("CLAUDE_CODE_TMPDIR") or session.saved.cwd
            return FileRules.of(session.saved.cwd, {**env, "TMPDIR": own_temporary}, (), private, self._inbox)
        return FileRules.of(session.checkout, env, (session.saved.cwd, *hub.file_roots), private, self._inbox)


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino


def _has_any(lineage: set[tuple[int, int]], paths: Iterable[Path]) -> bool:
    return any(each.exists() and _identity(each) in lineage for each in paths)


def spool_path(spool: Path, name: str) -> Path:
    """Returns a path for a file that is to be sent. It has a folder of its own, so that it can keep its name."""
    return Path(tempfile.mkdtemp(dir=private_folder(spool)), name)


def spool_copy(path: Path, spool: Path, largest_bytes: int) -> Path:
    """Copies a file that has passed `FileRules.check` into the spool, and masks any credentials in its text."""
    try:
        descriptor = _open_without_links(path)
    except OSError as error:
        raise Rejected(f"files: {path} cannot be read: {error.strerror}") from None
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise Rejected(f"files: {path} is not a regular file")
        if found.st_size > largest_bytes:
            raise Rejected(f"files: {path} has {found.st_size:,} bytes; this chat takes at most {largest_bytes:,}")
        if found.st_nlink > 1:
            raise Rejected(f"files: {path} is a hard link, which may be any file under another name, and is never sent")
        target = spool_path(spool, path.name)
        try:
            with open(descriptor, "rb", closefd=False) as source, target.open("wb") as copy:
                _copy_without_secrets(path, source, copy, largest_bytes)
        except Rejected:
            discard(target)
            raise
    except OSError as error:
        raise Unavailable(f"{path} cannot be queued: {error.strerror}") from None
    finally:
        os.close(descriptor)
    return target


def _open_without_links(path: Path) -> int:
    """Opens a real path. It fails if any part of that has been replaced by a link since the path was checked."""
    only_to_pass = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    with ExitStack() as opened:
        folder = None
        for name in path.parent.parts:
            folder = os.open(name, only_to_pass, dir_fd=folder)
            opened.callback(os.close, folder)
        # The last flag keeps a named pipe from blocking the hub.
        return os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


def _copy_without_secrets(path: Path, source: BinaryIO, copy: BinaryIO, largest_bytes: int) -> None:
    before = b""
    is_text = True
    # Each chunk is read up to the end of a line, so that a name and its value are masked together.
    while chunk := source.read(CHUNK_BYTES) + source.readline(CHUNK_BYTES):
        secret = secret_in_file(before + chunk)
        if secret:
            raise Rejected(f"files: {path} holds {secret}, and is never sent")
        before = chunk[-LONGEST_MARK_BYTES:]
        is_text = is_text and b"\0" not in chunk
        if is_text:
            chunk = masked(chunk.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        copy.write(chunk)
        if copy.tell() > largest_bytes:
            raise Rejected(f"files: {path} is too large; this chat takes at most {largest_bytes:,} bytes")


def discard(spooled: Path | None) -> None:
    """Deletes a file in the spool, with its folder."""
    if spooled:
        shutil.rmtree(spooled.parent, ignore_errors=True)
