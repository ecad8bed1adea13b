"""Signing in with a real browser, and what other programs on the machine can learn from it."""

import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web

from channelkit import Message
from channelkit.testing.waiting import free_port, until
from channelkit_bridges.fakechat.credentials import one_time_link, sign
from tests.fakechat.browser import OUTAGE, button, expect, link, message, png, say
from tests.fakechat.chromium import PRIVATE_HOST
from tests.fakechat.client import TOKEN


@asynccontextmanager
async def another_server(port, answer=lambda _: web.Response(text="another program")):
    """Yields the list of the requests that it gets."""
    requests = []

    async def handle(request):
        requests.append(request)
        return answer(request)

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield requests
    finally:
        await runner.cleanup()


async def link_given_to_the_browser(rig):
    """Runs `channelkit open` with a browser that only writes down its command line."""
    browser = Path(rig.env["PATH"], "browser")
    browser.write_text('#!/bin/sh\necho "$@" >"$0.log"\n')
    browser.chmod(0o700)
    rig.env["BROWSER"] = str(browser)
    assert (await rig.cli("open")).code == 0
    return Path(f"{browser}.log").read_text().strip()


async def test_a_server_on_another_port_gets_nothing_from_a_signed_in_browser(tabs):
    await tabs.open()
    port = free_port()
    tabs.expected = (f":{port}",)
    async with another_server(port) as requests:
        page = await tabs.context.new_page()
        await page.goto(f"http://127.0.0.1:{port}/")
        assert await page.evaluate("[document.cookie, localStorage.length]") == ["", 0]
        await page.close()  # It may still ask for an icon, which fails once the server is gone.
    assert requests
    for request in requests:
        sent = {name: value for name, value in request.headers.items() if name != "Host"}
        assert (await tabs.client.request("GET", "/history", sent)).status == 401
    assert await tabs.context.cookies() == []


async def test_a_link_can_ask_to_open_on_the_chat_as_the_demos_does(rig, tabs):
    address = await link_given_to_the_browser(rig)
    page = await tabs.open(address.replace("#", "?chat#"), "home")
    await expect(page.get_by_placeholder("Message Claude")).to_be_visible()
    assert page.url == f"{tabs.client.url}/#chat"


async def test_the_link_on_the_browsers_command_line_has_no_token_and_works_once(rig, tabs):
    address = await link_given_to_the_browser(rig)
    assert TOKEN not in address
    page = await tabs.open(address, "home")
    await expect(page.locator("#presence")).to_have_text("No session")
    assert page.url == f"{tabs.client.url}/"

    await page.evaluate("localStorage.clear()")
    await page.close()
    tabs.expected = ("401",)
    page = await tabs.open(address)
    await expect(page.get_by_role("alert")).to_contain_text("already been used")
    await expect(page.get_by_role("alert")).to_contain_text("channelkit open")


async def test_a_page_that_cannot_approve_offers_no_replay_or_cancel(rig, chat, tabs):
    await chat.core.receive(Message("Disk is full", "1"))
    page = await tabs.open(f"{tabs.client.bookmark}#activity")
    await page.get_by_label("Select Disk is full").check()
    await expect(button(page, "Replay 1")).to_be_visible()
    await link(page, "Disk is full").click()
    await expect(button(page, "Cancel event")).to_be_visible()
    tabs.expected = (*OUTAGE, "403")
    rig.configure(fakechat={"approvers": []})
    await rig.skip_until(page.locator("#to-record[hidden]").count)
    await expect(page.get_by_role("button", name=re.compile("Replay|Cancel"))).to_have_count(0)
    await page.keyboard.press("Escape")
    await expect(link(page, "Disk is full")).to_be_visible()
    await expect(page.get_by_role("checkbox")).to_have_count(0)


async def signed_in(page):
    await expect(page.locator("#presence")).to_have_text("No session")
    await expect(page.locator("#headline:visible, #text:visible")).to_have_count(1)


