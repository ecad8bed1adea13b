"""The hub's own bare repository for one checkout. Copies are made from it, and commits are made in it and pushed.

Only the address of the remote, the user's name and the settings for signing in are taken from the checkout.
"""

import asyncio
import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from channelkit.api.errors import Misconfigured, Rejected
from channelkit.copies.git import Git, GitFailed, GitSettings
from channelkit.ipc.locations import private_folder
from channelkit.outbound.literal import one_line
from channelkit.sessions.projects import repo_key, repository_of

_FOR_SIGNING_IN = r"^(credential\.|http\.|ssh\.|core\.sshcommand$|core\.askpass$|user\.(name|email)$)"
_NOBODY = ("user.name", "channelkit"), ("user.email", "channelkit@localhost")
_FETCH = "fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"
# Git gives this hook the commit that the server has for the branch, and the server refuses if that then changes.
_PRE_PUSH_HOOK = """#!/bin/sh
while read -r _ _ _ theirs; do
    case $theirs in "$EXPECTED_COMMIT") ;; *[!0]*) echo "fatal: the branch has just moved" >&2; exit 1 ;; esac
done
"""
_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class CommitRefused(Rejected):
    """No task may start from the commit or the branch that an alert names."""


@dataclass(frozen=True, slots=True)
class Branches:
    """The remote's branches at one moment."""

    tips: Mapping[str, str]
    """The commit at the tip of each branch, by the branch's name."""
    default: str
    """The default branch. It is empty if that is not known."""


@dataclass(frozen=True, slots=True)
class Repository:
    """Use `open` to get one."""

    top: Path
    """The top folder of the user's checkout."""
    checkout: Git
    folder: Path
    git: Git
    remote: str
    """The checkout's name for the remote. It is empty if the checkout has none."""
    address: str
    """Where a push goes, without any login."""
    _lock: asyncio.Lock
    _has_two_addresses: bool
    _side: str = "origin"
    """The remote whose branches it reads: "origin" has the address for fetching, and "destination" that for pushing."""

    @classmethod
    async def open(cls, project: Path, repositories: Path, env: Mapping[str, str], repo: str = "") -> "Repository":
        """Returns the repository for a project's folder, and creates it at first use.

        If the checkout has several remotes, the one for `repo` is preferred, and then its branch's own.
        """
        found = repository_of(str(project))
        if not found:
            raise Misconfigured('its folder is not in a git repository, which the modes "investigate" and "fix" need')
        checkout = Git.in_checkout(found.top, env)
        remote = await _choose_remote(checkout, repo)
        settings, fetch_url, push_url = await asyncio.gather(
            _settings_of(checkout), _url_of(checkout, remote), _url_of(checkout, remote, "--push")
        )
        folder = repositories / f"{hashlib.sha256(os.fsencode(found.top / remote)).hexdigest()[:16]}.git"
        urls = ("remote.origin.url", fetch_url), ("remote.destination.url", push_url)
        git = checkout.alone_in(folder, GIT_DIR=folder).with_settings([*_NOBODY, *settings, *urls])
        lock = _locks.setdefault(folder, asyncio.Lock())
        async with lock:
            if not folder.exists():
                await _create(checkout, folder)
        address = without_login(push_url) if remote else ""
        return cls(found.top, checkout, folder, git, remote, address, lock, fetch_url != push_url)

    @property
    def destination(self) -> "Repository":
        """The same, but with the branches at the address that is pushed to, which may be another repository's."""
        return replace(self, _side="destination") if self._has_two_addresses else self

    @property
    def _branches(self) -> str:
        return f"refs/remotes/{self._side}/"

    async def fetch(self) -> Branches:
        """Fetches the remote's branches. With no remote, the checkout's own branches stand for them."""
        async with self._lock:
            # Git leaves its lock files behind if it is killed, and would then refuse every later fetch.
            for left in (*self.folder.glob("*.lock"), *self.folder.glob(f"{self._branches}**/*.lock")):
                left.unlink(missing_ok=True)
            _, head = await asyncio.gather(
                self.git(*_FETCH, self._side, f"+refs/heads/*:{self._branches}*"),
                self.git.optional("ls-remote", "--symref", self._side, "HEAD"),
            )
            default = re.match(r"ref: refs/heads/(\S+)", head)
            (self.folder / f"default-at-{self._side}").write_bytes(os.fsencode(default[1] if default else ""))
            return await self.last_known_branches()

    async def last_known_branches(self) -> Branches:
        listed = await self.git.line("for-each-ref", "--format=%(refname) %(objectname)", self._branches)
        tips = dict(line.removeprefix(self._branches).split(" ") for line in listed.split("\n") if line)
        default = self.folder / f"default-at-{self._side}"
        return Branches(tips, os.fsdecode(default.read_bytes()) if default.exists() else "")

    async def starting_point(self, branches: Branches, sha: str, branch: str) -> tuple[str, str]:
        """Returns the commit that a task starts from, and the branch that it is taken from, if that is known.

        `sha` and `branch` are what an alert names, so they may be anything. Raises `CommitRefused` for either.
        """
        if sha:
            commit = await self._commit_named(sha)
            at_its_tip = [name for name, tip in branches.tips.items() if tip == commit]
            return commit, branch or (at_its_tip[0] if len(at_its_tip) == 1 else "")
        if branch and branch not in branches.tips:
            raise CommitRefused(f"the branch that it names, “{one_line(branch, 100)}”, is not on the project's remote")
        if not branch:
            branch = (await self.checkout.optional("symbolic-ref", "--quiet", "HEAD")).removeprefix("refs/heads/")
            upstream = await self.checkout.optional("config", "--get", f"branch.{branch}.merge")
            if not self.remote:
                await self.git(*_FETCH, "origin", "+HEAD:refs/checkout")
                return await self.git.line("rev-parse", "refs/checkout"), branch
            candidates = branch, upstream.removeprefix("refs/heads/"), branches.default
            branch = next((each for each in candidates if each in branches.tips), "")
        if not branch:
            raise Misconfigured("its remote has neither the checkout's branch nor a default branch; push one first")
        return branches.tips[branch], branch

    async def branches_with(self, commit: str) -> list[str]:
        """Returns the remote's branches that had the commit when they were last fetched."""
        listed = await self.git.optional("for-each-ref", "--format=%(refname)", f"--contains={commit}", self._branches)
        return [each.removeprefix(self._branches) for each in listed.split("\n") if each]

    async def has(self, commit: str) -> bool:
        return bool(await self.git.optional("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}"))

    async def tree_of(self, commit: str) -> str:
        return await self.git.line("rev-parse", f"{commit}^{{tree}}")

    async def commit(self, tree: str, parent: str, message: str) -> str:
        return await self.git.line("commit-tree", tree, "-p", parent, stdin=message.encode(errors="replace"))

    async def keep(self, commit: str, task_id: str) -> None:
        """Keeps a commit from git's garbage collection, until `forget` is called for its task."""
        if not await self.git.optional("rev-parse", "--quiet", "--verify", f"refs/tasks/{task_id}/{commit}"):
            (self.folder / f"refs/tasks/{task_id}/{commit}.lock").unlink(missing_ok=True)
            await self.git("update-ref", f"refs/tasks/{task_id}/{commit}", commit)

    async def forget(self, task_id: str) -> None:
        commands = await self.git("for-each-ref", "--format=delete %(refname)", f"refs/tasks/{task_id}/")
        async with self._lock:
            await self.git("update-ref", "--stdin", stdin=commands)
            await self.git("gc", "--auto", "--quiet")

    async def push(self, commit: str, branch: str, *, onto: str, dry_run: bool = False) -> str:
        """Pushes one commit, and never by force. Returns what the server has said.

        The branch must be at the commit `onto`, or not exist. Otherwise older commits would be published too.
        """
        git = self.git.alone_in(self.folder, EXPECTED_COMMIT=onto)
        git = git.with_settings([("core.hooksPath", str(self.folder / "hooks"))])
        options = ["--dry-run"] if dry_run else []
        _, said = await git.run("push", "--no-follow-tags", *options, "destination", f"{commit}:refs/heads/{branch}")
        return said

    async def _commit_named(self, sha: str) -> str:
        if not re.fullmatch("[0-9a-f]{7,64}", sha):
            raise CommitRefused("its sha attribute is not the hash of a commit")
        commit = await self.git.optional("rev-parse", "--quiet", "--verify", f"{sha}^{{commit}}")
        # A branch or a tag can have a name that looks like a hash.
        if not commit.startswith(sha) or not await self.branches_with(commit):
            raise CommitRefused(
                f"the commit that it names, {sha[:12]}, is on none of the remote's branches. It may be a fork's, "
                "and a task never checks out a fork's code"
            )
        return commit


