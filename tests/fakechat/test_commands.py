"""The bridge as the `channelkit` command shows it."""

import re
import signal
import socket
import subprocess
import sys
import tomllib

import pytest

from channelkit import load_bridge
from channelkit.testing.waiting import free_port, until
from tests.fakechat.client import TOKEN


def table(rig):
    return tomllib.loads((rig.home / "config.toml").read_text())["fakechat"]


def link_to(address, printed):
    return re.search(rf"{re.escape(address)}/#code=\S+", printed)[0]


async def test_every_printed_link_works_once_and_has_no_token(rig, client):
    """They are printed before the hub starts."""
    setup = await rig.cli("setup", "fakechat", "--origin", "https://chat.example.test")
    opened = await rig.cli("open", "--no-browser")
    await rig.start("fakechat")
    for printed in (setup.out, opened.out):
        assert TOKEN not in printed
        assert "within 24 hours" in printed
        for address in (client.url, "https://chat.example.test"):
            assert "key" in await client.sign_in(link_to(address, printed))
            assert "already been used" in (await client.sign_in(link_to(address, printed)))["error"]


async def test_rotate_prints_a_link_for_the_new_token(rig, running):
    printed = (await rig.cli("access", "fakechat", "rotate")).out
    assert table(rig)["token"] not in printed
    assert "key" in await running.sign_in(link_to(running.url, printed))


async def test_the_link_for_a_command_line_lasts_minutes_and_a_printed_one_a_day(rig, running):
    bridge = load_bridge("fakechat", rig.env)
    opened, printed, late = bridge.page(), link_to(running.url, bridge.welcome()), bridge.link(running.url)
    await rig.clock.advance(6 * 60)
    assert "has expired" in (await running.sign_in(opened))["error"]
    await rig.clock.advance(23 * 3600)
    assert "key" in await running.sign_in(printed)
    await rig.clock.advance(3600)
    assert "has expired. Run `channelkit open`" in (await running.sign_in(late))["error"]


async def test_the_demo_prints_a_link_that_chats_and_approves(rig, client):
    rig.env["FAKECHAT_PORT"] = str(port := free_port())
    rig.configure(fakechat={"token": None})
    demo = await rig.spawn("demo", "fakechat")
    printed = (await demo.stdout.readuntil(b"Ctrl-C")).decode()
    client.url = f"http://127.0.0.1:{port}"
    browser = await client.sign_in(link_to(client.url, printed))
    rig.env["CHANNELKIT_HOME"] = re.search(r"CHANNELKIT_HOME=(\S+)", printed)[1]
    second = link_to(client.url, (await rig.cli("open", "--no-browser")).out)
    del rig.env["CHANNELKIT_HOME"]
    assert "key" in await client.sign_in(second)
    chat = await client.connect(headers={"Authorization": f"Bearer {browser['pass']}"})
    await chat.ask(text="hello")
    await chat.ask(type="tap", data=(await chat.expect(kind="prompt"))["buttons"][0]["data"])
    assert "You allowed" in (await chat.expect(kind="reply"))["text"]
    demo.send_signal(signal.SIGINT)
    assert await demo.communicate() and demo.returncode == 0


async def test_setup_makes_a_token_and_shows_the_outside_link_as_a_qr_code(rig):
    done = await rig.cli("setup", "fakechat", "--origin", "https://chat.example.test")
    token = table(rig)["token"]
    assert link_to("https://chat.example.test", done.out)
    assert token not in done.out
    assert "█" in done.out
    assert "host" not in table(rig)

    done = await rig.cli("setup", "fakechat", "--origin", "chat.example.test/x")
    assert done.code != 0
    assert "origin: must be a scheme and a host" in done.err

    done = await rig.cli("setup", "fakechat", "--origin", "")
    assert link_to("http://127.0.0.1:8787", done.out)
    assert table(rig) == {"token": token}


async def test_setup_warns_of_plain_http_on_a_network(rig):
    done = await rig.cli("setup", "fakechat", "--origin", "http://laptop.test:8787", "--host", "laptop.test")
    assert "Warning: the page is reached over plain HTTP" in done.out
    assert table(rig)["host"] == "laptop.test"


async def test_a_port_in_use_is_explained_and_taken_once_it_is_free(rig, client):
    with socket.create_server(("127.0.0.1", client.port)):
        await rig.start("fakechat")
        assert f"port {client.port} is in use" in rig.bridge_status("fakechat")["detail"]
    await rig.skip_until(lambda: rig.bridge_status("fakechat")["state"] == "running")


async def test_doctor_tells_the_page_from_another_program(rig, client, webhook):
    async def first_finding(**env):
        (finding,) = await load_bridge("fakechat", rig.env | env).check()
        assert TOKEN not in str(finding)
        return finding.level, finding.text

    assert await first_finding() == ("ok", f"port {client.port} is free")
    await rig.start("fakechat", "webhook")
    assert (await first_finding())[1].startswith(f"the page is at {client.url}")
    taken = rig.bridge_status("webhook")["detail"].rpartition(":")[2]
    assert await first_finding(FAKECHAT_PORT=taken) == ("problem", f"another program has port {taken}")


@pytest.mark.parametrize("port", ["http", "0", "70000"])
async def test_a_bad_port_variable_is_named(rig, client, port):
    rig.env["FAKECHAT_PORT"] = port
    await rig.start("fakechat")
    await until(lambda: "FAKECHAT_PORT must be a number" in rig.bridge_status("fakechat")["detail"])


def test_loading_the_class_imports_nothing_heavy(rig):
    script = "import sys, channelkit_bridges.fakechat; print({'aiohttp', 'markdown_it', 'nh3'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-P", "-c", script], env=rig.env, text=True) == "set()\n"
