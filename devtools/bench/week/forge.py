"""Plays GitHub: it holds the real remote of the project api, runs CI on Claude's pushes, and posts each run's end."""

import itertools
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha1
from pathlib import Path

from devtools.bench.week.bugs import BUGS, CI, FILES, Bug
from devtools.bench.week.times import NEVER
from devtools.bench.week.world import World
from tests.support.origin import Origin, git

RUN_S = 480
OWNERS_NAME = "Ada"


@dataclass(frozen=True, slots=True)
class CiRun:
    at: float
    branch: str
    has_passed: bool
    is_of_a_fix: bool
    """True if its commit is Claude's."""


def succeeds(command: str, folder: Path) -> bool:
    env = {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1", "GIT_CONFIG_NOSYSTEM": "1"}
    return not subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, check=False).returncode


class Forge:
    def __init__(self, world: World) -> None:
        self.runs: list[CiRun] = []
        self._world = world
        self._origin = Origin(world.projects / "api", FILES)
        self._numbers = itertools.count(4001)
        self._pushes = self._origin.bare / "pushes"
        self._pushes.touch()
        self._origin.hook("post-receive", f"cat >> '{self._pushes}'")
        self._known_commits = {self._origin.tips()["main"]}
        self._under_way: list[tuple[float, str, str]] = []
        """When each run of a fix will end, with its branch and its commit."""
        git(self._origin.checkout, "config", "user.name", OWNERS_NAME)
        git(self._origin.checkout, "config", "user.email", "ada@example.com")

    @property
    def due_at(self) -> float:
        return self._under_way[0][0] if self._under_way else NEVER

    async def act(self) -> bool:
        """Starts a run for each commit that no teammate has pushed, and ends the run that is due."""
        for line in self._pushes.read_text().splitlines():
            _, commit, reference = line.split()
            if commit not in self._known_commits:
                self._known_commits.add(commit)
                self._under_way.append((self._world.now() + RUN_S, reference.removeprefix("refs/heads/"), commit))
        if self._world.now() < self.due_at:
            return False
        _, branch, commit = self._under_way.pop(0)
        await self._run_ci(branch, commit, self._origin.show(branch, "-s", "--format=%s", commit), is_of_a_fix=True)
        return True

    async def push_a_bug(self, bug: Bug) -> None:
        source = FILES["shop.py"].replace(bug.cause.old, bug.cause.new)
        await self.push_source(bug.branch, {"shop.py": source}, bug.cause.summary)

    async def push_source(self, branch: str, files: Mapping[str, str], message: str) -> None:
        """A teammate pushes to the project api, and the tests decide how the run ends."""
        await self._run_ci(branch, self._push(branch, files), message, is_of_a_fix=False)

    async def push_other_work(self, project: str, branch: str, *, passes: bool) -> None:
        """A teammate pushes work whose source is no part of the story, so the story says how the run ends."""
        if project == "api":
            commit = self._push(branch, {})
        else:
            commit = sha1(f"{branch} {passes}".encode()).hexdigest()
        await self._report(project, commit, f"Work on {branch}", CiRun(self._world.now(), branch, passes, False))

    def fixes_shipped(self) -> list[str]:
        """Returns the broken branches that now pass CI on the remote, with a commit from the owner's machine on top."""
        tips = self._origin.tips()
        authors = {bug.branch: self._origin.show(bug.branch, "-s", "--format=%an", "@") for bug in BUGS}
        return [each for each, author in authors.items() if author == OWNERS_NAME and self._passes(each, tips[each])]

    def commits_shipped(self) -> int:
        authors = git(self._origin.bare, "log", "--all", "--format=%an")
        return authors.splitlines().count(OWNERS_NAME)

    def _push(self, branch: str, files: Mapping[str, str]) -> str:
        commit = self._origin.push(branch, files)
        self._known_commits.add(commit)
        return commit

    def _passes(self, branch: str, commit: str) -> bool:
        git(self._origin.other, "fetch", "-q", self._origin.url, branch)
        git(self._origin.other, "checkout", "-q", "--detach", commit)
        return succeeds(CI, self._origin.other)

    async def _run_ci(self, branch: str, commit: str, message: str, *, is_of_a_fix: bool) -> None:
        run = CiRun(self._world.now(), branch, self._passes(branch, commit), is_of_a_fix)
        await self._report("api", commit, message, run)

    async def _report(self, project: str, commit: str, message: str, run: CiRun) -> None:
        self.runs.append(run)
        number = next(self._numbers)
        repository = {"full_name": f"acme/{project}", "default_branch": "main", "private": True, "fork": False}
        actor = {"login": "ada" if run.is_of_a_fix else "linus"}
        fields = {
            "id": number,
            "run_number": number - 4000,
            "run_attempt": 1,
            "workflow_id": 7,
            "name": "CI",
            "path": ".github/workflows/ci.yml",
            "event": "push",
            "status": "completed",
            "conclusion": "success" if run.has_passed else "failure",
            "updated_at": self._world.timestamp(),
            "actor": actor,
            "head_branch": run.branch,
            "head_sha": commit,
            "head_commit": {"id": commit, "message": message},
            "head_repository": repository,
            "html_url": f"https://github.example/acme/{project}/actions/runs/{number}",
        }
        body = {"action": "completed", "workflow_run": fields, "repository": repository, "sender": actor}
        await self._world.post("ci", body)
