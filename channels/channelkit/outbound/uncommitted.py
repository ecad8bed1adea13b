"""Reads a project's uncommitted changes for the chat command `/diff`, leaving out any file that Claude could not send.

A repository's settings can name programs for git to run: filters, diff drivers, hooks and a file monitor. Claude may
have edited those settings, so the hub must not run them. The real repository is therefore only asked where things are.
The comparison is then made from a scratch repository that has no settings.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from channelkit.api.errors import Rejected
from channelkit.outbound.file_rules import FileRules
from channelkit.outbound.secret_files import secret_in, secret_in_file

MOST_FILES = 500
LARGEST_FILE_BYTES = 2**21
MOST_BYTES = 2**23
MOST_SUBMODULES = 100
"""How many submodules are searched for changes, at all depths together."""
GIT_TIMEOUT_S = 30
_HARMLESS_SETTINGS = r"^core\.(excludesfile|autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode)$"
_DIFF = "diff", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all", "--relative"
# With this option, git reads which commit a submodule is at, and does not run in it.
_NAMES_WITH_SUBMODULES = *_DIFF, "--ignore-submodules=dirty", "--name-only", "-z"
_SUBMODULE_MODE = "160000"


@dataclass(slots=True)
class UncommittedChanges:
    """What `/diff` shows, and how much it had to leave out."""

    files: list[tuple[str, str, str]] = field(default_factory=list)
    """For each file, the lines added, the lines removed, and its name. Both counts are `-` for a binary file."""
    patch: str = ""
    refused: list[str] = field(default_factory=list)
    """The names of the files that may hold secrets."""
    too_large: int = 0
    """How many files were left out because they are too large, or too many."""
    not_comparable: int = 0
    """How many were left out because they are only staged, are marked for git to overlook, are stored through a
    filter, or have become a folder or ceased to be one.
    """
    repositories: list[str] = field(default_factory=list)
    """The submodules that have changed or could not be searched, and any new repositories inside the project."""

    @property
    def leaves_something_out(self) -> bool:
        return bool(self.refused or self.too_large or self.not_comparable or self.repositories)


@dataclass(frozen=True, slots=True)
class _Differences:
    """The names that differ between a repository's last commit and its files, apart from edits inside submodules."""

    tracked: dict[str, str]
    """For each tracked file that has changed, the hash of its committed content, which is zeros for a new file."""
    untracked: list[str]
    only_counted: set[str]
    """The files whose change is only staged, or which the user has told git to overlook."""
    repositories: set[str]
    """The new repositories inside this one, and the submodules that are at another commit."""

    def __bool__(self) -> bool:
        return bool(self.tracked or self.untracked or self.only_counted or self.repositories)


