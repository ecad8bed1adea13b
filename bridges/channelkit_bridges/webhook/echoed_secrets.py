"""Removes a route's own secret from what is posted to it.

If the secret is part of the route's address, a service may repeat it, as in a body that lists where it was sent.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from channelkit import Attachment

SHORTEST_SECRET = 8
"""A shorter secret is not removed, since that would mangle ordinary words."""
REMOVED = "[secret]"


class SecretRemover:
    """Replaces some secrets with `[secret]`, even where they are escaped for an address or for JSON."""

    def __init__(self, secrets: Iterable[str]) -> None:
        patterns = ["".join(map(_in_any_escaping, each)) for each in secrets if len(each) >= SHORTEST_SECRET]
        self._in_text = [re.compile(each) for each in patterns]
        self._in_bytes = [re.compile(each.encode()) for each in patterns]

    def from_text(self, text: str) -> str:
        for pattern in self._in_text:
            text = pattern.sub(REMOVED, text)
        return text

    def from_file(self, file: Attachment) -> Attachment:
        content = file.content or b""
        for pattern in self._in_bytes:
            content = pattern.sub(REMOVED.encode(), content)
        return replace(file, name=self.from_text(file.name), size=len(content), content=content)


def _in_any_escaping(character: str) -> str:
    """Returns a pattern for one character of a secret. It may have been escaped twice, as in JSON within JSON."""
    if character.isascii() and character.isalnum():
        return character
    for_an_address = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    return rf"(?:\\{{0,3}}{re.escape(character)}|(?i:{for_an_address}|\\{{1,2}}u{ord(character):04x}))"
