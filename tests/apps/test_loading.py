"""Apps in real processes: from config.toml, from an entry point, in `channelkit.run`, and in `demo` and `start`."""

import asyncio
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from channelkit import App, Bridge, Tool
from channelkit.apps import loading
from channelkit.testing import until
from tests.core.test_start import Claude

OPS = """
import channelkit

app = channelkit.App("ops")
print("an app may print")

@app.tool(read_only=True)
async def pods(namespace: str) -> str:
    return f"2 pods in {namespace}"

@app.tool
async def restart() -> None: ...

@app.on_event
async def add_runbook(event):
    event.text += " (runbook)"
"""


async def state_of(rig, name, state):
    await until(lambda: rig.app_status(name)["state"] == state)
    return rig.app_status(name)["detail"]


@pytest.fixture
def ops(rig, webhook):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})


@pytest.mark.parametrize("saved", [OPS.encode(), OPS.replace("\n", "\r\n").encode("utf-8-sig")], ids=["plain", "bom"])
async def test_the_very_first_event_waits_for_an_app_that_is_slow_to_load(rig, ops, saved):
    (rig.home / "ops.py").write_bytes(saved + b"\nimport time\ntime.sleep(1)\n")
    assert (await rig.cli("send", "down")).code == 0
    host = await rig.session("webhook")
    assert (await host.next_event()).content == "down (runbook)"
    assert (await host.call("pods", namespace="prod")).text == "2 pods in prod"
    assert "ops  running  tools: pods, restart; filters: add_runbook" in (await rig.cli("status")).out
    assert host.unsolicited == []


@pytest.mark.parametrize(
    ("source", "code", "cause"),
    [
        ("nowhere:app", "", "there is no module nowhere; put nowhere.py in "),
        ("broken.py", "", 'write it as "module:name"'),
        ("broken:app", "import no_such_library", "No module named 'no_such_library' (broken.py, line 1)"),
        ("broken:app", "def (", "SyntaxError"),
        ("broken:app", "\nraise SystemExit('set DB_URL')", "SystemExit: set DB_URL (broken.py, line 2)"),
        ("broken.py:app", "", 'write it as "module:name"'),
        ("broken:App", "from ops import app", "broken.py has nothing named 'App'; did you mean 'app'?"),
        ("json:app", "", "json.py, and hides it; rename your file"),
        ("broken:app", "app = 1", "not a channelkit.App"),
        ("broken:app", "import channelkit\nchannelkit.App('x').on_event(lambda: 0)", "it must take one parameter"),
    ],
)
async def test_an_app_that_cannot_load_is_named_and_stops_nothing(rig, ops, source, code, cause):
    for name in ("broken.py", "json.py"):
        (rig.home / name).write_text(code)
    rig.configure(hub={"apps": [source, "ops:app"]})
    host = await rig.session("webhook")
    await rig.cli("send", "down")
    assert (await host.next_event()).content == "down (runbook)"
    detail = await state_of(rig, source, "failed")
    assert detail.startswith(f"the app {source} could not be loaded: ")
    assert cause in detail


@pytest.mark.parametrize("mistake", ["import no_such_library", "application = 1"])
async def test_doctor_names_it_and_the_next_session_gets_the_corrected_app(rig, ops, mistake):
    (rig.home / "ops.py").write_text(mistake)
    await rig.session("webhook")
    doctor = await rig.cli("doctor")
    assert (doctor.code, doctor.out.count("the app ops:app could not be loaded")) == (1, 1)
    (rig.home / "ops.py").write_text(OPS)
    assert "pods" in await (await rig.session("webhook")).tools()
    assert "ops loads; tools: pods" in (await rig.cli("doctor")).out
    (rig.home / "ops.py").write_text(OPS + "# An edit.")
    assert "ops.py has changed since" in await state_of(rig, "ops", "degraded")


async def test_an_import_that_hangs_holds_events_for_ten_seconds(rig, chat, monkeypatch, released):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setitem(sys.modules, "the_test", released)
    (rig.home / "hangs_at_import.py").write_text("import sys\nsys.modules['the_test'].wait()\nraise ValueError\n")
    host = await rig.session("chat")
    rig.configure(hub={"apps": ["hangs_at_import:app"]})
    await rig.skip_until(lambda: rig.app_status("hangs_at_import:app")["state"] == "loading")
    await chat.say("hello")
    await rig.skip_until(lambda: host.events)
    assert "importing it takes more than 10 s" in rig.app_status("hangs_at_import:app")["detail"]


