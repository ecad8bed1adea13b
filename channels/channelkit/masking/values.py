"""Decides how much to hide of a value that stands where a credential stands.

Claude writes the text, and may have been talked into hiding something. So whatever could be a path, an address, a
reference to a variable or a further command stays in view, even where that shows a part of a real password.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from channelkit.masking.names import Suspicion

MASK = "[REDACTED]"
"""What stands in place of a credential. Claude Code writes the same in its previews."""

Span = tuple[int, int]
"""The start and the end of a part of a text."""

# These values are no secret. They are switches, methods of signing in, and what documentation writes in place of a
# credential.
_NO_SECRET = re.compile(
    r"""(?i:true|false|yes|no|on|off|enabled|disabled|none|null|nil|undefined|required|optional|read|write
    |trust|peer|md5|basic|bearer|oauth|ldap|x-oauth-basic|x{3,}|your[\w-]*)|[01]|TOKEN|\W*""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]{0,30}://|arn:|(?:file|env|fd):")
_FILE_NAME = re.compile(r"[\w./@-]+\.(?:txt|json|ya?ml|toml|ini|conf|cfg|pem|key|crt|p8|p12|pfx|gpg|age|enc|env|sh|py)")
_RELATIVE_PATH = re.compile(r"@?[a-z0-9_.*-]++(?:/[a-z0-9_.*-]*+)++|(?:[\w.-]++/)++[\w.-]+\.[a-z]{1,4}")
_PATH_START = re.compile(r"@?(?:~\w*|\.\.?)?/|~$|\.\w|[A-Z]:\\")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{32,}+={0,2}")
_WELL_KNOWN_FOLDER = re.compile(r"/(?:[a-z]{3,10}|Users|Volumes|Library)/")
# This matches the placeholders of templates and format strings: {name}, {{ name }}, %s, %NAME%, <name>, #{name} and
# !Ref.
_PLACEHOLDER = re.compile(
    r"#?\{(?:[{}]|[a-z_][\w.]*+(?:[}\[(!]|$))|%(?:[sdv]$|\(\w+\)|\w+%$)|<[\w -]+>$|<%|![A-Za-z]+$|\$\d$"
)
_JOINED_WORDS = re.compile(
    r"(?:(?:(?:[A-Z]?[a-z]{1,19}+|[A-Z]{1,12}+)\d{0,4}+|\d{1,8}+[A-Za-z]?|(?:[A-Z][a-z]{2,}+)++)(?:[_.:/-]++|$))++"
)
_IDENTIFIER = re.compile(r"(?:_*+[A-Z]?[a-z]{2,}+\d{0,3}+){2,}+|[A-Z]\w{1,40}(?:Key|Token)")
_HEX_OR_UUID = re.compile(r"[0-9a-f]{24,}+|[0-9A-F]{24,}+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# This matches the shell syntax inside a value, which stays in view. A command substitution runs to the end of the
# value, since it can hold anything. The character ⋯ marks a cut in a preview.
_SUBSTITUTION_OR_OPERATOR = r"\$\(.*|`.*|\$\{[^}]*+\}?|\$[A-Z_][A-Z0-9_]*+\b|[;&|<>⋯]"
_SYNTAX_IN_SINGLE_QUOTES = re.compile(_SUBSTITUTION_OR_OPERATOR)
_SYNTAX = re.compile(rf"{_SUBSTITUTION_OR_OPERATOR}|\$[a-z_]++\b|^\$[A-Za-z_][\w:]*+$")
# This matches what could be a command: a plain word, or anything with a character that a shell could make a path or
# several words of.
_COMMAND_WORD = re.compile(r"[A-Z]?[a-z][a-z_-]*+\d{0,2}|[A-Z_]++|.*[^\w!@#%^+-].*")
LONGEST_WORD_IN_QUOTES = 11
_WORD = re.compile(r"\S+")


@dataclass(frozen=True, slots=True)
class Value:
    """A value that stands where a credential would."""

    text: str
    start: int
    """Its position in the whole text."""
    suspicion: Suspicion
    quote: str = ""
    is_one_word: bool = False
    """True if its quotes are known to keep a shell from splitting it at spaces."""
    may_be_path: bool = True
    """False if only a password can stand there, as in a URL."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def parts_to_hide(value: Value) -> Iterator[Span]:
    """Yields the parts of a value to hide. Shell syntax stays in view, and so does any command that could follow it."""
    if not is_credential(value):
        return
    syntax = _SYNTAX_IN_SINGLE_QUOTES if value.quote == "'" else _SYNTAX
    marks = list(syntax.finditer(value.text))
    words = value.text.split()
    if len(words) > 1:
        yield from _parts_of_several_words(value, words, has_syntax=bool(marks))
        return
    position = 0
    for start, end in [*(mark.span() for mark in marks), (len(value.text), len(value.text))]:
        part = value.text[position:start]
        is_inert = value.is_one_word and len(part) > LONGEST_WORD_IN_QUOTES and "/" not in part
        could_be_a_command = position > 0 and not is_inert and _COMMAND_WORD.fullmatch(part)
        if any(map(str.isalnum, part)) and not could_be_a_command:
            yield value.start + position, value.start + start
        position = end


def _parts_of_several_words(value: Value, words: list[str], *, has_syntax: bool) -> Iterator[Span]:
    """Yields what to hide of a value with spaces. A passphrase is hidden whole, but of a possible command, only a
    leading password.
    """
    has_arguments = any(word.startswith(("-", ".", "~", "*")) or set(word) & set("/'\"") for word in words)
    if value.is_one_word and not has_syntax and not has_arguments:
        yield value.start, value.end
    elif first := _WORD.match(value.text):
        yield from parts_to_hide(Value(first[0], value.start, Suspicion.PASSWORD_LIKE_VALUE, value.quote))


def is_credential(value: Value) -> bool:
    """Returns whether a value looks enough like a credential, given how suspect its place is."""
    text = value.text
    if not text or text[0].isspace() or _NO_SECRET.fullmatch(text.replace(MASK, "")):
        return False
    if _PLACEHOLDER.match(text) or _ADDRESS.match(text) or (value.may_be_path and is_path(text)):
        return False
    if value.suspicion is Suspicion.RANDOM_VALUE:
        return looks_random(text)
    if value.suspicion is Suspicion.PASSWORD_LIKE_VALUE:
        return _looks_like_a_password(text)
    return value.suspicion is Suspicion.ANY_VALUE


def is_path(text: str) -> bool:
    if _BASE64.fullmatch(text) and looks_random(text):  # One Base64 key in 64 starts with a slash.
        return bool(_WELL_KNOWN_FOLDER.match(text))
    return bool(_PATH_START.match(text) or _FILE_NAME.fullmatch(text) or _RELATIVE_PATH.fullmatch(text))


def is_made_of_words(text: str) -> bool:
    """Returns True for names such as `sk-production-backups`, `db.example.com` and `TestLoginFlow2`."""
    has_separator = any(separator in text for separator in "_.:/-")
    return bool((has_separator and _JOINED_WORDS.fullmatch(text)) or _IDENTIFIER.fullmatch(text))


def looks_random(text: str) -> bool:
    """Returns whether the text looks generated, and not chosen by a person."""
    if _HEX_OR_UUID.fullmatch(text):
        return True
    if len(text) < 16 or len(text.split(maxsplit=1)) > 1 or is_made_of_words(text):
        return False
    has_both_cases = text not in (text.lower(), text.upper())
    has_scattered_digits = text.isalnum() and len(re.findall(r"\d+", text)) >= 3
    return has_scattered_digits or (has_both_cases and bool(_BASE64.fullmatch(text) or re.search(r"\d", text)))


def _looks_like_a_password(text: str) -> bool:
    if looks_random(text):
        return True
    if len(text) < 6 or len(text.split(maxsplit=1)) > 1 or is_made_of_words(text):
        return False
    has_digit_or_symbol = any(character.isdigit() or character in "!@#%^" for character in text)
    return has_digit_or_symbol and any(map(str.isalpha, text))
