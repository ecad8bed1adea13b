"""Slack takes a reaction by its name, never as a character. The names are those of the emoji-data project."""

import re
from functools import cache
from pathlib import Path

from channelkit import Rejected

_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")
_LIGHTEST_TONE = 2


def name_of(emoji: str) -> str:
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
    lines = Path(__file__).with_name("emoji_names.txt").read_text(encoding="utf-8").splitlines()
    return {_bare(emoji): name for emoji, name in (line.split() for line in lines[1:])}
