"""Tasks in a real browser, with real git and real worker processes: starting one, and reviewing and pushing its fix."""

from pathlib import Path

import pytest

from tests.fakechat.browser import SIZES, activate, button, check_screen, expect, link, needs_axe, say, write
from tests.support.origin import BROKEN, GOOD
from tests.tasks.conftest import FIX, night  # noqa: F401

SLOW_MS = 60_000
LIMIT = "    if order.total_after_discounts(customer, coupon, today) >= limits.free_shipping_threshold(region):"
SHIPPING = "".join(f"# line {number}\n" for number in range(1, 120)) + f"{LIMIT}\n-- a comment\nlast\n"
MORE_EDITS = (
    "run: sed -i 's/>=/<=/; s/^-- a comment/++ b\\/fake.py/' shipping.py\nrun: rm old.txt; chmod +x shop.py\n"
    "run: printf 'diff --git a/x b/x\\n@@ -1 +1 @@\\nno end' > 'new file.txt'"
)


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_a_nights_fix_is_reviewed_and_pushed_from_the_home_screen(night, tabs):  # noqa: F811
    steps = Path(night.rig.env["HOME"], "steps")
    steps.write_text(f"{MORE_EDITS}\n{FIX}")
    await night.routes.start(github={"reply_to": "fakechat:web"})
    files = {"shop.py": BROKEN, "shipping.py": SHIPPING, "old.txt": "old\n"}
    await night.ci("failure", "feature", night.origin.push("feature", files))
    page = await tabs.open(view="home")
    await expect(link(page, "Review")).to_be_visible(timeout=SLOW_MS)
    await expect(page.locator("#needs > li").first).to_contain_text("Check passed · 4 files")
    await check_screen(page, "home-review")
    await activate(link(page, "Review"))

    card = page.locator("#prompt .card")
    names = ["new file.txt+3 −0", "old.txt+0 −1", "shipping.py+2 −2", "shop.py+1 −1"]
    await expect(card.locator(".file-list li")).to_have_text(names)
    for part in ("Check passed", "Push goes to the branchfeature", "It deletes: old.txt", "new mode 100755"):
        await expect(card).to_contain_text(part)
    await check_screen(page, "review")
    await activate(card.get_by_role("button", name="shipping.py"))
    shipping = card.locator(".changed-file").nth(2)
    await expect(shipping.locator("h3")).to_be_in_viewport()
    numbered = "lines => lines.map(line => [line.dataset.line, line.textContent])"
    assert await shipping.locator("del, ins").evaluate_all(numbered) == [
        ["120", f"-{LIMIT}"],
        ["121", "--- a comment"],
        ["120", f"+{LIMIT.replace('>=', '<=')}"],
        ["121", "+++ b/fake.py"],
    ]
    await expect(shipping.locator("[data-line='120'] mark")).to_have_text([">=", "<="])
    await check_screen(page, "review-diff")

    await activate(button(card, "Send feedback"))
    await expect(card).to_contain_text("Write your feedback first.")
    steps.write_text("say: It was a typo.")
    field = card.get_by_label("Feedback for Claude")
    await write(field, "Why did it subtract?")
    await activate(button(card, "Send feedback"))
    await expect(field).to_have_value("")
    assert "Why did it subtract?" in (await night.heard("t1", 2))[1]
    await night.outcomes("answered", "answered")
    await activate(button(card, "Push"))
    await expect(card.locator(".outcome")).to_contain_text("pushed by", timeout=SLOW_MS)
    assert night.origin.show("feature", "@:shop.py") == GOOD.strip()

    await activate(link(page, "Timeline"))
    await night.ci("success", "feature", night.origin.tips()["feature"])
    timeline = page.locator("#timeline")
    await expect(timeline.locator("li > .line > b")).to_contain_text(
        [
            "Alert from github",
            "Ran",
            "a change for you to review",
            "Message from web",
            "Pushed",
            "Recovered",
            "passed on",
        ]
    )
    await expect(timeline.locator(".decision")).to_have_text("pushed by web (fakechat:web)")
    await check_screen(page, "timeline-task")
    await activate(link(page, "Needs you"))
    await expect(page.locator("#headline")).to_have_text("All is well")
    await expect(link(page, "Task t1")).to_contain_text("Fix passed")
    await check_screen(page, "home-fixed")


