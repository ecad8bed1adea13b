"""A fake of Discord's REST API, file server and gateway, which tests run on loopback.

Start with `FakeDiscord`. The fake was written from Discord's documentation.
"""

from channelkit.testing.discord.markdown import Shown, shown
from channelkit.testing.discord.server import FakeDiscord

__all__ = ["FakeDiscord", "Shown", "shown"]
