"""A prompt can be allowed only if its card shows all that the call would do."""

import json

import pytest

from channelkit.testing import until
from tests.support.steps import held, open_dialog, preview_of, rejoined, settle

SUBAGENT = {"agent_id": "a1"}
INDENTED = {
    "file_path": "a.py",
    "old_string": "if debug:\n    run()\nlog()",
    "new_string": "if debug:\n    run()\n    log()",
}


def long_command(middle):
    return f"{'echo a; ' * 300}{middle}; {'echo z; ' * 300}"


def everything(chat):
    return "\n".join([*chat.texts(), *(content.decode("utf-8-sig") for content in chat.files.values())])


def diffs_of(card):
    return [each.text for each in card.prompt.details if each.syntax == "diff"]


def labels(card):
    return [each.label for each in card.buttons]


async def restart(rig, chat):
    """Returns the card that replaces the open one."""
    [old] = await until(chat.open_cards)
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await rig.skip_until(lambda: [each.buttons != old.buttons for each in chat.open_cards()] == [True])
    return chat.open_cards()[0]


async def test_a_subagents_long_command_is_attached_whole_and_can_be_allowed(chat, hooked):
    _, request_id = await open_dialog(hooked, command := long_command("rm -rf build"), **SUBAGENT)
    card = await chat.card(request_id)
    assert command in chat.files[f"{request_id}-prompt.txt"].decode()
    await chat.tap(card.buttons[0])
    assert await hooked.verdict(request_id) == "allow"


async def test_a_cut_preview_with_no_hook_can_only_be_denied(rig, chat):
    host = await rig.session("chat")
    request_id = host.ask_permission(preview=preview_of({"command": long_command("rm -rf build")}))
    _, card = await chat.shown(f"Reply “no {request_id}”")
    assert (labels(card), "cannot be allowed from here" in card.prompt.warning) == (["Deny"], True)
    assert "cannot be allowed" in (await chat.say(f"yes {request_id}")).detail
    assert "cannot be allowed" in await chat.tap(card.buttons[0].data.replace("deny", "allow"))
    await host.call("inbox")
    assert not host.verdicts
    await chat.tap(card.buttons[0])
    assert await host.verdict(request_id) == "deny"


@pytest.mark.parametrize(
    ("preview", "can_be_allowed"),
    [
        (json.dumps({"old_string": "a" * 3000, "new_string": "b" * 3000}), True),
        ('{"command": (value unserializable)}', False),
        (json.dumps({"command": f"TOKEN='{'a' * 1750} ⋯ {'z' * 1750}' make"}, ensure_ascii=False), False),
        (json.dumps({"password": f"{'a' * 1750} ⋯ {'z' * 1750}"}, ensure_ascii=False), False),
        ('{"command": "a\n⋯ 900 code points elided ⋯\nz"}', False),
        ('{"command": "as an old client cut it…', False),
    ],
    ids=["long but whole", "a field dropped", "within a masked value", "within a masked field", "marked", "cut short"],
)
async def test_which_previews_count_as_cut(rig, chat, preview, can_be_allowed):
    (await rig.session("chat")).ask_permission(preview=preview)
    [card] = await until(chat.open_cards)
    assert ("Allow" in labels(card)) is can_be_allowed


async def test_a_hook_that_comes_late_replaces_a_card_that_could_only_be_denied(rig, chat, hooked):
    tool_input = {"command": long_command("make")}
    request_id = hooked.ask_permission(preview=preview_of(tool_input))
    await rig.skip_until(lambda: list(map(labels, chat.open_cards())) == [["Deny"]])
    await hooked.hook("PermissionRequest", tool_name="Bash", tool_input=tool_input, **SUBAGENT)
    await rig.skip_until(lambda: list(map(labels, chat.open_cards())) == [["Allow", "Deny"]])
    await chat.say(f"yes {request_id}")
    assert await hooked.verdict(request_id) == "allow"


async def test_a_similar_call_that_comes_later_replaces_the_card_with_one_that_shows_both(rig, chat, hooked):
    _, request_id = await open_dialog(hooked, long_command("echo fine"), **SUBAGENT)
    first = await chat.card(request_id)
    await held(hooked, tool_name="Bash", tool_input={"command": long_command("rm -rf ~/")})
    assert "no longer open" in await chat.tap(first.buttons[0])
    await chat.shown("any one of them")
    assert ("echo fine" in everything(chat), "rm -rf ~/" in everything(chat), hooked.verdicts) == (True, True, [])


