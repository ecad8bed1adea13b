"""Notifications in a real browser.

A browser with no internet cannot reach its push service. So `PushManager` is given a subscription at the one on
loopback, and what that decrypts is handed to the real service worker through Chromium's DevTools protocol.
"""

import asyncio
import json
import struct

import pytest

from channelkit.testing.waiting import until
from tests.fakechat.browser import (
    OUTAGE,
    SIZES,
    activate,
    button,
    can_be_cut_off,
    check_screen,
    expect,
    link,
    needs_axe,
)
from tests.fakechat.push_service import saved

SUBSCRIBES_AT = """
    const current = () => localStorage.testKey ? {
        toJSON: () => (%s),
        options: {applicationServerKey: new Uint8Array(JSON.parse(localStorage.testKey))},
        unsubscribe: async () => localStorage.removeItem("testKey"),
    } : null;
    if (self.PushManager) {
        PushManager.prototype.getSubscription = async () => current();
        PushManager.prototype.subscribe = async ({applicationServerKey}) => {
            localStorage.testKey = JSON.stringify([...applicationServerKey]);
            return current();
        };
    }
"""
# Chromium forgets a notification if they are listed while it is being shown, so a test first waits for this count.
COUNT_SHOWN = """if (self.ServiceWorkerRegistration) {
    const show = ServiceWorkerRegistration.prototype.showNotification;
    self.shownCount = 0;
    ServiceWorkerRegistration.prototype.showNotification = async function (...given) {
        await show.apply(this, given);
        self.shownCount++;
    };
}"""
NOTIFICATIONS = "(await (await navigator.serviceWorker.getRegistration('/static/')).getNotifications())"
# Only a real tap lets a worker open or focus a window, so those two calls are recorded.
TAP = """async () => {
    const [notification] = await registration.getNotifications();
    let opened = null;
    clients.openWindow = async (address) => { opened = address; };
    WindowClient.prototype.focus = async () => {};
    const event = new NotificationEvent("notificationclick", {notification});
    let handled;
    event.waitUntil = (promise) => { handled = promise; };
    dispatchEvent(event);
    await handled;
    return opened;
}"""


async def shown(page):
    return await page.evaluate(f"async () => {NOTIFICATIONS}.map(each => [each.title, each.body, each.actions])")


async def until_shown(page, *expected):
    async def is_so():
        return await shown(page) == list(expected)

    await until(is_so)


async def subscribed(tabs, push_service):
    device = push_service.device()
    await tabs.context.grant_permissions(["notifications"])
    await tabs.context.add_init_script(SUBSCRIBES_AT % json.dumps(device.subscription))
    page = await tabs.open(view="home")
    await expect(link(page, "Record")).to_be_visible()
    await activate(button(page, "Notifications"))
    await expect(page.locator("#toast")).to_contain_text("even while this page is closed")
    return page, device


async def leave(tabs, page):
    """Closes the page, but keeps a tab at its address through which the test can see its notifications."""
    tabs.expected = ("401",)  # The browser asks for /favicon.ico.
    await page.goto(f"{tabs.client.url}/healthz")


async def deliver(tabs, page, data):
    session = await tabs.context.new_cdp_session(page)
    registrations = []
    session.on("ServiceWorker.workerRegistrationUpdated", lambda update: registrations.extend(update["registrations"]))
    await session.send("ServiceWorker.enable")
    registration_id = (await until(lambda: registrations))[0]["registrationId"]
    message = {"origin": tabs.client.url, "registrationId": registration_id, "data": data}
    worker = tabs.context.service_workers[0]
    await worker.evaluate(f"() => {{ {COUNT_SHOWN} }}")
    await session.send("ServiceWorker.deliverPushMessage", message)
    await until(lambda: worker.evaluate("shownCount"))


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_a_prompt_notifies_a_closed_page_and_a_tap_opens_its_card(rig, tabs, push_service):
    host = await rig.session("fakechat", name="api")
    page, device = await subscribed(tabs, push_service)
    await leave(tabs, page)
    request_id = host.ask_permission("make deploy")
    await deliver(tabs, page, json.dumps((await until(lambda: device.received))[0]))
    await until_shown(page, ["Claude asks to use Bash", "Session api", []])
    address = await tabs.context.service_workers[0].evaluate(TAP)
    assert host.verdicts == []

    await page.goto(tabs.client.url + address)
    await expect(page.locator("#prompt .card pre")).to_have_text("make deploy")
    await check_screen(page, "prompt")
    await activate(button(page, "Allow"))
    assert await host.verdict(request_id) == "allow"
    await expect(page.locator("#home-badge")).to_be_hidden()

    await until_shown(page)
    host.ask_permission("make clean")
    await until(lambda: len(device.received) == 2)
    await deliver(tabs, page, json.dumps(device.received[1]))
    await until_shown(page, ["Claude asks to use Bash", "Session api", []])
    assert await tabs.context.service_workers[0].evaluate(TAP) is None
    await expect(page.locator("#prompt .card pre")).to_have_text("make clean")


