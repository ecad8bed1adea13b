"""Adds channelkit's hooks and rules to the content of a project's `.claude/settings.local.json`, and takes them out.

That file is the user's, and Claude Code writes to it too. So channelkit records the rules and the keys that it adds,
under the key `channelkit`, which Claude Code ignores. It takes out only those, and the hooks that call its own server.

The functions here change no file, and never change the settings that they are given.
"""

import contextlib
import copy
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from channelkit.api.errors import Misconfigured
from channelkit.ipc.connector import HOOK_TOOL

FILE_NAME = ".claude/settings.local.json"
KEY = "channelkit"
_OUR_VARIABLES = "CHANNELKIT_"

ClaudeSettings = dict[str, Any]
"""The content of a settings file. Each of channelkit's settings is two levels deep, as `permissions.allow` is."""


class Additions(BaseModel):
    """What channelkit has added to a settings file."""

    state_folder: str
    """The folder whose files the rules protect. A user can have several, and each removes only its own additions."""
    server: str
    """The name of the MCP server that the hooks call. channelkit finds its hooks by this, so it lists none."""
    rules: dict[str, list[str]] = {}
    """The rules in each list of `permissions`, less those that the user had already."""
    keys: dict[str, list[str]] = {}
    """The keys that were added to sections other than `hooks` and `permissions`, such as `env`, by section."""
    originally_empty: list[str] = []
    """The sections and lists that were there but empty, such as `permissions.ask`. Removal does not delete them."""


def additions_in(settings: Mapping[str, Any], path: object) -> Additions | None:
    """Returns what channelkit has added, or None if it has added nothing. `path` names the file in an error."""
    if KEY not in settings:
        return None
    try:
        return Additions.model_validate(settings[KEY])
    except ValidationError:
        raise Misconfigured(
            f'{path}: "{KEY}" is not as `channelkit setup` wrote it. Delete that key, and the rules that name '
            "channelkit or its server, such as mcp__webhook__reply. Then run `channelkit setup`"
        ) from None


def with_ours(
    settings: ClaudeSettings, ours: ClaudeSettings, *, server: str, state_folder: str, path: object
) -> ClaudeSettings:
    """Returns the settings with `ours` in place of whatever channelkit added before.

    The user's own values stay, apart from channelkit's own variables and any copies of its hooks.
    """
    result = without_ours(settings, path)
    # The user may have pasted the output of `channelkit hooks`. Each of those hooks would then be sent twice.
    for event, groups in _section(result, "hooks").items():
        result["hooks"][event] = _without_hooks_of(server, groups)
    added = Additions(state_folder=state_folder, server=server, originally_empty=_empty_parts(result, ours.keys()))
    for name, our_section in ours.items():
        section = _get_or_create(result, name, dict, f"{path}: {name}")
        for key, value in our_section.items():
            if isinstance(value, list):
                listed = _get_or_create(section, key, list, f"{path}: {name}.{key}")
                new = [each for each in value if each not in listed]
                listed += new
                if name == "permissions":
                    added.rules[key] = new
            # A `CHANNELKIT_` variable describes our rules, so an earlier value must never outlive them.
            elif key not in section or key.startswith(_OUR_VARIABLES):
                section[key] = value
                added.keys.setdefault(name, []).append(key)
    return result | {KEY: added.model_dump()}


def without_ours(settings: ClaudeSettings, path: object) -> ClaudeSettings:
    """Returns the settings without channelkit's hooks, and without the rules and the keys that it has recorded."""
    result = copy.deepcopy(settings)
    added = additions_in(result, path)
    if not added:
        return result
    del result[KEY]
    hooks = _section(result, "hooks")
    for event, groups in list(hooks.items()):
        hooks[event] = _without_hooks_of(added.server, groups)
        if groups and not hooks[event] and f"hooks.{event}" not in added.originally_empty:
            del hooks[event]
    permissions = _section(result, "permissions")
    for kind, rules in added.rules.items():
        listed = permissions.get(kind)
        if isinstance(listed, list):
            for rule in rules:
                with contextlib.suppress(ValueError):
                    listed.remove(rule)
            if not listed and f"permissions.{kind}" not in added.originally_empty:
                del permissions[kind]
    for name, keys in added.keys.items():
        _remove_keys(_section(result, name), keys)
    for name in ("hooks", "permissions", *added.keys):
        if result.get(name) == {} and name not in added.originally_empty:
            del result[name]
    return result


def _remove_keys(section: dict[str, Any], keys: Collection[str]) -> None:
    # Apart from its variables, channelkit adds only `false` for its plugin. Any other value is the user's own choice.
    for key in keys:
        if key.startswith(_OUR_VARIABLES) or section.get(key) is False:
            section.pop(key, None)


def _section(settings: ClaudeSettings, name: str) -> dict[str, Any]:
    found = settings.get(name)
    return found if isinstance(found, dict) else {}


def _get_or_create(parent: dict[str, Any], key: str, kind: type, where: str) -> Any:
    found = parent.setdefault(key, kind())
    if not isinstance(found, kind):
        raise Misconfigured(f"{where} must be {'a list, in [ ]' if kind is list else 'an object, in { }'}")
    return found


def _empty_parts(settings: ClaudeSettings, names: Collection[str]) -> list[str]:
    sections = [name for name in names if settings.get(name) == {}]
    lists = [f"{name}.{key}" for name in names for key, value in _section(settings, name).items() if value == []]
    return sections + lists


def _without_hooks_of(server: str, groups: Any) -> Any:
    """Returns one event's groups of hooks without those that call channelkit under this server's name."""
    if not isinstance(groups, list):
        return groups
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not hooks:
            kept.append(group)
            continue
        theirs = [hook for hook in hooks if not _is_our_hook(server, hook)]
        if theirs:
            kept.append(group | {"hooks": theirs})
    return kept


def _is_our_hook(server: str, hook: object) -> bool:
    return isinstance(hook, dict) and hook.get("server") == server and hook.get("tool") == HOOK_TOOL
