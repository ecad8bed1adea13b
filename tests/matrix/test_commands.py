"""The example as its docstring has a user run it, with real processes."""

import json
import re
import shutil
import signal
import subprocess
import sys

import pytest

from channelkit.testing import until
from tests.matrix.people import PASSWORD


async def approve_a_command(alice, host):
    chat = await alice.open_chat()
    await alice.say(chat, "deploy")
    await host.next_event()
    request_id = host.ask_permission("make deploy")
    await alice.sees(f"yes {request_id}")
    await alice.say(chat, f"yes {request_id}")
    assert await host.verdict(request_id) == "allow"
    return chat


async def test_the_shared_hub_serves_it(rig, new_person):
    alice = await new_person("alice")
    assert "not an ID" in (await rig.cli("access", "matrix", "approver", "add", "alice")).err
    assert (await rig.cli("access", "matrix", "approver", "add", alice.id)).code == 0
    host = await rig.session("matrix")
    await until(lambda: rig.bridge_status("matrix")["state"] == "running")
    chat = await approve_a_command(alice, host)
    for address in (alice.id, chat):
        assert (await rig.cli("send", "the backup failed", "--reply-to", f"matrix:{address}")).code == 0
        await host.reply(await host.next_event(), f"an answer for {address}")
        await alice.sees(f"an answer for {address}", chat)


async def test_it_is_a_server_of_its_own(rig, alice, proxy):
    host = await rig.host([sys.executable, str(rig.home / "matrix.py")])
    await until(lambda: any(path.endswith("/keys/upload") for path in proxy.paths))
    await approve_a_command(alice, host)


async def test_the_demo_runs_it(rig, new_person):
    alice = await new_person("alice")
    demo = await rig.spawn("demo", "matrix:MatrixBridge", "--allow", alice.id)
    await demo.stdout.readuntil(b"Ctrl-C")
    chat = await alice.open_chat()
    await alice.say(chat, "run the tests")
    card = await alice.sees("Reply “yes ")
    await alice.say(chat, card.body.partition("Reply “")[2].partition("”")[0])
    await alice.sees("You allowed this")
    demo.send_signal(signal.SIGINT)
    await demo.communicate()


async def test_a_wrong_or_missing_token_says_what_to_do(rig, bot, proxy):
    for variables, remedy in (("", "set MATRIX_URL"), (f"MATRIX_URL={proxy.url}\nMATRIX_TOKEN=wrong", "get a new")):
        (rig.bridge_folder("matrix") / ".env").write_text(variables)
        await rig.start("matrix")
        assert remedy in rig.bridge_status("matrix")["detail"]
        await rig.stop()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_the_docstring_s_commands_sign_in_and_admit_a_group(rig, synapse, bot, alice, mallory, stored):
    path, form = re.search(
        r"curl https://matrix.example.org(\S+) -d '(.*)'", (rig.home / "matrix.py").read_text()
    ).groups()
    form = form.replace("…", bot["user_id"], 1).replace("…", PASSWORD)
    login = json.loads(
        subprocess.check_output([shutil.which("curl"), "-s", synapse.url + path, "-d", form], env=rig.env)
    )
    (rig.bridge_folder("matrix") / ".env").write_text(f"MATRIX_URL={synapse.url}\nMATRIX_TOKEN={login['access_token']}")
    await rig.start("matrix")
    group = await alice.open_chat(mallory)
    assert (await rig.cli("access", "matrix", "group", "add", group)).code == 0
    await alice.say(group, "Bot: hello", {"m.mentions": {"user_ids": [alice.bot_id]}})
    await stored("Bot: hello")
