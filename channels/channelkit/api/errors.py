"""The errors that bridges, apps and the core raise. Each class says whether trying again can help.

People are shown the text of these errors, with every known secret removed.
"""


class ChannelError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class Retry(ChannelError):
    """A temporary failure. The core tries again after `after_s`, or else after a wait that grows with each failure.

    Set `everywhere` for a rate limit of the whole platform. It pauses every chat of the bridge.
    """

    def __init__(self, message: str, after_s: float | None = None, *, everywhere: bool = False) -> None:
        super().__init__(message)
        self.after_s = after_s
        self.everywhere = everywhere


class Rejected(ChannelError):
    """This one request can never succeed. It is reported and not repeated."""


class BadFormatting(Rejected):
    """The platform refused a message's formatting. The core sends it once more as plain text."""


class Misconfigured(ChannelError):
    """Only the user can fix this. A bridge that raises it stays stopped until its settings or environment change."""


class Unavailable(ChannelError):
    """Nothing can be stored right now. Do not confirm the message to its platform."""


class Unanswered(ChannelError):
    """Nobody answered an app's `Context.approve`. The text says why its card has closed."""
