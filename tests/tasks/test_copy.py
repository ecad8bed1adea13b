"""Where a copy starts, what it holds, and when it is deleted."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit.copies import destinations
from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Branches, without_login
from channelkit.testing import until
from channelkit.workers import task_copies
from channelkit.workers.file_limits import FileLimits
from tests.compatibility import version_8
from tests.support.origin import BROKEN, GOOD, every_byte, git, write
from tests.support.steps import settle
from tests.tasks.conftest import FIX, PATIENCE_S
from tests.tasks.test_review import detail, pushed


async def head_of_copy(night, **meta):
    await night.alert("look", meta=meta)
    await night.outcomes("answered")
    return git(night.place.copy(), "rev-parse", "HEAD")


@pytest.mark.parametrize(
    "start", ["a commit", "a short hash", "a branch", "the checkout's branch", "the default branch"]
)
async def test_a_copy_starts_from_what_is_on_the_remote(night, start):
    folder = night.place.folder
    older = night.origin.push("feature", {"a": "1"})
    tip = night.origin.push("feature", {"a": "2"})
    main = night.origin.push("main", {"b": "1"})
    git(folder, "checkout", "-qb", "feature" if start == "the checkout's branch" else "never-pushed")
    git(folder, "commit", "--allow-empty", "-m", "Not pushed")
    before = every_byte(folder)
    meta, wanted = {
        "a commit": ({"sha": older, "branch": "feature"}, older),
        "a short hash": ({"sha": older[:8].upper()}, older),
        "a branch": ({"branch": "feature"}, tip),
        "the checkout's branch": ({}, tip),
        "the default branch": ({}, main),
    }[start]
    assert await head_of_copy(night, **meta) == wanted
    copy = night.place.copy()
    assert (copy / ".git").is_dir() and ".claude" not in copy.parts and every_byte(folder) == before
    assert "Not pushed" not in git(copy, "cat-file", "--batch-all-objects", "--batch-check") + git(copy, "log", "--all")
    assert git(copy, "status", "--short") == ""


@pytest.mark.parametrize(
    "named", ["a fork's commit", "an unpushed commit", "an option", "a branch as a hash", "no such branch"]
)
async def test_what_is_on_none_of_the_remotes_branches_is_never_checked_out(night, named):
    origin, folder = night.origin, night.place.folder
    forks = origin.push("gone", {"evil": "x"})
    git(origin.bare, "update-ref", "refs/pull/1/head", forks)
    git(origin.bare, "branch", "-D", "gone")
    git(folder, "fetch", "origin", "refs/pull/1/head:refs/heads/abcdef12")
    git(folder, "commit", "--allow-empty", "-m", "Not pushed")
    meta = {
        "a fork's commit": {"sha": forks, "branch": "main"},
        "an unpushed commit": {"sha": git(folder, "rev-parse", "HEAD")},
        "an option": {"sha": f"--upload-pack=touch {night.go}"},
        "a branch as a hash": {"sha": "abcdef12"},
        "no such branch": {"branch": f"--upload-pack=touch {night.go}"},
    }[named]
    await night.alert("look", meta=meta)
    await night.outcomes("blocked")
    await night.told("not the hash" if named == "an option" else "remote")
    assert not night.go.exists() and not list(Path(night.rig.env["HOME"]).glob(".local/share/*/*/t1/files"))


@pytest.mark.parametrize("branch", ["--force", "+main", "main:other", "fix/$(touch${IFS}x)", "fix/é"])
async def test_a_branchs_name_and_a_message_reach_git_as_data(night, branch):
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    if branch != "main:other":
        git(night.origin.bare, "update-ref", f"refs/heads/{branch}", sha)
    await night.alert(f"{FIX}\nsay: --amend -F /etc/passwd", meta={"branch": branch, "sha": sha})
    card = await night.card()
    assert (detail(card, "branch") == branch) == (branch != "main:other")
    await pushed(night, card)
    assert (
        night.origin.show(f"refs/heads/{detail(card, 'branch')}", "-s", "--format=%B", "@") == "--amend -F /etc/passwd"
    )


async def test_a_chats_task_follows_the_remote_while_it_has_no_edits_and_pushes_to_a_new_branch(night, chat):
    await chat.say("/use api")
    await chat.say("hello")
    await night.outcomes("answered")
    await night.let_workers_leave()
    night.origin.push("main", {"shop.py": BROKEN})
    await chat.say(FIX)
    assert detail(await night.card(), "creates").startswith("channelkit/")


async def test_a_project_in_a_subfolder_works_there(night):
    night.origin.push("main", {"services/api/shop.py": BROKEN})
    git(night.place.folder, "pull", "-q")
    await night.listed(path=str(night.place.folder / "services/api"))
    await night.alert(FIX)
    card = await night.card()
    assert "b/services/api/shop.py" in card.text and "Check passed" in card.text


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none"])
async def test_a_shallow_or_partial_checkout_works(night, kind):
    night.origin.push("main", {"shop.py": BROKEN})
    git(night.origin.bare, "config", "uploadpack.allowFilter", "true")
    git(night.go.parent, "clone", "-q", kind, night.origin.bare.as_uri(), "thin")
    await night.listed(path=str(night.go.with_name("thin")))
    await night.alert(FIX)
    await pushed(night, await night.card())


async def test_a_link_in_the_failing_commit_does_not_make_the_hub_write_elsewhere(night):
    (elsewhere := night.go.with_name("elsewhere")).mkdir()
    write(night.place.folder, {"node_modules/a/index.js": "", ".venv/pyvenv.cfg": ""})
    files = {"package.json": "{}", "node_modules": elsewhere, ".venv": elsewhere}
    await head_of_copy(night, sha=night.origin.push("feature", files))
    assert not list(elsewhere.iterdir())


@pytest.mark.parametrize("path", ["the checkout", "the state folder"])
async def test_read_paths_cannot_open_what_no_task_may_read(night, rig, path):
    await night.listed(read_paths=[str(night.place.folder if path == "the checkout" else rig.home / "tasks")])
    await night.alert("look")
    await night.told("no task may read")


async def test_a_remote_that_cannot_be_fetched_is_told_and_the_alert_waits(night, rig):
    away = night.origin.bare.rename(night.origin.bare.with_name("away"))
    await night.alert("look")
    await night.told("git could not work with")
    away.rename(night.origin.bare)
    await rig.clock.advance(60)
    await night.outcomes("answered")


@pytest.mark.parametrize("has_a_review", [True, False])
async def test_an_old_copy_is_deleted_and_its_undecided_change_is_kept_as_a_patch(night, rig, chat, has_a_review):
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    await night.alert(FIX if has_a_review else f"{FIX}\n{night.wait}", meta={"sha": sha})
    await night.heard("t1")
    copy = night.place.copy()
    await until(lambda: (copy / "shop.py").exists() and (copy / "shop.py").read_text() == GOOD, PATIENCE_S)
    if not has_a_review:
        await chat.say("/stop")
    await night.outcomes("answered" if has_a_review else "stopped")
    await night.let_workers_leave()
    await rig.clock.advance(15 * 86_400)
    patch = (await night.told("is kept in")).split(" is kept in ")[1].split(". `git am")[0]
    await until(lambda: not (copy.exists() or night.place.config_folder.exists() or night.prompts()), PATIENCE_S)
    git(night.origin.other, "am", patch)
    assert (night.origin.other / "shop.py").read_text() == GOOD
    await night.alert("a later one")
    await night.heard("t2")


async def test_when_disk_is_short_copies_go_and_a_review_can_still_be_pushed_or_revised(night, rig, monkeypatch):
    card = await night.review()
    copy = night.place.copy()
    with monkeypatch.context() as short:
        short.setattr(task_copies, "LEAST_FREE_BYTES", 2**60)
        await rig.clock.advance(10)
        await until(lambda: not copy.exists(), PATIENCE_S)
        assert (await night.reply_to(card, "run: echo x > more.txt")).status == "accepted"
        await night.told("of disk is free")
    await rig.clock.advance(60)
    revised = await night.card(other_than=card)
    assert "2 files" in revised.text
    await pushed(night, revised)


async def test_resume_stops_the_worker_and_the_task_waits_while_the_terminal_is_open(night, rig, chat):
    record = night.go.with_name("claude-run")
    script = f"""#!/bin/sh
        PATH={os.defpath}
        {{ pwd; printf "%s\\n" "$@"; }} > {record}.new; mv {record}.new {record}; exec cat"""
    write(Path(rig.env["PATH"]), {"claude": script})
    Path(rig.env["PATH"], "claude").chmod(0o755)
    await chat.say("/use api")
    await chat.say(night.wait)
    await night.states(t1="running")
    terminal = await rig.spawn("resume", "t1")
    await until(record.exists, PATIENCE_S)
    folder, *arguments = record.read_text().splitlines()
    assert folder == str(night.place.copy()) and not night.place.processes() and "--strict-mcp-config" in arguments
    assert arguments[0] == "--dangerously-load-development-channels"
    conversation = arguments[arguments.index("--resume") + 1]
    assert list(rig.home.parents[1].glob(f"projects/*/{conversation}.jsonl"))
    assert "already open" in (await rig.cli("resume", "t1")).err
    await chat.say("hello")
    await night.told("the task t1 is open at a terminal")
    terminal.stdin.close()
    await night.outcomes("stopped", "answered")


async def test_the_conversation_of_the_last_release_is_a_task_that_can_be_resumed(night, rig):
    await rig.stop()
    for each in rig.home.glob("channelkit.db*"):
        each.unlink()
    version_8.write(rig.home / "channelkit.db")
    saved = {"day": "2999-01-01", "spent_usd": 1.5, "conversation": "c1", "model": "haiku"}
    with closing(sqlite3.connect(rig.home / "channelkit.db")) as db, db:
        db.execute("INSERT INTO notes VALUES ('', 'worker api', ?)", [json.dumps(saved)])
    write(rig.home, {"workers/api/projects/p/c1.jsonl": "the old words"})
    write(Path(rig.env["PATH"]), {"claude": '#!/bin/sh\necho "$PWD" "$@"'})
    Path(rig.env["PATH"], "claude").chmod(0o755)
    await rig.start("chat")
    await settle(rig)
    assert rig.status()["projects"][0]["spent_usd"] == 1.5 and night.place.states()["t1"] == "idle"
    resumed = await rig.cli("resume", "t1")
    assert resumed.out.startswith(str(night.place.folder)) and "--resume" in resumed.out, resumed.err
    assert [each.read_text() for each in rig.home.parents[1].glob("projects/p/*.jsonl")] == ["the old words"]


async def test_doctor_has_the_hub_try_a_push_that_changes_nothing(night, rig):
    write(site := night.go.with_name("site"), {"claude_agent_sdk.py": ""})
    rig.env["PYTHONPATH"] = str(site)
    tips = night.origin.tips()
    assert f"git can push api to {night.origin.url}" in (await rig.cli("doctor")).out and night.origin.tips() == tips
    assert "tasks need none" in (await rig.cli("doctor")).out
    night.origin.bare.rename(night.origin.bare.with_name("away"))
    assert "git cannot fetch api" in (await rig.cli("doctor")).out
    await rig.stop()
    alone = (await rig.cli("doctor")).out
    assert "apt install bubblewrap socat" in alone and "checked with this terminal's environment" in alone


async def test_uninstall_with_purge_deletes_tasks_and_their_copies(night, rig):
    await night.review()
    copy = night.place.copy()
    await rig.stop()
    await rig.cli("uninstall", "--purge")
    assert not copy.exists() and not (rig.home / "tasks").exists() and not (rig.home / "repositories").exists()


@pytest.mark.parametrize(
    ("address", "into", "said", "link"),
    [
        ("git@github.com:acme/api.git", "", "", "https://github.com/acme/api/compare/channelkit/t1"),
        ("https://github.com/acme/api", "fix#1", "", "https://github.com/acme/api/compare/fix%231...channelkit/t1"),
        ("ssh://git@code.example:2222/acme/api.git", "", "", "https://code.example/acme/api/compare/channelkit/t1"),
        (
            "work:acme/api",
            "",
            "remote:   https://github.com/acme/api/pull/new/x  \n",
            "https://github.com/acme/api/pull/new/x",
        ),
        (
            "git@gitlab.com:a/b/c.git",
            "",
            "",
            "https://gitlab.com/a/b/c/-/merge_requests/new?merge_request%5Bsource_branch%5D=channelkit/t1",
        ),
        ("/srv/git/api.git", "", "", ""),
        ("file:///srv/git/api.git", "", "", ""),
    ],
)
def test_the_link_for_a_pull_request(address, into, said, link):
    assert destinations.pull_request_link(address, "channelkit/t1", into, said) == link


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("fatal: could not read Username for 'https://x': terminal prompts disabled", "has no credentials"),
        ("git@x: Permission denied (publickey).\nfatal: Could not read from remote repository.", "has no credentials"),
        ("remote: Permission to acme/api.git denied to ada.\nfatal: unable to access: error: 403", "do not allow that"),
        (
            "remote: error: GH006: Protected branch update failed\n ! [remote rejected] a -> b",
            "is protected (the server says: GH006",
        ),
        ("fatal: unable to access 'https://ada:hunter2secret@x/': Could not resolve host: x", "Could not resolve host"),
    ],
)
def test_a_failure_of_git_is_put_in_plain_words(said, words):
    told = destinations.in_plain_words(
        GitFailed(said), without_login("https://ada:hunter2secret@x/api?token=hunter2secret")
    )
    assert words in told and "hunter2secret" not in told


NAMES = st.sampled_from(["", "main", "feature", "prod", "release/1", "channelkit/t1-a"])


@settings(derandomize=True, database=None)
@given(st.dictionaries(NAMES.filter(bool), st.sampled_from("ab")), NAMES, NAMES)
def test_an_existing_branch_is_chosen_only_if_it_is_the_aim_is_at_the_base_and_is_not_off_limits(tips, default, aim):
    chosen = destinations.branch_for(
        Branches(tips, default), aim=aim, base="a", protected=["prod", "release*"], new_name="new"
    )
    may_go_there = tips.get(aim) == "a" and default and aim not in (default, "prod", "release/1")
    assert chosen == (aim if may_go_there else "channelkit/new")


@pytest.mark.parametrize(
    ("tool", "fields", "is_denied"),
    [
        ("Read", {"file_path": "a.py"}, False),
        ("Read", {"file_path": "../t2/a.py"}, True),
        ("Read", {"file_path": "/state/inbox/1-photo.png"}, False),
        ("Glob", {"pattern": "*", "path": "/state/inbox"}, True),
        ("Glob", {"pattern": "../*/a.py"}, True),
        ("Glob", {"pattern": "*/../../t2/*"}, True),
        ("Glob", {"pattern": "src/**/*.py"}, False),
        ("Grep", {"pattern": "../x"}, False),
        ("Grep", {"pattern": "x", "path": "/"}, True),
        ("Write", {"file_path": "/state/inbox/x"}, True),
        ("Edit", {"file_path": ".git/config"}, True),
        ("NotebookEdit", {"notebook_path": "/copies/t2/a.ipynb"}, True),
    ],
)
def test_the_limits_on_file_tools(tool, fields, is_denied):
    own = ["/copies/t1"]
    limits = FileLimits(
        hidden=["/copies", "/state"],
        readable=own,
        writable=own,
        readable_by_name=["/state/inbox"],
        read_only=["/copies/t1/.git"],
    )
    assert bool(limits.denial(tool, fields, "/copies/t1")) == is_denied


async def test_an_alert_gets_the_mode_that_was_saved_just_before_it(night):
    night.place.list(mode="investigate")
    await night.alert("say: Looked.")
    await night.outcomes("answered")
    assert night.place.tasks()["t1"]["mode"] == "investigate"


async def test_a_repository_that_a_command_made_in_the_projects_folder_is_gone_before_the_next_worker(night):
    night.origin.push("main", {"svc/a.txt": "a"})
    (night.place.folder / "svc").mkdir()
    await night.listed(path=str(night.place.folder / "svc"), check=None)
    card = await night.review("run: git init -q .; echo b > a.txt")
    await night.let_workers_leave()
    assert (night.place.copy() / ".git").exists()
    await night.reply_to(card, "Why?")
    await night.heard("t1", 2)
    assert not (night.place.copy() / ".git").exists()


@pytest.mark.parametrize("is_a_forks", [False, True])
async def test_giteas_run_of_a_pull_request_is_worked_on_only_if_its_commit_is_on_a_branch(night, is_a_forks):
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    git(night.origin.bare, "update-ref", "refs/pull/1/head", sha)
    if is_a_forks:
        git(night.origin.bare, "branch", "-D", "feature")
    await night.routes.start()
    run = {
        "id": 1,
        "event": "pull_request",
        "conclusion": "failure",
        "head_sha": sha,
        "path": "ci.yml@refs/pull/1/head",
    }
    await night.routes.post("gitea", {"workflow_run": run, "repository": {"full_name": "acme/api"}}, "workflow_run")
    if is_a_forks:
        await night.outcomes("blocked")
    else:
        assert "may be a fork's" in (await night.heard("t1"))[0]
