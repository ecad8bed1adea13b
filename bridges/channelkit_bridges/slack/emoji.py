"""Slack takes a reaction by its name, never as a character. The names are those of the emoji-data project."""

import re
from functools import cache

from channelkit import Rejected

_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")
_LIGHTEST_TONE = 2


def name_of(emoji: str) -> str:
    """The first call reads a large file, so make it in a thread."""
    if (emoji := emoji.strip()).isascii():
        return emoji.strip(":")
    if not (name := _names().get(_bare(emoji))):
        raise Rejected("emoji: give this one by its Slack name, such as :eyes:")
    tones = {ord(tone) - 0x1F3FB + _LIGHTEST_TONE for tone in _TONE.findall(emoji)}
    return f"{name}::skin-tone-{tones.pop()}" if len(tones) == 1 else name


def _bare(emoji: str) -> str:
    return _TONE.sub("", emoji).replace("\ufe0f", "")


@cache
def _names() -> dict[str, str]:
    try:
        from emoji_data_python import emoji_data
    except ImportError:
        raise Rejected("emoji: give it by its Slack name, such as :eyes:, or install the slack extra again") from None
    return {_bare(each.char): each.short_name for each in emoji_data if _bare(each.char)}
