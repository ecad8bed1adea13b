"""Lets Claude read earlier messages, through the bridge's `history` method and its `chat_messages` tool.

The database holds all of the owner's conversations, so the tool shows only the chats and senders that the access rules
admit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

from pydantic import BaseModel, ConfigDict, Field

from channelkit import Core, Message, Rejected
from channelkit_bridges.imessage import echoes
from channelkit_bridges.imessage.chat_db import ChatDb
from channelkit_bridges.imessage.echoes import EchoTracker
from channelkit_bridges.imessage.incoming import IMessageTranslator, normalize_handle
from channelkit_bridges.imessage.rows import IMessageChat, MessageRow

MOST_MESSAGES = 500
LONGEST_MESSAGE = 4000
LONGEST_RESULT = 80_000
DESCRIPTION = "Read recent iMessage history, oldest first: of one chat, or of every chat that the user has allowed."


class ChatMessagesArguments(BaseModel):
    """The arguments of the `chat_messages` tool."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    chat_guid: str = Field("", description="An event's chat_id. Omit it for every allowed chat.")
    limit: int = Field(100, ge=1, description=f"Messages for each chat, at most {MOST_MESSAGES}.")


def as_messages(translator: IMessageTranslator, rows: Sequence[MessageRow]) -> Iterator[Message]:
    """Translates a chat's rows for Claude, with each of the owner's messages to Claude appearing only once.

    What this Mac's account sent has an empty `sender`, unless the owner wrote it to Claude. Prompts are replaced by a
    placeholder. Incoming rows whose sender could be forged are left out.
    """
    tracker = EchoTracker([])
    for row in rows:
        sender = translator.sender(row)
        from_owner = translator.is_from_owner(row)
        if not sender and not row.from_me:
            continue
        message = translator.as_message(row)
        if not message:
            continue
        if from_owner and sender:
            if tracker.match_expected(row):
                continue
            tracker.expect_second_row(row)
        if from_owner and message.bot:  # It has Claude's signature.
            message = replace(message, sender="", text=echoes.text_for_claude(row))
        yield message


async def chat_messages(db: ChatDb, core: Core, translator: IMessageTranslator, given: ChatMessagesArguments) -> str:
    """Returns the tool's result, with a section for each chat. Raises `Rejected` if the chat is not allowed."""
    chats = await db.direct_chats(list(map(normalize_handle, core.contacts())))
    groups = [await db.chat_by_guid(guid) for guid in core.rooms()]
    chats += [chat for chat in groups if chat.room and _admits_anyone(core, translator, chat)]
    wanted = given.chat_guid.strip().removeprefix("imessage:")
    if wanted:
        chats = [chat for chat in chats if chat.matches_guid(wanted)]
        if not chats:
            raise Rejected(f"chat_guid: {wanted} is not allowlisted; only the user can change that, in a terminal")
    sections = []
    for chat in chats:
        messages = list(as_messages(translator, await db.latest(chat, min(given.limit, MOST_MESSAGES))))
        if messages or wanted:
            sections.append(_section(core, chat, messages, LONGEST_RESULT // len(chats)))
    return "\n\n".join(sections) or "(no messages)"


def _admits_anyone(core: Core, translator: IMessageTranslator, chat: IMessageChat) -> bool:
    """Returns whether the access rules let any contact, or any member of this group, speak in it."""
    room = translator.room(chat)
    return any(core.admits(each, room) for each in (*core.contacts(), *map(translator.as_listed, chat.members)))


def _section(core: Core, chat: IMessageChat, messages: list[Message], most_characters: int) -> str:
    """Formats one chat's messages by day. It keeps the latest that fit in `most_characters`, and at least one."""
    admitted = [
        message
        for message in messages
        if not message.sender or core.admits(message.sender, message.room, bot=message.bot)
    ]
    shown: list[tuple[datetime, str]] = []
    for message in reversed(admitted):
        at = datetime.fromtimestamp(message.sent_at or 0, UTC).astimezone()
        line = _line(message, at)
        most_characters -= len(line)
        if most_characters < 0 and shown:
            break
        shown.append((at, line))
    members = ", ".join(chat.members)
    # A group's name is left out, because any member can change it, even one who is not admitted.
    lines = [
        f"=== Group ({members}) ===" if chat.room else f"=== DM with {members} ===",
        f"chat_id: imessage:{chat.guid}",
    ]
    if len(shown) < len(admitted):
        lines.append(f"({len(admitted) - len(shown)} earlier messages do not fit)")
    for day, group in groupby(reversed(shown), lambda each: f"-- {each[0]:%a %b %d %Y} --"):
        lines += [day, *(line for _, line in group)]
    hidden = len(messages) - len(admitted)
    if hidden:
        lines.append(f"({hidden} from senders who are not allowlisted are left out)")
    return "\n".join(lines if messages else [*lines, "(no messages)"])


def _line(message: Message, at: datetime) -> str:
    """Formats a message as a single line, which starts with its time and its sender."""
    text = " ⏎ ".join(message.text[:LONGEST_MESSAGE].splitlines())
    if len(message.text) > LONGEST_MESSAGE:
        text += " […]"
    if message.attachments:
        text += " [attachment]"
    return f"[{at:%H:%M}] {message.sender or 'me'}: {text}"
