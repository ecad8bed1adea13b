"""Checks and evaluates a route's `when` setting, which is a JMESPath condition on the body of a webhook.

`check` runs when config.toml is read. `reason_to_ignore` runs for each webhook, in the helper process of `evaluator`.
That process loads this file by its path, so the file must import nothing from channelkit.
"""

from collections.abc import Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

_QUOTING = "text goes in 'single quotes', and numbers, true and null in `backticks`"


def check(expression: str) -> None:
    """Raises `ValueError` if the expression is invalid. That includes mistakes that JMESPath would find only when it
    evaluates the expression.
    """
    try:
        condition = jmespath.compile(expression)
    except (JMESPathError, RecursionError) as error:
        cause = str(error).partition("\n")[0].removesuffix(", for expression:").removesuffix(":")
        raise ValueError(f"not valid JMESPath ({cause}); {_QUOTING}") from None
    _check_node(condition.parsed)


def reason_to_ignore(expression: str, body: object) -> str:
    """Returns why the body does not match the condition, or "" if it does.

    Call it only through `Evaluator`, which limits its time and memory.
    """
    try:
        result = jmespath.search(expression, body)
    except (ValueError, TypeError, ArithmeticError):
        # The error's own text is not used, because it would quote the body.
        return "`when` does not apply to this body: a field is missing or has another type"
    # Python's `not result` would be wrong here, because JMESPath counts 0 as true.
    return "`when` is false for this body" if result is False or result in (None, "", [], {}) else ""


def _check_node(node: Mapping[str, Any]) -> None:
    """Raises `ValueError` if a parsed expression has a misquoted value, an unknown function or a wrong call."""
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "comparator" and children[1]["type"] == "field":
        # `status == "failed"` is valid JMESPath, but it compares with a field named `failed`, which is nearly always
        # null.
        name = children[1]["value"]
        raise ValueError(f"{name} is read as a field's name: {_QUOTING}. For the field, write @.{name}")
    if node["type"] == "function_expression":
        function = Functions.FUNCTION_TABLE.get(node["value"])
        if not function:
            raise ValueError(f"JMESPath has no function {node['value']}()")
        wanted = function["signature"]
        if len(children) < len(wanted) or (len(children) > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"{node['value']}() takes {len(wanted)} argument(s), not {len(children)}")
    for child in children:
        _check_node(child)
