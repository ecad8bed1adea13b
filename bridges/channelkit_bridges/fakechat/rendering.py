"""An outgoing message as the fields of a frame. `html` is the only field that the page does not treat as text."""

import asyncio
import re
from dataclasses import asdict
from html import escape

from channelkit import Outgoing, Prompt, Span
from channelkit_bridges.fakechat import markdown
from channelkit_bridges.fakechat.limits import LONGEST_MARKDOWN
from channelkit_bridges.fakechat.transcript import Frame

_TAGS = {"bold": "strong", "italic": "em", "strike": "s", "code": "code", "pre": "pre", "quote": "blockquote"}
# The core words an outcome as for a tool call.
_FOR_A_PLAN = {
    r"^(?:allow sent|allowed) (.*?)(?:, done)?$": r"approved \1",
    r"^(?:deny sent|denied) ": "sent back ",
    r", before the denial by ": ", before the request for changes by ",
}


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
    card = {**asdict(prompt), "title": prompt.title}
    if prompt.kind != "plan":
        return card
    closing = prompt.outcome
    for pattern, wording in _FOR_A_PLAN.items():
        closing = re.sub(pattern, wording, closing, count=1)
    return card | {"closing": closing, "html": await asyncio.to_thread(markdown.of_plan, prompt.input_preview)}
