"""Tells the owner's messages from the bridge's own in the self-chat, the owner's chat with their own address.

Both come from the owner's address, and AppleScript returns no ID for what it sends. So the bridge recognizes the echoes
of its messages in two ways: it adds a signature to them, and it records a fingerprint of each before sending it. Text
that could be taken for a verdict ("yes abcde") or a chat command is signed whatever the settings say.

Any message in the self-chat may also leave two rows in the database, one sent and one received. `EchoTracker` makes
sure that only the first of the owner's two counts.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePath
from typing import TypedDict

from channelkit import HIDDEN_PROMPT, VERDICT_WORD_PATTERN, Outgoing
from channelkit_bridges.imessage.rows import MessageRow

SIGNATURE = "\nSent by Claude"
PROMPT_SIGNATURE = "\nAsked by Claude"
LONGEST_SIGNATURE = len(PROMPT_SIGNATURE)

# A row with the same fingerprint counts as an echo for this long. A Mac that is offline sends the message, and gets its
# copy, only when it is back online.
EXACT_MATCH_S = 86_400
LOOSE_MATCH_S = 60
"""The time limit for weaker matches (any file, any unreadable row), and for the second row of an owner's message."""
MOST_EXPECTED = 300
LONGEST_TEXT = 10_000
"""The bridge sends no longer message. So examining this much of a text covers all of one that it sends."""

# These stand in for the fingerprint of a row that has only files, and of one whose text cannot be decoded.
_ANY_FILE = "file"
_UNREADABLE = "unreadable"
_SIGNED = re.compile(r"\b(Sent|Asked)\sby\sClaude\W*\Z")
# This matches a slash, or a word such as "yes" followed by a five-letter request ID. A link may come before either.
_VERDICT_OR_COMMAND = re.compile(
    rf"\s*(?:https?://\S+\s+)?(?:/|[\W_]*+{VERDICT_WORD_PATTERN}[\W_]++[a-z]{{5}}(?![^\W_]))"
)
# Messages sends a link at the start or end of a text as a separate message.
_OUTER_LINK = re.compile(r"(\A\s*https?://\S+|(?<!\S)https?://\S+\s*\Z)")


class ExpectedEcho(TypedDict):
    """Describes the rows that one message is still expected to leave in the database. It is saved as JSON."""

    keys: dict[str, float]
    """Each fingerprint that such a row may have, with the latest date at which a row matches it."""
    copies: list[bool]
    """The value of `is_from_me` for each row that has not appeared yet."""


def signed(message: Outgoing, *, to_self: bool, always: bool) -> str:
    """Returns the text to send, with a signature if `always` is set or the message must have one.

    Prompts must have one, and so must notices to the self-chat and anything that looks like a verdict or a command.
    """
    # A program's argument cannot hold a NUL or a lone surrogate. U+FFFC marks an attachment, and is removed when a row
    # is read.
    text = re.sub("[\0\ufffc\ud800-\udfff]", "\ufffd", message.text)
    if message.kind == "prompt":
        return text + PROMPT_SIGNATURE
    # Verdicts and commands are signed in every chat, because a contact may really be an address of the owner's that the
    # bridge has not detected.
    must_sign = (to_self and message.kind != "reply") or looks_like_command(text)
    return text + SIGNATURE if always or must_sign else text


def looks_like_command(text: str) -> bool:
    """Returns whether the text starts like a verdict on a prompt, or like a chat command."""
    start = text[:LONGEST_TEXT]
    # The core finds where an ID ends before it normalises the text, so to it "abcde™" is an ID and a symbol.
    # Normalising first would make it one word, "abcdetm". So the text is also tried with its symbols blanked out.
    without_symbols = re.sub(r"[\W_]", " ", start)
    return any(
        _VERDICT_OR_COMMAND.match(unicodedata.normalize("NFKC", each).lower()) for each in (start, without_symbols)
    )


def is_signed(text: str) -> bool:
    return bool(_signature(text))


def text_for_claude(row: MessageRow) -> str:
    """Returns a row's text, or a placeholder if the row is a permission prompt.

    A prompt may hold another session's command, and an ID that Claude could talk the owner into approving.
    """
    signature = _signature(row.text or "")
    is_prompt = signature is not None and signature[1] == "Asked"
    return HIDDEN_PROMPT if is_prompt else row.shown


