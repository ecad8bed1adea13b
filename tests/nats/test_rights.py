"""The users of deploy/nats.conf, with all their rights and with one taken away."""

import math
import re
import signal

import nats
import pytest

from channelkit.testing import until
from channelkit_bridges.edge import sweeper
from tests.nats.servers import nats_version
from tests.support.shared import ROOT

PASSWORD = "password-of-nats-0123456789"
USERS = re.sub(r"\$NATS_\w+", PASSWORD, "".join((ROOT / "deploy/nats.conf").read_text().partition("authorization")[1:]))
LARGE = "x" * 600_000


def without(right):
    kept = [line for line in USERS.splitlines() if right not in line]
    assert kept != USERS.splitlines()
    return "\n".join(kept)


@pytest.fixture
def start(rig, server, idle_edge):
    async def start(config):
        server.config = config
        rig.configure(nats={"user": "hub", "password": PASSWORD})
        idle_edge.rig.configure(nats={"user": "edge", "password": PASSWORD})
        await server.start()
        await idle_edge.start()

    return start


async def figure(edge, name):
    """The edge leaves a figure out while NATS does not answer. NaN stands for that, and passes no test's condition."""
    found = re.search(rf"(?m)^channelkit_{name}\S* (.+)$", (await edge.get("/metrics", "ci"))[1])
    return float(found[1]) if found else math.nan


@pytest.mark.parametrize("form", ["v1", "v2"])
async def test_the_rights_suffice_with_either_form_of_acknowledgement(rig, server, idle_edge, start, form):
    if form == "v2" and nats_version() < (2, 14):
        pytest.skip("js_ack_fc_v2 needs nats-server 2.14")
    await start(USERS + ("feature_flags { js_ack_fc_v2: true }" if form == "v2" else ""))
    await rig.start("nats")
    posts = [("small", "a"), (LARGE, "a"), (LARGE, "b")]
    assert [(await idle_edge.post(body, key=key))[0] for body, key in posts] == [202, 200, 202]

    async def acknowledged_and_swept():
        return not await figure(idle_edge, "events_waiting") and await figure(idle_edge, "stream_bytes") < 700_000

    await until(acknowledged_and_swept)
    assert [event.content for event in rig.events()] == ["small", LARGE]
    assert "Violation" not in server.output and rig.bridge_status("nats")["state"] == "running"


async def test_a_hub_may_acknowledge_in_both_forms_and_only_for_this_stream(server, start):
    await start(USERS)
    refusals = []

    async def note(error):
        refusals.append(str(error))

    client = await nats.connect(server.url, user="hub", password=PASSWORD, error_cb=note)
    for stream in ("channelkit", "other"):
        for prefix in ("$JS.ACK", "$JS.ACK._.hash"):
            await client.publish(f"{prefix}.{stream}.nobody.1.1.1.1.0")
    await until(lambda: sum(".other." in each for each in refusals) == 2)
    await client.close()
    assert len(refusals) == 2


@pytest.mark.parametrize("right", ["$JS.ACK.", "CONSUMER.MSG.NEXT"])
async def test_a_hub_names_a_right_that_it_lacks(rig, idle_edge, start, right):
    await start(without(right))
    await rig.start("nats")
    await idle_edge.send("hello")
    await until(lambda: right.lower() in rig.bridge_status("nats")["detail"].lower())
    assert "deploy/nats.conf" in rig.bridge_status("nats")["detail"]


async def test_an_edge_that_may_not_remove_parts_says_so_and_does_it_once_it_may(
    rig, server, idle_edge, start, caplog, monkeypatch
):
    monkeypatch.setattr(sweeper, "RETRY_S", 0.1)
    await start(config := without("MSG.DELETE"))
    posts = [("small", "a"), (LARGE, "a"), ("last", "b")]
    assert [(await idle_edge.post(body, key=key))[0] for body, key in posts] == [202, 200, 202]
    await until(lambda: "msg.delete" in caplog.text.lower() and "deploy/nats.conf" in caplog.text)
    await rig.start("nats")
    await until(lambda: [event.content for event in rig.events()] == ["small", "last"])

    async def swept():
        return await figure(idle_edge, "stream_bytes") < 10_000

    (file := server.folder / "nats.conf").write_text(file.read_text().replace(config, USERS))
    server.process.send_signal(signal.SIGHUP)
    await until(swept)
