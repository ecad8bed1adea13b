"""Lays out a tool's input as the details that a person reads on a card. Nothing that takes effect is left out."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from channelkit.api.messages import Detail
from channelkit.approvals import diffs, previews
from channelkit.masking import MASK, masked, masked_value
from channelkit.outbound.literal import one_line, visible

LONGEST_SUBJECT = 300
LONGEST_REPEATED_LABEL = 60
LARGEST_COUNTED_FILE_BYTES = 2**22
EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MAIN_FIELDS = {"Bash": ("command", "bash"), "PowerShell": ("command", "powershell"), "Write": ("content", "text")}


def of_input(tool: str, tool_input: dict[str, Any], description: str, folder: str = "") -> tuple[Detail, ...]:
    """Lays out a whole input, as a hook gave it.

    `description` is on the card already, so it is not repeated. `folder` is the session's, for looking up a relative
    path.
    """
    fields = dict(tool_input)
    edits = []
    if tool == "Edit":
        edits = _take_diff(fields)
    elif tool == "MultiEdit" and isinstance(fields.get("edits"), list) and fields["edits"]:
        edits = list(_of_edits(fields.pop("edits")))
    return (*_of_fields(tool, masked_value(fields), description, folder), *edits)


def of_preview(tool: str, preview: str, description: str, folder: str = "") -> tuple[Detail, ...]:
    """Lays out Claude Code's preview of an input.

    A preview is never drawn as a diff, since its white space is folded, which would make a changed line look unchanged.
    """
    fields = previews.fields_in(preview)
    if fields:
        return tuple(_of_fields(tool, fields, description, folder))
    return (Detail("", preview, "text"),) if preview.strip() else ()


def under_heading(heading: str, details: tuple[Detail, ...] | list[Detail]) -> list[Detail]:
    return [replace(each, label=f"{heading}, {each.label}" if each.label else heading) for each in details]


def subject_of(tool_input: object) -> str:
    """Returns the command or the path that a call is about, masked and in one line."""
    fields = tool_input if isinstance(tool_input, dict) else {}
    return one_line(masked(str(fields.get("command") or fields.get("file_path") or "")), LONGEST_SUBJECT)


def _take_diff(edit: dict[str, Any]) -> list[Detail]:
    """Removes the old and the new text from an edit's fields, and returns them as a diff, if a true one can be
    drawn.
    """
    old = edit.get("old_string")
    new = edit.get("new_string")
    # In an input that was masked before it was stored, a changed credential would look unchanged.
    if not isinstance(old, str) or not isinstance(new, str) or (MASK in old and MASK in new):
        return []
    del edit["old_string"], edit["new_string"]
    if edit.get("replace_all") is False:
        del edit["replace_all"]
    return [Detail("", visible(diffs.unified(old, new)) or "(no change)", "diff")]


def _of_edits(edits: list[Any]) -> Iterator[Detail]:
    for number, edit in enumerate(edits, 1):
        fields = dict(edit) if isinstance(edit, dict) and edit else {"value": edit}
        diff = _take_diff(fields)
        yield from under_heading(f"Edit {number}", [*_of_fields("", masked_value(fields), "", ""), *diff])


def _of_fields(tool: str, fields: dict[str, Any], description: str, folder: str) -> Iterator[Detail]:
    """Yields a detail for each of the fields, which are masked already. The command or the content comes last, with no
    label.
    """
    main_field, syntax = _MAIN_FIELDS.get(tool, ("", ""))
    main = fields.get(main_field) if main_field else None
    has_main = isinstance(main, str) and bool(main.strip())
    for name, value in fields.items():
        is_on_the_card = name == "description" and _shown(value) == description
        if not is_on_the_card and not (has_main and name == main_field):
            yield from _of_field(_label(name), value)
        if tool == "Write" and name == "file_path" and isinstance(value, str):
            yield Detail("Effect", _effect_of_writing(value, folder))
    if has_main:
        yield Detail("", _shown(main), syntax)


def _of_field(label: str, value: Any) -> Iterator[Detail]:
    """Yields the details for one field.

    A list or an object is shown as JSON. But if it holds text of several lines, which JSON would make unreadable, it is
    taken apart.
    """
    # Every part repeats the label, so a very long one would multiply the card's size.
    is_taken_apart = len(label) <= LONGEST_REPEATED_LABEL and _holds_several_lines(value)
    if is_taken_apart and isinstance(value, dict):
        for name, inner in value.items():
            yield from _of_field(f"{label}.{_label(name)}", inner)
    elif is_taken_apart and isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _of_field(f"{label}[{index}]", inner)
    else:
        yield Detail(label, _shown(value))


def _holds_several_lines(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_several_lines, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\n" in value


def _effect_of_writing(name: str, folder: str) -> str:
    """Says whether a Write would create or replace a file, and how large the existing one is."""
    try:
        path = Path(folder, os.path.expanduser(name))
        link = f", through a link to {visible(os.path.realpath(path))}" if path.is_symlink() else ""
        if not path.exists():
            return f"creates a new file{link}"
        if not path.is_file():
            return f"writes to something that is not an ordinary file{link}"
        size = path.stat().st_size
        if size > LARGEST_COUNTED_FILE_BYTES:
            return f"replaces the existing file of {size:,} bytes{link}"
        lines = len(path.read_bytes().splitlines())
    except (OSError, ValueError):
        return "replaces any file at this path, which channelkit cannot look at"
    return f"replaces the existing file of {lines:,} {'line' if lines == 1 else 'lines'} ({size:,} bytes){link}"


def _label(name: str) -> str:
    """Returns a field's name on one line, never cut. Writing out a hidden character makes it up to ten times as
    long.
    """
    return one_line(name, len(name) * 10) or '""'


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.strip():
        return visible(value)
    return visible(json.dumps(value, indent=1, ensure_ascii=False))
