"""Slack's message objects as the core's `Message`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from channelkit import Attachment, Message
from channelkit_bridges.slack import blocks
from channelkit_bridges.slack.app import LARGEST_FILE_BYTES, TOO_LARGE, Bot
from channelkit_bridges.slack.chats import Chat

Posted = Mapping[str, Any]

HIDDEN_PROMPT = "(a permission prompt)"

# Every other subtype is a notice of Slack's own, such as someone joining.
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
# Slack adds a link's preview to the message, in words that are not the sender's.
_PREVIEW_MARKS = ("from_url", "is_msg_unfurl", "is_app_unfurl")
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def is_own(bot: Bot, posted: Posted) -> bool:
    return posted.get("user") == bot.user_id or posted.get("bot_id") == bot.bot_id


def sender_id(bot: Bot, user: str, team: str | None) -> str:
    """Someone from another workspace is `U123@T456`. An Enterprise organisation's workspaces share their IDs."""
    return f"{user}@{team}" if user and team and team != bot.team_id and not bot.in_enterprise else user


def chat_of(channel: str, posted: Posted) -> Chat:
    """Where a message is shown. The first message of a thread is not in it."""
    thread = posted.get("thread_ts") or ""
    return Chat(channel, "" if thread == posted.get("ts") else thread)


def read(bot: Bot, channel: str, posted: Posted) -> Message | None:
    """The bot's own messages have an empty sender."""
    if posted.get("subtype") not in _WRITTEN:
        return None
    own, ts, written = is_own(bot, posted), str(posted["ts"]), posted.get("text") or ""
    author = posted.get("user") or posted.get("bot_id") or ""
    # An app that posts with a person's token has `user` as well as its own ID. It must not approve in their name.
    by_app = posted.get("bot_id") or posted.get("app_id") or posted.get("subtype") == "bot_message"
    by_program = bool(by_app) or author == "USLACKBOT"
    shared = [each for each in posted.get("attachments") or () if each.get("is_share")]
    text = HIDDEN_PROMPT if own and blocks.is_prompt(posted) else _text(bot, posted, shared, by_program and not own)
    files = tuple(map(_attachment, posted.get("files") or ()))
    if not author or not (text.strip() or files):
        return None
    chat = chat_of(channel, posted)
    return Message(
        text,
        "" if own else sender_id(bot, author, posted.get("user_team") or posted.get("team")),
        # In a channel, the answer goes to a thread under the message.
        str(Chat(channel, chat.thread or ts) if chat.room else chat),
        id=ts,
        sender_name=posted.get("username") or "",
        sent_at=float(ts),
        dedupe_keys=(f"{channel}/{ts}", f"{channel}/{ts}/{_digest(written)}"),
        attachments=files,
        room=chat.room,
        mentioned=bool(_mention(bot).search(written)) or posted.get("parent_user_id") == bot.user_id,
        forwarded=bool(shared),
        edited="edited" in posted,
        bot=by_program,
        reply_to=chat.thread,
        reply_to_chat=channel,
    )


def read_revision(bot: Bot, channel: str, posted: Posted, previous: Posted | None) -> Message | None:
    """Slack also revises a message to add a link preview or a reply count. Only new text is an edit."""
    same_text = previous is not None and previous.get("text") == posted.get("text")
    if same_text or not (message := read(bot, channel, posted)):
        return None
    _, wording = message.dedupe_keys
    revision = f"{wording}/{(posted.get('edited') or {}).get('ts')}"
    return replace(message, edited=True, dedupe_keys=(revision,) if previous else (revision, wording))


def plain(mrkdwn: str) -> str:
    """What the sender typed, without the markup that Slack adds for links and mentions."""
    return _MARKUP.sub(_spelled_out, mrkdwn).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _spelled_out(found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if not label:
        return target
    # Slack turns `setup.py` into a link to http://setup.py.
    typed = target in (label, f"http://{label}", f"https://{label}", f"mailto:{label}", f"tel:{label}")
    return label if typed else f"{label} ({target})"


def _mention(bot: Bot) -> re.Pattern[str]:
    return re.compile(rf"<@{re.escape(bot.user_id)}(?:\|[^<>]*)?>[:,]?\s*")


def _text(bot: Bot, posted: Posted, shared: list[Posted], with_cards: bool) -> str:
    written = posted.get("text") or ""
    if leading := _mention(bot).match(written):
        written = written[leading.end() :] or written
    pieces = [written, *(f"Forwarded: {each.get('text') or each.get('fallback') or ''}" for each in shared)]
    if with_cards:
        pieces += _card_texts(posted)
    return "\n".join(map(plain, dict.fromkeys(filter(None, pieces))))


def _card_texts(posted: Posted) -> Iterator[str]:
    """Alerting apps often leave `text` empty, and say everything in blocks or attachments."""
    cards = [card for card in posted.get("attachments") or () if not any(map(card.get, _PREVIEW_MARKS))]
    for block in (block for holder in (posted, *cards) for block in holder.get("blocks") or ()):
        parts = (block.get("text"), *(block.get("fields") or ()), *(block.get("elements") or ()))
        yield from (part["text"] for part in parts if isinstance(part, dict) and isinstance(part.get("text"), str))
    for card in cards:
        fields = (f"{field.get('title')}: {field.get('value')}" for field in card.get("fields") or ())
        texts = [*(card.get(key) for key in ("pretext", "title", "title_link", "text")), *fields]
        yield from list(filter(None, texts)) or [card.get("fallback") or ""]


def _attachment(file: Posted) -> Attachment:
    mime, size = file.get("mimetype") or "", file.get("size") or 0
    family = mime.partition("/")[0]
    kind = {"image": "photo", "audio": "audio", "video": "video"}.get(family, "document")
    problem = ""
    if size > LARGEST_FILE_BYTES:
        problem = TOO_LARGE
    elif file.get("is_external") or file.get("mode") in ("tombstone", "hidden_by_limit"):
        problem = "the file is not stored in Slack"
    return Attachment(
        file_id="" if problem else file.get("id") or "",
        kind="voice" if file.get("subtype") == "slack_audio" else kind,
        name=file.get("name") or "",
        mime=mime,
        size=size,
        problem=problem,
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
