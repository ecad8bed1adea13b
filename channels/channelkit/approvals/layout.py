"""A tool's input as the details that a person reads. Nothing that takes effect is left out."""

import contextlib
import json
from typing import Any

from channelkit.api.messages import Detail
from channelkit.approvals import diffs
from channelkit.approvals.literal import one_line, visible
from channelkit.approvals.masking import masked, masked_value

LONGEST_SUBJECT = 300
_MAIN_FIELDS = {"Bash": ("command", "bash"), "PowerShell": ("command", "powershell"), "Write": ("content", "text")}


def of_input(
    tool: str, tool_input: dict[str, Any], description: str, unchanged: str = "(no change)"
) -> tuple[Detail, ...]:
    """`description` is on the card already."""
    rest, main = dict(tool_input), []
    name, syntax = _MAIN_FIELDS.get(tool, ("", ""))
    if tool == "Edit" and all(isinstance(rest.get(each), str) for each in ("old_string", "new_string")):
        main = [Detail("", visible(diffs.unified(rest.pop("old_string"), rest.pop("new_string"))) or unchanged, "diff")]
        if rest.get("replace_all") is False:
            del rest["replace_all"]
    elif name and isinstance(text := rest.get(name), str) and text.strip():
        main = [Detail("", _shown(rest.pop(name)), syntax)]
    if "description" in rest and _shown(rest["description"]) == description:
        del rest["description"]
    return (
        *(Detail(one_line(masked(name), len(name) * 10) or '""', _shown(each)) for name, each in rest.items()),
        *main,
    )


def subject_of(tool_input: object) -> str:
    """The command or the path, in one line."""
    fields = tool_input if isinstance(tool_input, dict) else {}
    return one_line(masked(str(fields.get("command") or fields.get("file_path") or "")), LONGEST_SUBJECT)


def of_preview(tool: str, preview: str, description: str) -> tuple[Detail, ...]:
    if fields := fields_in(preview):
        return of_input(tool, fields, description, "(a change that the preview does not show, as of white space)")
    return (Detail("", preview, "text"),) if preview.strip() else ()


def fields_in(preview: str) -> dict[str, Any] | None:
    """A preview is display text. None unless it reads as JSON with nothing lost."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(preview, object_pairs_hook=_without_repeats), dict):
            return dict(masked_value(fields))
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) != len(pairs):
        raise ValueError("a name is repeated")
    return fields


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.strip():
        return visible(masked(value))
    return visible(json.dumps(masked_value(value), indent=1, ensure_ascii=False))
