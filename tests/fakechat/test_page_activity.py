"""Activity and the Record in a real browser: what a row hides, what Replay and Cancel do, and what stays current."""

import asyncio
import datetime

import pytest

from channelkit import Message
from channelkit.testing.waiting import until
from tests.fakechat.browser import SIZES, activate, button, expect, in_a_turn, link, say, write
from tests.support.steps import decision, open_dialog


async def alert(chat, text, **fields):
    return (await chat.core.receive(Message(text, "1", **fields))).event_id


async def failed(rig, chat, host, text):
    event_id = await alert(chat, text)
    await rig.skip_until(lambda: host.events and host.events[-1].event_id == event_id)
    await host.hook("StopFailure", error="rate_limit")
    await until(lambda: chat.core.event(event_id).outcome == "failed")
    return event_id


async def test_a_group_is_headed_by_its_failure(rig, chat, tabs):
    await rig.start("chat")
    for status in ("failure", *["success"] * 6):
        await alert(chat, f"CI on main: {status}", cause="ci", meta={"status": status}, repeats="deliver")
    for code in (0, 2, 0):
        await alert(chat, f"backup: exit code {code}")
    page = await tabs.open(view="activity")
    await expect(page.locator(".group .content")).to_contain_text(["exit code 2", "CI on main: failure"])
    await expect(page.locator(".failures")).to_contain_text(
        ["1 of 3 failed", "1 of 7 failed. The newest: CI on main: success"]
    )


async def test_a_group_shows_a_failure_that_is_on_an_older_page(rig, chat, tabs):
    await rig.start("chat")
    await alert(chat, "backup: exit code 2")
    await asyncio.gather(*(alert(chat, "backup: exit code 0") for _ in range(800)))
    page = await tabs.open(view="activity")
    await expect(page.locator(".group .content")).to_contain_text("exit code 2")
    await expect(page.locator(".failures")).to_contain_text("An earlier one failed")
    await page.locator(".group button").click()
    await link(page, "on an older page").click()
    await expect(page.locator("#event-body pre")).to_have_text("backup: exit code 2")


async def test_cancelling_warns_if_a_session_has_the_event_and_the_chat_says_cancelled(rig, tabs):
    host = await rig.session("fakechat", busy=True)
    page = await tabs.open()
    await say(page, "drop the table")
    event = await host.next_event()
    await page.goto(f"{tabs.client.url}/#chat?event={event.event_id}")
    await button(page, "Cancel event").click()
    await expect(page.locator("#event-note")).to_contain_text("A session has it already, and may still read it.")
    await page.keyboard.press("Escape")
    await expect(page.locator(".delivery")).to_have_text("Cancelled")
    await page.reload()
    await expect(page.locator(".delivery")).to_have_text("Cancelled")
    await link(page, "Activity").click()
    await expect(page.get_by_label("State", exact=True)).to_contain_text("Cancelled (1)")
    await expect(page.get_by_label("State", exact=True)).not_to_contain_text("Expired (1)")


async def test_a_double_tap_on_replay_delivers_once(rig, chat, tabs):
    host = await rig.session("chat", hooks=True, transcript=False)
    event_id = await failed(rig, chat, host, "Checkout is down")
    page = await tabs.open(view=f"activity?event={event_id}")
    await button(page.get_by_role("dialog"), "Replay").dblclick(delay=100)
    await rig.skip_until(lambda: len(host.events) == 2)
    again = await (await tabs.client.request("POST", f"/events/replay?ids={event_id}")).json()
    assert again["done"] == []
    await host.hook("Stop", last_assistant_message="Fixed.")
    await rig.skip_until(lambda: chat.core.event(event_id).outcome == "answered")
    assert len(host.events) == 2


@pytest.mark.parametrize("size", SIZES)
async def test_replaying_everything_asks_first_and_can_take_only_what_failed(rig, chat, tabs):
    await rig.start("chat")
    await chat.core.cancel(await alert(chat, "Never mind"))
    host = await rig.session("chat", hooks=True, transcript=False)
    await alert(chat, "Disk is full")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Cleaned.")
    await failed(rig, chat, host, "Checkout is down")
    await rig.skip_until(lambda: chat.core.events()[1].outcome == "answered")
    page = await tabs.open(view="activity")
    await expect(page.locator("#events > li")).to_have_count(3)
    await activate(page.get_by_label("Select all"), "Space")
    await activate(button(page, "Replay 3"))
    await expect(page.get_by_role("alertdialog")).to_contain_text("1 cancelled, 1 answered")
    await expect(button(page, "Replay all 3")).to_be_enabled()
    await activate(button(page, "Go back"))
    await expect(page.locator("#toast")).to_have_text("Nothing was replayed.")
    await activate(button(page, "Replay 3"))
    await activate(button(page, "Replay the 1 that failed"))
    await until(lambda: [each.outcome for each in rig.events()] == ["cancelled", "answered", None])


@pytest.mark.parametrize("size", SIZES)
async def test_the_record_follows_a_decision_and_filters_by_person_and_date(rig, tabs):
    host, page = await in_a_turn(rig, tabs)
    call, request_id = await open_dialog(host, "make deploy")
    await activate(link(page, "Record"))
    entries = page.locator("#record-rows summary")
    await expect(entries.locator(".note")).to_have_text("open")
    await activate(entries)
    await tabs.client.upload(text=f"no {request_id} use staging")
    await decision(call)
    await expect(entries.locator(".note")).to_have_text("deny sent by web: “use staging”")
    await expect(page.locator("#record-rows dl")).to_contain_text("Reasonuse staging")

    day = datetime.date.fromisoformat((await tabs.client.get("/audit"))["records"][0]["ts"][:10])
    one_day = datetime.timedelta(days=1)
    for label, wrong, right in (("From", day + one_day, day), ("To", day - one_day, day), ("Decided by", "ana", "WEB")):
        for value, count in ((wrong, 0), (right, 1)):
            await page.locator("#record").get_by_label(label, exact=True).fill(str(value))
            await expect(entries).to_have_count(count)
    await write(page.get_by_label("Search the record"), "nothing like it")
    await expect(page.locator("#record-note")).to_have_text("Nothing matches.")
