"""Sends through `osascript`. Text, paths and addresses are arguments, and never part of a script."""

import asyncio
import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from channelkit import Misconfigured, Rejected, Retry
from channelkit_bridges.imessage import programs
from channelkit_bridges.imessage.chat_db import ChatDb
from channelkit_bridges.imessage.rows import Conversation

# Messages reads a file after `osascript` has returned, and its sandbox lets it read only its own folders.
STAGING_FOLDER = "~/Library/Messages/Attachments/channelkit"
KEEP_STAGED_S = 7 * 86_400

# Apple event errors.
NO_SUCH_OBJECT = -1728
NOT_PERMITTED = -1743
TEMPORARY = (-600, -609, -1712)  # Not running, connection lost, timed out.

_SCRIPT = """on run argv
    set payload to {payload}
    tell application "Messages" to send payload to {recipient}
end run
"""
_TEXT, _FILE = "item 1 of argv", "POSIX file (item 1 of argv)"
_CHAT = "chat id (item 2 of argv)"
_PERSON = "participant (item 2 of argv) of (first account whose service type is {service})"


def find_osascript(env: Mapping[str, str]) -> str:
    if not (path := shutil.which("osascript", path=env.get("PATH", ""))):
        raise Misconfigured("osascript is not on the PATH: iMessage needs a Mac, with /usr/bin on the PATH")
    return path


async def send(env: Mapping[str, str], chat: Conversation, content: str | Path) -> None:
    payload = _FILE if isinstance(content, Path) else _TEXT
    argument = await asyncio.to_thread(_staged, env, content) if isinstance(content, Path) else content
    code, problem = await _run(env, _SCRIPT.format(payload=payload, recipient=_CHAT), argument, chat.guid)
    if code == NO_SUCH_OBJECT and not chat.room and len(chat.members) == 1:
        # AppleScript does not know every chat in the database, but can reach the same person by their handle.
        recipient = _PERSON.format(service="SMS" if chat.is_sms else "iMessage")
        code, problem = await _run(env, _SCRIPT.format(payload=payload, recipient=recipient), argument, chat.partner)
    if code == NOT_PERMITTED:
        raise Misconfigured(
            "macOS does not let channelkit control Messages. Allow it for the app that starts channelkit, "
            "in System Settings > Privacy & Security > Automation"
        )
    if code in TEMPORARY:
        raise Retry(f"Messages is not answering: {problem}")
    if code:
        raise Rejected(f"Messages did not send it: {problem}")


async def _run(env: Mapping[str, str], script: str, *arguments: str) -> tuple[int, str]:
    """Returns the error's number and text, or 0. Options end at `-`, so a text may start with a dash."""
    status, output = await programs.run(env, find_osascript(env), "-", *arguments, stdin=script)
    if status == 0:
        return 0, ""
    problem = output[-300:] or f"osascript ended with status {status}"
    number = re.search(r"\((-\d+)\)\Z", problem)
    return int(number[1]) if number else 1, problem


def _staged(env: Mapping[str, str], file: Path) -> str:
    folder = ChatDb(env).expand(STAGING_FOLDER)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for earlier in folder.iterdir():
            if earlier.stat().st_mtime < time.time() - KEEP_STAGED_S:
                shutil.rmtree(earlier, ignore_errors=True)
        return str(shutil.copyfile(file, Path(tempfile.mkdtemp(dir=folder), file.name)))
    except OSError as error:
        raise Rejected(f"the file cannot be copied to {folder}: {error.strerror}") from None
