"""Holds git, the remote's hooks and a turn's command at chosen places, so that a fault strikes exactly there.

A closed gate is a file that is named after its place and a commit. The first process to reach it adds its own ID to
that name, and waits until the file is deleted. Later ones pass.
"""

import os
import shlex
from pathlib import Path
from typing import Literal

from devtools.chaos.tasks.ledger import SHOWN_SHA, Update
from devtools.chaos.waiting import wait_until
from tests.support.origin import GIT, Origin, git

Place = Literal["copy", "command", "commit", "lookup", "received", "locked", "updated"]
"""The hub fills a copy, a turn runs its command, the hub makes the commit, and it looks for that on the remote before
it pushes. Then the remote has received the push, has locked the branch, and has updated it.
"""

_HOLD = f"""\
hold() {{
    gate="$gates/$1-$(printf %.{SHOWN_SHA}s "$2")"
    [ -e "$gate" ] && mv "$gate" "$gate.$$" 2> /dev/null || return 0
    while [ -e "$gate.$$" ]; do sleep 0.05; done
}}"""
_GIT = f"""\
case "$2 $3 $4" in
    "read-tree --reset -u") hold copy "$5" ;;
    "commit-tree "*" -p") hold commit "$5" ;;
    "for-each-ref "*" --contains="*) hold lookup "${{4#--contains=}}" ;;
esac
exec {shlex.quote(str(GIT))} "$@"
"""
# The lock lasts for as long as any process of the command does.
_COMMAND = """\
exec 9> "$gates/lock-$1"
flock -n 9 || echo "$1" >> "$gates/overlaps"
hold command "$1"
: > "$gates/ran-$1"
"""
_HOOKS = {
    "pre-receive": 'while read -r old new ref; do hold received "$new"; done',
    "reference-transaction": """\
while read -r old new ref; do
    case "$1 $ref" in
        "prepared refs/"*) hold locked "$new" ;;
        "committed refs/"*) echo "$old $new $ref" >> "$gates/updates" ;;
    esac
done""",
    "post-receive": 'while read -r old new ref; do hold updated "$new"; done',
}


class Gates:
    def __init__(self, folder: Path, programs: Path, origin: Origin) -> None:
        """`programs` is the hub's PATH, which gets a `git` that stops at gates."""
        self._folder, self._origin = folder, origin
        folder.mkdir()
        for name in ("updates", "overlaps"):
            (folder / name).touch()
        start = f"PATH={os.defpath}\nexport PATH\ngates={shlex.quote(str(folder))}\n{_HOLD}\n"
        write_program(programs / "git", start + _GIT)
        write_program(folder / "command", start + _COMMAND)
        for name, script in _HOOKS.items():
            origin.hook(name, start + script)

    def command_for(self, commit: str) -> str:
        """Like a command of Claude Code's, it leaves the worker's process group."""
        return shlex.join(["setsid", "--wait", str(self._folder / "command"), commit])

    def has_run_command(self, commit: str) -> bool:
        return (self._folder / f"ran-{commit}").exists()

    def overlaps(self) -> list[str]:
        """The commit of each command that began while an earlier run of it was still going."""
        return (self._folder / "overlaps").read_text().split()

    def logged_updates(self) -> list[list[str]]:
        """The old commit, the new commit and the ref of each."""
        return [line.split() for line in (self._folder / "updates").read_text().splitlines()]

    def updates(self) -> list[Update]:
        """It goes by where each branch really was, since git logs no old commit for some forced updates."""
        tips: dict[str, str] = {}
        found = []
        for old, new, ref in self.logged_updates():
            found.append(Update(ref.removeprefix("refs/heads/"), new, self._is_fast_forward(tips.get(ref, old), new)))
            tips[ref] = new
        return found

    def _is_fast_forward(self, old: str, new: str) -> bool:
        """A commit of zeros means that the branch does not exist."""
        if not new.strip("0"):
            return False
        return not old.strip("0") or not git(self._origin.bare, "rev-list", f"{new}..{old}")

    def close(self, place: Place, commit: str) -> "Gate":
        gate = Gate(self._folder / f"{place}-{commit[:SHOWN_SHA]}")
        gate.path.touch()
        return gate


class Gate:
    def __init__(self, path: Path) -> None:
        self.path = path

    async def catch(self) -> int:
        """Waits until a process is held, and returns its ID."""
        (held,) = await wait_until(f"a process reaches the gate {self.path.name}", self._held)
        return int(held.suffix[1:])

    def open(self) -> None:
        self.path.unlink(missing_ok=True)
        for held in self._held():
            held.unlink()

    def _held(self) -> list[Path]:
        return list(self.path.parent.glob(f"{self.path.name}.*"))


def write_program(path: Path, script: str) -> None:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
