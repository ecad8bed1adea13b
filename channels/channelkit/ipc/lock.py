"""The file lock that makes a process the one hub of a state folder.

The hub takes the lock and opens its socket before it imports anything slow, so that connectors can connect at once. The
lock's file also records the hub's process ID and its role, which says whether it may be killed if it hangs.
"""

import contextlib
import fcntl
import io
import os
import socket
import time

from channelkit.ipc.locations import run_folder, socket_path
from channelkit.ipc.state_files import identity

OWN_PROCESS = "own"
"""The hub is a process of its own, which a connector may kill if it hangs."""
GUEST = "guest"
"""The hub runs inside another program, which nobody may kill to replace it."""
MAKING_WAY = "making_way"
"""The hub has let go of the lock so that it can start again, or so that another can take its place."""


class HubLock:
    """The lock and the listening socket, as the process that is the hub holds them."""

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
        # A process that a bridge forks may outlive the hub. If it kept the lock and the socket, it would look like a
        # hub that hangs.
        os.register_at_fork(after_in_child=self._close)

    def announce_serving(self) -> None:
        """Records that the hub has finished starting. Until then its silence is no sign of a hang, since a migration
        can be slow.
        """
        self._record(f"{os.getpid()} {GUEST if self._guest else OWN_PROCESS}")

    def release(self, *, successor_expected: bool = False) -> None:
        """Gives up the lock and the socket.

        With `successor_expected`, commands will wait for the next hub, and will not conclude that there is none.
        """
        self._record(f"{os.getpid()} {MAKING_WAY}" if successor_expected and not self._guest else "")
        # If the path leads to another file, that may be the next hub's socket.
        if identity(self._socket) == self._socket_identity:
            os.unlink(self._socket)
        self._close()

    def _record(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # The disk may be full, or the lock released already.
            os.pwrite(self._lock.fileno(), text.encode(), 0)
            os.ftruncate(self._lock.fileno(), len(text))

    def _close(self) -> None:
        self.listener.close()
        self._lock.close()


def claim(home: str, *, guest: bool = False) -> HubLock | None:
    """Makes this process the hub, or returns None if another one is. The kernel frees the lock however its
    holder dies.
    """
    lock = os.open(_lock_path(home), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not _try_to_lock(lock, fcntl.LOCK_EX):
            # The lock may be held only by someone in `is_claimed`, who has a shared lock and lets go at once. Only a
            # hub refuses a shared lock too.
            if is_claimed(home):
                os.close(lock)
                return None
            time.sleep(0.001)
        return HubLock(home, lock, guest=guest)
    except OSError:
        os.close(lock)
        raise


def is_claimed(home: str) -> bool:
    """Returns whether a hub holds the lock."""
    with contextlib.suppress(FileNotFoundError), open(_lock_path(home), "rb") as lock:
        return not _try_to_lock(lock.fileno(), fcntl.LOCK_SH)
    return False


def last_holder(home: str) -> tuple[int, str, float]:
    """Returns the process ID and the role that the lock's file records, and when they were written.

    The ID is 0 while a hub is starting, and after one has left for good. A hub that was killed leaves its record
    behind.
    """
    with contextlib.suppress(OSError, ValueError), open(_lock_path(home), errors="replace") as lock:
        holder, _, role = lock.read(100).partition(" ")
        return int(holder), role, os.fstat(lock.fileno()).st_mtime
    return 0, "", 0


def role_of(pid: int, home: str) -> str:
    """Returns the role of the hub with this process ID, or an empty string if it is still starting."""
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
