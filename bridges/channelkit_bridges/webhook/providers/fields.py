"""Reads a sender's JSON, in which anything may be missing, null or of another type."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

LONGEST_LINE = 200
LONGEST_LINK = 600
LONGEST_QUOTE = 2000
OUTLINE_LINES = 30
MOST_LISTED = 10


class Fields:
    """A JSON value. Paths are keys joined by dots. No method raises: what is not there is empty."""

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
        return self[key].value is not None

    def __iter__(self) -> Iterator["Fields"]:
        return map(Fields, self.value if isinstance(self.value, list) else ())

    def items(self) -> Iterator[tuple[str, "Fields"]]:
        if isinstance(self.value, dict):
            yield from ((one_line(key), Fields(value)) for key, value in self.value.items())

    def without(self, *keys: str) -> "Fields":
        table = self.value if isinstance(self.value, dict) else {}
        return Fields({key: value for key, value in table.items() if key not in keys})

    def text(self, *paths: str) -> str:
        """The first of these that is a string, number or boolean and not empty, whole."""
        for path in paths or ("",):
            value = self[path].value
            if isinstance(value, str | int | float) and value != "":
                return str(value).lower() if isinstance(value, bool) else str(value)
        return ""

    def line(self, *paths: str, most: int = LONGEST_LINE) -> str:
        """Like `text`, cut to one short line, so that it cannot pass for another part of a summary."""
        return one_line(self.text(*paths), most)

    def link(self, *paths: str) -> str:
        """Half an address is of no use, so one that is too long is left out."""
        link = self.line(*paths, most=LONGEST_LINK + 1)
        return link if len(link) <= LONGEST_LINK else ""

    def subject(self, *paths: str) -> str:
        """The first line, as of a commit message."""
        return one_line(self.text(*paths).lstrip().partition("\n")[0])

    def quote(self, *paths: str) -> str:
        """Someone's own words, with `>` before every line."""
        return "\n".join(f"> {line}" for line in _cut(self.text(*paths).strip(), LONGEST_QUOTE).splitlines())

    def outline(self) -> list[str]:
        """`path: value` for the values nearest the top."""
        lines = list(islice(self._leaves(), OUTLINE_LINES + 1))
        return lines if len(lines) <= OUTLINE_LINES else [*lines[:OUTLINE_LINES], "… (inbox has the rest)"]

    def _leaves(self) -> Iterator[str]:
        if text := self.line(most=LONGEST_LINK):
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


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def one_line(text: str, most: int = LONGEST_LINE) -> str:
    return _cut(" ".join(text[: most * 4].split()), most)


def words(*parts: str) -> str:
    return " ".join(filter(None, parts))


def labelled(label: str, value: str) -> str:
    """Empty when the value is."""
    return f"{label} {value}" if value else ""


def quoted(name: str) -> str:
    return f'"{name}"' if name else ""


def bracketed(aside: str) -> str:
    return f"({aside})" if aside else ""


def file_and_line(path: str, line: str) -> str:
    return f"{path}:{line}" if path and line else path


def listed(names: Iterable[str], most: int = MOST_LISTED) -> str:
    return ", ".join(some(list(filter(None, names)), most))


def some(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"… and {len(lines) - most:,} more"]
