import pytest

from channelkit.testing.github import TOKEN, FakeGitHub


@pytest.fixture
async def github(rig):
    """acme/api, where users 1 (the token's owner) and 2 may trigger. The bridge is not started."""
    async with FakeGitHub(rig.clock.now) as fake:
        fake.add("acme/api")
        rig.env["GITHUB_TOKEN"] = TOKEN
        rig.configure(github={"api_url": fake.api_url, "repos": ["acme/api"], "poll_s": 2})
        rig.write_access("github", allowFrom=["1", "2"])
        yield fake
        await rig.stop()


@pytest.fixture
def repo(github):
    return github.repos["acme/api"]


@pytest.fixture
def polled(rig, github):
    """Starts the bridge if need be, waits for a whole poll that began after the call, and returns every event."""

    async def wait():
        start = len(github.exchanges)

        def polls():
            since = github.exchanges[start:]
            return sum(each.path == "/repos/acme/api/actions/runs" and "page" not in each.query for each in since)

        if rig.bridge_status("github")["state"] == "absent":
            await rig.start("github")
        await rig.skip_until(lambda: polls() >= 2)
        return rig.events()

    return wait


@pytest.fixture
def problem(rig):
    """Waits until `status` shows this text, and returns all that it shows."""

    async def wait(text):
        await rig.skip_until(lambda: text in rig.bridge_status("github")["detail"])
        return rig.bridge_status("github")["detail"]

    return wait
