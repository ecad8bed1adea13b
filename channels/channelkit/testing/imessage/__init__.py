"""A Mac's Messages, as far as a bridge can see it: a generated `chat.db`, and an `osascript` that records."""

from channelkit.testing.imessage.archive import attributed_body
from channelkit.testing.imessage.messages import OWNER, FakeMessages, Send

__all__ = ["OWNER", "FakeMessages", "Send", "attributed_body"]
