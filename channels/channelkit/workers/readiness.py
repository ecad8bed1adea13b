"""Tests whether a project's tasks could work in copies: the sandbox runs, and git can fetch and push without asking.

The hub runs this for `channelkit doctor`, since a service has another environment than the user's terminal.
"""

from collections.abc import Mapping
from pathlib import Path

from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.copies.destinations import NEW_BRANCH_PREFIX, in_plain_words
from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Repository
from channelkit.sessions.projects import Project
from channelkit.workers import conditions, sandbox


async def findings(project: Project, state: Path, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """Returns the level and the text of each finding. Nothing is pushed."""
    try:
        await sandbox.check_machine(conditions.environment(project.env_file, env, state))
    except (ChannelError, OSError) as error:
        of_the_sandbox = "problem", f"no task can work in a copy of {project.name}: {explain(error)}"
    else:
        of_the_sandbox = "ok", f"the sandbox works for {project.name}"
    try:
        repository = await Repository.open(Path(project.folder), state / "repositories", env)
        of_git = await _try_to_push(project, repository)
    except (ChannelError, OSError) as error:
        of_git = "problem", f"no task can work in a copy of {project.name}: {explain(error)}"
    return [of_the_sandbox, of_git]


async def _try_to_push(project: Project, repository: Repository) -> tuple[str, str]:
    if not repository.remote:
        return "ok", f"{project.name} has no remote, so its changes are offered as patches"
    action = "fetch"
    try:
        commit, _ = await repository.starting_point(await repository.fetch(), "", "")
        if project.settings.mode == "investigate":
            return "ok", f"git can fetch {project.name} from {repository.address}"
        action = "push"
        await repository.push(commit, f"{NEW_BRANCH_PREFIX}doctor", onto=commit, dry_run=True)
    except GitFailed as failure:
        return "problem", f"git cannot {action} {project.name}: {in_plain_words(failure, repository.address)}"
    return "ok", f"git can push {project.name} to {repository.address}"
