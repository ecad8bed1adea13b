"""What an approver's words say. Only clear ones decide, however a phone's keyboard or a paste has dressed them."""

import re
import unicodedata
from typing import Literal, NamedTuple

from channelkit.api.verdicts import MEANINGS, REQUEST_ID_PATTERN

Meaning = Literal["allow", "always", "deny", "answer", "unclear"]

_UNSEEN = "\u00ad\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufe0f\ufeff\ufffc"
_DRESSING = f"\"'`*_()[]<>“”„‘’«»‹›「」{_UNSEEN}"
_STOPS, _PAUSES = ".!。！…", ",:;，：、-–—"
_D, _MARKS = rf"\s{re.escape(_DRESSING)}", re.escape(_STOPS + _PAUSES)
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


class Typed(NamedTuple):
    meaning: Meaning
    request_id: str
    session: str
    words: str
    """What follows: a reason, or an answer."""


def typed(text: str) -> Typed | None:
    """A word and an ID, such as `yes abcde`."""
    if not (found := _TYPED.fullmatch(text)) or is_quote(text):
        return None
    meaning, request_id, rest = MEANINGS.get(_folded(found["word"])), _folded(found["id"]), found["rest"]
    if not meaning or not re.fullmatch(REQUEST_ID_PATTERN, request_id):
        return None
    words = "" if _NOTHING_MORE.fullmatch(rest) else _BEFORE_WORDS.sub("", rest, count=1).strip()
    session = found["session"] or ""
    # As in "no abcde?" and "No, abcde is fine".
    asks = session.endswith("?") or (words and not re.search(r"\w", words) and _QUESTION_MARK.search(words))
    talks = words and found["gap"].strip().startswith((",", ".")) and not session and re.match(r"\s+\w|['’]", rest)
    return Typed("unclear" if meaning != "answer" and (asks or talks) else meaning, request_id, bare(session), words)


def reason_in_reply(text: str) -> str | None:
    """The reason that a reply to a card gives for denying: empty for a bare no, and None if the reply is not a no."""
    plain = _folded(text)
    if _PLAIN_NO.fullmatch(plain):
        return ""
    return text if _NO_AND_A_REASON.match(plain) else None


def is_quote(text: str) -> bool:
    """What is quoted is someone else's word."""
    return bool(re.match(rf"[\s{_UNSEEN}]*+>", text))


def ids_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![a-z])[a-z]{5}(?![a-z])", re.sub(f"[{_UNSEEN}]", "", _folded(text))))


def bare(word: str) -> str:
    return word.rstrip(_DRESSING + _STOPS + _PAUSES)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
