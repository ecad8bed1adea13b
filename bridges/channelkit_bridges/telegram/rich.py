"""A rich message (Bot API 10.1) as Markdown."""

from collections.abc import Iterator
from typing import Any

from channelkit_bridges.telegram import files, formatting
from channelkit_bridges.telegram.entities import units
from channelkit_bridges.telegram.settings import Json
from channelkit_bridges.unreadable import placeholder_for

_NOTHING_BUT_THEIR_PARTS = ("paragraph", "footer", "anchor", "collage", "slideshow", "details", "thinking")
_TARGETS = ("url", "email_address", "phone_number")


def text(blocks: list[Json], separator: str = "\n\n") -> str:
    return separator.join(filter(None, map(_block, blocks)))


def nodes(part: object) -> Iterator[Json]:
    """Every object in it, at any depth."""
    if isinstance(part, dict):
        yield part
        part = list(part.values())
    for each in part if isinstance(part, list) else ():
        yield from nodes(each)


def _block(block: Json) -> str:
    caption = block.get("caption")
    # A table's caption is only text. Others come with a credit.
    caption = caption if isinstance(caption, dict) and "type" not in caption else {"text": caption}
    credit = _inline(block.get("credit") or caption.get("credit"))
    return "\n".join(filter(None, (_body(block), _inline(caption["text"]), credit and f"— {credit}")))


def _body(block: Json) -> str:
    parts = (_inline(block.get("summary")), _inline(block.get("text")), text(block.get("blocks", [])))
    inside = "\n".join(filter(None, parts))
    match kind := block["type"]:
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
    if kind in _NOTHING_BUT_THEIR_PARTS:
        return inside
    return f"{files.named(block) or placeholder_for(kind)}\n{inside}".rstrip()


def _item(item: Json) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return f"{item['label']} {box}" + text(item["blocks"], "\n").replace("\n", "\n  ")


def _cell(cell: Json) -> str:
    spans = "".join(f" ({key} {cell[key]})" for key in ("colspan", "rowspan") if cell.get(key, 1) > 1)
    return _inline(cell.get("text")).replace("|", "\\|").replace("\n", "<br>") + spans


def _inline(rich_text: object) -> str:
    entities: list[Json] = []
    return formatting.written(_flattened(rich_text, 0, entities), entities)


def _flattened(node: Any, offset: int, entities: list[Json]) -> str:
    """The bare text. Its formatting is added to `entities`, as an ordinary message would have it."""
    if not isinstance(node, dict | list):
        return node or ""
    if isinstance(node, list):
        pieces = []
        for each in node:
            pieces.append(_flattened(each, offset, entities))
            offset += units(pieces[-1])
        return "".join(pieces)
    if "expression" in node:
        return f"${node['expression']}$"
    bare = _flattened(node.get("text") or node.get("alternative_text"), offset, entities)
    entity = node | {"offset": offset, "length": units(bare)}
    if node["type"] in _TARGETS:
        entity |= {"type": "text_link", "url": node[node["type"]]}
    if bare and entity.get("url") != bare:
        entities.append(entity)
    return bare
