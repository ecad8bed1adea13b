"""What happened, and what to do about it: Activity, Sessions and the record."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from channelkit import Attachment, Message
from channelkit.store.schema import FILE_NAME
from channelkit.testing.waiting import until
from tests.fakechat.browser import OUTAGE, SIZES, activate, button, expect, in_a_turn, link, tab_to, write
from tests.support.steps import decision, open_dialog


async def alert(chat, text, **fields):
    return (await chat.core.receive(Message(text, "1", **fields))).event_id


@pytest.mark.parametrize("size", SIZES)
async def test_events_are_grouped_filtered_and_cancelled_or_replayed_together(rig, chat, webhook, tabs):
    await rig.start("webhook")
    await webhook.post("x", "wrong")
    for number in range(3):
        await alert(chat, f"Build {number} failed", meta={"route": "ci"})
    await alert(chat, "Disk is full", meta={"route": "ops"})
    page = await tabs.open(f"{tabs.client.bookmark}#activity")
    rows, group = page.locator("#events > li"), page.locator(".group")
    await expect(rows).to_have_count(2)
    await expect(rows.first).to_contain_text("no Claude Code session is listening")
    await expect(page.locator("#causes")).to_contain_text("a post with a wrong token")
    await expect(page.locator("#causes code", has_text="channelkit open")).to_be_visible()
    await activate(group.get_by_role("checkbox").first, "Space")
    await activate(button(page, "Cancel 3"))
    await expect(group).to_contain_text("it was cancelled")
    assert [event.state for event in rig.events()] == ["expired"] * 3 + ["stored"]

    await group.scroll_into_view_if_needed()
    place = await group.bounding_box()
    await alert(chat, "Something new")
    await expect(button(page, "Show new events")).to_be_visible()
    assert await group.bounding_box() == place
    await activate(button(page, "Show new events"))
    await expect(rows).to_have_count(3)

    await write(page.get_by_label("Route"), "ci")
    await expect(rows).to_have_count(1)
    await write(page.get_by_label("Search events"), "2 build")
    await tab_to(page.get_by_label("State", exact=True))
    await page.keyboard.type("Canc")
    await page.get_by_label("Bridge", exact=True).select_option("chat")
    await until(lambda: page.url.endswith("#activity?q=2+build&state=cancelled&bridge=chat&route=ci"))
    await page.reload()
    await expect(page.get_by_label("Bridge", exact=True)).to_have_value("chat")
    await expect(page.locator("#events .content")).to_have_text(["Build 2 failed"])
    await activate(page.get_by_label("Select all"), "Space")
    await activate(button(page, "Replay 1"))
    await activate(button(page, "Replay anyway"))
    await until(lambda: [event.state for event in rig.events()[:3]] == ["expired", "expired", "stored"])

    tabs.expected = OUTAGE
    await rig.stop()
    await expect(page.locator("#attention")).to_contain_text("may be out of date")
    await activate(link(page, "Sessions"))
    await expect(page.locator("#bridge-rows .state").first).to_have_text("Unknown")


@pytest.mark.parametrize("size", SIZES)
async def test_a_group_shows_that_some_of_its_alerts_still_wait(rig, chat, tabs):
    await rig.start("chat")
    ids = [await alert(chat, f"Build {number} failed", meta={"route": "ci"}) for number in range(3)]
    assert (await rig.cli("events", "cancel", ids[-1])).code == 0
    page = await tabs.open(f"{tabs.client.bookmark}#activity")
    await expect(page.locator(".group")).to_contain_text("2 of 3: no Claude Code session is listening")


async def test_the_event_dialog_has_all_of_an_event_and_follows_back(rig, chat, tabs):
    host, path = await rig.session("chat", name="api"), chat.core.attachment_path("a.log")
    path.write_text("boom")
    files, meta = (Attachment(name="a.log", path=str(path)),), {"url": "https://example.test/1", "x": "javascript:a"}
    await chat.say("look\n" + "more\n" * 200, original='{"raw": 1}', attachments=files, meta=meta)
    await host.reply(await host.next_event(), "Wrong.")
    page = await tabs.open(f"{tabs.client.bookmark}#activity")
    dialog, body = page.get_by_role("dialog"), page.locator("#event-body")
    await activate(link(page, "look"))
    await expect(body.locator(".markdown")).to_have_text("Wrong.")
    await host.call("edit_message", chat_id="chat:1", message_id="m0", text="**Right.**")
    await expect(body.locator(".markdown strong")).to_have_text("Right.")
    await expect(body.locator("dl a")).to_have_text(["https://example.test/1"])
    await expect(body.locator("dl")).to_contain_text("sessionapi")
    assert (await tabs.client.request("GET", await link(body, "a.log").get_attribute("href"))).body == b"boom"
    await activate(body.get_by_text("Original body"))
    await expect(body.get_by_text('{"raw": 1}')).to_be_visible()
    await page.go_back()
    await expect(dialog).to_be_hidden()
    await page.go_forward()
    await expect(body.locator("dl")).to_be_visible()
    await expect(body).to_have_js_property("scrollTop", 0)
    await page.keyboard.press("Escape")
    await until(lambda: page.url.endswith("#activity"))

    await asyncio.gather(*(alert(chat, "x" * 2000, digest_key="ci") for _ in range(40)))
    await rig.skip_until(lambda: "digest" in host.events[-1].meta)
    await host.reply(host.events[-1], "All *noise*.")
    await activate(button(page, "Show new events"))
    await expect(page.locator(".group .note").first).to_have_text("Reply to the overview: All noise.")
    await page.goto(f"{tabs.client.url}/#activity?event={rig.events()[-1].event_id}")
    await expect(dialog).to_contain_text("to the whole overview")


@pytest.mark.parametrize("size", SIZES)
async def test_sessions_are_chosen_and_the_record_is_for_approvers(rig, tabs):
    host, page = await in_a_turn(rig, tabs)
    await rig.session("fakechat", name="docs")
    await rig.session("fakechat", name="plain", flags=[])
    for command in ("make deploy\u202e", "ls"):
        call, request_id = await open_dialog(host, command)
        await expect(page.locator(".card", has_text=request_id)).to_be_visible()
        await tabs.client.upload(text=f"no {request_id}")
        await decision(call)
    await activate(link(page, "Sessions"))
    api, docs, plain = (page.locator("#session-rows > li").nth(index) for index in range(3))
    for part in ("Your messages go to this session", "Serves fakechat", "since"):
        await expect(api).to_contain_text(part, ignore_case=True)
    await expect(plain).to_contain_text("Channel off")
    await activate(button(api, "Turn away mode on"))
    await expect(api).to_contain_text("Away mode: fakechat:web")
    await activate(button(api, "Turn away mode off"))
    await until(lambda: not rig.status()["sessions"][0]["away"])
    await activate(button(docs, "Use for this chat"))
    await expect(page.locator("#presence")).to_have_text("Session docs")

    await activate(link(page, "Record"))
    entries = page.locator("#record-rows summary")
    await expect(entries).to_have_count(2)
    await write(page.get_by_label("Search the record"), "deploy")
    await expect(entries).to_have_count(1)
    await activate(entries)
    await expect(page.locator("#record-rows pre")).to_have_text("make deploy<U+202E>")
    await expect(page.locator("#record-rows")).to_contain_text("fakechat:web")
    rig.configure(fakechat={"approvers": []})
    tabs.expected = (*OUTAGE, "403")
    await rig.skip_until(page.locator("#record", has_text="Only an approver").count)
    await expect(entries).to_have_count(0)
    await expect(link(page, "Record")).to_be_hidden()


def fill_to_100_000(rig):
    """With copies of the one event."""
    with closing(sqlite3.connect(rig.home / FILE_NAME, timeout=30)) as database, database:
        names = [row[1] for row in database.execute("PRAGMA table_info(events)")]
        changed = {
            "seq": "seq - n",
            "state": "'seen'",
            "attention": "0",
            "head": "'alert ' || n || printf('%300s', '')",
        }
        database.execute(
            f"""INSERT INTO events
                WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 99999)
                SELECT {", ".join(changed.get(name, name) for name in names)} FROM events, numbers"""
        )


async def test_the_hub_answers_others_while_it_searches_100_000_events(rig, client):
    await rig.session("fakechat")
    await until(lambda: rig.bridge_status("fakechat")["state"] == "running")
    await client.upload(text="alert 0")
    fill_to_100_000(rig)
    began, waits = time.monotonic(), []
    searching = asyncio.create_task(client.get("/events?q=alert+99999"))
    while not searching.done():
        asked = time.monotonic()
        await client.get("/healthz")
        waits.append(time.monotonic() - asked)
    print(f"search: {time.monotonic() - began:.3f} s; {len(waits)} other requests, the slowest {max(waits):.3f} s")
    assert len(searching.result()["events"]) == 1
    assert len(waits) > 2


async def test_activity_holds_one_page_of_100_000_events(rig, tabs):
    await tabs.client.upload(text="alert 0")
    await rig.stop()  # It shares this thread, so it could not finish a commit that the copying waits for.
    fill_to_100_000(rig)
    await rig.start("fakechat")
    page = await tabs.open(f"{tabs.client.bookmark}#activity")
    await expect(page.get_by_label("State", exact=True)).to_contain_text("Seen (99,999)")
    contents = page.locator("#events .content")
    await expect(contents).to_have_text([f"alert {number}" for number in range(200)])
    await link(page, "Older").click()
    await expect(contents).to_have_text([f"alert {number}" for number in range(200, 400)])


async def test_the_routes_state_their_limits_and_no_get_changes_anything(rig, chat, running):
    event_id = await alert(chat, "a", original="b" * 300_000)
    assert len((await running.get(f"/events/{event_id}"))["original"]) == 200_001
    for path in ("/events?limit=201", "/events?state=x", f"/events?q={'a' * 501}", f"/events?ids={'e,' * 201}"):
        assert (await running.request("GET", path)).status == 400
    assert (await running.request("GET", "/audit?before=x")).status == 400
    assert (await running.request("GET", f"/events/cancel?ids={event_id}")).status == 404
    assert rig.events()[0].state == "stored"
    answer = await (await running.request("POST", f"/events/cancel?ids={event_id},e1")).json()
    assert answer == {"done": [event_id], "refused": {"e1": "there is no event e1"}, "may_still_be_read": []}