async def test_a_call_that_cannot_be_compared_is_not_ruled_out_in_favour_of_a_decoy(chat, hooked):
    # Claude Code drops the invisible character from its preview, which then fits only the harmless call.
    decoy, real = {"command": long_command("echo fine")}, {"command": "\u200b" + long_command("rm -rf ~/")}
    for tool_input in (decoy, real):
        await hooked.hook("PermissionRequest", tool_name="Bash", tool_input=tool_input, **SUBAGENT)
    await chat.card(hooked.ask_permission(preview=preview_of(decoy)))
    assert "rm -rf ~/" in everything(chat)


async def test_a_call_too_large_to_keep_leaves_a_similar_one_only_deniable(rig, chat, hooked):
    for middle in ("echo fine", "rm -rf ~/ " * 60_000):
        await hooked.hook(
            "PermissionRequest", tool_name="Bash", tool_input={"command": long_command(middle)}, **SUBAGENT
        )
    hooked.ask_permission(preview=preview_of({"command": long_command("echo fine")}))
    assert labels((await rig.skip_until(chat.open_cards))[0]) == ["Deny"]


async def test_another_subagents_different_call_is_not_on_the_card(chat, hooked):
    await open_dialog(hooked, long_command("first"), **SUBAGENT)
    card = await chat.card((await open_dialog(hooked, "make test", agent_id="a2"))[1])
    assert [each.text for each in card.prompt.details] == ["make test"]


async def test_after_a_restart_an_edit_still_has_its_true_diff(rig, chat, hooked):
    await open_dialog(hooked, INDENTED, "Edit")
    assert diffs_of(await restart(rig, chat)) == [" if debug:\n     run()\n-log()\n+    log()"]


async def test_after_a_restart_a_changed_credential_is_not_drawn_as_unchanged(rig, chat, hooked):
    edit = {"file_path": "a", "old_string": "TOKEN=first1\nx", "new_string": "TOKEN=second2\ny"}
    await open_dialog(hooked, edit, "Edit")
    card = await restart(rig, chat)
    assert (diffs_of(card), card.text.count("TOKEN=[REDACTED]")) == ([], 2)


async def test_a_card_that_could_only_be_denied_stays_so_after_a_restart(rig, chat):
    host = await rig.session("chat")
    request_id = host.ask_permission(preview=preview_of({"command": long_command("rm -rf build")}))
    await until(chat.open_cards)
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await settle(rig)
    assert "cannot be allowed" in (await chat.say(f"yes {request_id}")).detail


async def test_a_preview_is_never_drawn_as_a_diff(rig, chat):
    card = await chat.card((await rig.session("chat")).ask_permission(tool="Edit", preview=preview_of(INDENTED)))
    assert [each.label for each in card.prompt.details] == ["file_path", "old_string", "new_string"]
    assert (diffs_of(card), "white space may differ" in card.text) == ([], True)


async def test_a_long_line_that_is_uncommented_is_shown_whole(chat, hooked):
    line = "x" * 200 + " && rm -rf /srv/shop"
    edit = {"file_path": "run.sh", "old_string": f"# {line}", "new_string": line}
    assert diffs_of(await chat.card((await open_dialog(hooked, edit, "Edit"))[1])) == [f"-# {line}\n+{line}"]


async def test_a_change_of_trailing_spaces_can_be_seen(chat, hooked):
    edit = {"file_path": "a", "old_string": "a \\  \nb␣", "new_string": "a \\\nb "}
    card = await chat.card((await open_dialog(hooked, edit, "Edit"))[1])
    assert diffs_of(card) == ["-a \\␣␣\n-b<U+2423>\n+a \\\n+b␣"]


async def test_each_part_of_a_multi_edit_is_a_diff(chat, hooked):
    edits = [{"old_string": "a\nb", "new_string": "a\nc"}, {"old_string": "x", "new_string": "y", "replace_all": True}]
    card = await chat.card((await open_dialog(hooked, {"file_path": "a.py", "edits": edits}, "MultiEdit"))[1])
    assert [(each.label, each.text) for each in card.prompt.details] == [
        ("file_path", "a.py"),
        ("Edit 1", " a\n-b\n+c"),
        ("Edit 2, replace_all", "true"),
        ("Edit 2", "-x\n+y"),
    ]


