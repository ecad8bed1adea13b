"""Checks that the user's own restrictions on channelkit's tools still apply after `setup` has renamed those tools.

Claude Code names a tool after its server, as in `mcp__webhook__reply`. So a deny rule, an ask rule or a hook that names
one server does nothing for another.
"""

import json
import os
import re

from channelkit.api.errors import Misconfigured
from channelkit.claude.local_settings import FILE_NAME, without_ours
from channelkit.cli import registrations


def check_they_still_apply(old_prefix: str, new_prefix: str) -> None:
    """Raises `Misconfigured` if a restriction names tools by the old prefix, and has no twin with the new one."""
    found = _restrictions()
    missing = []
    for place, text in found:
        twin = re.sub(rf"{re.escape(old_prefix)}(?=__|[^\w-]|$)", new_prefix, text)
        if (place, twin) not in found:
            missing.append(f"{twin} under {place}")
    if missing:
        raise Misconfigured(
            f"your Claude Code settings restrict the tools {old_prefix}, which will be named {new_prefix} in this "
            f"project. So that they stay restricted, add {', '.join(missing)}. Then run this again"
        )


def _restrictions() -> list[tuple[str, str]]:
    """Returns each text that names an MCP tool in the user's deny rules, ask rules and hooks, with where it stands."""
    found = []
    for settings in registrations.settings(os.environ):
        theirs = without_ours(settings, FILE_NAME)
        for section in ("permissions", "hooks"):
            lists = theirs.get(section)
            for key, value in lists.items() if isinstance(lists, dict) else ():
                if key != "allow":
                    texts = re.findall(r'[^"]*mcp__[^"]*', json.dumps(value))
                    found += [(f"{section}.{key}", text) for text in texts]
    return found
