"""Makes every character of someone else's text visible to the person who reads it.

An approver must see exactly the command that they allow. So a character that is invisible, that reorders text, or that
passes for a space is written out, as in `<U+202E>`.
"""

import re
from typing import Any

_UNUSUAL_RUN = re.compile(r"[^\t\n -~]+")
# This matches a character that a reader would not see. One variation selector after a symbol is allowed, since it only
# picks the symbol's emoji form.
_HIDDEN = r"(?!(?<=[\p{Emoji}--\p{ASCII}])\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{DI}\u2800]"
_TAB_MARK = "⇥"
_SPACE_MARK = "␣"
_PASSES_FOR_A_SPACE = re.compile(rf"[^\S\t\n ]|{_TAB_MARK}")


def visible(text: str) -> str:
    """Writes out the characters that would hide or reorder part of a text."""
    return _UNUSUAL_RUN.sub(_without_hidden, text)


def with_blanks_marked(text: str) -> str:
    """Marks tabs and unusual spaces in code. Chat apps turn a tab into a space, and a shell treats no other blank as
    one.
    """
    return with_odd_blanks_marked(text).replace("\t", _TAB_MARK)


def with_odd_blanks_marked(text: str) -> str:
    """Writes out every blank but a space, a tab and a line break, and also any real `⇥`, which would pass for a marked
    tab.
    """
    return _PASSES_FOR_A_SPACE.sub(_written_out, text)


def with_trailing_spaces_marked(line: str) -> str:
    """Marks the spaces at the end of a changed line of a diff, since they may be the whole change."""
    text = line.removesuffix("\r")
    words = text.rstrip(" \t")
    escaped = words.replace(_SPACE_MARK, f"<U+{ord(_SPACE_MARK):04X}>")
    return escaped + line[len(words) :].replace(" ", _SPACE_MARK)


def one_line(text: str, longest: int) -> str:
    """Returns the text on one line, with hidden characters written out, and cut to at most `longest` characters."""
    folded = " ".join(visible(text[: longest + 1]).split())
    return folded if len(text) <= longest and len(folded) <= longest else f"{folded[: longest - 1]}…"


def _without_hidden(run: re.Match[str]) -> str:
    import regex

    return regex.sub(_HIDDEN, _written_out, run[0], flags=regex.V1)


def _written_out(character: Any) -> str:
    return f"<U+{ord(character[0]):04X}>"
