"""What an approver's words say. Only clear ones decide, however a phone's keyboard or a paste has dressed them."""

import re
import unicodedata
from typing import Literal, NamedTuple

Meaning = Literal["allow", "always", "deny", "answer", "unclear"]

_MEANINGS: dict[str, Meaning] = {
    **dict.fromkeys(("y", "yes"), "allow"),
    **dict.fromkeys(("n", "no"), "deny"),
    "always": "always",
    "answer": "answer",
}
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

_NO = frozenset(("n", "no", "nope", "nah", "deny", "denied", "👎"))
_REFUSAL = re.compile(
    r"(no|nope|nah|not|don'?t|do not|never|deny|stop)\b(?! (a )?(problem|prob|worries|worry|objection))"
)
_ASSENT = re.compile(
    r"""\b(y|ye[sap]h?|yup|ok|okay|k|sure|fine|good|great|cool|perfect|alright|lgtm|wfm|approved?|allow(ed)?|always
    |accept(ed)?|agreed?|confirm(ed)?|proceed|continue|absolutely|definitely|certainly|thanks|thank\ you|granted|safe
    |of\ course|all\ right|all\ means|why\ not|no\ (problems?|probs?|worries|objections?)|carry\ on|works\ for\ me
    |makes\ sense|you\ (may|can)|go\ ((right\ )?ahead|on|for\ it)
    |(let'?s|please)\ (go|do)$|(do|run|ship|send|try)\ (it|that|so)
    |ja|jawohl|oui|s[ií]|sim|vale|да|tak)\b | [👍👌✅✔☑🆗🚀] | \+1""",
    re.VERBOSE,
)
_QUESTION = re.compile(
    r"""[?？؟¿] | ^(wait\W+|hm+\W+|but\W+|and\W+|so\W+|no\W+)?
    (wh(at|y|ich|ere|en|o)|how|is|are|was|does|did|will|would|can|could|should|do\ (you|we|i)|explain|tell\ me)\b""",
    re.VERBOSE,
)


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
    meaning, request_id, rest = _MEANINGS.get(_folded(found["word"])), _folded(found["id"]), found["rest"]
    if not meaning or not re.fullmatch("[a-km-z]{5}", request_id):
        return None
    words = "" if _NOTHING_MORE.fullmatch(rest) else _BEFORE_WORDS.sub("", rest, count=1).strip()
    session = found["session"] or ""
    # As in "no abcde?" and "No, abcde is fine".
    asks = session.endswith("?") or (words and not re.search(r"\w", words) and _QUESTION.search(words))
    talks = words and found["gap"].strip().startswith((",", ".")) and not session and re.match(r"\s+\w|['’]", rest)
    return Typed("unclear" if meaning != "answer" and (asks or talks) else meaning, request_id, bare(session), words)


def reason_in_reply(text: str) -> str | None:
    """For a reply to a prompt: the reason for a denial, which may be empty. None if it is not clearly one."""
    plain = " ".join(_folded(text).replace("’", "'").split())
    if bare(re.sub("[\U0001f3fb-\U0001f3ff]", "", plain)).lstrip(_DRESSING) in _NO:
        return ""
    plain = plain.lstrip(_DRESSING)
    last_clause = re.split(r"[,;.!] ", bare(plain))[-1]
    assents = _ASSENT.match(last_clause) or (_ASSENT.search(bare(plain)) and not _REFUSAL.match(plain))
    is_one_word = sum(bool(re.search(r"\w", each)) for each in plain.split()) < 2
    return None if assents or is_one_word or _QUESTION.search(plain) else text


def is_quote(text: str) -> bool:
    """What is quoted is someone else's word."""
    return bool(re.match(rf"[\s{_UNSEEN}]*+>", text))


def ids_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![a-z])[a-z]{5}(?![a-z])", re.sub(f"[{_UNSEEN}]", "", _folded(text))))


def bare(word: str) -> str:
    return word.rstrip(_DRESSING + _STOPS + _PAUSES)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
