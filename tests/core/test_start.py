"""`channelkit start`, with a recording stand-in for `claude`. tests/real_client tries it against the real one."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest

from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.testing import free_port
from tests.support.webhook_client import TOKENS

STAND_IN = """
import json, os, signal, sys
with open(sys.argv[0] + ".calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if sys.argv[1:3] == ["mcp", "add"] and "--server" in sys.argv and "INTERRUPTS" in os.environ:
    os.kill(os.getppid(), signal.SIGINT)
    sys.exit(1)
if sys.argv[1:3] == ["mcp", "add"] and "REFUSAL" in os.environ and os.environ.get("REFUSED", "add") in sys.argv:
    sys.exit(os.environ["REFUSAL"])
if sys.argv[1] != "mcp":
    sys.exit(int(os.environ.get("STATUS", 0)))
if "KEEPS_SERVERS" in os.environ:
    path = os.path.expanduser("~/.claude.json")
    account = json.load(open(path)) if os.path.exists(path) else {}
    servers = account.setdefault("projects", {}).setdefault(os.getcwd(), {}).setdefault("mcpServers", {})
    servers.pop(sys.argv[3], None)
    if sys.argv[2] == "add":
        dashes = sys.argv.index("--")
        env = dict(each.removeprefix("--env=").split("=", 1) for each in sys.argv[4:dashes])
        servers[sys.argv[3]] = {"command": sys.argv[dashes + 1], "args": sys.argv[dashes + 2 :], "env": env}
    json.dump(account, open(path, "w"))
"""
OURS = {"command": "/moved/bin/channelkit", "args": ["serve"], "env": {"MY_TOKEN": "a=b c"}}


class Claude:
    def __init__(self, rig):
        self._rig = rig
        self._record = Path(rig.env["PATH"], "claude.calls")
        Path(rig.env["PATH"], "claude").write_text(f"#!{sys.executable}{STAND_IN}")
        Path(rig.env["PATH"], "claude").chmod(0o700)

    def has_servers(self, **servers):
        account = {"projects": {str(self._rig.project): {"mcpServers": servers}}}
        Path(self._rig.env["HOME"], ".claude.json").write_text(json.dumps(account))

    def servers(self):
        """The project's local servers. They follow `claude mcp` only while KEEPS_SERVERS is set."""
        account = json.loads(Path(self._rig.env["HOME"], ".claude.json").read_text())
        return account["projects"][str(self._rig.project)]["mcpServers"]

    async def start(self, *arguments):
        return await self.run("start", *arguments)

    async def run(self, *arguments):
        self._record.write_text("")
        done = await self._rig.cli(*arguments)
        self.calls = list(map(json.loads, self._record.read_text().splitlines()))
        return done

    @property
    def settings(self):
        return json.loads(self.calls[-1][3])


@pytest.fixture
def claude(rig):
    return Claude(rig)


async def test_it_registers_the_server_and_becomes_claude(rig, claude, webhook):
    rig.env["STATUS"] = "7"
    done = await claude.start("--name", "api", "--", "fix the build", "--model", "opus")
    _, adding, launch = claude.calls
    assert adding[:4] == ["mcp", "add", "webhook", "--"]
    assert Path(adding[4]).is_absolute()
    assert adding[-6:] == ["serve", "webhook", "--server", "webhook", "--name", "api"]
    assert launch[:3] == [DEVELOPMENT_FLAG, "server:webhook", "--settings"]
    assert launch[4:] == ["fix the build", "--model", "opus"]
    assert claude.settings["hooks"] == json.loads((await rig.cli("hooks", "--server", "webhook")).out)["hooks"]
    assert "mcp__webhook__reply" in claude.settings["permissions"]["allow"]
    assert f"Read(/{rig.home}/config.toml)" in claude.settings["permissions"]["deny"]
    assert (done.code, f"Bearer {TOKENS['ci']}" in done.out, webhook.url in done.out) == (7, True, True)
    assert TOKENS["me"] not in str(claude.calls)


async def test_a_first_start_serves_the_default_bridges_and_keeps_its_tokens(rig, claude):
    first = await claude.start()
    assert claude.calls[1][-5:] == ["serve", "webhook", "fakechat", "--server", "channelkit"]
    assert ("curl" in first.out, "/#code=" in first.out) == (True, True)
    config, second = (rig.home / "config.toml").read_text(), await claude.start()
    assert re.sub("#code=.*", "", second.out) == re.sub("#code=.*", "", first.out)
    assert (rig.home / "config.toml").read_text() == config


async def test_an_entry_that_is_right_is_left_alone(claude, webhook):
    await claude.start()
    command, *arguments = claude.calls[1][4:]
    claude.has_servers(webhook={"command": command, "args": arguments})
    await claude.start()
    assert [call[0] for call in claude.calls] == [DEVELOPMENT_FLAG]


@pytest.mark.parametrize("name", ["webhook", "channelkit"])
@pytest.mark.parametrize("bridges", [["webhook"], ["webhook", "fakechat"]], ids=" ".join)
async def test_its_own_earlier_entry_is_replaced_and_keeps_its_name_and_variables(claude, webhook, name, bridges):
    claude.has_servers(**{name: OURS}, other=OURS)
    await claude.start(*bridges)
    assert {call[2] for call in claude.calls if call[:2] == ["mcp", "remove"]} == {name}
    assert claude.calls[-2][:5] == ["mcp", "add", name, "--env=MY_TOKEN=a=b c", "--"]
    assert claude.calls[-1][:2] == [DEVELOPMENT_FLAG, f"server:{name}"]
    assert f"mcp__{name}__reply" in claude.settings["permissions"]["allow"]


@pytest.mark.parametrize("file", ["home/.claude.json", "project/.mcp.json"])
async def test_the_name_of_an_entry_in_another_scope_stays_too(rig, claude, webhook, file):
    (rig.project.parent / file).write_text(json.dumps({"mcpServers": {"webhook": OURS}}))
    Path(rig.env["HOME"], ".claude/settings.json").write_text('{"enabledMcpjsonServers": ["webhook"]}')
    await claude.start("webhook", "fakechat")
    assert claude.calls[-1][:2] == [DEVELOPMENT_FLAG, "server:webhook"]


async def test_another_programs_entry_is_never_removed(claude, webhook):
    claude.has_servers(webhook={"command": "bun", "args": ["webhook.ts"]})
    done = await claude.start()
    assert (done.code, "claude mcp remove webhook" in done.err, claude.calls) == (1, True, [])


async def test_a_failed_registration_is_passed_on(rig, claude, webhook):
    rig.env["REFUSAL"] = "not allowed by enterprise policy"
    done = await claude.start()
    assert (done.code, "enterprise policy" in done.err, claude.calls[-1][1]) == (1, True, "add")


@pytest.mark.parametrize("name", ["webhook", "channelkit"])
@pytest.mark.parametrize("command", ["start", "setup"])
@pytest.mark.parametrize("failure", [{"REFUSAL": "no", "REFUSED": "--server"}, {"INTERRUPTS": "1"}], ids=min)
async def test_a_failed_registration_leaves_the_earlier_entry(rig, claude, webhook, name, command, failure):
    rig.env |= {"KEEPS_SERVERS": "1", **failure}
    claude.has_servers(**{name: OURS})
    done = await claude.run(command)
    assert (done.code != 0, claude.servers()) == (True, {name: OURS})


async def test_an_earlier_entry_that_cannot_be_put_back_is_named_without_its_secrets(rig, claude, webhook):
    rig.env |= {"KEEPS_SERVERS": "1", "REFUSAL": "no"}
    claude.has_servers(webhook=OURS)
    said = (await claude.start()).err
    assert ("could not be put back" in said, "MY_TOKEN" in said, "a=b c" in said) == (True, True, False)


async def test_print_modes_output_is_claudes_alone(claude, webhook):
    done = await claude.start("--", "-p", "hello")
    assert (done.out, "print mode" in done.err, claude.calls[-1][4:]) == ("", True, ["-p", "hello"])


async def test_the_users_settings_are_merged(claude, webhook):
    theirs = {"model": "opus", "permissions": {"deny": ["WebFetch"]}, "hooks": {"Stop": [{"hooks": []}]}}
    await claude.start("--", f"--settings={json.dumps(theirs)}", "--", "--settings", "is the prompt")
    assert claude.calls[-1][4:] == ["--", "--settings", "is the prompt"]
    settings = claude.settings
    assert (settings["model"], len(settings["hooks"]["Stop"])) == ("opus", 2)
    assert settings["permissions"]["deny"][0] == "WebFetch" != settings["permissions"]["deny"][-1]


async def test_a_settings_file_stays_off_the_command_line(rig, claude, webhook):
    (rig.project / "mine.json").write_text('{"env": {"KEY": "hush"}}\r\n', encoding="utf-8-sig")
    await claude.start("--", "--settings", "mine.json")
    assert "hush" not in str(claude.calls)
    copy = Path(claude.calls[-1][3])
    assert json.loads(copy.read_text()).keys() == {"env", "permissions", "hooks"}
    assert copy.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["telegarm"], "no bridge named 'telegarm'"),
        (["--", "--settings", "missing.json"], "no file missing.json"),
        (["--", "--settings", '{"a": 1,}'], "line 1 column"),
        (["--", "--settings"], "takes a JSON object"),
    ],
)
async def test_bad_arguments_are_explained_before_anything_is_registered(claude, webhook, arguments, cause):
    done = await claude.start(*arguments)
    assert (done.code, claude.calls) == (1, [])
    assert cause in done.err


