"""Keeps Claude's file tools from what a task must never touch, such as another task's files. It runs in the worker.

The sandbox covers only commands. Claude Code's own rules cannot do this job for its file tools, since a rule cannot
deny a folder and still allow one folder within it.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_PATH_FIELDS = {"Read": "file_path", "Edit": "file_path", "Write": "file_path", "NotebookEdit": "notebook_path"}
_SEARCHES = "Glob", "Grep"
_HIDDEN = "This task may not use {}. Work with the files in your own folder."


@dataclass(frozen=True, slots=True, kw_only=True)
class FileLimits:
    """Each field lists real paths. Of `hidden` and an exception to it, the one that is nearer to a file decides."""

    hidden: Sequence[str] = ()
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    readable_by_name: Sequence[str] = ()
    """Folders whose files may be read, but not listed or searched, since other tasks' attachments are there too."""
    read_only: Sequence[str] = ()
    """What may not be changed, although it lies in a writable folder."""

    def denial(self, tool: str, tool_input: Mapping[str, object], folder: str) -> str:
        """Returns why a call is denied, or an empty string if Claude Code's own rules should decide."""
        if tool in _SEARCHES:
            start = _real(folder, tool_input.get("path"))
            # A pattern can lead out of the folder that is searched, as `../*` or `/etc/*` does.
            pattern = str(tool_input.get("pattern")) if tool == "Glob" else ""
            fixed_part, *_ = re.split(r"[^/]*[*?\[{]", pattern)
            path = _real(str(start), fixed_part)
            holds_a_hidden_one = any(Path(each).is_relative_to(path) for each in self.hidden)
            is_denied = self._is_hidden(path, self.readable) or holds_a_hidden_one or ".." in pattern[len(fixed_part) :]
            return _HIDDEN.format(path) if is_denied else ""
        if tool not in _PATH_FIELDS:
            return ""
        path = _real(folder, tool_input.get(_PATH_FIELDS[tool]))
        if self._is_hidden(path, [*self.readable, *self.readable_by_name] if tool == "Read" else self.writable):
            return _HIDDEN.format(path)
        if tool != "Read" and _depth_of_nearest(path, self.read_only):
            return f"{path} is read-only here. Git's own files and submodules cannot be part of this task's change."
        return ""

    def _is_hidden(self, path: Path, exceptions: Sequence[str]) -> bool:
        depth = _depth_of_nearest(path, self.hidden)
        return depth > 0 and depth >= _depth_of_nearest(path, exceptions)


def _real(folder: str, name: object) -> Path:
    return Path(os.path.realpath(os.path.join(folder, os.path.expanduser(str(name or "").strip()))))


def _depth_of_nearest(path: Path, folders: Sequence[str]) -> int:
    """Returns how many parts the longest of the folders that hold the path has, or 0 if none holds it."""
    return max((len(Path(each).parts) for each in folders if path.is_relative_to(each)), default=0)
