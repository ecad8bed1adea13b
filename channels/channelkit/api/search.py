"""Decides whether some texts match what a person has typed into a search field. Every search in channelkit uses it."""

import re
import unicodedata

_PHRASE_OR_WORD = re.compile(r'["“„]([^"“”„]+)["”“]|(\S+)')


class Search:
    """Matches if each of its words is found somewhere, in any order and whatever its case.

    Words between quotation marks must be found together. An empty search matches everything.
    """

    def __init__(self, text: str) -> None:
        self._terms = {phrase or word for phrase, word in _PHRASE_OR_WORD.findall(_folded(text))}

    def matches(self, *texts: str, id: str = "") -> bool:
        """Returns whether every word is in at least one of the texts, or is the whole of the `id`."""
        missing = self._terms - {_folded(id)}
        for text in texts:
            if missing and text:
                folded = _folded(text)
                missing = {term for term in missing if term not in folded}
        return not missing


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
