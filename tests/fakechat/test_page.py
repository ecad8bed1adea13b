"""Chatting in a real browser."""

from pathlib import Path

import pytest

from channelkit.testing.waiting import until
from tests.fakechat.browser import OUTAGE, SIZES, button, expect, message, png, say, sticks_out

PASTE = """(field, bytes) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png", {type: "image/png"}));
    field.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
}"""


@pytest.mark.parametrize("size", SIZES)
async def test_chat_upload_reload_approve_reconnect_and_replay(rig, tabs):
    page = await tabs.open()
    assert page.url == f"{tabs.client.url}/#chat"
    await say(page, "why is CI red?")
    state = page.locator("#log .user .delivery").first
    await expect(state).to_have_text("Waiting")
    host = await rig.session("fakechat", name="api", busy=True)
    event = await host.next_event()
    await expect(state).to_have_text("Sent")
    await expect(page.locator("#presence")).to_have_text("Session api")
    host.busy = False
    host.see(event)
    await expect(state).to_have_text("Seen")
    await expect(page.get_by_label("Claude is working")).to_be_visible()
    await host.reply(event, f"A **flaky** test:\n```sh\npytest {'very/long/' * 30}\n```\n{'x' * 300}")
    await expect(state).to_have_text("Answered")
    await expect(page.locator(".markdown strong")).to_have_text("flaky")
    await tabs.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await button(page, "Copy").click()
    await expect(button(page, "Copied")).to_be_visible()
    assert await page.evaluate("navigator.clipboard.readText()") == f"pytest {'very/long/' * 30}"

    await page.locator("#picker").set_input_files({"name": "büild.log", "mimeType": "text/plain", "buffer": b"boom"})
    await page.locator("#text").evaluate(PASTE, list(png()))
    await say(page, "two\nlines")
    upload = await host.next_event()
    assert (upload.content, upload.meta["attachment_name"]) == ("two\nlines", "büild.log")
    assert Path(upload.meta["file_path"]).read_bytes() == b"boom"
    assert Path(upload.meta["image_path_2"]).read_bytes() == png()

    request_id = host.ask_permission("make deploy; echo TAIL")
    await expect(page.locator(".card pre")).to_have_text("make deploy; echo TAIL")
    await page.reload()
    await expect(state).to_have_text("Answered")
    await expect(page.get_by_alt_text("image.png")).to_have_js_property("naturalWidth", 120)
    await expect(button(page, "Allow")).to_be_in_viewport()
    await button(page, "Allow").click()
    assert await host.verdict(request_id) == "allow"
    await expect(page.locator(".outcome")).to_have_text("allow sent by web")
    await expect(button(page, "Allow")).to_have_count(0)
    assert not await sticks_out(page)

    tabs.expected = OUTAGE
    await rig.stop()
    await expect(page.locator("#banner")).to_contain_text("Reconnecting")
    for text in ("first, offline", "second, offline"):
        await say(page, text)
    await page.locator("#text").fill("half a thou")
    await expect(page.get_by_text("Not sent yet")).to_have_count(2)
    await rig.start("fakechat")
    await expect(page.locator("#banner")).to_be_hidden()
    tabs.expected = ()
    await rig.skip_until(lambda: len(host.events) == 4)
    assert [each.content for each in host.events[2:]] == ["first, offline", "second, offline"]
    await expect(page.locator(".user")).to_have_count(4)
    await expect(page.locator("#text")).to_have_value("half a thou")

    await page.get_by_role("link", name="Sessions").click()
    await expect(page.locator("#session-rows")).to_contain_text("Listening")
    await page.get_by_role("link", name="Activity").click()
    await page.locator("#events a", has_text="why is CI red?").click()
    await expect(page.get_by_role("dialog")).to_contain_text("A flaky test")
    await button(page.get_by_role("dialog"), "Replay").click()
    await button(page, "Replay anyway").click()
    await rig.skip_until(lambda: len(host.events) == 5)
    assert host.events[-1].event_id == event.event_id
    await expect(page.locator("#event-state")).to_have_text("Seen")
    assert not await sticks_out(page)


async def test_script_like_text_stays_text(rig, tabs):
    lure = f"http://localhost:{tabs.client.port}/healthz"
    hostile = f'<img src="{lure}" onerror="alert(1)"><script>alert(2)</script>'
    host = await rig.session("fakechat")
    page = await tabs.open()
    await page.locator("#picker").set_input_files({"name": "<b>.png", "mimeType": "image/png", "buffer": png()})
    await say(page, hostile)
    event = await host.next_event()
    markdown = f"{hostile}\n\n![pixel]({lure}) [click](javascript:alert(3))\n```\n{hostile}\n```"
    await host.reply(event, markdown, choices=["<i>this</i>"], reply_to=event.meta["message_id"])
    await host.call("react", chat_id="web", message_id=event.meta["message_id"], emoji=hostile[:100])
    host.ask_permission(hostile, tool="<u>Bash</u>")
    await expect(page.locator(".card pre")).to_have_text(hostile)
    await expect(page.locator(".user .text")).to_have_text(hostile)
    await expect(page.locator(".markdown p").first).to_have_text(hostile)
    assert await page.locator(".markdown a").evaluate_all("links => links.map(each => each.href)") == [lure, lure]
    await expect(button(page, "<i>this</i>")).to_be_visible()
    await expect(page.locator("#log").locator("script, i, u, b, img:not([src^='blob:'])")).to_have_count(0)
    await page.get_by_role("link", name="Activity").click()
    await page.locator("#events a").click()
    await expect(page.locator("#event-body .markdown p").first).to_have_text(hostile)
    await expect(page.locator("#activity, dialog").locator("script, img:not([src^='blob:'])")).to_have_count(0)


