"""Tabs on the page, failing the test on any console error or request to another site."""

import os
import struct
import zlib
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

import pytest

from tests.fakechat.chromium import launched

SIZES = {
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
PATIENCE_MS = 30_000
OUTAGE = ("ERR_CONNECTION_REFUSED", "ERR_CONNECTION_RESET", "ERR_EMPTY_RESPONSE", "503", "WebSocket", "401")
"""What Chromium logs while the hub restarts. A request that is made just then has the old hub's pass, and gets 401."""
AXE = Path(__file__).parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"
needs_axe = pytest.mark.skipif(not AXE.exists(), reason="axe-core is not installed: run `make .tools/axe`")
WATCH_FOR_A_PAUSE = """() => {
    window.pressWasPaused = false;
    const note = ({target}) => { window.pressWasPaused = target.ariaDisabled === "true"; };
    addEventListener("click", note, {capture: true, once: true});
}"""
TOO_SMALL = """nodes => nodes.filter(node => {
    const {width, height} = node.getBoundingClientRect();
    return width && Math.min(width, height) < 43.9;
}).map(node => node.outerHTML.slice(0, 100))"""


def expect(*arguments):
    """Playwright's own. It is imported on use, so that the light install can collect these tests."""
    from playwright import async_api

    async_api.expect.set_options(timeout=PATIENCE_MS)
    return async_api.expect(*arguments)


def png(width=120, height=80):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x66\xbb\x99" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


class Tabs:
    def __init__(self, context, client):
        self.context = context
        self.client = client
        self.problems = []
        self.expected = ()
        """Parts of console errors that Chromium itself logs for a failure that the test causes."""
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", lambda line: line.type in ("error", "warning") and self._note(line.text))
        context.on("weberror", lambda thrown: self._note(str(thrown.error)))
        context.on("dialog", lambda dialog: self._note(f"dialog: {dialog.message}") or dialog.dismiss())
        context.on("request", lambda request: client.url in request.url or self._note(f"fetched {request.url}"))

    def _note(self, problem):
        if not any(part in problem for part in self.expected):
            self.problems.append(problem)

    async def open(self, address=None, view="chat"):
        """Opens a tab, and goes to the view unless the address names one."""
        page = await self.context.new_page()
        await page.goto(address or self.client.link)
        await expect(page.locator("#presence")).not_to_have_text("Connecting…")
        if "#" not in page.url and view != "home":
            await page.evaluate("view => location.replace(`#${view}`)", view)
            await expect(page.locator("#home")).to_have_attribute("hidden", "")
        return page


@asynccontextmanager
async def browsing(client, size, shared=None, **options):
    """In a fresh context: of the `shared` browser, or of a new one, as a test in a network namespace needs."""
    async with (
        nullcontext(shared) if shared else launched() as browser,
        await browser.new_context(**SIZES[size], reduced_motion="reduce", **options) as context,
    ):
        yield (tabs := Tabs(context, client))
    assert tabs.problems == [], tabs.problems


async def in_a_turn(rig, tabs):
    host = await rig.session("fakechat", name="api", hooks=True, transcript=False)
    page = await tabs.open()
    await say(page, "go")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Read")
    await expect(page.locator(".delivery")).to_have_text("Seen")
    return host, page


async def tab_to(target):
    """Reach it with the Tab key alone."""
    await expect(target).to_be_enabled()
    for _ in range(150):
        if await target.evaluate("node => node === document.activeElement"):
            return
        await target.page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard cannot reach {target}")


async def activate(target, key="Enter"):
    """With a finger on a phone, and with nothing but the keyboard on a desktop.

    The page pauses its buttons whenever they may have moved. If that begins just before the press, this presses again.
    """
    page = target.page
    while True:
        await page.evaluate(WATCH_FOR_A_PAUSE)
        if page.viewport_size == SIZES["phone"]["viewport"]:
            await target.tap()
        else:
            await tab_to(target)
            await expect(target).to_be_enabled()
            await page.keyboard.press(key)
        with suppress(Exception):  # The press may have made the page load again.
            if await page.evaluate("window.pressWasPaused"):
                continue
        return


async def write(field, text):
    await activate(field, "End")
    await field.page.keyboard.insert_text(text)


def link(within, name):
    return within.get_by_role("link", name=name)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def message(page, text):
    return page.locator("#log .message", has_text=text)


async def say(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.locator("#send").click()


async def sticks_out(page):
    """Whether anything makes the page scroll sideways."""
    return await page.locator("html, #scroller, #chat-bar, .view, .top h1, .top nav, #event-body").evaluate_all(
        "nodes => nodes.some(node => node.scrollWidth > node.clientWidth)"
    )


async def check_screen(page, name):
    """Checks what is on screen with axe-core, in light and dark, and that it fits and can be used with a finger.

    With PAGE_SCREENSHOTS set to a folder, it also saves what it has checked.
    """
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text())
    is_a_phone = await page.evaluate("matchMedia('(pointer: coarse)').matches")
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        folder = os.environ.get("PAGE_SCREENSHOTS")
        if folder:
            await page.screenshot(path=f"{folder}/{'phone' if is_a_phone else 'desktop'}-{scheme}-{name}.png")
        found = (await page.evaluate("axe.run({resultTypes: ['violations']})"))["violations"]
        assert [(name, each["id"], each["nodes"][0]["html"]) for each in found] == []
    assert not await sticks_out(page), name
    if is_a_phone:
        targets = page.locator("button, a.button, a.row, nav a, select, summary, textarea, .checkbox")
        assert await targets.evaluate_all(TOO_SMALL) == []


async def can_be_cut_off(tabs):
    """Call this before opening a tab. `socket.close()` in the page then drops its connection while the hub goes on."""
    await tabs.context.add_init_script(
        "WebSocket = class extends WebSocket { constructor(...given) { super(...given); window.socket = this; } }"
    )


async def stop_timers(page):
    """Ends any pause of the page's buttons, and then stops its timers, so that the next pause lasts.

    The context's clock must have been installed.
    """
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 8"))
