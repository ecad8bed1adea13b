"""Reads and saves a project's `.claude/settings.local.json`, where `setup` keeps channelkit's hooks and rules.

Claude Code reads that file in the project's subfolders and worktrees too. `claude/local_settings.py` decides what goes
into it.
"""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from channelkit.access.policy import parse
from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured
from channelkit.api.guide import Finding
from channelkit.api.redaction import explain
from channelkit.claude import local_settings
from channelkit.claude.local_settings import Additions, ClaudeSettings
from channelkit.cli import local_state, project_git, registrations
from channelkit.cli.session_settings import our_settings
from channelkit.cli.terminal import warn
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import read_text, replace_text
from channelkit.sessions.projects import repository_of

_EXCLUSION = f"# Added by `channelkit setup`, since the file has this machine's paths.\n/{local_settings.FILE_NAME}\n"


class ProjectSettingsFile:
    """The local settings of the project in `folder`. By default, that is the current project."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or registrations.project_folder()
        self.path = self.folder / local_settings.FILE_NAME

    def read(self) -> ClaudeSettings:
        """Returns the file's content. Raises `Misconfigured` if it could not be saved again with nothing lost."""
        real = self.path.resolve()
        # A dotfile manager may have linked the file. But a repository can hold a link too, which could lead anywhere.
        is_linked = real != self.folder.resolve() / local_settings.FILE_NAME
        if is_linked and (real.name != self.path.name or not real.parent.is_dir()):
            link = self.path if self.path.is_symlink() else self.path.parent
            raise Misconfigured(
                f"{link} is a link to {link.resolve()}, which channelkit will not write; remove the link"
            )
        text = read_text(self.path)
        if not text or not text.strip():
            return {}
        settings, is_plain_json = parse(text, str(self.path))
        if not is_plain_json:
            raise Misconfigured(
                f"{self.path} is not plain JSON. Take out its comments, single quotes and trailing commas, "
                "since saving it would lose them"
            )
        return settings

    def additions(self) -> Additions | None:
        """Returns what has been added to the file for this state folder, or None if nothing has."""
        # A file that channelkit has never touched may hold any mistake. That is for Claude Code to report.
        try:
            if not self.path.is_file() or b'"state_folder"' not in self.path.read_bytes():
                return None
        except OSError:
            return None
        added = local_settings.additions_in(parse(read_text(self.path) or "", str(self.path))[0], self.path)
        return added if added and added.state_folder == _state_folder() else None

    def was_agreed_to(self) -> bool:
        """Returns whether the user has let `setup` add to the file. One that came from git proves nothing."""
        return bool(self.additions()) and project_git.tracks_local_settings(self.folder) is False

    def check_it_can_be_saved(self) -> None:
        """Raises `Misconfigured` if the hooks and rules are not in the file yet, and could not be put there."""
        folder = next(each for each in self.path.resolve().parents if each.exists())
        if not os.access(folder, os.W_OK) and not self.additions():
            raise Misconfigured(
                f"you may not write in {folder}, so channelkit cannot save its hooks and rules there; "
                "change that, or use `channelkit start`, which saves none"
            )

    def with_ours(self, server: str, bridges: Sequence[Bridge], config_file: ConfigFile) -> ClaudeSettings:
        """Returns what the file would hold with today's hooks and rules for this server."""
        ours = our_settings(server, bridges, config_file, str(self.folder))
        return local_settings.with_ours(self.read(), ours, server=server, state_folder=_state_folder(), path=self.path)

    def is_current(self, server: str, bridges: Sequence[Bridge], config_file: ConfigFile) -> bool:
        """Returns whether the file has today's hooks and rules. Claude Code may have added rules after them."""
        return _in_any_order(self.with_ours(server, bridges, config_file)) == _in_any_order(self.read())

    def add_ours(self, server: str, bridges: Sequence[Bridge], config_file: ConfigFile) -> None:
        """Saves today's hooks and rules in the file. The user must have agreed to that."""
        wanted = self.with_ours(server, bridges, config_file)
        if not self.additions() or _in_any_order(wanted) != _in_any_order(self.read()):
            self._save(wanted)
        try:
            self._keep_out_of_git()
        except OSError as error:
            text = f"git could not be told to ignore {self.path} ({explain(error)})"
            warn(Finding("warning", text, "Do not commit that file, since it has this machine's paths"))

    def update_ours(self, server: str, bridges: Sequence[Bridge], config_file: ConfigFile) -> None:
        """Brings the hooks and rules up to date if the user has agreed to them, or warns that it cannot."""
        try:
            if self.was_agreed_to():
                self.add_ours(server, bridges, config_file)
            elif self.additions() and not self.is_current(server, bridges, config_file):
                text = f"channelkit's hooks and rules in {self.path} are out of date"
                warn(Finding("warning", text, "Run `channelkit setup` in this folder"))
        except (Misconfigured, OSError) as error:
            remedy = f"Until you correct that, the hooks and rules in {self.path} may be out of date"
            warn(Finding("warning", explain(error), remedy))

    def remove_ours(self) -> None:
        """Takes out what channelkit has added. If that was all, the file is deleted."""
        settings = local_settings.without_ours(self.read(), self.path)
        if settings or self.path.is_symlink():
            self._save(settings)
        else:
            self.path.unlink()
            with contextlib.suppress(OSError):
                self.path.parent.rmdir()
        # If the user's own settings remain, they should stay out of git too.
        exclude = self._exclude_file()
        if exclude and exclude.exists() and not self.path.exists() and _EXCLUSION.encode() in exclude.read_bytes():
            exclude.write_bytes(exclude.read_bytes().replace(_EXCLUSION.encode(), b""))

    def _save(self, settings: ClaudeSettings) -> None:
        self.path.parent.mkdir(exist_ok=True)
        # Half of a surrogate pair cannot be saved as UTF-8, so it is written as the escape that it was.
        text = json.dumps(settings, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()
        replace_text(self.path, text + "\n")

    def _keep_out_of_git(self) -> None:
        """Has git ignore the file, unless it does already. This changes no file that is committed."""
        exclude = self._exclude_file()
        if not exclude or project_git.ignores_local_settings(self.folder):
            return
        exclude.parent.mkdir(exist_ok=True)
        before = exclude.read_bytes() if exclude.exists() else b""
        if _EXCLUSION.encode() not in before:
            line_break = b"\n" if before and not before.endswith(b"\n") else b""
            exclude.write_bytes(before + line_break + _EXCLUSION.encode())

    def _exclude_file(self) -> Path | None:
        repository = repository_of(str(self.folder))
        return repository.git_folder / "info/exclude" if repository else None


def _state_folder() -> str:
    return os.path.realpath(local_state.home())


def _in_any_order(settings: ClaudeSettings) -> dict[tuple[str, str], object]:
    """Returns the values of every section, in a form that is the same whatever the order of each list is."""
    sections = {name: each for name, each in settings.items() if isinstance(each, dict) and name != local_settings.KEY}
    return {
        (name, key): sorted(json.dumps(each, sort_keys=True) for each in value) if isinstance(value, list) else value
        for name, section in sections.items()
        for key, value in section.items()
    }
