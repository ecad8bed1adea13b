"""Sets the bot's menu of commands: once in `channelkit setup`, and again whenever the user's apps change it."""

import contextlib
from collections.abc import Sequence

from telegram import BotCommandScopeAllGroupChats, BotCommandScopeAllPrivateChats

from channelkit import ChannelError, Command, Core, Rejected, chat_commands
from channelkit_bridges.telegram.api import TelegramApi

MOST_COMMANDS = 100  # core.telegram.org/bots/api#setmycommands
# The commands are compared with the menu this often. That needs no request to Telegram.
COMPARE_EVERY_S = 30


async def set_menu(api: TelegramApi, commands: Sequence[Command]) -> None:
    menu = [(each.name, each.help) for each in commands if each.help][:MOST_COMMANDS]
    with api.translating_errors():
        for scope in (BotCommandScopeAllPrivateChats(), BotCommandScopeAllGroupChats()):
            await api.bot.set_my_commands(menu, scope)


async def follow_apps(core: Core, api: TelegramApi) -> None:
    """Keeps the apps' commands in the menu until cancelled. The menu of a user who never had any is left alone."""
    key = f"menu has apps:{api.bot.id}"
    shown: Sequence[Command] = () if core.recall(key) else chat_commands()
    while True:
        commands = await core.commands()
        if commands != shown:
            with contextlib.suppress(ChannelError):  # The poller already reports a lost connection.
                await core.remember(key, True)
                try:
                    await set_menu(api, commands)
                    await core.remember(key, commands != chat_commands() or None)
                    core.report(None, topic="menu")
                except Rejected as refusal:
                    core.report(f"Telegram refuses the menu of commands: {refusal}", topic="menu")
                shown = commands
        await core.sleep(COMPARE_EVERY_S)
