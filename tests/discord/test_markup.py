import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from channelkit import Outgoing, Span
from channelkit.outbound.markdown import from_markdown
from channelkit.testing.discord import shown
from channelkit_bridges.discord.markup import render

PIECES = [
    *"*_~|`\\[]()<>#-+:@ \n.aé1",
    *("**", "__", "~~", "||", "``", "```", "> ", ">>> ", "# ", "-# ", "1. ", "- ", "\n\n", ":smile:", "<@7>", "<t:1>"),
    *("https://a.b/c_d", "http://", "[x](https://a.b)", "](https://a.b/(x))", "sh\n"),
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=20).map("".join)
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def rendered(markdown):
    rich = from_markdown(markdown)
    return render(Outgoing("1", rich.text, spans=rich.spans))


def reading(content):
    return "".join(piece.text for piece in shown(content))


@pytest.mark.parametrize(
    ("markdown", "content"),
    [
        ("**bold** *it* ~~no~~ `a_b`", "**bold** *it* ~~no~~ `a_b`"),
        ("**see `a**b` now**", "**see** `a**b` **now**"),
        (
            "[the **run**](https://ci.example/a_(b))",
            "[the](<https://ci.example/a_%28b%29>) [**run**](<https://ci.example/a_%28b%29>)",
        ),
        ("See https://ci.example/a_b_c?x=1.", "See <https://ci.example/a_b_c?x=1>."),
        ("> one\n> two\n\nafter", "> one\n> two\n\nafter"),
        ("```py\nprint('*')\n```", "```py\nprint('*')\n```"),
        ("List<String>, $A/$B, a || b", r"List\<String>, $A/$B, a \|\| b"),
    ],
)
def test_markdown_becomes_discords_own(markdown, content):
    assert rendered(markdown) == content


@seeded
@given(texts)
def test_plain_text_reads_as_it_was_written(text):
    pieces = shown(render(Outgoing("1", text)))
    assert "".join(piece.text for piece in pieces) == text
    assert all(piece.styles <= {"link"} for piece in pieces)


@seeded
@given(texts)
def test_formatted_text_loses_and_gains_no_visible_character(markdown):
    text, content = from_markdown(markdown).text, rendered(markdown)
    assert re.sub(r"\s", "", reading(content)) == re.sub(r"\s", "", text)
    assert len(content) >= len(text)


@seeded
@given(texts, texts, texts.filter(str.strip))
@example("", "<", "http://a>b")
def test_nothing_in_a_prompt_can_hide_or_restyle_its_command(title, description, command):
    before = f"T{title}\n{description}\n"
    spans = (Span("bold", 0, len(title) + 1), Span("pre", len(before), len(before + command)))
    pieces = shown(render(Outgoing("1", f"{before}{command}\nfooter", spans=spans, kind="prompt")))
    *above, block, footer = pieces
    assert "".join(piece.text for piece in above) == before
    assert all(piece.styles <= {"bold"} for piece in above)
    assert (block, footer) == ((command.strip("\n"), {"pre"}), ("\nfooter", set()))


CODE = [
    *(
        "NOTES.md",
        "/tmp",
        "path/@name",
        "src/**/*.py",
        "__init__",
        "a*b*c",
        "x_1",
        "a || b",
        "~/a~",
        "a[0](x)",
        "C:\\_x",
    ),
    *("List<T>", "<@7>", "<#1>", "std::x::y", "$A", "#include", "ssh://box/a_b", "<a:/b>", "2^n - 1", "-# x", "1. "),
    *(" ", " ", "\n", "**", "`", "\n```\n", "\n\n| a_1 | *.md |\n|---|---|\n| <b> | [x] |\n\n"),
]


@seeded
@given(st.lists(st.sampled_from(CODE), min_size=1, max_size=20).map("".join))
def test_code_loses_no_character_and_gains_no_link(markdown):
    pieces = shown(rendered(markdown))
    assert "".join("".join(piece.text for piece in pieces).split()) == "".join(from_markdown(markdown).text.split())
    assert not any(piece.styles & {"link", "hidden"} for piece in pieces)
