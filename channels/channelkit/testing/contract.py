"""The tests that every bridge must pass.

To run them on a bridge, subclass `BridgeContract` with a name that starts with `Test`, and give it a `platform`
fixture.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import pytest

from channelkit.testing.host import FakeHost, Pushed
from channelkit.testing.rig import Rig
from channelkit.testing.waiting import until

Failure = Literal["temporary", "permanent"]


class Platform(ABC):
    """Drives a fake of the bridge's platform for those tests. Its fixture configures the rig, and does not start it."""

    bridge: str
    sender: str
    """The ID of a sender who may chat, and who is an approver if `approves` is set."""
    stranger: str | None = None
    """The ID of a sender who is not admitted. It is None if nobody else can write, as with a log file."""
    secrets: Sequence[str] = ()
    two_way: bool = True
    approves: bool = True
    sends_can_fail: bool = True
    """Set this to False for a bridge that has no platform behind it, so that nothing can refuse a message."""
    repeats: bool = True
    """False if the platform never brings the same message twice."""
    keeps_unconfirmed: bool = True
    """False if a message that cannot be stored at once is gone, as a datagram is."""

    @abstractmethod
    async def deliver(self, sender: str, text: str) -> Any:
        """Makes the platform bring a direct message, and does not wait for it. Returns something that identifies it."""

    async def repeat(self, delivery: Any) -> None:
        """Brings the very same message again, as the platform does when it is not sure that it arrived."""
        pytest.fail("implement `repeat`, or set `repeats = False`")

    def confirmed(self, delivery: Any) -> bool:
        """Returns whether the platform was told that the message arrived. Leave it False if the platform has no such
        notion.
        """
        return False

    async def is_connected(self) -> bool:
        """Returns whether the bridge holds a connection or a port."""
        return False

    async def deliver_quote(self, author: str, quoted: str, text: str) -> None:
        """Makes `author` write `quoted` where the bridge can see it, and `sender` reply to that with `text`."""
        pytest.skip("the platform has no quotes of other people")

    async def retry(self, delivery: Any) -> None:  # noqa: B027
        """Does what the platform does with a message that was not confirmed, if the bridge cannot fetch it again
        itself.
        """

    async def received(self) -> Sequence[str]:
        """Returns the texts that have reached `sender`, in order. The fake must refuse a text that is too long."""
        return ()

    def fail_next_send(self, failure: Failure) -> None:  # noqa: B027
        """Makes the next send fail for now, or for good. The error should quote a secret if it can, to test for
        leaks.
        """


def _stranger(platform: Platform) -> str:
    return platform.stranger or pytest.skip("nobody else can write")


async def _stored(rig: Rig, text: str) -> None:
    await rig.skip_until(lambda: any(text in event.content for event in rig.events()))


async def _shown(rig: Rig, platform: Platform, text: str) -> None:
    async def arrived() -> bool:
        return any(text in each for each in await platform.received())

    await rig.skip_until(arrived)


async def _conversation(rig: Rig, platform: Platform) -> tuple[FakeHost, Pushed]:
    if not platform.two_way:
        pytest.skip("the bridge is one-way")
    await rig.start(platform.bridge)
    host = await rig.session(platform.bridge)
    await platform.deliver(platform.sender, "hello")
    await rig.skip_until(lambda: host.events)
    return host, host.events[0]


