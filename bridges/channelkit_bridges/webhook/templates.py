"""Compiles and renders a route's `template` setting, which is Jinja that runs in a sandbox.

`compile_template` runs when config.toml is read, to check the template. `render` runs for each webhook, in the helper
process of `evaluator`. That process loads this file by its path, so the file must import nothing from channelkit.
"""

from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateSyntaxError, meta, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment

LONGEST_OUTPUT = 100_000
"""Output beyond this many characters is cut off."""
VARIABLES = ("body", "event", "summary")


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, changed so that a dot finds a dict's keys before its methods."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        # In a template, `body.items` and `alert.values` mean the JSON keys of those names.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


# Compiling must evaluate nothing, since it has no limit on time or memory. Jinja would compute `'x' * 10**9` while
# compiling if its optimizer were on, or if `finalize` did not take the context.
_SANDBOX = _Sandbox(
    undefined=ChainableUndefined,
    optimized=False,
    finalize=pass_context(lambda _, value: "" if value is None else value),
)


@lru_cache
def compile_template(source: str) -> Template:
    """Returns the compiled template. Raises `ValueError` for bad syntax, an unknown variable or an include."""
    try:
        tree = _SANDBOX.parse(source)
        tracker = meta.TrackingCodeGenerator(_SANDBOX)
        # `meta.find_undeclared_variables` does the same as these lines, but with the optimizer on.
        tracker.optimizer = None
        tracker.visit(tree)
        template = _SANDBOX.from_string(source)
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
    unknown = tracker.undeclared_identifiers - set(VARIABLES)
    if unknown:
        name = min(unknown)
        raise ValueError(f"there is no variable {name!r}, only {', '.join(VARIABLES)}; did you mean body.{name}?")
    if list(meta.find_referenced_templates(tree)):
        raise ValueError("a template cannot include, import or extend another")
    return template


def render(source: str, body: object, event: str, summary: str) -> str:
    """Returns the template's output for one webhook. Call it only through `Evaluator`, which limits its cost."""
    pieces = []
    length = 0
    for piece in compile_template(source).generate(body=body, event=event, summary=summary):
        pieces.append(piece)
        length += len(piece)
        if length > LONGEST_OUTPUT:
            return f"{''.join(pieces)[:LONGEST_OUTPUT]}…"
    return "".join(pieces).strip()
