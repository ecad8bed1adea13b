"""Writes out a chat in the order in which it happened, for a person to read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import ndiff
from itertools import groupby

from devtools.bench.week.phone import ChatEntry
from devtools.bench.week.times import written

MOST_EDITS_IN_A_ROW = 20
_HEADINGS = {
    "sound": "#{} SOUND",
    "silent": "#{} silent",
    "edit": "#{} edited",
    "said": "ME",
    "command": "ME",
    "tap": "ME, on #{}, taps",
}


def written_out(title: str, entries: Iterable[ChatEntry]) -> str:
    """An edit is shown as the lines that it removes and adds."""
    text = f"===== {title} =====\n"
    latest: dict[int, list[str]] = {}
    for entry, times in _with_floods_folded(entries):
        lines = entry.text.splitlines()
        if entry.buttons:
            lines.append(" ".join(f"[{label}]" for label in entry.buttons))
        shown = lines
        if entry.kind == "edit":
            shown = ["", *(each for each in ndiff(latest[entry.message_id], lines) if each[0] in "+-")]
        if entry.is_from_the_bot:
            latest[entry.message_id] = lines
        heading = _HEADINGS[entry.kind].format(entry.message_id)
        if times > 1:
            heading += f" {times} times by now"
        body = "\n    ".join(shown)
        text += f"{written(entry.at)} {heading}: {body}\n"
    return text


def _with_floods_folded(entries: Iterable[ChatEntry]) -> Iterator[tuple[ChatEntry, int]]:
    """Yields each entry with how many it stands for. Of a long run of edits, it keeps each message's last."""
    for kind, group in groupby(entries, key=lambda each: each.kind):
        run = list(group)
        if kind == "edit" and len(run) > MOST_EDITS_IN_A_ROW:
            counts = Counter(each.message_id for each in run)
            last = {each.message_id: each for each in run}
            yield from ((each, counts[each.message_id]) for each in sorted(last.values(), key=lambda each: each.at))
        else:
            yield from ((each, 1) for each in run)