def fingerprint(text: str | None, files: Iterable[str] = ()) -> str:
    """Returns a short hash of a message's text and file names. None stands for text that cannot be decoded.

    Only letters, digits and symbols count, because Messages changes spaces, quotation marks, dashes and the modifiers
    of emoji on the way.
    """
    if text is None:
        return _UNREADABLE
    kept = filter(_counts_in_fingerprint, unicodedata.normalize("NFKC", text))
    named = "\0".join(["".join(kept), *(PurePath(name).stem for name in files)])
    return hashlib.sha256(named.encode(errors="replace")).hexdigest()[:16]


def _signature(text: str) -> re.Match[str] | None:
    """Finds the signature at the end of a text. Its first group is "Sent" or "Asked"."""
    return _SIGNED.search(text, max(len(text) - 100, 0))


def _counts_in_fingerprint(character: str) -> bool:
    """Returns whether a character is a letter, a number, or a symbol such as an emoji (Unicode's category So)."""
    category = unicodedata.category(character)
    return category[0] in "LN" or (category == "So" and character != "\ufffd")


class EchoTracker:
    """Keeps the list of rows that are expected in the self-chat, and matches new rows against it."""

    def __init__(self, expected: list[ExpectedEcho]) -> None:
        self.expected = expected

    def expect_sent(self, message: Outgoing, now: float) -> list[ExpectedEcho]:
        """Expects the rows of a message that is about to be sent, and returns the new entries for `forget`.

        A link at the start or end of the text gets its own entry, as does the rest, since Messages may split them.
        """
        soon = now + LOOSE_MATCH_S
        late = now + EXACT_MATCH_S
        if message.file:
            key_sets = [{fingerprint("", [message.file.name]): late, _ANY_FILE: soon, _UNREADABLE: soon}]
        else:
            pieces = [piece for piece in _OUTER_LINK.split(message.text) if piece.strip()]
            key_sets = [{fingerprint(message.text): late, _UNREADABLE: soon}]
            if len(pieces) > 1:
                key_sets += [{fingerprint(piece): late} for piece in pieces]
        return [self._add(keys, [True, False]) for keys in key_sets]

    def expect_second_row(self, row: MessageRow) -> None:
        """Expects the other row of an owner's message: the received one if this is the sent one, and the reverse."""
        keys = {_exact_key(row): (row.edited_at or row.at) + LOOSE_MATCH_S}
        entry = ExpectedEcho(keys=keys, copies=[not row.from_me])
        if entry not in self.expected:  # The same row is read again if it could not be stored.
            self._add(**entry)

    def forget(self, entries: list[ExpectedEcho]) -> None:
        """Stops expecting these entries, because their message could not be sent."""
        self.expected = [each for each in self.expected if not any(each is entry for entry in entries)]

    def is_echo(self, row: MessageRow) -> bool:
        """Returns whether a row is the bridge's own, or the second row of an owner's message. It uses up any match."""
        return self.match_expected(row) or is_signed(row.text or "")

    def match_expected(self, row: MessageRow) -> bool:
        """Returns whether a row was expected, and if so stops expecting it.

        Each expected row is matched only once, so the owner can repeat what Claude said.
        """
        only_files = (row.files or row.lacks_files) and not (row.text or "").strip()
        keys = [_exact_key(row), _ANY_FILE] if only_files else [_exact_key(row)]
        for key in keys:
            for entry in self.expected:
                if row.from_me in entry["copies"] and (row.edited_at or row.at) <= entry["keys"].get(key, 0):
                    entry["copies"].remove(row.from_me)
                    self.expected = [each for each in self.expected if each["copies"]]
                    return True
        return False

    def _add(self, keys: dict[str, float], copies: list[bool]) -> ExpectedEcho:
        self.expected = [*self.expected, ExpectedEcho(keys=keys, copies=copies)][-MOST_EXPECTED:]
        return self.expected[-1]


def _exact_key(row: MessageRow) -> str:
    """Returns a row's fingerprint, with a prefix that keeps an edit apart from a new message with the same text."""
    prefix = "edited " if row.edited_at else ""
    return prefix + fingerprint(row.text, (file.name for file in row.files))
