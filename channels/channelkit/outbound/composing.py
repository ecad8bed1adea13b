"""Turns a text into messages that one bridge can send: formatted as it can show them, and split to fit its limit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Outgoing
from channelkit.outbound.rich_text import RichText, join

MOST_PARTS = 10
"""An answer that would take more messages than this is sent as a file, if the bridge can do that."""
SMALLEST_CHUNK = 16
READABLE_LABEL_CHARACTERS = 30
"""A phone shows about this much of a button's label."""
_PUNCTUATION = re.compile(r"[\\`*_~\[\]<>&]")
_LINE_START = re.compile(r"^(?!\Z)", re.MULTILINE)
# In a code block in one of these languages, a tab may not be the same as spaces.
_NEED_TABS = ("", "text", "txt", "make", "makefile", "mk", "tsv", "diff", "patch", "sh", "bash", "shell")


def text_limit(handle: BridgeHandle, *, preferred: bool) -> int | None:
    """Returns the platform's limit on a message's length or, with `preferred`, the user's `textChunkLimit` if that is
    lower.
    """
    limits = [handle.bridge.limits.text] if handle.bridge.limits.text else []
    chosen = handle.policy().text_chunk_limit if preferred else 0
    if chosen:
        limits.append(max(chosen, SMALLEST_CHUNK))
    return min(limits, default=None)


def fits(handle: BridgeHandle, message: Outgoing) -> bool:
    limit = handle.bridge.limits.text
    return limit is None or handle.bridge.measure(message) <= limit


def parts(
    handle: BridgeHandle, rich: RichText, like: Outgoing, *, reserve: int = 0, plain: bool = False
) -> Iterator[Outgoing]:
    """Splits a text to fit the bridge, and yields a copy of the message `like` for each piece.

    `reserve` keeps room in each piece for what a later edit will add. With `plain`, the pieces have no formatting even
    if the bridge can show it.
    """
    bridge = handle.bridge
    is_plain = plain or not bridge.spans

    def as_message(piece: RichText) -> Outgoing:
        if is_plain:
            return replace(like, text=_with_blocks_marked(piece), spans=())
        return replace(like, text=piece.text, spans=piece.spans)

    if is_plain:
        rich = _only_blocks(rich) if like.kind == "prompt" else rich.plain()
    limit = text_limit(handle, preferred=like.kind == "reply")
    if limit is not None:
        limit -= min(reserve, limit // 2)
    if limit is None or (len(rich.text) <= limit and bridge.measure(as_message(rich)) <= limit):
        yield as_message(rich)
        return
    from channelkit.outbound.splitting import split

    at_breaks = handle.policy().chunk_mode == "newline"
    yield from map(as_message, split(rich, limit, lambda piece: bridge.measure(as_message(piece)), at_breaks=at_breaks))


def _only_blocks(rich: RichText) -> RichText:
    """Returns the text with no formatting but its code blocks."""
    pieces: list[RichText] = []
    position = 0
    for block in (each for each in rich.spans if each.style == "pre"):
        pieces += rich.cut(position, block.start).plain(), RichText(rich.text[block.start : block.end]).styled("pre")
        position = block.end
    return join([*pieces, rich.cut(position, len(rich.text)).plain()])


def _with_blocks_marked(piece: RichText) -> str:
    """Starts each line of a block with a bar. With no formatting, a command could otherwise pass for a card's words."""
    texts: list[str] = []
    position = 0
    for block in piece.spans:
        texts += piece.text[position : block.start], _LINE_START.sub("│ ", piece.text[block.start : block.end])
        position = block.end
    return "".join([*texts, piece.text[position:]])


def from_claude(handle: BridgeHandle, text: str, text_format: str, like: Outgoing, heading: str = "") -> list[Outgoing]:
    """Returns the messages for something that Claude wrote, under an optional bold heading.

    If the bridge can send files, this stops after `MOST_PARTS` + 1 messages, so that the caller can send a file
    instead.
    """
    if text_format in handle.bridge.markups and (not heading or text_format == "markdown"):
        literal = _PUNCTUATION.sub(r"\\\g<0>", heading)
        marked_up = replace(like, text=f"**{literal}**\n\n{text}" if heading else text, markup=text_format)
        if fits(handle, marked_up):
            return [marked_up]
    rich = as_rich_text(text, text_format)
    if heading:
        rich = join([RichText(heading).styled("bold"), rich], "\n")
    return list(islice(parts(handle, rich, like), MOST_PARTS + 1 if handle.bridge.limits.file_bytes else None))


def as_rich_text(text: str, text_format: str) -> RichText:
    """Returns something that Claude wrote as text with spans. Any format but "text" is read as Markdown."""
    return RichText(text) if text_format == "text" else _parsed(text)


def blocks_that_need_tabs(text: str) -> list[str]:
    """Returns the code blocks in some Markdown that would be spoilt if their tabs became spaces."""
    rich = _parsed(text) if "\t" in text else RichText()
    blocks = (
        rich.text[each.start : each.end]
        for each in rich.spans
        if each.style == "pre" and each.detail.lower() in _NEED_TABS
    )
    return [f"{block}\n" for block in blocks if "\t" in block][:MOST_PARTS]


def _parsed(text: str) -> RichText:
    from channelkit.outbound.markdown import from_markdown

    return from_markdown(text)


def quoting(handle: BridgeHandle, messages: Sequence[Outgoing], message_id: str) -> list[Outgoing]:
    """Makes none, the first or all of the messages quote another, as `replyToMode` in access.json says."""
    quoted = {"off": 0, "first": 1, "all": len(messages)}[handle.policy().reply_to_mode]
    return [replace(each, reply_to=message_id) if index < quoted else each for index, each in enumerate(messages)]
