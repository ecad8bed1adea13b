"""The contract suite passes a sound bridge, and catches each fault that it is there for."""

import contextlib
import itertools
from dataclasses import replace

import pytest

from channelkit import Author, Bridge, ChannelError, Limits, Message, Rejected, Retry
from channelkit.testing import waiting
from channelkit.testing.contract import BridgeContract, Platform

TOKEN = "token-of-the-queue-service"


class Queue(Platform):
    """A platform in memory. It brings a message again until it is confirmed."""

    bridge, sender, stranger, secrets = "queue", "alice", "mallory", (TOKEN,)

    def __init__(self):
        self.unconfirmed, self.sent, self.failures = [], [], []
        self.connected = False
        self._ids = itertools.count()

    async def deliver(self, sender, text, quote=None):
        await self.repeat(delivery := (str(next(self._ids)), sender, text, quote))
        return delivery

    async def deliver_quote(self, author, quoted, text):
        await self.deliver(self.sender, text, (author, quoted))

    async def repeat(self, delivery):
        self.unconfirmed.append(delivery)

    def confirmed(self, delivery):
        return delivery not in self.unconfirmed

    async def is_connected(self):
        return self.connected

    async def received(self):
        return self.sent

    def fail_next_send(self, failure):
        self.failures.append(failure)


class QueueBridge(Bridge):
    limits = Limits(text=3000)

    def __init__(self, queue, fault):
        self.queue, self.fault = queue, fault
        self.credentials = () if fault == "undeclared secret" else ("QUEUE_TOKEN",)

    async def run(self):
        self.queue.connected = True
        while True:
            while self.queue.unconfirmed:
                number, sender, text, quote = self.queue.unconfirmed[0]
                sender = "alice" if self.fault == "trusts anyone" else sender
                message = Message(text, sender, sender, id="" if self.fault == "no ID" else number)
                if quote:
                    author = None if self.fault == "names no author" else Author(quote[0])
                    message = replace(message, reply_to_text=quote[1], reply_to_author=author)
                with contextlib.suppress(*[ChannelError] * (self.fault == "confirms regardless")):
                    await self.core.receive(message)
                self.queue.unconfirmed.pop(0)
            await self.core.sleep(0.01)

    async def close(self):
        self.queue.connected = self.fault == "stays connected"

    async def send(self, message):
        if self.queue.failures:
            temporary = self.queue.failures.pop(0) == "temporary" and self.fault != "never retries"
            raise (Retry if temporary else Rejected)(f"POST /{self.env['QUEUE_TOKEN']}/send failed")
        self.queue.sent.append(message.text[: 1000 if self.fault == "cuts text" else None])


def queue_with(rig, fault):
    queue = Queue()
    rig.add(QueueBridge(queue, fault))
    # Once any bridge has declared a secret, this process redacts it for good.
    rig.env["QUEUE_TOKEN"] = token = TOKEN[::-1] if fault == "undeclared secret" else TOKEN
    queue.secrets = (token,)
    rig.configure(bridges={"queue": {"approvers": ["alice"]}})
    rig.write_access("queue", allowFrom=["alice"])
    return queue


class TestASoundBridge(BridgeContract):
    @pytest.fixture
    def platform(self, rig):
        return queue_with(rig, None)


class LogFile(Platform):
    bridge, sender, two_way, approves, repeats = "log", "app", False, False, False

    def __init__(self, path):
        self.path = path
        path.touch()

    async def deliver(self, sender, text):
        with self.path.open("a") as log:
            print(text, file=log)


class LogBridge(Bridge):
    access_file = False

    def __init__(self, path):
        self.path = path

    def trusted_senders(self):
        return ["app"]

    async def run(self):
        while True:
            read = self.core.recall("lines", 0)
            for number, line in enumerate(self.path.read_text().splitlines()[read:], read + 1):
                await self.core.receive(Message(line, "app", id=str(number)))
                await self.core.remember("lines", number)
            await self.core.sleep(0.01)


class TestAOneWayBridgeWithOneSender(BridgeContract):
    @pytest.fixture
    def platform(self, rig):
        rig.add(LogBridge(rig.project / "app.log"))
        return LogFile(rig.project / "app.log")


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("trusts anyone", BridgeContract.test_a_stranger_is_refused),
        ("names no author", BridgeContract.test_a_quote_is_shown_only_if_its_author_is_admitted),
        ("confirms regardless", BridgeContract.test_a_message_is_stored_before_it_is_confirmed),
        ("no ID", BridgeContract.test_a_repeat_is_stored_once_even_after_a_restart),
        ("cuts text", BridgeContract.test_a_long_reply_arrives_whole_and_in_order),
        ("never retries", BridgeContract.test_a_temporary_failure_is_retried),
        ("undeclared secret", BridgeContract.test_no_secret_reaches_a_log_an_error_or_status),
        ("stays connected", BridgeContract.test_shutdown_is_clean),
    ],
)
async def test_a_faulty_bridge_fails(rig, monkeypatch, fault, check):
    monkeypatch.setattr(waiting.until, "__defaults__", (3,))
    with pytest.raises(AssertionError):
        await check(BridgeContract(), rig, queue_with(rig, fault))
