"""The test kit for bridges and apps: stand-ins for Claude Code and a chat, a clock that can skip, and a scratch hub.

`channelkit.testing.fixtures` is its pytest plugin, and `channelkit.testing.contract` has the tests that every bridge
must pass. docs/reference/testing.md shows how to use them.
"""

from channelkit.testing.chat import FakeChat
from channelkit.testing.clock import SkippingClock
from channelkit.testing.host import FakeHost, Pushed, ToolResult
from channelkit.testing.rig import Rig
from channelkit.testing.waiting import free_port, until

__all__ = ["FakeChat", "FakeHost", "Pushed", "Rig", "SkippingClock", "ToolResult", "free_port", "until"]
