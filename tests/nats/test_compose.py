"""docker-compose.yml, as Compose resolves it, run as plain processes on loopback."""

import asyncio
import contextlib
import io
import json
import re
import shutil
import ssl
import subprocess
import sys
from types import SimpleNamespace

import aiohttp
import nats
import pytest

from channelkit import load_bridge
from channelkit.testing import free_port, until
from tests.nats.servers import NATS_SERVER, SECRET, TOKENS, Program, Sender, nats_version
from tests.support.files import contents
from tests.support.shared import ROOT

COMPOSE = shutil.which("docker-compose", path=ROOT / ".tools/compose/bin") or shutil.which("docker-compose")
PROGRAMS = {
    "nats-server": [NATS_SERVER],
    "caddy": [shutil.which("caddy")],
    "channelkit": [sys.executable, "-P", "-m", "channelkit"],
}
VALUES = {
    "CHANNELKIT_DOMAIN": "localhost",
    # As `openssl rand -hex` makes them: NATS would take these for numbers.
    "NATS_EDGE_PASSWORD": "0123456789e1",
    "NATS_HUB_PASSWORD": "12ab34cd56ef78",
    "GITHUB_WEBHOOK_SECRET": SECRET,
    "CI_TOKEN": TOKENS["ci"],
}
EXAMPLE = (ROOT / ".env.example").read_text()

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not COMPOSE, reason="docker-compose is not installed"),
    pytest.mark.filterwarnings("ignore:parameter 'timeout' of type 'float':DeprecationWarning"),  # In nats-py.
]


