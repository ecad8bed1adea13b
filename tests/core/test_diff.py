"""`/diff`, on real repositories."""

import os
import shutil
import subprocess

import pytest

from channelkit import Limits, Room

KEY = f"-----BEGIN PRIVATE KEY-----\n{'QUJD' * 16}\n" + "line\n" * 20


@pytest.fixture
def git(rig):
    def run(*arguments, folder=rig.project):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "protocol.file.allow=always"]
        env = rig.env | {"PATH": os.defpath}
        subprocess.run(
            [shutil.which("git"), *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True
        )

    run("init")
    return run


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)


def commit(rig, git, files):
    write(rig.project, files)
    git("add", "-A")
    git("commit", "-m", "first")


async def diff(rig, chat):
    await rig.session("chat")
    await chat.say("/diff")
    await rig.skip_until(lambda: chat.sent and not rig.status()["queued_messages"], 0.01)
    return "\n".join(chat.texts()), b"".join(chat.files.values()).decode()


async def test_it_shows_staged_unstaged_new_and_deleted_files_and_changes_nothing(rig, chat, git):
    commit(rig, git, {"a.py": "one\n", "b.py": "two\n", "gone": "old\n", "same": "x\n", ".gitignore": "*.log\n"})
    write(rig.project, {"a.py": "ONE\n", "b.py": "TWO\n", "new dir/ü *.txt": "fresh\n", "x.log": "noise\n"})
    git("add", "a.py")
    (rig.project / "gone").unlink()
    os.utime(rig.project / "same", (1, 1))
    before = {path: path.read_bytes() for path in (rig.project / ".git").rglob("*") if path.is_file()}
    summary, patch = await diff(rig, chat)
    assert all(each in summary for each in ("4 files", "+3 −3", "a.py", "new dir/ü *.txt"))
    assert all(each in patch for each in ("+ONE", "+TWO", "-old", "+fresh"))
    assert "noise" not in patch
    assert {path: path.read_bytes() for path in (rig.project / ".git").rglob("*") if path.is_file()} == before


async def test_it_leaves_out_what_reply_refuses_and_masks_tokens(rig, chat, git, tmp_path):
    commit(rig, git, {".env": "A=hidden\n", "old.key": "hidden\n", "cert": KEY, "was-a-key": KEY})
    write(
        rig.project,
        {".env": "A=hidden too\n", "cert": KEY + "hidden\n", "was-a-key": "hidden\n", ".aws/config": "hidden"},
    )
    write(rig.project, {"ci.sh": f"GH=ghp_{'a1' * 18}\n", "../outside": "hidden\n"})
    (rig.project / "old.key").unlink()
    os.link(tmp_path / "outside", rig.project / "linked")
    summary, patch = await diff(rig, chat)
    assert ("hidden" in patch, "QUJD" in patch, "+GH=[REDACTED]" in patch) == (False, False, True)
    assert "6 left out" in summary