@pytest.mark.asyncio
class BridgeContract:
    """The tests. Each skips itself if the platform says that it does not apply."""

    async def test_a_stranger_is_refused(self, rig: Rig, platform: Platform) -> None:
        await rig.start(platform.bridge)
        await platform.deliver(_stranger(platform), "from a stranger")
        await platform.deliver(platform.sender, "from a friend")
        await _stored(rig, "from a friend")
        assert [(event.sender, event.content) for event in rig.events()] == [(platform.sender, "from a friend")]

    async def test_a_quote_is_shown_only_if_its_author_is_admitted(self, rig: Rig, platform: Platform) -> None:
        await rig.start(platform.bridge)
        await platform.deliver_quote(_stranger(platform), "words of a stranger", "first reply")
        await platform.deliver_quote(platform.sender, "words of a friend", "second reply")
        await _stored(rig, "first reply")
        await _stored(rig, "second reply")
        assert "words of a stranger" not in str(rig.events())
        assert "words of a friend" in [event.meta.get("reply_to_text") for event in rig.events()]

    async def test_a_message_is_stored_before_it_is_confirmed(self, rig: Rig, platform: Platform) -> None:
        if not platform.keeps_unconfirmed:
            pytest.skip("the platform cannot keep a message")
        rig.configure(hub={"max_waiting": 1})
        await rig.start(platform.bridge)
        await platform.deliver(platform.sender, "fills the store")
        await _stored(rig, "fills the store")
        delivery = await platform.deliver(platform.sender, "must not be lost")
        await rig.clock.advance(2)
        await asyncio.sleep(0.3)
        assert len(rig.events()) == 1
        assert not platform.confirmed(delivery)

        rig.configure(hub={"max_waiting": 10})
        await rig.clock.advance(2)
        await platform.retry(delivery)
        await _stored(rig, "must not be lost")
        assert len(rig.events()) == 2

    async def test_a_repeat_is_stored_once_even_after_a_restart(self, rig: Rig, platform: Platform) -> None:
        await rig.start(platform.bridge)
        delivery = await platform.deliver(platform.sender, "only once")
        await _stored(rig, "only once")
        if platform.repeats:
            await platform.repeat(delivery)
        await rig.stop()
        await rig.clock.advance(60)
        await rig.start(platform.bridge)
        if platform.repeats:
            await platform.repeat(delivery)
        await platform.deliver(platform.sender, "the next one")
        await _stored(rig, "the next one")
        assert [event.content for event in rig.events()] == ["only once", "the next one"]

    async def test_a_long_reply_arrives_whole_and_in_order(self, rig: Rig, platform: Platform) -> None:
        host, event = await _conversation(rig, platform)
        words = [f"w{number}😀" for number in range(1700)]
        replying = asyncio.create_task(host.reply(event, " ".join(words)))
        await _shown(rig, platform, words[-1])
        assert not (await replying).is_error
        assert [word for word in " ".join(await platform.received()).split() if word.endswith("😀")] == words

    async def test_a_temporary_failure_is_retried(self, rig: Rig, platform: Platform) -> None:
        host, event = await _conversation(rig, platform)
        if not platform.sends_can_fail:
            pytest.skip("the bridge is its own platform")
        platform.fail_next_send("temporary")
        replying = asyncio.create_task(host.reply(event, "worth a second try"))
        await _shown(rig, platform, "worth a second try")
        assert not (await replying).is_error
        await rig.clock.advance(10)
        assert sum("worth a second try" in text for text in await platform.received()) == 1

    async def test_a_refusal_is_reported_and_not_retried(self, rig: Rig, platform: Platform) -> None:
        host, event = await _conversation(rig, platform)
        if not platform.sends_can_fail:
            pytest.skip("the bridge is its own platform")
        platform.fail_next_send("permanent")
        assert (await host.reply(event, "refused for good")).is_error
        assert not (await host.reply(event, "the next reply")).is_error
        assert not any("refused for good" in text for text in await platform.received())

    async def test_a_typed_verdict_answers_a_prompt(self, rig: Rig, platform: Platform) -> None:
        if not platform.approves:
            pytest.skip("the bridge has no approvers")
        host, _ = await _conversation(rig, platform)
        request_id = host.ask_permission("make deploy; echo TAIL")
        await _shown(rig, platform, "make deploy; echo TAIL")
        if platform.stranger:
            await platform.deliver(platform.stranger, f"no {request_id}")
        await platform.deliver(platform.sender, f"yes {request_id}")
        await rig.skip_until(lambda: host.verdicts)
        assert host.verdicts == [(request_id, "allow")]
        assert len(host.events) == 1

    async def test_no_secret_reaches_a_log_an_error_or_status(self, rig: Rig, platform: Platform) -> None:
        shown = []
        await rig.start(platform.bridge)
        await platform.deliver(platform.stranger or platform.sender, "let me in")
        if platform.two_way and platform.sends_can_fail:
            host, event = await _conversation(rig, platform)
            failures: tuple[Failure, ...] = ("permanent", "temporary")
            for failure in failures:
                platform.fail_next_send(failure)
                replying = asyncio.create_task(host.reply(event, "this one fails"))
                await rig.skip_until(replying.done)
                shown += [replying.result().text, str(rig.status())]
        shown += [str(rig.status()), rig.log()]
        assert not [secret for secret in platform.secrets if secret in "".join(shown)]

    async def test_shutdown_is_clean(self, rig: Rig, platform: Platform) -> None:
        await rig.start(platform.bridge)
        await platform.deliver(platform.sender, "hello")
        await _stored(rig, "hello")
        await rig.stop()

        async def let_go() -> bool:
            return not await platform.is_connected()

        await until(let_go, 5)
        assert "level=error" not in rig.log()
        assert "did not close cleanly" not in rig.log()
