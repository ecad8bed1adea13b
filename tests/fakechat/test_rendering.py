import itertools
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Outgoing, Prompt
from channelkit_bridges.fakechat import markdown
from channelkit_bridges.fakechat.limits import LONGEST_MARKDOWN
from channelkit_bridges.fakechat.rendering import frame_content, render_html

PIECES = [
    *(
        "<script>",
        "<img src=x onerror=a>",
        "<a href='javascript:a'>",
        "<svg>",
        "&lt;",
        '"',
        "\\",
        "a",
        " ",
        "\n",
        "\n\n",
    ),
    *("![", "[", "](", ")", "<", ">", "```", "`", "**", "|a|\n|-:|\n", "# ", "2. ", "[a]: "),
    *("javascript:a", "data:image/png;base64,AA", "https://example.test/", "//example.test", "/upload"),
]


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_markdown_runs_or_loads_anything(text):
    for tag, attributes in Tags(render_html(Outgoing("web", text, markup="markdown"))).found:
        assert tag not in ("script", "img", "svg")
        assert attributes.keys() <= {"href", "rel", "target", "start"}
        assert attributes.get("href", "https:").startswith(("https:", "mailto:"))


def test_markup_like_text_and_table_cells_are_kept():
    html = render_html(Outgoing("web", "**v1.2** (a_b) x<y! List<String>\n\n|h|\n|-|\n|cell|", markup="markdown"))
    assert html.startswith("<p><strong>v1.2</strong> (a_b) x&lt;y! List&lt;String&gt;</p>")
    assert "<td>cell</td>" in html


def test_a_pause_of_the_process_leaves_a_short_text_formatted(monkeypatch):
    monkeypatch.setattr("channelkit.api.markdown.time", SimpleNamespace(thread_time=itertools.count(step=60).__next__))
    assert markdown.render_reply("**a**") == markdown.render_plan("**a**") == "<p><strong>a</strong></p>\n"
    assert markdown.render_reply("**a** " * 1000) == ""


async def test_a_very_long_reply_is_whole_and_plain():
    text = "*a* " * LONGEST_MARKDOWN
    content = await frame_content(Outgoing("web", text, markup="markdown"))
    assert (content["text"], content["html"]) == (text, "")


async def plan_card(text, outcome=""):
    prompt = Prompt("abcde", "api", "ExitPlanMode", "", text, outcome, "plan")
    return (await frame_content(Outgoing("web", text, kind="prompt", prompt=prompt)))["prompt"]


@pytest.mark.parametrize(
    "text", ['[a](https://example.test "rm")', "![a](b)", "[a]: b", "__init__.py", "src/*/a/*.py", "**/a/**", "a\\*b"]
)
async def test_a_plan_shows_what_markdown_would_swallow(text):
    html = (await plan_card(f"# Plan\n\n**Do** {text}\n\n{text}"))["html"]
    assert (html.count(text), "<h1>Plan</h1>" in html, "<strong>Do</strong>" in html) == (2, True, True)


async def test_a_plan_keeps_its_numbers_fence_words_and_entities_or_else_is_shown_as_written():
    html = (await plan_card("1. a\n7. &#x202e;\n\n```sh then rm\nls\n```"))["html"]
    assert all(part in html for part in ('value="7"', "&amp;#x202e;", "sh then rm"))
    assert (await plan_card("|a|\n|-|\n|b|a cell too many|"))["html"] == ""


@pytest.mark.parametrize(
    ("outcome", "closing"),
    [
        ("allow sent by web", "approved by web"),
        ("allowed by web, done", "approved by web"),
        ("deny sent by denied", "sent back by denied"),
        ("denied or interrupted at the terminal", "sent back or interrupted at the terminal"),
        ("closed: the turn has ended", "closed: the turn has ended"),
    ],
)
async def test_a_plan_closes_in_its_own_words(outcome, closing):
    card = await plan_card("a", outcome)
    assert (card["outcome"], card["closing"]) == (outcome, closing)
