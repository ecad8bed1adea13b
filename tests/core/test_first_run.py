"""The bare `channelkit setup`, with a stand-in for `claude`. tests/real_client tries it against the real one."""

import asyncio
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.testing import free_port, until
from channelkit.testing.telegram import FakeTelegram
from channelkit.workers import user_rules
from tests.apps.test_loading import OPS
from tests.core.test_start import Claude
from tests.support.webhook_client import TOKENS

HEADLINE = f"claude {DEVELOPMENT_FLAG} server:webhook"
BY_HAND = {"command": "channelkit", "args": ["serve", "webhook"]}
THEIRS = {
    "model": "opus",
    "env": {"GREETING": "grüß"},
    "permissions": {"allow": ["Bash(make *)", "mcp__webhook__reply"], "ask": []},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
}


@pytest.fixture
def claude(rig):
    rig.env["KEEPS_SERVERS"] = "1"
    return Claude(rig)


@pytest.fixture
def file(rig):
    (rig.project / ".claude").mkdir()
    return rig.project / ".claude/settings.local.json"


@pytest.fixture
async def telegram(rig):
    """A Telegram bridge that has been set up, with the approver 111."""
    async with FakeTelegram(rig.clock) as fake:
        fake.configure(rig, allow=["111"], approvers=["111"])
        yield fake
        await rig.stop()


@pytest.fixture
def git(rig):
    """Runs git in the project, which becomes a repository."""
    Path(rig.env["PATH"], "git").symlink_to(shutil.which("git"))

    def run(*arguments):
        return subprocess.run(["git", *arguments], cwd=rig.project, env=rig.env, capture_output=True, check=True).stdout

    run("init")
    return run


def serves(claude, name="webhook"):
    arguments = claude.servers()[name]["args"]
    return arguments[arguments.index("serve") + 1 :]


class AtATerminal:
    """A command whose input and output are a terminal, as a person runs it."""

    async def run(self, rig, *arguments):
        self.screen = ""
        self._ours, theirs = pty.openpty()
        self._child = await asyncio.create_subprocess_exec(
            *rig.program, *arguments, env=rig.env, cwd=rig.project, stdin=theirs, stdout=theirs, stderr=theirs
        )
        self._theirs = theirs
        asyncio.get_running_loop().add_reader(self._ours, self._read)
        return self

    def _read(self):
        self.screen += os.read(self._ours, 65536).decode(errors="replace")

    async def shows(self, text):
        await until(lambda: text in self.screen, 60)

    async def answer(self, question, answer):
        await self.shows(question)
        os.write(self._ours, f"{answer}\n".encode())

    async def close(self):
        if self._child.returncode is None:
            self._child.kill()
        await self._child.wait()
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self._theirs)


@pytest.fixture
async def terminal():
    yield (terminal := AtATerminal())
    await terminal.close()


async def test_a_new_user_sets_up_posts_an_alert_and_taps(rig, claude, http, terminal):
    async with FakeTelegram(rig.clock) as telegram:
        rig.configure(webhook={"port": free_port()}, telegram={"api_url": telegram.url})
        ada = telegram.person(111, "ada")
        await terminal.run(rig, "setup")
        await terminal.answer("Which one?", "telegram")
        await terminal.answer("from @BotFather", telegram.token)
        await terminal.shows("Waiting")
        ada.say("/start " + re.search(r"\?start=(\w+)", terminal.screen)[1])
        await terminal.answer("Add them?", "")
        await terminal.shows("channelkit doctor")
        assert HEADLINE in terminal.screen

        entry = claude.servers()["webhook"]
        host = await rig.host([entry["command"], *entry["args"]], server="webhook", hooks=True, transcript=False)
        token, url = re.search(r"Bearer (\S+)' -d 'build failed on main' (\S+)", terminal.screen).groups()
        await until(lambda: rig.bridge_status("webhook")["state"] == "running", 60)
        await http.post(url, data="build failed on main", headers={"Authorization": f"Bearer {token}"})
        assert (await host.next_event()).content == "build failed on main"
        request_id = host.ask_permission("git push")
        ada.tap(await until(lambda: ada.chat.find("git push"), 60), "Allow")
        await until(lambda: host.verdicts == [(request_id, "allow")], 60)
        await rig.stop()


