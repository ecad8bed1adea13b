"""Turns a message from Claude or from channelkit into the fields of a frame for the page.

The bridge calls `frame_content` for each message that it sends or edits. The page treats every field as plain text
except `html`, so that is the one that must be sanitized.
"""

import asyncio
import re
from dataclasses import asdict
from html import escape

from channelkit import Outgoing, Prompt, Span
from channelkit_bridges.fakechat import markdown
from channelkit_bridges.fakechat.conversation import Frame, conversation_fields
from channelkit_bridges.fakechat.limits import LONGEST_MARKDOWN

_TAG_BY_STYLE = {"bold": "strong", "italic": "em", "strike": "s", "code": "code", "pre": "pre", "quote": "blockquote"}
_PLAN_OUTCOME_REWORDINGS = {
    r"^(?:allow sent|allowed) (.*?)(?:, done)?$": r"approved \1",
    r"^(?:deny sent|denied) ": "sent back ",
    r", before the denial by ": ", before the request for changes by ",
}
"""The core words every prompt's outcome as for a tool call, as in "denied by web". These make it suit a plan."""


async def frame_content(message: Outgoing) -> Frame:
    """Returns the frame's `kind`, `text` and `buttons`, and either its `prompt` or its `html`."""
    content: Frame = {"kind": message.kind, "text": message.text, "buttons": list(map(asdict, message.buttons))}
    if message.silent:
        content["silent"] = True
    if message.conversation:
        content["conversation"] = conversation_fields(message.conversation)
    if message.prompt:
        return content | {"prompt": await _prompt_fields(message.prompt)}
    has_formatting = bool(message.markup or message.spans)
    if has_formatting and len(message.text) <= LONGEST_MARKDOWN:
        return content | {"html": await asyncio.to_thread(render_html, message)}
    return content | {"html": ""}


def render_html(message: Outgoing) -> str:
    """Returns sanitized HTML for a message that has Markdown or spans, or an empty string to have it shown as text."""
    if message.markup:
        return markdown.render_reply(message.text)
    html = message.render(lambda text: escape(text).replace("\n", "<br>"), _render_span)
    # A block element already starts and ends a line, so the line breaks around it would add empty ones.
    return markdown.sanitize(re.sub(r"(?:<br>){0,2}(</?(?:pre|blockquote)>)(?:<br>){0,2}", r"\1", html))


def _render_span(span: Span, inside: str) -> str:
    """Returns the HTML for one span. `inside` is already HTML, except for code, where it is the raw text."""
    if span.style == "link":
        return f'<a href="{escape(span.detail)}">{inside}</a>'
    if span.style in ("code", "pre"):
        inside = escape(inside)
    tag = _TAG_BY_STYLE[span.style]
    return f"<{tag}>{inside}</{tag}>"


async def _prompt_fields(prompt: Prompt) -> Frame:
    """Returns the fields for a prompt's card. A plan also gets `html`, and its outcome reworded as `closing`."""
    fields = {**asdict(prompt), "title": prompt.title}
    if prompt.kind != "plan":
        return fields
    closing = prompt.outcome
    for pattern, wording in _PLAN_OUTCOME_REWORDINGS.items():
        closing = re.sub(pattern, wording, closing, count=1)
    return fields | {"closing": closing, "html": await asyncio.to_thread(markdown.render_plan, prompt.input_preview)}
