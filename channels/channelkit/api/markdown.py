"""Parses Markdown within limits, since some texts take the parser minutes or gigabytes."""

import math
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

# A text this short is never slow to parse. It is not timed, since a pause for garbage collection could make it seem
# slow.
LONGEST_UNTIMED = 1000


class _TooCostly(Exception):
    """Raised inside the parser to stop it at a limit."""


class BoundedMarkdown:
    """Adds limits to a markdown-it parser, which must then be used only through `parse`. Threads may share it.

    - `longest` is the most characters in a text, and `cpu_s` is the most processor time for it.
    - `most_tokens` limits the number of block tokens, and also the number of tokens inside any one block.
    - `most_pieces` limits the sum of the parser's steps and its block tokens.

    Each cell of a table counts as three tokens, even a cell that the parser adds to fill a short row.
    """

    def __init__(
        self,
        parser: "MarkdownIt",
        *,
        longest: int,
        cpu_s: float,
        most_tokens: int | None = None,
        most_pieces: int | None = None,
    ) -> None:
        self._parser = parser
        self._longest = longest
        self._cpu_s = cpu_s
        self._most_tokens = math.inf if most_tokens is None else most_tokens
        self._most_pieces = math.inf if most_pieces is None else most_pieces
        # These two rules match nothing, and only count. The parser tries them at every line and at every piece of
        # inline markup.
        parser.block.ruler.before("table", "cost", self._charge_block, {"alt": ["blockquote", "paragraph"]})
        parser.inline.ruler.before("text", "cost", self._charge)

    def parse(self, text: str) -> "list[Token] | None":
        """Returns the text's tokens, or None if it passes a limit and should be shown as it is."""
        if len(text) > self._longest:
            return None
        deadline = time.thread_time() + self._cpu_s if len(text) > LONGEST_UNTIMED else math.inf
        try:
            return self._parser.parse(text, {"steps": 0, "block_tokens": 0, "deadline": deadline})
        except (RecursionError, _TooCostly):
            return None

    def _charge_block(self, state: "StateBlock", *_: object) -> bool:
        state.env["block_tokens"] = len(state.tokens)
        return self._charge(state)

    def _charge(self, state: "StateBlock | StateInline", *_: object) -> bool:
        """Counts one step of the parser, and raises `_TooCostly` past a limit. Returning False says that nothing
        matched.
        """
        spent = state.env
        spent["steps"] += 1
        if len(state.tokens) > self._most_tokens or spent["steps"] + spent["block_tokens"] > self._most_pieces:
            raise _TooCostly
        if time.thread_time() > spent["deadline"]:
            raise _TooCostly
        return False
