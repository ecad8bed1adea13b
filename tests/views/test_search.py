"""Every search finds words in any order and case, wherever a person would expect them to be."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Message, Search
from tests.support.steps import decision, open_dialog

FOUND = [
    "failure main",
    "MAIN  failure",
    "äpfel",
    "a\u0308pfel",
    "strasse",
    "main ",
    " flaky test",
    '"on main"',
    "zürich",
]


@pytest.mark.parametrize("text", [*FOUND, "ID"])
async def test_an_event_is_found_by_a_bridge_and_at_the_command_line(rig, chat, text):
    host = await rig.session("chat")
    alert = Message(f"Run on main: failure\n{'x' * 9000}\nÄpfel, Straße", "1", meta={"region": "Zürich"})
    event_id = (await chat.core.receive(alert)).event_id
    await host.reply(await host.next_event(), "A **test** is flaky.")
    await chat.core.receive(Message("Run on release: success", "1"))
    text = event_id if text == "ID" else text
    assert [each.event_id for each in await chat.core.search(text)] == [event_id]
    if text in ("äpfel", event_id):
        listed = json.loads((await rig.cli("events", "list", "--json", "--search", text)).out)
        assert [each["event_id"] for each in listed] == [event_id]


@pytest.mark.parametrize("text", ["failure release", '"main on"', "%", "_", "region", "e6"])
async def test_every_word_must_be_there_and_none_is_a_pattern(rig, chat, text):
    await rig.start("chat")
    await chat.core.receive(Message("Run on main: failure", "1", meta={"region": "eu"}))
    assert await chat.core.search(text) == []


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text(st.characters(categories=["Lu", "Ll", "Nd"]), min_size=1), min_size=1), st.randoms())
def test_a_text_is_found_by_any_of_its_words_in_any_order(words, random):
    some = random.sample(words, random.randint(1, len(words)))
    assert Search(f" {'  '.join(some)}\t").matches("unrelated", " ".join(words))
    assert not Search(f"{' '.join(some)} ☃").matches(" ".join(words))


async def test_the_record_has_a_denials_reason_and_filters_by_person_and_date(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("go")
    await host.next_event()
    times = []
    for command, name, answer in (
        ("make Äpfel", "Ana", "no {} use postgres://app:hunter2secret@staging"),
        ("make deploy", "Bo", "yes {}"),
    ):
        times.append(chat.core.now())
        hook, request_id = await open_dialog(host, command)
        await chat.card(request_id)
        await chat.say(answer.format(request_id), sender_name=name)
        await decision(hook)

    async def commands(text="", **filters):
        return [each["input"]["command"] for each in await chat.core.audit(text, **filters)]

    assert [each["reason"] for each in await chat.core.audit()] == [None, "use postgres://app:[REDACTED]@staging"]
    assert await commands("staging äpfel ") == await commands(person="ana") == ["make Äpfel"]
    assert await commands(until=times[1]) == ["make Äpfel"]
    assert await commands(since=times[1]) == await commands(person="chat:1 bo") == ["make deploy"]
    assert "saying use postgres://app:[REDACTED]@staging" in (await rig.cli("audit")).out


@pytest.mark.parametrize(
    ("title", "is_a_failure"),
    [
        ("backup: exit code 2", True),
        ("backup exited with status 137", True),
        ("backup: exit_code=-1", True),
        ("backup: exit code 0", False),
        ("backup: exit code 0 after 12 s", False),
    ],
)
async def test_a_bad_exit_code_is_a_failure(rig, chat, title, is_a_failure):
    await rig.start("chat")
    receipt = await chat.core.receive(Message(title, "1"))
    assert chat.core.event(receipt.event_id).reports_a_failure == is_a_failure
