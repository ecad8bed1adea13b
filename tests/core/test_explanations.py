"""What Claude is doing, why an event waits and which posts were refused: the same words everywhere."""

import json

import pytest

from channelkit import Message
from channelkit.testing import until
from tests.support.steps import open_dialog, settle, typed_turn

SECRET = "secret-of-the-route-0123456789"


async def status_for(rig, chat, sender="1"):
    await chat.say("/status", sender=sender)
    await settle(rig)
    return [text for text in chat.texts(sender) if "can chat" in text][-1]


async def everywhere(rig, chat):
    commands = [(await rig.cli(name)).out for name in ("status", "doctor")]
    return [*commands, await status_for(rig, chat), json.dumps(chat.core.status(), ensure_ascii=False)]


async def test_status_says_what_runs_or_is_waited_for_since_when_and_what_is_queued(rig, chat, hooked):
    await hooked.hook("PreToolUse", tool_name="Bash", tool_input={"command": "make deploy"})
    await chat.say("one more thing")
    await rig.clock.advance(125)
    said = await status_for(rig, chat)
    assert all(each in said for each in ("running Bash", "make deploy", "2 min", "1 waiting"))
    _, request_id = await open_dialog(hooked, "make deploy")
    await chat.card(request_id)
    await rig.clock.advance(185)
    said, to_others = await status_for(rig, chat), await status_for(rig, chat, "2")
    assert all(
        each in said for each in (f"waiting for an answer to the prompt {request_id} (Bash)", "3 min", "/pending")
    )
    assert "waiting for an approver" in to_others
    assert not any(each in to_others for each in (request_id, "Bash", "deploy"))
    assert request_id in (await rig.cli("status")).out
    await hooked.hook("Stop")
    await hooked.next_event()
    await hooked.hook("Stop")
    assert "idle" in await status_for(rig, chat)


async def test_status_keeps_a_typed_turns_command_private(rig, chat, hooked):
    await hooked.hook("Stop")
    await (await typed_turn(hooked)).hook("PreToolUse", tool_name="Bash", tool_input={"command": "cat diary"})
    said = await status_for(rig, chat)
    assert ("running Bash" in said, "diary" in said) == (True, False)


@pytest.mark.parametrize(
    ("serves", "session", "reason", "remedy"),
    [
        ("webhook", "", "no open session serves the chat bridge", "`channelkit start chat`"),
        ("chat", "ops", "the session “ops” is not listening", "`channelkit start --name ops`"),
        ("webhook", "api", "the session “api” does not serve the chat bridge", "`channelkit start chat --name api`"),
    ],
)
async def test_why_alerts_wait(rig, chat, webhook, serves, session, reason, remedy):
    await rig.session(serves, name="api")
    for _ in range(3):
        await chat.core.receive(Message("alert", "1", session=session))
    for said in await everywhere(rig, chat):
        assert (reason in said, remedy in said) == (True, True), said
    assert [each["count"] for each in rig.status()["waiting"]] == [3]


@pytest.mark.parametrize(("path", "remedy"), [("", "channelkit open"), ("ci", "setup webhook --route ci")])
async def test_refused_posts_are_counted_dated_and_kept(rig, chat, webhook, http, path, remedy):
    rig.configure(webhook={"routes": {"ci": {"provider": "alertmanager", "secret": SECRET}}})
    await rig.start("webhook")
    for _ in range(3):
        await http.post(f"{webhook.url}/{path}", data="x", headers={"Authorization": "Bearer an-old-token"})
    await rig.skip_until(lambda: any(remedy in each for each in chat.texts()), 10)
    await rig.stop()
    assert "(3 times" in (await rig.cli("status")).out
    await rig.start("chat")
    for said in await everywhere(rig, chat):
        assert (remedy in said, "an-old-token" in said) == (True, False), said
    [refusal] = rig.status()["refused"]
    assert (refusal["count"], refusal["last"][:2], remedy in await status_for(rig, chat, "2")) == (3, "20", False)
    await rig.clock.advance(2 * 86400)
    assert not rig.status()["refused"]


async def test_a_stranger_fills_neither_the_disk_nor_the_chat(rig, chat, webhook, http):
    await rig.start("webhook")
    for number in range(300):
        await http.post(
            f"{webhook.url}/{number}", data="x", headers={"Authorization": f"Bearer {number}" * (number % 2)}
        )
        if number % 30 == 0:
            await rig.clock.advance(2000)
    await settle(rig)
    assert [each["count"] for each in rig.status()["refused"]] == [150, 150]
    assert [str(chat.texts()).count(each) for each in ("wrong token", "no token")] == [1, 1]


async def test_status_says_when_the_hub_will_leave(rig, webhook):
    host = await rig.session("webhook")
    assert "10 min after the last session" in (await rig.cli("status")).out
    await host.close()
    assert (await until(lambda: rig.status()["hub"]["leaves_at"]))[:2] == "20"
    said = (await rig.cli("status")).out
    assert ("refused" in said, "channelkit service install" in said) == (True, True)


async def test_doctor_knows_a_sessions_environment(rig, chat):
    await rig.session("chat", name="api", env={"DISABLE_TELEMETRY": "1"})
    done = await rig.cli("doctor")
    assert (done.code, "DISABLE_TELEMETRY is set in the session api" in done.out) == (1, True)