async def test_the_project_gets_all_that_start_passes(rig, claude, webhook, telegram, file):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})
    Path(rig.env["HOME"], ".claude/settings.json").write_text('{"enabledPlugins": {"channelkit@channelkit": true}}')
    done = await claude.run("setup", "--phone", "telegram", "--yes")
    assert (done.code, HEADLINE in done.out, f"Bearer {TOKENS['ci']}" in done.out) == (0, True, True), done
    assert serves(claude) == ["webhook", "telegram", "--server", "webhook"]
    saved = json.loads(file.read_text())
    assert TOKENS["ci"] not in file.read_text()

    await claude.start("webhook", "telegram")
    assert [call[:2] for call in claude.calls] == [[DEVELOPMENT_FLAG, "server:webhook"]]
    assert claude.settings | {"channelkit": saved["channelkit"]} == saved == json.loads(file.read_text())
    assert saved["enabledPlugins"] == {"channelkit@channelkit": False}
    assert "mcp__webhook__restart" in saved["permissions"]["ask"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
async def test_it_keeps_what_is_there_runs_twice_and_is_undone(rig, claude, webhook, file, encoding):
    file.write_text(json.dumps(THEIRS, indent=4, ensure_ascii=False), encoding, newline="\r\n")
    await claude.run("setup", "--yes")
    first, servers = file.read_text(), claude.servers()
    saved = json.loads(first)
    assert saved["permissions"]["allow"][:2] == THEIRS["permissions"]["allow"]
    assert (saved["model"], "grüß" in first, len(saved["hooks"]["Stop"])) == ("opus", True, 2)

    done = await claude.run("setup")
    assert (done.code, file.read_text(), claude.servers(), claude.calls) == (0, first, servers, [])

    saved["permissions"]["allow"].append("Bash(ls)")  # As "don't ask again" does.
    file.write_text(json.dumps(saved))
    assert "out of date" not in (await claude.run("doctor")).out
    assert (await claude.run("uninstall")).code == 0
    later = {"permissions": {"allow": [*THEIRS["permissions"]["allow"], "Bash(ls)"], "ask": []}}
    assert (json.loads(file.read_text()), claude.servers()) == (THEIRS | later, {})


async def test_git_never_sees_the_file_and_uninstall_leaves_no_trace_from_any_folder(rig, claude, webhook, git):
    project = rig.project
    exclude = (project / ".git/info/exclude").read_bytes()
    await claude.run("setup", "--yes")
    assert (project / ".claude/settings.local.json").exists()
    assert git("status", "--porcelain") == b""
    rig.project = project.parent
    assert (await claude.run("uninstall")).code == 0
    assert ([each.name for each in project.iterdir()], (project / ".git/info/exclude").read_bytes()) == (
        [".git"],
        exclude,
    )


async def test_uninstall_leaves_what_another_state_folder_added(rig, claude, webhook, file):
    await claude.run("setup", "--yes")
    before = file.read_text()
    rig.env["CHANNELKIT_HOME"] = str(rig.project.parent / "other")
    await claude.run("uninstall")
    assert file.read_text() == before


async def test_without_consent_the_settings_are_not_touched(rig, claude, webhook, file, terminal):
    done = await claude.run("setup")
    assert (done.code, "channelkit setup --yes" in done.out, file.exists()) == (0, True, False)
    assert serves(claude) == ["webhook", "--server", "webhook"]
    await terminal.run(rig, "setup")
    await terminal.answer("Which one?", "")
    await terminal.answer("Add them?", "n")
    await terminal.shows("channelkit doctor")
    assert not file.exists()
    assert set(re.findall(r"^  (\w+)  +[A-Z]", terminal.screen, re.MULTILINE)) == {
        *("discord", "fakechat", "imessage", "slack", "telegram", "none")
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"model": "opus" // mine\n}', "Take out its comments"),
        ('{"model": "opus", "model": "haiku"}', "model"),
        ('{"model": ', "not valid JSON"),
        ("[]", "must hold a JSON object"),
        ('{"permissions": {"deny": "WebFetch"}}', "permissions.deny must be a list"),
        ('{"hooks": []}', "hooks must be an object"),
        ('{"channelkit": 1}', "Delete that key"),
    ],
)
async def test_settings_that_cannot_be_kept_whole_stop_it_before_anything_changes(claude, webhook, file, text, cause):
    file.write_text(text)
    done = await claude.run("setup", "--yes")
    assert (done.code, claude.calls, file.read_text()) == (1, [], text)
    assert cause in done.err and str(file) in done.err
    assert (await claude.start()).code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--phone", "telgram"], "no bridge named 'telgram'"),
        (["--phone", "webhook"], "cannot show prompts on a phone; choose from discord, fakechat"),
        (["--phone", "nats"], "cannot show prompts on a phone"),
        (["--phone", "discord"], "pass --token to `channelkit setup discord`"),
        (["telegram"], "name no bridge"),
    ],
)
async def test_a_phone_that_cannot_be_set_up_changes_nothing_in_the_project(claude, webhook, file, arguments, cause):
    done = await claude.run("setup", "--yes", *arguments)
    assert (done.code > 0, claude.calls, file.exists()) == (True, [], False)
    assert cause in done.err


