"""Incoming Block Kit as text. A type that has no rule here is named, with whatever words it holds."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from channelkit_bridges.unreadable import placeholder_for

Node = Mapping[str, Any]
NameOf = Callable[[str], str]
"""A member's name, given their ID."""

_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
# Slack's composer turns typed marks into styles, and these put them back. A single `~` would pass for a path.
_MARKS = (("strike", "~~"), ("bold", "*"), ("italic", "_"), ("code", "`"))
_SHOWN = (
    *("title", "text", "label", "caption", "alt_text", "name", "status", "level", "author_name"),
    *("url", "title_url", "image_url", "video_url", "x_label", "y_label"),
)
_HIDDEN = ("confirm", "fallback", "workflow", "style")


def plain(mrkdwn: str, name_of: NameOf = str) -> str:
    """What the sender typed, without the markup that Slack adds for links and mentions."""

    def spelled_out(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        if target.startswith("@"):
            return f"@{label or name_of(target[1:])}"
        return f"#{label or target[1:]}" if target.startswith("#") else _link(target, label)

    return _unescaped(_MARKUP.sub(spelled_out, mrkdwn))


class BlockText:
    def __init__(self, name_of: NameOf) -> None:
        self._name_of = name_of

    def of(self, block: Node) -> str:
        try:
            return self._block(block)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            return placeholder_for(f"Slack {block.get('type')}")

    def _block(self, node: Node) -> str:
        match node:
            case {"type": "mrkdwn", "text": str(text)}:
                return plain(text, self._name_of)
            case {"type": "plain_text", "text": str(text)}:
                return _unescaped(text)
            case {"type": "rich_text" | "section" | "header" | "context" | "actions" | "divider"}:
                return "\n".join(self._parts(node))
            case {"type": "rich_text_section", "elements": runs}:
                return self._styled(runs).removesuffix("\n")
            case {"type": "rich_text_quote", "elements": runs}:
                return "> " + self._styled(runs).removesuffix("\n").replace("\n", "\n> ")
            case {"type": "rich_text_preformatted", "elements": runs}:
                return f"```\n{self._styled(runs)}\n```"
            case {"type": "rich_text_list"}:
                return "\n".join(self._items(node))
            case {"type": "table" | "data_table", "rows": rows}:
                return "\n".join(filter(None, [node.get("caption"), *map(self._row, rows)]))
        return self._element(node)

    def _element(self, node: Node) -> str:
        match node:
            case {"type": "text" | "raw_text" | "raw_number" | "markdown", "text": str(text)}:
                return text
            case {"type": "link", "url": str(url)}:
                return _link(url, node.get("text"))
            case {"type": "user" | "canvas_user_mention", "user_id": str(user)}:
                return f"@{self._name_of(user)}"
            case {"type": "channel", "channel_id": channel}:
                return f"#{channel}"
            case {"type": "broadcast", "range": group} | {"type": "usergroup", "usergroup_id": group}:
                return f"@{group}"
            case {"type": "emoji", "name": name}:
                return f":{name}:" + (f":skin-tone-{node['skin_tone']}:" if node.get("skin_tone") else "")
            case {"type": "color", "value": str(text)} | {"type": "date", "fallback": str(text)}:
                return text
            case {"type": kind}:
                return f"(Slack {kind}: {words})" if (words := ", ".join(self._parts(node))) else f"(Slack {kind})"
        return " ".join(self._parts(node))

    def _parts(self, node: Node) -> Iterable[str]:
        """The fields that a person sees. A number under `value` is data, and a string there is the app's own."""
        for key, value in node.items():
            is_data = key in ("value", "timestamp") and isinstance(value, int | float)
            if value != "" and (is_data or (key in _SHOWN and isinstance(value, str))):
                yield str(value)
            elif key not in _HIDDEN:
                yield from filter(None, map(self._block, _nodes(value)))

    def _styled(self, runs: Sequence[Node], marks: Sequence[tuple[str, str]] = _MARKS) -> str:
        if not marks:
            return "".join(map(self._block, runs))
        (style, mark), pieces = marks[0], []
        for marked, group in groupby(
            runs, lambda run: isinstance(given := run.get("style"), dict) and given.get(style)
        ):
            text = self._styled(list(group), marks[1:])
            words = text.strip()
            pieces.append(text.replace(words, f"{mark}{words}{mark}", 1) if marked and words else text)
        return "".join(pieces)

    def _items(self, node: Node) -> Iterable[str]:
        indent = "> " * bool(node.get("border")) + "  " * min(node.get("indent") or 0, 10)
        for number, item in enumerate(node["elements"], (node.get("offset") or 0) + 1):
            yield indent + (f"{number}. " if node.get("style") == "ordered" else "• ") + self._block(item)

    def _row(self, cells: Sequence[Node | None]) -> str:
        texts = (self._block(cell or {}).replace("|", "\\|").replace("\n", " ") for cell in cells)
        return f"| {' | '.join(texts)} |"


def _nodes(value: object) -> Iterable[Node]:
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _nodes(each)


def _link(target: str, label: str | None) -> str:
    if not label:
        return target
    # Slack turns `setup.py` into a link to http://setup.py.
    typed = target in (label, f"http://{label}", f"https://{label}", f"mailto:{label}", f"tel:{label}")
    return label if typed else f"{label} ({target})"


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
