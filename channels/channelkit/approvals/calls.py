"""Tool calls that hooks report as waiting for permission, and which prompt each one belongs to. The two share no ID."""

import asyncio
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from channelkit.approvals.cards import visible
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow
from channelkit.store.table import time_of

COMPARED_CHARACTERS = 1000
# A lone call and a lone prompt that come this close together are one, even if the preview is masked.
TOGETHER_S = 2
PLAN_TOOL = "ExitPlanMode"
QUESTION_TOOL = "AskUserQuestion"

Decision = dict[str, Any] | None


class HeldHook:
    """A `PermissionRequest` hook that the client is waiting on. It ends with this hub."""

    def __init__(self, tool_input: Any) -> None:
        self.tool_input = tool_input
        self.call: int | None = None
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()

    def decide(self, decision: Decision = None) -> bool:
        """None leaves it to the terminal. False if the client is no longer waiting."""
        if self.decision.done():
            return False
        self.decision.set_result(decision)
        return True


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
    rivals = [each for each in calls if each.tool_name == call.tool_name]
    candidates = [prompt for prompt in prompts if (prompt.kind, prompt.tool_name) == ("permission", call.tool_name)]
    if len(rivals) == len(candidates) == 1 and abs(time_of(candidates[0].seq - call.seq)) < TOGETHER_S:
        return candidates[0]
    fitting = [prompt for prompt in candidates if _shows(prompt, call)]
    return fitting[0] if len(fitting) == 1 and sum(_shows(fitting[0], each) for each in rivals) == 1 else None


def _shows(prompt: PromptRow, call: CallRow) -> bool:
    """The preview is display text: white space folded, the middle of a long field elided, perhaps not JSON."""
    shown = _squeezed(prompt.preview)
    for text in json.loads(call.strings or "[]"):
        if len(text) <= 2 * COMPARED_CHARACTERS:
            forms = [[f'"{text}"'], [json.dumps(text, ensure_ascii=False)]]
        else:
            ends = [text[:COMPARED_CHARACTERS], text[-COMPARED_CHARACTERS:]]
            forms = [ends, [json.dumps(end, ensure_ascii=False)[1:-1] for end in ends]]
        if not any(all(_squeezed(visible(piece)) in shown for piece in form) for form in forms):
            return False
    return bool(call.strings)


def _squeezed(text: str) -> str:
    return "".join(text.split())