async def test_the_list_in_config_applies_without_a_restart(rig, ops):
    rig.configure(hub={"apps": []})
    host = await rig.session("webhook")
    for apps, state, expected in [(["ops:app"], "running", "down (runbook)"), ([], "absent", "down")]:
        rig.configure(hub={"apps": apps})
        await state_of(rig, "ops", state)
        await rig.cli("send", "down")
        assert (await host.next_event()).content == expected
    assert (await host.call("pods", namespace="prod")).text == "unknown tool: pods"


@pytest.mark.parametrize("listed", [[], ["on-call"], ["ops:app"]])
async def test_an_installed_app_is_loaded_once(rig, webhook, listed):
    site = rig.project / "site"
    (site / "ops-1.dist-info").mkdir(parents=True)
    (site / "ops-1.dist-info/METADATA").write_text("Name: ops\nVersion: 1\n")
    (site / "ops-1.dist-info/entry_points.txt").write_text("[channelkit.apps]\non-call = ops:app\n")
    (site / "ops.py").write_text(OPS)
    rig.env["PYTHONPATH"] = str(site)
    rig.configure(hub={"apps": listed})
    host = await rig.session("webhook")
    await rig.cli("send", "down")
    assert (await host.next_event()).content == "down (runbook)"


FATAL = """
@app.{kind}
def fatal(event):
    text = getattr(event, "text", None) or event.content
    if "poison" in text:
        __import__("os")._exit(1)
    with open("handled", "a") as handled:
        print(text.split()[0], file=handled)

@app.on_event
def drop(event):
    event.drop()
"""


@pytest.mark.parametrize("kind", ["on_event", "on_outcome"])
async def test_a_handler_that_kills_the_hub_costs_only_its_own_event(rig, ops, kind):
    # The events pile up while the app loads, so that they are taken together.
    gate = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\n"
    (rig.home / "ops.py").write_text(gate + OPS + FATAL.format(kind=kind))
    for text in ("before", "poison", "after"):
        assert (await rig.cli("send", text)).code == 0
    poison = rig.events()[1].event_id
    (rig.home / "go").touch()
    await rig.host([*rig.program, "serve", "webhook"], handshake=False)
    await until(lambda: (rig.home / "handled").exists() and "after" in (rig.home / "handled").read_text(), 60)
    assert set((rig.home / "handled").read_text().split()) == {"before", "after"}
    assert f"was skipped for {poison}, since the hub died 2 times" in await state_of(rig, "ops", "degraded")


async def test_outcomes_wait_for_an_app_that_has_failed_to_load(rig, ops):
    (rig.home / "ops.py").write_text("def (")
    event_id = (await rig.cli("send", "down")).out.split()[0]
    await state_of(rig, "ops:app", "failed")
    await rig.cli("events", "cancel", event_id)
    (rig.home / "ops.py").write_text(OPS + FATAL.format(kind="on_outcome"))
    await rig.session("webhook")
    await until(lambda: (rig.home / "handled").exists() and (rig.home / "handled").read_text() == "down\n")


async def test_a_foreground_hub_exits_although_a_handler_has_left_a_thread(rig, ops):
    leaves = "\n@app.tool\nasync def stuck():\n    import asyncio, time\n"
    leaves += "    asyncio.get_running_loop().run_in_executor(None, time.sleep, 600)\n"
    (rig.home / "ops.py").write_text(OPS + leaves)
    hub = await rig.spawn("hub")
    await state_of(rig, "ops", "running")
    assert (await (await rig.session("webhook")).call("stuck")).text == "Done."
    await rig.cli("stop")
    assert await asyncio.wait_for(hub.wait(), 60) == 0