@dataclass(frozen=True, slots=True)
class _Git:
    """Runs git in one folder, with a fixed environment. Calling it returns git's output, or raises `Rejected`."""

    program: str
    folder: Path
    env: Mapping[str, str]
    options: tuple[str, ...] = ()

    def __call__(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        command = [self.program, "--no-pager", "--literal-pathspecs", *self.options, *arguments]
        try:
            done = subprocess.run(
                command,
                cwd=self.folder,
                env=self.env,
                input=stdin,
                capture_output=True,
                timeout=GIT_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Rejected(f"git took more than {GIT_TIMEOUT_S} s") from None
        if done.returncode and not may_fail:
            raise Rejected(
                done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")[:300]
            )
        return done.stdout

    def line(self, *arguments: str, may_fail: bool = False) -> str:
        return os.fsdecode(self(*arguments, may_fail=may_fail)).removesuffix("\n")

    def names(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """Runs a command whose output is a list of names that each end with a null byte."""
        return os.fsdecode(self(*arguments, stdin=stdin)).split("\0")[:-1]


def read(rules: FileRules, env: Mapping[str, str]) -> UncommittedChanges:
    """Returns the changes since the last commit, including new files. It blocks, and raises `Rejected` with git's own
    reason.
    """
    with tempfile.TemporaryDirectory(prefix="channelkit-") as scratch:
        git, base = _without_settings(_found(rules.project, env), Path(scratch))
        differences = _differences(git, base)
        untracked = differences.untracked
        changed = dict.fromkeys(untracked, "0") | differences.tracked
        not_comparable = _not_comparable(git, changed)
        changes = UncommittedChanges(
            not_comparable=len(not_comparable) + len(differences.only_counted),
            repositories=sorted(differences.repositories | _edited_submodules(git, env)),
        )
        comparable = {name: changed[name] for name in changed.keys() - not_comparable}
        shown = list(_permitted(git, rules, comparable, changes))
        if not shown:
            return changes
        # New files are added to the scratch index, so that the diff has them. An entry with no times makes git read
        # the file itself, and nothing is written to any object store.
        prefix = git.line("rev-parse", "--show-prefix")
        empty = git.line("hash-object", "--stdin")
        entries = "".join(f"100644 {empty}\t{prefix}{name}\0" for name in set(untracked).intersection(shown))
        git("update-index", "--add", "--replace", "-z", "--index-info", stdin=os.fsencode(entries))
        for line in git.names(*_DIFF, "--numstat", "-z", base, "--", *shown):
            added, removed, name = line.split("\t", 2)
            changes.files.append((added, removed, name))
        if not {name for *_, name in changes.files} <= set(shown):
            raise Rejected("the files changed meanwhile")
        changes.not_comparable += len(shown) - len(changes.files)
        patch = git(*_DIFF, base, "--", *shown)
        secret = secret_in(patch)
        if secret:
            raise Rejected(f"the changes hold {secret}")
        changes.patch = patch.decode(errors="replace")
        return changes


def git_program(project: Path, env: Mapping[str, str]) -> str:
    """Returns the git to run for a project. One that lies inside the project is never used, since Claude could have put
    it there.
    """
    folders = [Path(each) for each in env.get("PATH", "").split(os.pathsep) if os.path.isabs(each)]
    outside = [str(each) for each in folders if not each.resolve().is_relative_to(project.resolve())]
    program = shutil.which("git", path=os.pathsep.join([*outside, os.defpath]))
    if not program:
        raise Rejected("git is not installed")
    return program


def _found(project: Path, env: Mapping[str, str]) -> _Git:
    own = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in env}
    fixed = {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
    return _Git(git_program(project, env), project, own | fixed)


def _without_settings(real: _Git, scratch: Path) -> tuple[_Git, str]:
    """Sets up a scratch repository with the real one's files, index and objects. Returns its git, and the commit to
    compare with.
    """

    def place(name: str) -> Path:
        return real.folder / real.line("rev-parse", "--git-path", name)

    top = real.line("rev-parse", "--show-toplevel")
    hashes = real.line("rev-parse", "--show-object-format")
    if not real.folder.resolve().is_relative_to(Path(top).resolve()):
        raise Rejected("the repository's work tree is somewhere else")
    head = real.line("rev-parse", "--quiet", "--verify", "HEAD", may_fail=True)
    settings = os.fsdecode(real("config", "-z", "--get-regexp", _HARMLESS_SETTINGS, may_fail=True)).split("\0")[:-1]
    env = {**real.env, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(scratch)}
    _Git(real.program, scratch, env)("init", "--bare", "--template=", f"--object-format={hashes}")
    (scratch / "objects/info/alternates").write_bytes(os.fsencode(place("objects")))
    (scratch / "info").mkdir()
    index = place("index")
    for source, target in (
        (index, scratch),
        *((place(f"info/{name}"), scratch / "info") for name in ("exclude", "attributes")),
        *((e, scratch) for e in index.parent.glob("sharedindex.*")),
    ):
        if source.is_file():
            shutil.copy2(source, target)
    options = (word for each in ("core.quotepath\nfalse", *settings) for word in ("-c", each.replace("\n", "=", 1)))
    git = _Git(real.program, real.folder, env | {"GIT_WORK_TREE": top}, tuple(options))
    return git, head or git.line("hash-object", "-t", "tree", "--stdin")


def _differences(git: _Git, base: str) -> _Differences:
    """Compares a scratch repository's files with the commit `base`."""
    listed = git.names(*_DIFF, "--raw", "--no-abbrev", "-z", base)
    tracked = {name: fields.split()[2] for fields, name in zip(listed[::2], listed[1::2], strict=True)}
    others = git.names("ls-files", "-z", "--others", "--exclude-standard")
    untracked = [name for name in others if not name.endswith("/")]  # Git lists another repository as a folder.
    staged = set(git.names(*_DIFF, "--cached", "--name-only", "-z", base))
    with_submodules = {*git.names(*_NAMES_WITH_SUBMODULES, base), *git.names(*_NAMES_WITH_SUBMODULES, "--cached", base)}
    at_another_commit = with_submodules - {*tracked, *staged}
    marks = _marks_to_overlook(git)
    # For a marked file, git would show the staged content, which is not what `_permitted` checks.
    tracked = {name: blob for name, blob in tracked.items() if name not in marks}
    return _Differences(
        tracked,
        untracked,
        only_counted=(staged - {*tracked, *untracked}) | _overlooked_edits(git, marks),
        repositories={name[:-1] for name in others if name.endswith("/")} | at_another_commit,
    )


def _marks_to_overlook(git: _Git) -> dict[str, str]:
    """Returns git's letter for each marked file: `S` for skip-worktree, and a lower-case one for assume-unchanged."""
    return {each[2:]: each[0] for each in git.names("ls-files", "-z", "-v") if each[0] == "S" or each[0].islower()}


def _overlooked_edits(git: _Git, marks: Mapping[str, str]) -> set[str]:
    """Returns the files that have changed although they are marked for git to overlook.

    People mark a file so to keep local settings and passwords out of commits, so such an edit is never shown. The marks
    are therefore cleared only in a further copy of the index.
    """
    marked = []
    for name, mark in marks.items():
        is_outside_a_sparse_checkout = mark in "Ss" and not os.path.lexists(git.folder / name)
        if not is_outside_a_sparse_checkout:
            marked.append(name)
    if not marked:
        return set()
    index = Path(git.env["GIT_DIR"], "index")
    unmarked = replace(git, env={**git.env, "GIT_INDEX_FILE": shutil.copy2(index, f"{index}-unmarked")})
    for option in ("--no-assume-unchanged", "--no-skip-worktree"):
        unmarked("update-index", option, "-z", "--stdin", stdin=os.fsencode("\0".join(marked)))
    return set(unmarked.names(*_NAMES_WITH_SUBMODULES)).intersection(marked)


def _edited_submodules(git: _Git, env: Mapping[str, str]) -> set[str]:
    """Returns the submodules that have changes inside them, at any depth, or that could not be searched.

    Git's own search would run it in each submodule, with the settings there. So each gets a scratch repository too.
    """
    edited = set()
    # Each folder to search is listed with the project's own submodule that holds it.
    pending = [(name, git.folder / name) for name in _submodules(git)]
    for position, (name, folder) in enumerate(pending):
        if position >= MOST_SUBMODULES or not (folder / ".git").exists():
            edited.add(name)
        if name in edited:
            continue
        try:
            with tempfile.TemporaryDirectory(prefix="channelkit-") as scratch:
                inner, base = _without_settings(replace(_found(git.folder, env), folder=folder), Path(scratch))
                if _differences(inner, base):
                    edited.add(name)
                pending += [(name, folder / each) for each in _submodules(inner)]
        except (Rejected, OSError):
            edited.add(name)
    return edited


def _submodules(git: _Git) -> list[str]:
    """Returns the names of the submodules whose folders hold anything."""
    entries = git.names("ls-files", "-z", "--stage")
    names = (each.partition("\t")[2] for each in entries if each.startswith(_SUBMODULE_MODE))
    folders = {name: git.folder / name for name in names}
    return [name for name, each in folders.items() if each.is_dir() and not each.is_symlink() and any(each.iterdir())]


def _not_comparable(git: _Git, names: Collection[str]) -> set[str]:
    """Returns the names that cannot safely be compared.

    A name that is also a folder would select every file in it. A filter may be hiding a secret, as git-crypt does.
    """
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents}
    found = git.names("check-attr", "-z", "--stdin", "filter", stdin=os.fsencode("".join(f"{e}\0" for e in names)))
    filtered = {
        name for name, value in zip(found[::3], found[2::3], strict=True) if value not in ("unspecified", "unset")
    }
    return filtered | folders.intersection(names)


def _permitted(git: _Git, rules: FileRules, blobs: Mapping[str, str], changes: UncommittedChanges) -> Iterator[str]:
    """Yields the files that may be shown, and counts the rest in `changes`.

    `blobs` has the hash of each file's committed content, which is zeros for a new file.
    """
    # Files that were committed before come first, so that a pile of new ones cannot crowd them out.
    names = sorted(blobs, key=lambda name: (not blobs[name].strip("0"), name))[:MOST_FILES]
    room = MOST_BYTES
    changes.too_large = len(blobs) - len(names)
    hashes = "".join(f"{blobs[name]}\n" for name in names).encode()
    committed_sizes = git("cat-file", "--batch-check=%(objectsize)", stdin=hashes).splitlines()
    for name, size in zip(names, committed_sizes, strict=True):
        try:
            path = rules.check(name, may_be_gone=True)
            found = path.stat() if path.is_file() else None
            sizes = int(size) if size.isdigit() else 0, found.st_size if found else 0
            if max(sizes) > LARGEST_FILE_BYTES or sum(sizes) > room:
                changes.too_large += 1
                continue
            room -= sum(sizes)
            contents = git("cat-file", "blob", blobs[name]) if sizes[0] else b"", path.read_bytes() if found else b""
            is_safe = not (found and found.st_nlink > 1) and not any(map(secret_in_file, contents))
        except (Rejected, OSError):
            is_safe = False
        if is_safe:
            yield name
        else:
            changes.refused.append(name)
