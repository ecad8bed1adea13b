"""Parses a verified body within limits, and takes out its secret fields."""

import json
import re
from collections.abc import Set
from typing import Any

from channelkit_bridges.http_server import HttpRefusal

DEEPEST_NESTING = 100
# Parsed, a value takes up to 200 bytes. A thousand alerts are about 20,000 values.
MOST_VALUES = 500_000
_TOO_DEEP = f"the body is unreadable: its JSON is nested more than {DEEPEST_NESTING} deep"

_CREDENTIAL_NAMES = (
    "password", "authorization", "api_key", "private_key", "secret_key", "secret_access_key",
    "client_secret", "signing_secret", "webhook_secret", "access_token", "api_token", "auth_token", "refresh_token",
)  # fmt: skip
# Removed wherever they hold text, whoever sends them: as api_key, api-key, apiKey, ApiKey, API_KEY and so on.
_CREDENTIALS = frozenset(
    cased
    for name in _CREDENTIAL_NAMES
    for joined in (name.title().replace("_", joint) for joint in ("_", "-", ""))
    for cased in (joined, joined.lower(), joined.upper(), joined[0].lower() + joined[1:])
)
# Where a sender repeats the secret that it shares with us. Further down these are often names, as in an alert's labels.
_CREDENTIALS_AT_THE_TOP = frozenset({"secret", "token"})
_KEY_OF_TEXT = re.compile(r'"([\w-]{1,30})"\s{0,9}:\s{0,9}"')


def parse(text: str, secret_fields: Set[str]) -> tuple[object, str]:
    """The body's value, which is the text itself if that is not JSON, and the text to keep as its original."""
    if not text.lstrip().startswith(("{", "[")):
        return text, text
    if sum(map(text.count, ",[{")) > MOST_VALUES:
        raise HttpRefusal(413, f"the body has more than {MOST_VALUES:,} JSON values")
    removed = False

    def drop(table: dict[str, Any], keys: Set[str], kind: type) -> None:
        nonlocal removed
        for key in [key for key in table if key in keys]:
            if isinstance(table[key], kind):
                removed = True
                del table[key]

    def without_secrets(table: dict[str, Any]) -> dict[str, Any]:
        drop(table, secret_fields, object)
        drop(table, _CREDENTIALS, str)
        return table

    try:
        value = json.loads(text, object_hook=without_secrets, parse_int=_integer, strict=False)
    except RecursionError:
        raise HttpRefusal(400, _TOO_DEEP) from None
    except ValueError as error:
        if secret_fields or _names_a_credential(text):  # They could not be taken out.
            raise HttpRefusal(400, f"the body is unreadable: it is not valid JSON: {error}") from None
        return text, text
    _check_depth(value)
    if isinstance(value, dict):
        drop(value, _CREDENTIALS_AT_THE_TOP, str)
    return value, json.dumps(value, ensure_ascii=False) if removed else text


def _names_a_credential(text: str) -> bool:
    return any(key[1] in _CREDENTIALS or key[1] in _CREDENTIALS_AT_THE_TOP for key in _KEY_OF_TEXT.finditer(text))


def _integer(digits: str) -> int:
    """Long ones are slow, and only a call into Python lets the event loop's thread run between them."""
    return int(digits)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING):
        inside = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in inside if isinstance(child, dict | list)]):
            return
    raise HttpRefusal(400, _TOO_DEEP)
