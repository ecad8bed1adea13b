"""A turn that waits for a person, or for the machine to wake, is still under way."""

import pytest

from channelkit.clock import iso
from channelkit.testing import until
from tests.support.steps import held, open_dialog, preview_of, rejoined, settle


async def another_person_waits(rig, chat, host):
    await chat.say("what about lunch?", sender="2")
    await settle(rig)
    await host.call("inbox")
    assert len(host.events) == 1


async def answer_reaches_the_first(chat, host):
    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="Deployed.")
    await chat.shown("Deployed.")
    assert not (await host.next_event()).mid_turn


@pytest.mark.parametrize("dialog", ["a subagent's", "one whose hook timed out"])
async def test_a_turn_stays_busy_while_its_card_is_open_and_after_the_answer(rig, chat, hooked, dialog):
    await hooked.hook("PreToolUse", tool_name="Bash")
    if dialog == "a subagent's":
        _, request_id = await open_dialog(hooked, "make", agent_id="a1")
    else:
        call, request_id = await open_dialog(hooked, "make", timeout_s=5)
        await rig.clock.advance(5)
        call.cancel()
    await rig.skip_until(chat.open_cards, 0.5)
    await rig.clock.advance(660)
    await another_person_waits(rig, chat, hooked)
    await chat.say(f"yes {request_id}")
    assert await hooked.verdict(request_id) == "allow"
    await settle(rig)
    assert len(hooked.events) == 1
    if dialog == "a subagent's":
        await answer_reaches_the_first(chat, hooked)


async def test_time_that_the_machine_slept_is_no_silence(rig, chat, hooked):
    await hooked.hook("PreToolUse", tool_name="Bash")
    rig.clock.suspend(660)
    await another_person_waits(rig, chat, hooked)
    assert not [each for each in chat.texts() if "not replied" in each]
    await answer_reaches_the_first(chat, hooked)


async def test_what_fell_due_while_the_machine_slept_happens_on_waking(rig, chat):
    rig.configure(hub={"max_age_s": 3600})
    await rig.clock.advance(2)
    await chat.say("hello")
    await rig.skip_until(chat.texts)
    rig.clock.suspend(7200)
    await chat.shown("expired")


async def test_a_subagents_failure_does_not_end_the_turn(rig, chat, hooked):
    await hooked.hook("PreToolUse", tool_name="Agent")
    await hooked.hook("StopFailure", error="invalid_request", agent_id="a1")
    await hooked.hook("Stop", last_assistant_message="Deployed.")
    await chat.shown("Deployed.")
    await settle(rig)
    assert (chat.texts(), rig.events()[0].outcome) == (["Deployed."], "answered")


@pytest.mark.parametrize(
    ("kind", "stays"), [("subagent", True), ("workflow", True), ("teammate", True), ("shell", False)]
)
async def test_an_agents_card_outlives_the_main_turn(rig, chat, hooked, kind, stays):
    _, request_id = await open_dialog(hooked, "make", agent_id="a1")
    await rig.skip_until(chat.open_cards, 0.5)
    await hooked.hook("Stop", last_assistant_message="Started.", background_tasks=[{"id": "a1", "type": kind}])
    await settle(rig)
    assert (await chat.say(f"yes {request_id}")).status == ("verdict" if stays else "stale")


ELICITATION = "Elicitation", {"mcp_server_name": "jira", "message": "Which board?"}
NETWORK = "Notification", {"notification_type": "permission_prompt", "message": "A command needs network access"}


@pytest.mark.parametrize(("hook", "words"), [(ELICITATION, "jira"), (NETWORK, "network")])
async def test_the_chat_is_told_what_the_terminal_waits_for(rig, chat, hooked, hook, words):
    await hooked.hook("PreToolUse", tool_name="Bash")
    await hooked.hook(hook[0], **hook[1])
    _, notice = await chat.shown("waiting at the terminal")
    assert words in notice.text and hook[1]["message"] in notice.text
    await rig.clock.advance(660)
    await rig.skip_until(lambda: chat.texts(kind="progress"))
    assert chat.texts(kind="progress")[0].startswith("Waiting at the terminal")
    await chat.say("/status")
    assert words in (await chat.shown("can chat"))[1].text
    await another_person_waits(rig, chat, hooked)
    await hooked.hook("PostToolUse", tool_name="Bash")
    await rig.skip_until(lambda: chat.texts(kind="progress")[0].startswith("Working"))


