"""Someone else's text, so that a person sees every character of it."""

import re
from typing import Any

_UNUSUAL_RUN = re.compile(r"[^\t\n -~]+")
# One variation selector after a symbol only picks its emoji form.
_HIDDEN = r"(?!(?<=[\p{Emoji}--\p{ASCII}])\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{DI}\u2800]"
_TAB_MARK = "⇥"
_SPACE_MARK = "␣"
_PASSES_FOR_A_SPACE = re.compile(rf"[^\S\t\n ]|{_TAB_MARK}")


def visible(text: str) -> str:
    """Write out characters that would hide or reorder part of a command."""
    return _UNUSUAL_RUN.sub(_without_hidden, text)


def with_blanks_marked(text: str) -> str:
    """For code. Chat apps turn a tab into a space, and to a shell no other blank is one."""
    return with_odd_blanks_marked(text).replace("\t", _TAB_MARK)


def with_odd_blanks_marked(text: str) -> str:
    return _PASSES_FOR_A_SPACE.sub(_written_out, text)


def with_trailing_spaces_marked(line: str) -> str:
    """For a changed line of a diff, where spaces at the end may be the whole change."""
    text = line.removesuffix("\r")
    words = text.rstrip(" \t")
    escaped = words.replace(_SPACE_MARK, f"<U+{ord(_SPACE_MARK):04X}>")
    return escaped + line[len(words) :].replace(" ", _SPACE_MARK)


def one_line(text: str, longest: int) -> str:
    folded = " ".join(visible(text[: longest + 1]).split())
    return folded if len(text) <= longest and len(folded) <= longest else f"{folded[: longest - 1]}…"


def _without_hidden(run: re.Match[str]) -> str:
    import regex

    return regex.sub(_HIDDEN, _written_out, run[0], flags=regex.V1)


def _written_out(character: Any) -> str:
    return f"<U+{ord(character[0]):04X}>"
