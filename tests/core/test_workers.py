"""When no worker starts, and who is told. tests/real_client has the workers that do start."""

import json
from pathlib import Path

import pytest

from channelkit.claude import client
from channelkit.ipc.locations import claude_folder
from channelkit.testing import until
from channelkit.workers import backoff, conditions, pool, process, user_rules
from tests.support import scripted_worker
from tests.support.steps import settle
from tests.support.workplace import KEY, Workplace

KEEP = pool.WorkerPool._keep


@pytest.fixture
def place(rig):
    return Workplace(rig)


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """The projects for which a worker would have run."""
    names = []

    async def keep(_, worker, env):
        names.append(worker.project.name)

    monkeypatch.setattr(pool.WorkerPool, "_keep", keep)
    return names


@pytest.fixture(autouse=True)
def as_if_the_sdk_were_installed(rig, tmp_path, monkeypatch):
    """No test here runs it, and the light install lacks it."""
    monkeypatch.setattr(conditions, "has_extra", lambda: True)
    (site := tmp_path / "site").mkdir()
    (site / "claude_agent_sdk.py").touch()
    rig.env["PYTHONPATH"] = str(site)


@pytest.fixture
def really_started(started, monkeypatch):
    monkeypatch.setattr(pool.WorkerPool, "_keep", KEEP)


@pytest.fixture
def listed(place):
    place.list()


async def refusal(rig, chat):
    await chat.say("/new api")
    await chat.say("hello")
    told = await rig.skip_until(lambda: [each for each in chat.texts() if "No worker can run" in each])
    await rig.clock.advance(600)
    await settle(rig)
    assert sum("No worker can run" in each for each in chat.texts()) == 1
    assert [each.state for each in rig.events()] == ["stored"]
    return told[0]


async def test_without_a_listed_project_nothing_starts(rig, place, chat, started):
    await chat.say("/new api")
    await chat.say("hello")
    await settle(rig)
    assert "No project is listed" in chat.texts()[0] and not started


@pytest.mark.parametrize(("sender", "name"), [("2", "api"), ("1", "/tmp"), ("1", "../api"), ("1", "")])
async def test_only_an_approver_starts_one_and_only_by_a_listed_name(rig, listed, chat, started, sender, name):
    await chat.say(f"/new {name}", sender)
    await chat.say("hello", sender)
    await settle(rig)
    assert not started


@pytest.mark.parametrize(("keys", "wanted"), [({"session": "api"}, ["api"]), ({"session": "docs"}, []), ({}, [])])
async def test_an_alert_starts_one_only_for_its_own_project(rig, listed, webhook, started, keys, wanted):
    rig.configure(webhook={"senders": {"ci": keys}})
    await rig.start("webhook")
    await webhook.send("disk full")
    await rig.skip_until(lambda: started == wanted)
    await settle(rig)
    assert started == wanted


async def test_none_starts_beside_a_terminal_even_one_on_another_bridge(rig, listed, chat, webhook, started):
    rig.configure(webhook={"senders": {"ci": {"session": "api"}}})
    await rig.start("webhook")
    await rig.session("chat", name="mine")
    await webhook.send("disk full")
    await chat.say("/new api")
    await chat.shown("/use mine")
    await settle(rig)
    assert not started


async def test_none_stands_in_for_a_session_whose_client_dropped_the_event(rig, listed, webhook, started):
    rig.configure(webhook={"senders": {"ci": {"session": "api"}}})
    await rig.start("webhook")
    host = await rig.session("webhook", name="api", transcript=False)
    await webhook.send("disk full")
    await host.next_event()
    await host.close()
    await rig.skip_until(lambda: not rig.status()["sessions"])
    await settle(rig)
    assert [each.state for each in rig.events()] == ["stored"] and not started


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ANTHROPIC_API_KEY": ""}, "neither ANTHROPIC_API_KEY"),
        ({"CLAUDE_CODE_OAUTH_TOKEN": "abc"}, "claude.ai sign-in"),
        ({"ANTHROPIC_API_KEY": "sk-ant-oat01-" + "x" * 40}, "claude.ai sign-in"),
        ({"ANTHROPIC_AUTH_TOKEN": "sk-ant-oat01-" + "x" * 40}, "claude.ai sign-in"),
        ({"ANTHROPIC_CUSTOM_HEADERS": "Authorization: Bearer sk-ant-oat01-" + "x" * 40}, "claude.ai sign-in"),
    ],
)
async def test_it_needs_a_key_of_its_own(rig, place, listed, chat, started, variables, cause):
    place.write_env(**variables)
    assert cause in await refusal(rig, chat) and not started
    place.write_env()
    await rig.skip_until(lambda: started)


