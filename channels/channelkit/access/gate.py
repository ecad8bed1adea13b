"""The gate, which decides who may send a message, who may approve a prompt, and which chats Claude may write to.

Everything is denied unless a rule here allows it. A sender is matched only by the ID that their platform has
authenticated, never by a name. A room is a group chat, and access.json lists rooms under `groups`.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.access.policy import EVERYONE, GroupPolicy, Policy
from channelkit.api.bridge import Publishes
from channelkit.api.errors import Rejected
from channelkit.api.messages import Message, Room
from channelkit.store.store import Store

SKIPPED_PATTERN_SHOWN_S = 3600


def _rules(policy: Policy, room: Room) -> tuple[GroupPolicy | None, GroupPolicy | None]:
    """Returns the room's own entry in access.json and, for a thread, its parent's entry. Either may be missing."""
    return policy.groups.get(room.id), policy.groups.get(room.parent) if room.parent else None


def admits(handle: BridgeHandle, sender: str, room: Room | None = None, *, bot: bool = False) -> bool:
    """Returns whether the sender may write in this room or, with no room, in a private chat.

    A room needs an entry in access.json. If that entry lists nobody, it admits those who may write in private. The
    entry `"*"` admits any person, but a bot must be listed by its own ID.
    """
    if not sender or not handle.has_settings:
        return False
    trusted = sender in handle.bridge.trusted_senders()
    if room is None and trusted:
        return True
    policy = handle.policy()
    if policy.dm_policy == "disabled":
        return False
    known = trusted or (sender != EVERYONE and sender in policy.allow_from)
    if room is None:
        return known
    own, parent = _rules(policy, room)
    if not (own or parent):
        return False
    listed = (own and own.allow_from) or (parent and parent.allow_from)
    if not listed:
        return known
    return sender in listed or (EVERYONE in listed and not bot)


def is_addressed(handle: BridgeHandle, message: Message) -> bool:
    """Returns whether a message is meant for Claude: it is private, it mentions the bot, or its room needs no mention.

    Pass a room's message through `with_mention` first.
    """
    if message.room is None or message.mentioned:
        return True
    own, parent = _rules(handle.policy(), message.room)
    rule = own or parent
    return rule is not None and not rule.require_mention


async def with_mention(handle: BridgeHandle, message: Message) -> Message:
    """Returns the message, marked as `mentioned` if it matches one of the user's `mentionPatterns`.

    A pattern can be slow, so they run in a thread.
    """
    policy = handle.policy()
    if not policy.mention_patterns:
        return message
    async with handle.matching:
        if not admits(handle, message.sender, message.room, bot=message.bot) or is_addressed(handle, message):
            return message
        mentioned = await asyncio.to_thread(policy.matches_mention, message.text)
    skipped = [pattern[:60] for pattern in policy.mention_patterns if pattern not in policy.patterns]
    problem = f"mentionPatterns: {skipped[0]!r} is skipped, since it is invalid or too large" if skipped else None
    handle.report(problem, topic="channelkit patterns", for_s=SKIPPED_PATTERN_SHOWN_S)
    return replace(message, mentioned=mentioned)


def may_pair(handle: BridgeHandle, message: Message) -> bool:
    """Returns whether a stranger's message may be answered with a pairing code."""
    if handle.access is None or handle.access.static or not handle.bridge.pairing:
        return False
    personal = bool(message.chat and message.sender) and message.room is None and not message.bot
    return personal and handle.policy().dm_policy == "pairing" and not handle.access.problem


def last_known_approvers(handle: BridgeHandle) -> list[str]:
    """Returns the approvers according to the last good version of the bridge's files.

    An approver must be named as one, and must also be admitted in private. Use `approvers` to decide who may approve
    now.
    """
    if not handle.has_settings or not handle.bridge.can_approve() or handle.has(Publishes):
        return []
    handle.review()
    return [sender for sender in dict.fromkeys(handle.bridge.approvers()) if admits(handle, sender)]


def approvers(handle: BridgeHandle) -> list[str]:
    """Returns who may approve now. That is nobody while a file has a mistake, since the edit may have removed
    someone.
    """
    named = last_known_approvers(handle)
    return named if named and not handle.config_error() else []


def usual_chats(handles: Iterable[BridgeHandle]) -> list[tuple[BridgeHandle, str]]:
    """Returns the approvers who are likeliest to be reached, each with their bridge.

    Those on a chat platform come first. If there are none, it returns those on a web page, and then those on a stream
    that a program reads.
    """
    ranks = {each: (each.bridge.access_file, each.is_for_people) for each in handles if last_known_approvers(each)}
    best = (handle for handle, rank in ranks.items() if rank == max(ranks.values()))
    return [(handle, approver) for handle in best for approver in last_known_approvers(handle)]


def refusal(handle: BridgeHandle, sender: str, to_others: str) -> str:
    """Returns why a sender may not act as an approver now, or an empty string if they may.

    `to_others` is the text to return for someone who is not an approver at all.
    """
    if sender not in last_known_approvers(handle):
        return to_others
    error = handle.config_error()
    return f"Nobody can approve for now, so nothing was done: {error}." if error else ""


def may_write_to(handle: BridgeHandle, whose: str | Room) -> bool:
    """Returns whether messages may be sent to the chat of this sender, or to this room."""
    if isinstance(whose, Room):
        policy = handle.policy()
        return policy.dm_policy != "disabled" and any(_rules(policy, whose))
    return admits(handle, whose)


async def check_chat(store: Store, handle: BridgeHandle, chat: str) -> str | Room:
    """Checks that Claude may write to a chat, and returns the sender or the room that the chat belongs to.

    Claude may write only where someone is allowed to write to it. Raises `Rejected` for any other chat.
    """
    known = store.chats.get(handle.name, chat)
    whose = known.owner if known else await handle.bridge.whose(chat)
    if not may_write_to(handle, whose):
        raise Rejected(f"chat {handle.name}:{chat} is not allowlisted; only the user can change that, in a terminal")
    return whose


async def check_still_private(handle: BridgeHandle, chat: str, *, may_be_a_room: bool) -> None:
    """Raises `Rejected` if a chat that was private has become a room, as when someone is invited to it on Matrix.

    With `may_be_a_room`, one that access.json lists will do.
    """
    try:
        whose = await handle.bridge.whose(chat)
    except Rejected:
        return  # The bridge does not know the chat, and its `send` will say so.
    if isinstance(whose, Room) and not (may_be_a_room and may_write_to(handle, whose)):
        raise Rejected(f"chat {handle.name}:{chat} is no longer private, since others can read it")
