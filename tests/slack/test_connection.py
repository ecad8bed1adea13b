import pytest

from channelkit.testing import free_port, until
from channelkit.testing.slack import APP_TOKEN, BOT_TOKEN
from channelkit_bridges.slack import socket_mode


async def problem(rig, text):
    await rig.skip_until(lambda: text in rig.bridge_status("slack")["detail"])
    return rig.bridge_status("slack")["state"]


async def test_what_came_while_the_hub_was_down_arrives_once_and_in_order(rig, slack, stored):
    slack.workspace.add("D1", {"user": "U1", "text": "from before the first start", "ts": "1.000000"})
    await rig.start("slack")
    thread = slack.mention("U1", "before")
    await stored("before")
    await rig.clock.advance(600)
    slack.say("U1", "moves the mark")
    await until(slack.all_acknowledged)
    await rig.stop()
    await until(lambda: not slack.sockets)
    for number in range(210):
        slack.say("U2", f"missed {number}")
        slack.say("U9", "noise that pushes the thread off the first page", "C1")
    slack.say("U1", "in the thread", "C1", thread_ts=thread["ts"])
    slack.say("U1", "under an old message", thread_ts="1.000000")
    await rig.clock.advance(3600)
    await rig.start("slack")
    slack.say("U2", "live")
    await until(slack.all_acknowledged)
    texts = await stored("live")
    assert [event.content for event in rig.events() if event.sender == "U1"] == [
        *("before", "moves the mark", "under an old message", "in the thread")
    ]
    assert [text for text in texts if text.startswith(("missed", "live"))] == [
        *(f"missed {number}" for number in range(210)),
        "live",
    ]


async def test_a_reply_in_a_followed_thread_is_found_when_its_start_is_far_back(rig, slack, stored):
    await rig.start("slack")
    thread = slack.mention("U1", "start")
    await stored("start")
    for _ in range(210):
        slack.workspace.add("C1", {"user": "U9", "text": "noise"})
    await rig.clock.advance(600)
    slack.say("U1", "moves the mark")
    await until(slack.all_acknowledged)
    await rig.stop()
    slack.say("U1", "missed", "C1", thread_ts=thread["ts"])
    await rig.start("slack")
    assert await stored("missed") == ["start", "moves the mark", "missed"]


async def test_a_refused_message_is_not_fetched_after_its_sender_is_admitted(rig, slack, stored):
    await rig.start("slack")
    slack.say("U9", "refused")
    await until(slack.all_acknowledged)
    await rig.stop()
    rig.write_access("slack", allowFrom=["U9"])
    slack.say("U9", "admitted")
    await rig.start("slack")
    assert await stored("admitted") == ["admitted"]


async def test_a_gap_stays_open_when_something_in_front_of_slack_refuses(rig, slack, stored):
    await rig.start("slack")
    await rig.stop()
    slack.say("U1", "missed")
    await rig.clock.advance(3600)
    slack.fail("conversations.history", status=403)
    await rig.start("slack")
    assert await stored("missed") == ["missed"]


async def test_a_direct_channel_that_cannot_be_read_shows_in_status(rig, slack):
    slack.fail("conversations.history", "missing_scope")
    await rig.start("slack")
    assert await problem(rig, "U1 cannot be read") != "running"


async def test_a_gap_stays_open_while_history_is_rate_limited_even_across_a_restart(rig, slack, stored):
    await rig.start("slack")
    await rig.stop()
    slack.say("U1", "missed")
    await rig.clock.advance(3600)
    for _ in range(2):
        slack.fail("conversations.history", "ratelimited", status=429, retry_after=1000)
        await rig.start("slack")
        assert await problem(rig, "still waiting in Slack") == "degraded"
        slack.say("U2", "live")
        await until(slack.all_acknowledged)
        await rig.stop()
    slack.fail("conversations.history", status=503)
    await rig.start("slack")
    assert await stored("missed") == ["live", "live", "missed"]
    await until(lambda: rig.bridge_status("slack")["state"] == "running")


async def test_a_silent_socket_is_replaced_and_the_gap_is_read(rig, slack, stored, monkeypatch):
    monkeypatch.setattr(socket_mode, "PING_S", 0.4)
    await rig.start("slack")
    monkeypatch.setattr(socket_mode, "PING_S", 10)
    slack.go_silent()
    slack.fail("link", status=500)
    slack.say("U1", "from the gap")
    await stored("from the gap")
    await until(lambda: len(slack.sockets) == 1)
    slack.say("U1", "after")
    assert await stored("after") == ["from the gap", "after"]
    assert "ticket" not in rig.log()


@pytest.mark.parametrize("reason", ["warning", "refresh_requested", None])
async def test_a_refresh_or_a_cut_is_no_failure(rig, slack, stored, reason):
    await rig.start("slack")
    if reason:
        slack.send_frame({"type": "disconnect", "reason": reason})
    else:
        slack.cut()
    slack.say("U1", "meanwhile")
    assert await stored("meanwhile") == ["meanwhile"]
    await until(lambda: slack.connections == 2 and len(slack.sockets) == 1)
    assert "bridge failed" not in rig.log()


