"""What an app's handlers are given: `Context` for a tool or a command, and `Incoming` for a filter."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Final, Protocol


class Context(Protocol):
    """Says where a call of a tool or a command comes from, and lets its handler reply and ask for approval.

    A field is empty if it does not apply. `apps/context.py` implements this.
    """

    @property
    def session(self) -> str:
        """The name of the session or task that called the tool, or that the command's chat talks to."""

    @property
    def project(self) -> str:
        """That session's project: its name under `[hub.projects]` if it is listed, and otherwise its folder's name."""

    @property
    def folder(self) -> Path | None:
        """The folder that the session works in. For a task, this may be its copy, which Claude can edit unasked."""

    @property
    def chat_id(self) -> str:
        """The chat that `reply` writes to, such as `telegram:111`.

        For a tool, it is the chat where the running turn is answered. A turn that was typed at the terminal has none.
        """

    @property
    def sender(self) -> str:
        """The ID of whoever sent the command, or the message or alert that Claude is working on."""

    @property
    def user(self) -> str:
        """That sender's name, for showing. Its owner can change it, so decide nothing by it."""

    async def reply(self, text: str, *, markdown: bool = False) -> None:
        """Queues a message for the chat, with its credentials masked. With no chat, a tool's result gets the text."""

    async def approve(self, question: str, *, timeout_s: float = 900) -> bool:
        """Sends the approvers a card with this question, and returns whether one of them said yes.

        It raises `Unanswered` if nobody answers in time, or the card closes for another reason. The wait does not count
        towards the handler's own time limit.
        """


class Incoming:
    """An event on its way to Claude, as a filter gets it. Only `text` and `title` can be changed."""

    __slots__ = "bridge", "chat_id", "dropped", "event_id", "is_alert", "meta", "sender", "text", "title", "user"

    def __init__(
        self,
        text: str,
        *,
        title: str = "",
        event_id: str = "",
        bridge: str = "",
        chat_id: str = "",
        sender: str = "",
        user: str = "",
        is_alert: bool = True,
        meta: Mapping[str, str] | None = None,
    ) -> None:
        self.text = text
        """What Claude will read."""
        self.title = title
        """The line that stands for an alert in overviews and notices. A person's message has none."""
        self.event_id: Final = event_id
        self.bridge: Final = bridge
        self.chat_id: Final = chat_id
        self.sender: Final = sender
        self.user: Final = user
        self.is_alert: Final = is_alert
        """True for a machine's alert, and False for a message in a chat."""
        self.meta: Final[Mapping[str, str]] = MappingProxyType(dict(meta or {}))
        """The event's attributes, such as `severity` and `route`."""
        self.dropped: Final[str] = ""
        """The reason that was given to `drop`. It is empty until then."""

    def drop(self, reason: str = "") -> None:
        """Keeps the event from Claude. It stays listed, with the outcome `dropped` and this reason."""
        object.__setattr__(self, "dropped", str(reason).strip() or "it gave no reason")

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("text", "title"):
            if not isinstance(value, str):
                raise TypeError(f"an event's {name} must be a str, not {type(value).__name__}")
        elif hasattr(self, name):
            raise AttributeError(f"a filter can change only an event's text and title, and not its {name}")
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<Incoming {self.event_id} from {self.sender!r} on {self.bridge}>"