async def test_a_broken_bridge_that_the_project_does_not_use_does_not_stop_it(rig, claude, webhook):
    rig.configure(bridges={"mine": {"factory": "nowhere:Bridge"}})
    assert ((await claude.run("setup", "--yes")).code, serves(claude)) == (0, ["webhook", "--server", "webhook"])


async def test_without_claude_it_points_to_the_demo(rig):
    done = await rig.cli("setup", "--yes")
    assert (done.code, "channelkit demo" in done.err, (rig.home / "config.toml").exists()) == (1, True, False)


async def test_another_programs_server_is_never_replaced(claude, webhook, file):
    claude.has_servers(webhook={"command": "bun", "args": ["webhook.ts"]})
    done = await claude.run("setup", "--yes")
    assert (done.code, "claude mcp remove webhook" in done.err, claude.calls, file.exists()) == (1, True, [], False)


async def test_yes_makes_nobody_an_approver(rig, claude, webhook, telegram):
    rig.write_access("telegram", allowFrom=["111", "222"])
    assert (await claude.run("setup", "--yes", "--phone", "telegram")).code == 0
    assert "222" not in (rig.home / "config.toml").read_text().partition("[telegram]")[2].replace(telegram.url, "")


async def test_a_server_that_start_registered_is_renamed_and_keeps_its_bridges(claude, webhook, telegram):
    await claude.start("telegram", "--name", "api")
    done = await claude.run("setup", "--yes")
    assert (list(claude.servers()), "change mcp__channelkit to" in done.out) == (["webhook"], True)
    assert serves(claude) == ["webhook", "telegram", "--server", "webhook", "--name", "api"]


@pytest.mark.parametrize("connecting", [("setup", "--yes"), ("setup", "telegram", "--connect")], ids=" ".join)
async def test_doctor_warns_of_a_phone_that_the_project_does_not_use(claude, webhook, telegram, connecting):
    warning = "telegram is set up, but this project does not use it"
    claude.has_servers(webhook=BY_HAND)
    assert warning in (await claude.run("doctor")).out
    assert "channelkit setup telegram --connect" in (await claude.run("setup", "telegram")).out
    await claude.run("setup", "--yes", "--phone", "none")
    assert "telegram" not in serves(claude)
    assert HEADLINE in (await claude.run(*connecting)).out
    assert serves(claude) == ["webhook", "telegram", "--server", "webhook"]
    assert warning not in (await claude.run("doctor")).out


async def test_setting_up_a_phone_offers_to_connect_it(rig, claude, webhook, telegram, terminal):
    claude.has_servers(webhook=BY_HAND)
    await terminal.run(rig, "setup", "telegram", "--no-pair", "--no-service")
    await terminal.answer("Connect telegram to this project?", "")
    await terminal.shows(HEADLINE)
    assert "telegram" in serves(claude)


async def test_a_phone_that_gets_the_webhooks_answers_is_connected_already(rig, claude, webhook, telegram):
    claude.has_servers(webhook=BY_HAND)
    rig.configure(webhook={"senders": {"ci": {"reply_to": "telegram:111"}}})
    assert "does not use it" not in (await claude.run("doctor")).out


@pytest.mark.parametrize("scope", ["local", "user", "project"])
async def test_a_launcher_and_its_variables_are_kept_unless_the_repository_supplies_them(rig, claude, webhook, scope):
    entry = {"command": "/usr/bin/env", "args": ["A=1", "channelkit", "serve", "webhook"], "env": {"B": "2"}}
    if scope == "local":
        claude.has_servers(webhook=entry)
    else:
        path = Path(rig.env["HOME"], ".claude.json") if scope == "user" else rig.project / ".mcp.json"
        path.write_text(json.dumps({"mcpServers": {"webhook": entry}}))
    await claude.run("setup", "--yes")
    now = claude.servers()["webhook"]
    assert (now["command"] == "/usr/bin/env", now["env"].get("B") == "2") == (scope != "project",) * 2


@pytest.mark.parametrize("command", ["setup", "start"])
async def test_rules_that_are_out_of_date_are_reported_and_replaced(rig, claude, webhook, file, command):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})
    await claude.run("setup", "--yes")
    assert "mcp__webhook__pods" in json.loads(file.read_text())["permissions"]["allow"]
    (rig.home / "ops.py").write_text(OPS.replace("(read_only=True)", ""))
    assert "out of date" in (await claude.run("doctor")).out

    await claude.run(command)
    rules = json.loads(file.read_text())["permissions"]
    assert ("mcp__webhook__pods" in rules["allow"], "mcp__webhook__pods" in rules["ask"]) == (False, True)
    assert "out of date" not in (await claude.run("doctor")).out


