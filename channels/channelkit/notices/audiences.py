"""Works out which chats an audience stands for.

An audience is a chat's ID, a group such as the approvers, or one person for as long as they are an approver.
"""

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.store.notices import APPROVERS, EVERY_APPROVER, ONE_APPROVER
from channelkit.store.outbox import SendGate

GROUPS = (APPROVERS, EVERY_APPROVER)


def recipients(bridges: Bridges, audience: str) -> list[tuple[BridgeHandle, str]]:
    """Returns the chats that an audience stands for now, each with its bridge."""
    if audience == APPROVERS:
        return gate.usual_chats(bridges.values())
    if audience == EVERY_APPROVER:
        for_people = (handle for handle in bridges.values() if handle.is_for_people)
        return [(handle, approver) for handle in for_people for approver in gate.approvers(handle)]
    bridge, _, chat = audience.removeprefix(ONE_APPROVER).partition(":")
    return [(bridges[bridge], chat)] if bridge in bridges and bridges[bridge].has_settings else []


def gate_for(audience: str) -> SendGate:
    """Returns the check that a message for this audience must pass when it is sent."""
    return "approver" if audience in GROUPS or audience.startswith(ONE_APPROVER) else "chat"
