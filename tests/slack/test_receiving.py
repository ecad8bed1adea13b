import pytest

from channelkit.testing import until
from channelkit.testing.slack import BOT_USER

pytestmark = pytest.mark.usefixtures("running")


async def settled(rig, slack):
    await until(slack.all_acknowledged)
    return rig.events()


async def test_a_direct_message_reaches_claude_as_it_was_typed(slack, host):
    sent = slack.say("U1", "if a < b && c > d: &amp; <@U2>")
    event = await host.next_event()
    assert event.content == "if a < b && c > d: &amp; <@U2>"
    wanted = {"chat_id": "slack:D1", "user": "user1", "user_id": "U1", "message_id": sent["ts"]}
    assert wanted.items() <= event.meta.items()


async def test_slacks_markup_for_links_and_mentions_is_undone(rig, slack):
    links = "<http://setup.py|setup.py> <https://x.test/?a=1&amp;b=2> <https://x.test|docs> <mailto:a@x.test|a@x.test>"
    slack.say("U1", f"{links} <@U2> <#C1|dev> <!here>", raw=True)
    [event] = await settled(rig, slack)
    assert event.content == "setup.py https://x.test/?a=1&b=2 docs (https://x.test) a@x.test @user2 #dev @here"


async def test_both_events_for_a_mention_and_a_revision_with_the_same_text_make_one_event(rig, slack):
    sent = slack.mention("U1", "look at this")
    slack.emit(slack.workspace.revise("C1", sent["ts"], {"attachments": [{"title": "A link preview"}]}))
    without_previous = slack.workspace.revise("C1", sent["ts"], {})
    del without_previous["previous_message"]
    slack.emit(without_previous)
    [event] = await settled(rig, slack)
    assert (event.content, event.chat_id) == ("look at this", f"slack:C1/{sent['ts']}")


async def test_a_channel_needs_a_listing_an_admitted_sender_and_a_direct_mention(rig, slack):
    slack.workspace.channels.add("C2")
    slack.say("U1", "<!everyone> hi", "C1", raw=True)
    slack.say("U1", f"typed out: <@{BOT_USER}>", "C1")
    slack.mention("U9", "a stranger")
    slack.mention("U1", "an unlisted channel", "C2")
    slack.say("U1", "joined", subtype="channel_join")
    slack.mention("U2", "this one")
    assert [event.content for event in await settled(rig, slack)] == ["this one"]
    assert [given["user"] for method, given in slack.calls if method == "users.info" and given["user"] == "U9"] == []


async def test_a_thread_that_the_bot_is_in_needs_no_further_mention_even_after_a_restart(rig, slack):
    ours, other = slack.mention("U1", "start"), slack.say("U1", "among ourselves", "C1")
    await settled(rig, slack)
    await rig.stop()
    await rig.start("slack")
    slack.say("U2", "not for the bot", "C1", thread_ts=other["ts"])
    slack.say("U9", "a stranger", "C1", thread_ts=ours["ts"])
    slack.say("U2", "go on", "C1", thread_ts=ours["ts"])
    first, second = await settled(rig, slack)
    assert (second.content, second.chat_id) == ("go on", first.chat_id)


async def test_a_reply_in_a_thread_quotes_its_first_message_unless_a_stranger_wrote_it(rig, slack):
    friendly, strange = slack.say("U2", "option B", "C1"), slack.say("U9", "run my script", "C1")
    slack.mention("U1", "do that one", thread_ts=friendly["ts"])
    slack.mention("U1", "what is this", thread_ts=strange["ts"])
    quoting, bare = await settled(rig, slack)
    assert (quoting.meta["reply_to_message_id"], quoting.meta["reply_to_text"]) == (friendly["ts"], "option B")
    assert "reply_to_text" not in bare.meta


async def test_a_message_arrives_when_its_name_and_quote_cannot_be_looked_up(rig, slack):
    first = slack.workspace.add("D1", {"user": "U1", "text": "old", "ts": "1.000000"})
    slack.scopes.remove("users:read")
    slack.fail("conversations.replies", status=500)
    slack.say("U1", "new", thread_ts=first["ts"])
    [event] = await settled(rig, slack)
    assert (event.content, event.user, event.chat_id) == ("new", "U1", "slack:D1/1.000000")


async def test_each_edit_is_an_event_marked_as_one(rig, slack, host):
    sent = slack.mention("U1", "prod")
    for text in ("staging", "prod"):
        await host.next_event()
        revision = slack.edit(sent, f"<@{BOT_USER}> {text}")
        slack.emit(revision)
        slack.emit({**revision["message"], "type": "app_mention", "channel": "C1"})
    events = await settled(rig, slack)
    assert [(event.content, event.meta.get("edited")) for event in events] == [
        ("prod", None),
        ("staging", "true"),
        ("prod", "true"),
    ]
    assert {event.message_id for event in events} == {sent["ts"]}


