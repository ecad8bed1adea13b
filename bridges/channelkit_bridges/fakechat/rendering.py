"""An outgoing message as the fields of a frame. `html` is the only field that the page does not treat as text."""

import asyncio
import json
import re
from dataclasses import asdict
from html import escape

from channelkit import Outgoing, Prompt, Span
from channelkit_bridges.fakechat import markdown
from channelkit_bridges.fakechat.limits import LONGEST_MARKDOWN
from channelkit_bridges.fakechat.transcript import Frame

_TAGS = {"bold": "strong", "italic": "em", "strike": "s", "code": "code", "pre": "pre", "quote": "blockquote"}
_TITLES = {
    "permission": "Claude asks to use {tool}",
    "plan": "Claude asks you to approve a plan",
    "post": "Claude asks to post this in public",
}
# The core words an outcome as for a tool call.
_FOR_A_PLAN = {
    r"^(?:allow sent|allowed) (.*?)(?:, done)?$": r"approved \1",
    r"^(?:deny sent|denied) ": "sent back ",
    r", before the denial by ": ", before the request for changes by ",
}
_HARMLESS_ESCAPE = re.compile(r'\\[\\"/nt]')


async def content_of(message: Outgoing) -> Frame:
    content: Frame = {"kind": message.kind, "text": message.text, "buttons": list(map(asdict, message.buttons))}
    if message.prompt:
        return content | {"prompt": await _card(message.prompt)}
    formatted = (message.markup or message.spans) and len(message.text) <= LONGEST_MARKDOWN
    return content | {"html": await asyncio.to_thread(html_of, message) if formatted else ""}


def html_of(message: Outgoing) -> str:
    """Empty if the text is to be shown as it is."""
    if message.markup:
        return markdown.of_reply(message.text)
    html = message.render(lambda text: escape(text).replace("\n", "<br>"), _wrap)
    # A block brings its own line breaks.
    return markdown.clean(re.sub(r"(?:<br>){0,2}(</?(?:pre|blockquote)>)(?:<br>){0,2}", r"\1", html))


def _wrap(span: Span, inside: str) -> str:
    if span.style == "link":
        return f'<a href="{escape(span.detail)}">{inside}</a>'
    tag = _TAGS[span.style]
    return f"<{tag}>{escape(inside) if span.style in ('code', 'pre') else inside}</{tag}>"


async def _card(prompt: Prompt) -> Frame:
    title = _TITLES.get(prompt.kind, "Claude asks").format(tool=prompt.tool_name)
    # The page shows `details`. `fields` is for scripts, and for tabs that were opened on version 0.1.
    fields = fields_of(prompt.input_preview) if prompt.kind == "permission" else []
    card = {**asdict(prompt), "title": title, "fields": fields}
    if prompt.kind != "plan":
        return card
    closing = prompt.outcome
    for pattern, wording in _FOR_A_PLAN.items():
        closing = re.sub(pattern, wording, closing, count=1)
    return card | {"closing": closing, "html": await asyncio.to_thread(markdown.of_plan, prompt.input_preview)}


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
