"""An outgoing message as the fields of a frame. `html` is the only field that the page does not treat as text."""

import asyncio
import json
import re
import time
from dataclasses import asdict
from html import escape

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from channelkit import Outgoing, Prompt, Span
from channelkit_bridges.fakechat.limits import LONGEST_MARKDOWN, MARKDOWN_CPU_S, MOST_MARKDOWN_TOKENS
from channelkit_bridges.fakechat.transcript import Frame


class _TooCostly(Exception):
    pass


def _check_cost(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. The parser tries it at every block, table row and piece of inline markup."""
    if len(state.tokens) > MOST_MARKDOWN_TOKENS or time.thread_time() > state.env["deadline"]:
        raise _TooCostly
    return False


# An image would be fetched from wherever the text says. A reference can repeat one long address without end.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference"])
_MARKDOWN.block.ruler.before("table", "cost", _check_cost, {"alt": ["blockquote"]})
_MARKDOWN.inline.ruler.before("text", "cost", _check_cost)
_CLEANER = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "code"),
        *("strong", "em", "s", "a", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"a": {"href"}, "ol": {"start"}},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
)
_TAGS = {"bold": "strong", "italic": "em", "strike": "s", "code": "code", "pre": "pre", "quote": "blockquote"}
_TITLES = {
    "permission": "Claude asks to use {tool}",
    "plan": "Claude asks you to approve a plan",
    "post": "Claude asks to post this in public",
}
_HARMLESS_ESCAPE = re.compile(r'\\[\\"/nt]')


async def content_of(message: Outgoing) -> Frame:
    content: Frame = {"kind": message.kind, "text": message.text, "buttons": list(map(asdict, message.buttons))}
    if message.prompt:
        return content | {"prompt": _card(message.prompt)}
    formatted = (message.markup or message.spans) and len(message.text) <= LONGEST_MARKDOWN
    return content | {"html": await asyncio.to_thread(html_of, message) if formatted else ""}


def html_of(message: Outgoing) -> str:
    """Empty if the text is to be shown as it is."""
    if message.markup:
        try:
            return _CLEANER.clean(_MARKDOWN.render(message.text, {"deadline": time.thread_time() + MARKDOWN_CPU_S}))
        except _TooCostly:
            return ""
    html = message.render(lambda text: escape(text).replace("\n", "<br>"), _wrap)
    # A block brings its own line breaks.
    return _CLEANER.clean(re.sub(r"(?:<br>){0,2}(</?(?:pre|blockquote)>)(?:<br>){0,2}", r"\1", html))


def _wrap(span: Span, inside: str) -> str:
    if span.style == "link":
        return f'<a href="{escape(span.detail)}">{inside}</a>'
    tag = _TAGS[span.style]
    return f"<{tag}>{escape(inside) if span.style in ('code', 'pre') else inside}</{tag}>"


def _card(prompt: Prompt) -> Frame:
    title = _TITLES.get(prompt.kind, "Claude asks").format(tool=prompt.tool_name)
    fields = fields_of(prompt.input_preview) if prompt.kind == "permission" else []
    return {**asdict(prompt), "title": title, "fields": fields}


def fields_of(preview: str) -> list[tuple[str, str]]:
    """A tool's input as names and values, so that a command reads as it will run. Empty if that could hide anything.

    The core has written out hidden characters, but not those that are still JSON escapes.
    """
    if not preview.lstrip().startswith("{") or "\\" in _HARMLESS_ESCAPE.sub("", preview):
        return []
    try:
        # As pairs, since a dict would drop a repeated name.
        pairs = json.loads(preview, object_pairs_hook=list)
    except (ValueError, RecursionError):
        return []
    if not all(name.isidentifier() and isinstance(value, str | int) for name, value in pairs):
        return []
    return [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in pairs]
