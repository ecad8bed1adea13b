"""The review of a task's change, and what Push and Discard do."""

import asyncio
import json
from pathlib import Path

import pytest

from channelkit.copies.copy import Copy
from channelkit.testing import until
from tests.support.credentials import GITHUB_TOKEN
from tests.support.origin import BROKEN, GOOD, every_byte, git, write
from tests.support.steps import settle
from tests.tasks.conftest import CHECK, FIX, PATIENCE_S


def detail(card, label):
    return next(each.text for each in card.prompt.details if label in each.label)


def commit_of(card):
    return json.loads(card.prompt.input_preview)["commit"]


async def pushed(night, card):
    """Presses Push, and checks that exactly the card's commit has reached exactly the card's branch."""
    before = night.origin.tips()
    await night.press(card, "Push")
    await night.told(f"Pushed {commit_of(card)[:7]}")
    assert night.origin.tips() == before | {detail(card, "branch"): commit_of(card)}


async def test_the_card_shows_all_that_push_does_and_the_audit_has_the_commit_and_who(night, rig, chat):
    git(night.place.folder, "config", "user.name", "Ada")
    write(night.place.folder, {"shop.py": "uncommitted"})
    before = every_byte(night.place.folder)
    card = await night.review()
    assert [each.label for each in card.buttons] == ["Push", "Discard"]
    assert card.text.splitlines()[2:7] == [
        "Summary: Add, do not subtract",
        f"✅ Check passed: {CHECK}",
        f"Commit: {commit_of(card)[:12]} (1 file, +1 −1)",
        "Push goes to the branch: feature",
        f"On: {night.origin.url}",
    ]
    assert "-    return a - b\n+    return a + b\n" in card.text
    assert chat.sent[-1] == card and "Add, do not subtract" in chat.texts(kind="reply")[0]
    await pushed(night, card)
    assert night.origin.show("feature", "-s", "--format=%an: %B", "@") == "Ada: Add, do not subtract"
    assert "pushed by user1" in await night.told("Summary:") and not night.prompts()
    [record] = await night.cli_json("audit")
    assert (record["input"]["commit"], record["actor"], record["outcome"]) == (
        commit_of(card),
        "chat:1",
        "pushed by user1",
    )
    assert commit_of(card) in (await rig.cli("audit")).out and every_byte(night.place.folder) == before
    assert "no longer open" in await night.press(card, "Push")


async def test_a_review_outlives_its_worker_the_hub_and_the_life_of_other_prompts(night, rig, chat):
    card = await night.review()
    await night.let_workers_leave()
    await night.restart()
    await rig.clock.advance(3 * 86_400)
    await settle(rig)
    assert chat.texts(kind="prompt") == [card.text]
    await chat.say(f"yes {card.prompt.request_id}")
    await night.told("Pushed")


async def test_only_an_approvers_own_yes_pushes(night, chat):
    card = await night.review()
    tips = night.origin.tips()
    yes = f"yes {card.prompt.request_id}"
    assert "Only an approver" in await night.press(card, "Push", sender="2")
    for refused in (await chat.say(yes, "2"), await chat.say(yes, forwarded=True), await chat.say(yes, edited=True)):
        assert refused.status == "forbidden"
    assert (await chat.say(f"always {card.prompt.request_id}")).status == "stale"
    await settle(night.rig)
    assert night.origin.tips() == tips and night.prompts() == [card]


@pytest.mark.parametrize(
    ("branch", "keys"),
    [("main", {}), ("production", {}), ("release/1.2", {}), ("Deploy-eu", {}), ("mine", {"protected": ["m?ne"]})],
)
async def test_the_default_branch_and_protected_ones_get_a_new_branch(night, branch, keys):
    await night.listed(**keys)
    card = await night.review(branch=branch)
    assert detail(card, "Push creates the branch").startswith("channelkit/t1-")
    await pushed(night, card)


async def test_a_branch_that_moved_before_the_card_gets_a_new_branch(night):
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    night.origin.push("feature", {"later.txt": "x"})
    await night.alert(FIX, meta={"branch": "feature", "sha": sha})
    card = await night.card()
    await pushed(night, card)
    assert night.origin.show(detail(card, "creates"), "-s", "--format=%P", "@") == sha


