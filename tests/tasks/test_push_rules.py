"""Which commit a task may start from, and where its change may go. These tests have real git, and no hub."""

import os
from types import SimpleNamespace

import pytest

from channelkit.copies import destinations
from channelkit.copies.git import GitFailed
from channelkit.copies.repository import CommitRefused, Repository
from channelkit.store.tasks import ChangeRow
from channelkit.workers.pushing import with_destination
from tests.support.origin import Origin, git

SHA = "1234567" + "0" * 33


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "checkout")


async def fetched(origin):
    folder = origin.checkout.parent
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    repository = await Repository.open(origin.checkout, folder / "repositories", env)
    return repository, await repository.fetch()


async def test_only_a_hash_of_a_commit_on_one_of_the_remotes_branches_is_a_starting_point(origin):
    older, tip = (origin.push("feature", {"a": each}) for each in "12")
    git(origin.checkout, "commit", "--allow-empty", "-m", "Not pushed")
    git(origin.checkout, "tag", "abcdef12", "origin/main")
    repository, branches = await fetched(origin)
    assert await repository.starting_point(branches, older[:7], "") == (older, "")
    assert await repository.starting_point(branches, tip, "") == (tip, "feature")
    assert await repository.starting_point(branches, tip, "other") == (tip, "other")
    assert await repository.starting_point(branches, "", "feature") == (tip, "feature")
    assert await repository.branches_with(branches.tips["main"]) == ["feature", "main"]
    for sha in (git(origin.checkout, "rev-parse", "HEAD"), "abcdef12", SHA, await repository.tree_of(tip)):
        with pytest.raises(CommitRefused, match=f"{sha[:12]}, is on none of the remote's branches"):
            await repository.starting_point(branches, sha, "main")
    for sha in (tip[:6], f"{tip}~1", "main"):
        with pytest.raises(CommitRefused, match="not the hash"):
            await repository.starting_point(branches, sha, "")


async def test_a_change_goes_to_its_aim_or_to_a_branch_that_does_not_exist_or_nowhere(origin):
    base = origin.push("feature", {"a": "1"})
    origin.push("channelkit/t2-1234567", {"a": "2"})
    repository, branches = await fetched(origin)
    stale = dict.fromkeys(ChangeRow._fields, "stale")

    async def destination(task_id="t1", protected=(), **fields):
        change = ChangeRow(**stale | {"sha": SHA, "base": base, "aim": "feature"} | fields)
        now = await with_destination(change, SimpleNamespace(task_id=task_id), repository, branches, protected)
        assert now.remote == origin.url and bool(now.branch) != bool(now.problem)
        return now.branch or now.problem, now.aim

    assert await destination() == ("feature", "feature")
    assert await destination(protected=["FEAT*"]) == ("channelkit/t1-1234567", "")
    assert await destination(base=branches.tips["main"]) == ("channelkit/t1-1234567", "")
    assert await destination("t2", aim="") == ("the branch channelkit/t2-1234567 exists already", "")
    assert "is not on the remote" in (await destination(base=SHA))[0]


async def test_a_push_sends_one_commit_onto_its_base_and_a_dry_run_sends_nothing(origin):
    base = origin.push("feature", {"a": "1"})
    git(origin.bare, "branch", "rewound", "main")
    repository, branches = await fetched(origin)
    commit = await repository.commit(await repository.tree_of(base), base, "Fix")
    await repository.git("tag", "-am", "Private", "private", commit)
    git(origin.checkout.parent, "config", "-f", repository.folder / "config", "push.followTags", "true")
    git(origin.checkout.parent, "config", "-f", repository.folder / "config", "core.hooksPath", os.devnull)
    await repository.push(commit, "feature", onto=base, dry_run=True)
    with pytest.raises(GitFailed, match="has just moved"):
        await repository.push(commit, "rewound", onto=base)
    assert origin.tips() == branches.tips
    assert "feature" in await repository.push(commit, "feature", onto=base)
    assert origin.tips() == branches.tips | {"feature": commit} and not git(origin.bare, "tag")


def test_a_push_that_lost_a_race_is_not_taken_for_a_branch_that_refuses():
    lost = GitFailed(
        "remote: error: cannot lock ref 'refs/heads/a'\n ! [remote rejected] a -> a (failed to update ref)"
    )
    refused = GitFailed(" ! [remote rejected] a -> a (hook declined)")
    assert not destinations.is_refused_by_the_branch(lost)
    assert destinations.in_plain_words(refused, "the remote", "a") == "the branch a was refused by the server"


@pytest.mark.parametrize(
    ("host", "into", "said", "page"),
    [
        ("bitbucket.org", "", "", "pull-requests/new?source=fix"),
        ("bitbucket.org", "dev", "", "pull-requests/new?source=fix&dest=dev"),
        ("git.example.com", "dev", "remote: https://git.example.com/a/b/pulls/new/fix", "compare/dev...fix"),
        (
            "git.example.com",
            "dev",
            "remote: https://git.example.com/a/b/-/merge_requests/new",
            "-/merge_requests/new?merge_request%5Bsource_branch%5D=fix&merge_request%5Btarget_branch%5D=dev",
        ),
    ],
)
def test_the_link_for_a_pull_request_merges_into_the_failing_branch(host, into, said, page):
    assert destinations.pull_request_link(f"https://{host}/a/b.git", "fix", into, said) == f"https://{host}/a/b/{page}"
