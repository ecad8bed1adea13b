"""Opens the state folder's config.toml and database directly, for the commands that work with no hub running.

A standalone server is a program that calls `channelkit.run`. Each has a folder of its own inside the state folder.
"""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured
from channelkit.cli.hub_client import HubClient
from channelkit.clock import Clock
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.ipc.locations import STANDALONE, home_folder
from channelkit.ipc.lock import claim, is_claimed
from channelkit.store import rescue, schema
from channelkit.store.store import Store


def home() -> Path:
    return Path(home_folder(os.environ))


def editable_config(*, checked: bool = True) -> ConfigFile:
    """Returns config.toml, for a command that will change it.

    It refuses a standalone server's folder, which has events and a log, but takes its settings from the folder above.
    """
    if home().parent.name == STANDALONE and (home().parents[1] / "config.toml").exists():
        raise Misconfigured(f"CHANNELKIT_HOME is a standalone server's folder; its settings are in {home().parents[1]}")
    return ConfigFile(home(), checked=checked)


def standalone_folders() -> list[Path]:
    """Returns the folder of each standalone server that is running."""
    return [
        lock.parents[1]
        for lock in sorted(home().glob(f"{STANDALONE}/*/run/hub.lock"))
        if is_claimed(str(lock.parents[1]))
    ]


def checked_config() -> ConfigFile:
    """Returns config.toml, or raises `Misconfigured` with every mistake in it."""
    config_file = ConfigFile(home())
    mistakes = registry.mistakes(config_file)
    if mistakes:
        raise Misconfigured("\n".join(mistakes))
    return config_file


def ready_bridges(config_file: ConfigFile, names: Sequence[str]) -> list[Bridge]:
    """Loads the named bridges, and saves any setting that they generate at a first start, such as a token."""
    bridges = [registry.create(name, config_file) for name in names]
    for bridge in bridges:
        registry.write_first_settings(bridge, config_file, os.environ)
    return bridges


def database() -> Path:
    return home() / schema.FILE_NAME


def reading() -> AbstractContextManager[Store | None]:
    """Opens the database for reading. One of an earlier format is first copied and migrated, as a starting hub would
    do.
    """
    while schema.needs_migration(database()):
        # This waits for any other process that is migrating it, and raises `OtherVersion` if an older hub is using it.
        client = HubClient.if_running()
        if client:
            with client:
                break
        held = claim(str(home()), guest=True)
        if held:
            try:
                schema.open_for_writing(database(), Clock()).close()
            finally:
                held.release()
    return schema.reading(database())


def rescue_reports() -> list[str]:
    return rescue.reports(database())
