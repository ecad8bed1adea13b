"""`channelkit setup imessage`, and the bridge's part of `doctor`."""

from typing import TYPE_CHECKING

from channelkit import ChannelError, Finding, Guide, Misconfigured
from channelkit_bridges.imessage.people import normal
from channelkit_bridges.imessage.sending import find_osascript
from channelkit_bridges.imessage.settings import OWNER

if TYPE_CHECKING:
    from channelkit_bridges.imessage import IMessageBridge

_NO_ADDRESS = "none of your own addresses is known"
_NAME_THEM = "Send an iMessage from this Mac, or run: channelkit setup imessage --addresses ADDRESS"


async def set_up(bridge: "IMessageBridge", guide: Guide) -> None:
    await bridge.database.own_addresses()  # Raises if the database cannot be read.
    find_osascript(bridge.env)
    guide.say("Messages' database can be read. Whoever writes from one of your own addresses may approve tool calls.")
    offered, further = bridge.own_addresses(), await _further_addresses(bridge)
    if further:
        guide.say(f"Your iMessages have also gone out from {', '.join(further)}. Include only what is still yours.")
    # A saved list is the user's own choice, which a run without a terminal must not widen.
    answer = guide.ask("addresses", ", ".join(offered if bridge.settings.addresses else (*offered, *further)))
    if not (addresses := [normal(address) for address in answer.split(",") if address.strip()]):
        raise Misconfigured(f"{_NO_ADDRESS}. {_NAME_THEM}")
    guide.save_settings({"addresses": addresses})
    guide.say(f"To talk to Claude, send an iMessage to {' or '.join(addresses)}.")
    guide.say("At the first reply, macOS asks whether Messages may be controlled: allow it.")
    guide.say("To let someone else chat: channelkit access imessage allow HANDLE")


async def findings(bridge: "IMessageBridge") -> list[Finding]:
    try:
        await bridge.database.own_addresses()
        find_osascript(bridge.env)
        unread = await bridge.database.direct_chats(await _further_addresses(bridge))
    except ChannelError as error:
        return [Finding("problem", str(error))]
    found = [Finding("ok", f"{bridge.database.path} can be read")]
    if own := bridge.own_addresses():
        found.append(Finding("ok", f"your addresses: {', '.join(own)}"))
    else:
        found.append(Finding("problem", _NO_ADDRESS, _NAME_THEM))
    for address in dict.fromkeys(chat.partner for chat in unread):
        text = f"you send from {address}, but it is not among your addresses, so your messages to it are not read"
        found.append(Finding("warning", text, "channelkit setup imessage"))
    for other in (name for name in bridge.settings.approvers if normal(name) not in (OWNER, *own)):
        text = f"the approver {other} is not one of your addresses, and on iMessage only you approve"
        found.append(Finding("warning", text, f"channelkit access imessage approver rm {other}"))
    if bridge.env.get("IMESSAGE_ALLOW_SMS") == "true":
        found.append(Finding("warning", "SMS is let in, and its senders can be forged", "Unset IMESSAGE_ALLOW_SMS."))
    return found


async def _further_addresses(bridge: "IMessageBridge") -> list[str]:
    """They count as the owner's only once set-up has saved them."""
    sent_as = dict.fromkeys(map(normal, await bridge.database.sent_as()))
    return [address for address in sent_as if address not in bridge.own_addresses()]
