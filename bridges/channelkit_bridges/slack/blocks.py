"""Outgoing messages as Block Kit.

Text goes in `rich_text` elements, which Slack shows as they are. Its mrkdwn has no escape for a backtick or an
asterisk, so a command written in it could close its own code block.
"""

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from channelkit import Button, Outgoing, Span
from channelkit_bridges.slack.app import Json

# `chat.update` refuses a `text` over 4,000, in a unit that Slack does not state.
LONGEST_TEXT_BYTES = 3000
# Blocks are refused at about 13,000 characters of JSON (slackapi/bolt-js, issue 2509). The rest is for buttons.
LONGEST_BLOCKS = 9000
# From slack_sdk.models.blocks.
MOST_BUTTONS = 25
LONGEST_LABEL = 75

_PROMPT_BLOCK = "channelkit-prompt"
_CONTAINERS = {"pre": "rich_text_preformatted", "quote": "rich_text_quote", "": "rich_text_section"}
_BUTTON_STYLES = {"allow": {"style": "primary"}, "deny": {"style": "danger"}, "default": {}}
# A whole word, so that no link is made of a part of `git+https://…`, `https://$HOST/` or `https://x.test/{id}`.
_IN_ADDRESS = r"[\w\-.~:/?#@!&+,;=%]"
_BARE_ADDRESS = re.compile(
    rf"""(?<![A-Za-z0-9+|/])(https?://\w(?:{_IN_ADDRESS}|\({_IN_ADDRESS}*+\))*?)
    (?=[.,;:!?]{{0,3}}(?:[\s)\]"'>]|[^\w\x00-\x7f]|\Z))
    | https?://(?:{_IN_ADDRESS}|[()])*+  # No link, and passed over so that the search stays linear.""",
    re.VERBOSE,
)


def content(message: Outgoing) -> Json:
    """The arguments that `chat.postMessage` and `chat.update` share. `text` is what a notification shows."""
    body: Json = {"type": "rich_text", "elements": list(_containers(message))}
    if message.kind == "prompt":
        body["block_id"] = _PROMPT_BLOCK
    blocks = [body]
    if message.buttons:
        blocks.append({"type": "actions", "elements": list(map(_button, message.buttons))})
    return {"text": html.escape(message.text, quote=False), "blocks": blocks, "parse": "none", "link_names": False}


def measure(message: Outgoing) -> int:
    text_bytes = len(html.escape(message.text, quote=False).encode(errors="replace"))
    markup = len(json.dumps(list(_containers(message)), ensure_ascii=False))
    return max(text_bytes, markup * LONGEST_TEXT_BYTES // LONGEST_BLOCKS)


def is_prompt(posted: Mapping[str, Any]) -> bool:
    return any(block.get("block_id") == _PROMPT_BLOCK for block in posted.get("blocks") or ())


def _button(button: Button) -> Json:
    label = button.label if len(button.label) <= LONGEST_LABEL else f"{button.label[: LONGEST_LABEL - 1]}…"
    return {
        "type": "button",
        "text": {"type": "plain_text", "text": label, "emoji": False},
        "action_id": button.data,
        "value": button.data,
        **_BUTTON_STYLES[button.style],
    }


def _runs(message: Outgoing) -> Iterator[tuple[str, list[Span]]]:
    """Each stretch of text with the spans that cover it."""
    edges = {0, len(message.text), *(edge for span in message.spans for edge in (span.start, span.end))}
    pending = list(reversed(message.spans))
    covering: list[Span] = []
    for start, end in pairwise(sorted(edges)):
        while pending and pending[-1].start <= start:
            covering.append(pending.pop())
        covering = [span for span in covering if span.end > start]
        yield message.text[start:end], covering


def _container_of(run: tuple[str, list[Span]]) -> Span | None:
    """Slack's containers do not nest, so the innermost one wins."""
    return next((span for span in reversed(run[1]) if span.style in _CONTAINERS), None)


def _containers(message: Outgoing) -> Iterator[Json]:
    for container, runs in groupby(_runs(message), _container_of):
        style = container.style if container else ""
        linkify = message.kind == "reply" and style != "pre"
        elements = [element for text, spans in runs for element in _elements(text, spans, linkify) if element["text"]]
        yield {"type": _CONTAINERS[style], "elements": elements}


def _elements(text: str, spans: Sequence[Span], linkify: bool) -> Iterator[Json]:
    styles = {span.style: True for span in spans if span.style in ("bold", "italic", "strike", "code")}
    style = {"style": styles} if styles else {}
    link = next((span.detail for span in spans if span.style == "link"), "")
    pieces = _with_addresses(text) if linkify and not link and "code" not in styles else [(text, link)]
    for piece, address in pieces:
        yield {"type": "link" if address else "text", "text": piece, **({"url": address} if address else {}), **style}


def _with_addresses(text: str) -> Iterator[tuple[str, str]]:
    """The text in pieces, each with the address that it is, if any."""
    position = 0
    for found in _BARE_ADDRESS.finditer(text):
        if address := found[1]:
            yield text[position : found.start()], ""
            yield address, address
            position = found.end()
    yield text[position:], ""