async def test_the_card_of_a_hub_that_was_killed_closes_and_says_why(rig):
    asks = "\n@app.tool(read_only=True)\nasync def ask(ctx):\n    return await ctx.approve('Go?')\n"
    (rig.home / "ops.py").write_text(OPS + asks)
    rig.configure(
        hub={"apps": ["ops:app"]}, bridges={"chat": {"factory": "channelkit.testing:FakeChat", "approvers": ["1"]}}
    )
    rig.write_access("chat", allowFrom=["1"])
    host = await rig.session("chat")
    calling = asyncio.create_task(host.call("ask"))
    await until(lambda: rig.status()["open_prompts"])
    await rig.kill_hub()
    assert (await calling).is_error
    await until(lambda: rig.status().get("open_prompts") == 0)
    (record,) = json.loads((await rig.cli("audit", "--json")).out)
    assert record["outcome"] == "closed: the hub restarted; nothing was approved"


class NoArguments(BaseModel):
    pass


class TicketsBridge(Bridge):
    def tools(self):
        return [Tool("ticket", "The bridge's own.", NoArguments, None)]


async def test_a_name_that_is_taken_leaves_out_only_that_handler(rig, chat, app):
    for name in ("reply", "ticket", "pods"):
        app.tool(name)(lambda: "from ops")
    app.command("status")(lambda: "from ops")
    second = App("second")
    second.tool("pods", read_only=True)(lambda: "from second")
    for each in (app, second, App("ops")):
        rig.add(each)
    await rig.start(rig.add(TicketsBridge()))
    host = await rig.session("chat", "tickets")
    assert (await host.call("pods")).text == "from ops"
    assert (await host.tools())["ticket"]["description"] == "The bridge's own."
    await chat.say("/status")
    await chat.shown("You (1) can chat")
    details = [each["detail"] for each in rig.status()["apps"]]
    assert "the tool reply of the app ops is left out, since channelkit has one of that name" in details[0]
    assert "the command /status of the app ops is left out" in details[0]
    assert "since the tickets bridge has one" in details[0]
    assert "the tool pods of the app second is left out, since the app ops has one" in details[1]
    assert "two apps are named ops" in details[2]


@pytest.mark.parametrize(
    ("allowed", "is_asked"), [([], True), (["mcp__webhook"], True), (["mcp__webhook__restart"], False)]
)
async def test_start_allows_read_only_tools_and_has_claude_ask_for_the_others(rig, ops, allowed, is_asked):
    (rig.home.parents[1] / "settings.json").write_text(json.dumps({"permissions": {"allow": allowed}}))
    rig.configure(hub={"apps": ["ops:app", "nowhere:app"]})
    claude = Claude(rig)
    done = await claude.start()
    rules = claude.settings["permissions"]
    assert "mcp__webhook__pods" in rules["allow"], done.err
    assert "mcp__webhook__restart" not in rules["allow"]
    assert ("mcp__webhook__restart" in rules["ask"]) == is_asked
    assert "Warning: the app nowhere:app could not be loaded" in done.err
    assert "an app may print" not in done.out


@pytest.mark.parametrize("as_start_saw_it", [OPS.replace("@app.tool\n", "@app.tool(read_only=True)\n"), "def ("])
async def test_a_tool_is_refused_unless_the_sessions_rules_were_made_for_it(rig, ops, as_start_saw_it):
    claude = Claude(rig)
    variables = []
    for code in (as_start_saw_it, OPS):
        (rig.home / "ops.py").write_text(code)
        await claude.start()
        variables.append(claude.settings["env"])
    earlier, current = [await rig.session("webhook", env=each) for each in variables]
    assert "not the version that this session's permission rules" in (await earlier.call("restart")).text
    assert {"pods", "restart"} & set(await earlier.tools()) == {"pods"}
    assert (await current.call("restart")).text == "Done."


BRIDGES = """
class OneBridge(channelkit.Bridge):
    def trusted_senders(self):
        return ["me"]

    async def run(self):
        await self.core.receive(channelkit.Message(self.name, "me"))

class TwoBridge(OneBridge): ...
"""


async def test_run_serves_bridges_and_apps_as_one_server_and_none_from_config(rig):
    rig.configure(hub={"apps": ["nowhere:app"]})
    (rig.project / "all.py").write_text(f"{OPS}{BRIDGES}\nchannelkit.run(OneBridge(), app, TwoBridge())")
    host = await rig.host([sys.executable, "-u", "all.py"])
    assert {(await host.next_event()).content for _ in "12"} == {"one (runbook)", "two (runbook)"}
    assert list(await host.tools()) == ["inbox", "pods", "restart"]
    assert "nowhere" not in (rig.home / "standalone/one/logs/hub.log").read_text()