async def test_a_link_pasted_into_a_tab_on_the_sign_in_screen_signs_in_every_tab(tabs):
    other = await tabs.open(f"{tabs.client.url}/#activity?event=e1")
    await other.get_by_label("Link or token").click()
    page = await tabs.open(tabs.client.url, "home")
    await expect(page.get_by_role("heading", name="Open your link")).to_be_visible()
    await page.evaluate("window.notReloaded = true")
    tabs.expected = ("401", "404")
    await page.goto(one_time_link(tabs.client.url, TOKEN, time.time() - 1))
    await expect(page.get_by_role("alert")).to_have_text("That link has expired. Run channelkit open for a new link.")
    await page.goto(tabs.client.link)
    await signed_in(page)
    assert (page.url, await page.evaluate("window.notReloaded")) == (f"{tabs.client.url}/", True)
    await expect(other.get_by_role("dialog")).to_contain_text("no such event")


async def test_a_signed_in_browser_uses_up_a_new_link_and_is_not_disturbed_by_a_used_one(tabs):
    page, address = await tabs.open(), tabs.client.link
    await signed_in(await tabs.open(address))
    tabs.expected = ("401",)
    again = await tabs.open(address)
    await link(page, "Sessions").click()
    await page.goto(address)
    for tab in (again, page):
        await expect(tab.locator("#toast")).to_contain_text(re.compile("already been used.*still signed in"))
        await expect(tab.locator("#presence")).to_have_text("No session")
    assert page.url == f"{tabs.client.url}/#sessions"
    await expect(page.locator("#sessions")).to_be_visible()


async def test_a_preview_does_not_use_a_link_up(tabs):
    address = tabs.client.link
    async with tabs.client.http.get(address) as fetched:
        assert fetched.status == 200
    preview = await tabs.context.new_page()
    await preview.add_init_script("Object.defineProperty(document, 'hidden', {get: () => !window.shown})")
    await preview.goto(address, wait_until="networkidle")
    assert await preview.evaluate("localStorage.length") == 0
    await preview.evaluate("window.shown = true; document.dispatchEvent(new Event('visibilitychange'))")
    await signed_in(preview)


@pytest.mark.parametrize("way", ["form", "bookmark"])
async def test_the_token_signs_a_browser_in_and_is_not_kept(tabs, way):
    page = await tabs.open(tabs.client.bookmark if way == "bookmark" else tabs.client.url, "home")
    if way == "form":
        await page.get_by_label("Link or token").fill(f" {TOKEN} ")
        await button(page, "Open").click()
    await signed_in(page)
    assert page.url == f"{tabs.client.url}/"
    assert TOKEN not in await page.evaluate(
        "JSON.stringify(localStorage) + document.querySelector('#sign-in-text').value"
    )
    await page.reload()
    await signed_in(page)


async def test_a_link_works_over_plain_http_where_there_is_no_webcrypto(rig, tabs):
    await tabs.client.upload([("a.png", png())])
    await rig.stop()
    tabs.client.url = f"http://{PRIVATE_HOST}:{tabs.client.port}"
    rig.configure(fakechat={"origin": tabs.client.url})
    await rig.start("fakechat")
    tabs.expected = ("Cross-Origin-Opener-Policy header has been ignored",)
    page = await tabs.open()
    assert await page.evaluate("[isSecureContext, 'subtle' in crypto]") == [False, False]
    await page.reload()
    await signed_in(page)
    await expect(page.get_by_alt_text("a.png")).to_have_js_property("naturalWidth", 120)


async def test_the_pages_signatures_are_the_hubs_at_every_length(tabs):
    page = await tabs.open()
    pairs = [("k" * length, "é" + "m" * (200 - length)) for length in range(200)] + [("ключ🔑", "")]
    script = "async pairs => { const {sign} = await import('/static/hmac.js'); return pairs.map(p => sign(...p)) }"
    assert await page.evaluate(script, [list(pair) for pair in pairs]) == [sign(*pair) for pair in pairs]


