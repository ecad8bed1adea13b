"""Keeps Claude's file tools from what a task must never touch, such as another task's files. It runs in the worker.

The sandbox covers only commands. Claude Code's own rules cannot do this job for its file tools, since a rule cannot
deny a folder and still allow one folder within it.
"""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from channelkit.workers.hub_link import SERVER

_PATH_FIELDS = {"Read": "file_path", "Edit": "file_path", "Write": "file_path", "NotebookEdit": "notebook_path"}
_SEARCHES = "Glob", "Grep"
_REPLY = f"mcp__{SERVER}__reply"
_QUOTED = re.compile(r"""\\.|'[^']*'|"(\\.|[^"\\])*["]""", re.DOTALL)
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
    covered_by_rules: Sequence[str] = ()
    """The regular expressions for what the user's Read rules cover. Claude Code does not apply those to every call."""

    def denial(self, tool: str, tool_input: Mapping[str, object], folder: str) -> str:
        """Returns why a call is denied, or an empty string if Claude Code's own rules should decide.

        It raises `ValueError` for a name that is no plain path.
        """
        if tool in _SEARCHES:
            return self._denial_of_a_search(tool, tool_input, folder)
        if tool == _REPLY:
            return self._denial_of_a_reply(tool_input.get("files"), folder)
        for path in _readings(folder, tool_input.get(_PATH_FIELDS[tool])) if tool in _PATH_FIELDS else ():
            if self._is_hidden(path, [*self.readable, *self.readable_by_name] if tool == "Read" else self.writable):
                return _HIDDEN.format(path)
            if tool != "Read" and _depth_of_nearest(path, self.read_only):
                return f"{path} is read-only here. Git's own files and submodules cannot be part of this task's change."
        return ""

    def reads_an_attachment(self, tool: str, tool_input: Mapping[str, object], folder: str) -> bool:
        """Returns whether a call reads one attachment. No rule allows that, since it would allow a search too."""
        paths = _readings(folder, tool_input.get("file_path")) if tool == "Read" else []
        return bool(paths) and all(_depth_of_nearest(each, self.readable_by_name) for each in paths)

    def could_reach_a_covered_file(self, tool: str, tool_input: Mapping[str, object]) -> bool:
        """Returns whether a command has a wildcard, while the user has Read rules.

        Claude Code refuses `cat .env` under such a rule, but runs `cat .e*` without asking.
        """
        if tool != "Bash" or not self.covered_by_rules:
            return False
        return bool(re.search(r"[*?\[{]", _QUOTED.sub("", str(tool_input.get("command")))))

    def _denial_of_a_search(self, tool: str, tool_input: Mapping[str, object], folder: str) -> str:
        # A pattern can lead out of the folder that is searched, as `../*` or `/etc/*` does.
        pattern = str(tool_input.get("pattern")) if tool == "Glob" else ""
        fixed_part, *_ = re.split(r"[^/]*[*?\[{]", pattern)
        climbs = ".." in re.split("[/{},]", pattern[len(fixed_part) :])
        for start in _readings(folder, tool_input.get("path")):
            for path in _readings(str(start), fixed_part):
                holds_a_hidden_one = any(Path(each).is_relative_to(path) for each in self.hidden)
                if self._is_hidden(path, self.readable) or holds_a_hidden_one or climbs:
                    return _HIDDEN.format(path)
        return ""

    def _denial_of_a_reply(self, files: object, folder: str) -> str:
        for name in files if isinstance(files, list) else [files] if files else []:
            for path in (Path(folder, str(name)), *_readings(folder, name)):
                if any(re.fullmatch(rule, str(path)) for rule in self.covered_by_rules):
                    return f"The user's own rules for reading files cover {path}, so it cannot be sent."
        return ""

    def _is_hidden(self, path: Path, exceptions: Sequence[str]) -> bool:
        depth = _depth_of_nearest(path, self.hidden)
        return depth > 0 and depth >= _depth_of_nearest(path, exceptions)


def _readings(folder: str, given: object) -> list[Path]:
    """Returns each file that Claude Code might take a name for.

    It composes accents, and may remove `a/..` before it follows links. It also trims some characters from the ends of a
    name, and not the same ones as Python does, so a name with any such end is refused.
    """
    name = str(given or "")
    if name != name.strip() or not (name[:1] + name[-1:]).isprintable():
        raise ValueError(name)
    path = os.path.join(folder, os.path.expanduser(name) if name.partition("/")[0] == "~" else name)
    spellings = path, unicodedata.normalize("NFC", path)
    return list(dict.fromkeys(Path(os.path.realpath(e)) for each in spellings for e in (each, os.path.normpath(each))))


def _depth_of_nearest(path: Path, folders: Sequence[str]) -> int:
    """Returns how many parts the longest of the folders that hold the path has, or 0 if none holds it."""
    return max((len(Path(each).parts) for each in folders if path.is_relative_to(each)), default=0)
