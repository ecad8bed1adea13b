"""Reads and edits config.toml. The file is read again whenever it changes, and an edit keeps the user's comments.

The file has a `[hub]` table, a table for each installed bridge such as `[telegram]`, `[bridges.NAME]` tables for the
user's own bridges, and `[schedules.NAME]` tables.
"""

import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from channelkit.api.errors import Misconfigured
from channelkit.config.files import WatchedFile, editing, read_text, replace_text
from channelkit.config.hub_settings import HubSettings
from channelkit.config.schedule_settings import ScheduleSettings
from channelkit.config.tables import read_table

MOST_SCHEDULES = 100
_NO_SETTINGS = "# The defaults apply."


@cache
def installed(group: str = "channelkit.bridges") -> dict[str, EntryPoint]:
    """Returns the entry points of a group, by name. By default those are the installed bridges."""
    return {point.name: point for point in entry_points(group=group)}


def is_installed(bridge: str) -> bool:
    """Returns whether a bridge has an entry point. It may have been installed since this process started."""
    if bridge not in installed():
        installed.cache_clear()
        invalidate_caches()
    return bridge in installed()


class Config:
    """The content of config.toml at one moment. A bridge's table is checked only when that bridge is loaded."""

    def __init__(self, text: str = "", *, checked: bool = True) -> None:
        """Parses the text, and raises `Misconfigured` if it has a mistake.

        With `checked=False`, unknown tables and mistakes under `[hub]` or `[schedules]` are ignored. `hub` then has the
        defaults, and there are no schedules.
        """
        self.is_blank = not text.strip()
        try:
            self._tables = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Misconfigured(f"config.toml is not valid TOML: {error}") from None
        self.document = dict(self._tables)
        """The whole file as it is written, with nothing checked."""
        hub = self._tables.pop("hub", {})
        self.hub = read_table(HubSettings, "hub", hub if checked else {}, None)
        schedules = self._tables.pop("schedules", {})
        self.schedules = _read_schedules(schedules) if checked else {}
        self._custom = self._tables.pop("bridges", {})
        if not isinstance(self._custom, dict) or not all(isinstance(each, dict) for each in self._custom.values()):
            raise Misconfigured("config.toml: bridges must hold one table per bridge, such as [bridges.mine]")
        self.has_only_known_tables = True
        try:
            self._check_tables()
        except Misconfigured:
            if checked:
                raise
            self.has_only_known_tables = False
            self._tables = {name: table for name, table in self._tables.items() if isinstance(table, dict)}

    def _check_tables(self) -> None:
        for name in (*self._custom, *self._tables):
            if not self.factory(name) and not is_installed(name) and name not in self._custom:
                guess = get_close_matches(name, ["hub", "bridges", "schedules", *installed()], n=1)
                hint = f"did you mean {guess[0]!r}?" if guess else "it is neither [hub] nor an installed bridge"
                if name in HubSettings.model_fields:
                    hint = "put it under [hub]"
                raise Misconfigured(f"config.toml: unknown key {name!r}; {hint}")
        for name, table in self._tables.items():
            if not isinstance(table, dict):
                raise Misconfigured(f"config.toml: {name} must be a table, written [{name}]")
            twice = table.keys() & self._custom.get(name, {}).keys()
            if twice:
                raise Misconfigured(f"config.toml: {min(twice)} is in both [{name}] and [bridges.{name}]")

    def table(self, bridge: str) -> dict[str, Any]:
        """Returns a copy of a bridge's settings, from `[NAME]` and `[bridges.NAME]` together."""
        table = deepcopy({**self._custom.get(bridge, {}), **self._tables.get(bridge, {})})
        table.pop("factory", None)
        return table

    def factory(self, bridge: str) -> str:
        """Returns the `module:Class` of one of the user's own bridges, or an empty string for any other bridge."""
        return str(self._custom.get(bridge, {}).get("factory", ""))

    def table_path(self, bridge: str) -> tuple[str, ...]:
        """Returns the keys that lead to the table in which a bridge's settings are saved."""
        top_level = bridge in (*self._tables, "hub") or (bridge in installed() and bridge not in self._custom)
        return (bridge,) if top_level else ("bridges", bridge)

    def mentions(self, bridge: str) -> bool:
        return bridge in self._tables or bridge in self._custom

    def configured(self) -> list[str]:
        """Returns the bridges that have a table, and that the hub can load.

        A table with neither a factory nor an entry point belongs to a program that calls `channelkit.run`, and is left
        out.
        """
        return [name for name in {**self._tables, **self._custom} if self.factory(name) or name in installed()]

    def chosen(self, named: list[str] | tuple[str, ...] = ()) -> list[str]:
        """Returns the bridges to serve: those that are named, or else those that are configured, or else the
        defaults.
        """
        defaults = sorted(installed("channelkit.default_bridges"), reverse=True)
        return list(dict.fromkeys(named)) or self.configured() or defaults


