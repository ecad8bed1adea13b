"""The links, commands, mentions and tags that Telegram would make of plain text. It makes none that touches code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from channelkit import chat_commands

_COMMAND = re.compile(r"/([a-z]+)(?![\w/@-]|\.\w)")
_HOST = r"(?:[^\W_][\w-]*\.)+[^\W\d_]{2,}|(?:\d{1,3}\.){3}\d{1,3}"
_ADDRESS = re.compile(rf"https?://(?:{_HOST})(?::(?P<port>\d{{1,5}}))?(?:[/?#]\S*)?", re.IGNORECASE)
# It ends at a bracket that it did not open.
_PATH = r"""(?:[/?\#](?:\([^\s<>"«»()\[\]]*\)|\[[^\s<>"«»()\[\]]*\]|[^\s<>"«»)\]])*)?"""
# The character without which TDLib (MessageEntity.cpp) finds nothing. Any ending is taken for a top-level domain.
_TRIGGER = re.compile(
    rf"""(?P<meant>(?:(?<![a-zA-Z\d@])https?://|(?<![\w@./~-])www\.)(?:{_HOST})(?::\d+)?(?![\w@-]|\.\w){_PATH})
      | (?<=[\w~\x80-\U0010ffff-])\.(?=[a-zA-Z]{{2}}|[^\W\d_a-zA-Z])    # NOTES.md, git@github.com
      | (?<=\d)\.(?=\d+\.\d+\.\d)                                       # 10.0.0.1
      | (?<![\w/<>])/(?=[a-zA-Z\d_])                                    # /tmp
      | (?<!\w)(?:@(?=\w\w)|\#(?=\d*[^\W\d])|\$(?=1?[A-Z]))             # @property, #include, $HOME
      | (?i:(?<=tg)|(?<=ton)|(?<=tonsite)):(?=//)
      | \d(?=(?:[ -]*\d){{12}})                                         # a bank card
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[\w./\\@#$~*:+-]+", re.ASCII)


class Autolink(NamedTuple):
    trigger: int
    start: int
    """With `end`, the name or path that the trigger is part of."""
    end: int


def find(text: str, *, keep_commands: bool) -> Iterator[Autolink]:
    """All but the addresses that are written as such."""
    words = _WORD.finditer(text)
    start = end = 0
    for found in _TRIGGER.finditer(text):
        at = found.start()
        # An address that is glued to a name is read as the rest of that name.
        if found["meant"] and start < at < end:
            yield Autolink(at, start, found.end())
        if found["meant"] or (keep_commands and _is_our_command(text, at)):
            continue
        while end <= at and (word := next(words, None)):
            start, end = word.start(), word.start() + len(word[0].rstrip(".:"))
        yield Autolink(at, start, end) if start <= at < end else Autolink(at, at, at + 1)


def _is_our_command(text: str, at: int) -> bool:
    """The core's notices offer the commands of its menu for tapping."""
    found = _COMMAND.match(text, at)
    return found is not None and any(each.name == found[1] and each.help for each in chat_commands())


def is_linkable(address: str) -> bool:
    """Telegram refuses a whole message over one link that it dislikes, such as to a host without a dot."""
    found = _ADDRESS.fullmatch(address)
    return bool(found and 0 < int(found["port"] or 1) < 2**16)
