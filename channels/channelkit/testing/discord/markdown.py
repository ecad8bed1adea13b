"""Models how Discord's apps display a message's Markdown, so that tests can check what a reader would see.

Discord publishes no grammar, so this is an approximation. Like the apps, it takes the first rule that matches at each
position, and ends a style at the first closing marker.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Shown(NamedTuple):
    """A piece of displayed text, and the names of the styles that apply to all of it."""

    text: str
    styles: frozenset[str]


_CHARACTER = r"(?:\\[\s\S]|[^\\])"
"""Matches one character, or a backslash and the character that it escapes."""
# Each rule has a style, a pattern, and whether the text inside is parsed further. The pattern's first group is the text
# that is displayed.
_RULES = [
    (style, re.compile(pattern, re.MULTILINE), nests)
    for style, pattern, nests in (
        ("pre", r"```(?:[\w+#.-]+\n)?\n*([^\n][\s\S]*?)\n*```", False),
        ("quote", r"^ *>>> ([\s\S]*)", True),
        ("quote", r"^( *> .*(?:\n *> .*)*)", True),
        ("heading", r"^ *(?:#{1,3}|-#) +(.+)", True),
        ("list", r"^ *(?:[-*]|\d+\.) +(.+)", True),
        ("", r"\\([^0-9A-Za-z\s])", False),
        ("link", r"<([^: >]+:/[^ >]+)>", False),
        ("link", r"(https?://[^\s<]+[^\s<.,:;\"')\]])", False),
        ("link", rf"\[({_CHARACTER}+?)\]\(<?https?://[^\s>)]+>?\)", True),
        ("hidden", r"()(?:<(?:[@#/]|\w*:)[^\s>]+>|:(?:smile|x|100):)", False),
        ("hidden", r"\|\|()[\s\S]+?\|\|", False),
        ("bold", rf"\*\*({_CHARACTER}+?)\*\*(?!\*)", True),
        ("underline", rf"__({_CHARACTER}+?)__(?!_)", True),
        ("italic", r"\*(?=\S)((?:\\[\s\S]|[^*\\])+?)(?<!\s)\*(?!\*)", True),
        ("italic", rf"\b_({_CHARACTER}+?)_\b", True),
        ("strike", rf"~~({_CHARACTER}+?)~~", True),
        ("code", r"``(?!`)([\s\S]*?[^`])``(?!`)", False),
        ("code", r"`(?!`)([\s\S]*?[^`])`(?!`)", False),
        ("", r"([A-Za-z0-9]+|[\s\S])", False),
    )
]


def shown(content: str) -> list[Shown]:
    """Returns what a reader sees, in runs of uniform style.

    Spoilers are left out, and so is markup that Discord replaces with something else, such as a mention or an emoji.
    """
    runs: list[Shown] = []
    for piece in _parse(content, frozenset()):
        text = piece.text.replace("\u200b", "")
        if not text:
            continue
        if runs and runs[-1].styles == piece.styles:
            text = runs.pop().text + text
        runs.append(Shown(text, piece.styles))
    return runs


def _parse(source: str, styles: frozenset[str]) -> Iterator[Shown]:
    position = 0
    while position < len(source):
        style, found, nests = _first_match(source, position, styles)
        inside = re.sub(r"(?m)^ *> ", "", found[1]) if style == "quote" else found[1]
        within = styles | {style} if style else styles
        if nests:
            yield from _parse(inside, within)
        else:
            yield Shown(inside, within)
        position = found.end()


def _first_match(source: str, position: int, styles: frozenset[str]) -> tuple[str, re.Match[str], bool]:
    """Returns the first rule that applies at a position, with its match in place of its pattern."""
    for style, pattern, nests in _RULES:
        found = pattern.match(source, position)
        is_nested_quote = style == "quote" and "quote" in styles
        if found and not is_nested_quote:
            return style, found, nests
    raise AssertionError("the last rule matches any character")
