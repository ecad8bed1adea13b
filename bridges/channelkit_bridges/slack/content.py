"""What a Slack message holds: its words and files, its cards, and what it forwards."""

from collections.abc import Iterator, Mapping
from typing import Any

from channelkit import Attachment
from channelkit_bridges.slack.app import LARGEST_FILE_BYTES, NOT_STORED, TOO_LARGE
from channelkit_bridges.slack.block_text import BlockText, NameOf, plain

Posted = Mapping[str, Any]

# Slack adds a link's preview to the message, in words that are not the sender's.
_PREVIEW_MARKS = ("from_url", "original_url", "is_msg_unfurl", "is_app_unfurl", "app_unfurl_url")


def text_of(posted: Posted, name_of: NameOf) -> str:
    return "\n".join(filter(None, [body(posted, name_of), *(_card(card, name_of) for card in _cards(posted))]))


def body(posted: Posted, name_of: NameOf) -> str:
    """Without its cards. Beside rich text, `text` is only Slack's rougher copy of that."""
    forwarded = [each.get("message") or {} for each in posted.get("message_blocks") or ()]
    blocks = [block for holder in forwarded for block in holder.get("blocks") or ()] or posted.get("blocks") or ()
    shown = list(filter(None, map(BlockText(name_of).of, blocks)))
    if shown and any(block.get("type") == "rich_text" for block in blocks):
        return "\n".join(shown)
    text = plain(posted.get("text") or "", name_of)
    return "\n".join(shown if text in ("", *shown) else [text, *shown])


def files_of(posted: Posted) -> Iterator[Attachment]:
    yield from map(attachment, posted.get("files") or ())
    for card in _cards(posted):
        yield from files_of(card)


def forwards(posted: Posted) -> bool:
    return any(card.get("is_share") for card in _cards(posted))


def attachment(file: Posted) -> Attachment:
    mime, size = file.get("mimetype") or "", file.get("size") or 0
    kind = Attachment.kind_of(mime)
    problem = ""
    if size > LARGEST_FILE_BYTES:
        problem = TOO_LARGE
    elif file.get("is_external") or file.get("mode") in ("tombstone", "hidden_by_limit"):
        problem = NOT_STORED
    is_voice = file.get("subtype") == "slack_audio"
    heard = (file.get("transcription") or {}).get("preview") or {}
    return Attachment(
        file_id="" if problem else file.get("id") or "",
        kind="voice" if is_voice else kind,
        name=file.get("name") or "",
        mime=mime,
        size=size,
        problem=problem,
        transcript=heard.get("content") or "" if is_voice and not heard.get("has_more") else "",
    )


def is_by_program(posted: Posted) -> bool:
    """An app that posts with a person's token has `user` as well as its own ID. It must not approve in their name."""
    by_app = posted.get("bot_id") or posted.get("app_id") or posted.get("subtype") == "bot_message"
    return bool(by_app) or posted.get("user") == "USLACKBOT"


def _cards(posted: Posted) -> Iterator[Posted]:
    """Slack's `attachments`. A person can make one only by forwarding, or by pasting a table."""
    may_be_an_apps = is_by_program(posted) or posted.get("is_share")
    for card in posted.get("attachments") or ():
        is_senders = (may_be_an_apps or card.get("blocks") or card.get("files")) and not any(
            map(card.get, _PREVIEW_MARKS)
        )
        if is_senders or card.get("is_share"):
            yield card


def _card(card: Posted, name_of: NameOf) -> str:
    def lines(*keys: str) -> list[str]:
        return [plain(str(card[key]), name_of) for key in keys if card.get(key)]

    fields = [plain(f"{each.get('title')}: {each.get('value')}", name_of) for each in card.get("fields") or ()]
    middle = [*lines("pretext", "title", "title_link"), text_of(card, name_of), *fields]
    if card.get("is_share"):
        return "Forwarded: " + "\n".join(list(filter(None, middle)) or lines("fallback"))
    buttons = map(BlockText(name_of).of, card.get("actions") or ())
    whole = [*lines("author_name"), *middle, *lines("image_url", "footer"), *buttons]
    return "\n".join(filter(None, whole if any(middle) else [*lines("fallback"), *whole]))
