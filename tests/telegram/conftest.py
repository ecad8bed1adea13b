from pathlib import Path

import certifi
import pytest

from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram
from channelkit.testing.telegram.texts import MOST_ENTITIES
from channelkit_bridges.telegram import entities
from tests.support.steps import finished
from tests.telegram import spec
from tests.telegram.tdlib import TdLib


@pytest.fixture(scope="session")
def tdlib_if_present():
    with TdLib.started() as library:
        yield library


@pytest.fixture(scope="session")
def tdlib(full_install, tdlib_if_present):
    return tdlib_if_present or pytest.skip("TDLib needs the tdjson package, and `unshare -rn` to keep it offline")


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Loading all the usual ones at each start of the bridge costs more than most tests do."""
    first, end, _ = Path(certifi.where()).read_bytes().partition(b"-----END CERTIFICATE-----\n")
    (path := tmp_path_factory.mktemp("tls") / "one.pem").write_bytes(first + end)
    return str(path)


@pytest.fixture
async def telegram(rig, tdlib_if_present, one_certificate):
    """The fake, on the in-process hub's clock. Users 111 and 222 may chat, and 111 approves. Not started.

    Afterwards, every request that it got is checked against the API's description, and TDLib if it is installed.
    """
    rig.env["SSL_CERT_FILE"] = one_certificate
    async with FakeTelegram(rig.clock) as fake:
        fake.configure(rig, allow=["111", "222"], approvers=["111"])
        yield fake
        await rig.stop()
    for method, fields in fake.requests:
        if spec.API and method != "file":
            assert spec.faults_of_request(method, fields) == []
        if "entities" in fields:
            assert entities.count_after_splitting(fields["entities"]) <= MOST_ENTITIES
        if tdlib_if_present and "entities" in fields:
            assert len(tdlib_if_present.kept(fields["text"], fields["entities"])) <= MOST_ENTITIES


@pytest.fixture
def ada(telegram):
    return telegram.person(111, "ada")


@pytest.fixture
async def running(rig, telegram):
    await rig.start("telegram")
    await until(lambda: telegram.updates.waiting)


@pytest.fixture
async def host(rig, running):
    return await rig.session("telegram")


@pytest.fixture
def allow_groups(rig, telegram):
    """Allow groups by their keys in access.json, with privacy mode off."""

    def allow(*keys, **rules):
        telegram.privacy_mode = False
        rig.write_access("telegram", allowFrom=["111", "222"], groups={str(key): rules for key in keys})

    return allow


@pytest.fixture
def stored(rig, telegram):
    """The events on disk, once the bridge has confirmed every update."""

    async def wait():
        await until(lambda: not len(telegram.updates))
        return rig.events()

    return wait


@pytest.fixture
def reply(rig, host, ada):
    """Call `reply`, skipping the waits between its parts."""

    async def call(text, chat="111", **arguments):
        return await finished(rig, host.call("reply", chat_id=f"telegram:{chat}", text=text, **arguments))

    return call


@pytest.fixture
def problem(rig):
    """Wait until `status` shows a problem with these words, or with none, until it shows no problem."""

    async def wait(words="", step_s=1):
        def shown():
            status = rig.bridge_status("telegram")
            matches = status["state"] != "running" and words in status["detail"]
            return (matches if words else status["state"] == "running") and status

        return await rig.skip_until(shown, step_s)

    return wait
