"""The test kit for bridges: a stand-in for Claude Code, a clock that can skip ahead, and a hub in a scratch home.

`channelkit.testing.fixtures` is its pytest plugin, and `channelkit.testing.contract` has the tests that every bridge
must pass. docs/testing.md shows how to use them.
"""

from channelkit.testing.clock import SkippingClock
from channelkit.testing.host import FakeHost, Pushed, ToolResult
from channelkit.testing.rig import Rig
from channelkit.testing.waiting import free_port, until

__all__ = ["FakeHost", "Pushed", "Rig", "SkippingClock", "ToolResult", "free_port", "until"]
