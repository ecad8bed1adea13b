"""The home screen and timelines in a real browser."""

import socket

import pytest

from channelkit import Message
from tests.fakechat.browser import OUTAGE, SIZES, activate, button, check_screen, expect, link, needs_axe, write
from tests.support.alerts import firing, resolved
from tests.support.steps import decision, open_dialog
from tests.webhook.routes import Routes


def need(page, text):
    return page.locator("#needs > li", has_text=text)


async def run(host, tool, **tool_input):
    for event in ("PreToolUse", "PostToolUse"):
        await host.hook(event, tool_name=tool, tool_input=tool_input)


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_a_bad_night_is_at_the_top_and_all_is_well_only_once_it_has_been_dealt_with(rig, chat, webhook, tabs):
    await rig.start("chat")
    await chat.core.receive(Message("Backup is late", "1"))
    await rig.skip_until(lambda: rig.status()["outcomes"]["expired"], step_s=20_000)
    host = await rig.session("chat", "fakechat", name="api", hooks=True, transcript=False)
    await chat.core.receive(Message("Checkout is <b>down</b>", "1", cause="shop", meta={"severity": "critical"}))
    await host.next_event()
    await host.hook("StopFailure", error="rate_limit")
    with socket.create_server(("127.0.0.1", webhook.port)):
        await rig.start("webhook")
        page = await tabs.open(f"{tabs.client.bookmark}", "home")
        headline = page.locator("#headline")
        await expect(page.locator("#needs h2")).to_have_text(
            [
                "The bridge webhook is not running",
                "Checkout is <b>down</b> (critical)",
                "Checkout is <b>down</b>",
                "Backup is late",
            ]
        )
        await expect(headline).to_have_text("4 things need you")
        await expect(need(page, "rate or usage limit")).to_be_visible()
        await check_screen(page, "home")
        await activate(link(page, "Activity"))
        await expect(page.locator("#attention summary")).to_contain_text("4 things need you")
        await expect(page.locator("#events > li", has_text="Checkout").locator(".state").last).to_have_text("Failed")
        await activate(link(page, "See what needs you"))
    await rig.skip_until(lambda: rig.bridge_status("webhook")["state"] == "running")
    await expect(headline).to_have_text("3 things need you")

    await activate(button(need(page, "Backup is late"), "Dismiss"))
    await expect(headline).to_have_text("2 things need you")
    await activate(button(need(page, "rate or usage limit"), "Replay"))
    await rig.skip_until(lambda: len(host.events) == 2)
    await host.hook("Stop", last_assistant_message="Restarted it.")
    await expect(headline).to_have_text("1 thing needs you")
    await activate(button(page, "Acknowledge"))
    await expect(headline).to_have_text("Nothing needs you, but 1 incident is still failing")
    await expect(page.locator("#catch-up")).to_contain_text("Still going on")
    await chat.core.receive(Message("Checkout is up", "1", cause="shop", meta={"status": "resolved"}))
    await expect(headline).to_have_text("All is well")
    await expect(page.locator("#catch-up")).to_contain_text("It recovered after Claude looked into it.")
    await check_screen(page, "all-is-well")

    await host.close()
    await rig.skip_until(lambda: not rig.status()["sessions"])
    await expect(headline).to_have_text("Nothing needs you, but no session is listening")
    tabs.expected = OUTAGE
    await rig.stop()
    await expect(headline).to_have_text("Offline. This may be out of date.")


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_a_prompt_is_answered_from_the_home_screen_and_the_timeline_tells_the_story(rig, webhook, tabs):
    routes = Routes(rig, webhook)
    await routes.start(alertmanager={"reply_to": "fakechat:web"})
    host = await rig.session("webhook", name="api", hooks=True, transcript=False)
    page = await tabs.open(view="home")
    await routes.post("alertmanager", firing(instance="db1"))
    await host.next_event()
    for name in ("db.conf", "pool.py", "runbook.md"):
        await run(host, "Read", file_path=name)
    await run(host, "Edit", file_path="db.conf", old_string="max_connections = 10", new_string="max_connections = 90")
    for command, words, label in (
        ("rm -r /var/db", "that is the <data>", "Deny"),
        ("systemctl restart db", "", "Allow"),
    ):
        await host.hook("PreToolUse", tool_name="Bash", tool_input={"command": command})
        call, _ = await open_dialog(host, command)
        card = need(page, command)
        await write(card.get_by_role("textbox"), words)
        if words:
            await check_screen(page, "home-prompt")
        await activate(button(card, label))
        if (await decision(call))["behavior"] == "allow":
            await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": command})
        await host.hook("PostToolBatch")
        await expect(card).to_have_count(0)
    await host.hook("Stop", last_assistant_message="It had **too few** connections.")

    await activate(link(need(page, "DatabaseDown"), "Timeline"))
    timeline = page.locator("#timeline")
    await expect(timeline.locator(".markdown strong")).to_have_text("too few")
    await activate(timeline.get_by_text("Show them"))
    await activate(button(timeline, "Acknowledge"))
    await expect(timeline.locator("[data-kind=acknowledged]")).to_be_visible()
    await routes.post("alertmanager", resolved(instance="db1"))
    await expect(timeline.locator("li > .line > b")).to_contain_text(
        [
            *("Alert from alertmanager", "Read or searched 3 times", "Edited", "Was not allowed to run"),
            *("Claude asks to use Bash", "Ran", "Claude asks to use Bash", "Claude answered", "Acknowledged by web"),
            *("Alert from alertmanager", "Recovered"),
        ]
    )
    await expect(timeline.get_by_text("Read runbook.md")).to_be_visible()
    decisions = ["denied by web (fakechat:web)", "allowed by web, done (fakechat:web)"]
    await expect(timeline.locator(".decision")).to_have_text(decisions)
    await expect(timeline).to_contain_text("“that is the <data>”")
    await check_screen(page, "timeline")

    await activate(timeline.locator(".entry-link").first)
    dialog = page.get_by_role("dialog")
    for part in ("systemctl restart db", "max_connections = 90", "allowed by web", "too few"):
        await expect(dialog).to_contain_text(part)
    await check_screen(page, "event-steps")
    await page.keyboard.press("Escape")
    await activate(link(page, "Incidents and tasks"))
    await expect(link(page, "Incident i1")).to_contain_text("Resolved")
    await check_screen(page, "timelines")


