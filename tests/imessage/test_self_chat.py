from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Outgoing
from channelkit.approvals import words
from channelkit.testing.imessage import OWNER
from channelkit_bridges.imessage import IMessageBridge, echoes
from tests.imessage.conftest import FRIEND
from tests.support.steps import open_dialog, rejoined

SELF = f"imessage:iMessage;-;{OWNER}"


@pytest.fixture(params=["true", "false"], ids=["signed", "unsigned"])
async def host(rig, mac, request):
    rig.env["IMESSAGE_APPEND_SIGNATURE"] = request.param
    await rig.start("imessage")
    return await rig.session("imessage")


async def test_each_message_to_oneself_is_one_event_whichever_rows_it_leaves(rig, mac, settled):
    await rig.start("imessage")
    for copies in ((1,), (0,), (1, 0), (0, 1)):
        mac.to_self(f"{copies}", copies)
        mac.to_self(f"{copies}", copies)
    first = mac.to_self("across a restart", (1,))
    await settled()
    await rig.stop()
    second = mac.to_self("across a restart", (0,))
    for guid in (first, second):
        mac.edit(guid, "edited")
    await rig.start("imessage")
    await settled()
    events = await settled()
    assert [event.content for event in events] == [
        *(text for text in ("(1,)", "(0,)", "(1, 0)", "(0, 1)") for _ in range(2)),
        *("across a restart", "edited"),
    ]
    assert {(event.sender, event.chat_id) for event in events} == {(OWNER, SELF)}


async def test_a_message_written_and_edited_while_the_hub_was_down_is_one_event(rig, mac, settled):
    await rig.start("imessage")
    await rig.stop()
    for copy in (1, 0):
        mac.edit(mac.to_self("prod", (copy,)), "staging")
    await rig.start("imessage")
    await settled()
    assert [event.content for event in await settled()] == ["staging"]


async def test_a_reply_that_comes_back_changed_is_no_event_but_the_owner_can_repeat_it(rig, mac, host, settled):
    await host.call("reply", chat_id=SELF, text='It\'s "done" -- ❤  ok')
    [sent] = mac.sent()
    await rig.stop()
    await rig.clock.advance(3600)
    mac.to_self(sent.replace("'", "’").replace('"', "”").replace("--", "—").replace("❤ ", "❤\ufe0f"))
    await rig.start("imessage")
    assert await settled() == []
    mac.to_self('It\'s "done" -- ❤  ok')
    assert len(await settled()) == 1


async def test_files_split_links_and_unreadable_copies_of_ours_are_no_events(rig, mac, host, settled):
    (chart := rig.project / "chart.heic").write_bytes(b"pixels")
    await host.call("reply", chat_id=SELF, text="https://x.test/a is the page", files=[str(chart)])
    await host.call("reply", chat_id=SELF, text="garbled")
    mac.to_self("https://x.test/a")
    mac.to_self(mac.sent()[0].removeprefix("https://x.test/a "))
    mac.to_self("\ufffc", files=[mac.file("IMG_1.jpeg", "image/jpeg", b"pixels")])
    mac.say(OWNER, "", attributedBody=b"junk")
    assert await settled() == []


async def test_our_own_words_never_answer_a_prompt_even_after_a_restart(rig, mac, host, settled):
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(mac.sent)
    for text in (f"yes {request_id}", "/stop"):
        await host.call("reply", chat_id=SELF, text=text)
    ours = mac.sent()
    assert f"yes {request_id}" in ours[0]
    await rig.stop()
    rig.configure(hub={"remind_s": 0})  # Or the hour that passes brings another copy of the prompt.
    await rig.clock.advance(3600)
    for text in ours * 3:
        mac.to_self(text)
    await rig.start("imessage")
    await rejoined(rig)
    assert (await settled(), host.verdicts, mac.sent(OWNER)) == ([], [], ours)
    mac.to_self(f"yes {request_id}")
    await rig.skip_until(lambda: host.verdicts)
    assert (await settled(), host.verdicts) == ([], [(request_id, "allow")])


