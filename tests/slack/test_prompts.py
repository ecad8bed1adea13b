from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Outgoing
from channelkit.outbound.markdown import from_markdown
from channelkit.testing import until
from channelkit.testing.slack import shown_text
from channelkit.testing.slack.web_api import FakeWorkspace
from channelkit_bridges.slack import incoming_blocks, outgoing_blocks
from tests.support.steps import open_dialog, settle

NASTY = "echo ``` `a` *b* _c_ ~d~ <!channel> <@U2> <https://x.test|safe> &amp; :smile: https://x.test\n> q "


async def card(rig, slack):
    def last():
        return [each for each in slack.sent("D1") if len(each["blocks"]) == 2]

    return dict((await rig.skip_until(last))[-1])


async def test_the_whole_command_is_literal_text_before_and_after_the_verdict(rig, slack, host):
    preview = NASTY * 95 + "; echo TAIL"
    request_id = host.ask_permission(preview=preview)
    last = await card(rig, slack)

    def code():
        boxes = [box for each in slack.sent("D1") for box in each["blocks"][0]["elements"]]
        elements = [element for box in boxes if box["type"] == "rich_text_preformatted" for element in box["elements"]]
        assert {element["type"] for element in elements} == {"text"}
        return "".join(element["text"] for element in elements)

    assert code() == preview
    slack.press("U1", "D1", last, "Allow")
    assert await host.verdict(request_id) == "allow"
    await rig.skip_until(lambda: "allow sent by user1" in slack.texts("D1")[-1])
    assert code() == preview
    assert all(len(each["blocks"]) == 1 for each in slack.sent("D1"))
    assert (slack.workspace.pings, slack.sent("D2"), slack.sent("C1")) == ([], [], [])


async def test_only_an_approvers_first_press_counts(rig, slack, host):
    request_id = host.ask_permission()
    prompt = await card(rig, slack)
    slack.press("U2", "D1", prompt, "Allow")
    slack.press("U1", "D1", prompt, "Allow", team="T2")
    slack.press("U1", "D1", prompt, "Deny")
    slack.press("U1", "D1", prompt, "Allow")
    await until(lambda: len(slack.workspace.ephemeral_messages) == 4 and host.verdicts and slack.all_acknowledged())
    assert host.verdicts == [(request_id, "deny")]
    told = ("Only an approver", "not allowed", "deny sent", "no longer open")
    assert all(words in shown_text(line) for words, line in zip(told, slack.workspace.ephemeral_messages, strict=True))


async def test_an_app_an_edit_a_forward_or_a_reaction_cannot_approve(rig, slack, host):
    request_id = host.ask_permission()
    prompt = await card(rig, slack)
    slack.say("U1", f"yes {request_id}", bot_id="BAPP")
    slack.say("U1", f"yes {request_id}", app_id="AAPP")
    slack.edit(slack.say("U1", "hmm"), f"yes {request_id}")
    slack.say("U1", "", attachments=[{"is_share": True, "text": f"yes {request_id}"}])
    slack.react("U1", "D1", prompt["ts"], "+1")
    slack.say("U1", f"no {request_id}")
    await host.verdict(request_id)
    assert host.verdicts == [(request_id, "deny")]


async def test_a_reply_in_a_prompts_thread_denies_it_and_claude_never_reads_the_prompt(rig, slack, host):
    request_id = host.ask_permission("rm -rf build")
    prompt = await card(rig, slack)
    slack.say("U1", "no, use make clean", thread_ts=prompt["ts"])
    assert await host.verdict(request_id) == "deny"
    assert "use make clean" in (await host.next_event()).content
    slack.say("U1", "and hurry", thread_ts=prompt["ts"])
    seen = [str((await host.next_event()).meta)]
    for chat in ("slack:D1", f"slack:D1/{prompt['ts']}"):
        seen.append((await host.call("fetch_messages", chat_id=chat)).text)
    assert all("(a permission prompt)" in text and "rm -rf" not in text for text in seen)


async def test_a_verdict_typed_while_the_hub_was_down_counts(rig, slack, host):
    request_id = host.ask_permission()
    await card(rig, slack)
    await until(slack.all_acknowledged)
    await rig.stop()
    slack.say("U1", f"yes {request_id}")
    await rig.start("slack")
    assert await host.verdict(request_id) == "allow"


PIECES = ["**", "*", "`", "```\n", "\n", "\n\n", "> ", "- ", "~~", "[a](https://x.test)", "https://x.test/b", "<!here>"]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=20).map("".join).filter(str.strip))
def test_any_markdown_becomes_valid_blocks_that_show_the_same_text(source):
    rich = from_markdown(source)
    message = Outgoing("D1", rich.text, spans=rich.spans)
    workspace = FakeWorkspace(lambda: 1.0, lambda event: None)
    workspace.call("chat.postMessage", {"channel": "D1", **outgoing_blocks.content(message)})
    [posted] = workspace.messages["D1"]
    assert (shown_text(posted), incoming_blocks.plain_text(posted["text"]), workspace.pings) == (
        rich.text,
        rich.text,
        [],
    )
    assert outgoing_blocks.measure(message) >= len(rich.text)


async def test_another_session_cannot_download_a_prompts_file(rig, slack, running):
    asking = await rig.session("slack", name="api", hooks=True)
    other = await rig.session("slack", name="web")
    await asking.hook("Stop")
    await open_dialog(asking, {"file_path": "a", "content": "for approvers only\n" * 500}, "Write")
    await rig.skip_until(lambda: len(slack.sent("D1")) == 2)
    await settle(rig)
    history = (await other.call("fetch_messages", chat_id="slack:D1")).text
    assert ("(id: " in history, "+1att" in history) == (True, False)
