import asyncio
import base64
import contextlib
import sys
from urllib.parse import urlsplit

import pytest

from channelkit.testing import free_port, until
from channelkit_bridges.discord.settings import DiscordSettings
from tests.discord.people import OWNER, restart, stored


def detail(rig):
    return rig.bridge_status("discord")["detail"]


async def failed(rig):
    await rig.skip_until(lambda: rig.bridge_status("discord")["state"] == "failed")
    return detail(rig)


@pytest.mark.parametrize("how", ["drop", "reconnect", 4000, 4008, 1000])
async def test_a_broken_socket_is_resumed_with_what_it_missed(rig, fake, how):
    await rig.start("discord")
    message = fake.say(OWNER, "before")
    await stored(rig, "before")
    if isinstance(how, int):
        await fake.gateway.close(how)
    else:
        fake.gateway.drop() if how == "drop" else fake.gateway.ask_to_reconnect()
    fake.edit(message, "only a resume brings an edit")
    assert await stored(rig, "only a resume brings an edit") == ["only a resume brings an edit"]
    await until(lambda: fake.gateway.resumes == len(fake.gateway.sockets) == 1)
    assert len(fake.gateway.logins) == 1
    await until(lambda: rig.bridge_status("discord")["state"] == "running")


async def test_a_silent_socket_and_a_refused_resume_lose_nothing(rig, fake):
    fake.gateway.heartbeat_s = 0.3
    await rig.start("discord")
    fake.say(OWNER, "before")
    await stored(rig, "before")
    fake.gateway.heartbeat_s = 40
    fake.gateway.go_silent()
    fake.gateway.forget_sessions()
    fake.say(OWNER, "in the gap")
    assert await stored(rig, "in the gap") == ["before", "in the gap"]
    await until(lambda: len(fake.gateway.sockets) == 1)
    assert len(fake.gateway.logins) == 2


async def test_a_timed_out_session_is_not_resumed(rig, fake):
    await rig.start("discord")
    await fake.gateway.close(4009)
    await rig.skip_until(lambda: len(fake.gateway.logins) == 2)
    assert not fake.gateway.resumes


async def test_an_outage_is_waited_out_with_backoff_and_costs_no_login(rig, fake):
    await rig.start("discord")
    fake.gateway.down = True
    fake.gateway.drop()
    await until(lambda: "cannot reach 127.0.0.1" in detail(rig))
    await rig.clock.advance(120)
    assert fake.gateway.connections < 12
    fake.say(OWNER, "during the outage")
    fake.gateway.down = False
    await rig.skip_until(rig.events, step_s=10)
    assert len(fake.gateway.logins) == 1


async def test_logins_are_throttled_across_restarts(rig, fake):
    began = rig.clock.now()
    for _ in range(16):
        await restart(rig)
    assert len(fake.gateway.logins) <= 11 + (rig.clock.now() - began) / 120
    fake.say(OWNER, "while throttled")
    await rig.skip_until(rig.events, step_s=30)


async def test_logins_are_throttled_when_discord_keeps_ending_sessions(rig, fake):
    await rig.start("discord")

    async def throttled():
        await fake.gateway.close(4009)
        return "1,000 logins" in detail(rig)

    began = rig.clock.now()
    await rig.skip_until(throttled, step_s=5)
    assert len(fake.gateway.logins) <= 11 + (rig.clock.now() - began) / 120


async def test_a_missing_intent_stops_the_bridge_with_the_remedy(rig, fake):
    fake.application["flags"] = 0
    await rig.start("discord")
    assert "turn on Message Content Intent" in await failed(rig)
    await rig.clock.advance(3600)
    assert fake.gateway.connections == 1
    fake.application["flags"] = 1 << 19
    await rig.session("discord")
    await until(lambda: detail(rig) == "@claude")


@pytest.mark.parametrize(
    ("token", "cause"), [("wrong-token", "refuses the token"), ("", "is not set"), ("two words", "contains a space")]
)
async def test_a_bad_token_stops_the_bridge_with_the_remedy(rig, fake, token, cause):
    rig.env["DISCORD_BOT_TOKEN"] = token
    await rig.start("discord")
    await rig.clock.advance(3600)
    assert cause in detail(rig)
    assert "channelkit setup discord" in detail(rig)
    assert len(fake.rest.requests) <= 1


