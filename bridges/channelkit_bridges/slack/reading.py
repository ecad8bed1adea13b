"""Slack's message objects as the core's `Message`."""

import hashlib
import re
from dataclasses import replace

from channelkit import HIDDEN_PROMPT, Message
from channelkit_bridges.slack import blocks, content
from channelkit_bridges.slack.app import Bot
from channelkit_bridges.slack.block_text import NameOf, plain
from channelkit_bridges.slack.chats import Chat
from channelkit_bridges.slack.content import Posted

_WRITTEN = (None, "file_share", "thread_broadcast", "reply_broadcast", "me_message", "bot_message")
# Slack's own notices, such as someone joining. A subtype that is in neither list arrives with its name.
_NOTICES = re.compile(
    r"(channel|group)_\w+|message_(changed|deleted|replied)|(un)?pinned_item|bot_(add|remove|enable|disable)"
    r"|reminder_add|tombstone|assistant_app_thread|joiner_notification\w*"
)


def is_own(bot: Bot, posted: Posted) -> bool:
    return posted.get("user") == bot.user_id or posted.get("bot_id") == bot.bot_id


def sender_id(bot: Bot, user: str, team: str | None) -> str:
    """Someone from another workspace is `U123@T456`. An Enterprise organisation's workspaces share their IDs."""
    return f"{user}@{team}" if user and team and team != bot.team_id and not bot.in_enterprise else user


def chat_of(channel: str, posted: Posted) -> Chat:
    """Where a message is shown. The first message of a thread is not in it."""
    thread = posted.get("thread_ts") or ""
    return Chat(channel, "" if thread == posted.get("ts") else thread)


def as_sent(channel: str, posted: Posted) -> tuple[str, str]:
    """The chat that one of the bot's messages was sent to, and the ID that `send` returned: for a file, the file's."""
    files = posted.get("files") or [{}]
    return str(chat_of(channel, posted)), files[0].get("id") or str(posted["ts"])


def read(bot: Bot, channel: str, posted: Posted, name_of: NameOf = str) -> Message | None:
    """The bot's own messages have an empty sender."""
    if _NOTICES.fullmatch((subtype := posted.get("subtype")) or ""):
        return None
    own, ts, written = is_own(bot, posted), str(posted["ts"]), posted.get("text") or ""
    author = posted.get("user") or posted.get("bot_id") or ""
    text, files = _text(bot, posted, name_of), tuple(content.files_of(posted))
    if subtype not in _WRITTEN:  # Put first, the name also keeps it from being a verdict or a command.
        text = f"(a Slack message of the kind {subtype}) {text}".rstrip()
    if not author or not (text.strip() or files):
        return None
    chat = chat_of(channel, posted)
    # Someone's message in a channel was passed on as part of the thread under it. The bot's was sent to the channel.
    began_in_thread = chat.room and posted.get("parent_user_id") not in (None, bot.user_id)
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
        mentioned=_mentions(bot, posted) or posted.get("parent_user_id") == bot.user_id,
        forwarded=content.forwards(posted),
        edited="edited" in posted,
        bot=content.is_by_program(posted),
        expects_answer=subtype in _WRITTEN,
        reply_to=chat.thread,
        reply_to_chat=str(chat) if began_in_thread else channel,
    )


def is_revised(posted: Posted, previous: Posted | None) -> bool:
    """Slack also revises a message to add a link preview or a reply count. Only new words are an edit."""
    return previous is None or content.text_of(previous, str) != content.text_of(posted, str)


def as_revision(message: Message, posted: Posted, previous: Posted | None) -> Message:
    _, wording = message.dedupe_keys
    revision = f"{wording}/{(posted.get('edited') or {}).get('ts')}"
    return replace(message, edited=True, dedupe_keys=(revision,) if previous else (revision, wording))


def _mentions(bot: Bot, posted: Posted) -> bool:
    """A mention in what it forwards is someone else's."""
    named: set[str] = set()

    def note(user: str) -> str:
        named.add(user)
        return user

    content.body(posted, note)
    return bot.user_id in named or bool(_mention(bot).search(posted.get("text") or ""))


def _mention(bot: Bot) -> re.Pattern[str]:
    return re.compile(rf"<@{re.escape(bot.user_id)}(?:\|([^<>]*))?>")


def _text(bot: Bot, posted: Posted, name_of: NameOf) -> str:
    written = posted.get("text") or ""
    if is_own(bot, posted):
        return HIDDEN_PROMPT if blocks.is_prompt(posted) else plain(written)
    text = content.text_of(posted, lambda user: bot.name if user == bot.user_id else name_of(user))
    if leading := _mention(bot).match(written):
        names = "|".join(map(re.escape, filter(None, (bot.name, leading[1]))))
        return re.sub(rf"\A@({names})[:,]?\s*", "", text) or text
    return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
