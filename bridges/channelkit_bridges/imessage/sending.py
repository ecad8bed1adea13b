"""Sends a text or a file by running AppleScript with `osascript`. The bridge's `send` calls it.

Texts, paths and addresses are passed to the script as arguments. They are never part of its source, so they cannot run
as code.
"""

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
from channelkit_bridges.imessage.rows import IMessageChat

# Outgoing files are copied to this folder. Messages reads a file only after `osascript` has returned, and its sandbox
# lets it read only its own folders.
STAGING_FOLDER = "~/Library/Messages/Attachments/channelkit"
KEEP_STAGED_S = 7 * 86_400

# These are the numbers of Apple event errors.
NO_SUCH_OBJECT = -1728
NOT_PERMITTED = -1743
TEMPORARY = (-600, -609, -1712)  # Messages is not running, the connection was lost, or the event timed out.

_SCRIPT = """on run argv
    set payload to {payload}
    tell application "Messages" to send payload to {recipient}
end run
"""
_TEXT = "item 1 of argv"
_FILE = "POSIX file (item 1 of argv)"
_CHAT = "chat id (item 2 of argv)"
_PERSON = "participant (item 2 of argv) of (first account whose service type is {service})"


def find_osascript(env: Mapping[str, str]) -> str:
    """Returns the path of `osascript`. Raises `Misconfigured` if it is not on the PATH."""
    path = shutil.which("osascript", path=env.get("PATH", ""))
    if not path:
        raise Misconfigured("osascript is not on the PATH: iMessage needs a Mac, with /usr/bin on the PATH")
    return path


async def send(env: Mapping[str, str], chat: IMessageChat, content: str | Path) -> None:
    """Sends a text or a file to a chat.

    Raises `Misconfigured` if macOS forbids that, `Retry` if Messages is not answering, and `Rejected` for any other
    failure.
    """
    payload = _FILE if isinstance(content, Path) else _TEXT
    argument = await asyncio.to_thread(_stage_file, env, content) if isinstance(content, Path) else content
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
        raise Rejected(f"Messages did not send the message: {problem}")


async def _run(env: Mapping[str, str], script: str, *arguments: str) -> tuple[int, str]:
    """Runs a script, and returns the number and text of its error. 0 means success, and 1 an unknown error."""
    # The argument `-` ends the options, so a text may start with a dash.
    status, output = await programs.run(env, find_osascript(env), "-", *arguments, stdin=script)
    if status == 0:
        return 0, ""
    problem = output[-300:] or f"osascript ended with status {status}"
    number = re.search(r"\((-\d+)\)\Z", problem)
    return int(number[1]) if number else 1, problem


def _stage_file(env: Mapping[str, str], file: Path) -> str:
    """Copies a file to where Messages can read it, and returns the copy's path. It also deletes old copies."""
    folder = ChatDb(env).expand(STAGING_FOLDER)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for earlier in folder.iterdir():
            if earlier.stat().st_mtime < time.time() - KEEP_STAGED_S:
                shutil.rmtree(earlier, ignore_errors=True)
        return str(shutil.copyfile(file, Path(tempfile.mkdtemp(dir=folder), file.name)))
    except OSError as error:
        raise Rejected(f"the file cannot be copied to {folder}: {error.strerror}") from None