def without_login(url: str) -> str:
    """Returns a remote's address without the name, password or token that it may have in front of its host."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


async def _choose_remote(checkout: Git, repo: str) -> str:
    remotes = (await checkout.line("remote")).split()
    if len(remotes) < 2:
        return "".join(remotes)
    branch = (await checkout.optional("symbolic-ref", "--quiet", "HEAD")).removeprefix("refs/heads/")
    its_own = await checkout.optional("config", "--get", f"branch.{branch}.remote")
    keys = {name: repo_key(await _url_of(checkout, name)) for name in remotes}
    return min(remotes, key=lambda name: (not repo or keys[name] != repo, name != its_own, name != "origin"))


async def _url_of(checkout: Git, remote: str, *options: str) -> str:
    url = await checkout.line("remote", "get-url", *options, "--", remote) if remote else "."
    is_a_path = ":" not in url.partition("/")[0]
    return os.path.normpath(checkout.folder / url) if is_a_path and not url.startswith("~") else url


async def _settings_of(checkout: Git) -> GitSettings:
    listed = (await checkout.optional("config", "-z", "--get-regexp", _FOR_SIGNING_IN)).split("\0")[:-1]
    return [(key, value if has_one else "true") for key, has_one, value in (each.partition("\n") for each in listed)]


async def _create(checkout: Git, folder: Path) -> None:
    """Creates the bare repository. It starts with the checkout's objects, so that the first fetch is short."""
    unfinished = folder.with_suffix(".new")
    shutil.rmtree(unfinished, ignore_errors=True)
    git = checkout.alone_in(Path(private_folder(folder.parent)))
    facts = await checkout.line("rev-parse", "--show-object-format", "--is-shallow-repository")
    hashes, is_shallow = facts.split()
    is_partial = await checkout.optional("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$")
    try:
        if is_shallow == "false" and not is_partial:
            await git("clone", "--quiet", "--bare", "--template=", "--", checkout.folder, unfinished)
            await git("-C", unfinished, "config", "--remove-section", "remote.origin")
    except GitFailed:  # Git refuses to clone a checkout that belongs to another user, for example.
        shutil.rmtree(unfinished, ignore_errors=True)
    if not unfinished.exists():
        await git("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}", unfinished)
    (unfinished / "hooks").mkdir()
    (unfinished / "hooks/pre-push").write_text(_PRE_PUSH_HOOK)
    (unfinished / "hooks/pre-push").chmod(0o700)
    unfinished.rename(folder)
