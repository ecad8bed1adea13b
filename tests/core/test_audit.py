"""`channelkit audit`."""

import json

from tests.compatibility import version_1
from tests.support.steps import decision, held, open_dialog, preview_of, settle, suggesting

TOKEN = "ghp_" + "a1B2" * 9


async def records(rig, *options):
    return json.loads((await rig.cli("audit", "--json", *options)).out)


async def test_each_prompt_is_recorded_with_its_input_actor_rule_and_event(rig, chat, hooked):
    written = {"file_path": "a", "content": "line\n" * 5000}
    _, first = await open_dialog(hooked, "git status", permission_suggestions=suggesting("git status *"))
    await chat.card(first)
    await chat.say(f"always {first}", sender_name="chat:2 \x1b[2J")
    await hooked.hook("PostToolUse", tool_name="Bash", tool_input={"command": "git status"})
    await chat.card((await open_dialog(hooked, written, "Write"))[1])
    await hooked.hook("PostToolUse", tool_name="Write", tool_input=written)
    await chat.card((await open_dialog(hooked, "ls"))[1])
    await rig.stop()

    found = await records(rig)
    assert [(each["input"], each["actor"], each["rule"]) for each in found] == [
        ({"command": "git status"}, "chat:1", "Bash(git status *)"),
        (written, "terminal", None),
        ({"command": "ls"}, None, None),
    ]
    assert {(each["session"], each["event_id"]) for each in found} == {("api", rig.events()[0].event_id)}
    assert (found[0]["request_id"], found[0]["tool_name"], found[2]["outcome"]) == (first, "Bash", "open")
    listed = (await rig.cli("audit")).out
    assert ("by chat:1" in listed, "\x1b" in listed, len(listed.splitlines())) == (True, False, 6)


async def test_since_and_an_empty_record(rig, chat):
    assert (await rig.cli("audit")).out == "There are no prompts.\n"
    await chat.card((await rig.session("chat")).ask_permission())
    [only] = await records(rig, "--since", "2020-01-01")
    assert (only["input"], only["whole"]) == ({"command": "ls"}, False)
    assert await records(rig, "--since", "2999-01-01T09:00Z") == []
    assert "2026-03-01" in (await rig.cli("audit", "--since", "last week")).err


async def test_the_record_outlives_the_events_and_ends_at_audit_days(rig, chat, hooked):
    rig.configure(hub={"keep_days": 1, "audit_days": 5})
    await chat.card((await open_dialog(hooked, "make deploy"))[1])
    await hooked.hook("Stop", last_assistant_message="Done.")
    await settle(rig)
    await rig.clock.advance(2 * 86400)
    await rig.skip_until(lambda: not rig.events(), step_s=1800)
    assert [(each["input"], each["whole"]) for each in await records(rig)] == [({"command": "make deploy"}, True)]
    await rig.clock.advance(4 * 86400)

    async def is_empty():
        await rig.clock.advance(3600)
        return not await records(rig)

    await rig.skip_until(is_empty)


async def test_what_version_1_stored_is_carried_over_with_or_without_a_hub(rig):
    version_1.write(rig.home / "channelkit.db")
    before = await records(rig)
    await rig.start()
    for [only] in (before, await records(rig)):
        assert (only["request_id"], only["session"], only["input"], only["actor"]) == ("abcde", "api", "ls", None)


async def test_a_questions_option_puts_no_secret_on_a_button_or_in_the_record(rig, chat, hooked):
    question = {"question": "Which token?", "options": [{"label": TOKEN}, {"label": "none"}]}
    call = await held(hooked, tool_name="AskUserQuestion", tool_input={"questions": [question]})
    _, card = await chat.shown("Which token?")
    await chat.tap(card.buttons[0])
    await decision(call)
    await settle(rig)
    places = {"button": card.buttons[0].label, "closed card": str(chat.texts()), "record": str(await records(rig))}
    assert [name for name, text in places.items() if TOKEN in text] == []


async def test_calls_that_differ_only_in_a_number_are_not_crossed(rig, chat, hooked):
    tool = "mcp__github__merge"
    await hooked.hook("PermissionRequest", tool_name=tool, tool_input={"number": 1}, agent_id="a1")
    second = hooked.ask_permission(tool=tool, preview=preview_of({"number": 2}))
    await held(hooked, tool_name=tool, tool_input={"number": 2})
    hooked.ask_permission(tool=tool, preview=preview_of({"number": 1}))
    await rig.skip_until(lambda: len(chat.open_cards()) == 2)
    shown = sorted(each.prompt.details[0].text for each in chat.open_cards())
    await chat.say(f"yes {second}")
    [allowed] = [each["input"] for each in await records(rig) if each["verdict"]]
    assert (shown, allowed) == (["1", "2"], {"number": 2})


async def test_the_record_keeps_a_granted_rule_and_its_giver_when_the_call_is_interrupted(rig, chat, hooked):
    call, request_id = await open_dialog(hooked, "npm test", permission_suggestions=suggesting("npm test *"))
    await chat.tap((await chat.card(request_id)).buttons[2])
    assert (await decision(call))["updatedPermissions"]
    await hooked.hook("PostToolBatch")
    [record] = await records(rig)
    assert (record["verdict"], record["actor"], record["rule"]) == ("allow", "chat:1", "Bash(npm test *)")
