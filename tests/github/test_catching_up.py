import pytest

DAY = 86400


def runs(events):
    return [int(event.meta["run_id"]) for event in events]


def fill(repo, count):
    for _ in range(count):
        repo.finish(repo.start("other"), "success")


@pytest.mark.parametrize("skew_s", [0, -DAY, DAY])
async def test_a_first_start_brings_no_history_and_downtime_loses_nothing(rig, github, repo, polled, skew_s):
    github.skew_s, issue = skew_s, repo.open()
    old, running = repo.finish(repo.start()), repo.start()
    repo.comment(issue, 1, "@claude old")
    await rig.clock.advance(5)
    assert await polled() == []
    await rig.stop()
    repo.finish(running)
    repo.comment(issue, 1, "@claude new")
    await rig.clock.advance(5 * DAY)
    repo.runs[old][0]["updated_at"] = repo.runs[repo.start()][0]["updated_at"]  # As when its logs are deleted.
    assert [event.meta.get("run_id", event.content) for event in await polled()] == [str(running), "new"]


async def test_what_has_arrived_is_not_fetched_again_after_a_restart(rig, github, repo, polled):
    await polled()
    repo.finish(repo.start())
    repo.comment(repo.open(), 1, "@claude hello")
    await polled()
    await rig.stop()
    asked = len(github.exchanges)
    await polled()
    await rig.clock.advance(2 * 3600)
    assert len(await polled()) == 2
    assert not [each for each in github.exchanges[asked:] if each.path.endswith(("/jobs", "/issues/1"))]


async def test_each_attempt_is_an_event_even_if_it_was_run_again_before_the_poll(rig, repo, polled):
    run = repo.finish(repo.start())
    await rig.clock.advance(5)
    await polled()
    await rig.stop()
    for conclusion in ("failure", "cancelled", "failure"):
        repo.finish(repo.rerun(run), conclusion)
    repo.rerun(run)
    assert [event.content.split("Attempt: ")[1][0] for event in await polled()] == ["2", "4"]
    repo.finish(run)
    assert runs(await polled()) == [run] * 3


async def test_a_failure_that_has_since_been_mended_says_so(rig, repo, polled):
    await polled()
    await rig.stop()
    repo.finish(repo.start())
    repo.finish(repo.start(), "success")
    assert "has since passed" in (await polled())[0].content


async def test_a_slow_run_and_a_rerun_are_found_behind_pages_of_newer_runs(rig, github, repo, polled):
    old, slow = repo.finish(repo.start()), repo.start()
    github.skew_s = 29 * DAY
    fill(repo, 120)
    await polled()
    repo.finish(slow)
    assert runs(await polled()) == [slow]
    repo.finish(repo.rerun(old))
    github.skew_s += 600
    assert runs(await polled()) == [slow, old]


@pytest.mark.parametrize("change", ["arrive", "are deleted"])
async def test_pages_that_shift_while_they_are_read_lose_nothing(rig, github, repo, polled, change):
    await polled()
    await rig.stop()
    issue = repo.open()
    failed = [repo.finish(repo.start(f"b{number}")) for number in range(4)]
    fill(repo, 98)
    for number in range(102):
        repo.comment(issue, 1, f"@claude {number}" if number < 4 else "chatter")
    github.skew_s, pending = DAY, {"runs", "comments"}

    def shift(exchange):
        if (kind := exchange.path.rpartition("/")[2]) in pending:
            pending.remove(kind)
            if change == "arrive":
                fill(repo, 1) if kind == "runs" else repo.comment(issue, 1, "chatter")
            else:
                repo.runs.popitem() if kind == "runs" else repo.comments.pop()

    github.after_each = shift
    await polled()
    github.skew_s += 600
    found = [event.meta.get("run_id", event.content) for event in await polled()]
    assert sorted(found) == sorted([*map(str, failed), *"0123"])


@pytest.mark.parametrize(("age_days", "pages"), [(1, 10), (36, 1)])
async def test_a_sweep_ends_at_runs_that_are_too_many_or_too_old(github, repo, polled, age_days, pages):
    fill(repo, 1050)
    github.skew_s = age_days * DAY
    await polled()
    assert max(int(each.query.get("page", 1)) for each in github.exchanges) == pages


async def test_a_repository_that_is_added_or_added_again_brings_no_history(rig, github, repo, polled):
    web = github.add("acme/web")
    await polled()
    for repos in (["acme/api", "acme/web"], ["acme/api"], ["acme/api", "acme/web"]):
        await rig.stop()
        if len(repos) == 2:
            web.finish(web.start())
        await rig.clock.advance(5)
        rig.configure(github={"repos": repos})
        assert await polled() == []
    run = web.finish(web.start())
    assert runs(await polled()) == [run]
