"""Turns an incoming rich message into Markdown for Claude.

A rich message (new in Bot API 10.1) is a tree of blocks, such as headings, lists and tables, in place of one text with
entities. The module `contents` calls `text` for each message that has one.
"""

from collections.abc import Iterator
from typing import Any

from channelkit_bridges.telegram import files, formatting
from channelkit_bridges.telegram.entities import utf16_length
from channelkit_bridges.telegram.settings import Json
from channelkit_bridges.unreadable import placeholder_for

# Blocks of these types get no markup of their own. Only what is inside them is shown.
_PLAIN_BLOCKS = ("paragraph", "footer", "anchor", "collage", "slideshow", "details", "thinking")
# Text of these types is a link, whose target is in the field that has the same name as the type.
_LINK_TYPES = ("url", "email_address", "phone_number")


def text(blocks: list[Json], separator: str = "\n\n") -> str:
    return separator.join(filter(None, map(_block, blocks)))


def nodes(part: object) -> Iterator[Json]:
    """Yields every JSON object within a JSON value, at any depth, including the value itself."""
    if isinstance(part, dict):
        yield part
        part = list(part.values())
    if isinstance(part, list):
        for each in part:
            yield from nodes(each)


def _block(block: Json) -> str:
    """Returns one block as Markdown, followed by its caption and its credit if it has them."""
    caption = block.get("caption")
    # A table's caption is bare text. Other captions are objects that hold a text and a credit.
    caption = caption if isinstance(caption, dict) and "type" not in caption else {"text": caption}
    credit = _inline(block.get("credit") or caption.get("credit"))
    credit_line = f"— {credit}" if credit else ""
    return "\n".join(filter(None, (_body(block), _inline(caption["text"]), credit_line)))


def _body(block: Json) -> str:
    parts = (_inline(block.get("summary")), _inline(block.get("text")), text(block.get("blocks", [])))
    inside = "\n".join(filter(None, parts))
    kind = block["type"]
    match kind:
        case "heading":
            return f"{'#' * block['size']} {inside}"
        case "pre" | "mathematical_expression":
            return _inline(block)
        case "divider":
            return "---"
        case "blockquote" | "pullquote":
            return formatting.quoted(inside)
        case "list":
            return "\n".join(map(_item, block["items"]))
        case "table":
            return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in block["cells"])
        case "map":
            return f"(location: {block['location']['latitude']}, {block['location']['longitude']})"
    if kind in _PLAIN_BLOCKS:
        return inside
    return f"{files.placeholders(block) or placeholder_for(kind)}\n{inside}".rstrip()


def _item(item: Json) -> str:
    box = ""
    if item.get("has_checkbox"):
        box = "[x] " if item.get("is_checked") else "[ ] "
    return f"{item['label']} {box}" + text(item["blocks"], "\n").replace("\n", "\n  ")


def _cell(cell: Json) -> str:
    spans = "".join(f" ({key} {cell[key]})" for key in ("colspan", "rowspan") if cell.get(key, 1) > 1)
    return _inline(cell.get("text")).replace("|", "\\|").replace("\n", "<br>") + spans


def _inline(rich_text: object) -> str:
    """Returns the text within a block, with its formatting written out in the same way as an ordinary message's."""
    entities: list[Json] = []
    return formatting.write_out(_flattened(rich_text, 0, entities), entities)


def _flattened(node: Any, offset: int, entities: list[Json]) -> str:
    """Returns the plain text of a tree of formatted text, and appends its formatting to `entities`.

    `offset` is where the node starts within the whole text, in UTF-16 units.
    """
    if not isinstance(node, dict | list):
        return node or ""
    if isinstance(node, list):
        pieces = []
        for each in node:
            pieces.append(_flattened(each, offset, entities))
            offset += utf16_length(pieces[-1])
        return "".join(pieces)
    if "expression" in node:
        return f"${node['expression']}$"
    bare = _flattened(node.get("text") or node.get("alternative_text"), offset, entities)
    entity = node | {"offset": offset, "length": utf16_length(bare)}
    if node["type"] in _LINK_TYPES:
        entity |= {"type": "text_link", "url": node[node["type"]]}
    if bare and entity.get("url") != bare:
        entities.append(entity)
    return bare
