"""Makes a task's copy of its project.

A copy has a `.git` folder, so that Claude can use `git log` and `git diff`. That holds only the history behind the
starting commit, commands cannot write to it, and the hub takes no settings or commits from it.
"""

import asyncio
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from channelkit.api.errors import Misconfigured
from channelkit.copies import dependencies, snapshots
from channelkit.copies.git import Git
from channelkit.copies.repository import Repository
from channelkit.copies.snapshots import Snapshot
from channelkit.ipc.locations import private_folder, short_folder

HISTORY_COMMITS = 50
DEEPEST_SUBMODULE = 5
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True, slots=True)
class Copy:
    """One task's copy, which may not exist yet."""

    repository: Repository
    home: Path
    """The folder that holds the copy, and git's index for it."""

    @property
    def top(self) -> Path:
        return self.home / "files" / self.repository.top.name

    @property
    def temporary(self) -> Path:
        """The folder for its worker's temporary files. The sandbox makes sockets there, so its path must be short."""
        return temporary_folder_of(self.home)

    def folder_for(self, project: Path) -> Path:
        """Returns the copy's counterpart of a project's folder, which may lie below the top of its repository."""
        folder = self.top / project.relative_to(self.repository.top)
        if os.path.realpath(folder) != str(folder) or not folder.is_dir():
            raise Misconfigured(
                "its folder is not in the commit that the task would start from; push that folder first"
            )
        return folder

    async def create(self, commit: str, project: Path, *, with_edits_of: str = "") -> None:
        """Makes the copy afresh at a commit. `with_edits_of` is a later commit, whose changes are left uncommitted."""
        await delete_folder(self.home)
        for folder in (self.home.parent, self.home):
            private_folder(folder)
        self.top.mkdir(parents=True)
        index = self.home / "index"
        await asyncio.gather(self._git(index)("read-tree", "--reset", "-u", commit), self._write_history(commit))
        await _fill_submodules(self.repository, commit, self.top, self.home, DEEPEST_SUBMODULE)
        names = await self.names()
        linked = await asyncio.to_thread(dependencies.link, self.repository.top, self.top, project, names)
        await self._write_exclusions(linked)
        (self.home / "generated").write_bytes(_patterns([*linked, *snapshots.build_folders(names)]))
        (self.home / "made-by-the-check.json").write_text("{}")
        await self._install_history(commit)
        if with_edits_of:
            await self._git(index)("read-tree", "--reset", "-u", with_edits_of)

    @staticmethod
    def is_at(home: Path, commit: str) -> bool:
        """Returns whether the hub has made this commit the `HEAD` of the copy in that folder."""
        return (home / f"at-{commit}").exists()

    async def move_to(self, commit: str) -> None:
        """Makes a commit that has been pushed the copy's `HEAD`, and leaves its files as they are.

        No worker may be running in the copy.
        """
        if not self.is_at(self.home, commit):
            await self._write_history(commit)
            await self._install_history(commit)

    async def names(self) -> list[str]:
        """Returns the names of the files that the copy began with."""
        return await self._git(self.home / "index").names("ls-files", "-z")

    async def submodules(self) -> list[str]:
        entries = await self._git(self.home / "index").names("ls-files", "-z", "--stage")
        return [each.partition("\t")[2] for each in entries if each.startswith(_SUBMODULE_MODE)]

    async def snapshot(self, base: str) -> Snapshot:
        """Stores the copy's files as a git tree, apart from those that git ignores. Raises `Rejected` for too many."""
        with tempfile.TemporaryDirectory(dir=self.home) as scratch:
            git = self._git(Path(shutil.copy2(self.home / "index", scratch)))
            return await snapshots.take(git, base, await self.submodules(), self.home / "generated")

    def note_run_of_the_check(self, before: Snapshot, after: Snapshot) -> list[str]:
        """Records which ignored files the check has made. Returns those that it found there, and had not made."""
        record = self.home / "made-by-the-check.json"
        made = json.loads(record.read_text())
        others = {name for name, changed_at in before.ignored.items() if made.get(name) != changed_at}
        record.write_text(json.dumps({name: at for name, at in after.ignored.items() if name not in others}))
        return sorted(others)

    async def keep_git_from_reading(self, patterns: Sequence[str]) -> None:
        """Makes the copy's own git pass over the files that match. It would fail on one that the sandbox hides."""
        git = self._git(self.top / ".git/index")
        names = await git.names("ls-files", "-z") if patterns else []
        hidden = [name for name in names if any(re.fullmatch(each, f"{self.top}/{name}") for each in patterns)]
        if hidden:
            await git("update-index", "--skip-worktree", "-z", "--stdin", stdin=os.fsencode("\0".join(hidden)))

    async def remove_repositories_above(self, project: Path) -> None:
        """Deletes any `.git` between the project's folder and the top of the copy.

        A command could have made one. Claude Code runs git in that folder outside the sandbox, and would use it.
        """
        folder = self.folder_for(project)
        for each in (folder, *folder.parents):
            if self.top in each.parents:
                await delete_folder(each / ".git")

    def _git(self, index: Path) -> Git:
        """Returns the hub's own repository's git, with the copy's files as its work tree."""
        git = self.repository.git.alone_in(self.top, GIT_WORK_TREE=self.top, GIT_INDEX_FILE=index)
        return git.with_settings([("core.bare", "false"), ("core.excludesFile", str(self.home / "exclude"))])

    async def _write_history(self, commit: str) -> None:
        """Prepares the copy's own `.git`, beside the copy."""
        history = self.home / "history"
        await delete_folder(history)
        git = self.repository.checkout.alone_in(self.home, GIT_DIR=history)
        await git(
            "init", "--quiet", "--bare", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}"
        )
        await git(
            "fetch", "--quiet", "--no-tags", f"--depth={HISTORY_COMMITS}", self.repository.folder.as_uri(), commit
        )
        await git("update-ref", "--no-deref", "HEAD", commit)
        await git("config", "core.bare", "false")
        if self.repository.address:
            await git("config", "remote.origin.url", self.repository.address)

    async def _install_history(self, commit: str) -> None:
        history = self.home / "history"
        await self._git(Path(shutil.copy2(self.home / "index", history)))("read-tree", "--reset", commit)
        (history / "info").mkdir(exist_ok=True)
        shutil.copy(self.home / "exclude", history / "info/exclude")
        await delete_folder(self.top / ".git")
        history.rename(self.top / ".git")
        (self.home / f"at-{commit}").touch()

    async def _write_exclusions(self, linked: Iterable[Path]) -> None:
        """Lists what git ignores besides the project's `.gitignore`: our links, and the user's own exclusions."""
        checkout = self.repository.checkout
        usual = Path(checkout.env.get("XDG_CONFIG_HOME") or f"{checkout.env.get('HOME')}/.config", "git/ignore")
        global_file, local_file = await asyncio.gather(
            checkout.optional("config", "--type=path", "--get", "core.excludesFile"),
            checkout.line("rev-parse", "--git-path", "info/exclude"),
        )
        files = checkout.folder / (global_file or usual), checkout.folder / local_file
        lines = [*(each.read_bytes() for each in files if each.is_file()), *map(str.encode, snapshots.LEFT_BY_TOOLS)]
        (self.home / "exclude").write_bytes(b"\n".join([*lines, _patterns(linked)]))