@pytest.mark.parametrize("change", ["moved", "deleted", "protected", "made the default", "another remote"])
async def test_if_the_destination_has_changed_nothing_is_pushed_and_a_new_card_is_drawn(night, chat, change):
    origin = night.origin
    card = await night.review()
    git(origin.bare, "branch", "kept", "feature")
    if change == "moved":
        origin.push("feature", {"later.txt": "x"})
    elif change == "deleted":
        git(origin.bare, "branch", "-D", "feature")
    elif change == "protected":
        await night.listed(protected=["feat*"])
    elif change == "made the default":
        git(origin.bare, "symbolic-ref", "HEAD", "refs/heads/feature")
    else:
        origin.url = str(origin.bare.rename(origin.bare.with_name("moved.git")))
        git(night.place.folder, "remote", "set-url", "origin", origin.url)
    tips = origin.tips()
    await night.press(card, "Push")
    again = await night.card(other_than=card)
    assert origin.tips() == tips and "pushed nothing" in again.text and commit_of(again) == commit_of(card)
    assert (await chat.say(f"yes {card.prompt.request_id}")).status == "stale"
    await pushed(night, again)


async def test_a_commit_that_was_taken_off_the_remote_is_not_published_again(night, chat):
    card = await night.review()
    git(night.origin.bare, "branch", "-f", "feature", "main")
    await night.press(card, "Push")
    again = await night.card(other_than=card)
    assert [each.label for each in again.buttons] == ["Discard"] and "is not on the remote" in again.text
    assert "cannot be pushed" in (await chat.say(f"yes {again.prompt.request_id}")).detail
    assert len(set(night.origin.tips().values())) == 1


async def test_a_branch_that_the_server_protects_is_told_and_the_change_goes_to_a_new_one(night):
    card = await night.review()
    night.origin.hook("update", '[ "$1" != refs/heads/feature ] || { echo "feature is protected"; exit 1; }')
    await night.press(card, "Push")
    again = await night.card(other_than=card)
    assert "the branch feature is protected (the server says: feature is protected" in again.text
    await pushed(night, again)


async def test_a_remote_that_cannot_be_reached_is_told_and_the_change_is_kept(night):
    card = await night.review()
    away = night.origin.bare.rename(night.origin.bare.with_name("away"))
    await night.press(card, "Push")
    again = await night.card(other_than=card)
    assert "git could not work with" in again.text and detail(again, "goes to") == "feature"
    away.rename(night.origin.bare)
    await pushed(night, again)


@pytest.mark.parametrize("hook", ["pre-receive", "post-receive"])
async def test_a_hub_that_stops_during_a_push_neither_loses_it_nor_pushes_twice(night, rig, chat, hook):
    card = await night.review()
    log = night.go.with_name("log")
    pause = f"[ -e {night.go} ] || {{ touch {night.go}; sleep 600; }}"
    night.origin.hook("post-receive", f"cat >> {log}" + (f"; {pause}" if hook == "post-receive" else ""))
    if hook == "pre-receive":
        night.origin.hook(hook, pause)
    await night.press(card, "Push")
    await until(night.go.exists, PATIENCE_S)
    await night.restart()
    await night.told("Pushed")
    await settle(rig)
    assert night.origin.tips()["feature"] == commit_of(card) and len(log.read_text().splitlines()) == 1
    assert sum(each.startswith("Pushed") for each in chat.texts()) == 1


@pytest.mark.parametrize("words", ["no", "no, use a constant", "yes", "looks good"])
async def test_every_reply_to_the_card_is_feedback_and_leaves_it_open(night, words):
    card = await night.review()
    tips = night.origin.tips()
    await night.let_workers_leave()
    await night.reply_to(card, words)
    assert f"\n{words}\n" in (await night.heard("t1", 2))[1]
    await night.outcomes("answered", "answered")
    assert night.prompts() == [card] and night.origin.tips() == tips


@pytest.mark.parametrize("label", ["Push", "Discard"])
async def test_words_that_come_with_a_press_are_feedback_too(night, label):
    card = await night.review()
    assert "neither pushed nor discarded" in await night.press(card, label, text="use a constant")
    assert "use a constant" in (await night.heard("t1", 2))[1] and night.prompts() == [card]


async def test_a_new_change_replaces_the_card_and_undoing_it_closes_the_card(night):
    card = await night.review()
    await night.reply_to(card, "run: echo more > more.txt\ncheck:")
    newer = await night.card(other_than=card)
    assert "2 files" in newer.text and "Claude has changed the files since" in await night.press(card, "Push")
    await night.reply_to(newer, "run: rm more.txt; sed -i 's/+/-/' shop.py")
    await until(lambda: not night.prompts(), PATIENCE_S)
    assert not list((night.rig.home / "patches").iterdir())


