"""Nothing that is typed, ticked or attached is lost, reinterpreted or sent late."""

import asyncio

import pytest

from channelkit.api.verdicts import MEANINGS
from channelkit.testing.waiting import until
from channelkit_bridges.fakechat.owner_actions import OwnerActions
from tests.fakechat.browser import OUTAGE, SIZES, activate, button, expect, in_a_turn, message, say, sticks_out, write
from tests.support.steps import decision, held, open_dialog


def attachment(name):
    return {"name": name, "mimeType": "text/plain", "buffer": b"x"}


@pytest.mark.parametrize("size", SIZES)
async def test_what_is_typed_or_ticked_goes_with_the_button(rig, tabs):
    host, page = await in_a_turn(rig, tabs)
    card = page.locator('.card[data-open="true"]')
    call, _ = await open_dialog(host, "make deploy")
    await write(card.get_by_role("textbox"), "is it safe?")
    await activate(button(card, "Allow"))
    await expect(card.get_by_role("status")).to_contain_text("Nothing was sent")
    await page.reload()
    await activate(button(card, "Deny"))
    assert (await decision(call))["message"] == "is it safe?"
    await expect(page.locator(".words")).to_have_text("You wrote: is it safe?")

    call = await held(host, tool_name="ExitPlanMode", tool_input={"plan": "# Steps\n1. See [docs](https://a.test)"})
    await expect(card.get_by_role("heading", name="Steps")).to_be_visible()
    await expect(card.locator("li")).to_have_text("See [docs](https://a.test)")
    await write(card.get_by_role("textbox"), "back up\nfirst")
    await activate(button(card, "Keep planning"))
    assert (await decision(call))["message"] == "back up\nfirst"
    await expect(page.locator(".outcome").last).to_have_text("sent back by web")

    options = [{"label": "A"}, {"label": "5 replicas"}]
    for several, pressed, answer in (
        (True, ("A", "5 replicas", "Done"), "A, 5 replicas, 2"),
        (False, ("Answer",), "2"),
    ):
        question = {"question": "How many?", "multiSelect": several, "options": options}
        call = await held(host, tool_name="AskUserQuestion", tool_input={"questions": [question]})
        await write(card.get_by_role("textbox"), "2")
        for label in pressed:
            await activate(button(card, label))
        assert (await decision(call))["updatedInput"]["answers"] == {"How many?": answer}
        await expect(card).to_have_count(0)
    assert not await sticks_out(page)


async def test_a_card_says_that_it_is_sending_and_keeps_words_that_did_not_go(host, tabs, monkeypatch):
    page, go_on, press = await tabs.open(), asyncio.Event(), OwnerActions._tap

    async def hanging(owner, frame):
        await go_on.wait()
        return await press(owner, frame)

    monkeypatch.setattr(OwnerActions, "_tap", hanging)
    request_id = host.ask_permission()
    await page.get_by_label("Reason for denying").fill("not now")
    await button(page, "Deny").click()
    await expect(page.locator(".card").get_by_role("status")).to_have_text("Sending…")
    await expect(button(page, "Allow")).to_be_disabled()
    await tabs.client.upload(text=f"yes {request_id}")
    go_on.set()
    await expect(page.locator(".words")).to_have_text("Not sent: not now")


async def test_offline_talk_waits_in_order_across_tabs_and_verdicts_and_commands_do_not(rig, host, tabs):
    page, other = await tabs.open(), await tabs.open()
    request_id = host.ask_permission(request_id="abcde")
    await expect(button(page, "Allow")).to_be_visible()
    tabs.expected = OUTAGE
    await rig.stop()
    for tab in (page, other):
        await expect(tab.locator("#banner")).to_contain_text("channelkit start")
    deciding = [*(f"{word} {request_id}" for word in MEANINGS), "**Ｙｅｓ**, `ABCDE`.", "/stop"]
    for tab, text in ((page, "one"), (other, "too"), (page, "oops"), *((other, each) for each in deciding)):
        await tab.locator("#text").fill(text)
        await tab.keyboard.press("Control+Enter")
    await expect(page.locator(".unsent", has_text="never queued")).to_have_count(len(deciding))
    await button(other.locator(".unsent", has_text="oops"), "Discard").click()
    await button(page.locator(".unsent", has_text="too"), "Edit").click()
    await expect(page.locator("#text")).to_have_value("too")
    await other.locator("#picker").set_input_files(attachment("a.txt"))
    for tab, text in ((other, "two"), (page, "three"), (other, "four"), (page, "five")):
        await say(tab, text)
    await rig.start("fakechat")
    await until(lambda: len(rig.events()) >= 5)
    assert [event.content for event in rig.events()] == ["one", "two", "three", "four", "five"]
    await page.reload()
    await say(page, "six")
    await expect(page.locator("#log .user .text")).to_have_text(["one", "two", "three", "four", "five", "six"])
    assert host.verdicts == []


async def test_file_names_edits_with_files_and_likes(rig, host, tabs):
    page = await tabs.open()
    await page.locator("#picker").set_input_files([attachment('a "b".txt'), attachment("c%22.txt")])
    await say(page, "look")
    await expect(page.locator(".file span")).to_have_text(['a "b".txt', "c%22.txt"])
    await host.reply(await host.next_event(), "Done.")
    await button(message(page, "look"), "Edit").click()
    await page.locator("#picker").set_input_files(attachment("late.txt"))
    await say(page, "look again")
    await expect(page.locator("#toast")).to_contain_text("An edit cannot have files")
    await expect(page.locator("#text")).to_have_value("look again")
    for count in (1, 0, 1, 0):
        await button(page, "Like").click()
        await expect(page.locator(".reaction")).to_have_count(count)
    assert [event.content for event in rig.events()[1:]] == ["(reacted 👍)", "(took back the reaction 👍)"] * 2
    await page.reload()
    await expect(button(page, "Like")).to_have_attribute("aria-pressed", "false")


async def test_a_verdict_that_is_found_in_storage_is_shown_and_not_sent(rig, host, tabs):
    page = await tabs.open()
    request_id = host.ask_permission()
    await expect(button(page, "Allow")).to_be_visible()
    store = """async (text) => {
      const { identity } = (await import("/static/hub.js")).hub.about;
      localStorage.setItem("outbox:u1", JSON.stringify({ id: "u1", text, identity }));
    }"""
    await page.evaluate(store, f"yes {request_id}")
    await page.reload()
    await expect(page.locator(".unsent", has_text="never queued")).to_contain_text(f"yes {request_id}")
    await say(page, "hello")
    await until(rig.events)
    assert host.verdicts == []
