"""A script gets Claude's last word, or the cause at once."""

import asyncio
import json
import sys

import pytest

from channelkit.clock import iso
from channelkit.testing import until
from tests.support.steps import held, settle


@pytest.fixture
async def host(rig, webhook):
    await rig.start("webhook")
    return await rig.session("webhook", name="api", hooks=True)


async def waiting(webhook, host, text="deploy?"):
    event_id = await webhook.send(text)
    asking = asyncio.create_task(webhook.get(f"/events/{event_id}?wait=3600&until=done"))
    return asking, await host.next_event()


async def result(rig, task):
    await rig.skip_until(task.done, 0.25)
    return task.result()


async def test_until_done_gives_the_last_reply_and_a_plain_wait_still_the_first(rig, webhook, host):
    asking, event = await waiting(webhook, host)
    await host.reply(event, "Looking into it")
    first = (await webhook.get(f"/events/{event.event_id}?wait=60"))[1]
    await rig.clock.advance(30)
    assert (first["answer"], first["done"], asking.done()) == ("Looking into it", False, False)
    await host.reply(event, "No: do not deploy")
    await host.hook("Stop", last_assistant_message="I have answered.")
    _, last = await result(rig, asking)
    assert (last["done"], last["answer"], last["failure"], len(last["replies"])) == (True, "No: do not deploy", None, 2)
    assert (await webhook.get(f"/events/{event.event_id}?until=never"))[0] == 400


@pytest.mark.parametrize(
    ("end", "answer", "failure"),
    [
        ("text", "The final text.", ""),
        ("silence", None, "without replying"),
        ("rate limit", None, "rate or usage limit"),
        ("typed", None, "shown only in the terminal"),
        ("escape", None, "interrupted"),
        ("quit", None, "session ended"),
    ],
)
async def test_however_the_turn_ends_it_returns(rig, webhook, host, end, answer, failure):
    asking, _ = await waiting(webhook, host)
    await host.hook("PreToolUse", tool_name="Bash")
    if end == "typed":
        await host.hook("UserPromptSubmit", prompt="and my diary?")
    if end == "escape":
        message = {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}
        host.record({"type": "user", "timestamp": iso(rig.clock.now() + 2), "message": message})
    elif end == "quit":
        await host.close()
    elif end == "rate limit":
        await host.hook("StopFailure", error="rate_limit")
    else:
        await host.hook("Stop", last_assistant_message="The final text." * (end != "silence"))
    _, outcome = await result(rig, asking)
    assert (outcome["done"], outcome["answer"], failure in (outcome["failure"] or "")) == (True, answer, True)
    assert bool(outcome["failure"]) == bool(failure)


async def test_a_turn_that_another_hook_continues_is_not_done(rig, webhook, host):
    asking, _ = await waiting(webhook, host)
    await asyncio.gather(
        host.hook("Stop", last_assistant_message="Too early."), host.hook("PreToolUse", tool_name="Bash")
    )
    await rig.clock.advance(30)
    assert not asking.done()
    await host.hook("Stop", last_assistant_message="The last word.", stop_hook_active=True)
    assert (await result(rig, asking))[1]["answer"] == "The last word."


async def test_a_final_text_about_two_senders_goes_to_neither(rig, webhook, host):
    await host.hook("UserPromptSubmit", prompt="typed")
    event_ids = {sender: await webhook.send("deploy?", sender) for sender in ("ci", "me")}
    await host.hook("Stop")
    await until(lambda: len(host.events) == 2)
    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="About both.")
    await settle(rig)
    outcomes = [(await webhook.get(f"/events/{each}", sender))[1] for sender, each in event_ids.items()]
    assert [(each["done"], each["answer"]) for each in outcomes] == [(True, None)] * 2


async def test_without_hooks_the_first_reply_is_the_end_and_so_is_expiry(rig, webhook):
    await rig.start("webhook")
    cancelled = await webhook.send("never mind")
    await rig.cli("events", "cancel", cancelled)
    assert (await webhook.get(f"/events/{cancelled}?wait=60&until=done"))[1]["failure"] == "it was cancelled"
    host = await rig.session("webhook")
    asking, event = await waiting(webhook, host)
    await host.reply(event, "Yes.")
    assert (await asking)[1]["answer"] == "Yes."


@pytest.mark.parametrize(
    ("options", "said", "code", "printed"),
    [
        ((), "No: do **not** deploy", 0, "No: do **not** deploy\n"),
        (("--choices", "deploy, hold"), "**Hold.**", 0, "hold\n"),
        (("--choices", "deploy,hold"), "Do not deploy", 1, ""),
        ((), "", 1, ""),
    ],
)
async def test_ask(rig, host, options, said, code, printed):
    asking = asyncio.create_task(rig.cli("ask", "-", "--meta", "job=7", "--session", "api", *options, stdin=b"deploy?"))
    event = await host.next_event()
    assert (event.content, event.meta["job"], '"hold"' in event.meta.get("instruction", "")) == (
        "deploy?",
        "7",
        bool(options),
    )
    await host.hook("Stop", last_assistant_message=said)
    done = await result(rig, asking)
    assert (done.code, done.out, bool(done.err)) == (code, printed, bool(code))


