"""Lays out an outgoing message as Slack's blocks, in the format called Block Kit.

`SlackWorkspace` calls `content` for each text that it posts or edits, and the core calls `measure` to decide where to
split a long one.

Text goes in `rich_text` elements, which Slack shows literally. Slack's own markup, mrkdwn, is not used. It cannot
escape a backtick or an asterisk, so a command that is shown in it could close its own code block.
"""

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from channelkit import Button, Outgoing, Span
from channelkit_bridges.slack.app import Json

# `chat.update` refuses a `text` that is longer than 4,000, in a unit that Slack does not state.
LONGEST_TEXT_BYTES = 3000
# Slack refuses blocks of more than about 13,000 characters of JSON (slackapi/bolt-js, issue 2509). The difference
# leaves room for buttons.
LONGEST_BLOCKS = 9000
# These two limits come from slack_sdk.models.blocks.
MOST_BUTTONS = 25
LONGEST_LABEL = 75

# A prompt's block gets this ID, so that the bridge recognises the prompt when Slack sends the message back.
_PROMPT_BLOCK = "channelkit-prompt"
# A container is the Slack element that holds a code block, a quote or ordinary text.
_CONTAINERS = {"pre": "rich_text_preformatted", "quote": "rich_text_quote", "": "rich_text_section"}
_BUTTON_STYLES = {"allow": {"style": "primary"}, "deny": {"style": "danger"}, "default": {}}
_IN_ADDRESS = r"[\w\-.~:/?#@!&+,;=%]"
# The first group matches a web address only if it is a whole word. So no link is made out of a part of
# `git+https://…`, `https://$HOST/` or `https://x.test/{id}`.
_BARE_ADDRESS = re.compile(
    rf"""(?<![A-Za-z0-9+|/])(https?://\w(?:{_IN_ADDRESS}|\({_IN_ADDRESS}*+\))*?)
    (?=[.,;:!?]{{0,3}}(?:[\s)\]"'>]|[^\w\x00-\x7f]|\Z))
    | https?://(?:{_IN_ADDRESS}|[()])*+  # Any other address is skipped whole, so that the search stays linear.""",
    re.VERBOSE,
)


def content(message: Outgoing) -> Json:
    """Returns the arguments that posting and editing a message have in common. `text` is what a notification shows."""
    body: Json = {"type": "rich_text", "elements": list(_containers(message))}
    if message.kind == "prompt":
        body["block_id"] = _PROMPT_BLOCK
    blocks = [body]
    if message.buttons:
        blocks.append({"type": "actions", "elements": list(map(_button, message.buttons))})
    return {"text": html.escape(message.text, quote=False), "blocks": blocks, "parse": "none", "link_names": False}


def measure(message: Outgoing) -> int:
    """Returns the message's size, on a scale where `LONGEST_TEXT_BYTES` is the limit.

    Slack limits both the text and the JSON of the blocks, so this is whichever of them is nearer to its own limit.
    """
    text_bytes = len(html.escape(message.text, quote=False).encode(errors="replace"))
    json_length = len(json.dumps(list(_containers(message)), ensure_ascii=False))
    return max(text_bytes, json_length * LONGEST_TEXT_BYTES // LONGEST_BLOCKS)


def is_prompt(raw: Mapping[str, Any]) -> bool:
    """Returns whether a message that came from Slack is marked as one of the bridge's prompts."""
    return any(block.get("block_id") == _PROMPT_BLOCK for block in raw.get("blocks") or ())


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
    """Splits the text wherever a span starts or ends, and yields each piece with the spans that cover it."""
    edges = {0, len(message.text), *(edge for span in message.spans for edge in (span.start, span.end))}
    pending = list(reversed(message.spans))
    covering: list[Span] = []
    for start, end in pairwise(sorted(edges)):
        while pending and pending[-1].start <= start:
            covering.append(pending.pop())
        covering = [span for span in covering if span.end > start]
        yield message.text[start:end], covering


def _container_of(run: tuple[str, list[Span]]) -> Span | None:
    """Returns the code block or quote that a piece of text is in. Slack cannot nest these, so the innermost wins."""
    return next((span for span in reversed(run[1]) if span.style in _CONTAINERS), None)


def _containers(message: Outgoing) -> Iterator[Json]:
    """Yields one container for each code block, quote and stretch of ordinary text."""
    for container, runs in groupby(_runs(message), _container_of):
        style = container.style if container else ""
        linkify = message.kind == "reply" and style != "pre"
        elements = [element for text, spans in runs for element in _elements(text, spans, linkify) if element["text"]]
        yield {"type": _CONTAINERS[style], "elements": elements}


def _elements(text: str, spans: Sequence[Span], linkify: bool) -> Iterator[Json]:
    """Yields the text and link elements for one piece of text. With `linkify`, bare addresses become links."""
    styles = {span.style: True for span in spans if span.style in ("bold", "italic", "strike", "code")}
    style = {"style": styles} if styles else {}
    link = next((span.detail for span in spans if span.style == "link"), "")
    pieces = _with_addresses(text) if linkify and not link and "code" not in styles else [(text, link)]
    for piece, address in pieces:
        yield {"type": "link" if address else "text", "text": piece, **({"url": address} if address else {}), **style}


def _with_addresses(text: str) -> Iterator[tuple[str, str]]:
    """Yields the text in pieces, as pairs of the piece and its link. The link is "" unless the piece is an address."""
    position = 0
    for found in _BARE_ADDRESS.finditer(text):
        address = found[1]
        if address:
            yield text[position : found.start()], ""
            yield address, address
            position = found.end()
    yield text[position:], ""
