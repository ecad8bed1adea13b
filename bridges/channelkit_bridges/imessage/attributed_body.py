"""Decodes the `attributedBody` column, in which Messages stores a message's text with its formatting.

The column holds an `NSAttributedString`, archived in Apple's typedstream format. `rows.py` calls `text_of` for the
plain text, and `read_formatting` for what else Claude needs: strikethrough, the addresses of links, and the transcript
of a voice note.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

# In the archive, a string follows this type code.
_STRING_TYPE = b"+"
# A length below 128 is a single byte. These two bytes announce a little-endian length of 2 or 4 bytes.
_LENGTH_BYTES = {0x81: 2, 0x82: 4}

# These are the names of the attributes that the bridge reads.
_STRIKE = "__kIMTextStrikethroughAttributeName"
_LINK = "__kIMLinkAttributeName"
_TRANSCRIPT = "IMAudioTranscription"
_SOME_STRUCK = "(some of this is struck through) "

Run = tuple[str, dict[str, Any]]
"""A piece of text, and the attributes that apply to all of it."""


class FormattedBody(NamedTuple):
    """The text that Claude gets for a message, and the transcript if it is a voice note."""

    text: str
    """The text, with strikethrough written as `~~words~~` and each hidden address after its link's label."""
    transcript: str = ""


def text_of(blob: bytes) -> str | None:
    """Returns the plain text, which is the first string in the archive, or None if it cannot be read."""
    rest = blob.partition(b"NSString")[2].partition(_STRING_TYPE)[2]
    if not rest or (rest[0] > 0x7F and rest[0] not in _LENGTH_BYTES):
        return None
    start = 1 + _LENGTH_BYTES.get(rest[0], 0)
    length = int.from_bytes(rest[1:start], "little") if start > 1 else rest[0]
    return rest[start : start + length].decode(errors="replace") if start + length <= len(rest) else None


def read_formatting(text: str, blob: bytes) -> FormattedBody:
    """Decodes the formatting that changes a message's meaning.

    `text` is the message's plain text. It is used if the archive has no such formatting, or is damaged.
    """
    if not any(key.encode() in blob for key in (_STRIKE, _LINK, _TRANSCRIPT)):
        return FormattedBody(text)
    try:
        runs = list(_runs(blob))
        transcript = " ".join(str(attributes[_TRANSCRIPT]) for _, attributes in runs if attributes.get(_TRANSCRIPT))
        return FormattedBody(_marked_text(runs), transcript)
    except Exception:  # The library raises many kinds of exception for a damaged archive.
        # The warning comes first, so that a "yes" which may have been struck through cannot approve a tool call.
        return FormattedBody(_SOME_STRUCK + text if _STRIKE.encode() in blob else text)


def _runs(blob: bytes) -> Iterator[Run]:
    """Yields each run of the text with its attributes.

    In the archive, the string is followed by a pair of numbers for each run: the number of its dictionary of
    attributes, and its length in UTF-16 units. The dictionary itself follows the first pair that uses its number.
    """
    import typedstream  # This is the package pytypedstream. It is imported here because most messages do not need it.

    groups = iter(typedstream.unarchive_from_data(blob).contents)
    units = next(groups).value.value.encode("utf-16-le")
    dictionaries: dict[int, dict[str, Any]] = {}
    start = 0
    for group in groups:
        number, length = group.values
        if number not in dictionaries:
            pairs = next(groups).value.contents.items()
            dictionaries[number] = {key.value: getattr(value, "value", None) for key, value in pairs}
        yield units[start : start + 2 * length].decode("utf-16-le"), dictionaries[number]
        start += 2 * length
    if start != len(units):
        raise ValueError("the runs do not cover the text")


def _marked_text(runs: list[Run]) -> str:
    """Joins the runs, and writes out their strikethrough and the addresses of their links."""
    pieces = []
    for struck, stretch in groupby(runs, lambda run: bool(run[1].get(_STRIKE))):
        links = groupby(stretch, lambda run: str(run[1].get(_LINK) or ""))
        text = "".join(_linked("".join(text for text, _ in label), address) for address, label in links)
        words = text.strip()
        pieces.append(text.replace(words, f"~~{words}~~", 1) if struck and words else text)
    return "".join(pieces)


def _linked(label: str, address: str) -> str:
    """Returns a link's label, followed by its web address if the label hides that.

    Messages also makes links of typed text, such as `example.com` or a phone number. Those need no address.
    """
    is_hidden = address.startswith(("http://", "https://")) and unquote(label).lower() not in unquote(address).lower()
    return f"{label} ({address})" if is_hidden else label
