"""The iMessage bridge's settings, which the hub reads from the `[imessage]` table of config.toml."""

import re

from pydantic import field_validator

from channelkit import Settings
from channelkit_bridges.imessage.incoming import normalize_handle

OWNER = "me"
"""In `approvers`, this stands for all of the owner's addresses."""


class IMessageSettings(Settings):
    """The `[imessage]` table. The owner is the person who is signed in to Messages on this Mac."""

    approvers: tuple[str, ...] = (OWNER,)
    addresses: tuple[str, ...] = ()
    """The owner's own addresses. If there are none, they are read from the messages that this Mac has sent."""

    @field_validator("addresses")
    @classmethod
    def _are_handles(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"\+\d+|[^@\s;]+@[^@\s;]+", normalize_handle(address)) for address in addresses):
            raise ValueError("give e-mail addresses, or phone numbers with + and the country code")
        return addresses
