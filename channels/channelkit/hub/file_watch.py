"""Notices when the user changes config.toml, or a bridge's `.env` or access.json.

The hub asks at each heartbeat, so this does as little as it can: it only compares the files' sizes and times.
"""

import os

from channelkit.access.bridge_handle import Bridges
from channelkit.config.config_file import ConfigFile
from channelkit.config.env_file import env_path
from channelkit.config.files import Stamp, stamp
from channelkit.config.registry import LOCAL


class FileWatch:
    """Remembers how each of those files looked when it was last checked."""

    def __init__(self, config_file: ConfigFile, bridges: Bridges) -> None:
        self._config_file = config_file
        self._bridges = bridges
        self._paths: list[str] | None = None
        self._stamps: list[Stamp] = []
        bridges.changed.watchers.append(self._forget_paths)

    def has_changed(self) -> bool:
        """Returns whether any file has changed since the last call. A file with a mistake always counts as changed."""
        if self._paths is None:
            self._paths = self._list_paths()
        earlier = self._stamps
        self._stamps = list(map(stamp, self._paths))
        return earlier != self._stamps or any(handle.has_a_mistake for handle in self._bridges.values())

    def _forget_paths(self) -> None:
        self._paths = None

    def _list_paths(self) -> list[str]:
        paths = [self._config_file.path]
        for name, handle in self._bridges.items():
            if name != LOCAL:
                paths.append(env_path(name, handle.env))
            if handle.access:
                paths += handle.access.path, handle.access.folder / "approved"
        return list(map(os.fspath, paths))
