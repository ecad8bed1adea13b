"""An app's card, reply and health in a real browser."""

from channelkit import App
from tests.fakechat.browser import button, expect, message, say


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
