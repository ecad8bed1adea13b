"""Converts Claude's Markdown to text with formatting spans, which a bridge can then write in its platform's own markup.

Claude often writes code outside backticks, such as `__init__` or `src/*/tests/*`. A normal Markdown parser would eat
those characters. So whatever is not clearly formatting stays here as it was written.
"""

import re
from collections import Counter
from functools import cache
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.tree import SyntaxTreeNode as Node
from wcwidth import wcswidth

from channelkit.api.markdown import BoundedMarkdown
from channelkit.api.messages import Style
from channelkit.outbound.rich_text import RichText, join

# A longer text is sent as it is. Parsing holds up the event loop, and such an answer is sent as a file anyway.
LONGEST_PARSED = 100_000
MOST_PIECES = 20_000
"""The most steps and tokens that the parser may use. Each cell of a table is three tokens."""
PARSING_CPU_S = 0.2
"""The most processor time for parsing, for the few kinds of text in which a single step is slow."""
WIDEST_TABLE = 60
_EMPHASIS: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
# Telegram refuses a link whose host has no dot, such as localhost.
_WEB_ADDRESS = re.compile(r"https?://[^\s/.]+\.[^\s/]\S*", re.IGNORECASE)
_OTHER_ADDRESS = re.compile(r"[a-z][\w+.-]*://\S+|mailto:\S+", re.IGNORECASE)
_MAY_PRECEDE = re.compile(r"""$|[\s(\["'*_~-]|[^ -~]""")
_MAY_FOLLOW = re.compile(r"""$|[\s)\]"'*_~,;:!?-]|\.(?!\w)|[^ -~]""")


def _keep_line_continuation(state: StateInline, silent: bool) -> bool:
    """A parser rule that keeps a backslash at the end of a line, as in a shell command. Markdown would drop it."""
    if not state.src.startswith("\\\n", state.pos):
        return False
    if not silent:
        state.pending += "\\"
    state.pos += 1
    return True


def _emphasis_without_spaces(state: StateInline, silent: bool) -> bool:
    """A parser rule that finds emphasis in Chinese and Japanese too.

    CommonMark wants a space beside emphasis that ends in punctuation, and those languages have no spaces.
    """
    start = state.pos
    known = len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    left = state.src[start - 1 : start].strip()
    right = state.src[state.pos : state.pos + 1].strip()
    if state.src[start] == "*" and any(east_asian_width(each) in "WF" for each in left + right):
        for delimiter in state.delimiters[known:]:
            delimiter.open = bool(right)
            delimiter.close = bool(left)
    return True


@cache
def _parser() -> BoundedMarkdown:
    # Each of the disabled rules would lose characters: those of `&lt;`, `[name]: value` and `===`, and the backslash in
    # `C:\.git`.
    parser = MarkdownIt("js-default", {"maxNesting": 20}).disable(["entity", "reference", "lheading", "text_join"])
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    parser.normalizeLinkText = lambda link: link  # type: ignore[method-assign]
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # `_link` checks the address.
    parser.inline.ruler.at("emphasis", _emphasis_without_spaces)
    parser.inline.ruler.before("escape", "continuation", _keep_line_continuation)
    return BoundedMarkdown(parser, longest=LONGEST_PARSED, cpu_s=PARSING_CPU_S, most_pieces=MOST_PIECES)


def from_markdown(source: str) -> RichText:
    """Returns the formatted text, or the source as it is if it is too costly to parse, or if parsing would lose any of
    it.
    """
    tokens = _parser().parse(source)
    if tokens is None:
        return RichText(source)
    try:
        rich = _blocks(Node(tokens), "\n\n")
    except RecursionError:
        return RichText(source)
    shown = rich.text + "".join(span.detail for span in rich.spans)
    # The parser drops a few things, such as a table's surplus cells. Raw Markdown is better than a loss.
    lost = Counter(filter(str.isalnum, source)) - Counter(shown)
    return RichText(source) if lost or not rich.text.strip() else rich


