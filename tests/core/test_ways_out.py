"""No credential leaves the machine or enters the audit record, whichever way the text goes."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from channelkit import Attachment, Room
from channelkit.api import redaction
from channelkit.testing import until
from channelkit.workers.env_secrets import secrets_of
from tests.compatibility import version_8
from tests.support.credentials import GITHUB_TOKEN, generated_command, private_key
from tests.support.files import all_bytes
from tests.support.steps import decision, open_dialog, settle
from tests.support.workplace import KEY, Workplace

PASSWORD = "swordfish-Z81q"
PRIVATE_KEY = private_key(random.Random(1))
KEY_LINE = PRIVATE_KEY.splitlines()[2]
CALLS = {
    "a URL": ("Bash", {"command": f"psql postgres://app:{PASSWORD}@db/shop"}),
    "a variable": ("Bash", {"command": f"PGPASSWORD={PASSWORD} psql -h db shop"}),
    "an AWS key": ("Bash", {"command": f"AWS_SECRET_ACCESS_KEY={PASSWORD} aws s3 ls shop"}),
    "a header": ("Bash", {"command": f'curl -H "Authorization: Bearer {PASSWORD}" shop'}),
    "a private key": ("Write", {"file_path": "shop", "content": PRIVATE_KEY}),
    "a key across a cut": ("Write", {"file_path": "shop", "content": "x\n" * 2000 + PRIVATE_KEY + "\nx" * 780}),
    "an edit of a key": ("Edit", {"file_path": "shop", "old_string": "none", "new_string": PRIVATE_KEY}),
    "an MCP field": ("mcp__db__connect", {"host": "shop", "password": PASSWORD}),
}


def stored(rig):
    return all_bytes(rig.home, "channelkit.db*").decode(errors="replace")


@pytest.mark.parametrize("asker", [{}, {"agent_id": "a1"}], ids=["Claude", "a subagent"])
@pytest.mark.parametrize("call", CALLS)
async def test_a_credential_in_a_call_reaches_no_chat_record_or_disk(rig, chat, hooked, call, asker):
    tool, tool_input = CALLS[call]
    _, request_id = await open_dialog(hooked, tool_input, tool, **asker)
    assert "shop" in (await chat.card(request_id)).text
    await settle(rig)
    record = (await rig.cli("audit", "--json")).out
    assert json.loads(record)[0]["whole"]
    for place in (str(chat.sent) + str(chat.files), record, stored(rig)):
        assert (PASSWORD in place, KEY_LINE in place, "[REDACTED]" in place) == (False, False, True)


async def test_a_masked_call_is_still_matched_with_its_request_and_runs_unchanged(chat, hooked):
    chance = random.Random(2)
    for _ in range(20):
        command = generated_command(chance)
        call, request_id = await open_dialog(hooked, command.text)
        card = await chat.card(request_id)
        assert [each.text for each in card.prompt.details] == [command.shown]
        await chat.tap(card.buttons[0])
        assert await decision(call) == {"behavior": "allow"}
        await hooked.hook("PostToolUse", tool_name="Bash", tool_input={"command": command.text})


async def test_a_record_that_an_earlier_version_stored_is_masked_when_it_is_read(rig):
    version_8.write(rig.home / "channelkit.db")
    with closing(sqlite3.connect(rig.home / "channelkit.db")) as db, db:
        db.execute("UPDATE inputs SET input = ?", [json.dumps({"command": f"PGPASSWORD={PASSWORD} psql"})])
    assert json.loads((await rig.cli("audit", "--json")).out)[0]["input"] == {"command": "PGPASSWORD=[REDACTED] psql"}


async def test_a_final_answer_is_masked_for_a_sender_who_is_no_approver(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    await chat.say("what is in the file?", "2")
    await host.next_event()
    await host.hook("Stop", last_assistant_message=f"It has {GITHUB_TOKEN} and\n\n{PRIVATE_KEY}")
    _, answer = await chat.shown("It has [REDACTED] and", "2")
    assert KEY_LINE not in answer.text


@pytest.mark.parametrize("how", ["reply", "final text"])
async def test_a_script_gets_a_masked_answer(rig, webhook, how):
    await rig.start("webhook")
    host = await rig.session("webhook", hooks=True, transcript=False)
    event_id = await webhook.send("what is the password?")
    event = await host.next_event()
    if how == "reply":
        await host.reply(event, f"DB_PASSWORD={PASSWORD}")
    await host.hook("Stop", last_assistant_message=f"DB_PASSWORD={PASSWORD}")

    async def answer():
        return (await webhook.get(f"/events/{event_id}"))[1]["answer"]

    assert await rig.skip_until(answer) == "DB_PASSWORD=[REDACTED]"


async def test_replies_edits_choices_and_text_files_are_masked(rig, chat):
    host = await rig.session("chat")
    picture = b"\x89PNG\0 password=" + PASSWORD.encode()
    (rig.project / "run.log").write_bytes(b"caf\xe9\r\n" * 200_000 + f"password={PASSWORD}\r\n".encode())
    (rig.project / "shot.png").write_bytes(picture)
    chat.limits = type(chat.limits)(text=2000, file_bytes=2_000_000, buttons=5)
    said = f"PGPASSWORD={PASSWORD}"
    await host.call("reply", chat_id="chat:1", text=said, choices=[said], files=["run.log", "shot.png"])
    await host.call("edit_message", chat_id="chat:1", message_id="m0", text=f"Now {said}")
    await host.call("reply", chat_id="chat:1", text="long\n" * 10_000 + said)
    await settle(rig)
    assert (chat.sent[0].text, chat.sent[0].buttons[0].label) == ("Now PGPASSWORD=[REDACTED]", "PGPASSWORD=[REDACTED]")
    assert chat.files["run.log"] == b"caf\xe9\r\n" * 200_000 + b"password=[REDACTED]\r\n"
    assert chat.files["answer.md"].endswith(b"PGPASSWORD=[REDACTED]")
    assert chat.files["shot.png"] == picture


async def test_an_alerts_title_is_masked_in_its_notice_and_above_its_answer(rig, chat, webhook):
    rig.configure(webhook={"senders": {"ci": {"reply_to": "chat:1", "notify": "always"}}})
    await rig.start("webhook")
    host = await rig.session("webhook")
    await webhook.send(f"cannot reach postgres://app:{PASSWORD}@db")
    await rig.skip_until(lambda: chat.texts(kind="notice"))
    event = await host.next_event()
    await host.reply(event, "Fixed.")
    assert PASSWORD in event.content
    assert ["postgres://app:[REDACTED]@db" in text for text in chat.texts()] == [True, True]


async def test_ordinary_settings_in_an_env_file_are_shown_and_its_key_is_not(rig, chat, hooked, monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", [])
    place = Workplace(rig)
    place.write_env(AWS_PROFILE="production", AWS_REGION="us-east-1", INTERNAL_THING="opensesame")
    place.list()
    await rig.skip_until(lambda: rig.status()["projects"])
    command = "kubectl --context production delete ns shop # us-east-1"
    card = await chat.card((await open_dialog(hooked, f"{command} {KEY} opensesame"))[1])
    assert f"{command} [REDACTED] [REDACTED]" in card.text
    (rig.project / "notes.txt").write_text("production is down")
    await hooked.call("reply", chat_id="chat:1", text="production is down", files=["notes.txt"])
    assert ("production is down" in chat.texts(), chat.files) == (True, {"notes.txt": b"production is down"})


@pytest.mark.parametrize(
    ("line", "secrets"),
    [
        ("AWS_DEFAULT_REGION=eu-central-1", []),
        ("CLOUD_ML_REGION=europe-west1", []),
        ("VERTEX_REGION_CLAUDE_HAIKU=europe-west1", []),
        ("ANTHROPIC_VERTEX_PROJECT_ID=shop-production-421337", []),
        ("ANTHROPIC_FOUNDRY_RESOURCE=shop-production", []),
        ("ANTHROPIC_MODEL=us.anthropic.claude-sonnet-4-5-v1:0", []),
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL=claude-haiku-4-5@20251001", []),
        ("GOOGLE_APPLICATION_CREDENTIALS=/etc/shop/account.json", []),
        ("NODE_ENV=production", []),
        ("API_TIMEOUT_MS=60000000", []),
        ("NO_PROXY=localhost,shop.example.com", []),
        ("ANTHROPIC_BASE_URL=https://gateway.example.com/anthropic/v1", []),
        ("HTTPS_PROXY=http://ada:opensesame@proxy.example.com:3128", ["opensesame"]),
        ("HTTPS_PROXY=ada:opensesame@proxy.example.com", ["ada:opensesame@proxy.example.com"]),
        ("HOOK=https://example.com/in/q7Rk2Lm9Xw4TzB8nVc3H", ["q7Rk2Lm9Xw4TzB8nVc3H"]),
        ("PING=https://example.com/1b4e28ba-2fa1-11d2-883f-0016d3cca427", ["1b4e28ba-2fa1-11d2-883f-0016d3cca427"]),
        ("HOOK=https://example.com/catch/k3j9x2m8q7w5z1p4r6t0", ["k3j9x2m8q7w5z1p4r6t0"]),
        ("WEBHOOK_SECRET=https://example.com/opensesame", ["https://example.com/opensesame"]),
        ("DATABASE_URL=postgres://postgres@localhost/shop", []),
        ("KUBE_CONTEXT=production", []),
        ("PGHOST=db.example.com", []),
        ("AWS_ACCESS_KEY_ID=opensesame", ["opensesame"]),
        (
            "AWS_SECRET_ACCESS_KEY=/7Rk2Lm9Xw4Tz/B8nVc3Hd/Yp6Jf1Gs5Ua0Ei+Ko",
            ["/7Rk2Lm9Xw4Tz/B8nVc3Hd/Yp6Jf1Gs5Ua0Ei+Ko"],
        ),
        ("PROJECT_TOKEN=opensesame", ["opensesame"]),
        ("DOOR_CODE=12345678", ["12345678"]),
        ("ANTHROPIC_CUSTOM_HEADERS=X-Api-Key: abcd1234", ["X-Api-Key: abcd1234", "abcd1234"]),
    ],
)
def test_every_value_in_an_env_file_is_a_secret_but_for_ordinary_settings(line, secrets):
    assert {each for each in secrets_of(*line.split("=", 1)) if each} == set(secrets)


async def test_projects_spending_and_folders_are_named_only_in_private(rig, chat):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    place = Workplace(rig)
    rig.configure(hub={"projects": {"takeover": {"path": str(rig.home / "x"), "env_file": str(place.env_file)}}})
    await rig.session("chat", name="first")
    await rig.session("chat", name="layoffs")
    await rig.skip_until(lambda: rig.status()["projects"])
    for command in ("/status", "/sessions", "/use nobody", "/new"):
        await chat.say(command, room=Room("room"))
    await chat.say("/status")
    await until(lambda: len(chat.texts("room")) == 4 and len(chat.texts()) == 2)
    for private in ("takeover", "$", "layoffs", str(rig.project)):
        assert (private in str(chat.texts("room")), private in str(chat.texts())) == (False, True)


async def test_a_quote_with_no_author_is_withheld_with_its_files(rig, chat):
    host = await rig.session("chat")
    files = (Attachment(file_id="theirs", name="orders.txt"),)
    await chat.say("see this", reply_to="7", reply_to_text="a stranger's orders", reply_to_attachments=files)
    event = await host.next_event()
    assert event.meta["reply_to_withheld"] == "its sender is not known"
    assert "orders" not in str(event)