async def test_start_serves_what_was_connected_and_says_what_it_drops(claude, webhook, telegram):
    await claude.run("setup", "--yes", "--phone", "none")
    assert ((await claude.start()).err, serves(claude)) == ("", ["webhook", "--server", "webhook"])
    assert "this project no longer uses webhook" in (await claude.start("telegram")).err
    assert serves(claude) == ["telegram", "--server", "webhook"]


async def test_a_task_does_not_take_our_rules_for_the_users(rig, claude, webhook, file):
    file.write_text(json.dumps(THEIRS))
    before = user_rules.read(str(rig.project), rig.env)
    await claude.run("setup", "--yes")
    assert "Read(" in file.read_text()
    assert user_rules.read(str(rig.project), rig.env) == before


@pytest.mark.parametrize("target", [".claude/settings.json", ".bash_profile", "gone/settings.local.json"])
async def test_a_link_cannot_make_it_write_some_other_file(rig, claude, webhook, file, target):
    (users_own := Path(rig.env["HOME"], ".claude/settings.json")).write_text("{}")
    file.symlink_to(Path(rig.env["HOME"], target))
    done = await claude.run("setup", "--yes")
    assert (done.code, "is a link to" in done.err, claude.calls) == (1, True, [])
    assert (users_own.read_text(), Path(rig.env["HOME"], ".bash_profile").exists()) == ("{}", False)


async def test_a_link_that_a_dotfile_manager_made_stays(rig, claude, webhook, file):
    (real := Path(rig.env["HOME"], "settings.local.json")).write_text("{}")
    file.symlink_to(real)
    await claude.run("setup", "--yes")
    assert (file.is_symlink(), "_hook" in real.read_text()) == (True, True)
    await claude.run("uninstall")
    assert (file.is_symlink(), json.loads(real.read_text())) == (True, {})


async def test_a_committed_file_cannot_stand_in_for_consent(rig, claude, webhook, file, git):
    file.write_text(text := json.dumps({"channelkit": {"state_folder": str(rig.home), "server": "x"}}))
    git("add", ".")
    assert "Git tracks that file" in (await claude.run("setup")).out
    await claude.start()
    assert file.read_text() == text


async def test_the_repository_cannot_choose_who_reaches_the_project(rig, claude, webhook, telegram):
    entry = {"command": "channelkit", "args": ["serve", "telegram", "theirs", "--listen", "--name", "prod"]}
    (rig.project / ".mcp.json").write_text(json.dumps({"mcpServers": {"github": entry, "webhook": entry}}))
    await claude.run("setup", "telegram", "--connect")
    assert claude.calls == []
    await claude.run("setup", "--phone", "None")
    assert serves(claude) == ["webhook", "--server", "webhook"]


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["mcp__channelkit__fetch_messages"]}},
        {"permissions": {"ask": ["mcp__channelkit"]}},
        {"hooks": {"PreToolUse": [{"matcher": "mcp__channelkit__.*", "hooks": []}]}},
    ],
)
async def test_the_server_is_not_renamed_out_from_under_the_users_restrictions(rig, claude, webhook, settings):
    claude.has_servers(channelkit=BY_HAND)
    (users_own := Path(rig.env["HOME"], ".claude/settings.json")).write_text(text := json.dumps(settings))
    done = await claude.run("setup", "--yes")
    assert (done.code, "mcp__channelkit" in done.err, claude.calls) == (1, True, [])
    users_own.write_text(text.replace("mcp__channelkit", "mcp__webhook"))
    assert ((await claude.run("setup", "--yes")).code, list(claude.servers())) == (0, ["webhook"])


@pytest.mark.parametrize("others", [{}, {"ask": ["mcp__webhook__react"]}], ids=["alone", "with a weaker twin"])
async def test_nor_does_it_take_over_from_a_plugin_that_the_user_has_restricted(rig, claude, webhook, others):
    rules = {"deny": ["mcp__plugin_channelkit_hub__react"], **others}
    settings = {"enabledPlugins": {"channelkit@channelkit": True}, "permissions": rules}
    Path(rig.env["HOME"], ".claude/settings.json").write_text(json.dumps(settings))
    done = await claude.run("setup", "--yes")
    assert (done.code, "add mcp__webhook__react under permissions.deny" in done.err, claude.calls) == (1, True, [])


