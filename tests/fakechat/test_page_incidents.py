"""An incident's card in a real browser."""

from tests.fakechat.browser import button, expect, sticks_out
from tests.support.alerts import firing, resolved
from tests.support.steps import open_dialog
from tests.webhook.routes import Routes


async def test_the_card_is_acknowledged_and_a_prompt_says_that_its_incident_has_resolved(rig, tabs, webhook):
    routes = Routes(rig, webhook)
    await routes.start(alertmanager={"reply_to": "fakechat:web"})
    host, page = await rig.session("webhook", hooks=True, transcript=False), await tabs.open()
    await routes.post("alertmanager", firing(instance="<img src=x>"))
    await host.reply(await host.next_event(), "The **disk** is full:\n```\n/var 100%\n```")
    card = page.locator(".notice", has_text="Failing since")
    await expect(card.locator("strong")).to_have_text(["🔴 DatabaseDown (critical)", "Claude:", "disk"])
    await expect(card).to_contain_text("instance=<img src=x>")
    await button(card, "Acknowledge").click()
    await expect(card).to_contain_text("Acknowledged by")
    assert not await sticks_out(page)

    await open_dialog(host, "rm -r /var/cache/app")
    await routes.post("alertmanager", resolved(instance="<img src=x>"))
    await expect(page.locator(".card .warning")).to_contain_text("“DatabaseDown” has since resolved")
    await expect(page.locator(".notice").last).to_contain_text("Recovered: DatabaseDown")
    await expect(button(page, "Mute 1 h")).to_have_count(0)