async def test_the_summary_survives_a_reload_and_starts_afresh_on_the_next_visit(rig, chat, tabs):
    async def flap(name):
        for status in ("firing", "resolved"):
            await chat.core.receive(Message(name, "1", cause=name, meta={"status": status}))

    await rig.start("chat")
    await flap("Yesterday")
    await rig.clock.advance(5)
    page = await tabs.open(view="home")
    rows = page.locator("#catch-up .content")
    await expect(rows).to_have_text(["Yesterday"])
    await page.reload()
    await expect(rows).to_have_text(["Yesterday"])
    await page.close()
    await rig.clock.advance(4 * 3600)
    await flap("Last night")
    page = await tabs.open(tabs.client.url, "home")
    await expect(page.locator("#catch-up h2")).to_contain_text("Since your last visit")
    await expect(page.locator("#catch-up .content")).to_have_text(["Last night"])


async def test_a_prompt_whose_card_went_elsewhere_is_listed_and_a_reader_gets_no_details_or_buttons(rig, chat, tabs):
    host = await rig.session("chat", name="api")
    host.ask_permission("make deploy")
    await chat.core.receive(Message("DatabaseDown", "1", cause="db"))
    page = await tabs.open(view="home")
    await expect(need(page, "Claude asks to use Bash")).to_contain_text("Its card is on chat.")
    tabs.expected = (*OUTAGE, "403")
    rig.configure(fakechat={"approvers": []})
    await rig.skip_until(need(page, "A prompt is waiting for an approver").count)
    await expect(need(page, "DatabaseDown")).to_be_visible()
    await expect(page.locator("#needs").locator("button, a")).to_have_count(0)
    for path in ("/timelines", "/timelines/i1", f"/timelines/{rig.events()[0].event_id}"):
        assert (await tabs.client.request("GET", path)).status == 403
    assert "Bash" not in str(await tabs.client.get("/summary"))