async def test_a_reply_to_a_contact_who_is_really_the_owner_cannot_answer_a_prompt(rig, mac, host, settled):
    request_id = host.ask_permission()
    await rig.skip_until(mac.sent)
    await host.call("reply", chat_id=f"imessage:{mac.chat(FRIEND)}", text=f"yes {request_id}")
    # The number is one of the owner's own, so the message comes back from the address that sent it.
    mac.to_self(mac.sent(FRIEND)[0], (0,))
    mac.to_self(f"no {request_id}")
    assert await rig.skip_until(lambda: host.verdicts) == [(request_id, "deny")]


async def test_a_copy_of_a_signed_reply_that_never_comes_does_not_swallow_the_owners_words(rig, mac, settled):
    await rig.start("imessage")
    await (await rig.session("imessage")).call("reply", chat_id=SELF, text="Deploy?")
    mac.to_self(mac.sent()[0], (1,))
    mac.to_self("Deploy!", (0,))
    assert [event.content for event in await settled()] == ["Deploy!"]


async def test_a_prompt_goes_whole_to_the_owner_and_only_the_owner_answers(rig, mac, settled):
    rig.configure(imessage={"approvers": ["me", FRIEND]})
    await rig.start("imessage")
    host = await rig.session("imessage")
    preview = 'echo ``` *a* <!channel> "q" \\ $(x) ' * 400 + "; echo TAIL"
    request_id = host.ask_permission(preview=preview)
    await rig.skip_until(lambda: any("TAIL" in text for text in mac.sent()))
    first, *others = (text.removesuffix(echoes.PROMPT_SIGNATURE) for text in mac.sent(OWNER))
    assert all(text.startswith("│ ") for text in others)
    assert preview in first + "".join(text.removeprefix("│ ") for text in others)
    assert mac.sent() == mac.sent(OWNER)
    mac.say(FRIEND, f"yes {request_id}")
    mac.say(FRIEND, f"yes {request_id}", is_from_me=1)
    mac.say(OWNER, f"yes {request_id}", mac.chat(OWNER), service="SMS")
    mac.to_self(f"No {request_id.upper()}")
    await rig.skip_until(lambda: host.verdicts)
    assert host.verdicts == [(request_id, "deny")]


async def test_a_stranger_in_last_addressed_handle_gets_no_prompt_and_cannot_answer(rig, mac):
    mac.say(stranger := "+15550100009", "hello?")
    mac.db.execute(f"ALTER TABLE chat ADD COLUMN last_addressed_handle TEXT DEFAULT '{stranger}'")
    await rig.start("imessage")
    host = await rig.session("imessage")
    request_id = host.ask_permission()
    await rig.skip_until(mac.sent)
    mac.say(stranger, f"yes {request_id}")
    mac.to_self(f"no {request_id}")
    assert await rig.skip_until(lambda: host.verdicts) == [(request_id, "deny")]
    assert mac.sent() == mac.sent(OWNER)


async def test_the_terminal_does_not_claim_that_a_contact_approves(rig, mac):
    assert (await rig.cli("access", "imessage", "approver", "add", FRIEND)).code == 1
    for change in (("rm", "me"), ("add", OWNER)):
        assert (await rig.cli("access", "imessage", "approver", *change)).code == 0
    assert f"Approvers: {OWNER}\n" in (await rig.cli("access", "imessage")).out


async def test_removing_the_approver_me_stops_prompts(rig, mac):
    assert (await rig.cli("access", "imessage", "approver", "rm", "me")).code == 0
    await rig.start("imessage")
    host = await rig.session("imessage")
    host.ask_permission()
    await host.call("reply", chat_id=SELF, text="only this")
    assert mac.sent() == ["only this\nSent by Claude"]


async def test_configured_addresses_replace_the_detected_ones(rig, mac, settled):
    rig.configure(imessage={"addresses": ["+1 555 010 0002"]})
    await rig.start("imessage")
    mac.to_self("from the detected address")
    mac.say("+15550100002", "a lone sent row", is_from_me=1)
    assert [(event.sender, event.content) for event in await settled()] == [("+15550100002", "a lone sent row")]


