"""What Telegram demands of a message's text, entities and buttons."""

import re

from channelkit.testing.telegram.faults import Json, Refusal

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
    return len(text.encode("utf-16-le")) // 2


def covered(text: str, entity: Json) -> str:
    return text.encode("utf-16-le")[2 * entity["offset"] : 2 * (entity["offset"] + entity["length"])].decode(
        "utf-16-le"
    )


def checked_text(fields: Json) -> tuple[str, list[Json]]:
    text, entities = fields.get("text", ""), fields.get("entities", [])
    if mode := fields.get("parse_mode"):
        if mode.lower() != "markdownv2":
            raise Refusal("unsupported parse_mode")
        text, entities = _from_markdown_v2(text)
    if not text.strip():
        raise Refusal("message text is empty")
    # The stricter reading of a limit whose unit is disputed.
    if units(text) > LONGEST_TEXT:
        raise Refusal("message is too long")
    for entity in entities:
        _check_entity(text, entity)
    return text, entities[:MOST_ENTITIES]  # The rest are dropped without a word.


def checked_buttons(fields: Json) -> list[Json]:
    buttons = [button for row in fields.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
    for button in buttons:
        if (
            not button.get("text")
            or not 1 <= len(button.get("callback_data", "").encode()) <= LONGEST_BUTTON_DATA_BYTES
        ):
            raise Refusal("BUTTON_DATA_INVALID")
    return buttons


def _check_entity(text: str, entity: Json) -> None:
    start, length = entity["offset"], entity["length"]
    if entity["type"] not in ENTITY_TYPES:
        raise Refusal("can't parse MessageEntity: Unsupported type specified")
    if start < 0 or length <= 0 or start + length > units(text):
        raise Refusal(f"entity beginning at UTF-16 offset {start} ends after the end of the text")
    try:
        covered(text, entity)
    except UnicodeDecodeError:
        raise Refusal(f"entity at offset {start} begins or ends in a middle of a UTF-16 symbol") from None
    if entity["type"] == "text_link" and not _is_web_address(entity.get("url", "")):
        raise Refusal(f"entity URL '{entity.get('url')}' is invalid: Wrong HTTP URL")


def _is_web_address(url: str) -> bool:
    found = re.match(r"(?i)https?://(?:[^/?#\s]*@)?(?:[^/?#\s:]*\.[^/?#\s:]*|\[.+?\])(?::(\d+))?(?:[/?#]|$)", url)
    return bool(found and 0 < int(found[1] or 1) < 2**16)


def _from_markdown_v2(source: str) -> tuple[str, list[Json]]:
    text, entities = "", []
    opened: dict[str, int] = {}
    for token in _MARKDOWN_V2.finditer(source):
        if token["reserved"]:
            raise Refusal(f"can't parse entities: Character '{token[0]}' is reserved and must be escaped")
        if (mark := token["mark"]) in opened:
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
        raise Refusal("can't parse entities: Can't find end of the entity")
    return text, entities
