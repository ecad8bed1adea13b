import sqlite3
import tomllib
from pathlib import Path

import pytest

from channelkit import load_bridge
from channelkit.testing.imessage import OWNER
from tests.imessage.conftest import FRIEND


async def findings(rig):
    return [(finding.level, finding.text) for finding in await load_bridge("imessage", rig.env).check()]


async def test_setup_saves_the_owners_addresses_and_doctor_names_the_approver(rig, mac):
    def saved():
        return tomllib.loads((rig.home / "config.toml").read_text())["imessage"]

    assert ((await rig.cli("setup", "imessage")).code, saved()) == (0, {"addresses": [OWNER]})
    assert f"approvers: {OWNER}" in (await rig.cli("doctor")).out
    refused = await rig.cli("setup", "imessage", "--addresses", "555 0102")
    assert (refused.code, "country code" in refused.err) == (1, True)
    await rig.cli("setup", "imessage", "--addresses", f"{OWNER}, +1 555 010 0002")
    assert (saved(), mac.calls()) == ({"addresses": [OWNER, "+15550100002"]}, [])


async def test_check_warns_of_sms_and_of_an_approver_who_is_not_the_owner(rig, mac):
    assert [level for level, _ in await findings(rig)] == ["ok", "ok"]
    rig.env["IMESSAGE_ALLOW_SMS"] = "true"
    rig.configure(imessage={"approvers": [FRIEND]})
    assert [level for level, _ in await findings(rig)] == ["ok", "ok", "warning", "warning"]


@pytest.mark.parametrize("fault", ["Full Disk Access", "does not exist", "not a Messages database", "not on the PATH"])
async def test_what_is_wrong_with_the_mac_is_named(rig, mac, fault, monkeypatch):
    other = rig.project / "odd? name#.db"
    if fault == "Full Disk Access":
        connect = sqlite3.connect

        def denied(database, **options):
            """macOS's refusal reaches SQLite's callers as `authorization denied`."""
            connection = connect(database, **options)
            if "chat.db" in str(database):
                connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
            return connection

        monkeypatch.setattr(sqlite3, "connect", denied)
    elif fault == "not on the PATH":
        Path(rig.env["PATH"], "osascript").unlink()
    else:
        rig.env["IMESSAGE_DB_PATH"] = str(other)
        if fault == "not a Messages database":
            other.write_text("some other file, long enough to have a header")
    await rig.start("imessage")
    status = rig.bridge_status("imessage")
    assert (status["state"], fault in status["detail"]) == ("failed", True)
    assert await findings(rig) == [("problem", status["detail"])]
    assert other.exists() == (fault == "not a Messages database")


async def test_a_locked_database_only_delays_messages(rig, mac, settled):
    await rig.start("imessage")
    await rig.stop()
    mac.db.execute("PRAGMA journal_mode = DELETE")
    await rig.start("imessage")
    mac.db.execute("BEGIN EXCLUSIVE")
    await rig.skip_until(lambda: "locked" in rig.bridge_status("imessage")["detail"])
    mac.say(FRIEND, "after the lock")
    assert [event.content for event in await settled()] == ["after the lock"]


async def test_setup_offers_the_number_that_the_owner_sends_from_and_no_other(rig, mac, settled):
    number = "+15550100002"
    mac.say(FRIEND, "received", destination_caller_id="+15550100007")
    mac.say(FRIEND, "an SMS", is_from_me=1, service="SMS", destination_caller_id="+15550100008")
    mac.say(FRIEND, "no address", is_from_me=1, destination_caller_id="0F3A-77")
    mac.db.execute("ALTER TABLE chat ADD COLUMN last_addressed_handle TEXT DEFAULT '+15550100009'")
    await rig.start("imessage")
    mac.say(number, "not confirmed yet", is_from_me=1, destination_caller_id=f"tel:{number}")
    assert await settled() == []
    assert "channelkit setup imessage" in str(rig.status())
    assert [level for level, text in await findings(rig) if number in text] == ["warning"]
    await rig.stop()
    await rig.cli("setup", "imessage")
    assert load_bridge("imessage", rig.env).settings.addresses == (OWNER, number)
    await rig.start("imessage")
    mac.say(number, "confirmed", is_from_me=1)
    assert [(event.sender, event.content) for event in await settled()] == [(number, "confirmed")]


async def test_setup_does_not_add_to_addresses_that_the_owner_has_chosen(rig, mac):
    rig.configure(imessage={"addresses": [OWNER]})
    mac.say(FRIEND, "hi", is_from_me=1, destination_caller_id="+15550100002")
    assert "+15550100002" in (await rig.cli("setup", "imessage")).out
    assert load_bridge("imessage", rig.env).settings.addresses == (OWNER,)
