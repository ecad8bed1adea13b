import pytest

from channelkit.testing.contract import BridgeContract, Platform
from channelkit.testing.telegram import TelegramFault

GROUP = -1007


class Phone(Platform):
    bridge = "telegram"
    sender = "111"
    stranger = "999"

    def __init__(self, telegram):
        self.telegram = telegram
        self.secrets = (telegram.token, telegram.token.lower(), telegram.token.partition(":")[2])

    async def deliver(self, sender, text):
        return self.telegram.person(int(sender)).say(text)

    async def deliver_quote(self, author, quoted, text):
        first = self.telegram.person(int(author)).within(GROUP).say(quoted)["message"]["message_id"]
        self.telegram.person(int(self.sender)).within(GROUP).say(f"@fake_bot {text}", reply_to=first)

    async def repeat(self, delivery):
        self.telegram.updates.add("message", delivery["message"])

    def confirmed(self, delivery):
        return not self.telegram.updates.is_pending(delivery)

    async def is_connected(self):
        return self.telegram.updates.waiting > 0

    async def received(self):
        return self.telegram.chat(111).texts()

    def fail_next_send(self, failure):
        quote = f"no such thing as /bot{self.telegram.token}/sendMessage"
        self.telegram.faults.add(
            "sendMessage", TelegramFault(500, quote) if failure == "temporary" else TelegramFault.bad_request(quote)
        )


class TestTelegram(BridgeContract):
    @pytest.fixture
    def platform(self, telegram, allow_groups):
        allow_groups(GROUP)
        return Phone(telegram)
