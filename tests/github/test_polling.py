import asyncio
import contextlib
import itertools
import math

import pytest

from channelkit.testing import free_port, until
from channelkit.testing.github import TOKEN


async def test_idle_polls_are_free_and_one_at_a_time(rig, github, repo, polled):
    repo.finish(repo.start())
    repo.comment(repo.open(), 1, "hello")
    await polled()
    remaining = github.remaining
    github.skew_s += 3000
    await polled()
    assert (github.remaining, github.most_at_once) == (remaining, 1)


async def test_the_poll_interval_that_github_asks_for_is_kept(github, polled):
    github.poll_interval_s = 20
    await polled()
    times = [each.at for each in github.exchanges if each.path.endswith("/runs")]
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 20


@pytest.mark.parametrize(("limit", "wait_s"), [("hourly", 300), ("secondary", 300), ("silent secondary", 50)])
async def test_a_rate_limit_is_waited_out_by_githubs_clock(rig, github, repo, polled, problem, limit, wait_s):
    github.skew_s = -1800
    await polled()
    if limit == "hourly":
        github.remaining, github.resets_at = 0, github.now() + wait_s
    else:
        github.block(wait_s, says_how_long=limit == "secondary")
    repo.finish(repo.start())
    await problem("rate limit")
    await rig.clock.advance(wait_s + 15)
    assert len(await polled()) == 1
    assert sum(each.status in (403, 429) for each in github.exchanges) == 1
    assert rig.bridge_status("github")["state"] == "running"


async def test_a_rate_limit_that_comes_before_the_log_delays_the_alert_and_keeps_it_whole(rig, github, repo, polled):
    await polled()
    github.after_each = lambda exchange: exchange.path.endswith("/jobs") and exchange.status == 200 and github.block(9)
    repo.finish(repo.start())
    await rig.skip_until(rig.events)
    assert "exit code 1" in rig.events()[0].content


async def test_one_bad_repository_or_permission_stops_nothing_else(rig, github, repo, polled, problem):
    github.add("acme/broken")
    github.fail("acme/broken", times=math.inf)
    github.permissions.remove("pull_requests=read")
    rig.configure(github={"repos": ["acme/typo", "acme/broken", "acme/api"]})
    await polled()
    repo.finish(repo.start())
    repo.comment(repo.open(), 1, "@claude hello")
    assert len(await polled()) == 2
    shown = await problem("acme/typo")
    assert ("github.repos" in shown, "pull_requests=read" in shown, "HTTP 500" in shown) == (True,) * 3
    assert TOKEN not in shown + rig.log()


async def test_a_renamed_repository_is_followed_with_its_logs(github, repo, polled):
    await polled()
    github.rename("acme/api", "acme/service")
    repo.finish(repo.start())
    assert "exit code 1" in (await polled())[0].content


async def test_an_answer_that_is_not_githubs_is_named_and_loses_nothing(rig, github, repo, polled, problem):
    await polled()
    github.fail("/runs$", 200, times=3)
    repo.finish(repo.start())
    await problem("not GitHub's")
    await rig.skip_until(rig.events)


async def test_a_problem_clears_when_it_is_mended(rig, github, polled, problem):
    github.permissions.remove("actions=read")
    await polled()
    await problem("actions=read")
    github.permissions.add("actions=read")
    await polled()
    assert rig.bridge_status("github")["state"] == "running"


async def test_a_revoked_token_stops_the_bridge_with_the_remedy(rig, github, polled, problem):
    await polled()
    github.tokens.clear()
    await problem("channelkit setup github")
    await rig.clock.advance(120)
    assert sum(each.status == 401 for each in github.exchanges) == 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"approvers": ["1"]}, "nobody can approve on GitHub"),
        ({"repos": []}, "channelkit setup github"),
        ({"repos": ["acme/.."]}, "OWNER/NAME"),
        ({"repos": ["https://github.example/acme/api"]}, "OWNER/NAME"),
        ({"reply_to": "github:acme/api#1"}, "private"),
        ({"api_url": "ftp://127.0.0.1"}, "https://"),
    ],
)
async def test_a_wrong_setting_is_named(rig, github, keys, cause):
    rig.configure(github=keys)
    await rig.start("github")
    assert cause in rig.bridge_status("github")["detail"]
    assert github.exchanges == []


@pytest.mark.parametrize("bypassed", [False, True])
async def test_calls_and_logs_follow_the_proxy_variables(rig, github, repo, polled, bypassed):
    ports = {url.split("/")[2].encode(): int(url.split("/")[2][10:]) for url in (github.api_url, github.log_url)}
    reached = set()

    async def relay(client, to_client):
        with contextlib.closing(to_client), contextlib.suppress(asyncio.IncompleteReadError):
            head = await client.readuntil(b"\r\n\r\n")
            reached.add(port := ports[head.split(b"/")[2]])
            server, to_server = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(to_server):
                to_server.write(head[:-2] + b"Connection: close\r\n\r\n")
                to_client.write(await server.read())

    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        rig.env["HTTP_PROXY"] = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        rig.env["NO_PROXY"] = "127.0.0.1" * bypassed
        await polled()
        repo.finish(repo.start())
        assert "exit code 1" in (await polled())[0].content
        await rig.stop()
    assert reached == (set() if bypassed else set(ports.values()))


@pytest.mark.parametrize(("scheme", "cause"), [("http", "cannot be reached"), ("socks5", "only through an HTTP proxy")])
async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(rig, github, scheme, cause):
    rig.env["ALL_PROXY"] = f"{scheme}://me:hunter2@127.0.0.1:{free_port()}"
    await rig.start("github")
    await until(lambda: cause in rig.bridge_status("github")["detail"])
    assert "hunter2" not in rig.log()


async def test_after_a_rename_the_checkout_with_the_old_remote_gets_the_alert_and_status_says_so(
    rig, github, repo, polled, problem
):
    github.rename("acme/api", "acme/service")
    await polled()
    other = await rig.session("github")
    rig.project /= "api"
    (rig.project / ".git").mkdir(parents=True)
    (rig.project / ".git/config").write_text('[remote "origin"]\nurl = git@github.example:acme/api.git\n')
    checkout = await rig.session("github")
    repo.finish(repo.start())
    await polled()
    assert ((await checkout.next_event()).meta["repo"], other.events) == ("acme/service", [])
    await problem("acme/api has been renamed to acme/service; put the new name in github.repos")
    assert "git remote set-url" in (await rig.cli("status")).out


async def test_a_new_repository_that_takes_the_old_name_is_not_taken_for_the_renamed_one(rig, github, repo, polled):
    await polled()
    github.rename("acme/api", "acme/legacy")
    repo.finish(repo.start())
    await polled()
    newcomer = github.add("acme/api")
    newcomer.finish(newcomer.start("other"))
    rig.project /= "legacy"
    (rig.project / ".git").mkdir(parents=True)
    (rig.project / ".git/config").write_text('[remote "origin"]\nurl = git@github.example:acme/legacy.git\n')
    await rig.session("github")
    assert (len(await polled()), rig.status()["renamed"]) == (2, [])
