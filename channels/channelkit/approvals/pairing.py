"""Which prompt a hook's call belongs to. The two share no ID, so only their content can show it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from channelkit.approvals.previews import fields_in
from channelkit.masking import MASK
from channelkit.outbound.literal import visible
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow

# A request and its hook are sent together, in either order.
HOOK_WAIT_S = 0.5
COMPARED_CHARACTERS = 1000
PLAN_TOOL = "ExitPlanMode"
QUESTION_TOOL = "AskUserQuestion"
_MAY_BE_MASKED = re.compile(rf"(?<![\w-])(?:[\w-]*+{re.escape(MASK)}[\w-]*|[\w-]{{16,}})")


def fingerprint(tool_name: str, tool_input: Any) -> str:
    # A plan can be edited before it is approved.
    same = [tool_name, None if tool_name == PLAN_TOOL else tool_input]
    return hashlib.sha256(json.dumps(same, sort_keys=True).encode()).hexdigest()


def outline(tool_input: dict[str, Any]) -> str:
    """Each field as text. A long one keeps just enough to be known as long, since the preview has lost its middle."""
    fields = []
    for name, value in tool_input.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        long = len(text) > 2 * COMPARED_CHARACTERS
        fields.append(
            [name, text[: COMPARED_CHARACTERS + 1] + text[-COMPARED_CHARACTERS:] if long else text, text is value]
        )
    return json.dumps(fields)


def certain_pairs(
    calls: Sequence[CallRow], prompts: Sequence[PromptRow], fits: Callable[[PromptRow, CallRow], bool]
) -> dict[CallRow, PromptRow]:
    """Parallel calls that look alike have none."""
    fitting = {call: [prompt for prompt in prompts if fits(prompt, call)] for call in calls}
    rivals = Counter(prompt.token for found in fitting.values() for prompt in found)
    return {call: found[0] for call, found in fitting.items() if len(found) == 1 and rivals[found[0].token] == 1}


def can_be_compared(prompt: PromptRow, call: CallRow) -> bool:
    """Whether `shows` can be trusted to rule the call out.

    It cannot if either side has a mask or an unusual character, since Claude Code and channelkit may have treated those
    differently.
    """
    return "\\u" not in call.strings and MASK not in call.strings and MASK not in prompt.preview


def shows(prompt: PromptRow, call: CallRow) -> bool:
    """The preview is display text: white space folded, the middle of a long field elided, perhaps not JSON."""
    if (prompt.kind, prompt.tool_name) != ("permission", call.tool_name) or not call.strings:
        return False

    def squeezed(text: str) -> str:
        # The client knows more kinds of credential than we do.
        return "".join((_MAY_BE_MASKED.sub(MASK, text) if has_masks else text).split())

    def is_shown(name: str, text: str, is_string: bool) -> bool:
        label = label if (label := squeezed(f'"{name}":')) in shown else ""
        if not label and (name == "description" or not is_string):
            return True
        long, quote = len(text) > 2 * COMPARED_CHARACTERS, '"' * is_string
        pieces = [text[:COMPARED_CHARACTERS], text[-COMPARED_CHARACTERS:]] if long else [text]
        for form in (pieces, [json.dumps(each, ensure_ascii=False)[1:-1] for each in pieces])[: 1 + is_string]:
            start, *end = (squeezed(visible(each)) for each in form)
            if long and label + quote + start in shown and end[0] in shown:
                return True
            if not long and any(label + quote + start + after in shown for after in (quote or ",}")):
                return True
        return False

    has_masks, fields = MASK in prompt.preview, json.loads(call.strings)
    shown, previewed = squeezed(prompt.preview), fields_in(prompt.preview) or {}
    return len(previewed) <= len(fields) and all(is_shown(*each) for each in fields)
