"""Claude's Markdown as rich text. Whatever is not clearly formatting stays as it was written."""

import re
import time
from collections import Counter
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode as Node

from channelkit.api.messages import Style
from channelkit.outbound.rich_text import RichText, join

# Beyond this, text is sent as it is. Parsing holds up the event loop, and such an answer travels as a file anyway.
LONGEST_PARSED = 100_000
MOST_PIECES = 20_000
"""The parser's steps and tokens. A table's cell is three tokens, also one that only fills a short row."""
PARSING_CPU_S = 0.2
"""For the few kinds of text in which one step is slow."""
WIDEST_TABLE = 60
_EMPHASIS: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
_WEB_ADDRESS = re.compile(r"https?://[^\s/]+\S*", re.IGNORECASE)


class _TooCostly(Exception):
    pass


def _charge(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. The parser tries it at every line and every piece of inline markup."""
    spent = state.env
    spent["steps"] += 1
    if isinstance(state, StateBlock):
        spent["tokens"] = len(state.tokens)
    if spent["steps"] + spent["tokens"] > MOST_PIECES or time.thread_time() > spent["deadline"]:
        raise _TooCostly
    return False


@cache
def _parser() -> MarkdownIt:
    # Each of these rules would consume characters: `&lt;`, `[name]: value`, `===`, and the backslash in `C:\.git`.
    parser = MarkdownIt("js-default", {"maxNesting": 20}).disable(["entity", "reference", "lheading", "text_join"])
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    parser.normalizeLinkText = lambda link: link  # type: ignore[method-assign]
    parser.block.ruler.before("table", "cost", _charge, {"alt": ["blockquote", "paragraph"]})
    parser.inline.ruler.before("text", "cost", _charge)
    return parser


def from_markdown(source: str) -> RichText:
    if len(source) > LONGEST_PARSED:
        return RichText(source)
    try:
        tokens = _parser().parse(source, {"steps": 0, "tokens": 0, "deadline": time.thread_time() + PARSING_CPU_S})
        rich = _blocks(Node(tokens), "\n\n")
    except (RecursionError, _TooCostly):
        return RichText(source)
    shown = rich.text + "".join(span.detail for span in rich.spans)
    # The parser drops a few things, such as a table's surplus cells. Raw Markdown is better than a loss.
    lost = Counter(filter(str.isalnum, source)) - Counter(shown)
    return RichText(source) if lost or not rich.text.strip() else rich


def _blocks(parent: Node, separator: str, depth: int = 0) -> RichText:
    return join((block for child in parent.children if (block := _block(child, depth)).text), separator)


def _block(node: Node, depth: int) -> RichText:
    match node.type:
        case "heading":
            return _blocks(node, "").styled("bold")
        case "fence" | "code_block":
            language = node.info.strip()
            code = RichText(node.content.removesuffix("\n"))
            if re.fullmatch(r"[\w+#.-]{0,30}", language):
                return code.styled("pre", language)
            return join([language, code.styled("pre")], "\n")
        case "blockquote":
            return _blocks(node, "\n\n").styled("quote")
        case "bullet_list" | "ordered_list":
            return join((_item(item, depth) for item in node.children), "\n")
        case "table":
            rows = [row for part in node.children for row in part.children]
            return _table([[_blocks(cell, "") for cell in row.children] for row in rows])
        case "hr":
            return RichText("───")
        case "inline":
            return _inline(node)
    return _blocks(node, "\n", depth)


def _item(item: Node, depth: int) -> RichText:
    marker = f"{item.info}{item.markup}" if item.info else "•"
    inside = _blocks(item, "\n", depth + 1)
    starts_with_block = any(span.start == 0 and span.style in ("pre", "quote") for span in inside.spans)
    return join(["  " * depth + marker, inside], "\n" if starts_with_block else " ")


def _inline(parent: Node) -> RichText:
    nodes = parent.children
    return join(
        _inline_piece(node, nodes[index - 1] if index else None, nodes[index + 1] if index + 1 < len(nodes) else None)
        for index, node in enumerate(nodes)
    )


def _inline_piece(node: Node, before: Node | None, after: Node | None) -> RichText | str:
    match node.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return RichText(node.content).styled("code")
        case "text_special":
            return node.content if node.content in "*_`[]|~#" else node.markup
        case "link" | "image":
            return _link(node)
        case "strong" | "em" | "s":
            left, right = before.content[-1:] if before else "", after.content[:1] if after else ""
            inside = _inline(node)
            if _is_formatting(node.markup, left, inside.text, right):
                return inside.styled(_EMPHASIS[node.type])
            return join([node.markup, inside, node.markup])
    return node.content


def _is_formatting(markup: str, left: str, inside: str, right: str) -> bool:
    """`__init__`, `a*b*c`, `2**3**4` and `src/*/tests/*` are code that happens to look like emphasis."""
    if markup == "__" or left == "/" or (inside.startswith(("/", ".")) and markup == "*"):
        return False
    if markup == "*":
        return not any(side.isascii() and side.isalnum() for side in (left, right))
    return not (left.isascii() and left.isalnum() and right.isascii() and right.isalnum())


def _link(node: Node) -> RichText:
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = _inline(node)
    if node.markup == "autolink" and not _WEB_ADDRESS.fullmatch(address):
        return join(["<", label, ">"])
    title = f' "{node.attrs["title"]}"' if node.attrs.get("title") else ""
    if _WEB_ADDRESS.fullmatch(address):
        return join([(label if label.text.strip() else RichText(address)).styled("link", address), title])
    # Chats cannot open these, and `items[0](x)` is not a link at all.
    return join(["![" if node.type == "image" else "[", label, f"]({address}{title})"])


def _table(rows: list[list[RichText]]) -> RichText:
    cells = [[cell.plain().text for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if sum(widths) + 3 * (len(widths) - 1) <= WIDEST_TABLE or len(rows) == 1:
        lines = [" | ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        lines.insert(1, "-+-".join("-" * min(width, WIDEST_TABLE) for width in widths))
        return RichText("\n".join(lines)).styled("pre")
    # Too wide for a phone: one group of lines for each row. Long headings are written out once, then shortened.
    header = cells[0]
    groups = []
    for number, row in enumerate(rows[1:]):
        names = (name if number == 0 or len(name) <= 30 else f"{name[:29]}…" for name in header)
        pairs = zip(names, row, strict=True)
        groups.append(join((join([RichText(f"{name}:").styled("bold"), " ", cell]) for name, cell in pairs), "\n"))
    return join(groups, "\n\n")
