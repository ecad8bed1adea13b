"""Writes an outgoing message's text and formatting in Discord's Markdown, so that every character shows as itself.

The bridge calls `render` to send, edit or measure a message. Discord has no plain-text mode, so all text is escaped.
Discord also finds a closing marker with a pattern that ignores code and links. Styles are therefore never nested here:
the text is cut into runs of uniform style, and each run opens and closes its own markers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from urllib.parse import quote

from channelkit import Outgoing, Span

# A zero-width space keeps neighbouring markers apart. It is also the only way to put three backticks in a code block,
# where a backslash escapes nothing.
ZERO_WIDTH = "\u200b"

_MARKERS = {"strike": "~~", "bold": "**", "italic": "*"}
_SPECIAL = re.compile(
    r"""[\\*_~|`\[\]<]                # These are markers. Any "<" may open a link, even across lines and code blocks.
      | (?<=\])\(                     # This would end an earlier link's label, even though the bracket is escaped.
      | :(?=//|[\w+-]+:)              # This would be part of a link, or start an emoji's name.
      | ^[^\S\n]*(?:[>\#+-]|\d+\.)    # This would start a quotation, a heading, small print or a list.
    """,
    re.VERBOSE | re.MULTILINE,
)
"""Matches text that Discord could take for markup. The last character of each match gets a backslash."""
_IN_ADDRESS = r"[\w.:/?#@!$&+,;=%-]"
_ADDRESS = re.compile(rf"(https?://\w(?:{_IN_ADDRESS}|~(?!~)|\({_IN_ADDRESS}*\))*(?<![.:?!,;]))")
"""Matches and captures a web address, without any punctuation that follows it."""

Run = tuple[str, dict[str, Span]]
"""A piece of text, and the spans that cover all of it, keyed by their style."""


def render(message: Outgoing) -> str:
    """Returns the `content` of the Discord message that displays `message`."""
    # Addresses in a prompt stay literal text, so that an approver reads exactly what was asked and gets no link to
    # follow.
    links = message.kind != "prompt"
    blocks = []
    for quoted, runs in groupby(_runs(message), lambda run: "quote" in run[1]):
        block = ""
        for text, spans in runs:
            piece = _render_run(text, spans, links)
            if block.endswith(("*", "~", "`")) and piece[0] in "*~`":
                block += ZERO_WIDTH
            block += piece
        blocks.append("> " + block.replace("\n", "\n> ") if quoted else block)
    return "".join(blocks)


def _runs(message: Outgoing) -> Iterator[Run]:
    """Cuts a message's text wherever a span starts or ends, and yields each piece with its spans."""
    starting = defaultdict(list)
    for span in message.spans:
        starting[span.start].append(span)
    active: list[Span] = []
    for start, end in pairwise(sorted({0, len(message.text), *starting, *(span.end for span in message.spans)})):
        active = [span for span in (*active, *starting[start]) if span.end > start]
        yield message.text[start:end], {span.style: span for span in active}


def _render_run(text: str, spans: dict[str, Span], links: bool) -> str:
    """Returns the Markdown for one run. With `links`, web addresses in ordinary text become links."""
    block = spans.get("pre")
    if block:
        inside = re.sub("`{3,}", lambda ticks: ZERO_WIDTH.join(ticks[0]), text)
        return f"```{block.detail}\n{inside}\n```"
    link = spans.get("link")
    # A bracket would end a link's label, and it cannot be escaped inside code. Such a label loses its code style.
    if "code" in spans and not (link and re.search(r"[\[\]\\]", text)):
        return _linked(_code(text), link)
    if link and text == link.detail:
        link = None
    markers = "".join(marker for style, marker in _MARKERS.items() if style in spans)
    if not markers and not link:
        return _plain(text, links)

    def styled(line: re.Match[str]) -> str:
        return _linked(markers + _plain(line[0], links and not link) + markers[::-1], link)

    # Each line is styled without its outer white space, because Discord ignores a marker that is next to white space.
    return re.sub(r"\S(?:.*\S)?", styled, text)


def _code(text: str) -> str:
    """Returns the text as inline code, with any backticks in it kept apart from each other and from the markers."""
    if "`" not in text:
        return f"`{text}`"
    return f"``{re.sub('^(?=`)|(?<=`)(?=`|$)', ZERO_WIDTH, text)}``"


def _linked(label: str, link: Span | None) -> str:
    """Returns the label as a link to the span's address, or unchanged if there is no span."""
    return f"[{label}](<{quote(link.detail, safe=':/?#@!$&+,;=%', errors='replace')}>)" if link else label


def _plain(text: str, links: bool) -> str:
    """Escapes ordinary text. With `links`, web addresses are put between angle brackets instead.

    A backslash inside an address would become part of it.
    """
    pieces = _ADDRESS.split(text) if links else [text]
    return "".join(f"<{piece}>" if index % 2 else _escape(piece) for index, piece in enumerate(pieces))


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)
