"""The hub's own repository for a checkout, with real git and no hub: where a task starts, and what a push may do."""

import os
import shutil

import pytest

from channelkit.api.errors import Misconfigured
from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Branches, CommitRefused, Repository, without_login
from tests.support.origin import BROKEN, GIT, Origin, git


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "checkout")


@pytest.fixture
def opened(tmp_path, origin):
    env = {"HOME": str(tmp_path), "PATH": os.path.dirname(GIT), "GIT_CONFIG_NOSYSTEM": "1"}
    return lambda *repo, project=origin.checkout: Repository.open(project, tmp_path / "repositories", env, *repo)


async def start_of(repository, sha="", branch=""):
    return await repository.starting_point(await repository.fetch(), sha, branch)


async def commit_on(repository, parent, message="Fix it"):
    return await repository.commit(await repository.tree_of(parent), parent, message)


def mirror_of(origin, name):
    mirror = origin.bare.parents[1] / name / "api.git"
    git(origin.other, "clone", "-q", "--bare", "--template=", origin.bare, mirror)
    return mirror


async def test_a_fetch_follows_the_remotes_branches_and_is_remembered(origin, opened):
    repository = await opened()
    assert (repository.top, repository.remote, repository.address) == (origin.checkout, "origin", origin.url)
    assert await repository.last_known_branches() == Branches({}, "")
    origin.push("feature/a", {})
    assert await repository.fetch() == Branches(origin.tips(), "main")
    git(origin.bare, "branch", "-D", "feature/a")
    git(origin.bare, "symbolic-ref", "HEAD", "refs/heads/gone")
    origin.push("main", {})
    for left_by_a_killed_git in ("packed-refs.lock", "refs/remotes/origin/main.lock"):
        (repository.folder / left_by_a_killed_git).touch()
    assert await repository.fetch() == await (await opened()).last_known_branches() == Branches(origin.tips(), "")


async def test_a_task_starts_at_what_its_alert_names(origin, opened):
    older, tip = origin.push("feature", {}), origin.push("feature", {"shop.py": BROKEN})
    repository = await opened()
    assert await start_of(repository, tip[:7]) == await start_of(repository, branch="feature") == (tip, "feature")
    assert await start_of(repository, older) == (older, "")
    assert await start_of(repository, older, "feature") == (older, "feature")
    git(origin.bare, "branch", "twin", tip)
    assert await start_of(repository, tip) == (tip, "")
    assert await repository.branches_with(older) == ["feature", "twin"]
    with pytest.raises(CommitRefused, match="“gone”, is not on the project's remote"):
        await start_of(repository, branch="gone")
    with pytest.raises(CommitRefused, match="not the hash of a commit"):
        await start_of(repository, "feature")


async def test_with_nothing_named_it_starts_at_the_remotes_tip_and_never_at_an_unpushed_commit(origin, opened):
    tip = origin.push("feature", {})
    git(origin.checkout, "checkout", "-qb", "mine")
    git(origin.checkout, "commit", "-q", "--allow-empty", "-m", "Not pushed")
    repository = await opened()
    assert await start_of(repository) == (origin.tips()["main"], "main")
    with pytest.raises(CommitRefused, match="on none of the remote's branches"):
        await start_of(repository, git(origin.checkout, "rev-parse", "HEAD"))
    git(origin.checkout, "config", "branch.mine.merge", "refs/heads/feature")
    assert await start_of(repository) == (tip, "feature")
    assert (origin.push("mine", {"a": "1"}), "mine") == await start_of(repository)
    git(origin.checkout, "checkout", "-q", "--detach")
    git(origin.bare, "symbolic-ref", "HEAD", "refs/heads/gone")
    with pytest.raises(Misconfigured, match="push one first"):
        await start_of(repository)


async def test_with_no_remote_it_starts_at_head(origin, opened):
    git(origin.checkout, "remote", "remove", "origin")
    repository = await opened()
    git(origin.checkout, "commit", "-q", "--allow-empty", "-m", "Later")
    assert (repository.remote, repository.address) == ("", "")
    assert await start_of(repository) == (git(origin.checkout, "rev-parse", "HEAD"), "main")


