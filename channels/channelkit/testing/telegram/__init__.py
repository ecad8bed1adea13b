"""A fake Telegram Bot API server on loopback, for testing a bridge or a hub without Telegram.

It has the real API's offsets, limits and errors. A test plays the people who write to the bot, and can inject failures:

    async with FakeTelegram(rig.clock) as telegram:
        telegram.configure(rig, allow=["111"], approvers=["111"])
        ada = telegram.person(111)
        ada.say("hello")
        telegram.faults.add("sendMessage", TelegramFault.flood(2))
"""

from channelkit.testing.telegram.chats import Sent, TelegramChat
from channelkit.testing.telegram.faults import TelegramFault
from channelkit.testing.telegram.people import Person
from channelkit.testing.telegram.server import FakeTelegram

__all__ = ["FakeTelegram", "Person", "Sent", "TelegramChat", "TelegramFault"]
