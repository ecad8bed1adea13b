import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest


@pytest.fixture
async def download(rig, slack, monkeypatch):
    """Every host name leads to the fake, whose API is at slack.test. Downloads a file by way of these addresses."""
    resolve, port = socket.getaddrinfo, urlsplit(slack.api_url).port
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **named: resolve("127.0.0.1", *more, **named))
    rig.configure(slack={"api_url": f"http://slack.test:{port}/api/"})
    await rig.start("slack")
    host = await rig.session("slack")
    file = slack.workspace.add_file("a.pdf", b"A", url_private=f"http://files.slack.test:{port}/files/F1")
    slack.say("U1", "a file", files=[file])
    await host.next_event()

    async def fetch(*addresses):
        slack.redirects += [f"http://{each}".replace(".test/", f".test:{port}/") for each in addresses]
        return await host.call("download_attachment", file_id="F1")

    return fetch


async def test_a_redirect_within_slack_keeps_the_token(slack, download):
    assert Path((await download("files-origin.slack.test/files/F1")).text).read_bytes() == b"A"
    assert slack.fetched == [("files.slack.test", True), ("files-origin.slack.test", True)]


@pytest.mark.parametrize("other", ["cdn.test", "notslack.test", "files.slack.test.cdn.test"])
async def test_a_redirect_out_of_slack_loses_the_token_for_good(slack, download, other):
    fetched = await download(f"{other}/signed/F1", "files.slack.test/signed/F1")
    assert Path(fetched.text).read_bytes() == b"A"
    assert [with_token for _, with_token in slack.fetched] == [True, False, False]


@pytest.mark.parametrize(
    ("way", "problem"),
    [
        (["acme.slack.test/signin"], "sign in"),
        (["sso.test/signin"], "sign in"),
        (["slack.test/api/auth.test"], "sign in"),
        (["files.slack.test/files/F1"] * 9, "too many"),
    ],
)
async def test_a_redirect_that_leads_to_no_file_is_an_error(slack, download, way, problem):
    assert problem in (await download(*way)).text
    assert [method for method, _ in slack.calls].count("auth.test") == 1
