"""The iMessage steps of `channelkit setup` and `channelkit doctor`.

The bridge's `setup` and `check` methods call them. Both check that the database and `osascript` are available, and
which addresses belong to the owner, who is signed in to Messages.
"""

from typing import TYPE_CHECKING

from channelkit import ChannelError, Finding, Guide, Misconfigured
from channelkit_bridges.imessage.incoming import normalize_handle
from channelkit_bridges.imessage.sending import find_osascript
from channelkit_bridges.imessage.settings import OWNER

if TYPE_CHECKING:
    from channelkit_bridges.imessage import IMessageBridge

_NO_ADDRESS = "channelkit has found none of your own iMessage addresses"
_NO_ADDRESS_REMEDY = "Send an iMessage from this Mac, or run: channelkit setup imessage --addresses ADDRESS"


async def set_up(bridge: "IMessageBridge", guide: Guide) -> None:
    """Asks the owner to confirm their addresses, and saves them."""
    await bridge.database.own_addresses()  # This raises an error if the database cannot be read.
    find_osascript(bridge.env)
    guide.say("Messages' database can be read. Whoever writes from one of your own addresses may approve tool calls.")
    known = bridge.own_addresses()
    further = await _further_addresses(bridge)
    if further:
        guide.say(
            f"You have also sent iMessages from {', '.join(further)}. Include only addresses that are still yours."
        )
    # Without a terminal the default is accepted, and it must not add to a list that the user has already saved.
    default = known if bridge.settings.addresses else (*known, *further)
    answer = guide.ask("addresses", ", ".join(default))
    addresses = [normalize_handle(address) for address in answer.split(",") if address.strip()]
    if not addresses:
        raise Misconfigured(f"{_NO_ADDRESS}. {_NO_ADDRESS_REMEDY}")
    guide.save_settings({"addresses": addresses})
    guide.say(f"To talk to Claude, send an iMessage to {' or '.join(addresses)}.")
    guide.say("At the first reply, macOS asks whether Messages may be controlled: allow it.")
    guide.say("To let someone else chat: channelkit access imessage allow HANDLE")


async def findings(bridge: "IMessageBridge") -> list[Finding]:
    """Checks the database, `osascript`, the owner's addresses, the approvers and the SMS setting."""
    try:
        await bridge.database.own_addresses()
        find_osascript(bridge.env)
        unread_chats = await bridge.database.direct_chats(await _further_addresses(bridge))
    except ChannelError as error:
        return [Finding("problem", str(error))]
    found = [Finding("ok", f"{bridge.database.path} can be read")]
    own = bridge.own_addresses()
    if own:
        found.append(Finding("ok", f"your addresses: {', '.join(own)}"))
    else:
        found.append(Finding("problem", _NO_ADDRESS, _NO_ADDRESS_REMEDY))
    for address in dict.fromkeys(chat.partner for chat in unread_chats):
        text = f"you send from {address}, but it is not among your addresses, so your messages to it are not read"
        found.append(Finding("warning", text, "channelkit setup imessage"))
    for other in (name for name in bridge.settings.approvers if normalize_handle(name) not in (OWNER, *own)):
        text = f"the approver {other} is not one of your addresses, and on iMessage only you can approve"
        found.append(Finding("warning", text, f"channelkit access imessage approver rm {other}"))
    if bridge.env.get("IMESSAGE_ALLOW_SMS") == "true":
        text = "SMS messages are accepted, and their senders can be forged"
        found.append(Finding("warning", text, "Unset IMESSAGE_ALLOW_SMS."))
    return found


async def _further_addresses(bridge: "IMessageBridge") -> list[str]:
    """Returns the addresses that the owner has sent from, but that do not count as theirs until `setup` saves them."""
    sent_as = dict.fromkeys(map(normalize_handle, await bridge.database.sending_addresses()))
    return [address for address in sent_as if address not in bridge.own_addresses()]
