"""Judges from the name of a variable, field, header or option whether it carries a credential."""

import re
from enum import IntEnum
from functools import lru_cache

LONGEST_NAME = 100


class Suspicion(IntEnum):
    """How strongly a name or a place suggests a credential. The stronger it is, the less its value has to look like
    one.
    """

    NONE = 0
    RANDOM_VALUE = 1
    """Only a value that looks generated counts. `STRIPE_KEY` may hold a credential, and `SORT_KEY` an ordinary word."""
    PASSWORD_LIKE_VALUE = 2
    """A single word that mixes letters with digits or symbols counts too, such as `hunter2`."""
    ANY_VALUE = 3
    """Even a plain word counts."""


KEYWORD = rb"pass|pw|secret|token|key|auth|cred|sig|salt|pat\b"
"""Every name that can carry a credential contains one of these, which makes it quick to find."""

_WORD = re.compile(r"[A-Z]++(?![a-z])|[A-Z]?[a-z]++")
_CREDENTIAL_ENDING = re.compile(
    r"pass(?:word|wd|phrase|code)s?$|(?:secret|token)$|(?:api|secret|access|private)keys?$"
    r"|^(?:ssh|db|require|store|key)pass$"
)
_SHORT_FORM = re.compile("pass|pwd|pw|auth|pat")
_KIND_OF_SECRET_KEY = re.compile("api|secret|access|private|account|signing|encryption|master|license|app|subscription")
# These may follow the word that matters, as in SECRET_KEY_BASE, TLS_KEY_B64 or DB_PASSWORD_PROD.
_SUFFIX = re.compile("base|b|data|value|string|confirm|confirmation|old|new|prod|production|staging|dev|test")
# With one of these at its end, a name says something about a credential, as in TOKEN_URL or secretName.
_DESCRIPTION = re.compile(
    "files?|paths?|dir|names?|ids?|ur[il]|endpoint|host|arn|ref|type|kind|format|algorithm|method|header|field|prefix"
    "|command|cmd|stdin|env|version|ttl|expiry|expires|lifetime|timeout|at|in|length|size|count|limit|pattern|regex"
)
# With one of these in front, the name is a switch or means something else, as in --no-password or next_token.
_MEANS_SOMETHING_ELSE = re.compile(
    r"""(?:no|ask|with|without|use|show|print|has|is|requires?|needs?|skip|prompt)\ \w+
    | (?:existing|pull|tls)\ secret | (?:first|second)\ pass | \w*\ nopasswd  # A switch in sudoers.
    | (?:max|num|next|page|continuation|cancel|cancellation|pad|eos|bos)\ token | (?:public|cache|idempotency)\ key""",
    re.VERBOSE,
)


def suspicion_of(name: str) -> Suspicion:
    """Returns how strongly a name suggests that its value is a credential."""
    return _suspicion_of(name) if len(name) <= LONGEST_NAME else Suspicion.NONE


@lru_cache(maxsize=1024)
def _suspicion_of(name: str) -> Suspicion:
    words = [word.lower() for word in _WORD.findall(name)]
    if "=" in name:
        return Suspicion.NONE
    # This option usually takes the name of a secret, and not the secret itself, as with gcloud and docker.
    if name == "--secret":
        return Suspicion.PASSWORD_LIKE_VALUE
    while words and _SUFFIX.fullmatch(words[-1]):
        words.pop()
    if not words or _DESCRIPTION.fullmatch(words[-1]):
        return Suspicion.NONE
    by_word = [_of_word(word, before, name.isupper()) for before, word in zip(["", *words], words, strict=False)]
    # The word that matters usually comes last, but not in API_KEY_OPENAI.
    if Suspicion.ANY_VALUE in by_word[:-1]:
        return max(by_word[-1], Suspicion.PASSWORD_LIKE_VALUE)
    return by_word[-1]


def _of_word(word: str, before: str, is_upper_case: bool) -> Suspicion:
    """Returns how strongly one word of a name suggests a credential, given the word before it."""
    if _MEANS_SOMETHING_ELSE.fullmatch(f"{before} {word}"):
        return Suspicion.NONE
    if _CREDENTIAL_ENDING.search(word) or (word in ("key", "keys") and _KIND_OF_SECRET_KEY.fullmatch(before)):
        return Suspicion.ANY_VALUE
    if _SHORT_FORM.fullmatch(word):
        # Alone, these have other meanings: test runners print "PASS: name", and `auth` often names a method.
        is_certain = word == "pwd" or (bool(before) and (word in ("pass", "pw") or is_upper_case))
        return Suspicion.ANY_VALUE if is_certain else Suspicion.PASSWORD_LIKE_VALUE
    if word in ("credential", "credentials", "creds"):
        return Suspicion.PASSWORD_LIKE_VALUE
    return Suspicion.RANDOM_VALUE if word in ("key", "sig", "signature", "salt") else Suspicion.NONE
