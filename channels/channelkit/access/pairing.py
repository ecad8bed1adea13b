"""Pairing codes, kept in access.json as the official plugins keep them."""

import secrets
from collections.abc import Iterator
from urllib.parse import quote, unquote

from channelkit.access.access_file import AccessFile, section, set_listed
from channelkit.access.policy import Pending, validate
from channelkit.api.errors import Rejected
from channelkit.config.files import replace_text
from channelkit.ipc.locations import private_folder

CODE_LIFE_S = 3600
MOST_PENDING = 3
MOST_REPLIES = 2


def waiting(pending: dict[str, Pending], now: float) -> dict[str, Pending]:
    return {code: entry for code, entry in pending.items() if entry.expires_at > now * 1000}


def _next_reply(pending: dict[str, Pending], sender: str) -> tuple[str, int] | None:
    for code, entry in pending.items():
        if entry.sender_id == sender:
            return (code, entry.replies + 1) if entry.replies < MOST_REPLIES else None
    return (secrets.token_hex(3), 1) if len(pending) < MOST_PENDING else None


def offer_code(access: AccessFile, sender: str, chat: str, now: float) -> str | None:
    """The code to tell a stranger, or None once they have been told enough or too many are waiting."""
    if not _next_reply(waiting(access.current().pending, now), sender):
        return None  # Checked before the lock, so that a flood of strangers costs no writes.
    with access.changing() as keys:
        pending = waiting(validate(keys, str(access.path)).pending, now)
        if not (reply := _next_reply(pending, sender)):
            return None
        code, count = reply
        fresh = {
            "senderId": sender,
            "chatId": chat,
            "createdAt": int(now * 1000),
            "expiresAt": int((now + CODE_LIFE_S) * 1000),
        }
        keys["pending"] = {kept: entry for kept, entry in section(keys, "pending").items() if kept in pending}
        keys["pending"].setdefault(code, fresh)["replies"] = count
        return code


def settle_code(access: AccessFile, code: str, now: float, *, admit: bool) -> str:
    """Returns the sender whose code it was."""
    code = code.strip().lower()
    with access.changing() as keys:
        if not (entry := waiting(validate(keys, str(access.path)).pending, now).get(code)):
            raise Rejected(f"no pairing with the code {code} is waiting; a code lasts one hour")
        del keys["pending"][code]
        if admit:
            set_listed(keys, entry.sender_id, True)
    if admit:
        announce(access, entry.sender_id, entry.chat_id)
    return entry.sender_id


def announce(access: AccessFile, sender: str, chat: str) -> None:
    """Leave the marker that has the hub confirm a pairing in the chat."""
    private_folder(access.folder / "approved")
    replace_text(access.folder / "approved" / quote(sender, safe="+@"), chat)


def newly_paired(access: AccessFile) -> Iterator[str]:
    """Each sender with a marker. The marker is removed once the caller has dealt with it."""
    for marker in access.folder.glob("approved/[!.]*"):
        yield unquote(marker.name)
        marker.unlink(missing_ok=True)
