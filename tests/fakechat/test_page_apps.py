"""An app's card, reply and health in a real browser."""

from channelkit import App
from channelkit.testing.waiting import until
from tests.fakechat.browser import OUTAGE, button, expect, message, say


async def test_a_command_asks_on_the_page_and_the_app_is_listed(rig, tabs):
    app = App("ops")

    @app.command
    async def restart_v2(ctx, words):
        return "Restarted <b>it</b>." if await ctx.approve(f"Restart {words}?") else "Left alone."

    app.command("status")(lambda: "")
    rig.add(app)
    page = await tabs.open()
    await say(page, "/restart_v2 api")
    await expect(page.locator(".card h2")).to_have_text("/restart_v2 (app ops) asks for approval")
    await expect(page.locator(".card pre")).to_have_text("Restart api?")
    await button(page, "Allow").click()
    await expect(message(page, "Restarted <b>it</b>.")).to_be_visible()
    await page.get_by_role("link", name="Sessions").click()
    await expect(page.locator("#app-rows")).to_contain_text("the command /status of the app ops is left out")


async def test_waiting_messages_are_sent_after_a_sign_in_during_which_an_app_was_loading(rig, tabs):
    tabs.expected = (*OUTAGE, "ERR_")
    app = App("ops")
    app.command("hello")(lambda: "")
    rig.add(app)
    page = await tabs.open()
    await page.get_by_role("link", name="Sessions").click()
    await expect(page.locator("#app-rows")).to_contain_text("ops")
    await page.get_by_role("link", name="Chat").click()
    await page.route("**/sign-in", lambda route: route.abort())
    await rig.stop()
    await expect(page.locator("#banner")).to_be_visible()
    for text in ("/tmp is full", "are you there"):
        await say(page, text)
    await rig.start("fakechat")
    await until(lambda: [each["state"] for each in rig.status()["apps"]] == ["running"])

    async def as_while_loading(route):
        if route.request.method != "POST":
            return await route.continue_()
        response = await route.fetch()
        body = await response.json()
        body["about"]["commands"] = None
        return await route.fulfill(response=response, json=body)

    await page.route("**/about", lambda route: route.abort(), times=1)
    await page.route("**/sign-in", as_while_loading)
    await until(lambda: [each.content for each in rig.events()] == ["/tmp is full", "are you there"])
