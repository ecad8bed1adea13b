"""Warns in `channelkit status` when Telegram's privacy mode hides an allowed group's messages from the bot.

In privacy mode, a bot that is not an admin of a group gets only commands and replies, and so misses mentions.
`TelegramPoller` runs `watch_groups` for as long as the bridge runs.
"""

import contextlib

from telegram import ChatMember

from channelkit import ChannelError, Core, Rejected
from channelkit_bridges.telegram.addresses import TelegramAddress
from channelkit_bridges.telegram.api import TelegramApi

# The list of allowed groups is compared with the last one this often. That needs no request to Telegram.
COMPARE_EVERY_S = 5
PRIVACY_CHECK_S = 300
PRIVACY_REMEDY = "Make the bot a group admin, or send /setprivacy to @BotFather, choose Disable, and add the bot again"


async def watch_groups(core: Core, api: TelegramApi) -> None:
    """Checks the allowed groups whenever their list changes, and otherwise every five minutes, until cancelled."""
    checked_rooms: list[str] = []
    next_check_at = 0.0
    while True:
        rooms = core.rooms()
        if rooms != checked_rooms or core.monotonic() >= next_check_at:
            checked_rooms = rooms
            next_check_at = core.monotonic() + PRIVACY_CHECK_S
            groups = list(dict.fromkeys(room.partition("/")[0] for room in rooms))
            for group in groups:
                # The group is allowed now, so any earlier advice to add it to access.json is withdrawn.
                core.report(None, topic=f"unlisted {group}")
            with contextlib.suppress(ChannelError):  # The poller already reports a lost connection.
                names = ", ".join(await _hidden_groups(api, groups))
                problem = f"privacy mode hides all but commands and replies from the bot in {names}. {PRIVACY_REMEDY}"
                core.report(problem if names else None, topic="privacy")
        await core.sleep(COMPARE_EVERY_S)


async def _hidden_groups(api: TelegramApi, groups: list[str]) -> list[str]:
    """Returns the groups where privacy mode applies to the bot. One that Telegram refuses to describe is skipped."""
    if not groups:
        return []
    me = await api.identify()
    if me.can_read_all_group_messages:
        return []
    hidden = []
    for group in groups:
        with contextlib.suppress(Rejected), api.translating_errors():
            member = await api.bot.get_chat_member(TelegramAddress.parse(group).chat, api.bot.id)
            if member.status != ChatMember.ADMINISTRATOR:
                hidden.append(group)
    return hidden
