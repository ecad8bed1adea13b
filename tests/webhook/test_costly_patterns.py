"""A `template` or `when` that takes too much time or memory."""

import asyncio
import tracemalloc
from unittest.mock import Mock

import psutil
import pytest

from channelkit.testing import until
from channelkit_bridges.webhook import evaluator
from tests.webhook.routes import ACCEPTED, IGNORED, endpoint, read

LOOPS = "{% for a in body.a %}{% for b in body.a %}{% endfor %}{% endfor %}looped"
LONG, SHORT = {"title": "Long", "a": list(range(80_000))}, {"title": "Short", "a": [1]}


def helpers():
    return [child for child in psutil.Process().children() if "evaluator_helper" in " ".join(child.cmdline())]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (LOOPS, "time"),
        ("{{ 9 ** (9 ** 9) > 0 }}", "time"),
        ("{{ 'x' * 10**9 }}", "memory"),
        ("{{ 'x' | center(10**9) }}", "memory"),
        ("{% filter trim %}{% for a in body.a %}{{ 'x' * 10**6 }}{% endfor %}{% endfilter %}", "memory"),
    ],
)
async def test_a_costly_template_gives_way_to_the_summary_and_says_why(rig, routes, monkeypatch, template, cause):
    if cause == "time":
        monkeypatch.setattr(evaluator, "CPU_S", 0.2)
    await routes.start(hmac={"template": f"{{% if body.title == 'Long' %}}{template}{{% endif %}}as usual"})
    assert await routes.post("hmac", LONG) == ACCEPTED
    assert await routes.post("hmac", SHORT) == ACCEPTED
    costly, usual = (event.content for event in rig.events())
    assert costly.startswith(read("hmac", LONG).text)
    assert f"template failed on this body: it took too much {cause}" in costly
    assert f"the template of the route hmac failed: it took too much {cause}" in rig.log()
    assert usual == "as usual"


def test_checking_a_template_runs_none_of_it():
    tracemalloc.start()
    try:
        endpoint("hmac", template="{{ 'x' * 10**8 }}{% set a = 'x' | center(10**8) %}{{ a ~ 'x'.ljust(10**8) }}")
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


async def test_a_costly_condition_does_not_match_and_says_so(rig, routes, monkeypatch):
    """A `when` may be what keeps a fork's runs out."""
    monkeypatch.setattr(evaluator, "CPU_S", 0.2)
    await routes.start(hmac={"when": "title == 'Short' || length(to_string(a" + " | [@, @]" * 12 + ")) == `0`"})
    assert await routes.post("hmac", LONG) == IGNORED
    assert "`when` could not be evaluated for this body: it took too much" in str(routes.answer)
    assert "the `when` of the route hmac failed" in rig.log()
    assert await routes.post("hmac", SHORT) == ACCEPTED


async def test_with_no_helper_a_condition_asks_for_a_retry_and_a_template_gives_way(rig, routes, monkeypatch):
    await routes.start(hmac={"when": "title == 'Short'"}, shaped={"provider": "hmac", "template": "shaped"})
    with monkeypatch.context() as patch:
        patch.setattr(evaluator._HelperProcess, "_exchange", Mock(side_effect=OSError("Too many open files")))
        assert (await routes.post("hmac", SHORT))[0] == 503
        assert await routes.post("shaped", SHORT) == ACCEPTED
    assert await routes.post("hmac", SHORT) == ACCEPTED


async def test_other_senders_are_served_while_a_template_runs(rig, webhook, routes):
    await routes.start(hmac={"template": LOOPS})
    await routes.post("hmac", SHORT)
    (helper,) = helpers()
    helper.suspend()
    try:
        held = asyncio.create_task(routes.post("hmac", SHORT | {"n": 2}))
        await webhook.send("served")
        assert await routes.post("github", {}) == ACCEPTED
        assert not held.done()
    finally:
        helper.resume()
    assert await held == ACCEPTED


async def test_a_helper_that_has_died_is_replaced(rig, routes):
    await routes.start(hmac={"template": LOOPS})
    await routes.post("hmac", SHORT)
    (helper,) = helpers()
    helper.kill()
    await until(lambda: helper.status() == psutil.STATUS_ZOMBIE)
    await routes.post("hmac", SHORT | {"n": 2})
    assert [event.content for event in rig.events()] == ["looped"] * 2


async def test_the_helper_leaves_with_its_hub(rig, webhook):
    route = {"provider": "alertmanager", "secret": "a-secret-for-tests", "template": "shaped"}
    rig.configure(webhook={"routes": {"r": route}})
    hub = await rig.spawn("hub")
    await webhook.up()
    await webhook.post("x", route["secret"], "/r")
    (helper,) = psutil.Process(hub.pid).children()
    await rig.kill_hub()
    await until(lambda: not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE)
    assert rig.events()[0].content == "shaped"