async def test_a_tab_gives_nothing_usable_to_a_program_that_takes_the_port(rig, tabs):
    page = await tabs.open()
    await signed_in(page)
    await page.evaluate("window.notReloaded = true")
    key = await page.evaluate("localStorage.getItem('browser-key')")
    old_challenge = (await tabs.client.get("/sign-in"))["challenge"]
    lie = {"challenge": old_challenge, "signature": "0" * 64, "key": "x.y", "pass": "p", "about": {"identity": "new"}}
    tabs.expected = OUTAGE
    await rig.stop()
    await expect(page.locator("#presence")).to_have_text("Offline")
    async with another_server(tabs.client.port, lambda _: web.json_response(lie)) as requests:
        await say(page, "for the hub only")
        await link(page, "Activity").click()
        await until(lambda: sum(request.method == "POST" for request in requests) >= 2)
    assert {request.path for request in requests} <= {"/sign-in", "/static/icon.svg"}
    assert key.partition(".")[2] not in str([request.raw_headers for request in requests])
    assert await page.evaluate("[window.notReloaded, localStorage.getItem('browser-key')]") == [True, key]

    tabs.expected = OUTAGE
    await rig.start("fakechat")
    for request in requests:
        for method, path in (("POST", "/sign-in"), ("GET", "/history")):
            assert (await tabs.client.request(method, path, dict(request.headers))).status == 401
    await until(lambda: [event.content for event in rig.events()] == ["for the hub only"])


async def test_rotate_signs_an_open_tab_out_and_its_link_signs_it_in_again(rig, tabs):
    page = await tabs.open()
    await link(page, "Activity").click()
    await expect(page.locator("#attention")).to_contain_text("Nothing needs you")
    tabs.expected = OUTAGE
    printed = (await rig.cli("access", "fakechat", "rotate")).out
    await expect(page.locator("#presence")).to_have_text("Signed out")
    await expect(page.locator("#banner")).to_contain_text(re.compile("signed out.*channelkit open"))
    await expect(page.locator("#attention")).to_contain_text("Signed out")
    await page.goto(re.search(r"http://\S+", printed)[0])
    await expect(page.locator("#presence")).to_have_text("No session")


async def test_only_small_pictures_are_fetched_unasked_and_no_file_can_run_script(tabs):
    script = b"<html><script>localStorage.setItem('ran', 'yes')</script>"
    files = {"small.png": png(), "huge.png": png() + bytes(11 * 2**20), "false.png": script, "page.html": script}
    await tabs.client.upload(files.items(), text="look")
    fetched = []
    tabs.context.on("request", lambda request: "/files/" in request.url and fetched.append(request.url))
    await tabs.context.add_init_script(
        """const create = URL.createObjectURL;
        window.blobTypes = [];
        URL.createObjectURL = (blob) => (blobTypes.push(blob.type), create(blob));"""
    )
    page = await tabs.open()
    await expect(page.get_by_alt_text("small.png")).to_have_js_property("naturalWidth", 120)
    await expect(page.locator(".file span")).to_have_text(["huge.png", "false.png", "page.html"])
    await (await tabs.client.connect()).ask(type="reaction", id=(await tabs.client.history())[0]["id"], emoji="👍")
    await expect(message(page, "look").locator(".reaction")).to_be_visible()
    assert sorted(url.rpartition("-")[2] for url in fetched) == ["false.png", "small.png"]

    for name in ("huge.png", "page.html"):
        async with page.expect_download() as started:
            await link(page, name).click()
        download = await started.value
        assert (download.suggested_filename, Path(await download.path()).read_bytes()) == (name, files[name])
    assert await page.evaluate("blobTypes") == ["image/png"] * 2 + ["application/octet-stream"] * 2
    # The picture's own tab inherits the page's policy, which refuses the styles of Chromium's viewer.
    tabs.expected = ("Applying inline style",)
    async with tabs.context.expect_page() as opened:
        await link(page, "small.png").click()
    await expect((await opened.value).locator("img")).to_have_js_property("naturalWidth", 120)
    assert await page.evaluate("localStorage.getItem('ran')") is None