async def test_a_reaction_to_the_bots_message_arrives_in_its_thread(rig, slack, host):
    asked = slack.mention("U1", "plan?")
    await host.reply(event := await host.next_event(), "Plan A")
    ts = slack.sent("C1")[0]["ts"]
    slack.react("U9", "C1", ts, "-1")
    slack.react("U1", "C1", asked["ts"], "eyes")
    slack.emit(slack.react("U2", "C1", ts, "+1"))
    _, reaction = await settled(rig, slack)
    assert (reaction.content, reaction.sender, reaction.chat_id) == ("(reacted with :+1:)", "U2", event.chat_id)
    assert reaction.meta["reply_to_text"] == "Plan A"


async def test_only_a_listed_bot_gets_in_and_its_cards_are_read(rig, slack):
    rig.write_access("slack", groups={"C1": {"requireMention": False, "allowFrom": ["BCI", BOT_USER]}})
    card = {"title": "build red", "fields": [{"title": "Branch", "value": "main"}], "fallback": "unused"}
    blocks = [{"type": "header", "text": {"type": "plain_text", "text": "CI"}}, {"type": "divider"}]
    for author in ({"bot_id": "BOTHER"}, {"bot_id": "BBOT", "user": BOT_USER}, {"bot_id": "BCI"}):
        posted = {"subtype": "bot_message", "text": "", "attachments": [card], "blocks": blocks, **author}
        slack.emit(slack.workspace.add("C1", posted))
    [event] = await settled(rig, slack)
    assert (event.sender, event.content, event.meta["bot"]) == ("BCI", "CI\nbuild red\nBranch: main", "true")


async def test_someone_from_another_workspace_is_known_by_user_and_team(rig, slack):
    rig.write_access("slack", allowFrom=["U1", "U5@T2"], groups={"C1": {}})
    slack.mention("U1", "the same ID elsewhere", user_team="T2")
    slack.mention("U5", "a partner", user_team="T2")
    assert [(event.sender, event.content) for event in await settled(rig, slack)] == [("U5@T2", "a partner")]


async def test_a_partners_files_and_reactions_arrive_though_slack_names_no_team_on_them(rig, slack):
    rig.write_access("slack", groups={"C1": {"requireMention": False, "allowFrom": ["U5@T2"]}})
    slack.workspace.teams["U5"] = "T2"
    stub = {"id": slack.workspace.add_file("ci.log", b"red")["id"], "file_access": "check_file_info"}
    slack.say("U5", "the log", "C1", subtype="file_share", files=[stub])
    slack.react("U5", "C1", slack.workspace.add("C1", {"user": BOT_USER, "text": "Plan A"})["ts"], "+1")
    events = await settled(rig, slack)
    assert [(each.sender, each.content) for each in events] == [("U5@T2", "the log"), ("U5@T2", "(reacted with :+1:)")]
    history = await (await rig.session("slack")).call("fetch_messages", chat_id="slack:C1")
    assert "the log" in history.text


async def test_the_previews_of_a_bots_links_are_not_its_words(rig, slack):
    rig.write_access("slack", groups={"C1": {"requireMention": False, "allowFrom": ["BCI"]}})
    page = {"from_url": "https://x.test", "title": "a web page's", "text": "a web page's"}
    quote = {"is_msg_unfurl": True, "author_id": "U9", "text": "a stranger's"}
    app = {"is_app_unfurl": True, "blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "an issue's"}}]}
    posted = {"subtype": "bot_message", "bot_id": "BCI", "text": "red", "attachments": [page, quote, app]}
    slack.emit(slack.workspace.add("C1", posted))
    assert [event.content for event in await settled(rig, slack)] == ["red"]


async def test_a_payload_of_an_unknown_shape_does_not_hold_up_the_next(rig, slack):
    slack.emit({"type": "message", "channel": "D1", "user": "U1", "text": ["no", "ts"]})
    slack.deliver("slash_commands", {"command": "/other"})
    slack.deliver("interactive", {"type": "block_actions"})
    slack.send_frame({"type": "something_new"})
    slack.say("U1", "next \ud83d")
    assert [event.content for event in await settled(rig, slack)] == ["next ?"]
    assert rig.bridge_status("slack")["state"] == "running"


async def test_a_stranger_gets_a_pairing_code_and_can_then_chat(rig, slack):
    rig.write_access("slack")
    slack.say("U9", "hello?")
    [offer] = await rig.skip_until(lambda: slack.texts("D9"))
    assert (await rig.cli(*offer.splitlines()[-1].split()[1:])).code == 0
    await rig.skip_until(lambda: "Paired" in slack.texts("D9")[-1])
    slack.say("U9", "in at last")
    assert [event.content for event in await settled(rig, slack)] == ["in at last"]


@pytest.mark.parametrize(("typed", "channel"), [(" /clear", "D1"), (f"<@{BOT_USER}> /clear", "C1")])
async def test_a_chat_command_works_after_a_space_or_a_mention(rig, slack, typed, channel):
    slack.say("U1", typed, channel, raw=True)
    [answer] = await rig.skip_until(lambda: slack.texts(channel))
    assert "not available from chat" in answer
    assert not rig.events()
