"""The snippets in docs/reference/ci.md and docs/reference/providers.md, as they are printed."""

import asyncio
import re
import shutil
import subprocess
import textwrap
import tomllib
from contextlib import suppress
from datetime import UTC, datetime

import aiohttp
import pytest

from channelkit import load_bridge
from channelkit.testing import free_port, until
from tests.support.shared import ROOT
from tests.support.webhook_client import TOKENS
from tests.webhook.routes import read
from tests.webhook.signing import SECRET, hex_mac

ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
TOOLS = {name: shutil.which(name) for name in ("bash", "sh", "curl", "jq", "seq", "tail")}
CI_VARIABLES = {
    "GITHUB": "REF_NAME=main REPOSITORY=acme/api SHA=abc RUN_ID=1 RUN_ATTEMPT=1 JOB=test STEP_SUMMARY=/dev/stdout",
    "CI": "COMMIT_REF_NAME=main PROJECT_PATH=acme/api COMMIT_SHA=abc JOB_ID=1",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/reference" / page).read_text(), re.DOTALL)


@pytest.mark.skipif(not all(TOOLS.values()), reason="needs bash, curl and jq")
@pytest.mark.parametrize(("prefix", "shell"), [("GITHUB", ["bash", "-eo", "pipefail"]), ("CI", ["sh", "-e"])])
async def test_a_ci_step_sends_its_log_and_waits_for_the_answer(rig, webhook, prefix, shell):
    block = next(each for each in blocks("ci.md", "yaml") if f"${prefix}_" in each)
    script = textwrap.dedent(block.partition(" |\n")[2])
    for name, path in TOOLS.items():
        (rig.project / name).symlink_to(path)
    (rig.project / "test.log").write_text("FAILED test_a\n1 failed\n")
    env = dict(f"{prefix}_{pair}".split("=") for pair in CI_VARIABLES[prefix].split())
    env |= {"PATH": str(rig.project), "CHANNELKIT_URL": webhook.url, "CHANNELKIT_TOKEN": TOKENS["ci"]}
    await rig.start("webhook")
    host = await rig.session("webhook", hooks=True)
    step = await asyncio.create_subprocess_exec(
        *shell, "-c", script, env=rig.env | env, cwd=rig.project, stdout=subprocess.PIPE
    )
    try:
        event = await host.next_event()
        assert event.content == "Tests failed on main in acme/api at abc\nFAILED test_a\n1 failed\n"
        await host.reply(event, "Looking into it")
        await rig.clock.advance(90)
        await host.reply(event, "Fix `a\\n`.\nThen $(re-run).")
        await host.hook("Stop")
        assert ((await step.communicate())[0], step.returncode) == (b"Fix `a\\n`.\nThen $(re-run).\n", 0)
    finally:
        with suppress(ProcessLookupError):
            step.kill()


@pytest.mark.full
@pytest.mark.skipif(not ALERTMANAGER, reason="prometheus-alertmanager is not installed")
async def test_a_real_alertmanager_fires_and_resolves_an_alert(rig, routes, webhook, http, tmp_path):
    await routes.start(alerts={"provider": "alertmanager", "repeats": "deliver"})
    host, address = await rig.session("webhook"), f"127.0.0.1:{free_port()}"
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    config = blocks("ci.md", "yaml")[-1].replace("http://127.0.0.1:8788", webhook.url)
    config = config.replace("/etc/alertmanager/channelkit-secret", str(tmp_path / "secret"))
    assert webhook.url in config
    (tmp_path / "am.yml").write_text(config.replace("30s", "100ms").replace("5m", "1s"))
    flags = [f"--config.file={tmp_path}/am.yml", f"--storage.path={tmp_path}/am", f"--web.listen-address={address}"]
    alertmanager = await asyncio.create_subprocess_exec(ALERTMANAGER, *flags, "--cluster.listen-address=", env=rig.env)
    alert = {
        "labels": {"alertname": "DiskFull", "severity": "critical", "instance": "db1"},
        "annotations": {"summary": "98% of /var is used"},
        "startsAt": "2020-01-01T00:00:00Z",
        "generatorURL": "http://prometheus.example/graph",
    }

    async def tell(alert):
        with suppress(aiohttp.ClientError):
            async with http.post(f"http://{address}/api/v2/alerts", json=[alert]) as response:
                return response.status == 200

    try:
        await until(lambda: tell(alert))
        firing = await host.next_event()
        assert await tell(alert | {"endsAt": datetime.now(UTC).isoformat()})
        resolved = await host.next_event()
    finally:
        alertmanager.kill()
        await alertmanager.wait()
    for event, status in ((firing, "Firing"), (resolved, "Resolved")):
        assert event.content.startswith(f"{status}: DiskFull (critical)\n")
        assert all(fact in event.content for fact in ("instance=db1", "98% of /var", "prometheus.example/graph"))
    assert firing.meta["fingerprint"] == resolved.meta["fingerprint"]


async def test_the_config_examples_load_and_do_what_they_say(rig):
    examples = [block for page in ("webhook.md", "providers.md") for block in blocks(page, "toml")]
    text = "".join(block for block in examples if block.startswith("[webhook"))
    (rig.home / "config.toml").write_text(text)
    env = rig.env | {name: f"value-of-{name}" for name in re.findall(r'_env = "(\w+)"', text)}
    configured = load_bridge("webhook", env).settings.routes
    deploy = {"service": "api", "status": "failed", "checks": [{"name": "smoke"}]}
    assert read("hmac", deploy, template=configured["deploys"].template).text == "Deploy of api failed\n- smoke"
    outcomes = [read("alertmanager", {"alerts": [{}] * count}, when=configured["alerts"].when) for count in (5, 6)]
    assert [hasattr(outcome, "text") for outcome in outcomes] == [False, True]


async def test_a_provider_from_another_package_is_found_by_its_entry_point(rig, webhook, tmp_path):
    (tmp_path / "site" / "acme_hooks-1.dist-info").mkdir(parents=True)
    (tmp_path / "site" / "acme_hooks.py").write_text(blocks("providers.md", "python")[0])
    ((group, points),) = tomllib.loads(blocks("providers.md", "toml")[-1])["project"]["entry-points"].items()
    listed = f"[{group}]\nacme = {points['acme']}\nbroken = acme_hooks:Missing\ngithub = acme_hooks:Acme\n"
    (tmp_path / "site" / "acme_hooks-1.dist-info" / "entry_points.txt").write_text(listed)
    (tmp_path / "site" / "acme_hooks-1.dist-info" / "METADATA").write_text("Name: acme-hooks\nVersion: 1\n")
    rig.env["PYTHONPATH"] = str(tmp_path / "site")
    assert "acme_hooks:Missing could not be loaded" in (await rig.cli("setup", "webhook", "--provider", "broken")).err
    acme, github = ({"provider": name, "secret": SECRET, "only": "failures"} for name in ("acme", "github"))
    rig.configure(webhook={"routes": {"acme": acme, "github": github}})
    await rig.spawn("hub")
    await webhook.up()
    body = b'{"job": {"id": 7, "name": "lint", "state": "failed", "environment": "hunter2"}}'
    signed = {"Acme-Signature": hex_mac(SECRET, body)}
    assert (await webhook.post(body + b" ", None, "/acme", signed))[0] == 401
    assert (await webhook.post(body, None, "/github", signed))[0] == 401
    assert (await webhook.post(body, None, "/acme", signed))[0] == 202
    assert [(event.content, event.meta["job_id"]) for event in rig.events()] == [("Job lint: failed", "7")]
