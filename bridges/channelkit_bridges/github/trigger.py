"""Whether a comment calls on Claude in its writer's own words, and not in a quote or in code."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark")
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|code|kbd|pre|q|samp|tt)[\s>]", re.IGNORECASE)


def _pattern(trigger: str) -> str:
    return rf"(?i)(?<![\w@/-]){re.escape(trigger)}(?![\w/-])"


def is_triggered(text: str, trigger: str) -> bool:
    return bool(re.search(_pattern(trigger), "".join(_own_words(text))))


def without_leading(text: str, trigger: str) -> str:
    leading = re.match(rf"{_pattern(trigger)}[\s,:]*", text := text.strip())
    return (leading and text[leading.end() :]) or text


def _own_words(text: str) -> Iterator[str]:
    depth = 0
    for block in _MARKDOWN.parse(text):
        for token in block.children or [block]:
            if token.type.startswith("blockquote"):
                depth = max(depth + token.nesting, 0)
            elif token.type.startswith("html"):
                for closes in _QUOTING_TAG.findall(token.content):
                    depth = max(depth + (-1 if closes else 1), 0)
            yield token.content if token.type == "text" and not depth else "\n"
