"""What happens after a push, when the workflow runs again."""

from pathlib import Path

import pytest

from channelkit.testing import until
from tests.support.origin import BROKEN
from tests.support.steps import settle
from tests.tasks.conftest import FIX
from tests.tasks.test_review import commit_of, detail, pushed


async def fixed(night, branch, **route):
    """A run fails on the branch, and its fix is pushed. Returns the card."""
    Path(night.rig.env["HOME"], "steps").write_text(f"run: date +%N >> tries.txt\n{FIX}")
    await night.routes.start(github={"reply_to": "chat:1"} | route)
    await night.ci("failure", branch, night.origin.push(branch, {"shop.py": BROKEN}))
    card = await night.card()
    await pushed(night, card)
    return card


async def incidents(night):
    await settle(night.rig)
    return [each["state"] for each in await night.cli_json("incidents", "--all")]


@pytest.mark.parametrize("only", ["failures", "all"])
async def test_green_on_the_failing_branch_resolves_the_incident_and_starts_no_task(night, only):
    card = await fixed(night, "feature", only=only)
    await night.ci("success", "feature", commit_of(card))
    assert "worked" in await night.told("The fix for “Workflow")
    assert await incidents(night) == ["resolved"] and night.place.states() == {"t1": "passed"}


async def test_green_on_a_new_branch_needs_merging_and_resolves_nothing(night):
    card = await fixed(night, "main")
    await night.ci("success", detail(card, "creates"), commit_of(card), event="pull_request")
    await night.told("passes, and needs merging")
    assert await incidents(night) == ["open"]


@pytest.mark.parametrize(
    "other", [{"workflow_id": 8, "name": "Docs"}, {"conclusion": "cancelled"}, {"head_sha": "b" * 40}]
)
async def test_another_workflow_commit_or_a_cancelled_run_says_nothing_of_the_fix(night, other):
    card = await fixed(night, "main")
    keys = {name: value for name, value in other.items() if name not in ("conclusion", "head_sha")}
    await night.ci(
        other.get("conclusion", "success"), detail(card, "creates"), other.get("head_sha", commit_of(card)), **keys
    )
    await settle(night.rig)
    assert night.place.states()["t1"] == "pushed" and not [each for each in night.chat.texts() if "The fix for" in each]


async def test_another_sender_cannot_say_that_the_fix_worked(night):
    card = await fixed(night, "feature")
    await night.alert("passed", meta={"sha": commit_of(card), "status": "success"})
    await until(lambda: "t2" in night.place.tasks())
    assert night.place.states()["t1"] == "pushed"


@pytest.mark.parametrize("branch", ["feature", "main"])
async def test_red_resumes_the_task_twice_and_each_fix_needs_its_own_tap(night, branch):
    card = await fixed(night, branch)
    destination = detail(card, "branch")
    for turns in (2, 3):
        await night.ci("failure", destination, commit_of(card))
        earlier, card = card, await night.card(other_than=card)
        assert commit_of(earlier)[:7] in night.place.heard("t1")[turns - 1]
        assert night.origin.tips()[destination] == commit_of(earlier) and detail(card, "goes to") == destination
        await pushed(night, card)
    await night.ci("failure", destination, commit_of(card))
    await night.told("will not try again by itself")
    await night.ci("failure", destination, commit_of(card), run_attempt=2)
    assert await incidents(night) == ["open"] and night.place.states() == {"t1": "failed"}
    assert len(night.place.heard("t1")) == 3 and len(set(night.place.heard("t1", "conversation"))) == 1


async def test_a_scripts_alert_is_followed_by_its_sha_and_status(night):
    card = await night.review()
    await pushed(night, card)
    await night.alert("", meta={"sha": commit_of(card), "status": "success"})
    await night.told("worked")
    await night.states(t1="passed")


async def test_a_later_failure_on_a_newer_commit_moves_the_task_there(night):
    Path(night.rig.env["HOME"], "steps").write_text(FIX)
    await night.routes.start(github={"reply_to": "chat:1"})
    await night.ci("failure", "feature", night.origin.push("feature", {"shop.py": BROKEN}))
    card = await night.card()
    newer = night.origin.push("feature", {"later.txt": "x"})
    await night.ci("failure", "feature", newer)
    again = await night.card(other_than=card)
    await until(lambda: night.prompts() == [again])
    await pushed(night, again)
    assert night.origin.show("feature", "-s", "--format=%P", "@") == newer and list(night.place.tasks()) == ["t1"]


