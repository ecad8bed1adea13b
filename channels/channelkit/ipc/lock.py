"""The lock that makes a process the hub, and its socket. Standard library only, so both come before slow imports."""

import contextlib
import fcntl
import io
import os
import socket
import time

from channelkit.ipc.ground import identity
from channelkit.ipc.locations import run_folder, socket_path

OWN_PROCESS = "own"
GUEST = "guest"
"""The hub runs inside another program, which nobody may kill to replace it."""
MAKING_WAY = "making_way"
"""The hub has let go of the lock so that it can start again, or so that another can take its place."""


class Claim:
    def __init__(self, home: str, lock: int, *, guest: bool) -> None:
        self._guest = guest
        os.ftruncate(lock, 0)
        self._socket = socket_path(home)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._socket)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self._socket)
        os.chmod(self._socket, 0o600)
        self.listener.listen(128)
        self.paths = _lock_path(home), self._socket
        self._socket_identity = identity(self._socket)
        self._lock = io.FileIO(lock, "r+")
        # A bridge's forked worker may outlive the hub. Holding these, it would pass for one that hangs.
        os.register_at_fork(after_in_child=self._close)

    def announce_serving(self) -> None:
        """Until now, silence was no sign of a hang: a migration takes as long as it takes."""
        self._record(f"{os.getpid()} {GUEST if self._guest else OWN_PROCESS}")

    def release(self, *, successor_expected: bool = False) -> None:
        """With `successor_expected`, commands wait for the next hub, and do not conclude that there is none."""
        self._record(f"{os.getpid()} {MAKING_WAY}" if successor_expected and not self._guest else "")
        if identity(self._socket) == self._socket_identity:  # Otherwise it may be the next hub's.
            os.unlink(self._socket)
        self._close()

    def _record(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # The disk may be full, or the lock released already.
            os.pwrite(self._lock.fileno(), text.encode(), 0)
            os.ftruncate(self._lock.fileno(), len(text))

    def _close(self) -> None:
        self.listener.close()
        self._lock.close()


def claim(home: str, *, guest: bool = False) -> Claim | None:
    """None if another process is the hub. The kernel frees the lock however its holder dies."""
    lock = os.open(_lock_path(home), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not _try_to_lock(lock, fcntl.LOCK_EX):
            # Only a hub refuses a shared lock too. Anyone else is in `is_claimed`, and lets go at once.
            if is_claimed(home):
                os.close(lock)
                return None
            time.sleep(0.001)
        return Claim(home, lock, guest=guest)
    except OSError:
        os.close(lock)
        raise


def is_claimed(home: str) -> bool:
    with contextlib.suppress(FileNotFoundError), open(_lock_path(home), "rb") as lock:
        return not _try_to_lock(lock.fileno(), fcntl.LOCK_SH)
    return False


def last_holder(home: str) -> tuple[int, str, float]:
    """The process ID and role that the lock's file records, and when they were written.

    The ID is 0 while a hub is starting, and after one has left for good. A hub that was killed leaves its record.
    """
    with contextlib.suppress(OSError, ValueError), open(_lock_path(home), errors="replace") as lock:
        holder, _, role = lock.read(100).partition(" ")
        return int(holder), role, os.fstat(lock.fileno()).st_mtime
    return 0, "", 0


def role_of(pid: int, home: str) -> str:
    """Empty for a hub that is still starting."""
    holder, role, _ = last_holder(home)
    return role if holder == pid else ""


def _try_to_lock(lock: int, kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _lock_path(home: str) -> str:
    return os.path.join(run_folder(home), "hub.lock")
