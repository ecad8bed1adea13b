"""Reads the words with which an approver answers a prompt, such as `yes abcde` or "no, use staging".

A phone's keyboard or a paste may add capitals, quotation marks, punctuation or invisible characters, and those are
ignored. But only clear words decide. Anything that could be a question, a quote or ordinary talk decides nothing.
"""

import re
import unicodedata
from typing import Literal, NamedTuple

from channelkit.api.verdicts import MEANINGS, REQUEST_ID_PATTERN

Meaning = Literal["allow", "always", "deny", "answer", "unclear"]

_UNSEEN = "\u00ad\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufe0f\ufeff\ufffc"
# These characters may surround a word without changing its meaning.
_DRESSING = f"\"'`*_()[]<>“”„‘’«»‹›「」{_UNSEEN}"
_STOPS = ".!。！…"
_PAUSES = ",:;，：、-–—"
_D = rf"\s{re.escape(_DRESSING)}"
_MARKS = re.escape(_STOPS + _PAUSES)
# This matches a word, a five-letter ID, perhaps `@session`, and whatever follows.
_TYPED = re.compile(
    rf"""[{_D}]*+(?P<word>[^\W\d_]{{1,6}})(?P<gap>[{_D}{_MARKS}]++)(?P<id>[^\W\d_]{{5}})(?![^\W_])
    (?:@(?P<session>\S++))?(?P<rest>.*)""",
    re.VERBOSE | re.DOTALL,
)
_NOTHING_MORE = re.compile(rf"[{_D}{_MARKS}]*+")
_BEFORE_WORDS = re.compile(rf"^[{re.escape(_DRESSING)}]*+\s*+(?:[{_MARKS}]++(?:\s++|(?<=[,:])))?")

_NO = "no|nope|nah|deny|denied"
_THUMB_DOWN = "👎[\U0001f3fb-\U0001f3ff]?"
_PLAIN_NO = re.compile(rf"[{_D}]*+(?:{_NO}|n|{_THUMB_DOWN})[{_D}{_MARKS}]*+")
# A hyphen or a full stop counts only before a space, since "no-op" and "no.txt" are not a no.
_NO_AND_A_REASON = re.compile(rf"[{_D}]*+(?:{_NO}|{_THUMB_DOWN})[{_D}]*+(?:[,;:!，：、。！–—]|[{_MARKS}]++\s)")
_QUESTION_MARK = re.compile("[?？؟¿]")


class TypedAnswer(NamedTuple):
    """A typed answer."""

    meaning: Meaning
    request_id: str
    session: str
    """The name of the session, if one was given after an `@`."""
    words: str
    """The words after the ID, which are a reason or an answer."""


def typed(text: str) -> TypedAnswer | None:
    """Reads a word and an ID, such as `yes abcde`. Returns None if the text does not start with those."""
    found = _TYPED.fullmatch(text)
    if not found or is_quote(text):
        return None
    meaning = MEANINGS.get(_folded(found["word"]))
    request_id = _folded(found["id"])
    rest = found["rest"]
    if not meaning or not re.fullmatch(REQUEST_ID_PATTERN, request_id):
        return None
    words = "" if _NOTHING_MORE.fullmatch(rest) else _BEFORE_WORDS.sub("", rest, count=1).strip()
    session = found["session"] or ""
    # "no abcde?" asks a question.
    only_a_question_mark = words and not re.search(r"\w", words) and _QUESTION_MARK.search(words)
    is_a_question = session.endswith("?") or only_a_question_mark
    # "No, abcde is fine" is a sentence about the prompt.
    follows_a_pause = found["gap"].strip().startswith((",", "."))
    is_a_sentence = words and follows_a_pause and not session and re.match(r"\s+\w|['’]", rest)
    if meaning != "answer" and (is_a_question or is_a_sentence):
        return TypedAnswer("unclear", request_id, bare(session), words)
    return TypedAnswer(meaning, request_id, bare(session), words)


def reason_in_reply(text: str) -> str | None:
    """Returns the reason that a reply to a card gives for denying. It is empty for a bare no, and None for anything but
    a no.
    """
    plain = _folded(text)
    if _PLAIN_NO.fullmatch(plain):
        return ""
    return text if _NO_AND_A_REASON.match(plain) else None


def is_quote(text: str) -> bool:
    """Returns whether the text starts as a quotation, and so gives someone else's words."""
    return bool(re.match(rf"[\s{_UNSEEN}]*+>", text))


def ids_in(text: str) -> set[str]:
    """Returns every word of five letters in the text, since any could be a prompt's ID."""
    return set(re.findall(r"(?<![a-z])[a-z]{5}(?![a-z])", re.sub(f"[{_UNSEEN}]", "", _folded(text))))


def bare(word: str) -> str:
    """Returns a word without the punctuation and quotation marks at its end."""
    return word.rstrip(_DRESSING + _STOPS + _PAUSES)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
