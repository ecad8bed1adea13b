"""What the page shows can be read: long answers, quotes, refusals, and every view at every size."""

import pytest

from tests.fakechat.browser import SIZES, activate, button, check_screen, expect, in_a_turn, link, needs_axe, say
from tests.fakechat.client import TOKEN
from tests.support.steps import held, open_dialog

TABLE = "|a|b|c|d|e|\n|-|-|-|-|-|\n" + "|the first few words" * 5 + "|\n"


async def test_a_long_answer_opens_at_its_start_and_a_quote_leads_back_to_it(rig, host, tabs):
    await rig.session("fakechat", name="second")
    page = await tabs.open()
    await host.call(
        "reply", chat_id="web", text=f"# The **start**\n\n{TABLE}\n```\n{'word ' * 40}\n```\n" + "a\n\n" * 60
    )
    start = page.get_by_role("heading", name="The start")
    await expect(start).to_be_in_viewport()
    await page.reload()
    await expect(start).to_be_in_viewport()
    for block in (".table", ".code pre"):
        assert await page.locator(block).evaluate("node => node.scrollWidth > node.clientWidth")
    assert (await page.locator("td").first.bounding_box())["height"] < 40
    for number in range(110):
        await tabs.client.upload(text=f"line {number}")
    await page.get_by_role("button", name="Reply").first.click()
    await expect(page.locator("#context-text")).to_contain_text("The start a b")
    await say(page, "about that")
    await expect(page.locator(".quote")).to_contain_text("The start a b")
    await page.reload()
    await page.locator(".quote").click()
    await expect(start).to_be_in_viewport()


async def test_the_locked_page_takes_a_token_or_a_link_and_says_what_is_wrong(tabs):
    tabs.expected, page = ("401",), await tabs.context.new_page()
    await page.goto(tabs.client.url)
    await expect(page.locator("main")).to_contain_text("If this is a demo, use the link")
    for given, problem in (
        ("wrong", "not this page's token"),
        (tabs.client.url, "has no token"),
        (tabs.client.link, ""),
    ):
        await page.get_by_label("Link or token").fill(given)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert") if problem else page.locator("#presence")).to_contain_text(problem)
    await expect(page.locator("#presence")).to_have_text("No session")
    assert TOKEN not in page.url


async def test_a_browser_gets_a_refusal_as_a_page(running):
    refused = await running.request("GET", "/", {"Host": "<b>.test", "Accept": "text/html,*/*"})
    assert (refused.status, refused.content_type) == (403, "text/html")
    assert (b"channelkit setup fakechat --origin" in refused.body, b"<b>" in refused.body) == (True, False)
    assert (await running.request("GET", "/", {"Host": "other.test"})).content_type == "application/json"


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_every_view_is_accessible_and_fits(rig, tabs, webhook, size):

    await rig.start("webhook")
    for text in ("Build 1 failed on main", "Build 2 failed on main", "Disk is full, see https://example.test/disk"):
        await webhook.send(text)
    await webhook.post("x", "wrong")
    host, page = await in_a_turn(rig, tabs)
    await host.call("reply", chat_id="web", text=f"**Found** it.\n\n{TABLE}\n```\n{'word ' * 40}\n```")
    question = {"question": "Where?", "multiSelect": True, "options": [{"label": "eu"}, {"label": "us"}]}
    edit = {
        "file_path": "cart.py",
        "old_string": "def total():\n    a",
        "new_string": f"def total():\n{'    b +' * 12}",
    }
    mode = [{"type": "setMode", "mode": "acceptEdits"}]
    calls = [
        await held(host, tool_name="AskUserQuestion", tool_input={"questions": [question]}),
        await held(
            host, tool_name="ExitPlanMode", tool_input={"plan": "# Plan\n1. **Fix** `it`\n2. Test\n```sh\nls\n```"}
        ),
        (await open_dialog(host, edit, "Edit", permission_suggestions=mode))[0],
    ]
    await expect(button(page, "Allow")).to_be_enabled()
    if size == "phone":
        await page.set_viewport_size({"width": 320, "height": 700})
    for name, selector in (
        ("chat", ".reply.assistant"),
        ("plan", "[data-kind=plan]"),
        ("diff", "[data-kind=permission]"),
    ):
        await page.locator(selector).evaluate("node => node.scrollIntoView()")
        await check_screen(page, name)
    for view, part in (
        ("Sessions", "#session-rows b"),
        ("Record", "#record-rows summary"),
        ("Activity", ".group button"),
    ):
        await link(page, view).click()
        await page.locator(part).first.click()
        await check_screen(page, view)
    await activate(link(page, "Disk is full"))
    await expect(page.locator("#event-body dl")).to_be_visible()
    await check_screen(page, "event")
    tabs.expected = ("401", "404")
    await page.goto(f"{tabs.client.url}/files/1-gone")
    await check_screen(page, "gone")
    await page.goto(f"{tabs.client.url}/healthz")
    await page.evaluate("localStorage.clear()")
    used = tabs.client.link
    await tabs.client.sign_in(used)
    for name, address, text in (
        ("sign-in", tabs.client.url, "signed out"),
        ("used-link", used, "already been used"),
        ("wrong", f"{tabs.client.url}/?token=wrong", "not this page's token"),
    ):
        await page.goto(address)
        await expect(page.locator("#sign-in").get_by_text(text)).to_be_visible()
        await check_screen(page, name)
    for call in calls:
        call.cancel()