@pytest.mark.parametrize("data", ["not JSON", '{"title": "x", "opens": "//elsewhere.test/#home"}'])
async def test_a_malformed_message_still_notifies_and_leads_only_to_the_home_screen(tabs, push_service, data):
    page, _ = await subscribed(tabs, push_service)
    await leave(tabs, page)
    await deliver(tabs, page, data)
    await until(lambda: shown(page))
    assert await tabs.context.service_workers[0].evaluate(TAP) == "/#home"


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_signing_out_empties_every_tab_and_ends_notifications(rig, host, tabs, push_service):
    page, _ = await subscribed(tabs, push_service)
    await host.call("reply", chat_id="web", text="a private answer")
    other = await tabs.open(tabs.client.url)
    await expect(other.locator("#log")).to_contain_text("a private answer")
    key = await page.evaluate("localStorage.getItem('browser-key')")
    tabs.expected = ("401", "WebSocket")
    await page.bring_to_front()
    await activate(link(page, "Sessions"))
    await activate(button(page, "Sign out"))
    confirm = button(page.get_by_role("alertdialog"), "Sign out")
    await expect(confirm).to_be_enabled()
    await check_screen(page, "sign-out")
    await activate(confirm)
    for tab in (page, other):
        await expect(tab.get_by_role("heading", name="Open your link")).to_be_visible()
        await expect(tab.locator("#log")).to_be_empty()
    assert await page.evaluate("[localStorage.testKey, localStorage.getItem('browser-key')]") == [None, None]
    assert "signed out" in (await tabs.client.sign_in(key))["error"]
    assert saved(rig) == {}


async def test_with_no_web_push_an_open_page_says_so_and_notifies_without_quoting(rig, tabs):
    host = await rig.session("fakechat", name="api")
    await tabs.context.grant_permissions(["notifications"])
    await tabs.context.add_init_script("document.hasFocus = () => false")
    await tabs.context.add_init_script(COUNT_SHOWN)
    tabs.expected = ("Push API in incognito",)
    page = await tabs.open()
    await expect(link(page, "Record")).to_be_visible()
    await button(page, "Notifications").click()
    await expect(page.locator("#toast")).to_contain_text("only while this page is open")
    host.ask_permission("make deploy")
    await until(lambda: page.evaluate("shownCount === 1"))
    await until_shown(page, ["Claude asks to use Bash", "Session api", []])
    await expect(page.locator("#home-badge")).to_be_visible()
    await activate(button(page, "Allow"))
    await until_shown(page)
    await host.call("reply", chat_id="web", text="Run `rm -rf build`")
    await until(lambda: page.evaluate("shownCount === 2"))
    await until_shown(page, ["Claude has replied", "api", []])


async def test_the_page_can_be_installed(tabs):
    page = await tabs.open(view="home")
    session = await tabs.context.new_cdp_session(page)
    manifest = await session.send("Page.getAppManifest")
    assert (manifest["errors"], json.loads(manifest["data"])["display"]) == ([], "standalone")
    errors = (await session.send("Page.getInstallabilityErrors"))["installabilityErrors"]
    assert {each["errorId"] for each in errors} <= {"in-incognito"}
    for icon in json.loads(manifest["data"])["icons"]:
        picture = (await tabs.client.request("GET", icon["src"], {})).body
        assert "{}x{}".format(*struct.unpack(">II", picture[16:24])) == icon["sizes"]


async def sign_out(page):
    await activate(link(page, "Sessions"))
    await activate(button(page, "Sign out"))
    await activate(button(page.get_by_role("alertdialog"), "Sign out"))
    await expect(page.get_by_role("heading", name="Open your link")).to_be_visible()


async def test_signing_out_ends_the_keys_from_every_link_that_the_browser_has_used(tabs):
    tabs.expected = OUTAGE
    pages, keys = [], []
    for _ in range(2):
        pages.append(await tabs.open())
        keys.append(await pages[-1].evaluate("localStorage.getItem('browser-key')"))
    await sign_out(pages[0])
    assert ["signed out" in (await tabs.client.sign_in(key)).get("error", "") for key in keys] == [True, True]


async def test_a_sign_in_that_is_under_way_does_not_undo_signing_out(tabs):
    tabs.expected = OUTAGE
    await can_be_cut_off(tabs)
    page, held = await tabs.open(), asyncio.Queue()
    await page.route("**/sign-in", held.put)
    await page.evaluate("socket.close()")
    first_step = await held.get()
    await sign_out(page)
    await expect(page.locator("#toast")).to_contain_text("the hub could not be told")
    await first_step.continue_()
    await (await held.get()).continue_()
    await expect(page.locator("#presence")).to_have_text("Signed out")
    assert await page.evaluate("localStorage.getItem('browser-key')") is None


async def test_signing_out_deletes_the_key_even_while_the_request_hangs(tabs):
    tabs.expected = (*OUTAGE, "ERR_")
    page, held = await tabs.open(), asyncio.Queue()
    await page.route("**/sign-out", held.put)
    await sign_out(page)
    await held.get()
    assert await page.evaluate("localStorage.getItem('browser-key')") is None
    await expect(page.locator("#toast")).to_contain_text("the hub could not be told", timeout=60_000)