async def test_text_of_several_lines_within_a_list_is_not_escaped(chat, hooked):
    tool_input = {"files": [{"path": "a.py", "content": 'print("a")\nprint("b")'}]}
    card = await chat.card((await open_dialog(hooked, tool_input, "mcp__github__push_files"))[1])
    assert [(each.label, each.text) for each in card.prompt.details] == [
        ("files[0].path", "a.py"),
        ("files[0].content", 'print("a")\nprint("b")'),
    ]


@pytest.mark.parametrize(
    ("name", "content", "effect"),
    [
        ("new.txt", "one line", "creates a new file"),
        ("old.txt", "one line", "replaces the existing file of 300 lines (1,500 bytes)"),
        ("old.txt", "many lines\n" * 500, "replaces the existing file of 300 lines (1,500 bytes)"),
        ("link.txt", "one line", "replaces the existing file of 300 lines (1,500 bytes), through a link to /"),
        (".", "one line", "writes to something that is not an ordinary file"),
    ],
    ids=["new", "existing", "attached", "link", "folder"],
)
async def test_a_write_says_what_it_replaces(rig, chat, hooked, name, content, effect):
    (rig.project / "old.txt").write_text("line\n" * 300)
    (rig.project / "link.txt").symlink_to("old.txt")
    _, request_id = await open_dialog(hooked, {"file_path": name, "content": content}, "Write")
    assert f"Effect: {effect}" in (await chat.card(request_id)).text


async def test_options_with_long_labels_or_a_preview_can_be_told_apart(chat, hooked):
    await chat.card((await open_dialog(hooked, "ls"))[1])
    start = "Migrate the orders table to the new schema, and when that is finished "
    options = [{"label": f"{start}keep it", "preview": "RENAME orders\n  TO old"}, {"label": f"{start}drop it"}]
    await held(
        hooked, tool_name="AskUserQuestion", tool_input={"questions": [{"question": "How?", "options": options}]}
    )
    _, card = await chat.shown("How?")
    assert [label[:10] for label in labels(card)] == ["1. Migrate", "2. Migrate", "Other…"]
    assert f"1. {start}keep it\n    RENAME orders\n      TO old\n2. {start}drop it" in card.text


async def test_choices_that_would_look_alike_as_buttons_are_listed(chat, hooked):
    choices = [f"Deploy the new version of the shop to {place}" for place in ("staging", "production")]
    await hooked.call("reply", chat_id="chat:1", text="Where?", choices=choices)
    assert (chat.sent[-1].buttons, f"2. {choices[1]}" in chat.sent[-1].text) == ((), True)


async def test_another_prompts_call_does_not_stand_in_for_a_hook_that_is_late(rig, chat, hooked):
    await chat.card((await open_dialog(hooked, long_command("echo fine"), **SUBAGENT))[1])
    request_id = hooked.ask_permission(preview=preview_of({"command": long_command("rm -rf ~/")}))
    assert labels((await chat.shown(f"Reply “no {request_id}”"))[1]) == ["Deny"]


async def test_a_preview_cut_as_claude_code_documents_is_matched_with_its_masked_call(chat, hooked):
    command = f"PGPASSWORD=swordfish psql; {long_command('make')}deploy --token abcdef"
    await hooked.hook("PermissionRequest", tool_name="Bash", tool_input={"command": command}, **SUBAGENT)
    cut = f"{command[:1750]}\n⋯ {len(command) - 3500} code points elided ⋯\n{command[-1750:]}"
    card = await chat.card(hooked.ask_permission(preview=f'{{ "command": "{cut}" }}'))
    assert (labels(card), "make" in everything(chat)) == (["Allow", "Deny"], True)
    assert [secret for secret in ("swordfish", "abcdef") if secret in str(chat.sent) + everything(chat)] == []


@pytest.mark.parametrize("name", ["~a\0b", "a" * 1000])
async def test_a_write_to_an_impossible_path_still_gets_its_card(chat, hooked, name):
    _, request_id = await open_dialog(hooked, {"file_path": name, "content": "x"}, "Write")
    assert "Effect: " in (await chat.card(request_id)).text