def _blocks(parent: Node, separator: str, depth: int = 0) -> RichText:
    blocks = (_block(child, depth) for child in parent.children)
    return join((block for block in blocks if block.text), separator)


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
    # `written[at]` is the text before node number `at`, and `written[at + 2]` is the text after it.
    written = ["", *(node.markup if node.type == "text_special" else node.content for node in nodes), ""]
    pieces = [_inline_piece(node, written[at][-1:], written[at + 2][:2]) for at, node in enumerate(nodes)]
    # A backslash normally stays, as in a Windows path. It is dropped only from a pair, as in `\*word\*`, that keeps
    # words from being emphasised.
    for at, (first, inside, last) in enumerate(zip(nodes, nodes[1:], nodes[2:], strict=False)):
        is_a_pair = first.type == last.type == "text_special" and first.content == last.content in "*_`"
        if (
            is_a_pair
            and "\\" not in inside.content
            and _is_formatting("*", written[at][-1:], inside.content, written[at + 4][:2])
        ):
            pieces[at] = pieces[at + 2] = first.content
    return join(pieces)


def _inline_piece(node: Node, left: str, right: str) -> RichText | str:
    """Converts one inline node. `left` and `right` are the characters beside it."""
    match node.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "code_inline":
            return RichText(node.content).styled("code")
        case "text_special":
            return node.markup
        case "link" | "image":
            return _link(node)
        case "strong" | "em" | "s":
            inside = _inline(node)
            if _is_formatting(node.markup, left, inside.text, right):
                return inside.styled(_EMPHASIS[node.type])
            return join([node.markup, inside, node.markup])
    return node.content


def _is_formatting(markup: str, left: str, inside: str, right: str) -> bool:
    """Returns whether something that parses as emphasis was meant as emphasis.

    `__init__`, `a*b*c`, `2**3**4` and `src/*/tests/*` are code that only happens to look like it.
    """
    if (
        markup == "__"
        or left in ("/", "\\")
        or (inside.startswith("/") and markup == "*")
        or inside.endswith(("*", "\\"))
    ):
        return False
    if len(markup) == 2:
        is_a_glob = inside.startswith(("/*", "kwargs")) or right.startswith("/")
        return not is_a_glob and not all(side.isascii() and side.isalnum() for side in (left, right[:1]))
    if not (_MAY_PRECEDE.match(left) and _MAY_FOLLOW.match(right)) or re.search(r"^[.,]|[_/-]$|[*\\]", inside):
        return False
    # Two underscores with words between them may be parts of names, as in “_private and class_”.
    return markup == "*" or " " not in inside or inside[0].isupper() or inside[-1] in ".!?"


def _link(node: Node) -> RichText:
    """Converts a link or an image. Only a web address becomes a real link, and any other is written out."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = _inline(node)
    if node.markup == "autolink" and not _WEB_ADDRESS.fullmatch(address):
        return join(["<", label, ">"])
    title = f' "{node.attrs["title"]}"' if node.attrs.get("title") else ""
    if _WEB_ADDRESS.fullmatch(address):
        return join([(label if label.text.strip() else RichText(address)).styled("link", address), title])
    if _OTHER_ADDRESS.fullmatch(address):
        return join([label, f" ({address}{title})"] if label.text.strip() not in ("", address) else [address, title])
    # Code such as `items[0](x)` is not a link at all, so it is put back as it was.
    return join(["![" if node.type == "image" else "[", label, f"]({address}{title})"])


def _table(rows: list[list[RichText]]) -> RichText:
    """Converts a table to aligned columns in a code block or, if it is too wide for a phone, to a list of rows."""
    cells = [[cell.plain().text for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    if sum(widths) + 3 * (len(widths) - 1) <= WIDEST_TABLE or len(rows) == 1:
        lines = [" | ".join(map(_padded, row, widths)).rstrip() for row in cells]
        lines.insert(1, "-+-".join("-" * min(width, WIDEST_TABLE) for width in widths))
        return RichText("\n".join(lines)).styled("pre")
    # Each row becomes a group of "heading: value" lines. A long heading is written out once, and is then shortened.
    header = cells[0]
    groups = []
    for number, row in enumerate(rows[1:]):
        names = (name if number == 0 or len(name) <= 30 else f"{name[:29]}…" for name in header)
        pairs = zip(names, row, strict=True)
        groups.append(join((join([RichText(f"{name}:").styled("bold"), " ", cell]) for name, cell in pairs), "\n"))
    return join(groups, "\n\n")


def _width(text: str) -> int:
    width = wcswidth(text)
    return width if width >= 0 else len(text)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))
