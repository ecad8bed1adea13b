"""Hides credentials in a tool's input. A mask must never hide what a command does, or where."""

import re
from typing import Any

from channelkit.api.redaction import redact

MASK = "[REDACTED]"
"""As Claude Code writes it in a preview."""
_PREFIXES = (
    r"gh[pousr]_ | github_pat_ | glpat- | sk- | [sr]k_(?:live|test)_ | whsec_ | xox[abeprs]- | xapp- | npm_ | pypi-"
    r" | hf_ | AIza | dop_v1_ | shpat_ | sntry[su]_ | glsa_ | dckr_pat_"
)
_TOKEN = re.compile(
    rf"""(?:(?<![\w-])|(?<=:-)|(?<=\n-)|(?<=\\[nt]))  # Also in a default, a diff, or after a preview's \\n.
    (?:(?:{_PREFIXES})[\w-]{{20,}}+ | A[KS]IA[A-Z0-9]{{16}}\b | eyJ[\w-]{{10,}}+\.eyJ[\w-]{{10,}}+\.[\w-]{{25,}}+)""",
    re.VERBOSE | re.ASCII,
)
# As in sk-production-backups or npm_config_cache.
_WORDS = re.compile(r"(?:(?:[a-z]{1,19}\d{0,4}|\d{1,8})(?:[_-]++|$))++")
_REST_OF_LOGIN = re.compile(r"(?::[^\s/@]{0,200})?@")
_PATH_GOES_ON = re.compile(r"/|\.\w|:\d")
_BETWEEN_SYNTAX = re.compile(r"[^\s;&|<>$`()'\"\\/]+")


def masked(text: str) -> str:
    return _TOKEN.sub(_mask_token, redact(text, lambda secret: _BETWEEN_SYNTAX.sub(MASK, secret)))


def masked_value(value: Any) -> Any:
    if isinstance(value, dict):
        fields: dict[str, Any] = {}
        for key, inner in value.items():
            name = masked(key)
            fields[f"{name} ({len(fields) + 1})" if name in fields else name] = masked_value(inner)
        return fields
    if isinstance(value, list):
        return list(map(masked_value, value))
    return masked(value) if isinstance(value, str) else value


def _mask_token(found: re.Match[str]) -> str:
    text, (start, end) = found.string, found.span()
    is_login = _REST_OF_LOGIN.match(text, end) and text.endswith(("://", ":"), 0, start)
    in_path = text.endswith(("/", ".", "@", "~"), 0, start) or _PATH_GOES_ON.match(text, end)
    return found[0] if (in_path and not is_login) or _WORDS.fullmatch(found[0]) else MASK
