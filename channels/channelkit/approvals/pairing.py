"""Works out which prompt a tool call belongs to.

A prompt comes from Claude Code's permission request, which has only a preview of the input. A call comes from a hook,
which has the whole input. The two share no ID, so they are matched by comparing the input with the preview.
"""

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

# A request and its hook are sent together, in either order. This is how long one waits for the other.
HOOK_WAIT_S = 0.5
COMPARED_CHARACTERS = 1000
"""Of a long field, this much of each end is compared."""
PLAN_TOOL = "ExitPlanMode"
QUESTION_TOOL = "AskUserQuestion"
_MAY_BE_MASKED = re.compile(rf"(?<![\w-])(?:[\w-]*+{re.escape(MASK)}[\w-]*|[\w-]{{16,}})")


def fingerprint(tool_name: str, tool_input: Any) -> str:
    """Returns a hash by which the same call is recognised in a later hook."""
    # A plan's input is left out, since the user can edit a plan before approving it.
    same = [tool_name, None if tool_name == PLAN_TOOL else tool_input]
    return hashlib.sha256(json.dumps(same, sort_keys=True).encode()).hexdigest()


def outline(tool_input: dict[str, Any]) -> str:
    """Returns the form of an input that `shows` compares, as JSON: each field's name, its text, and whether it is a
    string.

    Of a long field only the two ends are kept, since the preview has lost its middle too. One extra character marks it
    as long.
    """
    fields = []
    for name, value in tool_input.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        is_string = isinstance(value, str)
        if len(text) > 2 * COMPARED_CHARACTERS:
            text = text[: COMPARED_CHARACTERS + 1] + text[-COMPARED_CHARACTERS:]
        fields.append([name, text, is_string])
    return json.dumps(fields)


def certain_pairs(
    calls: Sequence[CallRow], prompts: Sequence[PromptRow], fits: Callable[[PromptRow, CallRow], bool]
) -> dict[CallRow, PromptRow]:
    """Returns each call that fits exactly one prompt, which no other call fits. Parallel calls that look alike stay
    unpaired.
    """
    fitting = {call: [prompt for prompt in prompts if fits(prompt, call)] for call in calls}
    rivals = Counter(prompt.token for found in fitting.values() for prompt in found)
    return {call: found[0] for call, found in fitting.items() if len(found) == 1 and rivals[found[0].token] == 1}


def can_be_compared(prompt: PromptRow, call: CallRow) -> bool:
    """Returns whether `shows` can be trusted when it says that the call does not fit the prompt.

    It cannot if either has a mask or an unusual character, since Claude Code and channelkit may have treated those
    differently.
    """
    return "\\u" not in call.strings and MASK not in call.strings and MASK not in prompt.preview


def shows(prompt: PromptRow, call: CallRow) -> bool:
    """Returns whether the prompt's preview could be a preview of this call.

    A preview is text for display. Its white space is folded, the middle of a long field is left out, and it may not be
    valid JSON.
    """
    if (prompt.kind, prompt.tool_name) != ("permission", call.tool_name) or not call.strings:
        return False
    has_masks = MASK in prompt.preview

    def squeezed(text: str) -> str:
        # Claude Code masks more kinds of credential than we do. So if it has masked anything, every word that could be
        # a credential is masked on both sides.
        return "".join((_MAY_BE_MASKED.sub(MASK, text) if has_masks else text).split())

    shown = squeezed(prompt.preview)

    def is_shown(name: str, text: str, is_string: bool) -> bool:
        label = squeezed(f'"{name}":')
        if label not in shown:
            label = ""
            # A preview that does not name its fields may leave these out.
            if name == "description" or not is_string:
                return True
        is_long = len(text) > 2 * COMPARED_CHARACTERS
        pieces = [text[:COMPARED_CHARACTERS], text[-COMPARED_CHARACTERS:]] if is_long else [text]
        forms = [pieces]
        if is_string:  # A string may be shown as it is, or escaped as JSON.
            forms.append([json.dumps(each, ensure_ascii=False)[1:-1] for each in pieces])
        opening = f'{label}"' if is_string else label
        closings = ['"'] if is_string else [",", "}"]
        for form in forms:
            start, *end = (squeezed(visible(each)) for each in form)
            if is_long and opening + start in shown and end[0] in shown:
                return True
            if not is_long and any(opening + start + closing in shown for closing in closings):
                return True
        return False

    fields = json.loads(call.strings)
    previewed = fields_in(prompt.preview) or {}
    return len(previewed) <= len(fields) and all(is_shown(*each) for each in fields)
