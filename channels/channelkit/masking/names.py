"""Judges from the name of a variable, field, header or option whether it carries a credential."""

import re
from enum import IntEnum
from functools import lru_cache

LONGEST_NAME = 100


class Suspicion(IntEnum):
    """Which values count as a credential in some place. Each level includes those before it."""

    NONE = 0
    RANDOM_VALUE = 1
    """Only a value that looks generated. `STRIPE_KEY` may hold a credential, while `SORT_KEY` holds a word."""
    PASSWORD_LIKE_VALUE = 2
    """Also a single word that mixes letters with digits or symbols, such as `hunter2`."""
    ANY_VALUE = 3


KEYWORD = rb"pass|pw|secret|token|key|auth|cred|sig|salt"
"""Every name that can carry a credential contains one of these, which makes it quick to find."""

_WORD = re.compile(r"[A-Z]++(?![a-z])|[A-Z]?[a-z]++")
_CREDENTIAL_ENDING = re.compile(
    r"pass(?:word|wd|phrase|code)s?$|(?:secret|token)$|(?:api|secret|access|private)key$|^(?:ssh|db|require|store|key)pass$"
)
_SHORT_FORM = re.compile("pass|pwd|pw|auth")
_KIND_OF_SECRET_KEY = re.compile("api|secret|access|private|account|signing|encryption|master|license|app|subscription")
# These may follow the word that matters, as in SECRET_KEY_BASE, TLS_KEY_B64 or DB_PASSWORD_PROD.
_SUFFIX = re.compile("base|b|data|value|confirm|confirmation|old|new|prod|production|staging|dev|test")
# With one of these in front, the name is a switch or means something else, as in --no-password or next_token.
_NOT_A_CREDENTIAL_AFTER = re.compile(
    "no|ask|with|without|use|show|print|has|is|requires?|needs?|skip|prompt|existing|pull|tls"
    "|max|num|next|page|continuation|cancel|cancellation|pad|eos|bos|first|second"
)


def suspicion_of(name: str) -> Suspicion:
    return _suspicion_of(name) if len(name) <= LONGEST_NAME else Suspicion.NONE


@lru_cache(maxsize=1024)
def _suspicion_of(name: str) -> Suspicion:
    words = [word.lower() for word in _WORD.findall(name)]
    while words and _SUFFIX.fullmatch(words[-1]):
        words.pop()
    if not words or "=" in name:
        return Suspicion.NONE
    last, before = words[-1], "".join(words[-2:-1])
    if (
        _NOT_A_CREDENTIAL_AFTER.fullmatch(before) and last != "key"
    ) or last == "nopasswd":  # NOPASSWD is a switch in sudoers.
        return Suspicion.NONE
    if name == "--secret":  # It usually names a secret, as with gcloud and docker.
        return Suspicion.PASSWORD_LIKE_VALUE
    if _CREDENTIAL_ENDING.search(last) or (last == "key" and _KIND_OF_SECRET_KEY.fullmatch(before)):
        return Suspicion.ANY_VALUE
    if _SHORT_FORM.fullmatch(last):
        # Alone, these have other meanings: test runners print "PASS: name", and `auth` often names a method.
        is_certain = last == "pwd" or (bool(before) and (last != "auth" or name.isupper()))
        return Suspicion.ANY_VALUE if is_certain else Suspicion.PASSWORD_LIKE_VALUE
    if last in ("credential", "credentials", "creds"):
        return Suspicion.PASSWORD_LIKE_VALUE
    if last in ("sig", "signature", "salt") or (last == "key" and before not in ("public", "cache", "idempotency")):
        return Suspicion.RANDOM_VALUE
    return Suspicion.NONE