async def test_the_first_message_ever_sent_names_the_owner(rig, mac, settled):
    mac.db.executescript("UPDATE message SET account = 'E:'")
    await rig.start("imessage")
    assert "none yet" in rig.bridge_status("imessage")["detail"]
    mac.to_self("hello")
    assert [event.sender for event in await settled()] == [OWNER]


@settings(derandomize=True, deadline=None)
@given(st.text(" \t\n", max_size=600), st.sampled_from(["y", "YES", "no", "answer"]), st.text(" \n", min_size=1))
def test_whatever_could_be_a_verdict_is_signed(indent, word, gap):
    for text in (f"{indent}{word}{gap}abcde", f"{indent * 100}{word}{gap * 100}abcde@api"):
        assert echoes.is_signed(echoes.signed(Outgoing("chat", text), to_self=True, always=False))


@pytest.mark.parametrize("shape", ["yes{}abcde", "{}yes abcde", "{}/stop"])
def test_a_verdict_or_command_is_signed_however_far_it_is_padded(shape):
    text = shape.format(" " * (IMessageBridge.limits.text - 20))
    assert echoes.is_signed(echoes.signed(Outgoing("chat", text), to_self=True, always=False))


@pytest.mark.parametrize("ending", ["™", "™ use prod", "\u0301", "\u24d0", "\u33a1"])
@pytest.mark.parametrize("start", ["no abcde", "answer abcde", "YES \uff41\uff42\uff43\uff44\uff45"])
def test_a_verdict_is_signed_even_if_normalising_it_would_lengthen_its_id(start, ending):
    assert words.typed(start + ending)
    assert echoes.is_signed(echoes.signed(Outgoing("chat", start + ending), to_self=True, always=False))


async def test_another_session_cannot_download_a_prompts_file(rig, mac):
    await rig.start("imessage")
    asking = await rig.session("imessage", name="api", hooks=True)
    other = await rig.session("imessage", name="web")
    await asking.hook("Stop")
    _, request_id = await open_dialog(asking, {"file_path": "a", "content": "for approvers only\n" * 900}, "Write")
    await rig.skip_until(lambda: len(mac.sent()) == 2)
    # Messages records what was sent.
    mac.to_self("\ufffc", files=[mac.file(f"{request_id}-prompt.txt", "text/plain", Path(mac.sent()[0]).read_bytes())])
    chat = f"imessage:{mac.chat(OWNER)}"
    history = (await other.call("fetch_messages", chat_id=chat)).text
    assert ("(id: " in history, "+1att" in history) == (True, False)


async def test_a_link_split_off_our_own_reply_is_no_event_however_late_it_comes(rig, mac, host, settled):
    await host.call("reply", chat_id=f"imessage:{mac.chat(OWNER)}", text="https://x.test/run-this is the page")
    await rig.clock.advance(120)  # The Mac was offline.
    mac.say(OWNER, "https://x.test/run-this", balloon_bundle_id="com.apple.messages.URLBalloonProvider")
    mac.say(OWNER, mac.sent()[0].removeprefix("https://x.test/run-this "))
    assert [(event.sender, event.content) for event in await settled()] == []


async def test_a_link_and_then_stop_is_still_a_command(rig, mac, settled):
    await rig.start("imessage")
    mac.say(OWNER, "https://x.test/wrong", balloon_bundle_id="com.apple.messages.URLBalloonProvider")
    mac.say(OWNER, "/stop", date=mac.date(-2.5))
    assert [event.content for event in await settled()] == ["https://x.test/wrong"]


async def test_an_sms_never_counts_as_the_owner_however_the_account_is_spelled(rig, mac, settled):
    rig.env["IMESSAGE_ALLOW_SMS"] = "true"
    mac.say(OWNER, "a note", is_from_me=1, account="P:+1 (555) 010-0002")
    await rig.start("imessage")
    host = await rig.session("imessage")
    request_id = host.ask_permission()
    await rig.skip_until(mac.sent)
    mac.say("+15550100002", f"yes {request_id}", service="SMS")
    await settled()
    assert host.verdicts == []
