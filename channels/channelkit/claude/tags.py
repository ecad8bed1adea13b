"""Handles the `<channel>` tag that Claude Code wraps around each event.

Claude Code does not escape an event's content. So a sender could write text that looks like the end of the tag, or like
one of Claude Code's own reminders. This module makes such text harmless, and also finds our tags in prompts and
transcripts.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

# This matches an opening angle bracket, in any of its Unicode widths, and captures what follows if that is long enough
# to be a tag's name.
_BRACKET = re.compile(r"[<\uff1c\ufe64](?=([^<\uff1c\ufe64>]{7,}+))")
_OPENING = re.compile(r'<channel(?:\s+[\w-]+="[^"]*"){0,8}?\s+event_id="([ed][0-9a-f]{1,15})"')
_CLOSING = "</channel>"
_TASK_ID = re.compile(r"<task-id>([^<>]{1,100})</task-id>")
_NORMALISED_AT_ONCE = 64


def harmless(text: str) -> str:
    """Escapes each bracket that would open or close a `channel` or `system-reminder` tag, however it is disguised."""

    def cleaned(bracket: re.Match[str]) -> str:
        return "&lt;" if _names_a_tag()(_decomposed(bracket[1])) else bracket[0]

    return _BRACKET.sub(cleaned, text)


def _decomposed(text: str) -> str:
    """Normalises text, so that look-alike letters become plain ones.

    It works in pieces, since normalising sorts each run of combining marks, which takes quadratic time.
    """
    starts = range(0, len(text), _NORMALISED_AT_ONCE)
    return "".join(unicodedata.normalize("NFKD", text[start : start + _NORMALISED_AT_ONCE]) for start in starts)


@cache
def _names_a_tag() -> Callable[[str], object]:
    """Returns a function that matches either tag's name, even with invisible characters between its letters.

    Claude Code's own reminders carry more authority than any channel, so a sender must not be able to forge one.
    """
    import regex

    unseen = r"\s\p{Cc}\p{Cf}\p{Cs}\p{DI}\p{M}\u2800"
    channel, reminder = (f"[{unseen}]*+".join(name) for name in ("channel", [*"system", r"[\p{Pd}_]", *"reminder"]))
    return regex.compile(rf"[{unseen}/\\]*+(?:{channel}|{reminder})(?![a-z0-9_])", regex.IGNORECASE).match


def harmless_attribute(key: str, value: str) -> str:
    """Makes an attribute's value harmless.

    Claude Code is reported to escape attributes. In case it does not, a sender's quotation mark must not be able to end
    one.
    """
    could_forge = key != "instruction" and not {"=", ">"}.isdisjoint(value.partition('"')[2])
    return harmless(value).replace('"', "'") if could_forge else harmless(value)


def event_ids(text: str) -> list[str]:
    """Returns the ID in each `<channel>` tag in the text."""
    return _OPENING.findall(text)


def holds_only_events(prompt: str) -> bool:
    """Returns whether a prompt is made of `<channel>` tags and nothing else."""
    *tags, rest = prompt.split(_CLOSING)
    return bool(tags) and not rest.strip() and all(_OPENING.match(tag.lstrip()) for tag in tags)


def reported_tasks(prompt: str) -> frozenset[str]:
    """Returns the IDs of the background tasks, if the prompt is Claude Code's own report of their results."""
    is_report = prompt.startswith("<task-notification>") and prompt.rstrip().endswith("</task-notification>")
    return frozenset(_TASK_ID.findall(prompt) if is_report else ())
