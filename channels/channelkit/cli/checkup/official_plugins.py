"""Warns someone who has used one of Anthropic's official channel plugins of what is different with channelkit.

`setup` and `doctor` both show these findings.
"""

from collections.abc import Iterator, Mapping

from channelkit.access.access_file import AccessFile
from channelkit.api.bridge import Bridge
from channelkit.api.guide import Finding
from channelkit.cli import registrations


def differences(bridge: Bridge, env: Mapping[str, str]) -> Iterator[Finding]:
    for plugin in registrations.enabled_plugins(env):
        if plugin.partition("@")[0] == bridge.name:
            yield Finding(
                "problem",
                f"the official plugin {plugin} is enabled, and will compete with channelkit for the same messages",
                f"Disable it: claude plugin disable {plugin}",
            )
    groups = AccessFile(bridge.name, env).current().groups if bridge.access_file else {}
    for name, rules in groups.items():
        if not rules.allow_from:
            flags = "--allow '*'" if rules.require_mention else "--allow '*' --no-mention"
            yield Finding(
                "warning",
                f"the group {name} has an empty sender list: here that admits only the allowlist, "
                "where the official plugin admits every member",
                f"To admit everyone: channelkit access {bridge.name} group add {name} {flags}",
            )
