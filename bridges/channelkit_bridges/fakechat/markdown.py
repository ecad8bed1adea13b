"""Renders Claude's Markdown as sanitized HTML, for the page's chat, its plan cards and its Activity view.

Parsing is limited in length, tokens and CPU time. Past a limit, the functions here return an empty string, and the
page shows the plain text instead.
"""

import re
from collections.abc import Sequence
from html import unescape

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token

from channelkit import BoundedMarkdown
from channelkit_bridges.fakechat import limits

sanitize = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "code"),
        *("strong", "em", "s", "a", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"a": {"href"}, "ol": {"start"}, "li": {"value"}},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
).clean
"""Returns the HTML with every tag, attribute and kind of link removed that the page does not allow."""
_strip_tags = nh3.Cleaner(tags=set()).clean
_TASK_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_LAYOUT_CHARACTERS = re.compile(r"[\s#*_`~|>+:=.)-]+")
"""Matches white space and the characters that Markdown uses for layout."""


class _HtmlRenderer:
    """Parses Markdown within the limits, with some of its syntax turned off, and renders the tokens as HTML."""

    def __init__(self, *disabled_rules: str) -> None:
        # Images are off because the browser would fetch one from wherever the text says. Reference links are off
        # because a short text could use them to repeat a long address any number of times.
        self._parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference", *disabled_rules])
        self.parse = BoundedMarkdown(
            self._parser,
            longest=limits.LONGEST_MARKDOWN,
            cpu_s=limits.MARKDOWN_CPU_S,
            most_tokens=limits.MOST_MARKDOWN_TOKENS,
        ).parse

    def to_html(self, tokens: list[Token]) -> str:
        _draw_task_boxes(tokens)
        return sanitize(self._parser.renderer.render(tokens, self._parser.options, {}))


_REPLY_RENDERER = _HtmlRenderer()
_PLAN_RENDERER = _HtmlRenderer("link", "autolink", "entity", "escape", "strikethrough")
"""A plan is rendered without the syntax that would hide, replace or cross out any of its text."""


def render_reply(text: str) -> str:
    """Returns the reply as HTML, or an empty string if it is past a limit."""
    tokens = _REPLY_RENDERER.parse(text)
    return _REPLY_RENDERER.to_html(tokens) if tokens else ""


def render_plan(text: str) -> str:
    """Returns the plan as HTML, or an empty string if it is past a limit or if rendering would lose any of its words.

    The user must be able to read everything that they approve, so only the characters that lay it out are removed.
    """
    tokens = _PLAN_RENDERER.parse(text)
    if not tokens or _loses_words(text, tokens):
        return ""
    return _PLAN_RENDERER.to_html(_with_nothing_hidden(tokens))


def to_one_line(html: str) -> str:
    """Returns the HTML's text on one line, for a quote or a row in a list."""
    return " ".join(unescape(_strip_tags(html.replace("<br>", " "))).split())


def _draw_task_boxes(tokens: list[Token]) -> None:
    """Replaces the `[ ]` or `[x]` at the start of a list item with a box."""
    for item, inline in zip(tokens, tokens[2:], strict=False):
        first = inline.children[0] if item.type == "list_item_open" and inline.children else None
        if first and first.type == "text" and first.content[:4] in _TASK_BOXES:
            first.content = _TASK_BOXES[first.content[:4]] + first.content[4:]


def _loses_words(text: str, tokens: list[Token]) -> bool:
    """Returns whether the tokens lack any of the text, apart from its layout.

    The parser drops a table's cells if they have no heading, and anything that is nested too deeply.
    """
    parsed_text = "".join(token.info + token.content for token in tokens)
    return _LAYOUT_CHARACTERS.sub("", text) != _LAYOUT_CHARACTERS.sub("", parsed_text)


def _with_nothing_hidden(tokens: list[Token]) -> list[Token]:
    """Returns the tokens, changed to show what HTML would otherwise leave out.

    That is each list item's own number, the text after a code block's opening fence, and most emphasis marks.
    """
    shown = []
    for token in tokens:
        if token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)
        if token.type == "fence" and token.info:
            shown.append(Token("code_inline", "code", 0, content=token.info))
        _restore_emphasis_marks(token.children or ())
        shown.append(token)
    return shown


def _restore_emphasis_marks(inline: Sequence[Token]) -> None:
    """Turns emphasis back into the characters that were written, except for a `**` with no slash just inside it.

    In a plan, those characters are often part of a name, such as `__init__.py` or `src/*/a/*.py`.
    """
    opening_indexes: list[int] = []
    for index, token in enumerate(inline):
        if token.nesting == 1:
            opening_indexes.append(index)
        elif token.nesting == -1:
            start = opening_indexes.pop()
            inner_edges = inline[start + 1].content[:1], inline[index - 1].content[-1:]
            if token.markup != "**" or "/" in inner_edges:
                for mark in (inline[start], token):
                    mark.type = "text"
                    mark.content = mark.markup
