"""Provides `Fields`, with which providers read a webhook's JSON, and helpers that format the lines of a summary.

Anything in a sender's JSON may be missing, null or of an unexpected type. So a missing value is read as "", and the
helpers leave out whatever is empty. That lets a provider build its lines without checking each field.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice

from channelkit import shorten

# The first four limits are in characters.
LONGEST_LINE = 200
LONGEST_LINK = 600
LONGEST_QUOTE = 2000
LONGEST_READ = 10_000
"""How much of a value is read to make one line. This limit is longer than any credential, so `shorten` sees it all."""
OUTLINE_LINES = 30
MOST_LISTED = 10


class Fields:
    """A JSON value that is safe to read. No method raises an error: a value that is not there is empty.

    A path is keys joined by dots, as in `body["job.name"]`. A method that takes several paths uses the first that has a
    value. With no path, or the path "", it reads this value itself.
    """

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, path: str) -> "Fields":
        value = self.value
        for key in path.split(".") if path else ():
            value = value.get(key) if isinstance(value, dict) else None
        return Fields(value)

    def __contains__(self, key: str) -> bool:
        """Returns whether there is a value other than null at this path."""
        return self[key].value is not None

    def __iter__(self) -> Iterator["Fields"]:
        """Iterates over the items of a list. Any other value has none."""
        return map(Fields, self.value if isinstance(self.value, list) else ())

    def items(self) -> Iterator[tuple[str, "Fields"]]:
        """Yields the keys and values of an object, with each key cut to one short line. Any other value has none."""
        if isinstance(self.value, dict):
            yield from ((one_line(key), Fields(value)) for key, value in self.value.items())

    def without(self, *keys: str) -> "Fields":
        """Returns a copy of an object without these keys. Any other value gives an empty object."""
        table = self.value if isinstance(self.value, dict) else {}
        return Fields({key: value for key, value in table.items() if key not in keys})

    def text(self, *paths: str) -> str:
        """Returns the first string, number or boolean at these paths that is not "", as text and at its full length."""
        for path in paths or ("",):
            value = self[path].value
            if isinstance(value, str | int | float) and value != "":
                return str(value).lower() if isinstance(value, bool) else str(value)
        return ""

    def line(self, *paths: str, most: int = LONGEST_LINE) -> str:
        """Returns `text` as one short line, so that a sender's value cannot pass for other lines of a summary."""
        return one_line(self.text(*paths), most)

    def link(self, *paths: str) -> str:
        """Returns a URL. One that is too long gives "", since a part of a URL is of no use."""
        link = self.text(*paths).strip()
        return one_line(link, LONGEST_LINK) if len(link) <= LONGEST_LINK else ""

    def subject(self, *paths: str) -> str:
        """Returns the first line of a text, such as the subject of a commit message."""
        return one_line(self.text(*paths).lstrip().partition("\n")[0])

    def quote(self, *paths: str) -> str:
        """Returns a text that someone wrote, cut to `LONGEST_QUOTE` characters and with `>` before every line."""
        return "\n".join(f"> {line}" for line in shorten(self.text(*paths).strip(), LONGEST_QUOTE).splitlines())

    def number(self, *paths: str) -> float:
        """Returns a number, such as a run's ID, or 0 if there is none."""
        try:
            number = float(self.text(*paths))
        except ValueError:
            return 0
        return number if math.isfinite(number) else 0

    def time(self, *paths: str) -> float:
        """Returns an ISO 8601 time as Unix time, or 0 if there is none. A time with no zone is in UTC."""
        # GitLab writes its times as in "2023-01-10 13:50:02 UTC".
        try:
            moment = datetime.fromisoformat(self.line(*paths).removesuffix(" UTC"))
            return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)
        except (ValueError, OverflowError):
            return 0

    def outline(self) -> list[str]:
        """Returns lines of the form `path: value` for the `OUTLINE_LINES` values that are least deeply nested."""
        lines = list(islice(self._leaves(), OUTLINE_LINES + 1))
        return lines if len(lines) <= OUTLINE_LINES else [*lines[:OUTLINE_LINES], "… (inbox has the rest)"]

    def _leaves(self) -> Iterator[str]:
        """Yields a line for each string, number and boolean within this value, breadth first."""
        text = self.line(most=LONGEST_LINK)
        if text:
            yield text
        pending: deque[tuple[str, object]] = deque([("", self.value)])
        while pending:
            path, node = pending.popleft()
            children = node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else ())
            for key, child in children:
                if child and isinstance(child, dict | list):
                    pending.append((f"{path}{key}."[:LONGEST_LINE], child))
                elif text := Fields(child).line(most=LONGEST_LINK):
                    yield f"{one_line(f'{path}{key}')}: {text}"


def one_line(text: str, most: int = LONGEST_LINE) -> str:
    """Returns the text with each run of white space made one space, and cut to `most` characters."""
    return shorten(" ".join(text[:LONGEST_READ].split()), most)


def join_words(*parts: str) -> str:
    """Joins the parts that are not empty with spaces."""
    return " ".join(filter(None, parts))


def labelled(label: str, value: str) -> str:
    """Returns the label followed by the value, or "" if the value is empty."""
    return f"{label} {value}" if value else ""


def quoted(name: str) -> str:
    return f'"{name}"' if name else ""


def bracketed(aside: str) -> str:
    return f"({aside})" if aside else ""


def file_and_line(path: str, line: str) -> str:
    """Returns `path:line`, or only the path if either is missing."""
    return f"{path}:{line}" if path and line else path


def comma_list(names: Iterable[str], most: int = MOST_LISTED) -> str:
    """Joins the names that are not empty with commas. Past `most`, it only says how many more there are."""
    return ", ".join(at_most(list(filter(None, names)), most))


def at_most(lines: list[str], most: int) -> list[str]:
    """Returns the first `most` lines, and then a line that counts the rest if there are any."""
    return lines if len(lines) <= most else [*lines[:most], f"… and {len(lines) - most:,} more"]
