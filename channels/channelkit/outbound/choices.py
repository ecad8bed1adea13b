"""Takes the buttons off a reply that offered choices, once none of them can be chosen."""

from dataclasses import replace

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Edits
from channelkit.outbound.composing import fits
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store


def close(store: Store, handle: BridgeHandle, row: OutboxRow, last_line: str) -> None:
    """Within a change. Where a sent message cannot be edited its buttons stay, and a tap on one is refused."""
    if row.message_id is None or (row.message_id and handle.bound and handle.has(Edits)):
        bare = replace(row.message, buttons=())
        marked = replace(bare, text=f"{bare.text}\n{last_line}")
        store.outbox.revise(row, marked if handle.bound and fits(handle, marked) and not bare.markup else bare)