@pytest.mark.parametrize("how", ["the button", "a typed no", "the command"])
async def test_a_discarded_change_does_not_come_back(night, rig, chat, how):
    card = await night.review()
    copy, tips = night.place.copy(), night.origin.tips()
    if how == "the button":
        await night.press(card, "Discard")
    elif how == "a typed no":
        await chat.say(f"no {card.prompt.request_id}")
    else:
        assert (await rig.cli("tasks", "discard", "t1")).code == 0
    await night.states(t1="discarded")
    await until(lambda: not copy.exists() and not night.prompts(), PATIENCE_S)
    await night.reply_to(chat.sent[0], "run: echo x > other.txt")
    assert "shop.py" not in (await night.card()).prompt.details[-1].text and night.origin.tips() == tips


async def test_discard_stops_a_turn_that_is_still_working_on_the_change(night):
    card = await night.review()
    await night.reply_to(card, f"run: echo x > other.txt\n{night.wait}")
    await night.states(t1="running")
    await night.press(card, "Discard")
    await night.outcomes("answered", "stopped")
    await night.workers_gone()
    assert not night.prompts()


async def test_a_push_during_a_later_turn_sends_only_the_cards_commit_and_the_next_builds_on_it(night):
    card = await night.review()
    await night.reply_to(card, f"run: echo more > more.txt\n{night.wait}\ncheck:")
    await until((night.place.copy() / "more.txt").exists, PATIENCE_S)
    await pushed(night, card)
    night.go.touch()
    second = await night.card(other_than=card)
    assert "(1 file, +1 −0)" in second.text and "Check passed" in second.text
    await pushed(night, second)
    assert night.origin.show("feature", "-s", "--format=%P", "@") == commit_of(card)
    await night.workers_gone()
    # The hub now replaces the copy's `.git`, which is missing for a moment.
    copy = night.place.copy()
    await until(lambda: Copy.is_at(copy.parents[1], commit_of(second)), PATIENCE_S)
    assert git(copy, "rev-parse", "HEAD") == commit_of(second)


@pytest.mark.parametrize(
    ("steps", "label", "times_asked"),
    [
        (f"{FIX}\nrun: echo x > late.txt", "Check not run", 1),
        ("run: echo x > late.txt\ncheck:", "Check failed", 0),
        (f"{FIX}\nrun: git init -q nested; touch nested/x\ncheck:", "Check not run", 1),
        (f"check:\n{FIX}", "Check passed", 0),
    ],
)
async def test_the_card_says_plainly_what_the_hub_saw_of_the_check(night, steps, label, times_asked):
    card = await night.review(steps)
    assert detail(card, label) == CHECK and len(night.place.heard("t1", "asked_for_the_check")) == times_asked
    assert ("⚠️ The check" in card.text) == (label != "Check passed")


async def test_a_pass_of_another_command_does_not_count_for_a_new_check(night):
    card = await night.review()
    await night.listed(check="false")
    await night.workers_gone()
    await night.reply_to(card, "run: echo x > x.txt; rm x.txt")
    await night.outcomes("answered", "answered")
    assert "false" not in night.prompts()[0].text


async def test_with_no_check_the_card_says_that_the_change_is_untested(night):
    await night.listed(check=None)
    assert "has no check, so this change is untested" in (await night.review("run: echo x > x.txt")).text


@pytest.mark.parametrize(
    ("command", "callout"),
    [
        (
            "mkdir -p .github/workflows; echo x > .github/workflows/ci.yml",
            "CI workflows, which run with your repository's secrets: .github/workflows/ci.yml",
        ),
        ("echo x > .gitlab-ci.yml", "CI workflows"),
        ("mkdir .claude; echo x > .claude/settings.json", "agents or editors: .claude/settings.json"),
        ("mkdir a; echo x > a/CLAUDE.md", "agents or editors: a/CLAUDE.md"),
        ("echo x > conftest.py", "the check itself: conftest.py"),
        ("echo x >> check.py", "the check itself: check.py"),
        ("rm shop.py", "It deletes: shop.py"),
        (
            f"echo 'token = \"{GITHUB_TOKEN}\"' > settings.py",
            "may add a secret, which is masked here and would be pushed whole: settings.py",
        ),
        ("echo A=1 > .env", "may hold secrets"),
        (r"printf 'rm -rf ~\0' > run.sh", "binary files, which cannot be shown: run.sh"),
        ("ln -s /etc/passwd people", "symbolic links: people"),
        ("echo '* -diff' > .gitattributes; echo hidden > a.py", "+hidden"),
        ("chmod +x shop.py", "new mode 100755"),
        ("printf 'a\\342\\200\\256b' > a.py", "+a<U+202E>b"),
    ],
)
async def test_the_card_calls_out_what_deserves_a_second_look(night, command, callout):
    await night.listed(check="true ./check.py")
    card = await night.review(f"run: {command}\ncheck:\nsay: Uses {GITHUB_TOKEN}")
    assert callout.lower() in card.text.lower() and GITHUB_TOKEN not in repr(night.chat.sent)


