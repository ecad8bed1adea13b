"""The lock that makes a process the hub, and its socket. Standard library only, so both come before slow imports."""

import contextlib
import fcntl
import io
import os
import socket

from channelkit.ipc.ground import identity
from channelkit.ipc.locations import run_folder, socket_path

OWN_PROCESS = "own"
GUEST = "guest"
"""The hub runs inside another program, which nobody may kill to replace it."""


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
        with contextlib.suppress(OSError):
            os.pwrite(self._lock.fileno(), f"{os.getpid()} {GUEST if self._guest else OWN_PROCESS}".encode(), 0)

    def release(self) -> None:
        if identity(self._socket) == self._socket_identity:  # Otherwise it may be the next hub's.
            os.unlink(self._socket)
        self._close()

    def _close(self) -> None:
        self.listener.close()
        self._lock.close()


def claim(home: str, *, guest: bool = False) -> Claim | None:
    """None if another process is the hub. The kernel frees the lock however its holder dies."""
    lock = os.open(_lock_path(home), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return Claim(home, lock, guest=guest)
    except OSError as error:
        os.close(lock)
        if isinstance(error, BlockingIOError):
            return None
        raise


def role_of(pid: int, home: str) -> str:
    """Empty for a hub that is still starting, or is of the first release."""
    with contextlib.suppress(OSError), open(_lock_path(home), errors="replace") as lock:
        holder, _, role = lock.read(100).partition(" ")
        return role if holder == str(pid) else ""
    return ""


def _lock_path(home: str) -> str:
    return os.path.join(run_folder(home), "hub.lock")


def is_claimed(home: str) -> bool:
    with open(_lock_path(home), "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
