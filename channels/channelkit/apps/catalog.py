"""Puts the handlers of all the apps together, and leaves out any whose name is taken.

channelkit's own commands and tools always keep their names, and so do a bridge's tools. Between two apps, the earlier
one wins. The hub and `channelkit start` both use this, so that they agree on which tool a name stands for.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

from channelkit.api.app import App
from channelkit.api.app_handlers import AppHandler
from channelkit.api.bridge import Bridge
from channelkit.claude.arguments import BUILT_IN_TOOLS
from channelkit.claude.permissions import GUARDED_VARIABLE
from channelkit.inbound.chat_commands import DECLARED


class Catalog:
    """The handlers that can be used, and the clashes that keep the others out."""

    def __init__(self, apps: Sequence[App] = (), bridges: Iterable[Bridge] = ()) -> None:
        self.tools: dict[str, AppHandler] = {}
        self.commands: dict[str, AppHandler] = {}
        self.filters: list[AppHandler] = []
        self.outcome_handlers: list[AppHandler] = []
        self.clashes: defaultdict[App, list[str]] = defaultdict(list)
        self._owners = {("command", name): "channelkit or Claude Code" for name in DECLARED}
        self._owners |= {("tool", name): "channelkit" for name in BUILT_IN_TOOLS}
        for bridge in bridges if apps else ():
            self._owners |= {("tool", tool.name): f"the {bridge.name} bridge" for tool in bridge.tools()}
        names = set()
        for app in dict.fromkeys(apps):
            if app.name in names:
                self.clashes[app].append(f"two apps are named {app.name}, so the second is left out; rename it")
                continue
            names.add(app.name)
            for handler in app.handlers:
                self._add(app, handler)

    def _add(self, app: App, handler: AppHandler) -> None:
        owner = self._owners.get((handler.kind, handler.name))
        if handler.kind == "on_event":
            self.filters.append(handler)
        elif handler.kind == "on_outcome":
            self.outcome_handlers.append(handler)
        elif owner:
            clash = f"{handler.label} of the app {app.name} is left out, since {owner} has one of that name; rename it"
            self.clashes[app].append(clash)
        else:
            self._owners[handler.kind, handler.name] = f"the app {app.name}"
            by_name = self.tools if handler.kind == "tool" else self.commands
            by_name[handler.name] = handler

    def variables(self) -> dict[str, str]:
        """Returns the environment variables that go with `permission_rules`."""
        return {GUARDED_VARIABLE: json.dumps([name for name, tool in self.tools.items() if not tool.read_only])}

    def permission_rules(self, server: str, allowed_by_the_user: Sequence[str]) -> dict[str, list[str]]:
        """Returns Claude Code's rules for the apps' tools.

        A tool runs outside any sandbox. So one that is not read-only gets an ask rule, which also holds in auto mode
        and under an allow rule for the whole server. Only an allow rule that names that very tool lifts it.
        """
        rules: dict[str, list[str]] = {"allow": [], "ask": []}
        for tool in self.tools.values():
            rule = f"mcp__{server}__{tool.name}"
            if tool.read_only:
                rules["allow"].append(rule)
            elif rule not in allowed_by_the_user:
                rules["ask"].append(rule)
        return rules