def _read_schedules(tables: object) -> dict[str, ScheduleSettings]:
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise Misconfigured("config.toml: schedules must hold one table per schedule, such as [schedules.morning]")
    if len(tables) > MOST_SCHEDULES:
        raise Misconfigured(f"config.toml: there can be at most {MOST_SCHEDULES} schedules")
    return {name: read_table(ScheduleSettings, f"schedules.{name}", table, None) for name, table in tables.items()}


class ConfigFile(WatchedFile[Config]):
    """The config.toml of one state folder. While it has a mistake, its last good content applies."""

    def __init__(self, home: Path, *, checked: bool = True) -> None:
        """A command that takes access away passes `checked=False`, so that an unrelated mistake cannot stop it."""
        super().__init__(home / "config.toml", self._config_in)
        self._checked = checked

    def _config_in(self, text: str | None) -> Config:
        # The file is missing or empty for a moment while an editor or a generator writes it. That must not reset the
        # settings.
        if not (text or "").strip() and self._good and not self._good.is_blank:
            state = "missing" if text is None else "empty"
            raise Misconfigured(f"config.toml is {state}; put it back, or run `channelkit stop` to start afresh")
        return Config(text or "", checked=self._checked)

    def as_written(self) -> Config | None:
        """Returns the file as it is now, even if it has mistakes. Returns None if it is empty, or is not valid TOML."""
        self._last_good()
        # Listing the installed bridges raises `OSError` if no file descriptor is left.
        with suppress(Misconfigured, OSError):
            config = Config(self._text or "", checked=False)
            return None if config.is_blank else config
        return None

    def current(self) -> Config:
        """Returns the last good content. Raises `Misconfigured` if there has been none."""
        config = self._last_good()
        if config is None:
            raise Misconfigured(self.problem)
        return config

    def or_defaults(self) -> Config:
        """Returns the last good content, or the defaults if there has been none."""
        return self._last_good() or _defaults()

    @property
    def hub(self) -> HubSettings:
        """The `[hub]` settings as they were last read. This does not look at the disk, so it can be used for each
        event.
        """
        return (self._good or self.or_defaults()).hub

    def update(self, bridge: str, changes: Callable[[Config], Mapping[str, object] | None]) -> None:
        """Merges values into a bridge's table, and saves the file.

        `changes` is called while the file is locked. It returns the values, or None to remove the table.
        """
        import tomlkit

        with editing(self.path):
            text = read_text(self.path) or ""
            config = Config(text, checked=self._checked)
            values: Any = changes(config)
            for key in reversed(config.table_path(bridge)):
                values = {key: values}
            document = tomlkit.parse(text)
            merge(document, values)
            edited = (tomlkit.dumps(document).rstrip("\n") or _NO_SETTINGS) + "\n"
            if edited != text:
                Config(edited, checked=self._checked)  # This raises an error if the result would be invalid.
                replace_text(self.path, edited)


@cache
def _defaults() -> Config:
    return Config()


def merge(table: MutableMapping[str, Any], values: Mapping[str, object]) -> None:
    """Merges `values` into `table`, and into its nested tables. A value of None removes its key."""
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(table.get(key), MutableMapping):
            merge(table[key], value)
        else:
            table[key] = value