async def test_a_push_sends_one_commit_and_only_onto_the_commit_that_was_expected(origin, opened):
    older, base = origin.push("feature", {}), origin.push("feature", {"shop.py": BROKEN})
    origin.hook("post-receive", "echo Open a pull request")
    repository = await opened()
    await repository.fetch()
    commit = await commit_on(repository, base, "Fix the sum \udcff")
    await repository.push(commit, "feature", onto=base, dry_run=True)
    assert origin.tips()["feature"] == base
    git(origin.bare, "branch", "-f", "feature", older)
    with pytest.raises(GitFailed, match="the branch has just moved"):
        await repository.push(commit, "feature", onto=base)
    git(origin.bare, "branch", "-f", "feature", base)
    assert "Open a pull request" in await repository.push(commit, "feature", onto=base)
    assert origin.show("feature", "-s", "--format=%H %P %an %s", "@") == f"{commit} {base} channelkit Fix the sum ?"
    with pytest.raises(GitFailed):  # It would take force.
        await repository.push(await commit_on(repository, base), "feature", onto=commit)
    assert origin.tips()["feature"] == commit


async def test_a_push_address_of_its_own_has_branches_of_its_own(origin, opened):
    mirror = mirror_of(origin, "mirror")
    git(origin.checkout, "config", "remote.origin.pushurl", "../forge/mirror/api.git")
    origin.push("feature", {})
    repository = await opened()
    assert repository.address == str(mirror)
    assert set((await repository.fetch()).tips) == {"main", "feature"}
    assert set((await repository.destination.fetch()).tips) == {"main"}


async def test_of_several_remotes_the_alerts_comes_first_then_the_branchs_and_then_origin(origin, opened):
    for name in ("fork", "another"):
        git(origin.checkout, "remote", "add", name, mirror_of(origin, name))
    git(origin.checkout, "config", "--unset", "branch.main.remote")
    assert (await opened()).remote == (await opened("unknown/api")).remote == "origin"
    git(origin.checkout, "config", "branch.main.remote", "fork")
    fork, another = await opened(), await opened("another/api")
    assert (fork.remote, another.remote, fork.folder == another.folder) == ("fork", "another", False)
    git(origin.checkout, "remote", "remove", "another")
    assert (await opened("acme/api")).remote == "origin"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ada:p@ss@git.example/acme/api.git?token=x#y", "https://git.example/acme/api.git"),
        ("git@git.example:acme/api.git", "git@git.example:acme/api.git"),
        ("~/forge/api.git", "~/forge/api.git"),
    ],
)
async def test_the_address_is_shown_without_its_login(origin, opened, url, shown):
    git(origin.checkout, "remote", "set-url", "origin", url)
    assert (await opened()).address == without_login(url) == shown


async def test_only_the_users_name_and_the_settings_for_signing_in_come_from_the_checkout(origin, opened):
    with (origin.checkout / ".git/config").open("a") as config:
        config.write("[user]\nname = Ada\n[http]\nsslVerify\n[credential]\nhelper = a\\nb\n[core]\npager = less\n")
    repository = await opened()
    keys = "user.name", "http.sslverify", "credential.helper", "core.pager"
    assert [await repository.git.optional("config", key) for key in keys] == ["Ada", "true", "a\nb", ""]


async def test_a_commit_is_kept_until_its_task_is_forgotten(origin, opened):
    repository = await opened()
    base = (await repository.fetch()).tips["main"]
    commits = {task: await commit_on(repository, base, task) for task in ("t1", "t10")}
    (repository.folder / "refs/tasks/t1").mkdir(parents=True)
    (repository.folder / f"refs/tasks/t1/{commits['t1']}.lock").touch()
    for task, commit in commits.items():
        await repository.keep(commit, task)
    await repository.forget("t1")
    git(repository.folder, "prune", "--expire=now")
    assert [await repository.has(commit) for commit in commits.values()] == [False, True]


@pytest.mark.parametrize("kind", ["whole", "shallow", "partial"])
async def test_it_starts_with_the_checkouts_commits_unless_some_of_those_are_missing(tmp_path, origin, opened, kind):
    first, tip = origin.tips()["main"], origin.push("main", {"shop.py": BROKEN})
    git(origin.bare, "config", "uploadpack.allowFilter", "true")
    shutil.rmtree(origin.checkout)
    options = {"whole": [], "shallow": ["--depth=1"], "partial": ["--filter=blob:none"]}[kind]
    git(tmp_path, "clone", "-q", "--template=", *options, f"file://{origin.bare}", origin.checkout)
    repository = await opened()
    assert await repository.has(tip) == (kind == "whole")
    assert await start_of(repository, first) == (first, "")
    assert await repository.git.line("show", f"{first}:shop.py") != BROKEN


async def test_a_repository_that_a_killed_hub_left_half_made_is_made_afresh(origin, opened):
    folder = (await opened()).folder
    folder.rename(folder.with_suffix(".new"))
    assert await (await opened()).has(origin.tips()["main"])


async def test_a_folder_outside_any_repository_is_refused(tmp_path, opened):
    (tmp_path / "plain").mkdir()
    with pytest.raises(Misconfigured, match="not in a git repository"):
        await opened(project=tmp_path / "plain")
