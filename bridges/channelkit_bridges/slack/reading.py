"""Translates Slack's message objects into the core's `Message`. Nothing here makes a request.

`SlackWorkspace.read` calls `read` for live messages and for history. This module works out who sent a message, where,
and in reply to what. The module `content` supplies its text and files. Slack identifies a message by its channel and
its timestamp, `ts`.
"""

import hashlib
import re
from dataclasses import replace

from channelkit import HIDDEN_PROMPT, Message
from channelkit_bridges.slack import content, outgoing_blocks
from channelkit_bridges.slack.addresses import SlackAddress
from channelkit_bridges.slack.app import SlackBot
from channelkit_bridges.slack.content import SlackObject
from channelkit_bridges.slack.incoming_blocks import NameOf, plain_text

# These subtypes are ordinary messages, which a person or an app wrote.
_ORDINARY_SUBTYPES = (None, "file_share", "thread_broadcast", "reply_broadcast", "me_message", "bot_message")
# These subtypes are Slack's own notices, such as that someone joined, and are dropped. A message whose subtype is in
# neither list is passed on, and its text names the subtype.
_NOTICE_SUBTYPES = re.compile(
    r"(channel|group)_\w+|message_(changed|deleted|replied)|(un)?pinned_item|bot_(add|remove|enable|disable)"
    r"|reminder_add|tombstone|assistant_app_thread|joiner_notification\w*"
)


def is_own(bot: SlackBot, raw: SlackObject) -> bool:
    """Returns whether the bot itself posted the message."""
    return raw.get("user") == bot.user_id or raw.get("bot_id") == bot.bot_id


def sender_id(bot: SlackBot, user: str, team: str | None) -> str:
    """Returns the ID by which access.json knows a sender: `U123`, or `U123@T456` for a member of another workspace.

    The workspaces of an Enterprise organisation share their members' IDs, so no workspace is added there.
    """
    return f"{user}@{team}" if user and team and team != bot.team_id and not bot.in_enterprise else user


def chat_of(channel: str, raw: SlackObject) -> SlackAddress:
    """Returns the chat in which Slack shows a message. For a thread's first message, that is the channel itself."""
    thread = raw.get("thread_ts") or ""
    return SlackAddress(channel, "" if thread == raw.get("ts") else thread)


def as_sent(channel: str, raw: SlackObject) -> tuple[str, str]:
    """Returns the chat and the ID that the core recorded when the bot sent this message.

    The ID is the one that `send` returned, which for a file is the file's ID and not the message's timestamp.
    """
    files = raw.get("files") or [{}]
    return str(chat_of(channel, raw)), files[0].get("id") or str(raw["ts"])


def read(bot: SlackBot, channel: str, raw: SlackObject, name_of: NameOf = str) -> Message | None:
    """Returns the message for the core, or None if it is one of Slack's notices or has no author or content.

    The bot's own messages get an empty sender.
    """
    subtype = raw.get("subtype")
    if _NOTICE_SUBTYPES.fullmatch(subtype or ""):
        return None
    own = is_own(bot, raw)
    ts = str(raw["ts"])
    written = raw.get("text") or ""
    author = raw.get("user") or raw.get("bot_id") or ""
    text = _text(bot, raw, name_of)
    files = tuple(content.files_of(raw))
    if subtype not in _ORDINARY_SUBTYPES:
        # The subtype goes first, which also keeps the text from being read as a verdict or a command.
        text = f"(a Slack message of the kind {subtype}) {text}".rstrip()
    if not author or not (text.strip() or files):
        return None
    chat = chat_of(channel, raw)
    # The core looks up a thread's first message by the chat that it recorded for it. For someone else's message in a
    # channel, that is the thread itself (see below). For the bot's own, it is the channel.
    first_is_in_thread = chat.room and raw.get("parent_user_id") not in (None, bot.user_id)
    return Message(
        text,
        "" if own else sender_id(bot, author, raw.get("user_team") or raw.get("team")),
        # A message in a channel is given the thread under it as its chat, so that Claude's answer goes there.
        str(SlackAddress(channel, chat.thread or ts) if chat.room else chat),
        id=ts,
        sender_name=raw.get("username") or "",
        sent_at=float(ts),
        # The second key stands for the message with this wording. `as_revision` builds on it.
        dedupe_keys=(f"{channel}/{ts}", f"{channel}/{ts}/{_digest(written)}"),
        attachments=files,
        room=chat.room,
        mentioned=_mentions(bot, raw) or raw.get("parent_user_id") == bot.user_id,
        forwarded=content.is_forward(raw),
        edited="edited" in raw,
        bot=content.is_by_program(raw),
        expects_answer=subtype in _ORDINARY_SUBTYPES,
        reply_to=chat.thread,
        reply_to_chat=str(chat) if first_is_in_thread else channel,
    )


def is_revised(raw: SlackObject, previous: SlackObject | None) -> bool:
    """Returns whether a change to a message counts as an edit. It does if the previous version is not known.

    Slack also reports a change when it adds a link's preview or a count of replies. Only new text is an edit.
    """
    return previous is None or content.text_of(previous, str) != content.text_of(raw, str)


def as_revision(message: Message, raw: SlackObject, previous: SlackObject | None) -> Message:
    """Returns the message marked as an edit, with keys that keep the core from dropping it as a duplicate.

    If the previous version is not known, the text may not have changed. The key for its wording is then kept, so that
    the core does drop it if it has seen these words before.
    """
    _, wording = message.dedupe_keys
    revision = f"{wording}/{(raw.get('edited') or {}).get('ts')}"
    return replace(message, edited=True, dedupe_keys=(revision,) if previous else (revision, wording))


def _mentions(bot: SlackBot, raw: SlackObject) -> bool:
    """Returns whether the message mentions the bot. A mention inside a message that it forwards does not count."""
    named: set[str] = set()

    def collect(user: str) -> str:
        named.add(user)
        return user

    content.body(raw, collect)
    return bot.user_id in named or bool(_mention_pattern(bot).search(raw.get("text") or ""))


def _mention_pattern(bot: SlackBot) -> re.Pattern[str]:
    return re.compile(rf"<@{re.escape(bot.user_id)}(?:\|([^<>]*))?>")


def _text(bot: SlackBot, raw: SlackObject, name_of: NameOf) -> str:
    """Returns the text for Claude, without a leading mention of the bot unless that is all there is.

    The text of one of the bot's prompts is replaced, because it may hold another session's command.
    """
    written = raw.get("text") or ""
    if is_own(bot, raw):
        return HIDDEN_PROMPT if outgoing_blocks.is_prompt(raw) else plain_text(written)
    text = content.text_of(raw, lambda user: bot.name if user == bot.user_id else name_of(user))
    leading = _mention_pattern(bot).match(written)
    if leading:
        names = "|".join(map(re.escape, filter(None, (bot.name, leading[1]))))
        return re.sub(rf"\A@({names})[:,]?\s*", "", text) or text
    return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
