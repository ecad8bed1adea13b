"""Whether a comment calls on Claude in its writer's own words, and not in a quote or in code."""

import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark")
_QUOTING_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(/?)(blockquote|code|kbd|pre|q|samp|tt)[\s>]", re.DOTALL)


def _pattern(trigger: str) -> str:
    return rf"(?i)(?<![\w@/-]){re.escape(trigger)}(?![\w/-])"


def is_triggered(text: str, trigger: str) -> bool:
    return bool(re.search(_pattern(trigger), "".join(_own_words(text))))


def without_leading(text: str, trigger: str) -> str:
    leading = re.match(rf"{_pattern(trigger)}[\s,:]*", text := text.strip())
    return (leading and text[leading.end() :]) or text


def _own_words(text: str) -> Iterator[str]:
    """A tag within a quote is the quoted person's, and so can end nothing."""
    quotes, open_tags = 0, Counter[str]()
    for block in _MARKDOWN.parse(text):
        for token in block.children or [block]:
            if token.type.startswith("blockquote"):
                quotes += token.nesting
            elif token.type.startswith("html") and not quotes:
                for closes, name in _QUOTING_TAG.findall(token.content.lower()):
                    open_tags[name] = max(open_tags[name] + (-1 if closes else bool(name)), 0)
            yield token.content if token.type == "text" and not (quotes or open_tags.total()) else "\n"