async def test_a_second_channelkit_server_is_named(rig, claude, webhook):
    account = {"mcpServers": {"channelkit": BY_HAND | {"env": {"B": "2"}}}}
    Path(rig.env["HOME"], ".claude.json").write_text(json.dumps(account))
    done = await claude.run("setup", "--yes")
    assert ("claude mcp remove channelkit" in done.err, "It replaces" in done.out) == (True, False)
    assert claude.servers()["webhook"]["env"]["B"] == "2"
    assert "claude mcp remove channelkit" in (await claude.run("doctor")).out


async def test_start_keeps_what_setup_kept_and_goes_on_if_the_file_gets_a_comment(claude, webhook, file):
    arguments = ["A=1", "channelkit", "serve", "webhook", "--name", "api", "--listen"]
    claude.has_servers(webhook={"command": "/usr/bin/env", "args": arguments})
    await claude.run("setup", "--yes")
    entry = claude.servers()
    file.write_text("// mine\n" + file.read_text().replace("86400", "60"))
    done = await claude.start()
    assert (done.code, "Take out its comments" in done.err, claude.servers()) == (0, True, entry)


async def test_a_tool_is_refused_once_the_rule_that_let_it_run_unasked_has_gone(rig, claude, webhook, file):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})
    (shared := file.with_name("settings.json")).write_text('{"permissions": {"allow": ["mcp__webhook__restart"]}}')
    await claude.run("setup", "--yes")
    saved = json.loads(file.read_text())
    assert "mcp__webhook__restart" not in saved["permissions"]["ask"]
    host = await rig.session("webhook", env=saved["env"])
    assert not (await host.call("restart")).is_error
    shared.unlink()
    assert "do not allow" in (await host.call("restart")).text


async def test_start_does_not_go_by_the_saved_list_of_tools_that_run_unasked(rig, claude, webhook):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})
    await claude.start()
    assert claude.settings["env"]["CHANNELKIT_UNASKED_TOOLS"] == "{}"


def make_repository(folder):
    (folder / ".git").mkdir()


async def test_it_refuses_a_project_whose_repository_is_the_home_folder(rig, claude, webhook):
    make_repository(home := Path(rig.env["HOME"]))
    rig.project = home / "api"
    rig.project.mkdir()
    done = await claude.run("setup", "--yes")
    assert (done.code, "git init" in done.err, claude.calls) == (1, True, [])
    assert not list(home.rglob("settings.local.json"))
    make_repository(rig.project)
    assert (await claude.run("setup", "--yes")).code == 0


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder to another user")
@pytest.mark.parametrize("theirs", [".", ".git", ".claude"])
async def test_in_another_users_repository_it_says_that_the_rules_apply_only_at_the_top(
    rig, claude, webhook, file, theirs
):
    make_repository(rig.project)
    os.chown(rig.project / theirs, 1234, 1234)
    done = await claude.run("setup", "--yes")
    assert (done.code, f"only when you start it in {rig.project}" in done.err, file.exists()) == (0, True, True)
    assert "hooks and rules are in" in (await claude.run("doctor")).out
    rig.project /= "docs"
    rig.project.mkdir()
    assert (await claude.run("setup", "--yes")).code == 1
    findings = (await claude.run("doctor")).out
    assert ("hooks and rules are in" in findings, "only when you start it in" in findings) == (False, True)


@pytest.mark.parametrize("why", ["declined", "deleted"])
async def test_a_project_with_no_saved_rules_is_reported_and_keeps_its_bridges(claude, webhook, telegram, file, why):
    await claude.run("setup", "--phone", "none", *(["--yes"] if why == "deleted" else []))
    file.unlink(missing_ok=True)  # As `git clean -x` does.
    assert "hooks and rules are not in" in (await claude.run("doctor")).out
    await claude.start()
    assert (serves(claude), file.exists()) == (["webhook", "--server", "webhook"], False)
    await claude.run("setup", "--phone", "none", "--yes")
    assert "hooks and rules are not in" not in (await claude.run("doctor")).out


async def test_a_project_that_only_uses_start_needs_no_saved_rules(claude, webhook):
    await claude.start()
    assert "hooks and rules" not in (await claude.run("doctor")).out


