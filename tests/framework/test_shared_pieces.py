"""The small pieces that the core and the bridges share."""

import aiohttp
import pytest

from channelkit import BoundedDict, Misconfigured, Reconnection, Rejected, Unreachable, capped, proxy_for


def test_a_socks_proxy_is_refused_only_for_a_client_that_cannot_use_it():
    url, env = "https://example.test/", {"ALL_PROXY": "socks5://me:hunter2@127.0.0.1:1"}
    assert proxy_for(url, env) == env["ALL_PROXY"]
    assert proxy_for(url, {"HTTPS_PROXY": "127.0.0.1:1"}, http_only=True) == "http://127.0.0.1:1"
    with pytest.raises(Misconfigured, match="SOCKS") as refusal:
        proxy_for(url, env, http_only=True)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "error", [aiohttp.InvalidURL("/hunter2"), aiohttp.ClientOSError(32, "Can not write request body for /hunter2")]
)
def test_a_network_error_never_quotes_its_address(error):
    with pytest.raises(Unreachable) as failure, Unreachable.on_network_error("Acme is away"):
        raise error
    assert str(failure.value) == f"Acme is away ({type(error).__name__}); check the network and any proxy"


async def test_a_download_may_reach_its_cap_and_not_pass_it():
    async def chunks():
        for chunk in (b"ab", b"cd", b"e"):
            yield chunk

    download = capped(chunks(), 4)
    assert [await anext(download), await anext(download)] == [b"ab", b"cd"]
    with pytest.raises(Rejected, match="larger than"):
        await anext(download)


async def test_only_a_connection_that_lasted_starts_the_count_of_failures_afresh():
    now, slept = 0, []

    async def sleep(seconds):
        slept.append(seconds)

    reconnection = Reconnection(lambda: now, sleep, healthy_s=30)
    counts = []
    for connects, took_s in ((True, 1), (True, 1), (False, 100), (True, 31)):
        if connects:
            reconnection.connected()
        now += took_s
        await reconnection.pause()
        counts.append((reconnection.failures, len(slept)))
    assert counts == [(1, 0), (2, 1), (3, 2), (1, 2)]


def test_a_bounded_dict_drops_what_was_written_longest_ago():
    kept = BoundedDict(2, {"a": 1, "b": 2, "c": 3})
    kept["b"] = 4
    assert kept["c"] == 3
    kept.setdefault("d", 5)
    assert list(kept.items()) == [("b", 4), ("d", 5)]
