"""A fake of a Mac's Messages app, for testing the iMessage bridge without a Mac.

Start with `FakeMessages`. It provides what the bridge can see: a generated `chat.db`, and an `osascript` that records
what it is asked to send.
"""

from channelkit.testing.imessage.archive import attributed_body
from channelkit.testing.imessage.messages import OWNER, FakeMessages, Send

__all__ = ["OWNER", "FakeMessages", "Send", "attributed_body"]
