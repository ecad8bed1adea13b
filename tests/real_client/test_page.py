"""The page in Chromium, against the client's own hooks. See pipe.py for what is stood in for."""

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
