"""A real Prometheus scrapes a gauge that the test sets, and a real Alertmanager posts what its rule makes of it."""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from channelkit.testing import free_port, until
from tests.webhook.signing import SECRET

PROMETHEUS = shutil.which("prometheus")
ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
RULE = {
    "alert": "DatabaseDown",
    "expr": "database_up == 0",
    "labels": {"severity": "critical"},
    "annotations": {"summary": "No connections are accepted"},
}

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not (PROMETHEUS and ALERTMANAGER), reason="prometheus or its alertmanager is not installed"),
]


@pytest.fixture
async def databases(rig, webhook, tmp_path):
    """Starts both programs. Yields whether each database is up, for the test to change."""
    is_up = {"db1": True, "db2": True}
    exporter, alertmanager = (f"127.0.0.1:{free_port()}" for _ in range(2))

    async def metrics(_request):
        return web.Response(text="".join(f'database_up{{db="{db}"}} {int(up)}\n' for db, up in is_up.items()))

    def written(name, settings):
        (tmp_path / name).write_text(json.dumps(settings))  # JSON is also YAML.
        return str(tmp_path / name)

    receiver = {"url": f"{webhook.url}/alertmanager", "http_config": {"authorization": {"credentials": SECRET}}}
    timing = {"group_wait": "1s", "group_interval": "2s", "repeat_interval": "6s"}
    routing = {
        "route": {"receiver": "claude", "group_by": ["alertname"], **timing},
        "receivers": [{"name": "claude", "webhook_configs": [receiver]}],
    }
    scraping = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [written("rules.yml", {"groups": [{"name": "databases", "rules": [RULE]}]})],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{"job_name": "databases", "static_configs": [{"targets": [exporter]}]}],
    }
    commands = (
        [ALERTMANAGER, f"--config.file={written('alertmanager.yml', routing)}", f"--storage.path={tmp_path}/alerts",
         f"--web.listen-address={alertmanager}", "--cluster.listen-address="],
        [PROMETHEUS, f"--config.file={written('prometheus.yml', scraping)}", f"--storage.tsdb.path={tmp_path}/series",
         f"--web.listen-address=127.0.0.1:{free_port()}"],
    )  # fmt: skip
    async with AsyncExitStack() as stack:
        runner = web.ServerRunner(web.Server(metrics))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", int(exporter.rpartition(":")[2])).start()
        for command in commands:
            process = await asyncio.create_subprocess_exec(*command, env=rig.env)
            stack.push_async_callback(process.wait)
            stack.callback(process.kill)
        yield is_up


async def test_fire_remind_add_an_instance_resolve_in_part_resolve_and_fire_again(rig, on_call, databases):
    await on_call.start()
    host = await on_call.session()

    def card():
        return on_call.messages()[0].text

    def reminders():
        return rig._hub._parts.control.counters.refused["webhook", "duplicate"]

    async def card_shows(*failing):
        await until(lambda: [db for db in databases if f"db={db}" in card()] == list(failing), 90)
        assert card().startswith("🔴 DatabaseDown (critical)" if failing else "✅ DatabaseDown (critical)")

    async def reminder():
        before = reminders()
        await until(lambda: reminders() > before, 90)

    databases["db1"] = False
    await until(lambda: host.events, 90)
    await on_call.answer()
    await card_shows("db1")
    await reminder()

    databases["db2"] = False
    await card_shows("db1", "db2")

    databases["db1"] = True
    await card_shows("db2")
    await reminder()  # Alertmanager now leaves out the instance that has recovered.
    assert (await on_call.states(), len(on_call.messages())) == (["open"], 1)

    databases["db2"] = True
    await card_shows()
    await on_call.chat.shown("Recovered: DatabaseDown")

    databases["db1"] = False
    await card_shows("db1")
    [incident] = await on_call.listed("--all")
    assert (incident["state"], incident["relapses"]) == ("open", 1)
    assert (len(host.events), [each.silent for each in on_call.messages()]) == (1, [False, True])
    assert [each.outcome for each in rig.events()] == ["answered", "folded", "folded", "folded", "folded"]
