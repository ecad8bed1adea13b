"""Corners of answering a review, and of a push that does not go as its card said."""

import asyncio

import pytest

from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Repository
from channelkit.store.tasks import ChangeTable
from channelkit.testing import until
from channelkit.workers.pushing import ChangePusher
from tests.support.origin import BROKEN, git
from tests.support.steps import settle
from tests.tasks.conftest import FIX, PATIENCE_S
from tests.tasks.test_review import commit_of, detail


async def test_a_typed_yes_pushes_nothing_before_the_card_has_reached_an_approver(night, rig, chat):
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    chat.failures = [OSError("down")] * 100
    await night.alert(FIX, meta={"branch": "feature", "sha": sha})
    await night.states(t1="review")
    [record] = await night.cli_json("audit")
    for word in ("yes", "always"):
        assert "has reached no approver yet" in (await chat.say(f"{word} {record['request_id']}")).detail
    assert "discarded" in (await chat.say(f"no {record['request_id']} too risky")).detail
    await until(lambda: "I discarded your change: too risky" in [each.content for each in rig.events()], PATIENCE_S)
    assert night.origin.tips()["feature"] == sha


async def test_a_broken_connection_keeps_the_branch_and_a_push_that_arrived_anyway_counts(night, monkeypatch):
    card = await night.review()
    push, tries = Repository.push, []

    async def break_off(*arguments, **options):
        tries.append(await push(*arguments, **options, dry_run=not tries))
        raise GitFailed("fatal: the remote end hung up unexpectedly")

    monkeypatch.setattr(Repository, "push", break_off)
    await night.press(card, "Push")
    again = await night.card(other_than=card)
    assert "hung up" in again.text and detail(again, "branch") == "feature"
    await night.press(again, "Push")
    await night.told(f"Pushed {commit_of(card)[:7]} to feature")
    assert night.origin.tips()["feature"] == commit_of(card) and len(tries) == 2


async def test_nothing_is_pushed_for_a_project_that_is_no_longer_listed(night, rig):
    card = await night.review()
    tips = night.origin.tips()
    rig.configure(hub={"projects": {"api": None}})
    await rig.skip_until(lambda: not rig.status()["projects"])
    await night.press(card, "Push")
    assert "is no longer listed" in (await night.card(other_than=card)).text and night.origin.tips() == tips


async def test_a_commit_on_another_remote_than_the_cards_is_not_taken_for_its_push(night):
    card = await night.review()
    mirror = night.origin.bare.with_name("mirror.git")
    git(night.origin.other, "clone", "-q", "--bare", night.origin.bare, mirror)
    [repository] = (night.rig.home / "repositories").iterdir()
    git(repository, "push", "-q", "--no-verify", mirror, f"{commit_of(card)}:refs/heads/elsewhere")
    git(night.place.folder, "remote", "set-url", "origin", mirror)
    await night.press(card, "Push")
    [outcome] = await until(
        lambda: [each for each in night.chat.texts() if each.startswith("Pushed") or "The last try" in each], PATIENCE_S
    )
    assert "pushed nothing: the project's remote has changed" in outcome


async def test_a_yes_that_was_read_before_its_commit_failed_pushes_nothing(night, monkeypatch):
    await night.review()
    tips = night.origin.tips()
    undecided, carry_out, attempts = ChangeTable.undecided, ChangePusher._carry_out, []

    def as_within_that_commit(table):
        return [each._replace(state="open" if attempts else "pushing") for each in undecided(table)]

    async def count_attempt(pusher, seq):
        await carry_out(pusher, seq)
        attempts.append(seq)

    monkeypatch.setattr(ChangeTable, "undecided", as_within_that_commit)
    monkeypatch.setattr(ChangePusher, "_carry_out", count_attempt)
    await night.chat.say("/tasks")  # Any change makes the hub look for pushes that are due.
    await until(lambda: attempts, PATIENCE_S)
    assert (night.origin.tips(), night.place.states()) == (tips, {"t1": "review"})


async def test_with_several_remotes_a_push_goes_to_the_alerts_own(night):
    fork = night.origin.bare.parents[1] / "ada/api.git"
    git(night.origin.other, "clone", "-q", "--bare", night.origin.bare, fork)
    git(night.place.folder, "remote", "rename", "origin", "upstream")
    git(night.place.folder, "remote", "add", "origin", fork)
    git(night.place.folder, "config", "branch.main.remote", "origin")
    card = await night.review()
    await night.press(card, "Push")
    [outcome] = await until(
        lambda: [each for each in night.chat.texts() if each.startswith("Pushed") or "The last try" in each], PATIENCE_S
    )
    assert (outcome[:6], night.origin.tips()["feature"]) == ("Pushed", commit_of(card))
    assert git(fork, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize("remote", ["refuses", "cannot be reached"])
async def test_a_change_that_is_discarded_after_a_failed_push_is_looked_for_once_and_not_called_pushed(
    night, rig, monkeypatch, remote
):
    look_once_more, looks = ChangePusher._look_once_more, []

    async def count_look(pusher, change):
        await look_once_more(pusher, change)
        looks.append(change)

    monkeypatch.setattr(ChangePusher, "_look_once_more", count_look)
    card = await night.review()
    night.origin.hook("update", "exit 1")
    if remote == "cannot be reached":
        night.origin.bare.rename(night.origin.bare.with_name("away"))
    await night.press(card, "Push")
    await night.press(await night.card(other_than=card), "Discard")
    await until(lambda: looks, PATIENCE_S)
    await night.chat.say("/tasks")
    await settle(rig)
    assert (len(looks), [each for each in night.chat.texts() if "has reached" in each]) == (1, [])


async def test_a_slow_push_is_not_begun_a_second_time(night, rig, monkeypatch):
    push, may_go_on, tries = ChangePusher._push, asyncio.Event(), []

    async def slow_push(pusher, task, change):
        tries.append(change)
        await may_go_on.wait()
        return await push(pusher, task, change)

    monkeypatch.setattr(ChangePusher, "_push", slow_push)
    await night.press(await night.review(), "Push")
    await until(lambda: tries, PATIENCE_S)
    await night.chat.say("/tasks")
    await settle(rig)
    may_go_on.set()
    await night.told("Pushed")
    assert len(tries) == 1


async def test_a_yes_to_a_change_that_cannot_be_pushed_is_refused_and_a_no_is_taken(night, chat):
    git(night.place.folder, "remote", "remove", "origin")
    await night.alert("run: echo '# A comment.' >> shop.py\ncheck:")
    await night.card()
    [record] = await night.cli_json("audit")
    told = (await chat.say(f"yes {record['request_id']}")).detail
    assert (told, night.place.states()) == (
        "This change cannot be pushed: the project has no remote.",
        {"t1": "review"},
    )
    assert "discarded" in (await chat.say(f"no {record['request_id']}")).detail


async def test_after_a_failed_push_nothing_is_pushed_without_a_new_yes(night, rig):
    card = await night.review()
    tips = night.origin.tips()
    night.origin.hook("update", "exit 1")
    await night.press(card, "Push")
    await night.card(other_than=card)
    night.origin.hook("update", "exit 0")
    await night.press(card, "Push")
    await settle(rig)
    assert (night.place.states(), night.origin.tips()) == ({"t1": "review"}, tips)
