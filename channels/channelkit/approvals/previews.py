"""Reads the preview of a call that Claude Code sends with each permission request.

A preview is text for display. It usually looks like JSON, but its white space is folded, and the middle of a long
field is cut out.
"""

import contextlib
import json
import re
from typing import Any

from channelkit.masking import masked, masked_value
from channelkit.outbound.literal import visible

# Claude Code cuts the middle out of any field that is longer than this.
LONGEST_WHOLE_FIELD = 3500
DEEPEST_INPUT = 50
# Claude Code writes "⋯ 700 code points elided ⋯" where it cuts, and "(value unserializable)" for a field that it drops.
_CUT_MARK = re.compile(r"⋯|\d[a-z ]{0,20} elided\b|\(value unserializable\)")


def as_stored(preview: str) -> str:
    """Returns the preview with its credentials masked. JSON is masked field by field, so that it matches a hook's
    input.
    """
    fields = fields_in(preview)
    if fields is None:
        return visible(masked(preview))
    shown = masked_value(fields)
    return visible(preview if shown == fields else json.dumps(shown, ensure_ascii=False))


def is_cut(preview: str) -> bool:
    """Returns whether part of the input is missing from the preview. Masking never covers the marks that say so."""
    # Claude Code before 2.1.211 cut the whole preview short, and ended it with an ellipsis.
    return bool(_CUT_MARK.search(preview)) or preview.endswith("…")


def fields_in(preview: str) -> dict[str, Any] | None:
    """Returns the preview's fields, or None unless it reads as a JSON object with nothing lost."""
    with contextlib.suppress(ValueError, RecursionError):
        fields = json.loads(preview, object_pairs_hook=_without_repeats)
        if isinstance(fields, dict) and not is_too_deep(fields):
            return fields
    return None


def is_too_deep(tool_input: Any) -> bool:
    level = [tool_input]
    for _ in range(DEEPEST_INPUT):
        containers = (each for each in level if isinstance(each, dict | list))
        level = [inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)]
    return bool(level)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("a name is repeated")
    return fields
