"""Markdown as clean HTML, within a budget. An empty result means that the text is to be shown as it is."""

import math
import re
import time
from collections.abc import Callable, Sequence
from html import unescape

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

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


class _Unfit(Exception):
    pass


def _check_cost(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. The parser tries it at every block, table row and piece of inline markup."""
    if len(state.tokens) > limits.MOST_MARKDOWN_TOKENS or time.thread_time() > state.env["deadline"]:
        raise _Unfit
    return False


def _parser(*without: str) -> MarkdownIt:
    # An image would be fetched from wherever the text says. A reference can repeat one long address without end.
    parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference", *without])
    parser.block.ruler.before("table", "cost", _check_cost, {"alt": ["blockquote"]})
    parser.inline.ruler.before("text", "cost", _check_cost)
    return parser


_REPLY = _parser()
_PLAN = _parser("link", "autolink", "entity", "escape", "strikethrough")


def of_reply(text: str) -> str:
    return _html(_REPLY, text, lambda _, tokens: tokens)


def of_plan(text: str) -> str:
    """What is approved must be what was read, so only marks that lay the text out are taken from it."""
    return _html(_PLAN, text, _with_nothing_hidden)


def words_in(html: str) -> str:
    """For a place that has room for one line."""
    return " ".join(unescape(_without_tags(html.replace("<br>", " "))).split())


def _html(parser: MarkdownIt, text: str, revise: Callable[[str, list[Token]], list[Token]]) -> str:
    if len(text) > limits.LONGEST_MARKDOWN:
        return ""
    allowed_s = limits.MARKDOWN_CPU_S if len(text) > limits.LONGEST_UNTIMED_MARKDOWN else math.inf
    env = {"deadline": time.thread_time() + allowed_s}
    try:
        return clean(parser.renderer.render(revise(text, parser.parse(text, env)), parser.options, env))
    except _Unfit:
        return ""


def _with_nothing_hidden(text: str, tokens: list[Token]) -> list[Token]:
    # A table drops the cells that it has no heading for, and the parser what is nested too deeply.
    if _BLOCK_MARKS.sub("", text) != _BLOCK_MARKS.sub("", "".join(token.info + token.content for token in tokens)):
        raise _Unfit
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