async def test_only_an_approver_reads_the_servers_question(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("file a ticket", sender="2")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="mcp__jira__create")
    await host.hook(ELICITATION[0], **ELICITATION[1])
    assert "Which board?" not in (await chat.shown("waiting at the terminal", "2"))[1].text


async def test_the_notification_of_an_ordinary_dialog_or_an_idle_terminal_says_nothing(rig, chat, hooked):
    await hooked.hook("PreToolUse", tool_name="Bash")
    await hooked.hook("Notification", notification_type="idle_prompt", message="Claude is waiting for your input")
    await open_dialog(hooked, "make")
    await hooked.hook("Notification", notification_type="permission_prompt", message="Claude needs your permission")
    await settle(rig)
    assert not chat.texts(kind="notice")


def deny_at_the_terminal(rig, host):
    """A plain No fires no hook. Only the transcript shows it."""
    message = {"content": [{"type": "text", "text": "[Request interrupted by user for tool use]"}]}
    host.record({"type": "user", "timestamp": iso(rig.clock.now() + 1), "message": message})


@pytest.mark.parametrize("asked", ["before the hub went", "while it was down"])
@pytest.mark.parametrize("how", ["a plain no", "a no with a comment"])
async def test_a_prompt_that_was_denied_at_the_terminal_while_the_hub_was_down_is_closed(rig, chat, asked, how):
    host = await rig.session("chat", hooks=True)
    await chat.say("please deploy")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    if asked == "before the hub went":
        await open_dialog(host, "make")
        await until(chat.open_cards)
    await rig.stop()
    if asked == "while it was down":
        await host.hook("PermissionRequest", tool_name="Bash", tool_input={"command": "make"})
        host.ask_permission(preview=preview_of({"command": "make"}))
    if how == "a plain no":
        deny_at_the_terminal(rig, host)
    else:
        await host.hook("PostToolBatch")
    await rig.clock.advance(5)
    cards = len(chat.texts(kind="prompt"))
    await rig.start("chat")
    await rejoined(rig)
    await host.call("inbox")
    await settle(rig)
    assert (chat.open_cards(), rig.status()["open_prompts"], len(chat.texts(kind="prompt"))) == ([], 0, cards)
    if how == "a plain no":
        await chat.say("what about lunch?", sender="2")
        await host.next_event()


async def test_a_card_with_no_held_hook_closes_when_the_transcript_shows_its_denial(rig, chat):
    host = await rig.session("chat")
    host.record({"type": "user", "message": {"content": "typed"}})
    host.ask_permission("make")
    await until(chat.open_cards)
    deny_at_the_terminal(rig, host)
    await rig.skip_until(lambda: not chat.open_cards())
    await rig.clock.advance(5)
    await chat.card(host.ask_permission("make again"))
    await settle(rig)
    assert len(chat.open_cards()) == 1


async def test_an_escape_leaves_a_background_agents_card_open(rig, chat):
    host = await rig.session("chat", hooks=True)
    await held(host, tool_name="Bash", tool_input={"command": "make"}, agent_id="a1")
    host.ask_permission(preview=preview_of({"command": "make"}))
    await rig.skip_until(chat.open_cards, 0.5)
    deny_at_the_terminal(rig, host)
    await settle(rig)
    assert chat.open_cards()


async def test_a_question_that_the_sandbox_asks_after_the_turn_is_told_and_holds_nothing_up(rig, chat, hooked):
    await hooked.hook("Stop", last_assistant_message="Allow the host at the terminal.")
    await hooked.hook(NETWORK[0], **NETWORK[1])
    await chat.shown("waiting at the terminal")
    await chat.say("what about lunch?", sender="2")
    await hooked.next_event()


async def test_progress_comes_back_after_a_tool_that_ran_for_too_long(rig, chat, hooked):
    await hooked.hook("PreToolUse", tool_name="Bash")
    await rig.skip_until(lambda: chat.texts(kind="progress"), 5)
    await rig.skip_until(lambda: "No more updates" in chat.texts(kind="progress")[0], 100)
    await settle(rig)
    await hooked.hook("PostToolUse", tool_name="Bash")
    await hooked.hook("PreToolUse", tool_name="Edit")
    await rig.clock.advance(10)
    await until(lambda: "Edit" in chat.texts(kind="progress")[0])
