"""Parses the JSON body of a webhook within limits on its size and depth, and removes the credentials in it.

A route calls `parse` after it has verified the signature, and before anything filters, summarises or stores the body.
"""

import json
import re
from collections.abc import Set
from functools import partial
from typing import Any

from channelkit_bridges.http_server import HttpRefusal

DEEPEST_NESTING = 100
MOST_VALUES = 500_000
"""The limit on JSON values in a body. A parsed value takes up to 200 bytes, and a thousand alerts have about 20,000."""
UNPACKED_LEVELS = 2
"""How many times JSON may be wrapped in a string of other JSON, and still be unpacked."""
_STARTS_AN_OBJECT = re.compile(r'\s{0,9}\{\s{0,99}"')
_TOO_DEEP = f"the body is unreadable: its JSON is nested more than {DEEPEST_NESTING} deep"

_CREDENTIAL_NAMES = (
    "password", "authorization", "api_key", "private_key", "secret_key", "secret_access_key",
    "client_secret", "signing_secret", "webhook_secret", "access_token", "api_token", "auth_token", "refresh_token",
    "unsubscribe_url",  # Anyone who opens this link ends the alerts.
)  # fmt: skip
# Text under these keys is removed at any depth, for every provider. The set has each name in every common spelling:
# api_key, api-key, apiKey, ApiKey, API_KEY and so on.
_CREDENTIALS = frozenset(
    cased
    for name in _CREDENTIAL_NAMES
    for joined in (name.title().replace("_", separator) for separator in ("_", "-", ""))
    for cased in (joined, joined.lower(), joined.upper(), joined[0].lower() + joined[1:], joined.replace("Url", "URL"))
)
# Some services repeat the webhook's own secret under these keys. They are removed only at the top level, since further
# down they often hold a name, as in an alert's labels.
_CREDENTIALS_AT_THE_TOP = frozenset({"secret", "token"})
CREDENTIAL_KEYS = _CREDENTIALS | _CREDENTIALS_AT_THE_TOP
_KEY_OF_TEXT = re.compile(r'"([\w-]{5,30}+)\\{0,9}"\s{0,9}:\s{0,9}\\{0,9}"')
"""Matches a JSON key whose value is a string, in text that need not be valid JSON and whose quotes may be escaped."""
_REST_OF_A_STRING = re.compile(r'(?:[^"\\]++|\\.)*+')


def parse(text: str, secret_fields: Set[str], *, unpacks: bool = False) -> tuple[object, str]:
    """Returns the parsed body, and the text to store as the event's original. Neither holds the keys that were removed.

    `secret_fields` are the provider's own keys to remove, whatever they hold. A body that is not JSON is returned as
    text in both places. It raises `HttpRefusal` if the body is over a limit, or is broken JSON that may hold a secret.

    With `unpacks`, a string that holds a JSON object is replaced by that object. Amazon SNS wraps its alarms so.
    """
    if not text.lstrip().startswith(("{", "[")):
        return text, text
    loader = _Loader(secret_fields)
    try:
        value = loader.load(text, UNPACKED_LEVELS if unpacks else 0)
    except RecursionError:
        raise HttpRefusal(400, _TOO_DEEP) from None
    except ValueError as error:
        # Secrets cannot reliably be removed from JSON that does not parse, so a body that may hold one is refused.
        if secret_fields or _without_credentials(text) != text:
            raise HttpRefusal(400, f"the body is unreadable: it is not valid JSON: {error}") from None
        return text, text
    _check_depth(value)
    original = json.dumps(value, ensure_ascii=False) if loader.has_removed else text
    return value, original


class _Loader:
    """Parses the JSON of one body, and removes the credentials from it."""

    def __init__(self, secret_fields: Set[str]) -> None:
        self.has_removed = False
        self._secret_fields = secret_fields
        self._values_left = MOST_VALUES

    def load(self, text: str, levels_to_unpack: int) -> Any:
        # Counting commas and opening brackets estimates the number of values without parsing them.
        self._values_left -= sum(map(text.count, ",[{"))
        if self._values_left < 0:
            raise HttpRefusal(413, f"the body has more than {MOST_VALUES:,} JSON values")
        clean = partial(self._clean, levels_to_unpack)
        value = json.loads(text, object_hook=clean, parse_int=_parse_integer, strict=False)
        if isinstance(value, dict):
            self._remove(value, _CREDENTIALS_AT_THE_TOP, str)
        return value

    def _clean(self, levels_to_unpack: int, table: dict[str, Any]) -> dict[str, Any]:
        self._remove(table, self._secret_fields, object)
        self._remove(table, _CREDENTIALS, str)
        for key, value in table.items() if levels_to_unpack else ():
            if isinstance(value, str) and _STARTS_AN_OBJECT.match(value):
                try:
                    table[key] = self.load(value, levels_to_unpack - 1)
                except ValueError:
                    table[key] = _without_credentials(value)
                    self.has_removed = self.has_removed or table[key] != value
        return table

    def _remove(self, table: dict[str, Any], keys: Set[str], value_type: type) -> None:
        for key in [key for key in table if key in keys]:
            if isinstance(table[key], value_type):
                self.has_removed = True
                del table[key]


def _without_credentials(broken_json: str) -> str:
    """Replaces the value of each key that names a credential."""
    kept: list[str] = []
    position = 0
    for key in _KEY_OF_TEXT.finditer(broken_json):
        if key[1] in CREDENTIAL_KEYS and key.start() >= position:
            kept += broken_json[position : key.end()], "(removed)"
            value = _REST_OF_A_STRING.match(broken_json, key.end())
            position = value.end() if value else key.end()
    return "".join((*kept, broken_json[position:]))


def _parse_integer(digits: str) -> int:
    """Does what `int` does, but as a Python function.

    Long integers are slow to parse, and the JSON parser is written in C. Only a call into Python lets the event loop's
    thread run between one integer and the next.
    """
    return int(digits)


def _check_depth(value: Any) -> None:
    """Raises `HttpRefusal` if the value is nested more than `DEEPEST_NESTING` deep."""
    level = [value]
    for _ in range(DEEPEST_NESTING):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return
    raise HttpRefusal(400, _TOO_DEEP)
