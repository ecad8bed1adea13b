"""Works out where channelkit's files are: the state folder, each bridge's folder and the hub's socket.

The connector imports this module and must start quickly, so it uses `os.path` and strings, and not `pathlib`.
"""

import os
import stat
from collections.abc import Mapping

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
LONGEST_SOCKET_PATH_BYTES = 100
UMASK_VARIABLE = "CHANNELKIT_UMASK"
"""The service runs with a strict umask, and has the user's own in this variable, for the commands of tasks."""
PRIVATE_IN_BRIDGE_FOLDER = "private"
STANDALONE = "standalone"
"""This folder, inside the state folder, has a subfolder for each program that calls `channelkit.run`."""


def expand(path: str, env: Mapping[str, str]) -> str:
    """Returns an absolute path, with a leading `~` replaced by the `HOME` in `env`."""
    if path.partition("/")[0] == "~":
        path = (env.get("HOME") or os.path.expanduser("~")) + path[1:]
    return os.path.abspath(path)


def claude_folder(env: Mapping[str, str]) -> str:
    """Returns Claude Code's own folder."""
    return expand(env.get("CLAUDE_CONFIG_DIR") or "~/.claude", env)


def home_folder(env: Mapping[str, str]) -> str:
    """Returns channelkit's state folder, which holds config.toml and the database."""
    return expand(env.get("CHANNELKIT_HOME") or os.path.join(claude_folder(env), "channels", "channelkit"), env)


def copies_folder(env: Mapping[str, str]) -> str:
    """Returns the folder for the copies that tasks work in. Under ~/.claude, Claude Code would ask before each edit."""
    return expand(os.path.join(env.get("XDG_DATA_HOME") or "~/.local/share", "channelkit-copies"), env)


def copies_of_hub(home: str, env: Mapping[str, str]) -> str:
    """Returns the folder of one hub's copies. Each state folder has its own, since each has its own tasks."""
    import hashlib

    hub = hashlib.sha256(os.fsencode(os.path.realpath(home))).hexdigest()[:8]
    return os.path.join(os.path.realpath(copies_folder(env)), hub)


def bridge_variable(bridge: str, suffix: str) -> str:
    """Returns the name of one of a bridge's environment variables, such as `TELEGRAM_STATE_DIR`."""
    return f"{bridge.upper().replace('-', '_')}_{suffix}"


def bridge_folder(bridge: str, env: Mapping[str, str]) -> str:
    """Returns the folder of a bridge's `.env` and `access.json`. It is where Anthropic's official plugins keep them."""
    chosen = env.get(bridge_variable(bridge, "STATE_DIR"))
    return expand(chosen or os.path.join(claude_folder(env), "channels", bridge), env)


def moved_bridge_folders(env: Mapping[str, str]) -> list[str]:
    """Returns the folders that `<BRIDGE>_STATE_DIR` variables name, whichever bridges they are for."""
    return [expand(folder, env) for name, folder in env.items() if name.endswith("_STATE_DIR") and folder]


def private_folder(path: str | os.PathLike[str]) -> str:
    """Creates a folder that only the user can open, if it does not exist, and returns its path."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    return os.fspath(path)


def run_folder(home: str) -> str:
    """Returns the private folder that holds the hub's lock and socket."""
    return _own_folder(os.path.join(private_folder(home), "run"))


def socket_path(home: str) -> str:
    """Returns the path of the hub's socket. If that would be too long for a socket, it returns one under /tmp."""
    home = os.path.realpath(home)
    path = os.path.join(run_folder(home), "hub.sock")
    if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH_BYTES:
        return path
    # $TMPDIR is not used, since it may differ between two sessions that must find the same hub.
    identity = os.stat(home)
    return os.path.join(short_folder(), f"{identity.st_dev:x}-{identity.st_ino:x}.sock")


def short_folder() -> str:
    """Returns a private folder whose path is short enough to leave room for the names of sockets."""
    return _own_folder(f"/tmp/channelkit-{os.getuid()}")


def _own_folder(path: str) -> str:
    """Creates a folder, or checks that it is the user's alone. Whoever can reach the socket in it can act as
    the user.
    """
    found = os.lstat(private_folder(path))
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
        raise PermissionError(f"{path} is not a folder that you own; remove it")
    if found.st_mode & 0o077:
        os.chmod(path, 0o700)
    return path
