"""Corners of `/incidents`, `/ack` and `/mute`: which incident is meant, who hears of it, and the exact limits."""

import pytest

from channelkit import Room
from tests.support.alerts import firing, resolved


@pytest.mark.parametrize(
    ("length", "state"), [("1m", "muted"), ("7d", "muted"), ("1 h 30 min", "muted"), ("7d0.01m", "open")]
)
async def test_a_mute_lasts_from_a_minute_to_a_week(on_call, length, state):
    await on_call.start()
    await on_call.post(firing())
    await on_call.chat.say(f"/mute {length}")
    assert await on_call.states() == [state]


async def test_with_nothing_open_each_command_says_so(on_call):
    await on_call.start()
    assert await on_call.command("/ack") == await on_call.command("/incidents") == "No incident is open."
    assert "send me /incidents in private" in await on_call.command("/incidents", room=Room("room"))


async def test_a_listing_says_what_to_type_only_for_an_incident_with_no_buttons(on_call):
    await on_call.start()
    await on_call.post(firing("Down1"))
    await on_call.command("/incidents")
    assert [each.label for each in on_call.messages()[-1].buttons] == ["Acknowledge", "Mute 1 h"]
    await on_call.post(firing("Down2"))
    assert "as in “/ack i" in await on_call.command("/ack")
    fitting = min(5, on_call.chat.limits.buttons // 2)
    for number in range(3, fitting + 1):
        await on_call.post(firing(f"Down{number}"))
    assert "To act on one" not in await on_call.command("/incidents")
    await on_call.post(firing("Slow", severity="warning"))
    assert f"To act on one, send “/ack i{fitting + 1}”" in await on_call.command("/incidents")
    assert len(on_call.messages()[-1].buttons) == 2 * fitting


async def test_a_reply_to_news_of_some_other_alert_does_not_act_on_the_only_incident(on_call, webhook):
    await on_call.start()
    await on_call.post(firing())
    await webhook.send("the backup has finished")
    await on_call.rig.skip_until(lambda: "the backup" in str(on_call.chat.texts()), 60)
    notice, _ = await on_call.chat.shown("the backup")
    assert "is not about an incident" in await on_call.command("/ack", reply_to=notice)
    assert await on_call.states() == ["open"]


async def test_a_reply_to_claudes_answer_means_the_incident_that_it_answers(on_call):
    await on_call.start(notify="always")
    host = await on_call.session()
    await on_call.post(firing())
    await on_call.chat.shown("DatabaseDown")
    await host.reply(await host.next_event(), "I am looking into it.")
    await on_call.post(firing("Slow"))
    await on_call.settle()
    answer = next(each for each in on_call.chat.sent if "I am looking into it." in each.text)
    reply_to = f"m{on_call.chat.sent.index(answer)}"
    assert await on_call.command("/ack", reply_to=reply_to) == "Acknowledged i1 DatabaseDown (critical)."


async def test_the_chat_that_acknowledges_is_not_told_of_it_again(on_call):
    await on_call.answered(firing())
    before = len(on_call.messages())
    await on_call.command("/ack")
    await on_call.settle(5)
    assert on_call.headings()[before:] == ["Acknowledged i1 DatabaseDown (critical)."]


async def test_someone_who_acknowledges_with_no_card_is_the_one_who_hears_of_the_recovery(on_call):
    await on_call.start(reply_to="chat:2")
    await on_call.post(firing())
    await on_call.command("/ack", "3")
    await on_call.post(resolved())
    await on_call.settle(5)
    assert (len(on_call.messages("3")), on_call.messages("1")) == (2, [])
