"""Turns the blocks and markup of an incoming Slack message into text for Claude.

Slack describes a message as a tree of blocks, in a format called Block Kit. Simpler texts use mrkdwn, Slack's own
markup. The module `content` calls this one for both. A block of an unknown type is not dropped: it is named, with any
words that it holds.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from channelkit_bridges.unreadable import placeholder_for

Node = Mapping[str, Any]
"""A block, or an element inside one."""
NameOf = Callable[[str], str]
"""A function that returns a member's name, given their ID. Passing `str` leaves IDs as they are."""

# This matches a link or a mention in mrkdwn, which is written as `<target>` or `<target|label>`.
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
# Slack's editor turns the marks that a person types into styles, and these put them back. Struck text gets `~~` in
# place of Slack's `~`, which could be read as the start of a path.
_MARKS = (("strike", "~~"), ("bold", "*"), ("italic", "_"), ("code", "`"))
# In a block that has no rule of its own, a person sees the strings in these fields.
_SHOWN_FIELDS = (
    *("title", "text", "label", "caption", "alt_text", "name", "status", "level", "author_name"),
    *("url", "title_url", "image_url", "video_url", "x_label", "y_label"),
)
# These fields are not searched for nested blocks, because the message does not display what they hold.
_HIDDEN_FIELDS = ("confirm", "fallback", "workflow", "style")


def plain_text(mrkdwn: str, name_of: NameOf = str) -> str:
    """Returns what the sender typed, without the markup that Slack adds for links and mentions."""

    def spelled_out(found: re.Match[str]) -> str:
        target = found[1]
        label = found[2]
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        if target.startswith("@"):
            return f"@{label or name_of(target[1:])}"
        return f"#{label or target[1:]}" if target.startswith("#") else _link(target, label)

    return _unescaped(_MARKUP.sub(spelled_out, mrkdwn))


class BlockRenderer:
    """Turns blocks into text, and uses `name_of` to name the members whom they mention."""

    def __init__(self, name_of: NameOf) -> None:
        self._name_of = name_of

    def render(self, block: Node) -> str:
        """Returns a block as text. A block that is malformed becomes a note that it cannot be shown."""
        try:
            return self._block(block)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            return placeholder_for(f"Slack {block.get('type')}")

    def _block(self, node: Node) -> str:
        match node:
            case {"type": "mrkdwn", "text": str(text)}:
                return plain_text(text, self._name_of)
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
        """Returns an inline element as text, or names a node of an unknown type and gives its visible fields."""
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
                words = ", ".join(self._parts(node))
                return f"(Slack {kind}: {words})" if words else f"(Slack {kind})"
        return " ".join(self._parts(node))

    def _parts(self, node: Node) -> Iterable[str]:
        """Yields the text of each field that a person sees, and of each nested block.

        A number under `value` or `timestamp` is data that is displayed. A string there is for the app's own use.
        """
        for key, value in node.items():
            is_data = key in ("value", "timestamp") and isinstance(value, int | float)
            if value != "" and (is_data or (key in _SHOWN_FIELDS and isinstance(value, str))):
                yield str(value)
            elif key not in _HIDDEN_FIELDS:
                yield from filter(None, map(self._block, _nodes(value)))

    def _styled(self, runs: Sequence[Node], marks: Sequence[tuple[str, str]] = _MARKS) -> str:
        """Returns runs of text with their styles as marks. Neighbouring runs of one style share a pair of marks.

        Each call applies the first of `marks`, and leaves the rest to a nested call.
        """
        if not marks:
            return "".join(map(self._block, runs))
        style, mark = marks[0]

        def has_style(run: Node) -> object:
            styles = run.get("style")
            return isinstance(styles, dict) and styles.get(style)

        pieces = []
        for marked, group in groupby(runs, has_style):
            text = self._styled(list(group), marks[1:])
            words = text.strip()
            pieces.append(text.replace(words, f"{mark}{words}{mark}", 1) if marked and words else text)
        return "".join(pieces)

    def _items(self, node: Node) -> Iterable[str]:
        """Yields one line for each item of a list. A list that has a border is inside a quote."""
        quote = "> " if node.get("border") else ""
        indent = quote + "  " * min(node.get("indent") or 0, 10)
        for number, item in enumerate(node["elements"], (node.get("offset") or 0) + 1):
            yield indent + (f"{number}. " if node.get("style") == "ordered" else "• ") + self._block(item)

    def _row(self, cells: Sequence[Node | None]) -> str:
        texts = (self._block(cell or {}).replace("|", "\\|").replace("\n", " ") for cell in cells)
        return f"| {' | '.join(texts)} |"


def _nodes(value: object) -> Iterable[Node]:
    """Yields the value if it is an object, or the objects in it if it is a list or a list of lists."""
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _nodes(each)


def _link(target: str, label: str | None) -> str:
    """Returns a link's label with its address in brackets, or only one of them if the other adds nothing."""
    if not label:
        return target
    # Slack makes links out of typed text, such as one to http://setup.py out of `setup.py`. Those are undone.
    typed = target in (label, f"http://{label}", f"https://{label}", f"mailto:{label}", f"tel:{label}")
    return label if typed else f"{label} ({target})"


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
