"""A timeline has what Claude did for an event and who allowed it, and nothing that began at the terminal."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from channelkit import Message
from channelkit.claude import step_recorder
from channelkit.store.schema import FILE_NAME
from channelkit.testing import until
from tests.support.steps import decision, open_dialog, typed_turn


@pytest.fixture
async def host(rig, chat):
    return await rig.session("chat", name="api", hooks=True)


async def alert(chat, text="DatabaseDown", **fields):
    return (await chat.core.receive(Message(text, "1", **fields))).event_id


async def begin(chat, host, **fields):
    event_id = await alert(chat, **fields)
    await host.next_event()
    return event_id


async def call(host, tool_input, tool="Bash", result="PostToolUse", **fields):
    tool_input = {"command": tool_input} if isinstance(tool_input, str) else tool_input
    for event in filter(None, ("PreToolUse", result)):
        await host.hook(event, tool_name=tool, tool_input=tool_input, **fields)


def entries(chat, subject_id, *kinds):
    return [each for each in chat.core.timeline(subject_id)["entries"] if not kinds or each["kind"] in kinds]


def kinds_in(chat, subject_id):
    return [each["kind"] for each in entries(chat, subject_id)]


def calls(chat, subject_id):
    return [(each["text"], each["result"]) for each in entries(chat, subject_id, "call")]


def stored_steps(rig):
    with closing(sqlite3.connect(f"file:{rig.home / FILE_NAME}?mode=ro", uri=True)) as database:
        return str(database.execute("SELECT * FROM steps").fetchall())


async def test_an_incident_from_its_first_alert_to_its_recovery(rig, chat, host):
    event_id = await begin(chat, host, cause="db", meta={"severity": "critical"})
    await call(host, "systemctl status db", result="PostToolUseFailure")
    await call(host, {"file_path": "db.conf", "old_string": "max = 1", "new_string": "max = 9"}, "Edit")
    for command, answer in (("rm -r /var/db", "no {} that is the data"), ("systemctl restart db", "yes {}")):
        await call(host, command, result=None)
        hook, request_id = await open_dialog(host, command)
        await until(chat.open_cards)
        await chat.say(answer.format(request_id))
        if (await decision(hook))["behavior"] == "allow":
            await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": command})
        await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="It had too few connections.")
    await rig.skip_until(lambda: chat.core.event(event_id).done)
    for command in ("/mute 2h", "/unmute", "/ack"):
        await chat.say(command)
    await alert(chat, "Recovered", cause="db", meta={"status": "resolved"})

    assert kinds_in(chat, "i1") == [
        *("alert", "call", "call", "call", "prompt", "call", "prompt", "answer"),
        *("muted", "unmuted", "acknowledged", "alert", "resolved"),
    ]
    assert calls(chat, "i1") == [
        ("systemctl status db", "failed"),
        ("db.conf", "ran"),
        ("rm -r /var/db", "not_run"),
        ("systemctl restart db", "ran"),
    ]
    assert entries(chat, "i1", "call")[1]["diff"] == "-max = 1\n+max = 9"
    decided = [(each["verdict"], each["who"], each["reason"]) for each in entries(chat, "i1", "prompt")]
    assert decided == [("deny", "chat:1", "that is the data"), ("allow", "chat:1", "")]
    assert entries(chat, "i1", "answer")[0]["text"] == "It had too few connections."
    assert calls(chat, event_id) == calls(chat, "i1")
    before = chat.core.timeline("i1")["entries"]
    await rig.stop()
    await rig.start("chat")
    assert [each | {"ts": 0} for each in entries(chat, "i1")] == [each | {"ts": 0} for each in before]


async def test_a_turn_typed_at_the_terminal_is_not_even_stored(rig, chat, host):
    event_id = await begin(chat, host)
    await call(host, "df")
    await host.hook("Stop", last_assistant_message="Fine.")
    await typed_turn(host)
    await call(host, "cat diary.txt")
    hook, _ = await open_dialog(host, "rm diary.txt")
    await until(chat.open_cards)
    assert "diary" not in stored_steps(rig) and "prompt" not in kinds_in(chat, event_id)
    hook.cancel()


async def test_what_follows_typing_in_the_middle_of_a_turn_is_private(rig, chat, host):
    event_id = await begin(chat, host)
    await call(host, "df")
    await call(host, "du", result=None)
    await host.hook("UserPromptSubmit", prompt="and read my diary")
    await host.hook("PostToolBatch")
    await call(host, "cat diary.txt")
    await call(host, "wc diary.txt")
    await host.hook("Stop", last_assistant_message="Your diary says…")
    await rig.skip_until(lambda: chat.core.event(event_id).done)
    assert kinds_in(chat, event_id) == ["alert", "call", "call", "private", "no_answer"]
    assert "diary" not in stored_steps(rig) + json.dumps(chat.core.timeline(event_id))


async def test_a_subagent_that_a_private_turn_left_running_is_private_in_a_later_turn(rig, chat, host):
    await typed_turn(host)
    await host.hook("Stop", last_assistant_message="Started.", background_tasks=[{"id": "a1", "type": "subagent"}])
    event_id = await begin(chat, host)
    await call(host, "df", result=None)
    await call(host, "cat diary.txt", agent_id="a1")
    hook, _ = await open_dialog(host, "rm diary.txt", agent_id="a1")
    await until(chat.open_cards)
    await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": "cat diary.txt"})
    assert kinds_in(chat, event_id) == ["alert", "call", "left_out"] and "diary" not in stored_steps(rig)
    hook.cancel()


async def test_a_subagent_of_the_turn_itself_is_shown(chat, host):
    event_id = await begin(chat, host)
    await call(host, {"prompt": "look"}, "Agent", result=None)
    await call(host, "df", agent_id="a1")
    shown = [(each["tool"], each["of_subagent"], each["result"]) for each in entries(chat, event_id, "call")]
    assert shown == [("Agent", False, ""), ("Bash", True, "ran")]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (("u1", "u2"), [("uv pip install x", "ran"), ("rm -r /var/db", "not_run")]),
        (("", ""), [("pip install x", ""), ("rm -r /var/db", "")]),
    ],
)
async def test_a_command_that_a_hook_has_rewritten_is_shown_as_it_ran_if_that_is_known(chat, host, ids, expected):
    event_id = await begin(chat, host)
    for command, call_id in zip(("pip install x", "rm -r /var/db"), ids, strict=True):
        await call(host, command, result=None, tool_use_id=call_id)
    await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": "uv pip install x"}, tool_use_id=ids[0])
    await host.hook("PostToolBatch")
    assert calls(chat, event_id) == expected


@pytest.mark.parametrize("ids", [("u1", "u2"), ("", "")])
async def test_a_call_that_is_denied_and_then_allowed_is_shown_in_that_order(chat, host, ids):
    event_id = await begin(chat, host)
    await call(host, "make deploy", result=None, tool_use_id=ids[0])
    await call(host, "make deploy", tool_use_id=ids[1])
    await host.hook("PostToolBatch")
    assert [result for _, result in calls(chat, event_id)] == ["not_run", "ran"]


async def test_only_our_own_reply_tool_is_left_out(chat, host):
    event_id = await begin(chat, host)
    for tool in ("mcp__hub__reply", "mcp__gmail__reply"):
        await call(host, {}, tool, reply_tool="mcp__hub__reply")
    assert [each["tool"] for each in entries(chat, event_id, "call")] == ["mcp__gmail__reply"]


async def test_secrets_are_masked_before_they_are_stored_and_a_secret_file_has_no_diff(rig, chat, host):
    event_id = await begin(chat, host)
    await call(host, "psql postgres://app:hunter2secret@db/shop \u202e")
    await call(host, {"file_path": "/app/.env", "old_string": "A=plainword", "new_string": "A=otherword"}, "Edit")
    (rig.project / "db.yaml").write_text("kind: Secret\ndata:\n  db: plainword\n")
    edit = {"file_path": str(rig.project / "db.yaml"), "old_string": "db: plainword", "new_string": "db: otherword"}
    await call(host, edit, "Edit")
    assert calls(chat, event_id)[0][0] == "psql postgres://app:[REDACTED]@db/shop <U+202E>"
    assert not any(word in stored_steps(rig) for word in ("hunter2", "plainword", "otherword"))


async def test_a_turn_with_two_incidents_says_that_it_was_shared(rig, chat, host):
    await begin(chat, host, cause="db")
    await call(host, "df")
    await alert(chat, "CacheDown", cause="cache")
    await alert(chat, "QueueDown", cause="queue")
    await host.hook("Stop", last_assistant_message="Fine.")
    await rig.skip_until(lambda: len(host.events) == 3)
    await host.hook("PreToolUse", tool_name="Read", tool_input={"file_path": "a"})
    await host.hook("PostToolBatch")
    await call(host, "redis-cli ping")
    assert (calls(chat, "i1"), entries(chat, "i1", "shared")) == ([("df", "ran")], [])
    for incident_id in ("i2", "i3"):
        assert ("redis-cli ping", "ran") in calls(chat, incident_id) and entries(chat, incident_id, "shared")


async def test_an_alert_in_an_overview_has_the_calls_of_that_turn(rig, chat):
    await rig.start("chat")
    event_ids = await asyncio.gather(
        *(alert(chat, f"Disk {number} is full {'x' * 2000}", digest_key="d") for number in range(40))
    )
    host = await rig.session("chat", hooks=True)

    async def has_the_overview():
        if not any("digest" in each.meta for each in host.events):
            await host.hook("Stop", last_assistant_message="Noted.")
        return any("digest" in each.meta for each in host.events)

    await rig.skip_until(has_the_overview, step_s=5)
    await host.hook("PostToolBatch")
    await call(host, "df")
    assert kinds_in(chat, event_ids[-1]) == ["alert", "shared", "call"]


async def test_a_long_turn_and_a_flood_of_alerts_are_bounded(rig, chat, host, monkeypatch):
    monkeypatch.setattr(step_recorder, "MOST_CALLS_IN_A_TURN", 2)
    await begin(chat, host, cause="db")
    for number in range(5):
        await call(host, f"echo {number}")
    await asyncio.gather(*(alert(chat, cause="db", id=str(number)) for number in range(300)))
    assert kinds_in(chat, "i1") == ["alert", "call", "call", "too_many", "alert"]
    assert chat.core.timeline("i1")["is_cut"]


async def test_a_session_with_no_hooks_says_so_and_an_unknown_id_has_no_timeline(rig, chat):
    host = await rig.session("chat")
    event_id = await alert(chat)
    await host.reply(await host.next_event(), "Done.")
    assert chat.core.timeline(event_id)["lacks_hooks"] and kinds_in(chat, event_id) == ["alert", "answer"]
    assert [chat.core.timeline(each) for each in ("i9", "t9", "e1", "", "' OR 1")] == [None] * 5


async def test_steps_are_deleted_with_their_events(rig, chat, host):
    await begin(chat, host)
    await call(host, "df")
    await host.hook("Stop", last_assistant_message="Fine.")
    assert "df" in stored_steps(rig)
    await rig.skip_until(lambda: stored_steps(rig) == "[]", step_s=10 * 86400)


@pytest.mark.parametrize(
    ("results", "expected"),
    [((None, None), "nothing ran; denied: Bash ×2"), (("PostToolUse", None), "Bash; denied: Bash")],
)
async def test_progress_does_not_count_a_denied_call_as_finished(rig, chat, host, results, expected):
    await chat.say("clean up")
    await host.next_event()
    for number, result in enumerate(results):
        await call(host, f"rm {number}", result=result)
    await rig.clock.advance(20)
    await until(lambda: any(text.startswith("Working") for text in chat.texts()))
    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="I was not allowed to.")
    await until(lambda: f"Finished: {expected}" in chat.texts())


async def test_the_prompt_of_a_subagent_whose_call_began_before_the_turn_is_left_out(rig, chat, host):
    await begin(chat, host)
    await call(host, "df")
    await host.hook("Stop", last_assistant_message="Fine.")
    await typed_turn(host)
    await host.hook("Stop", last_assistant_message="Started.", background_tasks=[{"id": "a1", "type": "subagent"}])
    await call(host, "rm diary.txt", result=None, agent_id="a1")
    event_id = await begin(chat, host, text="Second")
    await call(host, "df")
    hook, request_id = await open_dialog(host, "rm diary.txt", agent_id="a1")
    await until(chat.open_cards)
    await chat.say(f"no {request_id} keep my diary")
    await hook
    assert "diary" not in json.dumps(chat.core.timeline(event_id))
    assert "left_out" in kinds_in(chat, event_id)


@pytest.mark.parametrize(("name", "lines_before"), [("db.yaml.j2", 0), ("db.bak", 0), ("all.yaml", 100_000)])
async def test_an_edit_of_a_kubernetes_secret_has_no_diff_in_any_file(rig, chat, host, name, lines_before):
    await begin(chat, host)
    file = rig.project / name
    file.write_text("# x\n" * lines_before + "kind: Secret\ndata:\n  db: plainword\n")
    await call(host, {"file_path": str(file), "old_string": "db: plainword", "new_string": "db: otherword"}, "Edit")
    assert name in stored_steps(rig)
    assert "otherword" not in stored_steps(rig)