async def test_it_runs_nothing_that_the_repository_configures(rig, chat, git, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    git("init", folder=inner)
    git("commit", "--allow-empty", "-m", "x", folder=inner)
    git("submodule", "add", str(inner), "sub")
    commit(rig, git, {"a": "one\n", "b": "one\n"})
    trap = rig.project / "git"
    write(
        rig.project,
        {
            "a": "two\n",
            "b": "two\n",
            ".gitattributes": "* diff=x\nb filter=x\n",
            "git": f"#!/bin/sh\n: >{tmp_path}/ran\n",
        },
    )
    trap.chmod(0o700)
    shutil.copy(trap, rig.project / ".git/hooks/post-index-change")
    keys = "core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv", "diff.x.command", "filter.x.clean"
    for folder in (rig.project, rig.project / "sub"):
        for key in keys:
            git("config", key, str(trap), folder=folder)
    rig.env["PATH"] = f".:{rig.project}:{rig.env['PATH']}"
    assert "+two" in (await diff(rig, chat))[1]
    assert not (tmp_path / "ran").exists()


async def test_a_project_within_a_repository_shows_only_its_own_files(rig, chat, git):
    commit(rig, git, {"top": "1\n", "api/own": "1\n"})
    write(rig.project, {"top": "above\n", "api/own": "within\n"})
    rig.project /= "api"
    _, patch = await diff(rig, chat)
    assert ("+within" in patch, "above" in patch) == (True, False)


async def test_before_the_first_commit_with_a_large_file_and_a_chat_that_takes_no_files(rig, chat, git):
    chat.limits = Limits(text=2000)
    write(rig.project, {"a": "fresh\n", "large": "x" * 3_000_000})
    summary, _ = await diff(rig, chat)
    assert ("+fresh" in summary, "1 left out, since they are too large" in summary) == (True, True)


@pytest.mark.parametrize(
    ("is_repository", "words"), [(True, "no uncommitted changes"), (False, "not a git repository")]
)
async def test_with_nothing_to_show(rig, chat, git, is_repository, words):
    if not is_repository:
        shutil.rmtree(rig.project / ".git")
    assert words in (await diff(rig, chat))[0]


async def test_it_is_for_approvers_in_private(rig, chat, git):
    rig.write_access("chat", allowFrom=["1", "2"], groups={"room": {"requireMention": False}})
    write(rig.project, {"a": "fresh\n"})
    await rig.session("chat")
    await chat.say("/diff", sender="2")
    await chat.say("/diff", room=Room("room"))
    await chat.shown("Only an approver", "2")
    await chat.shown("private chat", "room")
    assert (len(chat.sent), chat.files) == (2, {})


async def test_it_leaves_out_a_refused_file_whose_folder_became_a_link(rig, chat, git):
    commit(rig, git, {"config/.env": "PASSWORD=hidden\n", "shared/a": "1\n"})
    shutil.rmtree(rig.project / "config")
    (rig.project / "config").symlink_to("shared")
    assert "hidden" not in (await diff(rig, chat))[1]


async def test_it_leaves_out_a_refused_file_in_a_folder_that_was_a_file(rig, chat, git):
    commit(rig, git, {"config": "old\n"})
    (rig.project / "config").unlink()
    write(rig.project, {"config/.env": "PASSWORD=hidden\n"})
    git("add", "-A")
    assert "hidden" not in (await diff(rig, chat))[1]


async def test_it_masks_a_token_that_starts_a_removed_line(rig, chat, git):
    commit(rig, git, {"token.txt": (token := f"ghp_{'a1' * 18}") + "\n"})
    (rig.project / "token.txt").unlink()
    assert token not in (await diff(rig, chat))[1]


async def test_it_stays_in_the_project_whatever_work_tree_the_repository_names(rig, chat, git, tmp_path):
    write(elsewhere := tmp_path / "elsewhere", {"diary": "hidden\n"})
    git("config", "core.worktree", str(elsewhere))
    session = await rig.session("chat")
    refused = await session.call("reply", chat_id="chat:1", text="x", files=[str(elsewhere / "diary")])
    assert "outside the project" in refused.text
    assert "hidden" not in (await diff(rig, chat))[1]


@pytest.mark.parametrize("staged", ["removal", "edit"])
async def test_it_shows_a_change_that_is_only_staged(rig, chat, git, staged):
    commit(rig, git, {"a": "one\n"})
    if staged == "removal":
        git("rm", "--cached", "a")
    else:
        write(rig.project, {"a": "two\n"})
        git("add", "a")
        write(rig.project, {"a": "one\n"})
    assert "only staged" in (await diff(rig, chat))[0]


@pytest.mark.parametrize("converted_by", ["filter", "info/attributes"])
async def test_it_does_not_invent_changes_in_a_file_that_was_only_touched(rig, chat, git, converted_by):
    if converted_by == "filter":
        git("config", "filter.large.clean", "cksum")
        write(rig.project, {".gitattributes": "a filter=large\n"})
    else:
        write(rig.project, {".git/info/attributes": "* text=auto\n"})
    commit(rig, git, {"a": "one\r\ntwo\r\n"})
    os.utime(rig.project / "a", (1, 1))
    assert "+one" not in (await diff(rig, chat))[1]


async def test_files_of_secrets_are_named_and_left_out_and_an_unchanged_password_is_masked(rig, chat, git):
    commit(rig, git, {"app.yaml": "password: swordfish\nport: 1\n"})
    secret_files = ["terraform.tfvars", "prod.auto.tfvars.json", "secrets.yaml", "deploy/kubeconfig", "db.yaml"]
    write(rig.project, dict.fromkeys(secret_files, "swordfish\n") | {"db.yaml": "kind: Secret\ndata: {a: swordfish}\n"})
    write(rig.project, {"app.yaml": "password: swordfish\nport: 2\n", "secrets.py": "import os\n"})
    summary, patch = await diff(rig, chat)
    assert ("swordfish" in patch, " password: [REDACTED]\n" in patch, "+import os" in patch) == (False, True, True)
    assert [name for name in secret_files if name not in summary.partition("left out")[2]] == []


@pytest.mark.parametrize("place", [".claude/worktrees/fix", "../beside"])
async def test_it_follows_claude_into_a_worktree_and_back(rig, chat, git, place):
    commit(rig, git, {"a.py": "one\n", "src/b.py": "two\n", ".gitignore": ".claude\n"})
    git("worktree", "add", "-b", "fix", worktree := rig.project / place)
    write(worktree, {"a.py": "ONE\n"})
    host = await rig.session("chat", hooks=True)
    await host.hook("PreToolUse", tool_name="Edit", cwd=str(worktree.resolve() / "src"))
    await chat.say("/diff")
    assert worktree.name in (await chat.shown("a.py"))[1].text
    await rig.skip_until(lambda: b"+ONE" in b"".join(chat.files.values()), 0.01)
    await host.hook("PreToolUse", tool_name="Edit", cwd=str(rig.project))
    await chat.say("/diff")
    await chat.shown("no uncommitted changes")


@pytest.mark.parametrize("its_git", ["its own", "a file that points to ours", "a link to ours"])
async def test_it_does_not_follow_claude_into_another_repository(rig, chat, git, its_git):
    commit(rig, git, {"a.py": "one\n"})
    write(other := rig.project.parent / "other", {"diary.txt": "private\n"})
    if its_git == "its own":
        git("init", folder=other)
    elif its_git == "a link to ours":
        (other / ".git").symlink_to(rig.project / ".git")
    else:
        (other / ".git").write_text(f"gitdir: {rig.project / '.git'}\n")
    host = await rig.session("chat", hooks=True)
    await host.hook("PreToolUse", tool_name="Bash", cwd=str(other))
    await chat.say("/diff")
    await chat.shown("no uncommitted changes")


@pytest.mark.parametrize("is_a_link", [False, True])
async def test_a_project_that_is_a_subfolder_stays_one_in_a_worktree(rig, chat, git, is_a_link):
    commit(rig, git, {"web/a.py": "one\n", "payroll/salaries.csv": "private\n"})
    git("worktree", "add", "-b", "fix", worktree := rig.project / ".claude/worktrees/fix")
    if is_a_link:
        shutil.rmtree(worktree / "web")
        (worktree / "web").symlink_to(worktree / "payroll")
    rig.project /= "web"
    host = await rig.session("chat", hooks=True)
    await host.hook("PreToolUse", tool_name="Bash", cwd=str(worktree / "web"))
    refused = await host.call("reply", chat_id="chat:1", text="x", files=[str(worktree / "payroll/salaries.csv")])
    assert "outside the project" in refused.text
    if not is_a_link:
        assert not (await host.call("reply", chat_id="chat:1", text="x", files=[str(worktree / "web/a.py")])).is_error


@pytest.fixture
def submodule(rig, git, tmp_path):
    """The folder of a committed submodule, which has a submodule of its own called `deep`."""
    for name in ("deep", "inner"):
        write(tmp_path / name, {"a": "one\n"})
        git("init", folder=tmp_path / name)
        if name == "inner":
            git("submodule", "add", str(tmp_path / "deep"), "deep", folder=tmp_path / name)
        git("add", "-A", folder=tmp_path / name)
        git("commit", "-m", "x", folder=tmp_path / name)
    git("submodule", "add", str(tmp_path / "inner"), "vendor/lib")
    git("submodule", "update", "--init", "--recursive")
    commit(rig, git, {"a": "one\n"})
    return rig.project / "vendor/lib"


@pytest.mark.parametrize("change", ["edit", "new file", "deeper edit", "commit", "staged commit", "removal"])
async def test_it_names_a_submodule_that_has_changed(rig, chat, git, submodule, change):
    if change == "removal":
        shutil.rmtree(submodule)
    elif change.endswith("commit"):
        git("commit", "--allow-empty", "-m", "y", folder=submodule)
    else:
        write(submodule, {{"edit": "a", "new file": "b", "deeper edit": "deep/a"}[change]: "two\n"})
    if change == "staged commit":
        git("add", "vendor/lib")
        git("reset", "--hard", "HEAD~", folder=submodule)
    summary, _ = await diff(rig, chat)
    assert ("no uncommitted changes." in summary, "vendor/lib" in summary) == (False, True), summary


async def test_it_says_nothing_of_a_submodule_that_has_not_changed(rig, chat, submodule):
    os.utime(submodule / "a", (1, 1))
    assert (await diff(rig, chat))[0].endswith("no uncommitted changes.")


async def test_it_names_a_new_repository_inside_the_project(rig, chat, git):
    write(rig.project, {"tool/main.py": "one\n"})
    git("init", folder=rig.project / "tool")
    summary, _ = await diff(rig, chat)
    assert ("no uncommitted changes." in summary, "tool" in summary) == (False, True), summary


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_it_counts_an_edit_that_git_was_told_to_overlook(rig, chat, git, flag):
    commit(rig, git, {"a": "one\n", "same": "one\n"})
    git("update-index", flag, "a", "same")
    write(rig.project, {"a": "local only\n"})
    summary, patch = await diff(rig, chat)
    assert ("1 left out" in summary, "local only" in patch) == (True, False), summary


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
@pytest.mark.parametrize("is_on_disk", [True, False])
async def test_it_shows_neither_the_staged_nor_the_edited_text_of_an_overlooked_file(rig, chat, git, flag, is_on_disk):
    commit(rig, git, {"a": "one\n"})
    write(rig.project, {"a": "kind: Secret\ndata:\n  db: private\n"})
    git("add", "a")
    git("update-index", flag, "a")
    write(rig.project, {"a": "private too\n"})
    if not is_on_disk:
        (rig.project / "a").unlink()
    summary, patch = await diff(rig, chat)
    assert ("private" in patch, "1 left out" in summary) == (False, True), summary


@pytest.mark.parametrize("change", ["overlooked removal", "overlooked commit", "file after deinit", "no .git"])
async def test_it_does_not_call_a_project_unchanged_when_git_itself_would(rig, chat, git, submodule, change):
    git("update-index", "--assume-unchanged", "a", "vendor/lib")
    if change == "overlooked removal":
        (rig.project / "a").unlink()
    elif change == "overlooked commit":
        git("commit", "--allow-empty", "-m", "y", folder=submodule)
    elif change == "file after deinit":
        git("submodule", "deinit", "--force", "vendor/lib")
        write(submodule, {"new": "one\n"})
    else:
        (submodule / ".git").unlink()
    assert "1 left out" in (await diff(rig, chat))[0]
