"""Hides credentials in text that is about to leave the machine, or to enter the audit record.

An approver must see everything that a tool call would do, and no credential. Where the two conflict, they are shown
what the call does. So shell syntax is never masked, nor is a value that reads as a path, an address or a name. Line
breaks stay too, so masked text has the same lines as the original. The time taken grows in proportion to the text.

`positions.py` finds the values that stand where a credential would, and `values.py` decides how much of each to hide.
`tokens.py` finds credentials by their shape, wherever they stand.
"""

import re
from typing import Any

from channelkit.api.redaction import redact
from channelkit.masking import names, positions, tokens, values
from channelkit.masking.values import MASK, Span

__all__ = ["MASK", "credentials_in", "masked", "masked_value", "shorten"]

_ADDRESS = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)(?:(?P<login>[^/]*)@)?(?P<host>[^/?#@]+)(?P<rest>.*)")
_BETWEEN_SYNTAX = re.compile(r"""[^\s;&|<>$`()'"\\/]+""")
_REST_OF_A_TOKEN = re.compile(r"""[^\s"']{0,10000}""")
LOOKED_AHEAD = 200
"""How many characters after a cut are read, to see whether it falls inside a credential. A token is read to its end."""
AFTER_A_TOKEN = 20
"""This many more are then read, since what follows a token, such as an `@`, can be what makes it a credential."""


def masked(text: str) -> str:
    """Returns the text with `[REDACTED]` in place of each credential. Everything that leaves the machine passes through
    this.
    """
    text = redact(text, _mask_own_secret)
    return _with_masks(text, _find_credentials(text))


def masked_value(value: Any, name: str = "") -> Any:
    """Works like `masked`, for a tool's input or other parsed JSON. `name` is the field or the option that holds the
    value.
    """
    # Only the end of a name matters. A long one is cut here, since it is looked at again for each item of a list.
    name = name[-names.LONGEST_NAME :]
    if isinstance(value, dict):
        return _masked_fields(value, name)
    if isinstance(value, list):
        return _masked_items(value, name)
    if isinstance(value, str):
        return masked(_with_masks(value, positions.in_field(name, value)))
    if type(value) is int and names.suspicion_of(name) is names.Suspicion.ANY_VALUE:
        return MASK
    return value


def credentials_in(text: str) -> list[str]:
    """Returns the parts of the text that stand where a credential would, or that have the shape of one."""
    return [text[start:end] for start, end in _find_credentials(text)]


def shorten(text: str, longest: int) -> str:
    """Returns at most `longest` characters of the text, ending in "…" if it is cut. It never cuts a credential in two.

    Half of a credential is not recognised, and so would not be masked when the text reaches a chat. Use this to shorten
    any text that has not been masked yet.
    """
    if len(text) <= longest:
        return text
    if longest < 1:
        return ""
    rest = _REST_OF_A_TOKEN.match(text, longest + LOOKED_AHEAD)
    window = text[: rest.end() + AFTER_A_TOKEN] if rest else text
    end = longest - 1
    own_secrets_blanked = redact(window, lambda secret: "\0" * len(secret))
    if own_secrets_blanked[end] == "\0":
        end = len(own_secrets_blanked[:end].rstrip("\0"))
    credentials = _find_credentials(window)
    while True:
        short = f"{text[:end]}…"
        kept = {span for span in credentials if span[0] < end}
        if not kept:
            return short
        # Even a whole credential is no longer recognised if the cut removes what marks it, such as an address's `@`.
        lost = kept - set(_find_credentials(short))
        if not lost:
            return short
        end = min(lost)[0]


def _find_credentials(text: str) -> list[Span]:
    found = [*tokens.known_tokens(text), *tokens.private_keys(text)]
    for value in positions.in_text(text):
        found += values.parts_to_hide(value)
    return found


def _with_masks(text: str, spans: list[Span]) -> str:
    pieces = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _mask_own_secret(secret: str) -> str:
    """Masks one of channelkit's own secrets. It can hold shell syntax or a host, and those stay in view."""
    address = _ADDRESS.fullmatch(secret)
    if not address:
        return _BETWEEN_SYNTAX.sub(MASK, secret)
    login = f"{MASK}@" if address["login"] else ""
    return address["scheme"] + login + address["host"] + _BETWEEN_SYNTAX.sub(MASK, address["rest"])


def _masked_fields(fields: dict[str, Any], holder: str) -> dict[str, Any]:
    """Masks the fields of an object. `holder` is the name of the field that holds the object."""
    # Many APIs write a variable or a header as {"name": "DB_PASSWORD", "value": "…"}.
    named = (value for name, value in fields.items() if name.lower().endswith(("name", "key")))
    variable = next((value for value in named if isinstance(value, str) and positions.is_telling(value)), holder)
    result: dict[str, Any] = {}
    for name, value in fields.items():
        shown_name = masked(name)
        while shown_name in result:  # Two names that are the same once masked must both be shown.
            shown_name = f"{shown_name} ({len(result) + 1})"
        holds_the_variables_value = name.lower().endswith("value") and not names.suspicion_of(name)
        result[shown_name] = masked_value(value, variable if holds_the_variables_value else name)
    return result


def _masked_items(items: list[Any], name: str) -> list[Any]:
    """Masks the items of a list. In a list of arguments, such as ["--password", "…"], an option names the item after
    it.
    """
    result = []
    holder = name
    for item in items:
        is_option = isinstance(item, str) and item.startswith("--")
        result.append(masked_value(item, name if is_option else holder))
        holder = item if is_option else name
    return result
