"""Keeps the secrets that this process has loaded out of logs, errors, `status` and tool results.

This removes only secrets that it has been told of. The `masking` package hides other credentials, by their shape.
"""

import json
from collections.abc import Callable
from urllib.parse import quote

from channelkit.api.errors import ChannelError

# A shorter secret is not removed, since that would mangle ordinary words.
SHORTEST_SECRET = 8

_secrets: list[str] = []


def keep_secret(value: str) -> None:
    """Registers a secret, so that `redact` removes it, even where it is quoted for a URL, JSON or Python."""
    for form in (value, quote(value, safe=""), json.dumps(value)[1:-1], value.replace('"', '\\"'), repr(value)[1:-1]):
        if len(value) >= SHORTEST_SECRET and form not in _secrets:
            _secrets.append(form)
            _secrets.sort(key=len, reverse=True)


def redact(text: str, mask_for: Callable[[str], str] = lambda _: "[secret]") -> str:
    """Returns the text with every registered secret replaced. The longest are replaced first."""
    for secret in _secrets:
        if secret in text:
            text = text.replace(secret, mask_for(secret))
    return text


def first_cause(error: BaseException) -> BaseException:
    """Returns the first error inside an exception group, or the error itself if it is not a group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def explain(error: BaseException) -> str:
    """Returns an error's text, with every secret that the process has loaded removed."""
    error = first_cause(error)
    if isinstance(error, ChannelError):
        return redact(str(error))
    return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
