"""The `<channel>` tag that Claude Code wraps around an event, without escaping its content."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

# What follows a bracket of any width, if it is long enough to be one of the names.
_BRACKET = re.compile(r"[<\uff1c\ufe64](?=([^<\uff1c\ufe64>]{7,}+))")
_OPENING = re.compile(r'<channel(?:\s+[\w-]+="[^"]*"){0,8}?\s+event_id="([ed][0-9a-f]{1,15})"')
_CLOSING = "</channel>"
_TASK_ID = re.compile(r"<task-id>([^<>]{1,100})</task-id>")
_NORMALISED_AT_ONCE = 64


def harmless(text: str) -> str:
    def cleaned(bracket: re.Match[str]) -> str:
        return "&lt;" if _names_a_tag()(_decomposed(bracket[1])) else bracket[0]

    return _BRACKET.sub(cleaned, text)


def _decomposed(text: str) -> str:
    """In pieces, since normalising sorts each run of combining marks, in quadratic time."""
    starts = range(0, len(text), _NORMALISED_AT_ONCE)
    return "".join(unicodedata.normalize("NFKD", text[start : start + _NORMALISED_AT_ONCE]) for start in starts)


@cache
def _names_a_tag() -> Callable[[str], object]:
    """The client's own reminders carry more authority than any channel, so they cannot be forged either."""
    import regex

    unseen = r"\s\p{Cc}\p{Cf}\p{Cs}\p{DI}\p{M}\u2800"
    channel, reminder = (f"[{unseen}]*+".join(name) for name in ("channel", [*"system", r"[\p{Pd}_]", *"reminder"]))
    return regex.compile(rf"[{unseen}/\\]*+(?:{channel}|{reminder})(?![a-z0-9_])", regex.IGNORECASE).match


def harmless_attribute(key: str, value: str) -> str:
    """The client is reported to escape attributes. In case it does not, a sender's quote must not end one."""
    could_forge = key != "instruction" and not {"=", ">"}.isdisjoint(value.partition('"')[2])
    return harmless(value).replace('"', "'") if could_forge else harmless(value)


def event_ids(text: str) -> list[str]:
    return _OPENING.findall(text)


def holds_only_events(prompt: str) -> bool:
    *tags, rest = prompt.split(_CLOSING)
    return bool(tags) and not rest.strip() and all(_OPENING.match(tag.lstrip()) for tag in tags)


def reported_tasks(prompt: str) -> frozenset[str]:
    """The background tasks, if the prompt is the client's own report of them."""
    is_report = prompt.startswith("<task-notification>") and prompt.rstrip().endswith("</task-notification>")
    return frozenset(_TASK_ID.findall(prompt) if is_report else ())
