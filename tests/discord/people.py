"""The users of these tests, and steps that many tests take."""

from channelkit.store import schema
from tests.support.steps import finished

OWNER, FRIEND, STRANGER = "7", "8", "9"


def contents(rig):
    """Much cheaper than `rig.events`, and so fit for polling."""
    with schema.reading(rig.home / schema.FILE_NAME) as store:
        return [row.head for row in store.event_history.after(0, -1)] if store else []


async def stored(rig, text):
    """Wait for an event with this content, and return the content of all."""
    await rig.skip_until(lambda: text in contents(rig))
    return contents(rig)


async def restart(rig):
    await rig.stop()
    await rig.clock.advance(6)
    await rig.start("discord")


async def call(rig, host, tool, **arguments):
    """Call a tool while the clock skips, so that pacing costs no time."""
    return await finished(rig, host.call(tool, **arguments))


async def prompt(rig, fake):
    """Wait for the owner's message with buttons."""

    def with_buttons():
        return [message for message in fake.sent(fake.direct(OWNER)) if message["components"]]

    return (await rig.skip_until(with_buttons))[-1]
