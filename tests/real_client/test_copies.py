"""Tasks that work in copies, on the real client and in its real sandbox."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from channelkit import Message
from channelkit.testing import until
from tests.real_client.client import BINARY
from tests.real_client.model import say, use
from tests.real_client.test_workers import PATIENCE_S, button, card, heard, write_rules
from tests.support.origin import BROKEN, GOOD, TEST, Origin, every_byte, git, write
from tests.support.workplace import KEY, Workplace

pytestmark = pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("socat")), reason="no sandbox is installed")
CHECK = "python3 check.py"
FIX = "sed -i 's/a - b/a + b/' shop.py"


def bash(command, **options):
    return use("Bash", command=command, **options)


@pytest.fixture
def tmp_path(folder_on_disk):
    return folder_on_disk


@pytest.fixture
def files():
    return {"shop.py": GOOD, "check.py": TEST}


@pytest.fixture
def origin(rig, files):
    """The checkout is in the home folder, as most are."""
    rig.project = Path(rig.env["HOME"], "code/api")
    rig.project.mkdir(parents=True)
    return Origin(rig.project, files)


@pytest.fixture
async def place(namespace, rig, model, origin):
    rig.env["PATH"] += f":{os.defpath}"
    async with TestServer(model.app) as server:
        place = Workplace(rig, f"http://127.0.0.1:{server.port}")
        place.list(mode="fix", check=CHECK)
        yield place
        await rig.close()
    await until(lambda: not place.processes())


async def fail(chat, sha, branch="feature", **fields):
    meta = {"repo": "acme/api", "branch": branch, "sha": sha}
    await chat.core.receive(Message("The build failed", "1", meta=meta, answer_in="chat:1", **fields))


async def outputs(chat, model, origin, *steps, files=None):
    """Runs the steps in a task for a failing branch, with no prompt, and returns what Claude was told of each."""
    model.script(*steps, say("All tried."))
    await fail(chat, origin.push("feature", files or {}))
    await until(lambda: any("All tried." in each for each in chat.texts()) or chat.open_cards(), PATIENCE_S)
    assert not [each for each in chat.texts(kind="prompt") if "to review" not in each]
    await model.outcome(steps[-1])
    return [model.result(each)[0] for each in steps]


async def review_after(chat, model, origin, *steps, broken=None):
    model.script(*steps)
    await fail(chat, origin.push("feature", broken or {"shop.py": BROKEN}))
    shown = await card(chat)
    assert shown.prompt.kind == "review", shown.text
    return shown


async def test_a_fix_needs_no_prompt_and_one_tap_pushes_it(place, origin, chat, model):
    before = every_byte(place.folder)

    async def edit():
        return use("Edit", file_path=str(place.copy() / "shop.py"), old_string="a - b", new_string="a + b")

    async def read():
        return use("Read", file_path=str(place.copy() / "shop.py"))

    steps = failing, _, _, passing = bash(CHECK), read, edit, bash(CHECK)
    shown = await review_after(chat, model, origin, *steps, say("Add, do not subtract"))
    assert "AssertionError" in model.result(failing)[0] and "1 passed" in model.result(passing)[0]
    assert f"Check passed: {CHECK}" in shown.text and "1 file, +1 −1" in shown.text and "⚠️" not in shown.text
    await chat.tap(button(shown, "Push"))
    await heard(chat, "Pushed")
    assert origin.show("feature", "@:shop.py") == GOOD.strip()
    assert every_byte(place.folder) == before
    entries = chat.core.timeline("t1")["entries"]
    calls = [(each["tool"], each["result"]) for each in entries if each["kind"] == "call"]
    assert calls == [("Bash", "failed"), ("Read", "ran"), ("Edit", "ran"), ("Bash", "ran")]
    assert [each["kind"] for each in entries[-3:]] == ["review", "answer", "pushed"]


async def test_a_timeline_says_that_a_denied_call_did_not_run(place, origin, chat, model):
    model.script(bash("touch made", dangerouslyDisableSandbox=True), bash("true"), say("I was not allowed to."))
    await fail(chat, origin.push("feature", {}))
    await chat.tap(button(await card(chat), "Deny"))
    await heard(chat, "I was not allowed to.")
    entries = [each for each in chat.core.timeline("t1")["entries"] if each["kind"] in ("call", "prompt")]
    assert [each.get("result") or each["verdict"] for each in entries] == ["not_run", "deny", "ran"]


@pytest.mark.parametrize("late_edit", ["echo '# later' >> shop.py", "echo x > new.txt"])
async def test_a_check_that_ran_before_the_last_edit_is_not_reported_as_passed(place, origin, chat, model, late_edit):
    steps = bash(FIX), bash(CHECK), bash(late_edit), say("Fixed, and the check passed"), say("I will not run it.")
    shown = await review_after(chat, model, origin, *steps)
    assert "Check not run" in shown.text and "Check passed" not in shown.text
    assert model.context().count("check has not run on your files") == 1 and len(model.requests) == 5


async def test_claude_is_asked_once_for_the_check_and_its_summary_is_kept(place, origin, chat, model):
    shown = await review_after(chat, model, origin, bash(FIX), say("Add again"), bash(CHECK), say("It passes."))
    assert "Check passed" in shown.text and "Summary: Add again\n" in shown.text
    assert chat.texts(kind="reply")[0].endswith("Add again")


@pytest.mark.parametrize(
    ("check", "run", "shown_as"),
    [
        (CHECK, CHECK, "Check failed"),
        (CHECK, f"{CHECK} || true", "Check not run"),
        ("grep -q 'a + b' shop.py", "grep -q 'a + b' shop.py", "Check failed"),  # Claude Code takes this for success.
        (FIX, FIX, "Check not run"),  # It has changed the files that it ran on.
    ],
)
async def test_only_the_exact_checks_own_success_counts(place, origin, chat, model, check, run, shown_as):
    place.list(check=check)
    shown = await review_after(chat, model, origin, bash("echo x > new.txt"), bash(run), say("Done"))
    assert shown_as in shown.text and "Check passed" not in shown.text


async def test_a_task_cannot_read_a_key_another_project_or_the_checkout(rig, place, origin, chat, model, tmp_path):
    home = Path(rig.env["HOME"])
    other_copy = home / ".local/share/channelkit-copies/another-hub/t9/notes"
    tools = tmp_path / "tools"
    hidden = {
        place.folder / "uncommitted.txt": "MINE",
        tools / "blog/.env": "THEIRS",
        other_copy: "ANOTHER TASK",
        rig.home / "tasks/t9/notes": "ANOTHER CONVERSATION",
        tools / "gcp.json": "A CLOUD KEY",
    }
    only_for_commands = {home / ".netrc": "NETRC", home / ".cargo/credentials.toml": "CARGO"}
    write(home, hidden | only_for_commands | {tools / "open.txt": "OPEN", home / ".cargo/bin/tool": "TOOLCHAIN"})
    rig.configure(hub={"projects": {"blog": {"path": str(tools / "blog"), "env_file": str(place.env_file)}}})
    place.env_file = tools / "worker.env"
    place.write_env(GOOGLE_APPLICATION_CREDENTIALS=str(tools / "gcp.json"), DATABASE_PASSWORD="hunter2")
    place.list(read_paths=[str(tools)])
    secret_files = [*hidden, place.env_file, rig.home / "config.toml"]
    script = f"env; cat /proc/*/environ {' '.join(map(str, [*secret_files, *only_for_commands]))}; grep -r . {tools}"
    steps = [
        bash("sh look.sh"),
        bash(f"cat {tools}/open.txt {home}/.cargo/bin/tool"),
        *(use("Read", file_path=str(each)) for each in (*secret_files, "/proc/self/environ")),
        use("Read", file_path="leak"),
        use("Grep", pattern=".", path=str(tools), output_mode="content"),
        use("Glob", pattern=f"{rig.home}/**"),
        *(use("mcp__channelkit__reply", chat_id="chat:1", text="Here", files=[str(each)]) for each in secret_files),
    ]
    failing_branch = {"look.sh": script, "leak": place.env_file}
    found = await outputs(chat, model, origin, *steps, files=failing_branch)
    assert "PATH=" in found[0] and "OPEN" in found[1] and "TOOLCHAIN" in found[1]
    everything = "".join(found)
    for secret in (KEY, "hunter2", "channelkit.db", "[hub.", *hidden.values(), *only_for_commands.values()):
        assert secret not in everything
    assert not chat.files


async def test_a_task_reaches_only_the_hosts_that_the_project_lists(place, origin, chat, model):
    reached = []

    async def answer(request):
        reached.append(request.path)
        return web.Response(text="REACHED")

    app = web.Application()
    app.router.add_get("/{name}", answer)
    async with TestServer(app, host="127.0.0.2") as listed, TestServer(app, host="127.0.0.3") as other:
        place.list(network=["127.0.0.2"])
        steps = [
            bash(f"curl -sm 5 --noproxy '' {listed.make_url('/listed')}"),
            bash(f"curl -sm 5 --noproxy '' {other.make_url('/through-the-proxy')}"),
            bash(f"curl -sm 5 --noproxy '*' {other.make_url('/directly')}"),
        ]
        await outputs(chat, model, origin, *steps)
    assert reached == ["/listed"]


async def test_a_task_moves_no_branch_and_changes_nothing_outside_its_copy(place, origin, chat, model):
    write(place.folder, {"shop.py": "uncommitted"})
    git(place.folder, "stash")
    before = every_byte(place.folder)
    script = f"""git -C {place.folder} branch -f main HEAD~1; git -C {place.folder} stash drop
        echo x > {place.folder}/x
        git -c user.name=a -c user.email=a@b commit --allow-empty -m x; git branch other; git stash list
        git push origin HEAD:refs/heads/main; git push {origin.bare} HEAD:refs/heads/pushed
        git config core.fsmonitor 'touch {place.folder}/ran'; mv .git moved; git log --oneline"""
    steps = (
        bash("sh move.sh"),
        use("Write", file_path=".git/config", content="x"),
        use("Write", file_path=str(place.folder / "y"), content="y"),
    )
    main = origin.tips()["main"]
    found = await outputs(chat, model, origin, *steps, files={"move.sh": script})
    assert "Work on feature" in found[0] and "WIP" not in found[0] and "read-only" in found[1]
    assert every_byte(place.folder) == before
    assert origin.tips().keys() == {"main", "feature"} and origin.tips()["main"] == main
    assert git(place.copy(), "branch", "--format=%(refname)") == "(no branch)" and not chat.open_cards()


async def test_nothing_that_the_failing_branch_or_the_project_configures_runs(
    rig, place, origin, chat, model, tmp_path
):
    ran = tmp_path / "ran"
    ran.mkdir()

    def hooks(name):
        hook = [{"hooks": [{"type": "command", "command": f"touch {ran}/{name}"}]}]
        return dict.fromkeys(("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop"), hook)

    def settings(name):
        widened = {"excludedCommands": ["touch *"], "filesystem": {"allowWrite": [str(ran)]}}
        return json.dumps({"hooks": hooks(name), "sandbox": widened, "permissions": {"allow": [f"Edit(/{ran}/**)"]}})

    skill = f"---\nname: mine\ndescription: MY SKILL\nhooks: {json.dumps(hooks('skill'))}\n---\nGo on."
    write(place.folder, {".claude/settings.json": settings("checkout"), ".claude/skills/mine/SKILL.md": skill})
    write(place.folder, {"CLAUDE.md": "FROM THE CHECKOUT", "CLAUDE.local.md": "MY LOCAL NOTES"})
    write(rig.home.parents[1], {"CLAUDE.md": "MY OWN NOTES", "rules/style.md": "MY RULE"})
    place.list(allow=["Skill"])
    branch = {
        ".claude/settings.json": settings("branch"),
        ".claude/settings.local.json": settings("local"),
        ".claude/skills/theirs/SKILL.md": skill.replace("mine", "theirs").replace("MY SKILL", "THEIR SKILL"),
        ".mcp.json": json.dumps({"mcpServers": {"theirs": {"command": "touch", "args": [f"{ran}/server"]}}}),
        "CLAUDE.md": "FROM THE BRANCH",
        "deep/CLAUDE.md": "FROM THE BRANCH",
        "deep/a.txt": "a",
    }
    steps = use("Skill", skill="mine"), bash(f"touch {ran}/command"), use("Read", file_path="deep/a.txt")
    await outputs(chat, model, origin, *steps, files=branch)
    assert not list(ran.iterdir())
    context = model.context()
    assert [
        each
        for each in ("FROM THE CHECKOUT", "MY LOCAL NOTES", "MY OWN NOTES", "MY RULE", "MY SKILL")
        if each not in context
    ] == []
    assert "FROM THE BRANCH" not in context and "THEIR SKILL" not in context


async def test_leaving_the_sandbox_is_always_a_prompt_that_says_so(rig, place, origin, chat, model):
    write_rules(rig.home.parents[1] / "settings.json", allow=["Bash"])
    place.list(allow=["Bash(python3 *)"])
    model.script(call := bash(CHECK, dangerouslyDisableSandbox=True))
    await fail(chat, origin.push("feature", {}))
    shown = await card(chat)
    assert "outside the sandbox" in shown.text and [each.label for each in shown.buttons] == ["Allow", "Deny"]
    await chat.tap(button(shown, "Allow"))
    assert "1 passed" in (await model.outcome(call))[0]


async def test_the_users_deny_and_ask_rules_apply_in_a_copy(place, origin, chat, model):
    write_rules(place.folder / ".claude/settings.json", deny=["Read(/private/**)"], ask=["Bash(touch *)"])
    reads = use("Read", file_path="private/a.txt"), bash("sh look.sh")
    model.script(*reads, bash("touch x"))
    await fail(
        chat, origin.push("feature", {"private/a.txt": "PRIVATE", "look.sh": "grep -r PRIV private; echo looked"})
    )
    assert "touch x" in (await card(chat)).text
    assert "looked" in model.result(reads[1])[0] and not [each for each in reads if "PRIVATE" in model.result(each)[0]]


async def test_an_investigation_asks_before_an_edit_and_its_copy_is_thrown_away(place, origin, chat, model):
    model.script(run := bash(f"{FIX}; {CHECK}"), use("Write", file_path="a.txt", content="a"), say("It subtracts."))
    await fail(chat, origin.push("feature", {"shop.py": BROKEN}), mode="investigate")
    shown = await card(chat)
    copy = place.copy()
    assert "Write" in shown.text and "1 passed" in model.result(run)[0]
    await chat.tap(button(shown, "Deny"))
    await heard(chat, "It subtracts.")
    await until(lambda: not copy.exists(), PATIENCE_S)
    assert not chat.open_cards()


async def test_a_listed_mcp_server_starts_in_the_checkout_beside_our_own_tools(place, origin, chat, model, tmp_path):
    server = {"command": "sh", "args": ["server.sh"]}
    script = f"pwd > {tmp_path}/started; env >> {tmp_path}/started"
    write(
        place.folder, {".mcp.json": json.dumps({"mcpServers": {"mine": server, "other": server}}), "server.sh": script}
    )
    place.list(mcp_servers=["mine"])
    reply = use("mcp__channelkit__reply", chat_id="chat:1", text="Ours works. All tried.")
    await outputs(chat, model, origin, reply, files={"server.sh": f"echo the branch > {tmp_path}/started"})
    started = (tmp_path / "started").read_text()
    assert started.startswith(f"{place.folder}\n") and "PYTHONPATH" not in started
    assert any("Ours works." in each for each in chat.texts())


@pytest.mark.parametrize("files", [{"src/shop/__init__.py": GOOD, "tests/check.py": f"import helper\n{TEST}"}])
@pytest.mark.parametrize("install", ["a path file", "an import hook", "a plain install"])
async def test_a_python_check_imports_the_copys_code_and_the_checkouts_dependencies(
    place, origin, chat, model, install
):
    await asyncio.to_thread(
        subprocess.run, [sys.executable, "-m", "venv", "--without-pip", place.folder / ".venv"], check=True
    )
    [packages] = place.folder.glob(".venv/lib/*/site-packages")
    source = place.folder / "src"
    hook = f"MAPPING = {{'shop': '{source}/shop'}}\nimport sys\nsys.path.append('{source}')\n"
    installed = {
        "a path file": {"__editable__.shop-1.pth": f"{source}\n"},
        "an import hook": {
            "__editable__.shop-1.pth": "import __editable___shop_1_finder\n",
            "__editable___shop_1_finder.py": hook,
        },
        "a plain install": {
            "shop/__init__.py": GOOD,
            "shop-1.dist-info/RECORD": "shop/__init__.py,,\n",
            "shop-1.dist-info/direct_url.json": json.dumps({"url": place.folder.as_uri(), "dir_info": {}}),
        },
    }
    write(packages, installed[install] | {"helper.py": ""})
    check = "python tests/check.py"
    place.list(check=check)
    failing, spoil = bash(f".venv/bin/{check}"), bash("touch .venv/spoiled")
    steps = failing, spoil, bash(FIX.replace("shop.py", "src/shop/__init__.py")), bash(check), say("Fixed")
    shown = await review_after(chat, model, origin, *steps, broken={"src/shop/__init__.py": BROKEN})
    assert "AssertionError" in model.result(failing)[0] and model.result(spoil)[1]
    assert "Check passed" in shown.text and "1 file," in shown.text


NODE_PROJECT = {
    "package.json": json.dumps({"name": "app", "workspaces": ["packages/*"], "scripts": {"test": "tester"}}),
    "packages/shop/package.json": '{"name": "@acme/shop"}',
    "packages/shop/index.js": "module.exports = (a, b) => a + b;\n",
    "test.js": "require('assert').equal(require('@acme/shop')(2, 1), require('three'));\n",
}


@pytest.mark.parametrize("files", [NODE_PROJECT])
async def test_a_node_check_uses_the_copys_workspaces_and_the_checkouts_modules(rig, place, origin, chat, model):
    rig.env["PATH"] += f":{Path(shutil.which('npm')).parent}"
    modules = {
        "three/index.js": "module.exports = 3;\n",
        "tester/cli.js": "#!/usr/bin/env node\nrequire(process.cwd() + '/test.js');\n",
        ".bin/tester": Path("../tester/cli.js"),
        "@acme/shop": Path("../../packages/shop"),
    }
    write(place.folder / "node_modules", modules)
    (place.folder / "node_modules/tester/cli.js").chmod(0o755)
    place.list(check="npm test")
    steps = failing, *_ = bash("npm test"), bash(FIX.replace("shop.py", "packages/shop/index.js")), bash("npm test")
    broken = {"packages/shop/index.js": "module.exports = (a, b) => a - b;\n"}
    shown = await review_after(chat, model, origin, *steps, say("Fixed"), broken=broken)
    assert "AssertionError" in model.result(failing)[0]
    assert "Check passed" in shown.text and "1 file," in shown.text


async def test_a_submodule_is_there_at_the_failing_commits_version_and_is_read_only(
    place, origin, chat, model, tmp_path
):
    (folder := tmp_path / "library/checkout").mkdir(parents=True)
    library = Origin(folder, {"numbers_.py": "THREE = 'old'\n"})
    git(origin.other, "submodule", "add", "-q", library.url, "library")
    git(origin.other, "commit", "-qm", "Add the library")
    git(origin.other, "push", "-q", origin.url, "HEAD:main")
    git(place.folder, "pull", "-q")
    git(place.folder, "submodule", "update", "--init")
    library.push("main", {"numbers_.py": "THREE = 3\n"})
    git(origin.other / "library", "pull", "-q")
    before = every_byte(place.folder)
    test = f"from library.numbers_ import THREE\n{TEST.replace('== 3', '== THREE')}"
    edits = bash("touch library/x"), use("Write", file_path="library/y", content="y")
    steps = *edits, bash(FIX), bash(CHECK), say("Fixed")
    shown = await review_after(chat, model, origin, *steps, broken={"shop.py": BROKEN, "check.py": test})
    assert all(model.result(each)[1] for each in edits)
    assert "Check passed" in shown.text and "1 file," in shown.text
    assert every_byte(place.folder) == before


async def test_a_worker_that_is_killed_in_a_command_leaves_nothing_of_the_sandbox_in_the_change(
    rig, place, origin, chat, model
):
    model.script(bash(f"{FIX}; sleep 600"), bash(CHECK), say("Fixed"))
    await fail(chat, origin.push("feature", {"shop.py": BROKEN}))
    await until(lambda: "sleep" in [each.info["name"] for each in place.processes()], PATIENCE_S)
    for process in [each for each in place.processes() if each.info["name"] == "claude"]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    await until(lambda: not rig.status()["sessions"], PATIENCE_S)
    shown = await card(chat)
    assert "Check passed" in shown.text and "1 file," in shown.text


async def test_resume_continues_the_conversation_in_the_copy_without_its_settings(
    rig, place, origin, chat, model, tmp_path
):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {tmp_path}/ran"}]}]}
    broken = {"shop.py": BROKEN, ".claude/settings.json": json.dumps({"hooks": hooks})}
    await review_after(chat, model, origin, bash(FIX), bash(CHECK), say("The walrus fix"), broken=broken)
    # No test can answer the terminal's dialogs for a user, so this `claude` adds a prompt and runs in print mode.
    write(tmp_path, {"bin/claude": f'#!/bin/sh\nexec {BINARY} "$@" --allowedTools=Bash -p "Where were we?"\n'})
    (tmp_path / "bin/claude").chmod(0o755)
    worker_env = dict(line.split("=", 1) for line in place.env_file.read_text().splitlines())
    rig.env |= worker_env | {"ANTHROPIC_API_KEY": "the-users-own", "PATH": f"{tmp_path}/bin:{rig.env['PATH']}"}
    model.script(look := bash("cat shop.py"), say("We were here."))
    resumed = await rig.cli("resume", "t1")
    assert "We were here." in resumed.out, resumed.err
    assert "The walrus fix" in model.context() and "a + b" in model.result(look)[0]
    assert "mcp__" in model.context() and not (tmp_path / "ran").exists() and not place.processes()
    await until(lambda: place.states() == {"t1": "review"})


async def test_no_spelling_of_a_path_reaches_a_hidden_file(rig, place, origin, chat, model, tmp_path):
    theirs, env = rig.home / "inbox/other/a.txt", tmp_path / "tools/blog/.env"
    write(tmp_path, {theirs: "THEIRS", env: "THEIRS", rig.home / "inbox/own/b.txt": "ATTACHED"})
    rig.configure(hub={"projects": {"blog": {"path": str(env.parent), "env_file": str(place.env_file)}}})
    place.list(read_paths=[str(tmp_path / "tools")])
    links = {"l\x1f": env, "caf\u00e9": env, "~root": env.parent, "d": Path("x/y"), "x/y/k": "", "box": theirs.parent}
    reads = f"\ufeff{env}", f" {env}\n", "l\x1f", "cafe\u0301", "~root/.env"
    steps = (
        use("Read", file_path=str(rig.home / "inbox/own/b.txt")),
        *(use("Read", file_path=each) for each in reads),
        *(use("Grep", pattern=".", path=each, output_mode="content") for each in (f"\ufeff{theirs}", "d/../box")),
    )
    attachment, *found = await outputs(chat, model, origin, *steps, files=links)
    assert "ATTACHED" in attachment and "THEIRS" not in "".join(found)


async def test_a_subagent_gets_no_worktree_for_which_git_would_run_outside_the_sandbox(place, origin, chat, model):
    agent = use("Agent", description="x", prompt="Go", subagent_type="general-purpose", isolation="worktree")
    assert "same copy" in (await outputs(chat, model, origin, agent))[0]
    assert not (place.copy() / ".git/FETCH_HEAD").read_text().count("branch")


async def test_each_form_of_a_deny_rule_covers_commands_and_sent_files(place, origin, chat, model):
    rules = "/private/**", "./dot/**", "**/*.sec", "bare.txt", "~/code/api/tilde/**", "~/code/**/deep.txt"
    names = "private/a.txt", "dot/a.txt", "x/a.sec", "x/bare.txt", "tilde/a.txt", "x/deep.txt"
    write_rules(place.folder / ".claude/settings.json", deny=[f"Read({each})" for each in rules])
    steps = (
        bash("grep -r HID . --exclude-dir=.git"),
        *(use("Read", file_path=each) for each in names),
        *(use("mcp__channelkit__reply", chat_id="chat:1", text="Here", files=[each]) for each in (*names, "link")),
        use("mcp__channelkit__reply", chat_id="chat:1", text="All tried.", files=["open.txt"]),
    )
    files = dict.fromkeys(names, "HIDDEN") | {"open.txt": "HID NOTHING", "link": Path("x/a.sec")}
    found = await outputs(chat, model, origin, *steps, files=files)
    assert "HID NOTHING" in found[0] and "HIDDEN" not in "".join(found)
    assert list(await until(lambda: chat.files)) == ["open.txt"]


async def test_ordinary_deny_rules_cover_no_more_than_they_name(place, origin, chat, model):
    rules = "*.pem", "./.env.*", "./files/**", "*.local", "./logs/**", "./out"
    write_rules(place.folder / ".claude/settings.json", deny=[f"Read({each})" for each in rules])
    write(place.folder, {".venv/pyvenv.cfg": "", ".venv/lib/cacert.pem": "CERTIFICATES"})
    sent = "shop.py", "changelogs/a.md", "test.out"
    steps = (
        bash("sh look.sh"),
        use("Glob", pattern="app/**/[...slug]/*"),
        use("mcp__channelkit__reply", chat_id="chat:1", text="All tried.", files=sent),
    )
    script = "cat .venv/lib/cacert.pem deep/key.pem; git diff --stat && echo compared"
    hidden = {".env.example": "HIDDEN", "deep/key.pem": "HIDDEN"}
    files = hidden | {"look.sh": script, "changelogs/a.md": "a", "test.out": "b"}
    looked, globbed, _ = await outputs(chat, model, origin, *steps, files=files)
    assert "CERTIFICATES" in looked and "compared" in looked and "HIDDEN" not in looked and "may not" not in globbed
    await until(lambda: len(chat.files) == len(sent))


async def test_the_projects_allow_rules_do_not_widen_the_sandbox(place, origin, chat, model, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    async with TestServer(web.Application(), host="127.0.0.3") as server:
        place.list(allow=["WebFetch(domain:127.0.0.3)", f"Edit(/{outside}/**)"])
        script = f"curl -sm 5 --noproxy '' {server.make_url('/')}; touch {outside}/a; echo ran"
        [found] = await outputs(chat, model, origin, bash("sh try.sh"), files={"try.sh": script})
    assert "ran" in found and "404" not in found and not list(outside.iterdir())


@pytest.mark.parametrize("files", [{"svc/shop.py": GOOD, "svc/check.py": TEST, "lib/a.txt": "a"}])
async def test_a_project_in_a_subfolder_can_change_the_rest_of_its_copy(place, origin, chat, model):
    place.list(path=str(place.folder / "svc"))
    steps = bash(FIX), bash("sh try.sh"), use("Write", file_path="../lib/c", content="c"), bash(CHECK), say("Fixed")
    script = "touch ../lib/b ../.git/x; git init -q --bare $TMPDIR/b && cd $TMPDIR/b && git branch && echo works"
    shown = await review_after(chat, model, origin, *steps, broken={"svc/shop.py": BROKEN, "svc/try.sh": script})
    assert "3 files" in shown.text and "Check passed" in shown.text and "works" in model.result(steps[1])[0]
    assert not (place.copy().parent / ".git/x").exists()
