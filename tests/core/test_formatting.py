"""Markdown to spans, and splitting."""

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Outgoing
from channelkit.outbound.markdown import from_markdown
from channelkit.outbound.rich_text import RichText
from channelkit.outbound.splitting import split

FAMILY = "👨‍👩‍👧‍👦"
PIECES = ["word", "x1", " ", "\n", "\n\n", "*", "**", "_", "`", "```\n", "> ", "- ", "1. ", "# ", "|", "|---|", "~~"]
PIECES += ["[", "](https://e.com/a)", "<b>", "&amp;", "\\", "$A", FAMILY, "é", "😀"]
markdown = st.lists(st.sampled_from(PIECES), max_size=80).map("".join)
seeded = settings(derandomize=True, max_examples=150, database=None, deadline=None)


def units(rich):
    return len(rich.text.encode("utf-16-le")) // 2


def styled(rich):
    return [(span.style, rich.text[span.start : span.end]) for span in rich.spans]


@pytest.mark.parametrize(
    "text",
    [
        "List<String>",
        "$A/$B",
        "a || b || c",
        "<div>x</div>",
        "__init__.py",
        "2*3*4",
        r"C:\.git\x",
        "&lt;",
        "items[0](x)",
        "@everyone",
    ],
)
def test_what_only_looks_like_markup_is_kept(text):
    assert from_markdown(text) == RichText(text)


def test_formatting_becomes_spans():
    rich = from_markdown("**v1.2** (a_b) x<y! `code`\n\n```py\na = 1\n```")
    assert rich.text == "v1.2 (a_b) x<y! code\n\na = 1"
    assert styled(rich) == [("bold", "v1.2"), ("code", "code"), ("pre", "a = 1")]


@pytest.mark.parametrize(("rows", "width"), [(3, 1), (40, 1), (40, 200)])
def test_every_cell_of_a_table_appears(rows, width):
    cells = [[f"r{row}c{column}" + "x" * width for column in range(3)] for row in range(rows)]
    lines = ["| " + " | ".join(row) + " |" for row in cells]
    source = "\n".join([lines[0], "|-|-|-|", *lines[1:]])
    text = from_markdown(source).text
    assert all(cell in text for row in cells for cell in row)
    assert len(text) < 2 * len(source)


@pytest.mark.parametrize(
    "text",
    ["a" * 4095 + FAMILY, "a" * 4090 + FAMILY, "😀" * 3000, "a" + "🇩🇪" * 3000],
    ids=["before", "inside", "astral", "flags"],
)
def test_a_cut_never_breaks_a_cluster(text):
    parts = list(split(RichText(text), 4096, units))
    assert all(units(part) <= 4096 for part in parts)
    assert [cluster for part in parts for cluster in regex.findall(r"\X", part.text)] == regex.findall(r"\X", text)


@pytest.mark.parametrize("length", range(1990, 2011))
def test_each_part_of_a_code_block_is_balanced(length):
    def fenced(rich):
        return Outgoing("", rich.text, spans=rich.spans).render(
            str, lambda span, code: f"```{span.detail}\n{code}\n```"
        )

    source = "x" * length + "\n\n```python\n" + "print('line')\n" * 300 + "```"
    parts = [fenced(part) for part in split(from_markdown(source), 2000, lambda rich: len(fenced(rich)))]
    assert all(len(part) <= 2000 and part.count("```") % 2 == 0 for part in parts)
    assert "".join(parts).count("print('line')") == 300


@seeded
@given(markdown)
def test_no_letter_or_digit_is_lost_and_spans_nest(source):
    rich = from_markdown(source)
    shown = rich.text + "".join(span.detail for span in rich.spans)
    assert all(shown.count(word) >= source.count(word) for word in ("word", "x1", "$A", FAMILY, "<b>"))
    assert Outgoing("", rich.text, spans=rich.spans).render(str, lambda _, inside: inside) == rich.text


@seeded
@given(markdown, st.integers(30, 200), st.booleans())
def test_parts_fit_and_join_to_the_whole(source, limit, at_breaks):
    rich = from_markdown(source)
    parts = list(split(rich, limit, units, at_breaks=at_breaks))
    assert all(units(part) <= limit and part.text.strip() for part in parts)
    assert all(0 <= span.start < span.end <= len(part.text) for part in parts for span in part.spans)
    assert "".join("".join(part.text for part in parts).split()) == "".join(rich.text.split())


CODE = [r"E:\shop\_build\logs\*.txt", r"\\nas\#tmp", r"dir\_x", r"\[a-z\]+\.py", r"a\|b", r"\*.log", "make\\\nall"]
CODE += [
    "*.py",
    "src/**/*.ts",
    "**/*.md",
    "test_*",
    "*args",
    "**kwargs",
    "a*b*c",
    "(a*b)*(c*d)",
    "[a-z]*[0-9]*",
    "2**3**4",
]
CODE += [
    "_private",
    "class_",
    "__init__.py",
    "a_b_c",
    "_build/_static_/x",
    "~/a",
    "HEAD~2",
    "x[0](y)",
    "T<U>",
    "the",
    "and",
]


@settings(seeded, max_examples=500)
@given(st.lists(st.sampled_from(CODE), min_size=1, max_size=6), st.sampled_from([" ", ", "]))
def test_what_is_written_about_code_loses_no_character_and_gains_no_link(words, gap):
    assert from_markdown(text := f"See {gap.join(words)}") == RichText(text)


@pytest.mark.parametrize(
    ("source", "text", "spans"),
    [
        ("**原因：**缓存", "原因：缓存", [("bold", "原因：")]),
        ("这是**“重点”**内容", "这是“重点”内容", [("bold", "“重点”")]),
        (
            "*so* _so_ (*a b*). _Not this._",
            "so so (a b). Not this.",
            [("italic", each) for each in ("so", "so", "a b", "Not this.")],
        ),
        (
            "**`a/b`**, **.env**: ***x***",
            "a/b, .env: x",
            [("bold", "a/b"), ("code", "a/b"), ("bold", ".env"), ("italic", "x"), ("bold", "x")],
        ),
        (r"\*not italic\*", "*not italic*", []),
        ("**a** [app](http://localhost:3000)", "a app (http://localhost:3000)", [("bold", "a")]),
        ("[report](file:///tmp/r.html)", "report (file:///tmp/r.html)", []),
    ],
)
def test_what_is_meant_as_formatting(source, text, spans):
    assert ((rich := from_markdown(source)).text, styled(rich)) == (text, spans)


def test_wide_characters_line_up_in_a_table():
    lines = from_markdown("| 名前 | n |\n|-|-|\n| a | 1 |\n| ✅é | 2 |").text.splitlines()
    assert [line.split("|")[0] for line in lines if "|" in line] == ["名前 ", "a    ", "✅é  "]
