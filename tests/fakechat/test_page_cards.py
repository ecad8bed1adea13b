"""Prompts and questions in a real browser."""

import asyncio

from channelkit.testing.waiting import until
from tests.fakechat.browser import button, expect, in_a_turn, say, sticks_out
from tests.support.steps import open_dialog


def held(host, tool, tool_input):
    async def decision():
        output = await host.hook("PermissionRequest", tool_name=tool, tool_input=tool_input)
        return output["hookSpecificOutput"]["decision"]

    return asyncio.create_task(decision())


async def test_a_long_command_is_whole_and_its_card_closes_when_answered_elsewhere(host, tabs):
    page = await tabs.open()
    preview = '{"command": "' + "a" * 9000 + "\u202e; echo TAIL"
    request_id = host.ask_permission(preview=preview)
    await expect(page.locator(".card pre")).to_have_text(preview.replace("\u202e", "<U+202E>"))
    await expect(page.locator(".card .warning")).to_contain_text("may not be all of it")
    await expect(page).to_have_title("(1) channelkit")
    assert not await sticks_out(page)
    await tabs.client.upload(text=f"no {request_id}")
    await expect(page.locator(".outcome")).to_have_text("deny sent by web")
    await expect(page.locator(".card button")).to_have_count(0)
    await expect(page).to_have_title("channelkit")


async def test_what_hooks_bring(rig, tabs):
    host, page = await in_a_turn(rig, tabs)
    await rig.clock.advance(20)  # Skipping until a slow browser shows it could skip past the end of the turn.
    await expect(page.locator(".progress .text")).to_have_text("Working: Read")
    await host.hook("PreToolUse", tool_name="Read")
    await rig.clock.advance(6)
    await expect(page.locator(".progress .text")).to_have_text("Working: Read ×2")

    options = [{"label": "Postgres", "description": "what we run"}, {"label": "SQLite"}]
    questions = [
        {"question": text, "options": options, "multiSelect": text == "Test?"} for text in ("Use?", "Test?", "Why?")
    ]
    answering = held(host, "AskUserQuestion", {"questions": questions})
    use, test, why = (page.locator(".card", has_text=each["question"]) for each in questions)
    await why.get_by_label("Your own answer").fill("it is small")
    await expect(use).to_contain_text("Postgres: what we run")
    await expect(button(page, "Other…")).to_have_count(0)
    await button(use, "SQLite").click()
    await expect(use.locator(".outcome")).to_be_visible()
    for label in ("Postgres", "SQLite"):
        await button(test, label).click()
        await expect(button(test, f"✓ {label}")).to_be_focused()
    await button(test, "Done").click()
    # A card that closes disables every button for a moment, which could swallow the next click.
    await expect(test.locator(".outcome")).to_be_visible()
    await button(why, "Answer").click()
    answers = (await answering)["updatedInput"]["answers"]
    assert answers == {"Use?": "SQLite", "Test?": "Postgres, SQLite", "Why?": "it is small"}

    denying = held(host, "Bash", {"command": "rm -rf build"})
    host.ask_permission("rm -rf build")
    await page.get_by_label("Reason for denying").fill("use make clean")
    await expect(button(page, "Deny")).to_be_enabled()
    await page.keyboard.press("Control+Enter")
    decision = await denying
    assert decision["behavior"] == "deny"
    assert "use make clean" in decision["message"]

    planning = held(host, "ExitPlanMode", {"plan": "1. Fix it"})
    await button(page, "Approve").click()
    assert (await planning)["behavior"] == "allow"

    await say(page, "/sessions")
    await button(page.locator(".notice"), "api").click()
    await expect(page.locator(".notice .press-note")).to_contain_text("This chat now talks to “api”")


async def test_no_verdict_is_queued_while_offline(rig, host, tabs):
    page = await tabs.open()
    host.ask_permission("make deploy")
    await expect(button(page, "Allow")).to_be_enabled()
    tabs.expected = ("ERR_", "WebSocket")
    await rig.stop()
    await expect(button(page, "Allow")).to_be_disabled()
    await button(page, "Allow").click(force=True)
    await rig.start("fakechat")
    await expect(button(page, "Allow")).to_be_enabled()
    await until(lambda: any(not each["detail"] for each in rig.status()["sessions"]))
    await button(page, "Deny").click()
    assert [behavior for _, behavior in await until(lambda: host.verdicts)] == ["deny"]


async def test_a_diff_card_shows_its_rule_and_grants_it(rig, tabs):
    host, page = await in_a_turn(rig, tabs)
    edit = {"file_path": "cart.py", "old_string": "a\n<b>\tx</b>", "new_string": "a\nc"}
    call, _ = await open_dialog(host, edit, "Edit", permission_suggestions=[{"type": "setMode", "mode": "acceptEdits"}])
    await expect(page.locator(".diff del")).to_have_text("-<b>⇥\tx</b>")
    await expect(page.locator(".diff ins")).to_have_text("+c")
    await expect(page.locator(".card")).to_contain_text("not the file's")
    await expect(page.locator(".rule")).to_contain_text("acceptEdits")
    assert not await sticks_out(page)
    await button(page, "Allow for this session").click()
    assert (await call)["hookSpecificOutput"]["decision"]["updatedPermissions"][0]["destination"] == "session"