@pytest.mark.parametrize("noticed_by", ["gateway", "request"])
async def test_a_token_that_is_reset_later_stops_the_bridge(rig, fake, noticed_by):
    await rig.start("discord")
    fake.token = "another"
    fake.gateway.drop() if noticed_by == "gateway" else fake.say(OWNER, "/help")
    assert "refuses the token" in await failed(rig)
    await until(lambda: not fake.gateway.sockets)
    requests = len(fake.rest.requests)
    await rig.clock.advance(3600)
    assert len(fake.rest.requests) == requests


async def test_the_handshake_works_with_discord_down_and_the_token_stays_secret(rig, fake):
    rig.configure(discord={"api_url": f"http://127.0.0.1:{free_port()}/api/v10"})
    await rig.start("discord")
    host = await rig.session("discord")
    assert {"reply", "edit_message", "react", "download_attachment", "fetch_messages"} <= (await host.tools()).keys()
    assert "cannot reach 127.0.0.1" in await failed(rig)
    assert fake.token not in rig.log()


def test_no_address_stays_at_discord_once_the_api_has_moved():
    assert (DiscordSettings().gateway, DiscordSettings().cdn) == (
        "wss://gateway.discord.gg",
        "https://cdn.discordapp.com",
    )
    moved = DiscordSettings(api_url="http://127.0.0.1:1/api/v10/")
    assert (moved.api_url, moved.gateway, moved.cdn) == (
        "http://127.0.0.1:1/api/v10",
        "ws://127.0.0.1:1",
        "http://127.0.0.1:1",
    )


async def test_an_address_with_the_wrong_scheme_is_named(rig, fake):
    rig.configure(discord={"gateway_url": fake.settings["cdn_url"]})
    await rig.start("discord")
    assert "discord.gateway_url: must be an address that starts with wss://" in detail(rig)


async def test_loading_the_bridge_does_not_import_the_library(rig):
    code = "import sys, channelkit_bridges.discord; sys.exit(bool({'discord', 'aiohttp'} & sys.modules.keys()))"
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-c", code, env=rig.env)
    assert await child.wait() == 0


@pytest.fixture
async def proxy(fake):
    """An HTTP proxy that reaches only the fake. Yields its address, and the head of each connection by port."""
    ports, heads, writers = {urlsplit(url).port for url in fake.settings.values()}, {}, []

    async def pipe(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        port = urlsplit(head.split()[1].decode()).port
        assert port in ports
        heads[port] = head
        back, onward = await asyncio.open_connection("127.0.0.1", port)
        writers.extend((writer, onward))
        onward.write(head)
        await asyncio.gather(pipe(reader, onward), pipe(back, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
        for writer in writers:
            writer.close()
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("exempt", [None, "api_url", "gateway_url", "cdn_url"])
async def test_requests_downloads_and_the_socket_use_the_proxy(rig, fake, proxy, exempt):
    address, heads = proxy
    rig.env |= {"HTTP_PROXY": f"http://me:pass@{address}", "NO_PROXY": urlsplit(fake.settings.get(exempt, "")).netloc}
    await rig.start("discord")
    fake.say(OWNER, "", attachments=[fake.add_file("a.png", b"PNG", "image/png")])
    await until(lambda: any("/attachments/" in request for request in fake.rest.requests))
    assert heads.keys() == {urlsplit(url).port for key, url in fake.settings.items() if key != exempt}
    assert all(base64.b64encode(b"me:pass") in head for head in heads.values())


@pytest.mark.parametrize(("scheme", "said"), [("socks5", "SOCKS proxy"), ("http", "cannot reach")])
async def test_an_unusable_proxy_is_named_without_its_password(rig, fake, scheme, said):
    rig.env["ALL_PROXY"] = f"{scheme}://me:hunter2hunter2@127.0.0.1:{free_port()}"
    await rig.start("discord")
    assert said in detail(rig)
    assert "hunter2" not in detail(rig) + rig.log()
    assert not fake.rest.requests
