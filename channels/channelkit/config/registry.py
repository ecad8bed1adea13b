"""Loads a bridge by its name, and works out its settings and its environment."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import cast

from channelkit.api.bridge import Bridge
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.redaction import explain, keep_secret
from channelkit.config.config_file import Config, ConfigFile, installed, is_installed, merge
from channelkit.config.env_file import bridge_environment
from channelkit.config.tables import Settings, read_table
from channelkit.ipc.locations import home_folder

LOCAL = "local"
"""The name of the built-in bridge whose events come from `channelkit send` or from the hub itself."""


def check_name(name: str) -> str:
    """Returns the name if a bridge may have it, and otherwise raises `Misconfigured`."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name) or name in (LOCAL, "hub", "bridges", "schedules", "channelkit"):
        raise Misconfigured(f"{name!r} cannot name a bridge: use up to 32 lower-case letters, digits, _ and -")
    return name


def default_name(bridge: Bridge) -> str:
    """Returns the name of a bridge that no table or entry point names. For example, `MyBridge` is called `my`."""
    return getattr(bridge, "name", "") or type(bridge).__name__.lower().removesuffix("bridge")


def create(name: str, config_file: ConfigFile) -> Bridge:
    """Returns a new instance of the named bridge. It has no settings yet."""
    factory = config_file.or_defaults().factory(check_name(name))
    if not factory and not is_installed(name):
        raise Misconfigured(
            config_file.problem or f"there is no bridge named {name!r}; installed: {', '.join(sorted(installed()))}"
        )
    if factory and str(config_file.path.parent) not in sys.path:
        sys.path.append(str(config_file.path.parent))
    bridge = instantiate(factory or installed()[name].value)
    bridge.name = name
    return bridge


def instantiate(factory: str) -> Bridge:
    """Imports and calls a `module:Class`, which must give a `Bridge`."""
    try:
        bridge = pkgutil.resolve_name(factory)()
    except Exception as error:
        raise Misconfigured(f"{factory} could not be loaded: {explain(error)}") from error
    if not isinstance(bridge, Bridge):
        raise Misconfigured(f"{factory} is not a channelkit.Bridge")
    return bridge


def _settings_model(bridge: Bridge) -> type[Settings]:
    """Returns the class with which the bridge has annotated `settings`.

    No other annotation is evaluated, since those may name libraries that the bridge imports only later.
    """
    owner = next(each for each in type(bridge).__mro__ if "settings" in inspect.get_annotations(each))
    model = inspect.get_annotations(owner)["settings"]
    if isinstance(model, str):
        model = attrgetter(model)(sys.modules[owner.__module__])
    return cast(type[Settings], model)


def read_settings(bridge: Bridge, table: Mapping[str, object], env: Mapping[str, str] | None) -> Settings:
    """Checks a bridge's table, and returns its settings. With no `env`, the variables that it names are not
    looked up.
    """
    return read_table(_settings_model(bridge), bridge.name, table, env)


def read_known_settings(bridge: Bridge, table: Mapping[str, object]) -> Settings:
    """Reads a bridge's table, ignoring unknown keys and unset variables. Neither may keep a user from changing
    a token.
    """
    return read_table(_settings_model(bridge), bridge.name, table, None, skips_unknown_keys=True)


def read_approvers(bridge: Bridge, config: Config) -> tuple[str, ...]:
    """Reads only the bridge's `approvers` key, which needs none of its secrets."""
    default = _settings_model(bridge).model_fields["approvers"].default
    listed = config.table(bridge.name).get("approvers", default)
    return read_table(Settings, bridge.name, {"approvers": listed}, None).approvers


def resolve(bridge: Bridge, config: Config, env: Mapping[str, str]) -> tuple[Settings, dict[str, str]]:
    """Returns the settings and the environment that the bridge would have, without giving them to it."""
    merged = bridge_environment(bridge.name, env)
    for variable in bridge.credentials:
        keep_secret(merged.get(variable, ""))
    table = _settings_model(bridge).inherited(config.table)
    merge(table, config.table(bridge.name))
    return read_settings(bridge, table, merged), merged


def bind(bridge: Bridge, config_file: ConfigFile, env: Mapping[str, str]) -> Bridge:
    """Gives the bridge its settings and its environment, and returns it."""
    bridge.settings, bridge.env = resolve(bridge, config_file.current(), env)
    return bridge


def write_first_settings(bridge: Bridge, config_file: ConfigFile, env: Mapping[str, str]) -> None:
    """Saves the settings that a bridge generates at its first start, such as a token."""

    def still_missing(config: Config) -> Mapping[str, object]:
        bridge.settings, bridge.env = resolve(bridge, config, env)
        return bridge.first_settings()

    # The bridge is asked a second time while the file is locked, so that two first starts agree on one token.
    if bind(bridge, config_file, env).first_settings():
        config_file.update(bridge.name, still_missing)
        bind(bridge, config_file, env)


def mistakes(config_file: ConfigFile) -> list[str]:
    """Returns what is wrong with config.toml itself, whatever the environment is."""
    config = config_file.or_defaults()
    found = [config_file.problem] if config_file.problem else []
    for name in config.configured():
        try:
            bridge = create(name, config_file)
        except ChannelError:
            continue  # A bridge that cannot be loaded fails by itself, and must not stop the others.
        try:
            read_settings(bridge, config.table(name), None)
        except Misconfigured as error:
            found.append(str(error))
    return found


def load_bridge(name: str, env: Mapping[str, str] = os.environ) -> Bridge:
    """Returns a bridge with its settings and environment but no `core`, for a command that runs outside the hub."""
    config_file = ConfigFile(Path(home_folder(env)))
    return bind(create(name, config_file), config_file, env)
