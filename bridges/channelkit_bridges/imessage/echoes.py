"""Tells the owner's messages from our own in the self-chat, where both come from the owner's address.

Each message there may leave two rows, one sent and one received, and AppleScript returns no ID. So what we send is
signed, and is also expected by its text. What could pass for a verdict or a command is signed whatever the settings.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePath
from typing import TypedDict

from channelkit import HIDDEN_PROMPT, VERDICT_WORD_PATTERN, Outgoing
from channelkit_bridges.imessage.rows import Row

SIGNATURE = "\nSent by Claude"
PROMPT_SIGNATURE = "\nAsked by Claude"
LONGEST_SIGNATURE = len(PROMPT_SIGNATURE)

# A Mac that is offline sends, and gets its copy, when it is back.
EXACT_MATCH_S = 86_400
LOOSE_MATCH_S = 60
MOST_EXPECTED = 300
LONGEST_ORDER = 8000

_ANY_FILE, _UNREADABLE = "file", "unreadable"
_SIGNED = re.compile(r"\b(Sent|Asked)\sby\sClaude\W*\Z")
_ORDER = re.compile(rf"\s*(?:https?://\S+\s+)?(?:/|[\W_]*+{VERDICT_WORD_PATTERN}[\W_]++[a-z]{{5}}(?![^\W_]))")
# Messages sends a link at either end of a text as a message of its own.
_OUTER_LINK = re.compile(r"(\A\s*https?://\S+|(?<!\S)https?://\S+\s*\Z)")


class Expected(TypedDict):
    keys: dict[str, float]
    """What a copy may look like, and until when."""
    copies: list[bool]
    """The `is_from_me` of each row that has not appeared yet."""


def signed(message: Outgoing, *, to_self: bool, always: bool) -> str:
    # A process's argument can hold no NUL, and the mark of an attachment is not read back.
    text = re.sub("[\0\ufffc\ud800-\udfff]", "\ufffd", message.text)
    if message.kind == "prompt":
        return text + PROMPT_SIGNATURE
    # A contact may be an address of the owner's that we have not detected, so orders are signed in every chat.
    must_sign = (to_self and message.kind != "reply") or is_order(text)
    return text + SIGNATURE if always or must_sign else text


def is_order(text: str) -> bool:
    """Whether it could pass for a verdict or a command."""
    return bool(_ORDER.match(unicodedata.normalize("NFKC", text[:LONGEST_ORDER]).lower()))


def is_signed(text: str) -> bool:
    return bool(_signature(text))


def for_claude(row: Row) -> str:
    """A prompt holds another session's command, and an ID that Claude could talk the owner into approving."""
    return HIDDEN_PROMPT if (found := _signature(row.text or "")) and found[1] == "Asked" else row.shown


def fingerprint(text: str | None, files: Iterable[str] = ()) -> str:
    """Ignores what Messages changes on the way: spaces, quotes, dashes, and the modifiers of emoji."""
    if text is None:
        return _UNREADABLE
    kept = (
        each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each)[0] in "LN" or _is_sign(each)
    )
    named = "\0".join(["".join(kept), *(PurePath(name).stem for name in files)])
    return hashlib.sha256(named.encode(errors="replace")).hexdigest()[:16]


def _signature(text: str) -> re.Match[str] | None:
    return _SIGNED.search(text, max(len(text) - 100, 0))


def _is_sign(character: str) -> bool:
    return unicodedata.category(character) == "So" and character != "\ufffd"


class Echoes:
    def __init__(self, expected: list[Expected]) -> None:
        self.expected = expected

    def expect_sent(self, message: Outgoing, now: float) -> list[Expected]:
        soon, late = now + LOOSE_MATCH_S, now + EXACT_MATCH_S
        if message.file:
            shapes = [{fingerprint("", [message.file.name]): late, _ANY_FILE: soon, _UNREADABLE: soon}]
        else:
            pieces = [piece for piece in _OUTER_LINK.split(message.text) if piece.strip()]
            shapes = [{fingerprint(message.text): late, _UNREADABLE: soon}]
            shapes += [{fingerprint(piece): late} for piece in pieces if len(pieces) > 1]
        return [self._add(keys, [True, False]) for keys in shapes]

    def expect_twin(self, row: Row) -> None:
        keys = {_exact_key(row): (row.edited_at or row.at) + LOOSE_MATCH_S}
        twin = Expected(keys=keys, copies=[not row.from_me])
        if twin not in self.expected:  # A row is read again when it could not be stored.
            self._add(**twin)

    def forget(self, entries: list[Expected]) -> None:
        self.expected = [each for each in self.expected if not any(each is entry for entry in entries)]

    def claims(self, row: Row) -> bool:
        """Whether the row is ours, or the second copy of one of the owner's."""
        return self.claims_copy(row) or is_signed(row.text or "")

    def claims_copy(self, row: Row) -> bool:
        """Each expected copy is claimed once, so the owner can repeat what Claude said."""
        only_files = (row.files or row.lacks_files) and not (row.text or "").strip()
        for key in (_exact_key(row), *[_ANY_FILE] * bool(only_files)):
            for entry in self.expected:
                if row.from_me in entry["copies"] and (row.edited_at or row.at) <= entry["keys"].get(key, 0):
                    entry["copies"].remove(row.from_me)
                    self.expected = [each for each in self.expected if each["copies"]]
                    return True
        return False

    def _add(self, keys: dict[str, float], copies: list[bool]) -> Expected:
        self.expected = [*self.expected, Expected(keys=keys, copies=copies)][-MOST_EXPECTED:]
        return self.expected[-1]


def _exact_key(row: Row) -> str:
    return "edited " * bool(row.edited_at) + fingerprint(row.text, (file.name for file in row.files))
