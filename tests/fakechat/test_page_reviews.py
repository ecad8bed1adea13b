"""A task's review in a real browser."""

import pytest

from tests.fakechat.browser import button, expect, sticks_out
from tests.support.origin import BROKEN, GOOD
from tests.tasks.conftest import FIX, night  # noqa: F401


@pytest.mark.parametrize("size", ["phone", "desktop"])
async def test_feedback_leaves_the_card_open_and_push_then_pushes(night, tabs, size):  # noqa: F811
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    page = await tabs.open()
    await night.alert(FIX, meta={"branch": "feature", "sha": sha})
    card = page.locator(".card")
    await expect(card).to_contain_text("Check passed", timeout=60_000)
    assert not await sticks_out(page)
    await button(card, "Send feedback").click()
    await expect(card).to_contain_text("Write your feedback first.")
    field = card.get_by_label("Feedback for Claude")
    await field.fill("Why did it subtract?")
    await (field.press("Enter") if size == "desktop" else button(card, "Send feedback").click())
    await expect(field).to_have_value("")
    assert "Why did it subtract?" in (await night.heard("t1", 2))[1]
    await night.outcomes("answered", "answered")
    await button(card, "Push").click()
    await expect(card.locator(".outcome")).to_contain_text("pushed by")
    assert night.origin.show("feature", "@:shop.py") == GOOD.strip()
