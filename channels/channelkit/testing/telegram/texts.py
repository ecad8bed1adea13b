"""Checks the text, formatting and buttons of a message that the bot sends to the fake Telegram.

The fake's methods for sending and editing call these checks, which refuse what the real service refuses. An entity is
Telegram's record of one piece of formatting, and its offset and length count UTF-16 units.
"""

import re

from channelkit.testing.telegram.faults import Json, TelegramRefusal

LONGEST_TEXT = 4096
MOST_ENTITIES = 100
LONGEST_BUTTON_DATA_BYTES = 64
ENTITY_TYPES = {"bold", "italic", "underline", "strikethrough", "spoiler", "code", "pre", "text_link", "blockquote"}

_MARKS = {"*": "bold", "_": "italic", "__": "underline", "~": "strikethrough", "||": "spoiler"}
_MARKDOWN_V2 = re.compile(
    r"\\(?P<escaped>.)|```(?:\w*\n)?(?P<pre>.*?)```|`(?P<code>[^`]*)`|\[(?P<text_link>[^]]*)]\((?P<url>[^)]*)\)"
    r"|(?P<mark>__|\|\||[*_~])|(?P<reserved>[][()`>#+=|{}.!-])|.",
    re.DOTALL,
)


def units(text: str) -> int:
    """Returns the length of the text in UTF-16 units."""
    return len(text.encode("utf-16-le")) // 2


def covered(text: str, entity: Json) -> str:
    """Returns the part of the text that an entity covers."""
    start = entity["offset"]
    end = entity["offset"] + entity["length"]
    return text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def checked_text(fields: Json) -> tuple[str, list[Json]]:
    """Returns a request's text and entities as Telegram would keep them, or raises `TelegramRefusal`."""
    text = fields.get("text", "")
    entities = fields.get("entities", [])
    mode = fields.get("parse_mode")
    if mode:
        if mode.lower() != "markdownv2":
            raise TelegramRefusal("unsupported parse_mode")
        text, entities = _from_markdown_v2(text)
    if not text.strip():
        raise TelegramRefusal("message text is empty")
    # Sources disagree on whether the limit counts characters or UTF-16 units, so the fake applies the stricter one.
    if units(text) > LONGEST_TEXT:
        raise TelegramRefusal("message is too long")
    for entity in entities:
        _check_entity(text, entity)
    return text, entities[:MOST_ENTITIES]  # Telegram drops any further entities, and reports no error.


def checked_buttons(fields: Json) -> list[Json]:
    """Returns a request's buttons as one list, or raises `TelegramRefusal` if one of them is invalid."""
    buttons = [button for row in fields.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
    for button in buttons:
        data_bytes = len(button.get("callback_data", "").encode())
        if not button.get("text") or not 1 <= data_bytes <= LONGEST_BUTTON_DATA_BYTES:
            raise TelegramRefusal("BUTTON_DATA_INVALID")
    return buttons


def _check_entity(text: str, entity: Json) -> None:
    start = entity["offset"]
    length = entity["length"]
    if entity["type"] not in ENTITY_TYPES:
        raise TelegramRefusal("can't parse MessageEntity: Unsupported type specified")
    if start < 0 or length <= 0 or start + length > units(text):
        raise TelegramRefusal(f"entity beginning at UTF-16 offset {start} ends after the end of the text")
    try:
        covered(text, entity)
    except UnicodeDecodeError:
        raise TelegramRefusal(f"entity at offset {start} begins or ends in a middle of a UTF-16 symbol") from None
    if entity["type"] == "text_link" and not _is_web_address(entity.get("url", "")):
        raise TelegramRefusal(f"entity URL '{entity.get('url')}' is invalid: Wrong HTTP URL")


def _is_web_address(url: str) -> bool:
    found = re.match(r"(?i)https?://(?:[^/?#\s]*@)?(?:[^/?#\s:]*\.[^/?#\s:]*|\[.+?\])(?::(\d+))?(?:[/?#]|$)", url)
    return bool(found and 0 < int(found[1] or 1) < 2**16)


def _from_markdown_v2(source: str) -> tuple[str, list[Json]]:
    """Parses Telegram's MarkdownV2 into a plain text and its entities."""
    text = ""
    entities = []
    opened: dict[str, int] = {}
    for token in _MARKDOWN_V2.finditer(source):
        if token["reserved"]:
            raise TelegramRefusal(f"can't parse entities: Character '{token[0]}' is reserved and must be escaped")
        mark = token["mark"]
        if mark in opened:
            start = opened.pop(mark)
            entities.append({"type": _MARKS[mark], "offset": start, "length": units(text) - start})
        elif mark:
            opened[mark] = units(text)
        elif kind := next((kind for kind in ("pre", "code", "text_link") if token[kind]), None):
            inside = re.sub(r"\\(.)", r"\1", token[kind])
            entities.append({"type": kind, "offset": units(text), "length": units(inside), "url": token["url"]})
            text += inside
        else:
            text += token["escaped"] or token[0]
    if opened:
        raise TelegramRefusal("can't parse entities: Can't find end of the entity")
    return text, entities
