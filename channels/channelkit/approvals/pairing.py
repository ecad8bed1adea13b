"""Which prompt a hook's call belongs to. The two share no ID, so only their content can show it."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from channelkit.approvals.literal import visible
from channelkit.approvals.masking import MASK
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow

COMPARED_CHARACTERS = 1000
PLAN_TOOL = "ExitPlanMode"
QUESTION_TOOL = "AskUserQuestion"
_MAY_BE_MASKED = re.compile(rf"(?<![\w-])(?:[\w-]*+{re.escape(MASK)}[\w-]*|[\w-]{{16,}})")


def fingerprint(tool_name: str, tool_input: Any) -> str:
    # A plan can be edited before it is approved.
    same = [tool_name, None if tool_name == PLAN_TOOL else tool_input]
    return hashlib.sha256(json.dumps(same, sort_keys=True).encode()).hexdigest()


def strings_of(value: object) -> Iterator[str]:
    """A long one keeps just enough to be known as long, since the preview has lost its middle."""
    if isinstance(value, str):
        long = len(value) > 2 * COMPARED_CHARACTERS
        yield value[: COMPARED_CHARACTERS + 1] + value[-COMPARED_CHARACTERS:] if long else value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings_of(inner)


def prompt_of(call: CallRow, calls: Sequence[CallRow], prompts: Sequence[PromptRow]) -> PromptRow | None:
    """None where parallel calls make the match uncertain."""
    fitting = [prompt for prompt in prompts if _shows(prompt, call)]
    return fitting[0] if len(fitting) == 1 and sum(_shows(fitting[0], each) for each in calls) == 1 else None


def _shows(prompt: PromptRow, call: CallRow) -> bool:
    """The preview is display text: white space folded, the middle of a long field elided, perhaps not JSON."""
    if (prompt.kind, prompt.tool_name) != ("permission", call.tool_name) or not call.strings:
        return False

    def squeezed(text: str) -> str:
        # The client knows more kinds of credential than we do.
        return "".join((_MAY_BE_MASKED.sub(MASK, text) if has_masks else text).split())

    has_masks = MASK in prompt.preview
    shown = squeezed(prompt.preview)
    for text in json.loads(call.strings):
        if len(text) <= 2 * COMPARED_CHARACTERS:
            forms = [[f'"{text}"'], [json.dumps(text, ensure_ascii=False)]]
        else:
            ends = [text[:COMPARED_CHARACTERS], text[-COMPARED_CHARACTERS:]]
            forms = [ends, [json.dumps(end, ensure_ascii=False)[1:-1] for end in ends]]
        if not any(all(squeezed(visible(piece)) in shown for piece in form) for form in forms):
            return False
    return True
