"""The releases themselves, installed from git, and then replaced by this version while they are in use."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import channelkit
from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram, TelegramFault
from tests.support.shared import ROOT

pytestmark = pytest.mark.full


def release(number):
    if not (folder := ROOT / ".tools" / f"release-{number}").is_dir():
        pytest.skip(f"run `make .tools/release-{number}`")
    return folder


@pytest.fixture
def upgrade(rig, tmp_path, request):
    """The release hides this version until this is called, which leaves its running processes as pip would."""
    site = shutil.copytree(release(getattr(request, "param", 1)), tmp_path / "site")
    rig.env["PYTHONPATH"] = str(site)
    return lambda: shutil.rmtree(site)


@pytest.fixture
async def telegram(rig):
    async with FakeTelegram() as fake:
        fake.configure(rig, allow=["111"], approvers=["111"])
        yield fake
        await rig.close()


def version(rig):
    return (rig.status()["hub"] or {}).get("version")


def tables(rig, file_name="channelkit.db"):
    with closing(sqlite3.connect(rig.home / file_name)) as db:
        db.row_factory = sqlite3.Row
        names = [row["name"] for row in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        return {name: list(map(dict, db.execute(f"SELECT * FROM {name}"))) for name in names}


async def card(ada, text):
    return await until(lambda: ada.chat.find(text))


async def as_first_listed(rig):
    """Without the fields that the first release lacks."""
    events = json.loads((await rig.cli("events", "list", "--json")).out)
    return [{key: value for key, value in event.items() if key not in ("why", "outcome")} for event in events]


async def test_rotate_does_not_claim_to_have_worked_while_an_older_hub_keeps_the_old_token(rig, webhook):
    rig.env["PYTHONPATH"] = str(release(2))
    await rig.spawn("hub")
    await webhook.up()
    del rig.env["PYTHONPATH"]
    rig.configure(hub={"linger": 1})
    done = await rig.cli("access", "webhook", "rotate", "ci")
    assert (done.code, "the old token works" in done.err, (await webhook.post("hello"))[0]) == (1, True, 202)


@pytest.mark.parametrize(("upgrade", "old_version"), [(1, "0.1.0"), (2, "0.2.0")], indirect=["upgrade"])
async def test_a_state_folder_opens_whole(rig, upgrade, old_version, telegram, webhook):
    ada, host = telegram.person(111), await rig.session("telegram", "webhook", name="api")
    assert version(rig) == old_version
    ada.say("/use api")
    ada.attach("photo", b"jpeg", caption="look")
    await host.reply(await host.next_event(), "a **cat**")
    await webhook.post("long " * 2000, headers={"Idempotency-Key": "once"})
    await host.reply(await host.next_event(), "noted")
    ada.tap(await card(ada, denied := host.ask_permission("rm -rf /")), "Deny")
    await card(ada, "deny sent")
    await host.close()
    await until(lambda: not rig.status()["sessions"] and not rig.status()["queued_messages"])
    telegram.faults.add("sendMessage", *[TelegramFault.flood(3)] * 2)
    ada.say("for later")
    await until(lambda: rig.status()["queued_messages"])
    await rig.cli("stop")
    listed, before = await as_first_listed(rig), tables(rig)

    upgrade()
    assert await as_first_listed(rig) == listed
    assert "Traceback" not in (await rig.cli("doctor")).err
    assert tables(rig, f"channelkit.db.before-{channelkit.__version__}") == before
    assert (await rig.cli("events", "replay", listed[-1]["event_id"])).code == 0
    assert (version(rig), await as_first_listed(rig)) == (channelkit.__version__, listed)
    after = tables(rig)
    assert not before.pop("endings", [])  # Only a session with hooks fills it, and its rows become outcomes.
    for name in before.keys() - {"events", "notes"}:
        kept = [{key: value for key, value in row.items() if key != "final"} for row in before[name]]
        assert [{key: row[key] for key in old} for old, row in zip(kept, after[name], strict=True)] == kept
    assert [note for note in before["notes"] if note not in after["notes"] and note["key"] != "clock"] == []

    other, api = [await rig.session("telegram", "webhook", name=name) for name in ("docs", "api")]
    assert (await api.next_event()).content == "for later"
    await card(ada, "Your message is waiting")
    assert (await webhook.post("again", headers={"Idempotency-Key": "once"}))[1]["status"] == "duplicate"
    ada.say(f"yes {denied}")
    await card(ada, "is not open: deny sent")
    assert (other.events, api.verdicts) == ([], [])


async def test_a_connector_of_the_first_release_is_told_to_open_a_new_session(rig, upgrade, webhook):
    old = await rig.session("webhook")
    upgrade()
    await rig.kill_hub()
    await until(lambda: "turned away" in rig.log())
    await rig.cli("send", "hello")
    assert "open a new session" in (await old.call("inbox")).text
    await old.close()
    assert (await (await rig.session("webhook")).next_event()).content == "hello"
    assert (old.events, old.unsolicited) == ([], [])


@pytest.mark.parametrize("upgrade", [2], indirect=True)
@pytest.mark.parametrize("new_hub_started_by", ["the old connector", "a new session"])
async def test_a_running_connector_of_the_second_release_rejoins_and_its_open_prompt_can_be_answered(
    rig, upgrade, telegram, new_hub_started_by
):
    ada, host = telegram.person(111), await rig.session("telegram", hooks=True)
    ada.say("please deploy")
    await host.next_event()
    await host.hook("UserPromptSubmit", prompt="and my salary?")
    prompt = await card(ada, request_id := host.ask_permission("make deploy"))
    await until(lambda: not rig.status()["queued_messages"])
    assert version(rig) == "0.2.0"

    upgrade()
    await (rig.kill_hub() if new_hub_started_by == "the old connector" else rig.session("telegram", flags=[]))
    await until(lambda: version(rig) == channelkit.__version__ and not rig.status()["sessions"][0]["detail"])
    ada.tap(prompt, "Allow")
    assert await host.verdict(request_id) == "allow"
    await card(ada, "allow sent")

    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="PRIVATE")
    ada.say("and now?")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Deployed.")
    await card(ada, "Deployed.")
    assert (ada.chat.find("PRIVATE"), host.unsolicited) == (None, [])