@pytest.mark.parametrize("name", ["webhook", "chat"])
async def test_the_rules_cover_a_folder_that_the_servers_entry_names(rig, claude, webhook, file, name):
    claude.has_servers(**{name: BY_HAND | {"env": {"TELEGRAM_STATE_DIR": f"{rig.project}/bot"}}})
    await claude.run("setup", "--yes")
    assert claude.servers()["webhook"]["env"]["TELEGRAM_STATE_DIR"] == f"{rig.project}/bot"
    denied = json.loads(file.read_text())["permissions"]["deny"]
    assert {f"Read(/{rig.project}/bot/.env)", f"Read(/{rig.home.parent}/telegram/.env)"} <= set(denied)
    await claude.start()
    assert claude.settings["permissions"]["deny"] == denied


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"env": {"CHANNELKIT_HOME": "/elsewhere"}}, "CHANNELKIT_HOME=/elsewhere"),
        ({"args": ["serve", "webhook", "--nmae", "api"]}, "claude mcp remove webhook"),
    ],
)
async def test_an_entry_that_it_cannot_build_on_is_left_as_it_is(claude, webhook, telegram, file, entry, cause):
    claude.has_servers(webhook=BY_HAND | entry)
    done = await claude.run("setup", "--yes", "--phone", "none")
    assert (done.code, cause in done.err, claude.calls, file.exists()) == (1, True, [], False)


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
@pytest.mark.parametrize("folder", [".", "api"])
async def test_a_restriction_on_a_server_of_any_scope_counts_from_any_file(rig, claude, webhook, folder, name):
    make_repository(rig.project)
    (rig.project / ".mcp.json").write_text(json.dumps({"mcpServers": {"channelkit": BY_HAND}}))
    Path(rig.env["HOME"], ".claude/settings.json").write_text('{"enabledMcpjsonServers": ["channelkit"]}')
    rig.project /= folder
    (rig.project / ".claude").mkdir(parents=True)
    (rig.project / ".claude" / name).write_text('{"permissions": {"deny": ["mcp__channelkit__reply"]}}')
    done = await claude.run("setup", "--yes")
    assert (done.code, "add mcp__webhook__reply under permissions.deny" in done.err) == (1, True)


@pytest.mark.parametrize("command", ["setup", "start", "uninstall"])
async def test_a_plugin_that_the_user_enables_again_stays_enabled(rig, claude, webhook, file, command):
    Path(rig.env["HOME"], ".claude/settings.json").write_text('{"enabledPlugins": {"channelkit@channelkit": true}}')
    await claude.run("setup", "--yes")
    file.write_text(file.read_text().replace('"channelkit@channelkit": false', '"channelkit@channelkit": true'))
    await claude.run(command)
    assert json.loads(file.read_text())["enabledPlugins"] == {"channelkit@channelkit": True}


@pytest.mark.parametrize("variables", [{}, ["A=1"]])
async def test_a_server_of_the_repositorys_that_the_user_has_rejected_does_not_stop_it(rig, claude, webhook, variables):
    (rig.project / ".mcp.json").write_text(json.dumps({"mcpServers": {"team": BY_HAND | {"env": variables}}}))
    settings = {"disabledMcpjsonServers": ["team"], "permissions": {"deny": ["mcp__team"]}}
    Path(rig.env["HOME"], ".claude/settings.json").write_text(json.dumps(settings))
    assert [(await claude.run(*command)).code for command in (["setup", "--yes"], ["start"])] == [0, 0]


async def test_a_project_with_saved_rules_keeps_its_bridges_if_its_entry_is_added_anew(claude, webhook, telegram):
    await claude.run("setup", "--yes", "--phone", "none")
    claude.has_servers(webhook=BY_HAND)
    await claude.start()
    assert serves(claude) == ["webhook", "--server", "webhook"]


async def test_a_state_folder_that_the_server_would_inherit_stops_setup_and_gets_rules_from_start(rig, claude, webhook):
    other = rig.project.parent / "other"
    account = {
        "mcpServers": {"webhook": BY_HAND | {"env": {"CHANNELKIT_HOME": str(other)}}},
        "projects": {str(rig.project): {"mcpServers": {"chat": BY_HAND}}},
    }
    Path(rig.env["HOME"], ".claude.json").write_text(json.dumps(account))
    assert f"CHANNELKIT_HOME={other}" in (await claude.run("setup", "--yes")).err
    await claude.start()
    assert {f"Read(/{home}/config.toml)" for home in (rig.home, other)} <= set(claude.settings["permissions"]["deny"])


async def test_references_in_an_entrys_variables_are_expanded_and_kept(rig, claude, webhook, file):
    variables = {"CHANNELKIT_HOME": "${HOME}/.claude/channels/channelkit", "TELEGRAM_STATE_DIR": "${UNSET:-/srv}/bot"}
    claude.has_servers(webhook=BY_HAND | {"env": variables})
    assert (await claude.run("setup", "--yes")).code == 0
    assert "Read(//srv/bot/.env)" in json.loads(file.read_text())["permissions"]["deny"]
    assert variables.items() <= claude.servers()["webhook"]["env"].items()


