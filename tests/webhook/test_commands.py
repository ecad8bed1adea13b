"""`setup webhook`, `dry-run`, and the bridge's part of `doctor`."""

import asyncio
import json
import tomllib
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner

from channelkit import load_bridge
from channelkit.cli import cli
from tests.webhook import signing
from tests.webhook.routes import PROVIDERS

RUN = {"workflow_run": {"name": "CI", "conclusion": "failure"}, "repository": {"full_name": "acme/api"}}


@pytest.fixture
def run(rig, webhook):
    """The command line in this process, on the rig's home. It gets a thread, since it runs a loop of its own."""
    return lambda *arguments, stdin=b"": asyncio.to_thread(CliRunner().invoke, cli, arguments, input=stdin)


def saved(rig):
    return tomllib.loads((rig.home / "config.toml").read_text())["webhook"]


async def test_setup_alone_creates_the_senders_and_prints_curl_lines(rig):
    done = await rig.cli("setup", "webhook")
    assert (done.code, saved(rig)["approvers"], "routes" in saved(rig)) == (0, ["me"], False)
    assert f"curl -H 'Authorization: Bearer {saved(rig)['senders']['ci']['token']}' -d" in done.out
    assert "--provider" in done.out


async def test_each_provider_works_with_the_secret_and_address_that_setup_prints(rig, webhook, run):
    secrets = {}
    for provider in PROVIDERS:
        issued = ["--secret", "the-services-own-secret"] if provider in ("sentry", "pagerduty") else []
        done = await run("setup", "webhook", "--provider", provider, *issued)
        secrets[provider] = saved(rig)["routes"][provider]["secret"]
        assert done.exit_code == 0, done.output
        assert f"{webhook.url}/{provider}\n" in done.output
        assert (secrets[provider] in done.output) != bool(issued)
    await rig.start("webhook")
    for provider, secret in secrets.items():
        proof = {"X-Gitlab-Token": secret} if provider == "gitlab" else signing.headers(provider, b"x", secret=secret)
        assert (await webhook.post(b"x", None, f"/{provider}", proof))[0] == 202, provider


async def test_setup_again_keeps_the_secret_and_changes_only_what_is_given(rig, run):
    flags = ["--only", "failures", "--authors", "a, b", "--reply-to", "telegram:111", "--url", "https://example.com/"]
    first = await run("setup", "webhook", "--provider", "github", "--route", "gh", *flags)
    route = saved(rig)["routes"]["gh"]
    assert "https://example.com/gh\n" in first.output
    assert route.items() >= {"only": "failures", "reply_to": "telegram:111"}.items()
    assert route["authors"] == ["a", "b"]
    assert route["secret"] in (await run("setup", "webhook", "--route", "gh", "--prompt", 'Say "why".')).output
    assert saved(rig)["routes"] == {"gh": {**route, "prompt": 'Say "why".'}}


async def test_a_secret_that_the_service_makes_can_be_given_later(rig, run):
    assert "--route sentry --secret" in (await run("setup", "webhook", "--provider", "sentry")).output
    await run("setup", "webhook", "--route", "sentry", "--secret", "the-client-secret-0123")
    assert saved(rig)["routes"]["sentry"] == {"provider": "sentry", "secret": "the-client-secret-0123"}


async def test_a_mistake_in_setup_is_named_and_changes_nothing(rig, run):
    await run("setup", "webhook", "--provider", "github")
    before = saved(rig)
    for flags, complaint in [
        ("--provider gihub", "did you mean 'github'"),
        ("--provider gitlab --route github", "already listens to github"),
        ("--provider gitlab --route a/b", "cannot name a route"),
        ("--provider gitlab --url example.com", "--url must start"),
        ("--route github --when a=b", "not valid JMESPath"),
        ("--only failures", "--provider"),
    ]:
        done = await run("setup", "webhook", *flags.split())
        assert (done.exit_code, complaint in done.output) == (1, True), done.output
    assert saved(rig) == before


async def test_dry_run_shows_what_claude_gets(rig, routes):
    await routes.start(github={"prompt": "Find the cause.", "session": "api"})
    (rig.project / "run.json").write_bytes(json.dumps(RUN).encode("utf-8-sig"))
    done = await rig.cli("dry-run", "github", "run.json")
    assert rig.events() == []
    await routes.post("github", RUN, "workflow_run")
    event = await (await rig.session("webhook", name="api")).next_event()
    assert f">\n{event.content}\n</channel>" in done.out
    assert all(f'{key}="{event.meta[key]}"' in done.out for key in ("event", "repo", "status", "route", "instruction"))
    assert "session api" in done.out


async def test_dry_run_names_the_filter_or_the_fault(rig, run):
    route = {"provider": "github", "secret": "a-secret", "only": "failures", "when": "repository.name == 'web'"}
    rig.configure(webhook={"routes": {"gh": route}})
    for arguments, body, code, shown in [
        ("gh", json.dumps(RUN), 0, "Ignored: `when` is false"),
        ("gh", urlencode({"payload": json.dumps(RUN)}), 0, "Ignored: `when` is false"),
        ("gh", '{"workflow_run": {}}', 0, 'only = "failures"'),
        ("gh", '{"issue": {"user": {"login": "mallory"}}}', 0, "mallory, is not in `authors`"),
        ("gh", f"// saved\n{json.dumps(RUN)}", 0, "not JSON"),
        ("gh --event ping", "{}", 0, "ping"),
        ("github --event star", '{"sender": {}}', 0, "GitHub star"),
        ("hmac", "red \x1b[31m", 0, "red \\x1b[31m"),
        ("hmac", '{"title": "\\ud800"}', 0, "\\ud800"),
        ("gh", '{\n"a": }', 1, "line 2"),
        ("gh", "", 1, "empty"),
        ("hg", "{}", 1, "'hg' is not a route (gh)"),
        ("gh missing.json", "", 2, "missing.json"),
    ]:
        done = await run("dry-run", *arguments.split(), stdin=body.encode())
        assert (done.exit_code, shown in done.output) == (code, True), done.output


async def test_check_reports_the_port_weak_secrets_and_a_misspelt_bridge(rig, webhook):
    async def check():
        return [(each.level, each.text) for each in await load_bridge("webhook", rig.env).check()]

    assert await check() == [("ok", f"port {webhook.port} is free")]
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", webhook.port):
        assert await check() == [("problem", f"another program has port {webhook.port}")]
    await rig.start("webhook")
    route = {"provider": "hmac", "secret": "short", "authors": ["a"], "reply_to": "telegrm:1"}
    assert await check() == [("ok", f"it answers at {webhook.url}")]
    await rig.stop()
    rig.configure(webhook={"routes": {"r": route}})
    (_, short, authors, misspelt) = await check()
    assert [short[0], authors[0], misspelt[0]] == ["warning", "warning", "problem"]
    assert "no bridge named 'telegrm'" in misspelt[1]


async def test_a_route_may_notify_the_approvers_without_a_reply_to(rig, webhook):
    route = {"provider": "hmac", "secret": "a-secret-that-is-long-enough-0123456789", "notify": "always"}
    rig.configure(webhook={"port": webhook.port, "routes": {"ci": route}})
    findings = await load_bridge("webhook", rig.env).check()
    assert {each.level for each in findings} == {"ok"}, findings


@pytest.mark.parametrize(("provider", "mentions_it"), [("gitea", True), ("gitlab", True), ("token", False)])
async def test_setup_says_whose_comments_count(run, provider, mentions_it):
    assert ("--authors" in (await run("setup", "webhook", "--provider", provider)).output) == mentions_it