async def test_a_missing_extra_is_told(rig, listed, chat, monkeypatch):
    monkeypatch.setattr(conditions, "has_extra", lambda: False)
    assert "extra `workers`" in await refusal(rig, chat)


@pytest.mark.parametrize("managed", ["{}", '{"channelsEnabled": false}', '{"channelsEnabled": "true"}', "{", "[]"])
async def test_managed_settings_that_keep_channels_off_keep_workers_off(
    rig, listed, chat, started, tmp_path, monkeypatch, managed
):
    monkeypatch.setattr(client, "MANAGED_FOLDER", str(tmp_path))
    (tmp_path / "managed-settings.json").write_text(managed)
    assert "managed settings" in await refusal(rig, chat) and not started
    (tmp_path / "managed-settings.json").write_text(json.dumps({"channelsEnabled": True}))
    await rig.skip_until(lambda: started)


@pytest.mark.parametrize("main_file", [None, '{"channelsEnabled": true}'])
async def test_a_drop_in_that_keeps_channels_off_keeps_workers_off(
    rig, listed, chat, started, tmp_path, monkeypatch, main_file
):
    monkeypatch.setattr(client, "MANAGED_FOLDER", str(tmp_path))
    if main_file:
        (tmp_path / "managed-settings.json").write_text(main_file)
    (drop_ins := tmp_path / "managed-settings.d").mkdir()
    (drop_ins / "10-off.json").write_text('{"channelsEnabled": false}')
    assert "keep channels off" in await refusal(rig, chat) and not started
    (drop_ins / "20-on.json").write_text('{"channelsEnabled": true}')
    await rig.skip_until(lambda: started)


async def test_a_folder_that_links_to_itself_is_told_as_missing(rig, place, chat):
    (loop := place.folder / "loop").symlink_to(loop)
    place.list(path=str(loop))
    await rig.clock.advance(2)
    assert "its folder is missing" in await refusal(rig, chat)


async def test_the_sign_in_and_its_own_key_are_denied_to_it(rig, place, listed, chat, really_started, monkeypatch):
    jobs = []

    async def run(worker, handlers, bridges, env, prepare, on_report):
        jobs.append(await prepare())

    monkeypatch.setattr(process.WorkerProcess, "run", run)
    await chat.say("/new api")
    await rig.skip_until(lambda: jobs)
    sign_in = Path(claude_folder(rig.env), ".credentials.json")
    wanted = {f"{tool}(/{path})" for tool in ("Read", "Edit") for path in (sign_in, place.env_file)}
    assert wanted <= set(jobs[0].settings["permissions"]["deny"])


async def test_with_no_approver_a_prompt_is_denied_and_the_asker_is_told(
    rig, place, listed, chat, really_started, monkeypatch
):
    monkeypatch.setattr(process, "COMMAND", scripted_worker.COMMAND)
    await chat.say("/new api")
    await until(lambda: rig.status()["sessions"])
    rig.configure(bridges={"chat": {"approvers": []}})
    await rig.skip_until(lambda: not chat.core.approves("1"))
    await chat.say("ask: make deploy")
    await until(lambda: "nobody decided" in (place.config_folder / "heard.jsonl").read_text())
    await chat.shown("was denied, since it has no approver")
    assert not chat.open_cards()