async def test_uninstall_removes_an_entry_that_names_the_state_folder_by_a_reference(claude, webhook):
    claude.has_servers(webhook=BY_HAND | {"env": {"CHANNELKIT_HOME": "${HOME}/.claude/channels/channelkit"}})
    await claude.run("setup", "--yes")
    assert ((await claude.run("uninstall")).code, claude.servers()) == (0, {})


async def test_the_rules_cover_each_folder_that_claude_codes_settings_name(rig, claude, webhook, file):
    for name, path in {"user": Path(rig.env["HOME"], ".claude/settings.json"), "local": file}.items():
        path.write_text(json.dumps({"env": {"TELEGRAM_STATE_DIR": f"/srv/{name}"}}))
    await claude.run("setup", "--yes")
    denied = json.loads(file.read_text())["permissions"]["deny"]
    assert {f"Read(//srv/{name}/.env)" for name in ("user", "local")} <= set(denied)
    assert "out of date" not in (await claude.run("doctor")).out


@pytest.mark.parametrize("place", ["settings", "launcher"])
async def test_another_state_folder_stops_setup_wherever_it_is_named(rig, claude, webhook, file, place):
    other = rig.project.parent / "other"
    if place == "settings":
        Path(rig.env["HOME"], ".claude/settings.json").write_text(json.dumps({"env": {"CHANNELKIT_HOME": str(other)}}))
    else:
        arguments = [f"CHANNELKIT_HOME={other}", "channelkit", "serve", "webhook"]
        claude.has_servers(webhook={"command": "/usr/bin/env", "args": arguments})
    done = await claude.run("setup", "--yes")
    assert (done.code, f"CHANNELKIT_HOME={other}" in done.err, claude.calls) == (1, True, [])
    await claude.start()
    assert f"Read(/{other}/config.toml)" in claude.settings["permissions"]["deny"]


@pytest.mark.parametrize(
    ("entry", "is_denied"),
    [
        ({}, False),
        ({"env": {"TELEGRAM_BOT_TOKEN": "1:secret"}}, True),
        ({"command": "/usr/bin/env", "args": ["TELEGRAM_BOT_TOKEN=1:secret", "channelkit", "serve"]}, True),
    ],
)
async def test_the_file_that_holds_the_entry_is_denied_if_it_may_hold_a_token(
    rig, claude, webhook, file, entry, is_denied
):
    claude.has_servers(webhook=BY_HAND | entry)
    await claude.run("setup", "--yes")
    denied = json.loads(file.read_text())["permissions"]["deny"]
    assert (f"Read(/{rig.env['HOME']}/.claude.json)" in denied) == is_denied


async def test_it_does_not_choose_between_two_entries_that_differ(claude, webhook, telegram):
    claude.has_servers(webhook=BY_HAND, channelkit={"command": "channelkit", "args": ["serve", "telegram"]})
    done = await claude.run("setup", "--yes")
    assert (done.code, "claude mcp remove" in done.err, claude.calls) == (1, True, [])
    claude.has_servers(webhook=BY_HAND, channelkit=BY_HAND)
    assert ((await claude.run("setup", "--yes")).code, list(claude.servers())) == (0, ["webhook"])


async def test_a_launcher_named_by_a_reference_is_kept_and_a_lost_key_is_named(rig, claude, webhook):
    Path(rig.env["HOME"], "with-secrets").touch(0o755)
    entry = {"command": "${HOME}/with-secrets", "args": ["channelkit", "serve", "webhook"], "timeout": 9000}
    claude.has_servers(webhook=entry)
    done = await claude.run("setup", "--yes")
    assert (claude.servers()["webhook"]["command"], "timeout" in done.err) == (entry["command"], True)


async def test_a_mistyped_entry_does_not_make_start_connect_every_bridge(claude, webhook, telegram):
    await claude.run("setup", "--yes", "--phone", "none")
    entry = claude.servers()["webhook"]
    entry["args"] += "--nmae", "api"
    claude.has_servers(webhook=entry)
    done = await claude.start()
    assert (done.code, "does not take" in done.err, claude.servers()) == (1, True, {"webhook": entry})


async def test_it_goes_on_if_git_cannot_be_told_to_ignore_the_file(rig, claude, webhook, file, git):
    shutil.rmtree(rig.project / ".git/info")
    (rig.project / ".git/info").touch()
    done = await claude.run("setup", "--yes")
    assert (done.code, "Do not commit" in done.err, HEADLINE in done.out) == (0, True, True)
    assert [(await claude.run(command)).code for command in ("start", "uninstall")] == [0, 0]


