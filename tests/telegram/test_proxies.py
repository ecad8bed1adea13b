"""Loopback proxies that lead only to the fake, whatever they are asked for."""

import asyncio
import contextlib
import shutil
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest


async def socks_handshake(reader, writer):
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(b"\5\0")
    await reader.readexactly(10)  # CONNECT, to an IPv4 address.
    writer.write(b"\5\0\0\1" + bytes(6))


@contextlib.asynccontextmanager
async def proxy(telegram, scheme, tls=None):
    """Yields its address, and the bytes that it has carried to Telegram."""
    carried = bytearray()

    async def copy(source, target, record):
        with contextlib.suppress(ConnectionError), contextlib.closing(target):
            while chunk := await source.read(65536):
                record += chunk
                target.write(chunk)

    async def serve(reader, writer):
        if scheme == "socks5":
            await socks_handshake(reader, writer)
        if tls:  # The fake speaks plain HTTP, so the tunnel ends here.
            carried.extend(await reader.readuntil(b"\r\n\r\n"))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(tls)
        answers, onward = await asyncio.open_connection("127.0.0.1", urlsplit(telegram.url).port)
        await asyncio.gather(copy(reader, onward, carried), copy(answers, writer, bytearray()))

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}", carried


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http"), ("all_proxy", "socks5")])
async def test_polls_downloads_and_sends_all_use_the_proxy(rig, telegram, ada, variable, scheme):
    async with proxy(telegram, scheme) as (rig.env[variable], carried):
        await rig.start("telegram")
        host = await rig.session("telegram")
        ada.attach("photo", b"pixels")
        event = await host.next_event()
        assert Path(event.meta["image_path"]).read_bytes() == b"pixels"
        assert not (await host.reply(event, "seen")).is_error
        await rig.stop()
    for method, path in {"getMe": b"/getMe", "sendMessage": b"/sendMessage", "file": b"/files/"}.items():
        assert carried.count(path + b" " * (method != "file")) == telegram.calls[method] > 0
    assert carried.count(b"/getUpdates") >= telegram.calls["getUpdates"] > 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
async def test_https_is_tunnelled_with_a_password_and_a_private_certificate(rig, telegram, ada, stored, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    rig.configure(telegram={"api_url": telegram.url.replace("http:", "https:")})
    async with proxy(telegram, "http", tls) as (address, carried):
        rig.env |= {"HTTPS_PROXY": address.replace("//", "//me:pw@"), "SSL_CERT_FILE": str(certificate)}
        await rig.start("telegram")
        ada.say("tunnelled")
        assert [event.content for event in await stored()] == ["tunnelled"]
        await rig.stop()
    assert carried.startswith(b"CONNECT 127.0.0.1:") and b"Proxy-Authorization: Basic bWU6cHc=" in carried


async def test_no_proxy_is_honoured(rig, telegram, ada, stored):
    async with proxy(telegram, "http") as (rig.env["HTTP_PROXY"], carried):
        rig.env["NO_PROXY"] = "127.0.0.1"
        await rig.start("telegram")
        ada.say("direct")
        assert (len(await stored()), carried) == (1, b"")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("HTTP_PROXY", "ftp://me:hunter2pass@127.0.0.1", "socks5://"), ("SSL_CERT_FILE", "absent.pem", "SSL_CERT_FILE")],
)
async def test_an_unusable_network_setting_is_named(rig, telegram, problem, variable, value, cause):
    rig.env[variable] = value
    await rig.start("telegram")
    assert "hunter2pass" not in f"{await problem(cause)}{rig.log()}"
    assert telegram.calls.total() == 0
