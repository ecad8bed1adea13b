"""Takes the buttons off a reply that offered choices, once none of them can be chosen."""

from dataclasses import replace

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Edits
from channelkit.outbound.composing import fits
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store


def close(store: Store, handle: BridgeHandle, row: OutboxRow, last_line: str) -> None:
    """Removes the buttons, and adds `last_line` if that fits. Call this inside `Store.commit`.

    If the message has been sent and cannot be edited, its buttons stay. A tap on one is then refused.
    """
    is_unsent = row.message_id is None
    can_be_edited = bool(row.message_id) and handle.has_settings and handle.has(Edits)
    if not is_unsent and not can_be_edited:
        return
    bare = replace(row.message, buttons=())
    marked = replace(bare, text=f"{bare.text}\n{last_line}")
    has_room = handle.has_settings and fits(handle, marked) and not bare.markup
    store.outbox.revise(row, marked if has_room else bare)
