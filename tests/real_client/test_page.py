"""The page in Chromium, against the client's own hooks. See pipe.py for what is stood in for."""

import json
import tomllib
from types import SimpleNamespace

from tests.fakechat.browser import browsing, button, expect, link
from tests.real_client.desk import TOKEN
from tests.real_client.model import say, use


async def test_cards_away_mode_and_the_record(rig, model, desk):
    desk.add_permission_requests()
    (file := rig.project / "cart.py").write_text("one\ntwo\n")
    options = [{"label": label, "description": label} for label in ("eu", "us")]
    question = {"question": "Where?", "header": "Region", "multiSelect": True, "options": options}
    asked, denied = use("AskUserQuestion", questions=[question]), use("Bash", command="touch made")
    edit = use("Edit", file_path=str(file), old_string="one", new_string="ONE")
    model.script(asked, denied, use("Read", file_path=str(file)), edit, say("It is **done**."))
    url = f"http://127.0.0.1:{tomllib.loads((rig.home / 'config.toml').read_text())['fakechat']['port']}"
    async with browsing(SimpleNamespace(url=url, link=f"{url}/?token={TOKEN}"), "phone") as tabs:
        page = await tabs.open()
        await desk.terminal.submit("go")
        await page.get_by_label("Your own answer").fill("2")
        for label in ("eu", "Done"):
            await button(page, label).click()
        assert "eu, 2" in (await model.outcome(asked))[0]

        await page.get_by_label("Reason for denying").fill("why that file?")
        await button(page, "Deny").click()
        assert "why that file?" in (await model.outcome(denied))[0]

        await expect(page.locator(".diff ins")).to_have_text("+ONE")
        await link(page, "Sessions").click()
        await button(page, "Turn away mode on").click()
        await expect(button(page, "Turn away mode off")).to_be_visible()
        await link(page, "Chat").click()
        await button(page, "Allow for this session").click()
        await expect(page.locator(".markdown strong", has_text="done")).to_be_visible()
        await link(page, "Record").click()
        await expect(page.locator("#record-rows summary")).to_contain_text(["cart.py", "touch made", "Where?"])
    assert (file.read_text(), (rig.project / "made").exists()) == ("ONE\ntwo\n", False)


async def test_an_events_timeline_has_its_calls_and_none_of_a_typed_turn(rig, model, desk, http):
    desk.add_permission_requests()
    typed = use("Bash", command="echo private")
    inside = use("Bash", command="echo inside")
    subagent_steps = [inside, say("Seen.")]

    async def either_conversation():
        if "echo one" not in json.dumps(model.requests[-1]["messages"]):
            return subagent_steps.pop(0)
        await model.outcome(inside)
        return say("Finished looking.")

    steps = use("Bash", command="echo one"), use("Bash", command="ls missing"), use("Bash", command="touch asked")
    model.script(*steps, use("Agent", description="Helper", prompt="the subtask"), *[either_conversation] * 4)
    model.script_for("a private question", typed, say("For the terminal only."))
    await desk.type_in_push("look around")
    await desk.tap(await desk.page_shows("touch asked"), "Deny")
    await desk.page_shows("Finished looking.")
    await desk.terminal.submit("a private question")
    await model.outcome(typed)
    port = tomllib.loads((rig.home / "config.toml").read_text())["fakechat"]["port"]

    async def calls():
        async with http.get(f"http://127.0.0.1:{port}/timelines/{rig.events()[0].event_id}?token={TOKEN}") as response:
            entries = (await response.json())["entries"]
        return [(each["text"], each["result"]) for each in entries if each.get("tool") == "Bash"]

    expected = [("echo one", "ran"), ("ls missing", "failed"), ("touch asked", "not_run"), ("echo inside", "ran")]
    assert await calls() == expected
