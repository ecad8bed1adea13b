"""The gate. Everything is denied unless a rule here admits it, and only ever by sender ID."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.access.policy import EVERYONE, Group, Policy
from channelkit.api.bridge import Publishes
from channelkit.api.errors import Rejected
from channelkit.api.messages import Message, Room
from channelkit.store.store import Store

SKIPPED_PATTERN_SHOWN_S = 3600


def _rules(policy: Policy, room: Room) -> tuple[Group | None, Group | None]:
    return policy.groups.get(room.id), policy.groups.get(room.parent) if room.parent else None


def admits(handle: BridgeHandle, sender: str, room: Room | None = None, *, bot: bool = False) -> bool:
    """A bot must be listed by its own ID: `"*"` admits only people."""
    if not sender or not handle.bound:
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
    return (sender in listed or (EVERYONE in listed and not bot)) if listed else known


def is_addressed(handle: BridgeHandle, message: Message) -> bool:
    """Whether an admitted message passes its room's mention rule, once `with_mention` has seen it."""
    if message.room is None or message.mentioned:
        return True
    own, parent = _rules(handle.policy(), message.room)
    rule = own or parent
    return rule is not None and not rule.require_mention


async def with_mention(handle: BridgeHandle, message: Message) -> Message:
    """The message, as `mentioned` if one of the user's patterns says so. They may be slow, so a thread runs them."""
    if not (policy := handle.policy()).mention_patterns:
        return message
    async with handle.matching:
        if not admits(handle, message.sender, message.room, bot=message.bot) or is_addressed(handle, message):
            return message
        mentioned = await asyncio.to_thread(policy.matches_mention, message.text)
    skipped = [pattern[:60] for pattern in policy.mention_patterns if pattern not in policy.patterns]
    problem = skipped and f"mentionPatterns: {skipped[0]!r} is skipped, as invalid or past a limit"
    handle.report(problem or None, topic="channelkit patterns", for_s=SKIPPED_PATTERN_SHOWN_S)
    return replace(message, mentioned=mentioned)


def may_pair(handle: BridgeHandle, message: Message) -> bool:
    if handle.access is None or handle.access.static or not handle.bridge.pairing:
        return False
    personal = bool(message.chat and message.sender) and message.room is None and not message.bot
    return personal and handle.policy().dm_policy == "pairing" and not handle.access.problem


def last_known_approvers(handle: BridgeHandle) -> list[str]:
    """Named approvers whom the gate also admits in private, by the last good copy of each file."""
    if not handle.bound or not handle.bridge.can_approve() or handle.has(Publishes):
        return []
    handle.review()
    return [sender for sender in dict.fromkeys(handle.bridge.approvers()) if admits(handle, sender)]


def approvers(handle: BridgeHandle) -> list[str]:
    """Nobody while a file is broken, since the edit may have been a revocation."""
    return named if (named := last_known_approvers(handle)) and not handle.doubt() else []


def usual_chats(handles: Iterable[BridgeHandle]) -> list[tuple[BridgeHandle, str]]:
    """The approvers who are likeliest to be reached: on a chat platform, else on a page, else on a stream."""
    ranks = {each: (each.bridge.access_file, each.is_for_people) for each in handles if last_known_approvers(each)}
    best = (handle for handle, rank in ranks.items() if rank == max(ranks.values()))
    return [(handle, approver) for handle in best for approver in last_known_approvers(handle)]


def refusal(handle: BridgeHandle, sender: str, to_others: str) -> str:
    """Why a sender may not act as an approver now. Empty if they may."""
    if sender not in last_known_approvers(handle):
        return to_others
    return (doubt := handle.doubt()) and f"Nobody can approve for now, so nothing was done: {doubt}."


async def check_chat(store: Store, handle: BridgeHandle, chat: str) -> str | Room:
    """The outbound gate: returns whose chat it is, or raises `Rejected` if nobody could write to us from there."""
    known = store.chats.get(handle.name, chat)
    whose = known.owner if known else await handle.bridge.whose(chat)
    if isinstance(whose, Room):
        policy = handle.policy()
        allowed = policy.dm_policy != "disabled" and any(_rules(policy, whose))
    else:
        allowed = admits(handle, whose)
    if not allowed:
        raise Rejected(f"chat {handle.name}:{chat} is not allowlisted; only the user can change that, in a terminal")
    return whose