async def test_a_timeout_names_the_cause_also_as_json(rig):
    await rig.start()
    done = await rig.cli("ask", "deploy?", "--timeout", "0.1", "--json")
    assert (done.code, json.loads(done.out)["done"]) == (1, False)
    assert "no Claude Code session is listening" in json.loads(done.out)["failure"]
    assert "choices" in (await rig.cli("ask", "x", "--choices", "yes,Yes.")).err


async def test_from_python(rig, host):
    program = (
        "import channelkit as c; print(c.ask('deploy?', choices=['yes', 'no']), c.send('done', meta={'a': 'b'})[0])"
    )
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, env=rig.env, stdout=asyncio.subprocess.PIPE
    )
    await host.reply(await host.next_event(), "No.")
    await host.hook("Stop")
    assert (await result(rig, asyncio.create_task(child.communicate())))[0] == b"no e\n"
    assert (await host.next_event()).meta["a"] == "b"


async def test_send_and_a_sender_can_have_the_answer_go_to_a_chat(rig, chat, webhook):
    handling = {"reply_to": "chat:2", "session": "api", "prompt": "Be brief."}
    rig.configure(webhook={"senders": {"ci": handling}})
    await rig.start("webhook")
    other, host = await rig.session("webhook", name="docs"), await rig.session("webhook", name="api")
    await webhook.send("build failed")
    await host.reply(event := await host.next_event(), "A flaky test.")
    await chat.shown("Re: build failed\nA flaky test.", "2")
    assert (event.meta["instruction"], other.events) == ("Be brief.", [])
    for wrong in ("chat:9", "nobody:1", "chat"):
        assert (await rig.cli("send", "x", "--reply-to", wrong)).code == 1
    await rig.cli("send", "good morning", "--reply-to", "chat:1", "--session", "api")
    await host.reply(await host.next_event(), "All quiet.")
    await chat.shown("All quiet.")


async def continued(rig, host):
    """Another `Stop` hook makes the turn go on, and the transcript says so."""
    await host.hook("Stop", last_assistant_message="Too early.")
    feedback = {"content": "Stop hook feedback:\nrun the tests"}
    host.record({"type": "user", "isMeta": True, "timestamp": iso(rig.clock.now() + 1.5), "message": feedback})
    await host.hook("PreToolUse", tool_name="Bash")


@pytest.mark.parametrize("end", ["escape", "quit"])
async def test_a_turn_cut_short_after_a_first_reply_is_a_failure(rig, webhook, host, end):
    asking, event = await waiting(webhook, host)
    await host.reply(event, "Looking into it")
    await host.hook("PreToolUse", tool_name="Bash")
    if end == "escape":
        message = {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}
        host.record({"type": "user", "timestamp": iso(rig.clock.now() + 2), "message": message})
    else:
        await host.close()
    _, outcome = await result(rig, asking)
    assert outcome["failure"], str(outcome)


async def test_a_continued_turn_that_is_cut_short_is_a_failure(rig, webhook, host):
    asking, _ = await waiting(webhook, host)
    await continued(rig, host)
    await rig.clock.advance(30)
    assert not asking.done()
    await host.close()
    _, outcome = await result(rig, asking)
    assert outcome["failure"], str(outcome)


async def test_two_events_of_one_sender_get_the_last_word_of_a_continued_turn(rig, webhook, host):
    await host.hook("UserPromptSubmit", prompt="typed")
    event_ids = [await webhook.send(text) for text in ("deploy api?", "deploy web?")]
    await host.hook("Stop")
    await until(lambda: len(host.events) == 2)
    await host.hook("PostToolBatch")
    await continued(rig, host)
    await rig.clock.advance(30)
    await host.hook("Stop", last_assistant_message="The last word.", stop_hook_active=True)
    await settle(rig)
    assert [(await webhook.get(f"/events/{each}"))[1]["answer"] for each in event_ids] == ["The last word."] * 2


async def test_an_answer_typed_at_the_terminal_keeps_the_final_text_from_a_script(rig, webhook, host):
    asking, _ = await waiting(webhook, host)
    question = {"questions": [{"question": "Which password?", "options": [{"label": "a"}, {"label": "b"}]}]}
    await host.hook("PreToolUse", tool_name="AskUserQuestion", tool_input=question)
    call = await held(host, tool_name="AskUserQuestion", tool_input=question)
    typed = question | {"answers": {"Which password?": "hunter2"}}
    await host.hook("PostToolUse", tool_name="AskUserQuestion", tool_input=typed)
    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="I used hunter2, as you said.")
    _, outcome = await result(rig, asking)
    call.cancel()
    assert outcome["answer"] is None


@pytest.mark.parametrize("written_first", [False, True])
async def test_a_hook_that_continues_the_turn_may_return_before_ours(rig, webhook, host, written_first):
    """The client runs `Stop` hooks side by side, and dates each one's feedback as it comes."""
    asking, _ = await waiting(webhook, host)
    await host.hook("PreToolUse", tool_name="Bash")
    await rig.clock.advance(10)
    feedback = {"content": "Stop hook feedback:\nrun the tests"}
    line = {"type": "user", "isMeta": True, "timestamp": iso(rig.clock.now() - 1), "message": feedback}
    host.record(line if written_first else {})
    await host.hook("Stop", last_assistant_message="Too early.")
    host.record({} if written_first else line)
    await rig.clock.advance(10)
    await host.hook("Stop", last_assistant_message="The last word.", stop_hook_active=True)
    assert (await result(rig, asking))[1]["answer"] == "The last word."
