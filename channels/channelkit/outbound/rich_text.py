"""Plain text with formatting spans beside it. Every outgoing text has this form while it is put together and split.

The formatting is kept apart from the characters, so that text can be cut anywhere, and nothing in it can be read as
markup.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from channelkit.api.messages import Span, Style


@dataclass(frozen=True, slots=True)
class RichText:
    """A text and its spans. Spans nest but never cross, and outer ones come first."""

    text: str = ""
    spans: tuple[Span, ...] = ()

    def styled(self, style: Style, detail: str = "") -> "RichText":
        """Returns the text with one more style around all of it."""
        if not self.text.strip():
            return self
        # Platforms refuse a style inside itself.
        inner = (span for span in self.spans if span.style != style)
        return RichText(self.text, (Span(style, 0, len(self.text), detail), *inner))

    def cut(self, start: int, end: int) -> "RichText":
        """Returns a slice of the text, with the parts of its spans that lie inside it."""
        clipped = (
            replace(span, start=max(span.start, start) - start, end=min(span.end, end) - start)
            for span in self.spans
            if span.start < end and span.end > start
        )
        text = self.text[start:end]
        return RichText(text, tuple(span for span in clipped if text[span.start : span.end].strip()))

    def plain(self) -> "RichText":
        """Returns the text with no formatting, but with each link's address written out."""
        pieces = []
        position = 0
        for span in self.spans:
            if span.style == "link" and self.text[span.start : span.end] != span.detail:
                pieces += [self.text[position : span.end], f" ({span.detail})"]
                position = span.end
        return RichText("".join([*pieces, self.text[position:]]))


def join(pieces: Iterable[RichText | str], separator: str = "") -> RichText:
    texts: list[str] = []
    spans: list[Span] = []
    offset = 0
    for piece in pieces:
        rich = RichText(piece) if isinstance(piece, str) else piece
        spans += (Span(span.style, span.start + offset, span.end + offset, span.detail) for span in rich.spans)
        texts.append(rich.text)
        offset += len(rich.text) + len(separator)
    return RichText(separator.join(texts), tuple(spans))