def resolve(folder, values):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text(re.sub(r"(?m)^(\w+)=$", lambda line: line[0] + values.get(line[1], ""), EXAMPLE))
    command = [COMPOSE, "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True, check=False)


def test_there_is_no_default_secret(tmp_path):
    assert dict(re.findall(r"(?m)^(\w+)=(.*)$", EXAMPLE)) == dict.fromkeys(VALUES, "")
    for name in ("CHANNELKIT_DOMAIN", "NATS_EDGE_PASSWORD", "NATS_HUB_PASSWORD"):
        refused = resolve(tmp_path, VALUES | {name: ""})
        assert refused.returncode and name in refused.stderr


def test_no_service_is_root_and_only_caddy_is_published(tmp_path):
    services = json.loads(resolve(tmp_path, VALUES).stdout)["services"]
    stages = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", (ROOT / "deploy/Dockerfile").read_text()))
    for service in services.values():
        assert "\nUSER 10001:10001" in stages[service["build"]["target"]]
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
    assert [name for name, service in services.items() if service.get("ports")] == ["caddy"]


@pytest.fixture
async def stack(tmp_path, own, http):
    if not all(command[0] for command in PROGRAMS.values()):
        pytest.skip("nats-server or caddy is not installed")
    ports = {port: free_port() for port in (80, 443, 2020, 4222, 8080, 8222, 8788)}
    can_sync = nats_version() >= (2, 10)

    def local(text):
        text = re.sub(r"\b(?:nats|edge)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"(?<=[: ])(2020|4222|8080|8222|8788)\b", lambda port: str(ports[int(port[0])]), text)
        text = text.replace("admin off", f"admin off\ndefault_bind 127.0.0.1\nhttp_port {ports[80]}")
        text = text.replace("admin off", f"admin off\nhttps_port {ports[443]}")
        text = text.replace("lb_try_duration 8s", "lb_try_duration 60s")  # For a loaded machine.
        text = text if can_sync else text.replace("sync_interval: always", "")
        return re.sub(r"/etc/|/data\b", lambda path: f"{tmp_path}{path[0]}", text)

    async def is_healthy(url):
        with contextlib.suppress(aiohttp.ClientError):
            async with http.get(url) as response:
                return response.ok

    programs, services = {}, json.loads(resolve(tmp_path, VALUES).stdout)["services"]
    for name in ("nats", "edge", "caddy"):
        service = services[name]
        (mount,) = (volume for volume in service["volumes"] if volume["type"] == "bind")
        source, target = ROOT / mount["source"].removeprefix(f"{tmp_path}/"), tmp_path / mount["target"][1:]
        for file in source.iterdir() if source.is_dir() else [source]:
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(local(file.read_text()))
        program, *arguments = map(local, service["command"])
        env = {key: local(value) for key, value in service["environment"].items()} | {"HOME": str(tmp_path / name)}
        programs[name] = own(Program(tmp_path / name))
        await programs[name].spawn(*PROGRAMS[program], *arguments, env=env)
        health = re.search(r"http://[\w.:/]+", local(service["healthcheck"]["test"][-1]))[0]
        await programs[name].wait_for(lambda url=health: is_healthy(url))

    # For `localhost`, Caddy is its own authority.
    await until(lambda: contents(tmp_path / "caddy", "localhost.crt"))
    (authority,) = contents(tmp_path / "caddy", "root.crt")
    trust = ssl.create_default_context(cafile=authority)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as https:
        public = Sender(https, f"https://localhost:{ports[443]}")
        await until(public.is_ready)
        url = f"wss://localhost:{ports[443]}/nats"
        yield SimpleNamespace(public=public, url=url, authority=str(authority), trust=trust, **programs)


async def test_an_event_goes_from_https_to_a_hub_on_the_same_port(rig, stack):
    login = {"user": "hub", "password": VALUES["NATS_HUB_PASSWORD"]}
    rig.configure(nats={"url": stack.url, "ca_file": stack.authority, "consumer": "laptop", **login})
    assert (await stack.public.github())[0] == 202
    await stack.public.send(io.BytesIO(b"x" * 3_000_000))
    await rig.start("nats")
    await until(lambda: len(rig.events()) == 2)
    assert [event.sender for event in rig.events()] == ["route:gh", "ci"]
    assert rig.events()[1].content == "x" * 3_000_000

    async def acknowledged():
        return 'channelkit_events_waiting{consumer="laptop"} 0.0' in (await stack.public.get("/metrics", "ci"))[1]

    await until(acknowledged)
    assert {finding.level for finding in await load_bridge("nats", rig.env).check()} == {"ok"}
    await rig.stop()
    await stack.public.send("waits")
    assert 'channelkit_oldest_waiting_seconds{consumer="laptop"}' in (await stack.public.get("/metrics", "ci"))[1]
    assert "Violation" not in stack.nats.output
    assert not [secret for secret in list(VALUES.values())[1:] if secret in stack.edge.output + stack.caddy.output]


async def test_a_hub_can_only_read_and_the_edges_password_does_not_work_from_outside(rig, stack):
    await stack.public.send("stays")
    refusals = []

    async def note(error):
        refusals.append(str(error))

    client = await nats.connect(
        stack.url, user="hub", password=VALUES["NATS_HUB_PASSWORD"], tls=stack.trust, error_cb=note
    )
    forbidden = ["channelkit.events.gh", "$JS.API.CONSUMER.DELETE.channelkit.other"]
    forbidden += [f"$JS.API.STREAM.{verb}.channelkit" for verb in ("DELETE", "PURGE", "UPDATE", "MSG.DELETE")]
    for subject in forbidden:
        await client.publish(subject, b"{}")
    await client.subscribe("_INBOX.edge.>")
    await until(lambda: sum("permissions violation" in each for each in refusals) == len(forbidden) + 1)
    await client.close()
    assert "channelkit_stream_messages 1.0" in (await stack.public.get("/metrics", "ci"))[1]

    login = {"user": "edge", "password": VALUES["NATS_EDGE_PASSWORD"]}
    rig.configure(nats={"url": stack.url, "ca_file": stack.authority, **login})
    await rig.start("nats")
    assert "refused the credentials" in rig.bridge_status("nats")["detail"]
    rig.configure(nats={"ca_file": None})
    await rig.skip_until(lambda: "is not trusted" in rig.bridge_status("nats")["detail"])
    assert "Unclosed" not in rig.log() and "Traceback" not in rig.log()


async def test_caddy_holds_a_request_while_the_edge_restarts(stack):
    await stack.edge.kill()
    await until(lambda: "HTTP request failed" in stack.caddy.output)  # Its health check.
    posting = asyncio.create_task(stack.public.github())
    await stack.edge.respawn()
    assert (await posting)[0] == 202


async def test_a_request_that_fails_leaves_no_secret_in_caddys_log(stack):
    await stack.edge.kill()
    await until(lambda: "HTTP request failed" in stack.caddy.output)
    url, headers = f"{stack.public.url}/gl?access_token={SECRET}&token={SECRET}", {"X-Gitlab-Token": SECRET}
    async with stack.public.http.post(url, data="{}", headers=headers, chunked=True) as response:
        assert response.status in (502, 503)
    await until(lambda: "http.log.error" in stack.caddy.output)
    assert SECRET not in stack.caddy.output
