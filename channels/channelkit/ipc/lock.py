"""The lock that makes a process the hub, and its socket. Standard library only, so both come before slow imports."""

import contextlib
import fcntl
import os
import socket

from channelkit.ipc.locations import run_folder, socket_path


class Claim:
    def __init__(self, home: str, lock: int) -> None:
        self._lock = lock
        self._path = socket_path(home)
        self._remove_socket()
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self._path)
        os.chmod(self._path, 0o600)
        self.listener.listen(128)

    def release(self) -> None:
        self.listener.close()
        self._remove_socket()
        os.close(self._lock)

    def _remove_socket(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)


def claim(home: str) -> Claim | None:
    """None if another process is the hub. The kernel frees the lock however its holder dies."""
    lock = os.open(os.path.join(run_folder(home), "hub.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return Claim(home, lock)
    except OSError as error:
        os.close(lock)
        if isinstance(error, BlockingIOError):
            return None
        raise


def is_claimed(home: str) -> bool:
    with open(os.path.join(run_folder(home), "hub.lock"), "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
