"""What a person sends reaches Claude with its meaning and its files."""

from pathlib import Path

import pytest

from channelkit import Attachment, Author
from tests.support.steps import decision, held, open_dialog

PHOTO = Attachment(file_id="f1", kind="photo")


@pytest.mark.parametrize(
    ("text", "files"),
    [("/login returns a 500", ()), ("/status is slow", ()), ("/use the other one", ()), ("/login", (PHOTO,))],
)
async def test_only_its_exact_form_is_a_command(rig, chat, text, files):
    host, chat.downloads["f1"] = await rig.session("chat"), b"photo"
    await chat.say(text, attachments=files)
    assert ((await host.next_event()).content, chat.sent) == (text, [])


async def test_a_reason_and_an_answer_may_start_with_a_slash(chat, hooked):
    call, request_id = await open_dialog(hooked, "make deploy")
    await chat.say("/login returns a 500", reply_to=(await chat.shown(request_id))[0])
    await chat.tap((await chat.shown("the prompt is still open"))[1].buttons[0])
    assert (await decision(call))["message"] == "/login returns a 500"
    question = {"question": "Which route?", "options": [{"label": "A"}, {"label": "B"}]}
    call = await held(hooked, tool_name="AskUserQuestion", tool_input={"questions": [question]})
    await chat.say("/login", reply_to=(await chat.shown("Which route?"))[0])
    assert (await decision(call))["updatedInput"]["answers"] == {"Which route?": "/login"}


async def test_stop_always_stops_and_what_follows_it_is_kept(chat, hooked):
    await chat.say("/stop and use staging")
    assert (await hooked.hook("PreToolUse", tool_name="Bash"))["continue"] is False
    await hooked.hook("Stop")
    assert (await hooked.next_event()).content == "/stop and use staging"


@pytest.mark.parametrize(("author", "arrives"), [(Author("2"), True), (Author("9"), False), (Author(own=True), False)])
async def test_a_quoted_file_arrives_if_the_gate_admits_its_author(rig, chat, author, arrives):
    host, chat.downloads["f1"] = await rig.session("chat"), b"photo"
    await chat.say("why is this red?", reply_to="5", reply_to_author=author, reply_to_attachments=(PHOTO,))
    meta = (await host.next_event()).meta
    assert ("image_path" in meta, meta.get("reply_to_files") == "1") == (arrives, arrives)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("Προϋπολογισμός.pdf", "Προϋπολογισμός.pdf"),
        ("बजट योजना.txt", "बजट_योजना.txt"),
        ("../a\u202e$(x)\ud800.sh", "file.._a_x_.sh"),
        ("漢" * 300 + ".pdf", "漢" * 65 + ".pdf"),
    ],
    ids=["greek", "marks", "unsafe", "long"],
)
async def test_a_file_keeps_its_name(chat, name, kept):
    (path := Path(chat.core.attachment_path(name))).write_text("")
    assert path.name.partition("-")[2] == kept