@pytest.mark.parametrize("name", ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS"])
async def test_a_gateways_token_or_any_cloud_provider_will_do(rig, place, listed, chat, started, name):
    place.write_env(**{"ANTHROPIC_API_KEY": "", name: "1"})
    await chat.say("/new api")
    await rig.skip_until(lambda: started)


def test_a_worker_inherits_the_hubs_proxy_and_certificates_and_none_of_its_secrets(place):
    network = {"HTTPS_PROXY": "http://127.0.0.1:1", "no_proxy": "localhost", "SSL_CERT_FILE": "/ca.pem"}
    env = conditions.environment(place.env_file, network | {"GITHUB_TOKEN": "x"}, place.config_folder)
    assert network.items() <= env.items() and env["NODE_EXTRA_CA_CERTS"] == "/ca.pem" and "GITHUB_TOKEN" not in env


async def test_a_crash_loop_backs_off_and_is_told(rig, listed, chat, really_started, monkeypatch):
    tries = []

    async def crash(*_):
        tries.append(rig.clock.steady())
        raise OSError(f"no luck with {KEY}")

    monkeypatch.setattr(process.WorkerProcess, "run", crash)
    await chat.say("/new api")
    await chat.say("hello")
    await rig.skip_until(lambda: len(tries) == 4)
    assert tries[3] - tries[2] >= 4 * backoff.FIRST_PAUSE_S
    assert KEY not in (await chat.shown("it has stopped: OSError: no luck"))[1].text


async def test_setup_says_what_it_allows_and_who_pays_before_it_lists(rig, place):
    command = "setup", "workers", "--name", "api", "--env-file", str(place.env_file)
    unconfirmed = await rig.cli(*command)
    assert "You pay for it" in unconfirmed.out and "nothing was saved" in unconfirmed.err
    assert "Claude can now work on api" in (await rig.cli(*command, "--yes")).out
    assert "the same path" in (await rig.cli(*command, "--name", "twin", "--yes")).err
    assert "a worker can run for api" in (await rig.cli("doctor")).out
    place.env_file.unlink()
    assert "its env_file is missing" in (await rig.cli("doctor")).out


@pytest.mark.parametrize("where", ["in it", "linked from it", "linked into it", "in another project"])
async def test_an_env_file_inside_a_listed_project_is_refused_with_the_remedy(rig, place, chat, started, where):
    (other := rig.project.parent / "docs").mkdir()
    rig.configure(hub={"projects": {"docs": {"path": str(other), "env_file": str(place.env_file)}}})
    inside = (other if where == "in another project" else rig.project) / "key.env"
    inside.symlink_to(place.env_file) if where == "linked from it" else inside.write_text(place.env_file.read_text())
    (link := rig.project.parent / "link.env").symlink_to(inside)
    env_file = str(link if where == "linked into it" else inside)
    place.list(env_file=env_file)
    await rig.clock.advance(2)
    assert "move the file out of" in await refusal(rig, chat) and not started
    assert "move the file out of" in (await rig.cli("doctor")).out
    assert "nothing was saved" in (await rig.cli("setup", "workers", "--name=api", "--env-file", env_file, "--yes")).err


@pytest.mark.parametrize("whose", ["channelkit's", "a bridge's"])
async def test_a_project_that_holds_a_folder_of_tokens_is_refused(rig, place, chat, started, whose):
    if whose == "a bridge's":
        rig.env["TELEGRAM_STATE_DIR"] = str(rig.project / "telegram")
    place.list(path=str(rig.project) if whose == "a bridge's" else rig.env["HOME"])
    await rig.clock.advance(2)
    assert "is inside it, where Claude could read" in await refusal(rig, chat) and not started


@pytest.mark.parametrize("name", [".env", "private", "private/keys/.session", "config.toml"])
async def test_none_starts_if_a_secret_is_a_link_into_the_project(rig, place, listed, chat, started, name):
    link = (rig.home if name == "config.toml" else rig.bridge_folder("chat")) / name
    link.parent.mkdir(parents=True, exist_ok=True)
    saved = place.folder / "saved"
    if link.exists():
        link.rename(saved)
    elif name == "private":
        saved.mkdir()
    else:
        saved.touch()
    link.symlink_to(saved)
    assert "is inside it, where Claude could read" in await refusal(rig, chat) and not started


@pytest.mark.parametrize("text", ['{"permissions": {"deny": ["Read(.env)"', '{"permissions": {"deny": "Read(.env)"}}'])
async def test_none_starts_while_the_users_rules_cannot_be_read(rig, listed, chat, started, text):
    Path(claude_folder(rig.env), "settings.json").write_text(text)
    assert "settings.json" in await refusal(rig, chat) and not started


async def test_the_users_rules_are_read_as_people_save_them_and_keep_their_meaning(rig, place):
    user = '\ufeff{\r\n// mine\r\n"permissions": {"deny": ["Read(/notes/**)", "Read(//etc/**)",], "allow": ["Bash"]}}'
    (rig.home.parents[1] / "settings.json").write_text(user)
    (rig.project / ".claude").mkdir()
    (rig.project / ".claude/settings.local.json").write_text(
        '{"permissions": {"ask": ["Edit(/src/**)", "Bash(/x *)"]}}'
    )
    (below := rig.project / "services/api").mkdir(parents=True)
    rules = user_rules.read(str(below), rig.env)
    assert rules["allow"] == ["Bash"]
    assert rules["deny"] == [f"Read(/{claude_folder(rig.env)}/notes/**)", "Read(//etc/**)"]
    assert rules["ask"][:3] == [f"Edit(/{below}/src/**)", f"Edit(/{rig.project}/src/**)", "Bash(/x *)"]


async def test_a_worktree_has_the_local_rules_of_its_main_checkout(rig, place):
    (rig.project / ".claude").mkdir()
    (rig.project / ".claude/settings.local.json").write_text('{"permissions": {"deny": ["WebFetch"]}}')
    (git_folder := rig.project / ".git/worktrees/fix").mkdir(parents=True)
    (git_folder / "commondir").write_text("../..\n")
    (worktree := rig.project.parent / "fix").mkdir()
    (worktree / ".git").write_text(f"gitdir: {git_folder}\n")
    assert user_rules.read(str(worktree), rig.env) == {"deny": ["WebFetch"], "ask": [], "allow": []}
