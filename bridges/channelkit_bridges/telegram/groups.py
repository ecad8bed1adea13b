"""Follows the allowed groups, and reports those in which the bot cannot read."""

import contextlib

from telegram import ChatMember

from channelkit import ChannelError, Core, Rejected
from channelkit_bridges.telegram.api import Api
from channelkit_bridges.telegram.chats import Address

TICK_S = 5
PRIVACY_CHECK_S = 300
PRIVACY_REMEDY = "Make the bot a group admin, or send /setprivacy to @BotFather, choose Disable, and add the bot again"


async def watch_groups(core: Core, api: Api) -> None:
    checked: list[str] = []
    due = 0.0
    while True:
        if (rooms := core.rooms()) != checked or core.monotonic() >= due:
            checked, due = rooms, core.monotonic() + PRIVACY_CHECK_S
            groups = list(dict.fromkeys(room.partition("/")[0] for room in rooms))
            for group in groups:
                core.report(None, topic=f"unlisted {group}")
            with contextlib.suppress(ChannelError):  # The poll reports a lost connection.
                deaf_in = ", ".join(await _deaf_in(api, groups))
                hidden = f"privacy mode hides all but commands and replies from the bot in {deaf_in}. {PRIVACY_REMEDY}"
                core.report(deaf_in and hidden, topic="privacy")
        await core.sleep(TICK_S)


async def _deaf_in(api: Api, groups: list[str]) -> list[str]:
    deaf_in = []
    for group in groups if groups and not (await api.identify()).can_read_all_group_messages else ():
        with contextlib.suppress(Rejected), api.translating():
            member = await api.bot.get_chat_member(Address.parse(group).chat, api.bot.id)
            deaf_in += [group] * (member.status != ChatMember.ADMINISTRATOR)
    return deaf_in