@pytest.mark.parametrize("size", ["desktop"])
async def test_quotes_edits_reactions_choices_and_files_show_in_every_tab(rig, host, tabs):
    page, other = await tabs.open(), await tabs.open(tabs.client.url)
    await page.bring_to_front()
    await page.keyboard.type("deploy to prod\n")
    event = await host.next_event()
    sent = await host.reply(event, "Which one?", choices=["blue", "green"])
    await button(page, "green").press("Enter")
    assert (await host.next_event()).content == "green"
    await expect(button(other, "green")).to_have_count(0)
    await expect(other.locator(".user .text")).to_have_text(["deploy to prod", "green"])

    reply_id = sent.text.removeprefix("sent (id: ").removesuffix(")")
    await host.call("edit_message", chat_id="web", message_id=reply_id, text="Option *B*")
    await host.call("react", chat_id="web", message_id=event.meta["message_id"], emoji="👀")
    await expect(other.locator(".markdown em")).to_have_text("B")
    await expect(other.locator(".user .reaction")).to_have_text("👀")

    await button(message(page, "Option B"), "Reply").press("Enter")
    await page.keyboard.type("do that one\n")
    quoting = await host.next_event()
    assert (quoting.meta["reply_to_message_id"], quoting.meta["reply_to_text"]) == (reply_id, "Option *B*")
    await button(page, "Like").click()
    assert (await host.next_event()).content == "(reacted 👍)"

    await page.locator("#text").fill("a draft")
    await button(message(page, "deploy to prod"), "Edit").click()
    await say(page, "deploy to staging")
    edited = await host.next_event()
    assert (edited.meta["edited"], edited.meta["message_id"]) == ("true", event.meta["message_id"])
    await expect(message(other, "deploy to staging")).to_contain_text("edited")
    await expect(page.locator("#text")).to_have_value("a draft")

    (rig.project / "réport.html").write_text("<script>alert(1)</script>")
    await host.reply(event, "Here.", files=["réport.html"])
    async with page.expect_download() as download:
        await page.get_by_role("link", name="réport.html").click()
    assert Path(await (await download.value).path()).read_text() == "<script>alert(1)</script>"


async def test_long_history_pages_back_and_never_buries_a_prompt(host, tabs):
    request_id = host.ask_permission("make old")
    socket = await tabs.client.connect()
    await socket.expect(kind="prompt")
    for number in range(70):
        await tabs.client.upload(text=f"line {number}")
    await host.call("reply", chat_id="web", text="while no tab was open")
    page = await tabs.open()
    await expect(message(page, "while no tab was open")).to_be_in_viewport()
    await button(page, "Claude is waiting for you").click()
    await expect(button(page, "Deny")).to_be_in_viewport()
    await button(page, "Show earlier messages").click()
    await expect(page.locator(".user .text")).to_have_text([f"line {number}" for number in range(70)])
    await button(page, "Deny").click()
    assert await host.verdict(request_id) == "deny"


async def test_unsent_text_survives_a_reload_and_a_full_store(rig, tabs):
    rig.configure(hub={"max_waiting": 1})
    await rig.clock.advance(2)
    page = await tabs.open()
    tabs.expected = ("503",)
    for text in ("fits", "must wait"):
        await say(page, text)
    await page.locator("#text").fill("a draft")
    await page.reload()
    await expect(page.locator(".unsent")).to_contain_text("hub.max_waiting")
    await expect(page.locator("#text")).to_have_value("a draft")
    rig.configure(hub={"max_waiting": 10})
    await rig.clock.advance(2)
    await expect(page.locator(".unsent")).to_have_count(0)
    assert [event.content for event in rig.events()] == ["fits", "must wait"]


async def test_a_new_token_signs_the_page_out_and_holds_back_what_was_unsent(rig, tabs):
    page = await tabs.open()
    tabs.expected = OUTAGE
    rig.configure(fakechat={"token": "another token, with & and +"})
    await expect(page.locator("#banner")).to_contain_text("The token has changed")
    await say(page, "meant for the old hub")
    await page.reload()
    await page.get_by_label("Link or token").fill("another token, with & and +")
    await button(page, "Open").click()
    await expect(page.locator(".unsent")).to_contain_text("before the token changed")
    assert rig.events() == []
    await button(page, "Edit").click()
    await page.locator("#send").click()
    await until(lambda: [event.content for event in rig.events()] == ["meant for the old hub"])


async def test_an_oversized_file_is_refused_before_it_is_sent(tabs, tmp_path):
    with (big := tmp_path / "big.iso").open("wb") as file:
        file.truncate(51 * 2**20)
    page = await tabs.open()
    await page.locator("#picker").set_input_files(big)
    await expect(page.locator("#toast")).to_contain_text("big.iso is too large. A message's files may total 50 MiB")
    await expect(page.locator("#send")).to_be_disabled()


async def test_a_socket_that_goes_silent_is_replaced_and_nothing_is_missed(host, tabs):
    sockets = []

    def swallow_the_first(route):
        if sockets:
            route.connect_to_server()
        sockets.append(route)

    await tabs.context.clock.install()
    await tabs.context.route_web_socket("**/ws?*", swallow_the_first)
    page = await tabs.context.new_page()
    await page.goto(tabs.client.link)
    await until(lambda: sockets)
    await host.call("reply", chat_id="web", text="sent into the silence")
    await page.get_by_role("link", name="Chat").click()
    await page.clock.run_for(26_000)
    await expect(message(page, "sent into the silence")).to_be_visible()