async def test_a_long_diff_is_attached_whole_and_the_card_keeps_its_facts(night, chat):
    card = await night.review(f"run: seq 5000 > numbers.txt\n{FIX}")
    attached = chat.files[f"{card.prompt.request_id}-prompt.txt"].decode()
    assert "+1\n" in attached and "+5000\n" in attached and "+    return a + b" in attached
    assert "Check passed" in card.text and "branch: feature" in card.text and "whole diff" in card.text


@pytest.mark.parametrize(
    ("command", "why"),
    [("seq 200000 > numbers.txt", "a review can show at most 500,000"), ("touch $(seq 2001)", "more than 2,000 files")],
)
async def test_a_change_that_is_too_large_to_review_cannot_be_pushed(night, command, why):
    await night.alert(f"run: {command}\ncheck:")
    assert "channelkit resume t1" in await night.told(why)
    assert not night.prompts()


async def test_the_hub_runs_nothing_that_the_copy_configures(night, chat):
    ran = night.go.with_name("ran")
    program = f"touch {ran}"
    settings = (
        "core.fsmonitor",
        "filter.x.clean",
        "diff.external",
        "diff.x.textconv",
        "core.sshCommand",
        "gpg.program",
    )
    configure = "; ".join(f"git config {name} '{program}'" for name in settings)
    each_hook = f"printf '#!/bin/sh\\n{program}' > .git/hooks/$name; chmod +x .git/hooks/$name"
    hooks = f"mkdir .git/hooks; for name in pre-commit pre-push post-index-change; do {each_hook}; done"
    attributes = "echo '* diff=x' > .gitattributes; echo '*.bin filter=x' >> .gitattributes; echo x > a.bin"
    card = await night.review(f"run: {configure}; {hooks}; {attributes}; git init -q sub; cd sub; {configure}\n{FIX}")
    await night.reply_to(card, "/diff")
    await night.told("uncommitted changes")
    await pushed(night, card)
    assert not ran.exists()


async def test_with_no_remote_it_starts_at_head_and_offers_a_patch(night, chat):
    folder = night.place.folder
    git(folder, "remote", "remove", "origin")
    write(folder, {"shop.py": BROKEN})
    git(folder, "commit", "-qam", "Break it")
    await night.alert(FIX, session="api")
    card = await night.card()
    assert [each.label for each in card.buttons] == ["Discard"] and "has no remote" in card.text
    (patch := folder.parent / "fix.patch").write_bytes(chat.files[f"{card.prompt.request_id}-change.patch"])
    assert patch.read_bytes() == await asyncio.to_thread(Path(detail(card, "Patch")).read_bytes)
    git(folder, "am", patch)
    assert (folder / "shop.py").read_text() == GOOD


async def test_a_group_is_told_whose_review_its_task_waits_for_and_of_the_push(night):
    await night.in_topic("a", "/new api")
    await night.in_topic("a", "run: echo x > x.txt\ncheck:", "2")
    card = await night.card()
    await night.told("waiting for approval from user1", "room/a")
    await pushed(night, card)
    await night.told("Pushed", "room/a")


async def test_the_commands_list_and_show_a_task_with_no_hub(night, rig):
    card = await night.review()
    await rig.stop()
    [task] = await night.cli_json("tasks")
    wanted = {
        "id": "t1",
        "project": "api",
        "title": "The build failed",
        "mode": "fix",
        "state": "review",
        "cost_usd": 0.01,
    }
    assert wanted.items() <= task.items() and task["folder"] == str(night.place.copy())
    shown = (await rig.cli("tasks", "show", "t1")).out
    assert commit_of(card) in shown and "+    return a + b" in shown and "passed" in shown
    assert "t1     review" in (await rig.cli("tasks")).out
    assert "there is no task t9" in (await rig.cli("tasks", "show", "t9")).err
    assert "1 change waiting for a review" in (await rig.cli("summary")).out
