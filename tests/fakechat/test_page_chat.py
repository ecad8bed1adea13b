"""The chat in a real browser: finding things in it, typing undisturbed, and text that reads as it should."""

import asyncio
import random
import re
import time

import pytest

from channelkit import Message
from channelkit.testing.waiting import until
from tests.fakechat.browser import (
    OUTAGE,
    SIZES,
    activate,
    button,
    can_be_cut_off,
    check_screen,
    expect,
    in_a_turn,
    link,
    message,
    needs_axe,
    say,
    write,
)
from tests.support.steps import decision, open_dialog


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_the_chat_is_searched_and_a_result_leads_to_its_message(host, tabs):
    sent = await host.call("reply", chat_id="web", text="The pears are ripe")
    reply_id = sent.text.removeprefix("sent (id: ").removesuffix(")")
    await host.call("edit_message", chat_id="web", message_id=reply_id, text="Die **Äpfel** sind reif")
    for number in range(120):
        await tabs.client.upload(text=f"line {number}")
    assert (await tabs.client.get("/messages?q=pears"))["messages"] == []
    page = await tabs.open()
    await activate(button(page, "Search the chat"))
    await page.keyboard.insert_text("line")
    await expect(page.locator("#chat-search-status")).to_contain_text("the newest 30")
    await page.get_by_label("Words to find").fill("reif äpfel ")
    await expect(page.locator("#chat-search-status")).to_have_text("1 message")
    await check_screen(page, "chat-search")
    await activate(page.locator("#chat-search-results button"))
    await expect(message(page, "Äpfel")).to_be_in_viewport()


async def test_a_reader_cannot_find_a_prompt_by_searching(rig, host, running):
    host.ask_permission("make deploy")

    async def found():
        return (await running.get("/messages?q=deploy"))["messages"]

    await until(found)
    rig.configure(fakechat={"approvers": []})
    await rig.skip_until(lambda: not rig.bridge_status("fakechat")["approvers"])
    await rig.start("fakechat")
    assert await found() == []


@pytest.mark.parametrize("size", SIZES)
async def test_the_jump_button_reaches_every_open_prompt(host, tabs):
    for number in range(4):
        host.ask_permission(f"make {number}")
        await host.call("reply", chat_id="web", text="filler\n\n" * 40)
    page = await tabs.open()
    await expect(page.locator(".card")).to_have_count(4)
    reached = set()
    for _ in range(4):
        await button(page, "Claude is waiting for you").click()
        reached.add(await page.locator(".message:focus pre").text_content())
    assert reached == {f"make {number}" for number in range(4)}


async def test_talk_that_looks_like_a_verdict_or_a_command_waits_like_any_message(rig, host, tabs):
    page = await tabs.open()
    request_id = host.ask_permission()
    await expect(button(page, "Allow")).to_be_visible()
    tabs.expected = OUTAGE
    await rig.stop()
    await expect(page.locator("#banner")).to_be_visible()
    talk = ["no tests please", "/tmp is full", "/var", "Yes, merge it", "always check first"]
    for text in (*talk, f"no {request_id} use staging", "/stop that now"):
        await say(page, text)
    await expect(page.locator(".unsent", has_text="never queued")).to_have_count(2)
    await page.close()
    await rig.start("fakechat")
    await tabs.open(tabs.client.url)
    await until(lambda: [event.content for event in rig.events()] == talk)
    assert host.verdicts == []


async def test_a_verdict_for_a_prompt_that_opened_while_the_page_was_offline_is_not_sent_late(rig, host, tabs):
    tabs.expected = ("ERR_FAILED",)
    await can_be_cut_off(tabs)
    page = await tabs.open()
    await page.route("**/sign-in", lambda route: route.abort())
    await page.evaluate("socket.close()")
    await expect(page.locator("#banner")).to_be_visible()
    request_id = host.ask_permission()
    await until(lambda: rig.status()["open_prompts"])
    for text in (f"no {request_id} use staging", "no tests please"):
        await say(page, text)
    await page.unroute("**/sign-in")
    await expect(page.locator(".unsent", has_text="never queued")).to_contain_text(request_id)
    assert ((await host.next_event()).content, host.verdicts) == ("no tests please", [])


async def test_a_message_that_is_sent_while_the_page_loads_goes_to_the_chosen_conversation(rig, tabs):
    api, docs = [await rig.session("fakechat", name=name) for name in ("api", "docs")]
    page = await tabs.open()
    await page.get_by_label("Show a conversation").select_option(label="docs")
    await expect(page.locator("#destination")).to_have_text("To docs")
    held = asyncio.Queue()
    await page.route("**/history", held.put)
    await page.reload()
    route = await held.get()
    await say(page, "meant for docs")
    await route.continue_()
    assert ((await docs.next_event()).content, api.events) == ("meant for docs", [])
    await docs.close()
    await rig.skip_until(page.locator("#destination", has_text="To docs, which has closed").count)


@pytest.mark.parametrize("view", ["chat", "home"])
@pytest.mark.parametrize("size", ["desktop"])
async def test_typing_goes_on_through_a_reminder(rig, tabs, view):
    host, page = await in_a_turn(rig, tabs)
    call, _ = await open_dialog(host, "make deploy")
    await page.goto(f"{tabs.client.url}/#{view}")
    await write(page.locator(f"#{view} .card").get_by_role("textbox"), "use first")
    for _ in " first":
        await page.keyboard.press("ArrowLeft")
    await rig.skip_until(page.locator("#log .outcome", has_text="repeated below").count, step_s=30)
    await page.keyboard.type(" the staging")
    await expect(page.locator("#log .card")).to_have_count(2)
    await page.keyboard.type(" cluster")
    await expect(button(page, "Deny")).to_be_enabled()
    await expect(page.get_by_text("Not sent")).to_have_count(0)
    await page.keyboard.press("Enter")
    assert (await decision(call))["message"] == "use the staging cluster first"


