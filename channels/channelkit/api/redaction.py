"""Keeps every secret that the process has loaded out of logs, errors, `status` and tool results."""

import json
from collections.abc import Callable
from urllib.parse import quote

from channelkit.api.errors import ChannelError

# Replacing anything shorter would mangle ordinary words.
SHORTEST_SECRET = 8

_secrets: list[str] = []


def keep_secret(value: str) -> None:
    for form in (value, quote(value, safe=""), json.dumps(value)[1:-1], value.replace('"', '\\"'), repr(value)[1:-1]):
        if len(value) >= SHORTEST_SECRET and form not in _secrets:
            _secrets.append(form)
            _secrets.sort(key=len, reverse=True)


def redact(text: str, mask_for: Callable[[str], str] = lambda _: "[secret]") -> str:
    for secret in _secrets:
        if secret in text:
            text = text.replace(secret, mask_for(secret))
    return text


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def explain(error: BaseException) -> str:
    """An error's text, with every secret that the process has loaded removed."""
    error = first_cause(error)
    if isinstance(error, ChannelError):
        return redact(str(error))
    return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