async def test_only_discard_discards_and_nothing_is_pushed(night, tabs):  # noqa: F811
    sha = night.origin.push("feature", {"shop.py": BROKEN})
    page = await tabs.open()
    await night.alert(FIX, meta={"branch": "feature", "sha": sha})
    await page.get_by_label("Feedback for Claude").fill("\x85", timeout=SLOW_MS)
    await activate(button(page, "Send feedback"))
    await expect(page.locator(".press-note")).to_contain_text("nothing was sent")
    await activate(button(page, "Discard"))
    await expect(page.locator(".outcome")).to_have_text("discarded by web")
    assert night.origin.tips()["feature"] == sha


@needs_axe
@pytest.mark.parametrize("size", SIZES)
async def test_tasks_are_started_from_the_page_and_their_conversations_are_kept_apart(rig, night, tabs):  # noqa: F811
    async def start(text, task_id):
        await activate(button(page, "New task"))
        await expect(page.locator("#new-task")).to_contain_text("You review any change")
        await write(page.get_by_label("What should Claude do?"), text)
        await check_screen(page, "new-task")
        await activate(button(page, "Start"))
        await expect(page.locator("#destination")).to_have_text(f"To api · task {task_id}")

    terminal = await rig.session("fakechat", name="docs")
    page = await tabs.open(view="home")
    shown = page.locator("#log .message:not(.progress, .notice):visible .bubble")
    await start("say: First answer", "t1")
    await expect(shown).to_have_text(["say: First answer", "First answer"], timeout=SLOW_MS)
    await start("say: Second answer", "t2")
    await expect(shown).to_have_text(["say: Second answer", "Second answer"], timeout=SLOW_MS)

    picker = page.get_by_label("Show a conversation")
    await picker.select_option("t1")
    await say(page, "say: More")
    await expect(shown).to_have_text(["say: First answer", "First answer", "say: More", "More"], timeout=SLOW_MS)
    await check_screen(page, "one-conversation")
    await picker.select_option("")
    await expect(page.locator("#destination")).to_have_text("To docs")
    await say(page, "for the terminal")
    await terminal.reply(await terminal.next_event(), "From the terminal")
    await expect(shown).to_have_count(8)
    await page.reload()
    places = ["api · task t1", "api · task t2", "api · task t1", "docs"]
    await expect(page.locator(".sent-to")).to_have_text([f"To {place}" for place in places])
    await expect(page.locator(".reply .sent-from")).to_have_text(places)
    await check_screen(page, "all-conversations")
    await button(page.locator(".assistant", has_text="Second answer"), "Reply").click()
    await expect(page.locator("#destination")).to_have_text("To api · task t2")
    assert (len(night.place.heard("t1")), len(night.place.heard("t2")), len(terminal.events)) == (2, 1, 1)


async def test_editing_a_tasks_unsent_first_message_opens_the_dialog_again(rig, night, tabs):  # noqa: F811
    tabs.expected = ("ERR_FAILED",)
    page = await tabs.open(view="home")
    await page.route("**/upload", lambda route: route.abort())
    await activate(button(page, "New task"))
    await write(page.get_by_label("What should Claude do?"), "for a sandbox")
    await activate(button(page, "Start"))
    await activate(button(page.locator(".unsent"), "Edit"))
    await expect(page.get_by_role("dialog").get_by_label("What should Claude do?")).to_have_value("for a sandbox")
    await expect(page.locator("#text")).to_have_value("")