async def test_a_draft_is_kept_through_a_reload_after_a_reminder(host, tabs):
    host.ask_permission("make deploy")
    page = await tabs.open()
    await page.get_by_label("Reason for denying").fill("not")
    await tabs.client.upload(text="/pending")
    await expect(page.locator(".card")).to_have_count(2)
    await page.get_by_label("Reason for denying").fill("not today")
    await page.reload()
    await expect(page.get_by_label("Reason for denying")).to_have_value("not today")


async def test_a_change_within_a_long_line_is_marked_on_an_edits_card(rig, tabs):
    host, page = await in_a_turn(rig, tabs)
    line = f"if {'a + ' * 400}total >= limit({'b, ' * 400}):"
    edit = {"file_path": "cart.py", "old_string": line, "new_string": line.replace(">=", "<=")}
    call, _ = await open_dialog(host, edit, "Edit")
    await expect(page.locator(".diff mark")).to_have_text([">=", "<="])
    call.cancel()


async def test_marks_never_change_the_text_of_a_diff(tabs):
    seeded = random.Random(1)
    pieces = ["a", "bb", " ", "  ", ">=", "<", "+", "-", "@@", "\\", "😀", "é", "\t", "<b>"]
    diffs = [
        [
            seeded.choice("+-+- ") + "".join(seeded.choices(pieces, k=seeded.randrange(8)))
            for _ in range(seeded.randrange(9))
        ]
        for _ in range(500)
    ]
    page = await tabs.open()
    drawn = await page.evaluate(
        """async (diffs) => {
            const { renderDiffLines } = await import("/static/diff.js");
            return diffs.map((lines) => renderDiffLines(lines).map((node) => [node.tagName, node.textContent]));
        }""",
        diffs,
    )
    tags = {"+": "INS", "-": "DEL", " ": "SPAN"}
    assert drawn == [[[tags[line[0]], line] for line in lines] for lines in diffs]


async def test_away_mode_can_be_turned_off_after_choosing_another_session(rig, tabs):
    _, page = await in_a_turn(rig, tabs)
    await rig.session("fakechat", name="docs")
    await link(page, "Sessions").click()
    api, docs = (page.locator("#session-rows > li").nth(index) for index in range(2))
    await button(api, "Turn away mode on").click()
    await expect(api).to_contain_text("Away mode: fakechat:web")
    await button(docs, "Use for this chat").click()
    await expect(docs).to_contain_text("Your messages go to this session")
    await button(docs, "Turn away mode on").click()
    await expect(docs).to_contain_text("Away mode: fakechat:web")
    await button(api, "Turn away mode off").click()
    await until(lambda: [each["away"] for each in rig.status()["sessions"]] == ["", "fakechat:web"])


async def test_urls_are_links_and_task_lists_and_commands_are_drawn(rig, tabs):
    page = await tabs.open()
    await say(page, "see https://ci.test/runs/7.")
    await rig.skip_until(page.locator(".notice code", has_text="channelkit start").count)
    await expect(page.locator(".notice").first).not_to_contain_text("`")
    host = await rig.session("fakechat")
    await host.reply(
        await host.next_event(), "- [x] read (https://a.test/log)\n- [ ] fix `https://code.test`\n- [link]"
    )
    await expect(page.locator(".markdown li")).to_have_text(
        ["☑ read (https://a.test/log)", "☐ fix https://code.test", "[link]"]
    )
    await expect(page.locator("#log a")).to_have_text(["https://ci.test/runs/7", "https://a.test/log"])


@pytest.mark.parametrize("time_zone", ["Asia/Tokyo"])
async def test_every_time_is_in_the_browsers_zone(rig, chat, tabs):
    await rig.start("chat")
    text = "Down since 2026-03-01T21:10:04.123Z"
    await chat.core.receive(Message(text, "1", cause="db", answer_in="fakechat:web", notify="always"))
    page = await tabs.open(view="home")
    in_the_hubs_zone = re.compile(rf"\d\d:\d\d {time.localtime().tm_zone}|21:10")
    await expect(page.locator("#needs")).to_contain_text("waiting from chat since")
    await rig.skip_until(page.locator("#log .notice").count)
    for view, part in (("Needs you", "#needs"), ("Chat", "#log"), ("Activity", "#activity")):
        await link(page.locator("nav"), view).click()
        await expect(page.locator(part)).to_contain_text("Mar 2, 6:10")
        await expect(page.locator(part)).not_to_contain_text(in_the_hubs_zone)
    times = await page.locator("#log time, #causes time").evaluate_all(
        "all => all.map(each => Date.parse(each.dateTime))"
    )
    assert sum(abs(each / 1000 - chat.core.now()) < 300 for each in times) >= 2


async def test_rotate_prints_a_link_for_the_outside_address_too(rig, running):
    rig.configure(fakechat={"origin": "https://chat.example.com"})
    printed = (await rig.cli("access", "fakechat", "rotate")).out
    assert re.findall(r"(\S+)/#code=", printed) == [running.url, "https://chat.example.com"]