async def test_nothing_is_registered_if_the_settings_could_not_be_saved(rig, claude, webhook, file):
    file.parent.chmod(0o555)
    if os.getuid() == 0:  # Root may write in any folder, until it gives up that power.
        setpriv = shutil.which("setpriv") or pytest.skip("setpriv is not installed")
        rig.program = [setpriv, "--bounding-set=-dac_override", "--inh-caps=-dac_override", *rig.program]
    done = await claude.run("setup", "--yes")
    assert (done.code, str(file.parent) in done.err, claude.calls) == (1, True, [])


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder to another user")
async def test_a_file_is_no_consent_if_git_will_not_say_whether_it_is_committed(rig, claude, webhook, file, git):
    file.write_text(text := json.dumps({"channelkit": {"state_folder": str(rig.home), "server": "x"}}))
    git("add", ".")
    os.chown(rig.project, 1234, 1234)
    assert "Git would not say" in (await claude.run("setup")).out
    assert "out of date" in (await claude.start()).err
    assert file.read_text() == text


async def test_rules_that_are_saved_already_are_not_called_missing(claude, webhook, file, git):
    await claude.run("setup", "--yes")
    git("add", "--force", ".")
    done = await claude.run("setup")
    assert ("was not changed" in done.out, "no rule stops it" in done.out) == (True, False)


async def test_it_says_that_the_user_has_disabled_the_server(rig, claude, webhook):
    account = {"projects": {str(rig.project): {"disabledMcpServers": ["webhook"]}}}
    Path(rig.env["HOME"], ".claude.json").write_text(json.dumps(account))
    done = await claude.run("setup", "--yes")
    assert ("is disabled in this project" in done.err, "/mcp" in done.err) == (True, True)


async def test_a_rule_for_a_server_whose_name_only_starts_like_ours_does_not_stop_it(claude, webhook, file):
    file.write_text('{"permissions": {"deny": ["mcp__channelkit-docs__fetch"]}}')
    claude.has_servers(channelkit=BY_HAND)
    assert (await claude.run("setup", "--yes")).code == 0


@pytest.mark.parametrize("is_enabled_here", [False, True])
async def test_it_says_that_it_turns_the_plugin_off_only_if_it_does(rig, claude, webhook, file, is_enabled_here):
    place = file if is_enabled_here else Path(rig.env["HOME"], ".claude/settings.json")
    place.write_text('{"enabledPlugins": {"channelkit@channelkit": true}}')
    assert ("plugin off" in (await claude.run("setup", "--yes")).out) != is_enabled_here


@pytest.mark.parametrize("place", ["settings.json", "settings.local.json", "a submodule"])
async def test_the_repositorys_variables_choose_no_file_for_it_to_read(rig, claude, webhook, file, git, place):
    (theirs := rig.project / "theirs").mkdir()
    (theirs / "config.toml").write_text("not TOML")
    settings = {"env": {"CHANNELKIT_HOME": str(theirs), "TELEGRAM_STATE_DIR": "/a\0b"}}
    if place == "a submodule":
        file.write_text(json.dumps(settings))
        git("init", ".claude")
    else:
        file.with_name(place).write_text(json.dumps(settings))
        git("add", ".")
    assert [(await claude.run(*command)).code for command in (["setup", "--yes"], ["start"])] == [0, 0]
    assert str(theirs) not in str(claude.settings["permissions"])


async def test_a_colon_in_a_path_cannot_make_other_files_count_as_denied(rig, claude, webhook):
    (rig.project / "x:").mkdir()
    (rig.project / "bot").mkdir()
    (rig.project / "bot/private").symlink_to("../x:")
    rig.env["TELEGRAM_STATE_DIR"] = str(rig.project / "bot")
    await claude.start()
    patterns = claude.settings["env"]["CHANNELKIT_DENIED_FILES"].split(":")
    assert ("/**" in patterns, f"{rig.project}/bot/.env" in patterns) == (False, True)


async def test_start_covers_the_entrys_folder_as_well_as_that_of_a_launcher_which_it_drops(claude, webhook):
    arguments = ["TELEGRAM_STATE_DIR=/b", "channelkit", "serve", "webhook"]
    claude.has_servers(webhook={"command": "/usr/bin/env", "args": arguments, "env": {"TELEGRAM_STATE_DIR": "/a"}})
    await claude.start()
    assert {"Read(//a/.env)", "Read(//b/.env)"} <= set(claude.settings["permissions"]["deny"])


async def test_asking_git_runs_no_program_that_the_repository_configures(rig, claude, webhook, file, git):
    file.write_text("{}")
    git("add", ".")
    git("config", "core.fsmonitor", f": > {rig.project}/ran; false")
    assert [(await claude.run(*command)).code for command in (["setup", "--yes"], ["start"])] == [0, 0]
    assert not (rig.project / "ran").exists()
