"""Works out the Claude Code settings that a session needs for channelkit: its hooks and its permission rules.

`start` and `resume` pass them on Claude Code's command line. `setup` saves them in the project's local settings.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured
from channelkit.apps.catalog import Catalog
from channelkit.claude import permissions
from channelkit.claude.hook_settings import hook_settings
from channelkit.claude.local_settings import ClaudeSettings
from channelkit.cli import project_server, registrations
from channelkit.cli.checkup import apps
from channelkit.cli.project_server import SET_UP_VARIABLE
from channelkit.cli.server_environment import environment_with, inherited_environments
from channelkit.config.config_file import ConfigFile
from channelkit.ipc.locations import home_folder
from channelkit.workers import user_rules


def our_settings(server: str, bridges: Sequence[Bridge], config_file: ConfigFile, folder: str | None) -> ClaudeSettings:
    """Returns the settings for a session in which the server of this name serves these bridges.

    The user's rules for `folder` may let an app's tool run unasked. Pass None if its files cannot be trusted.
    """
    catalog = apps.examine(config_file, bridges)[0]
    rules = permissions.rules(server, bridges, config_file, os.environ)
    denied_too = _denied_for_entry(server, bridges, trusts_project=folder is not None)
    rules["deny"] = list(dict.fromkeys([*rules["deny"], *denied_too]))
    settings = {
        "permissions": rules,
        "env": {permissions.DENIED_VARIABLE: permissions.denied_files(rules["deny"])},
        **hook_settings(server, config_file.hub.prompt_ttl_s),
    }
    settings = dict(merged(settings, _settings_for_apps(server, catalog, folder)))
    # channelkit's own plugin is turned off, since it would be a second server, with every configured bridge.
    plugins = dict.fromkeys(registrations.our_plugins(os.environ), False)
    if plugins:
        settings["enabledPlugins"] = plugins
    return settings


def _denied_for_entry(server: str, bridges: Sequence[Bridge], *, trusts_project: bool) -> Iterator[str]:
    """Yields the deny rules that follow from the variables which Claude Code gives the server.

    Those can move a bridge's folder or the state folder. One may also be a token, which is then in Claude Code's file.
    """
    # The new entry may or may not be built on the present one, so the rules cover both cases.
    if_replaced = project_server.variables_for(server)
    if_kept = project_server.all_variables_for(server, project_server.current())
    more_secrets = [registrations.account_file(os.environ)] if if_kept.keys() - {SET_UP_VARIABLE} else []
    possible_variables = [if_kept] if if_kept == if_replaced else [if_replaced, if_kept]
    for inherited in inherited_environments(trusts_project=trusts_project):
        for variables in possible_variables:
            env = environment_with(variables, inherited)
            yield from permissions.rules(server, bridges, ConfigFile(Path(home_folder(env))), env, more_secrets)["deny"]


def _settings_for_apps(server: str, catalog: Catalog, folder: str | None) -> ClaudeSettings:
    """Returns the settings that guard the apps' tools."""
    allowed: list[str] = []
    if catalog.tools and folder:
        with contextlib.suppress(Misconfigured):  # Claude Code reports a broken settings file itself.
            allowed = user_rules.read(folder, os.environ)["allow"]
    rules = catalog.permission_rules(server, allowed)
    variables = catalog.variables()
    rule_of = {name: f"mcp__{server}__{name}" for name, tool in catalog.tools.items() if not tool.read_only}
    unasked = {name: rule for name, rule in rule_of.items() if rule not in rules["ask"]}
    # It is set even when it is empty, so that what `start` passes overrides what `setup` has saved.
    variables[permissions.UNASKED_VARIABLE] = json.dumps(unasked)
    return {"permissions": rules, "env": variables}


def merged(theirs: Any, ours: Any) -> Any:
    """Merges two settings values. Objects are merged by key, lists are joined, and otherwise ours wins."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