async def test_run_serves_an_app_alone(rig, webhook):
    (rig.project / "alone.py").write_text(f"{OPS}\nchannelkit.run(app)")
    # A project that `channelkit setup` has prepared gives this variable to every server.
    host = await rig.host([sys.executable, "alone.py"], env={"CHANNELKIT_GUARDED_TOOLS": "[]"})
    assert list(await host.tools()) == ["inbox", "pods", "restart"]
    assert (await host.call("pods", namespace="prod")).text == "2 pods in prod"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("OneBridge", "takes instances of Bridge and App"), ("OneBridge(), OneBridge()", "two bridges")],
)
async def test_run_refuses_what_it_cannot_serve(rig, arguments, cause):
    (rig.project / "bad.py").write_text(f"import channelkit{BRIDGES}\nchannelkit.run({arguments})")
    rig.program = [sys.executable]
    done = await rig.cli("bad.py")
    assert (done.code, cause in done.err) == (1, True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("ops", "such as `channelkit demo ops:app`"),
        ("ops.py", "such as `channelkit demo ops:app`"),
        ("opz:app", "there is no module opz"),
        ("ops:pods", "ops:pods is neither a channelkit.App nor a Bridge"),
    ],
)
async def test_the_demo_says_how_to_name_an_app(rig, given, cause):
    (rig.project / "ops.py").write_text(OPS)
    assert cause in (await rig.cli("demo", given)).err


async def test_the_demo_tries_an_app(rig):
    drops = "\n@app.on_event\ndef drop(event):\n    if 'canary' in event.text: event.drop('noise')\n"
    (rig.project / "ops.py").write_text(OPS + drops)
    demo = await rig.spawn("demo", "ops:app")
    shown = (await demo.stdout.readuntil(b"Ctrl-C")).decode()
    assert "pods namespace=VALUE" in shown
    rig.env["CHANNELKIT_HOME"] = shown.partition("CHANNELKIT_HOME=")[2].split()[0]
    for namespace in ("prod", "test"):
        assert f"2 pods in {namespace}" in (await rig.cli("ask", "--timeout=60", f"pods namespace={namespace}")).out
    assert "2 pods in a b" in (await rig.cli("ask", "--timeout=60", '[tagged] pods namespace="a b"')).out
    await rig.cli("send", "the canary")
    await demo.stdout.readuntil(b"did not reach Claude: the app ops dropped it: noise.")
    demo.send_signal(signal.SIGINT)
    assert await demo.wait() == 0


def test_two_apps_can_be_looked_for_at_the_same_moment(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(20):
            # Python drops such entries when it refreshes its caches, and two threads must not drop the same one.
            sys.path_importer_cache.update({f"/missing-{number}.zip": None for number in range(3000)})
            with ThreadPoolExecutor(2) as threads:
                assert list(threads.map(loading.find, ["sys:maxsize"] * 2, [tmp_path] * 2)) == [sys.maxsize] * 2
    finally:
        sys.setswitchinterval(usual)


async def test_a_command_of_an_app_that_is_still_loading_waits_for_it_and_never_goes_to_claude(rig, chat, monkeypatch):
    go = rig.project / "go"
    (rig.home / "late.py").write_text(f"""
import os, time, channelkit

while not os.path.exists({str(go)!r}):
    time.sleep(0.01)
app = channelkit.App("late")

@app.command("restart", help="Restart")
async def restart(ctx, words):
    await ctx.reply("Restarted.")
""")
    monkeypatch.setattr(loading, "LOAD_TIMEOUT_S", 600)
    rig.configure(hub={"apps": ["late:app"]})
    try:
        await rig.skip_until(lambda: [each for each in rig.status()["apps"] if each["state"] == "loading"])
        saying = asyncio.create_task(chat.say("/Restart"))
        await chat.say("/PENDING", "2")  # channelkit's own commands do not wait.
    finally:
        go.touch()
    await saying
    await chat.shown("Restarted.")
    assert rig.events() == []
