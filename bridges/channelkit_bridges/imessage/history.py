"""The `chat_messages` tool. The database holds every conversation of the owner's, and the gate decides what shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

from pydantic import BaseModel, ConfigDict, Field

from channelkit import Core, Message, Rejected
from channelkit_bridges.imessage import echoes
from channelkit_bridges.imessage.chat_db import ChatDb
from channelkit_bridges.imessage.echoes import Echoes
from channelkit_bridges.imessage.people import People, normal
from channelkit_bridges.imessage.rows import Conversation, Row

MOST_MESSAGES = 500
LONGEST_MESSAGE = 4000
LONGEST_RESULT = 80_000
DESCRIPTION = "Read recent iMessage history, oldest first: of one chat, or of every chat that the user has allowed."


class ChatMessages(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    chat_guid: str = Field("", description="An event's chat_id. Omit it for every allowed chat.")
    limit: int = Field(100, ge=1, description=f"Messages for each chat, at most {MOST_MESSAGES}.")


def as_messages(people: People, rows: Sequence[Row]) -> Iterator[Message]:
    """What was sent from this Mac's account has no sender, unless the owner wrote it to Claude."""
    twins = Echoes([])
    for row in rows:
        sender, owners = people.sender(row), people.is_owners(row)
        if not (sender or row.from_me) or not (message := people.as_message(row)):
            continue
        if owners and sender:
            if twins.claims_copy(row):
                continue
            twins.expect_twin(row)
        if owners and message.bot:
            message = replace(message, sender="", text=echoes.for_claude(row))
        yield message


async def chat_messages(db: ChatDb, core: Core, people: People, given: ChatMessages) -> str:
    chats = await db.direct_chats(list(map(normal, core.contacts())))
    groups = [await db.conversation(guid) for guid in core.rooms()]
    chats += [chat for chat in groups if chat.room and _has_a_speaker(core, people, chat)]
    if wanted := given.chat_guid.strip().removeprefix("imessage:"):
        chats = [chat for chat in chats if chat.is_called(wanted)]
        if not chats:
            raise Rejected(f"chat_guid: {wanted} is not allowlisted; only the user can change that, in a terminal")
    sections = []
    for chat in chats:
        messages = list(as_messages(people, await db.latest(chat, min(given.limit, MOST_MESSAGES))))
        if messages or wanted:
            sections.append(_section(core, chat, messages, LONGEST_RESULT // len(chats)))
    return "\n\n".join(sections) or "(no messages)"


def _has_a_speaker(core: Core, people: People, chat: Conversation) -> bool:
    room = people.room(chat)
    return any(core.admits(each, room) for each in (*core.contacts(), *map(people.as_listed, chat.members)))


def _section(core: Core, chat: Conversation, messages: list[Message], room_for: int) -> str:
    admitted = [
        message
        for message in messages
        if not message.sender or core.admits(message.sender, message.room, bot=message.bot)
    ]
    shown: list[tuple[datetime, str]] = []
    for message in reversed(admitted):
        text = " ⏎ ".join(message.text[:LONGEST_MESSAGE].splitlines()) + " […]" * (len(message.text) > LONGEST_MESSAGE)
        at = datetime.fromtimestamp(message.sent_at or 0, UTC).astimezone()
        line = f"[{at:%H:%M}] {message.sender or 'me'}: {text}{' [attachment]' * bool(message.attachments)}"
        if (room_for := room_for - len(line)) < 0 and shown:
            break
        shown.append((at, line))
    members = ", ".join(chat.members)
    # No group name: any member can change it, admitted or not.
    lines = [
        f"=== Group ({members}) ===" if chat.room else f"=== DM with {members} ===",
        f"chat_id: imessage:{chat.guid}",
    ]
    if len(shown) < len(admitted):
        lines.append(f"({len(admitted) - len(shown)} earlier messages do not fit)")
    for day, group in groupby(reversed(shown), lambda each: f"-- {each[0]:%a %b %d %Y} --"):
        lines += [day, *(line for _, line in group)]
    if hidden := len(messages) - len(admitted):
        lines.append(f"({hidden} from senders who are not allowlisted are left out)")
    return "\n".join(lines if messages else [*lines, "(no messages)"])
