"""What `message.attributedBody` says besides its text: strikethrough, links' addresses and a voice's transcript."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

_STRIKE, _LINK, _TRANSCRIPT = "__kIMTextStrikethroughAttributeName", "__kIMLinkAttributeName", "IMAudioTranscription"
_SOME_STRUCK = "(some of this is struck through) "

Run = tuple[str, dict[str, Any]]


class Body(NamedTuple):
    marked: str
    """The text, with the formatting that changes its meaning written out."""
    transcript: str = ""


def read(text: str, blob: bytes) -> Body:
    """`text` is the row's, without formatting."""
    if not any(key.encode() in blob for key in (_STRIKE, _LINK, _TRANSCRIPT)):
        return Body(text)
    try:
        runs = list(_runs(blob))
        return Body(_marked(runs), " ".join(str(found[_TRANSCRIPT]) for _, found in runs if found.get(_TRANSCRIPT)))
    except Exception:  # The library raises many kinds on a damaged archive.
        # What may have been taken back must not pass for a verdict.
        return Body(_SOME_STRUCK * (_STRIKE.encode() in blob) + text)


def _runs(blob: bytes) -> Iterator[Run]:
    """After the string, each run has a dictionary's number and a length. A new number is followed by its dictionary."""
    import typedstream  # pytypedstream, loaded late since most messages do without.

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


def _marked(runs: list[Run]) -> str:
    pieces = []
    for struck, stretch in groupby(runs, lambda run: bool(run[1].get(_STRIKE))):
        links = groupby(stretch, lambda run: str(run[1].get(_LINK) or ""))
        text = "".join(_linked("".join(text for text, _ in label), address) for address, label in links)
        words = text.strip()
        pieces.append(text.replace(words, f"~~{words}~~", 1) if struck and words else text)
    return "".join(pieces)


def _linked(label: str, address: str) -> str:
    """Messages makes links of what is typed, such as `example.com` or a phone number. Those say it all already."""
    is_hidden = address.startswith(("http://", "https://")) and unquote(label).lower() not in unquote(address).lower()
    return f"{label} ({address})" if is_hidden else label
