"""config.toml: read again whenever it changes, and edited without losing comments."""

import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from channelkit.api.errors import Misconfigured
from channelkit.config.files import WatchedFile, editing, read_text, replace_text
from channelkit.config.settings import HubSettings, read_table

_NO_SETTINGS = "# The defaults apply."


@cache
def installed(group: str = "channelkit.bridges") -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


class Config:
    """One reading of the file. Bridges' tables are checked when each bridge is loaded."""

    def __init__(self, text: str = "", *, checked: bool = True) -> None:
        """Unless `checked`, mistakes under `[hub]` and unknown tables are passed over, and `hub` has the defaults."""
        self.is_blank = not text.strip()
        try:
            self._tables = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Misconfigured(f"config.toml is not valid TOML: {error}") from None
        self.document = dict(self._tables)
        """The whole file, as it is written."""
        hub = self._tables.pop("hub", {})
        self.hub = read_table(HubSettings, "hub", hub if checked else {}, None)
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
        if unknown := [key for key in self._tables if key not in self._custom and key not in installed()]:
            installed.cache_clear()  # It may have been installed since the hub started.
            if unknown := [key for key in unknown if key not in installed()]:
                guess = get_close_matches(unknown[0], ["hub", "bridges", *installed()], n=1)
                hint = f"did you mean {guess[0]!r}?" if guess else "it is neither [hub] nor an installed bridge"
                raise Misconfigured(f"config.toml: unknown key {unknown[0]!r}; {hint}")
        for name, table in self._tables.items():
            if not isinstance(table, dict):
                raise Misconfigured(f"config.toml: {name} must be a table, written [{name}]")
            if twice := table.keys() & self._custom.get(name, {}).keys():
                raise Misconfigured(f"config.toml: {min(twice)} is in both [{name}] and [bridges.{name}]")

    def table(self, bridge: str) -> dict[str, Any]:
        table = deepcopy({**self._custom.get(bridge, {}), **self._tables.get(bridge, {})})
        table.pop("factory", None)
        return table

    def factory(self, bridge: str) -> str:
        return str(self._custom.get(bridge, {}).get("factory", ""))

    def table_path(self, bridge: str) -> tuple[str, ...]:
        top_level = bridge in (*self._tables, "hub") or (bridge in installed() and bridge not in self._custom)
        return (bridge,) if top_level else ("bridges", bridge)

    def mentions(self, bridge: str) -> bool:
        return bridge in self._tables or bridge in self._custom

    def configured(self) -> list[str]:
        """A table with neither a factory nor an entry point belongs to a standalone bridge, and is left out."""
        return [name for name in {**self._tables, **self._custom} if self.factory(name) or name in installed()]

    def chosen(self, named: list[str] | tuple[str, ...] = ()) -> list[str]:
        defaults = sorted(installed("channelkit.default_bridges"), reverse=True)
        return list(dict.fromkeys(named)) or self.configured() or defaults


class ConfigFile(WatchedFile[Config]):
    """While the file is broken, the last good reading applies."""

    def __init__(self, home: Path, *, checked: bool = True) -> None:
        """A command that takes access away passes `checked=False`, so that a mistake elsewhere cannot stop it."""
        super().__init__(home / "config.toml", self._config_in)
        self._checked = checked

    def _config_in(self, text: str | None) -> Config:
        # A file is briefly so while an editor or a generator writes it.
        if not (text or "").strip() and self._good and not self._good.is_blank:
            state = "missing" if text is None else "empty"
            raise Misconfigured(f"config.toml is {state}; put it back, or run `channelkit stop` to start afresh")
        return Config(text or "", checked=self._checked)

    def as_written(self) -> Config | None:
        """The file as it is now, mistakes and all. None if it is empty, or cannot be parsed at all."""
        self._last_good()
        with suppress(Misconfigured, OSError):  # Listing the installed bridges takes descriptors.
            return None if (config := Config(self._text or "", checked=False)).is_blank else config
        return None

    def current(self) -> Config:
        """Raises `Misconfigured` if there has been no good reading."""
        if (config := self._last_good()) is None:
            raise Misconfigured(self.problem)
        return config

    def or_defaults(self) -> Config:
        return self._last_good() or _defaults()

    @property
    def hub(self) -> HubSettings:
        """As last read. Cheap enough for the ingest path."""
        return (self._good or self.or_defaults()).hub

    def update(self, bridge: str, changes: Callable[[Config], Mapping[str, object] | None]) -> None:
        """Merge what `changes` returns into a bridge's table; None removes it. It is called under the lock."""
        import tomlkit

        with editing(self.path):
            text = read_text(self.path) or ""
            config = Config(text, checked=self._checked)
            values: Any = changes(config)
            for key in reversed(config.table_path(bridge)):
                values = {key: values}
            document = tomlkit.parse(text)
            merge(document, values)
            if (edited := (tomlkit.dumps(document).rstrip("\n") or _NO_SETTINGS) + "\n") != text:
                Config(edited, checked=self._checked)
                replace_text(self.path, edited)


@cache
def _defaults() -> Config:
    return Config()


def merge(table: MutableMapping[str, Any], values: Mapping[str, object]) -> None:
    """A value of None removes its key."""
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(table.get(key), MutableMapping):
            merge(table[key], value)
        else:
            table[key] = value
