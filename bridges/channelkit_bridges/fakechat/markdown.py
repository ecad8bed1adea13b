"""Markdown as clean HTML, within a budget. An empty result means that the text is to be shown as it is."""

import re
from collections.abc import Sequence
from html import unescape

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token

from channelkit import BoundedMarkdown
from channelkit_bridges.fakechat import limits

clean = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "code"),
        *("strong", "em", "s", "a", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"a": {"href"}, "ol": {"start"}, "li": {"value"}},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
).clean
_without_tags = nh3.Cleaner(tags=set()).clean
_BLOCK_MARKS = re.compile(r"[\s#*_`~|>+:=.)-]+")


class _Renderer:
    def __init__(self, *without: str) -> None:
        # An image would be fetched from wherever the text says. A reference can repeat one long address without end.
        self._parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference", *without])
        self.parse = BoundedMarkdown(
            self._parser,
            longest=limits.LONGEST_MARKDOWN,
            cpu_s=limits.MARKDOWN_CPU_S,
            most_tokens=limits.MOST_MARKDOWN_TOKENS,
        ).parse

    def html(self, tokens: list[Token]) -> str:
        return clean(self._parser.renderer.render(tokens, self._parser.options, {}))


_REPLY = _Renderer()
_PLAN = _Renderer("link", "autolink", "entity", "escape", "strikethrough")


def of_reply(text: str) -> str:
    tokens = _REPLY.parse(text)
    return _REPLY.html(tokens) if tokens else ""


def of_plan(text: str) -> str:
    """What is approved must be what was read, so only marks that lay the text out are taken from it."""
    tokens = _PLAN.parse(text)
    if not tokens or _drops_words(text, tokens):
        return ""
    return _PLAN.html(_with_nothing_hidden(tokens))


def words_in(html: str) -> str:
    """For a place that has room for one line."""
    return " ".join(unescape(_without_tags(html.replace("<br>", " "))).split())


def _drops_words(text: str, tokens: list[Token]) -> bool:
    """A table drops the cells that it has no heading for, and the parser what is nested too deeply."""
    return _BLOCK_MARKS.sub("", text) != _BLOCK_MARKS.sub("", "".join(token.info + token.content for token in tokens))


def _with_nothing_hidden(tokens: list[Token]) -> list[Token]:
    shown = []
    for token in tokens:
        if token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)
        if token.type == "fence" and token.info:
            shown.append(Token("code_inline", "code", 0, content=token.info))
        _keep_marks(token.children or ())
        shown.append(token)
    return shown


def _keep_marks(inline: Sequence[Token]) -> None:
    """`__init__.py` and `src/*/a/*.py` are names. Only `**` that is not beside a slash is taken for emphasis."""
    opened: list[int] = []
    for index, token in enumerate(inline):
        if token.nesting == 1:
            opened.append(index)
        elif token.nesting == -1:
            start = opened.pop()
            edges = inline[start + 1].content[:1], inline[index - 1].content[-1:]
            if token.markup != "**" or "/" in edges:
                for mark in (inline[start], token):
                    mark.type, mark.content = "text", mark.markup
