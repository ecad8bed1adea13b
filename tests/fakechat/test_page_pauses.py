"""Whenever a button may have moved under a finger, the page disables its buttons for a moment."""

import pytest

from channelkit import Message
from tests.fakechat.browser import button, expect, stop_timers


@pytest.fixture
async def prompts(rig, tabs):
    """A session with two open prompts, and a tab whose clock can be stopped."""
    host = await rig.session("fakechat", name="api")
    await tabs.context.clock.install()
    page = await tabs.open()
    request_ids = [host.ask_permission(command) for command in ("ls", "rm -rf data")]
    await expect(page.locator("#log .card")).to_have_count(2)
    await expect(page.locator("#home-badge")).to_have_text("2")
    return host, page, request_ids


async def once_enabled_at(page, fragment):
    await page.evaluate("fragment => { location.hash = fragment; }", fragment)
    await expect(page.locator(fragment.partition("?")[0])).to_be_visible()
    allow = button(page, "Allow").first
    await expect(allow).to_be_enabled()
    await stop_timers(page)
    return allow


async def test_when_a_new_need_pushes_them_down(chat, prompts):
    _, page, _ = prompts
    allow = await once_enabled_at(page, "#home")
    await chat.core.receive(Message("DatabaseDown", "1", cause="db", meta={"severity": "critical"}))
    await expect(page.locator("#needs > li").first).to_contain_text("DatabaseDown")
    await expect(allow).to_be_disabled()


async def test_when_a_reply_pushes_them_up(prompts):
    host, page, _ = prompts
    allow = await once_enabled_at(page, "#chat")
    await host.call("reply", chat_id="web", text="one\n\ntwo\n\nthree")
    await expect(page.locator("#log")).to_contain_text("three")
    await expect(allow).to_be_disabled()


async def test_when_another_prompt_takes_the_place_of_the_one_on_screen(prompts):
    _, page, (first, second) = prompts
    allow = await once_enabled_at(page, f"#prompt?id={first}&session=api")
    await page.evaluate("id => { location.hash = `#prompt?id=${id}&session=api`; }", second)
    await expect(page.locator("#prompt pre")).to_have_text("rm -rf data")
    await expect(allow).to_be_disabled()
    await page.clock.resume()
    await expect(allow).to_be_enabled()