async def test_sockets_that_keep_dropping_are_opened_ever_more_slowly(rig, slack):
    await rig.start("slack")
    began = rig.clock.now()
    for count in range(2, 8):
        slack.send_frame({"type": "disconnect", "reason": "too_many_websockets"})
        await rig.skip_until(lambda count=count: slack.connections == count, 2)
    assert rig.clock.now() - began >= 1 + 2 + 4 + 8 + 16


async def test_socket_mode_switched_off_stops_the_bridge(rig, slack):
    await rig.start("slack")
    slack.send_frame({"type": "disconnect", "reason": "link_disabled"})
    assert await problem(rig, "Socket Mode is off") == "failed"
    await rig.clock.advance(300)
    assert slack.connections == 1


@pytest.mark.parametrize(("variable", "token"), [("SLACK_BOT_TOKEN", BOT_TOKEN), ("SLACK_APP_TOKEN", APP_TOKEN)])
async def test_a_bad_token_is_named_and_not_tried_again(rig, slack, variable, token):
    slack.tokens.remove(token)
    await rig.start("slack")
    assert await problem(rig, f"Slack refuses {variable}") == "failed"
    await rig.clock.advance(300)
    assert len(slack.calls) <= 2


async def test_a_token_that_is_revoked_later_stops_the_bridge_and_keeps_the_reply(rig, slack, host):
    slack.say("U1", "hi")
    event = await host.next_event()
    slack.tokens.remove(BOT_TOKEN)
    assert "queued" in (await host.reply(event, "kept")).text
    assert await problem(rig, "Slack refuses SLACK_BOT_TOKEN") == "failed"
    slack.tokens.add(BOT_TOKEN)
    await rig.start("slack")
    await rig.skip_until(lambda: "kept" in slack.texts("D1"))


async def test_an_unreachable_slack_is_retried_and_leaks_no_token(rig, slack):
    rig.configure(slack={"api_url": f"http://127.0.0.1:{free_port()}/api/"})
    await rig.start("slack")
    assert await problem(rig, "Slack cannot be reached") == "failed"
    slack.fail("auth.test", status=500)
    rig.configure(slack={"api_url": slack.api_url})
    await rig.skip_until(lambda: rig.bridge_status("slack")["state"] == "running")
    assert "xoxb" not in rig.log()
    assert "xapp" not in rig.log()


async def test_another_program_on_the_same_app_is_reported(rig, slack):
    slack.other_sockets = 1
    await rig.start("slack")
    assert await problem(rig, "another program is connected") == "degraded"


async def test_a_listed_channel_that_the_app_is_not_in_gives_the_remedy(rig, slack, stored):
    rig.write_access("slack", allowFrom=["U1"], groups={"C2": {}})
    await rig.start("slack")
    assert await problem(rig, "/invite") == "degraded"
    slack.workspace.channels.add("C2")
    slack.mention("U1", "invited", "C2")
    await stored("invited")
    await until(lambda: rig.bridge_status("slack")["state"] == "running")


async def test_catching_up_resumes_at_15_messages_a_minute_even_across_new_sockets(rig, slack):
    rig.write_access("slack", allowFrom=["U1"])
    await rig.start("slack")
    await rig.stop()
    await until(lambda: not slack.sockets)
    texts = [f"missed {number}" for number in range(170)]
    last = [slack.say("U1", text) for text in texts][-1]
    for number in range(20):
        texts.append(slack.say("U1", f"reply {number}", thread_ts=last["ts"])["text"])
    slack.workspace.largest_page, slack.history_every_s = 15, 60
    slack.calls.clear()
    await rig.start("slack")

    def pages():
        return [given.get("cursor") for method, given in slack.calls if method == "conversations.history"]

    await rig.skip_until(lambda: "45" in pages(), 30)
    slack.send_frame({"type": "disconnect", "reason": "refresh_requested"})
    await rig.skip_until(lambda: len(rig.events()) == len(texts), 30)
    assert [event.content for event in rig.events()] == texts
    await rig.skip_until(lambda: rig.bridge_status("slack")["state"] == "running", 30)
    assert pages().count("15") <= 2  # Once refused, once answered.


async def test_a_cursor_that_has_expired_loses_nothing(rig, slack, stored):
    await rig.start("slack")
    await rig.stop()
    for text in "abc":
        slack.say("U1", text)
    slack.workspace.largest_page = 2
    slack.fail("conversations.history", "invalid_cursor", after=1)
    await rig.start("slack")
    assert await stored("c") == ["a", "b", "c"]


async def test_messages_past_the_limit_of_catching_up_show_in_status(rig, slack):
    await rig.start("slack")
    await rig.stop()
    for _ in range(2001):
        slack.workspace.add("C1", {"user": "U9", "subtype": "channel_join"})
    await rig.start("slack")
    assert await problem(rig, "only the latest 2,000") == "degraded"


@pytest.mark.parametrize("method", ["apps.connections.open", "conversations.history"])
async def test_a_workspace_that_is_being_migrated_is_tried_again(rig, slack, stored, method):
    await rig.start("slack")
    await rig.stop()
    slack.say("U1", "missed")
    slack.fail(method, "org_login_required")
    await rig.start("slack")
    assert await stored("missed") == ["missed"]