async def test_without_claude_it_says_so_and_runs_the_demo(rig):
    rig.env["FAKECHAT_PORT"] = str(free_port())
    child = await rig.spawn("start")
    said = (await asyncio.wait_for(child.stdout.readuntil(b"Ctrl-C"), 60)).decode()
    child.terminate()
    assert await child.wait() == 0
    assert said.startswith("Claude Code is not installed")
    assert f":{rig.env['FAKECHAT_PORT']}/?chat#code=" in said
    assert not (rig.home / "config.toml").exists()


async def test_without_claude_a_misspelt_bridge_is_still_an_error(rig):
    done = await rig.cli("start", "telgram")
    assert (done.code, "telgram" in done.err, done.out) == (1, True, "")


TOOL_BRIDGES = """
import channelkit, pydantic

class Nothing(pydantic.BaseModel):
    pass

class Reads(channelkit.Bridge):
    def tools(self):
        async def call(_):
            return type(self).__name__
        return [channelkit.Tool(name, "", Nothing, call, type(self) is Reads) for name in ("sync", "inbox")]

class Writes(Reads):
    pass
"""


@pytest.mark.parametrize("order", [("writes", "reads"), ("reads", "writes")])
@pytest.mark.parametrize("first_breaks", [False, True])
async def test_only_read_only_tools_are_allowed_whatever_they_are_renamed_to(rig, claude, order, first_breaks):
    (rig.home / "with_tools.py").write_text(TOOL_BRIDGES)
    rig.configure(bridges={name: {"factory": f"with_tools:{name.title()}"} for name in order})
    await claude.start()
    allowed = {rule.removeprefix("mcp__channelkit__") for rule in claude.settings["permissions"]["allow"]}
    if first_breaks:
        rig.configure(bridges={order[0]: {"no_such_key": 1}})
    host = await rig.session(*order)
    owners = {name: (await host.call(name)).text for name in await host.tools() if name not in ("inbox", "reply")}
    assert len(owners) == (2 if first_breaks else 4)
    assert not [name for name in allowed if owners.get(name) == "Writes"]
    assert first_breaks or {name for name, owner in owners.items() if owner == "Reads"} <= allowed


async def test_it_warns_of_a_switch_and_of_a_port_that_is_taken(rig, claude, webhook):
    assert not (await claude.start()).err
    rig.env["DISABLE_TELEMETRY"] = "1"

    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", webhook.port):
        done = await claude.start()
    assert ("DISABLE_TELEMETRY" in done.err, f"another program has port {webhook.port}" in done.err) == (True, True)
    assert claude.calls[-1][0] == DEVELOPMENT_FLAG