def temporary_folder_of(home: Path) -> Path:
    return Path(short_folder(), f"{home.parent.name}-{home.name}")


def _patterns(paths: Iterable[PurePath]) -> bytes:
    """Returns the lines of a .gitignore that matches exactly these paths."""
    return os.fsencode("".join("/" + re.sub(r"[\\*?\[]", r"\\\g<0>", str(each)) + "\n" for each in paths))


async def _fill_submodules(repository: Repository, commit: str, top: Path, scratch: Path, depth: int) -> None:
    """Writes the files of each submodule that the checkout has, at the commit that `commit` pins it to.

    The address of a submodule comes from the checkout, since the `.gitmodules` of a failing branch could name any.
    """
    for entry in await repository.git.names("ls-tree", "-r", "-d", "-z", commit) if depth else ():
        fields, _, name = entry.partition("\t")
        mode, _, pinned = fields.split()
        theirs = repository.top / name
        ours = top / name
        has_links = os.path.realpath(theirs) != str(theirs) or os.path.realpath(ours) != str(ours)
        if mode != _SUBMODULE_MODE or has_links or not (theirs / ".git").exists():
            continue
        submodule = await Repository.open(theirs, repository.folder.parent, repository.checkout.env)
        if not await submodule.has(pinned):
            await submodule.fetch()
        if await submodule.has(pinned):
            index = scratch / "submodule-index"
            index.unlink(missing_ok=True)
            git = submodule.git.alone_in(ours, GIT_WORK_TREE=ours, GIT_INDEX_FILE=index)
            await git.with_settings([("core.bare", "false")])("read-tree", "--reset", "-u", pinned)
            await _fill_submodules(submodule, pinned, ours, scratch, depth - 1)


async def delete_folder(folder: Path) -> None:
    """Deletes a folder if it exists, even if a command has made parts of it read-only. Links are not followed."""

    def delete() -> None:
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
        elif folder.exists():
            for parent, folders, _ in os.walk(folder):
                for each in (Path(parent, name) for name in folders):
                    if not each.is_symlink():
                        each.chmod(0o700)
            shutil.rmtree(folder)

    await asyncio.to_thread(delete)
