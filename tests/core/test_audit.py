"""`channelkit audit`."""

import json

from tests.compatibility import version_1
from tests.support.steps import open_dialog, settle, suggesting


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
