"""A route's `when`."""

from collections.abc import Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

_QUOTING = "text goes in 'single quotes', and numbers, true and null in `backticks`"


def check(expression: str) -> None:
    """Raises `ValueError`, also for mistakes that JMESPath would only meet with a body in hand."""
    try:
        condition = jmespath.compile(expression)
    except (JMESPathError, RecursionError) as error:
        cause = str(error).partition("\n")[0].removesuffix(", for expression:").removesuffix(":")
        raise ValueError(f"not valid JMESPath ({cause}); {_QUOTING}") from None
    _check_node(condition.parsed)


def objection(expression: str, body: object) -> str:
    """Why this body does not match, or nothing if it does. Only for `pattern_runner`, which limits its cost."""
    try:
        result = jmespath.search(expression, body)
    except (ValueError, TypeError, ArithmeticError):
        # The error's own text would quote the body.
        return "`when` does not apply to this body: a field is missing or has another type"
    # JMESPath counts 0 as true.
    return "`when` is false for this body" if result is False or result in (None, "", [], {}) else ""


def _check_node(node: Mapping[str, Any]) -> None:
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "comparator" and children[1]["type"] == "field":
        # `status == "failed"` is valid, and compares with a field of that name, which is nearly always null.
        name = children[1]["value"]
        raise ValueError(f"{name} is read as a field's name: {_QUOTING}. For the field, write @.{name}")
    if node["type"] == "function_expression":
        if not (function := Functions.FUNCTION_TABLE.get(node["value"])):
            raise ValueError(f"JMESPath has no function {node['value']}()")
        wanted = function["signature"]
        if len(children) < len(wanted) or (len(children) > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"{node['value']}() takes {len(wanted)} argument(s), not {len(children)}")
    for child in children:
        _check_node(child)
