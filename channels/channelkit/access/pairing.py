"""Pairing codes, which let the user admit a new sender without knowing their ID.

A stranger who writes to the bot is told a code. The user then runs `channelkit access BRIDGE pair CODE` at the machine.
The codes are kept in access.json, in the format of Anthropic's official plugins.
"""

import secrets
from collections.abc import Iterator
from urllib.parse import quote, unquote

from channelkit.access.access_file import AccessFile, section, set_listed
from channelkit.access.policy import PendingPairing, validate
from channelkit.api.errors import Rejected
from channelkit.config.files import replace_text
from channelkit.ipc.locations import private_folder

CODE_LIFE_S = 3600
MOST_PENDING = 3
"""The most strangers who can have a code at one time."""
MOST_REPLIES = 2
"""How many times one stranger is told their code."""


def waiting(pending: dict[str, PendingPairing], now: float) -> dict[str, PendingPairing]:
    """Returns the pairings that have not expired, by code. The file gives its times in milliseconds."""
    return {code: entry for code, entry in pending.items() if entry.expires_at > now * 1000}


def _next_reply(pending: dict[str, PendingPairing], sender: str) -> tuple[str, int] | None:
    """Returns the code to tell a sender and how many times they will then have been told, or None to tell them
    nothing.
    """
    for code, entry in pending.items():
        if entry.sender_id == sender:
            return (code, entry.replies + 1) if entry.replies < MOST_REPLIES else None
    return (secrets.token_hex(3), 1) if len(pending) < MOST_PENDING else None


def offer_code(access: AccessFile, sender: str, chat: str, now: float) -> str | None:
    """Saves and returns the code to tell a stranger. Returns None if they have been told enough, or too many wait."""
    if not _next_reply(waiting(access.current().pending, now), sender):
        return None  # This is checked before taking the lock, so that a flood of strangers causes no writes.
    with access.changing() as keys:
        pending = waiting(validate(keys, str(access.path)).pending, now)
        reply = _next_reply(pending, sender)
        if not reply:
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
    """Uses up a code, and returns the sender that it was given to. With `admit`, that sender is added to the
    allowlist.
    """
    code = code.strip().lower()
    with access.changing() as keys:
        entry = waiting(validate(keys, str(access.path)).pending, now).get(code)
        if not entry:
            raise Rejected(f"no pairing with the code {code} is waiting; a code lasts one hour")
        del keys["pending"][code]
        if admit:
            set_listed(keys, entry.sender_id, True)
    if admit:
        announce(access, entry.sender_id, entry.chat_id)
    return entry.sender_id


def announce(access: AccessFile, sender: str, chat: str) -> None:
    """Leaves a marker file, which makes the hub tell the sender that they have been paired."""
    private_folder(access.folder / "approved")
    replace_text(access.folder / "approved" / quote(sender, safe="+@"), chat)


def newly_paired(access: AccessFile) -> Iterator[tuple[str, str]]:
    """Yields each sender who has a marker file, with the chat from which they paired.

    The marker is removed once the caller has dealt with that sender.
    """
    for marker in access.folder.glob("approved/[!.]*"):
        yield unquote(marker.name), marker.read_text(errors="replace").strip()
        marker.unlink(missing_ok=True)
