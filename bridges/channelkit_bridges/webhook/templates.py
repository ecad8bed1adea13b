"""A route's `template`."""

from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateSyntaxError, meta, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment

LONGEST_OUTPUT = 100_000
VARIABLES = ("body", "event", "summary")


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `body.items` and `alert.values` mean the keys, and not the methods of a dict.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


# With its optimizer, or a `finalize` that needs no context, Jinja works out `'x' * 10**9` while it compiles.
_SANDBOX = _Sandbox(
    undefined=ChainableUndefined,
    optimized=False,
    finalize=pass_context(lambda _, value: "" if value is None else value),
)


@lru_cache
def compiled(source: str) -> Template:
    """Raises `ValueError`."""
    try:
        tree = _SANDBOX.parse(source)
        tracker = meta.TrackingCodeGenerator(_SANDBOX)
        tracker.optimizer = None  # `meta.find_undeclared_variables` would turn it back on.
        tracker.visit(tree)
        template = _SANDBOX.from_string(source)
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
    if unknown := tracker.undeclared_identifiers - set(VARIABLES):
        name = min(unknown)
        raise ValueError(f"there is no variable {name!r}, only {', '.join(VARIABLES)}; did you mean body.{name}?")
    if list(meta.find_referenced_templates(tree)):
        raise ValueError("a template cannot include, import or extend another")
    return template


def render(source: str, body: object, event: str, summary: str) -> str:
    """Only for `pattern_runner`, which limits its time and memory."""
    pieces, length = [], 0
    for piece in compiled(source).generate(body=body, event=event, summary=summary):
        pieces.append(piece)
        if (length := length + len(piece)) > LONGEST_OUTPUT:
            return f"{''.join(pieces)[:LONGEST_OUTPUT]}…"
    return "".join(pieces).strip()
