"""Parses a verified body within limits, and takes out its secret fields."""

import json
from collections.abc import Set
from typing import Any

from channelkit_bridges.http_server import Refusal

DEEPEST_NESTING = 100
# Parsed, a value takes up to 200 bytes. A thousand alerts are about 20,000 values.
MOST_VALUES = 500_000
_TOO_DEEP = f"the body is unreadable: its JSON is nested more than {DEEPEST_NESTING} deep"


def parse(text: str, secret_fields: Set[str]) -> tuple[object, str]:
    """The body's value, which is the text itself if that is not JSON, and the text to keep as its original."""
    if not text.lstrip().startswith(("{", "[")):
        return text, text
    if sum(map(text.count, ",[{")) > MOST_VALUES:
        raise Refusal(413, f"the body has more than {MOST_VALUES:,} JSON values")
    removed = False

    def without_secrets(table: dict[str, Any]) -> dict[str, Any]:
        nonlocal removed
        for key in secret_fields:
            if key in table:
                removed = True
                del table[key]
        return table

    try:
        value = json.loads(text, object_hook=without_secrets, parse_int=_integer, strict=False)
    except RecursionError:
        raise Refusal(400, _TOO_DEEP) from None
    except ValueError as error:
        if secret_fields:  # They could not be taken out.
            raise Refusal(400, f"the body is unreadable: it is not valid JSON: {error}") from None
        return text, text
    _check_depth(value)
    return value, json.dumps(value, ensure_ascii=False) if removed else text


def _integer(digits: str) -> int:
    """Long ones are slow, and only a call into Python lets the event loop's thread run between them."""
    return int(digits)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING):
        inside = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in inside if isinstance(child, dict | list)]):
            return
    raise Refusal(400, _TOO_DEEP)