@pytest.mark.parametrize(
    ("other", "state"), [({}, "passed"), ({"repo": "acme/docs"}, "pushed"), ({"branch": "x"}, "pushed")]
)
async def test_a_scripts_alert_may_shorten_the_sha_but_must_not_name_another_place(night, other, state):
    card = await night.review()
    await pushed(night, card)
    await night.alert("", meta={"branch": "feature", "sha": commit_of(card)[:7], "status": "success"} | other)
    await settle(night.rig)
    assert night.place.states()["t1"] == state


async def undecided(night):
    """A run fails, and its fix waits for a review. Later turns do only what their events say."""
    steps = Path(night.rig.env["HOME"], "steps")
    steps.write_text(FIX)
    await night.routes.start(github={"reply_to": "chat:1"})
    await night.ci("failure", "feature", night.origin.push("feature", {"shop.py": BROKEN}))
    card = await night.card()
    steps.unlink()
    return card


async def test_an_undecided_change_is_kept_if_the_next_comes_from_a_newer_commit(night, rig):
    card = await undecided(night)
    await night.ci("failure", "feature", night.origin.push("feature", {"later.txt": "x"}))
    await night.outcomes("answered", "answered")
    await night.reply_to(card, "run: echo note > CHANGES\ncheck:")
    await night.card(other_than=card)
    patch = rig.home / f"patches/t1-{commit_of(card)[:12]}.patch"
    assert str(patch) in await night.told("undecided change is kept") and "+    return a + b" in patch.read_text()


async def test_a_discarded_change_does_not_come_back_from_a_copy_that_is_outdated(night, rig):
    card = await undecided(night)
    await night.reply_to(card, f"Why?\n{night.wait}")
    await night.heard("t1", 2)
    await night.ci("failure", "feature", night.origin.push("feature", {"later.txt": "x"}))
    await settle(rig)
    await night.press(card, "Discard")
    await night.outcomes("answered", "stopped", "answered")
    assert not night.prompts() and (night.place.copy() / "later.txt").exists()


async def test_an_alert_that_named_only_a_branch_is_followed_too(night):
    night.origin.push("feature", {"shop.py": BROKEN})
    await night.alert(FIX, meta={"branch": "feature"})
    await pushed(night, card := await night.card())
    await night.alert("", meta={"sha": commit_of(card), "status": "success"})
    await night.states(t1="passed")


@pytest.mark.parametrize(
    ("button", "words", "section"), [("Push", "has been pushed", "fixed"), ("Discard", "was discarded", "answered")]
)
async def test_the_incident_says_how_its_fix_stands_and_only_a_pushed_one_counts(night, button, words, section):
    def incident_card():
        return next(each for each in night.chat.texts() if "Incident i1, from" in each)

    Path(night.rig.env["HOME"], "steps").write_text(FIX)
    await night.routes.start(github={"reply_to": "chat:1"})
    await night.ci("failure", "feature", night.origin.push("feature", {"shop.py": BROKEN}))
    card = await night.card()
    await night.rig.skip_until(lambda: "Incident i1, from" in str(night.chat.texts()))
    await night.rig.skip_until(lambda: "A fix is waiting for review" in incident_card())
    assert "a fix is waiting for review" in (await night.rig.cli("summary")).out
    await (pushed(night, card) if button == "Push" else night.press(card, button))
    await night.rig.skip_until(lambda: words in incident_card())

    await night.ci("success", "feature", commit_of(card) if button == "Push" else "b" * 40)
    assert await incidents(night) == ["resolved"]
    summary = await night.cli_json("summary")
    assert [name for name in ("fixed", "answered", "recovered") if summary[name]] == [section]


async def test_the_incidents_card_says_when_a_fix_on_a_new_branch_has_failed(night):
    card = await fixed(night, "main")
    await night.rig.skip_until(lambda: "A fix has been pushed" in str(night.chat.texts()))
    Path(night.rig.env["HOME"], "steps").write_text("")
    await night.ci("failure", detail(card, "creates"), commit_of(card))
    await night.rig.skip_until(lambda: "The fix that was pushed did not work" in str(night.chat.texts()))
