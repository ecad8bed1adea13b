"""The card on each platform's fake. An approver acknowledges it in the way that the platform has."""

from channelkit.testing import until
from channelkit.testing.imessage import OWNER as MAC_OWNER
from tests.discord.conftest import fake  # noqa: F401
from tests.discord.people import OWNER, prompt
from tests.imessage.conftest import mac  # noqa: F401
from tests.slack.conftest import running, slack  # noqa: F401
from tests.support.alerts import firing, resolved
from tests.support.steps import finished
from tests.telegram.conftest import one_certificate, tdlib_if_present, telegram  # noqa: F401
from tests.webhook.routes import Routes

# ruff: noqa: F811


async def answered(rig, webhook, chat_id, **keys):
    routes = Routes(rig, webhook)
    await routes.start(alertmanager={"reply_to": chat_id, **keys})
    await rig.start(chat_id.partition(":")[0])
    host = await rig.session("webhook")
    await routes.post("alertmanager", firing(instance="<@U2> *db1* @everyone"))
    await rig.clock.advance(1)
    assert not (await finished(rig, host.reply(await host.next_event(), "I **restarted** it."))).is_error
    return routes


async def test_telegram(rig, webhook, telegram):
    ada = telegram.person(111, "ada")
    routes = await answered(rig, webhook, "telegram:111")
    [card] = ada.chat.sent
    assert card.styled("bold") == ["🔴 DatabaseDown (critical)", "Claude:", "restarted"]
    ada.tap(card, "Acknowledge")
    await rig.skip_until(lambda: "Acknowledged by" in card.text)
    ada.say("/mute 2h", reply_to=card.id)
    await rig.skip_until(lambda: [each["text"] for each in card.buttons] == ["Unmute"])
    await routes.post("alertmanager", resolved(instance="<@U2> *db1* @everyone"))
    recovery = await rig.skip_until(lambda: ada.chat.find("Recovered"))
    assert str(recovery.fields["disable_notification"]).lower() == "true"
    await rig.skip_until(lambda: card.text.startswith("✅") and not card.buttons)


async def test_discord(rig, webhook, fake):
    await answered(rig, webhook, f"discord:{OWNER}")
    card = await prompt(rig, fake)
    click = fake.click(OWNER, card, fake.buttons(card)["Mute 1 h"])
    assert "is muted by" in (await until(lambda: click.notes))[0]["content"]
    await rig.skip_until(lambda: "Muted by" in card["content"])
    fake.say(OWNER, "/ack", reply_to=card["id"])
    await rig.skip_until(lambda: list(fake.buttons(card)) == ["Unmute"])


async def test_slack(rig, webhook, slack, running):
    await answered(rig, webhook, "slack:U1")
    [card] = slack.sent("D1")
    slack.press("U1", "D1", card, "Acknowledge")
    await rig.skip_until(lambda: "Acknowledged by user1" in slack.texts("D1")[0])
    slack.say("U1", " /mute 2h", thread_ts=card["ts"])
    await rig.skip_until(lambda: "Muted by user1" in slack.texts("D1")[0])
    assert slack.workspace.pings == []


async def test_imessage_has_no_buttons_and_no_edits(rig, webhook, mac):
    routes = await answered(rig, webhook, f"imessage:{MAC_OWNER}", notify="always")
    await rig.skip_until(lambda: len(mac.sent(MAC_OWNER)) >= 2)
    card, answer = sorted(mac.sent(MAC_OWNER), key=lambda text: text.startswith("Re: "))
    assert "An approver can send “/ack i1” or “/mute 1h i1”." in card and "I restarted it." in answer
    mac.to_self("/ack")
    await rig.skip_until(lambda: "Acknowledged i1" in mac.sent(MAC_OWNER)[-1])
    await routes.post("alertmanager", resolved(instance="<@U2> *db1* @everyone"))
    await rig.skip_until(lambda: "Recovered" in mac.sent(MAC_OWNER)[-1])
    assert len(mac.sent(MAC_OWNER)) == 4
