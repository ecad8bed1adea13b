"""What a bridge implements: one base class, and a small protocol for each optional ability."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from pydantic import BaseModel

from channelkit.api.core import Core
from channelkit.api.guide import Finding, Guide, Question
from channelkit.api.messages import Message, Outgoing, Room
from channelkit.config.settings import Settings


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    per_s: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """A platform's limits. The core splits, paces and refuses to keep within them."""

    text: int | None = None
    """The longest message, in the unit of `Bridge.measure`."""
    file_bytes: int = 0
    """The largest file that `send` takes. 0: none."""
    buttons: int = 0
    """The most buttons on a message. With none, prompts and choices are answered by typing."""
    keeps_tabs: bool = True
    """If not, a code block that has tabs is sent as a file too."""
    typing_s: float = 5
    """How long the typing indicator lasts."""
    per_chat: Rate | None = None
    per_room: Rate | None = None
    overall: Rate | None = None


@dataclass(frozen=True, slots=True)
class Tool:
    """An MCP tool of a bridge's own. `call` gets a validated `arguments` instance, and may raise `ChannelError`."""

    name: str
    description: str
    arguments: type[BaseModel]
    call: Callable[[Any], Awaitable[str]]
    read_only: bool = False
    """It changes nothing, so `channelkit start` lets Claude call it without asking."""


class Bridge:
    """Translates between one platform and the core. Override `run`; add `send` to make it two-way.

    The hub calls `connect`, `run` and `close` in turn, and again after a failure. Nothing here may block the
    event loop. Import a heavy library inside `connect`, since the class is loaded before the MCP handshake.
    """

    name: str
    """Lower-case letters, digits, `_` and `-`. It prefixes chat IDs, and names the settings table."""
    instructions: ClassVar[str] = ""
    """A sentence or two for Claude. All bridges share about 900 characters."""
    limits: ClassVar[Limits] = Limits()
    credentials: ClassVar[tuple[str, ...]] = ()
    """The environment variables that hold secrets. They are kept out of logs and errors."""
    questions: ClassVar[tuple[Question, ...]] = ()
    access_file: ClassVar[bool] = True
    """Whether access.json admits senders. If not, only `trusted_senders` get in."""
    pairing: ClassVar[bool] = False
    """Whether a stranger may be answered with a pairing code."""
    spans: ClassVar[bool] = False
    """Whether `send` applies `Outgoing.spans`. If not, Markdown arrives as readable plain text."""
    markups: ClassVar[tuple[str, ...]] = ()
    """Values of `reply`'s `format` to pass on untouched when the text fits one message."""

    settings: Settings
    """The bridge's table in config.toml. Annotate it with a subclass of `Settings` to add keys."""
    env: Mapping[str, str]
    """The environment of the session that started the bridge, over its `.env`. Use it instead of `os.environ`."""
    core: Core
    """Set before `connect`. Not available in `setup` or `check`."""

    async def connect(self) -> str | None:
        """Reach the platform, and return a line for `status`. Nothing is sent until this returns."""
        return None

    async def run(self) -> None:
        """Pass messages to `core.receive` until cancelled.

        If this or `connect` raises `Misconfigured`, the bridge stops. After any other error it restarts with backoff.
        """
        await asyncio.Event().wait()

    async def close(self) -> None:
        """Release what `connect` took. Also called when `connect` failed half-way. It has five seconds."""

    def trusted_senders(self) -> Collection[str]:
        """Senders admitted without access.json, such as those whose tokens are in the settings."""
        return ()

    def can_approve(self) -> bool:
        """Whether senders are authenticated well enough to approve tool calls."""
        return isinstance(self, Sends)

    def approvers(self) -> Collection[str]:
        """Who gets prompts and may answer them, if the gate also admits them."""
        return self.settings.approvers

    def measure(self, message: Outgoing) -> int:
        """A message's length as the platform counts it, after any markup is added. Never less than `len(text)`."""
        return len(message.text)

    async def direct_chat(self, sender: str) -> str:
        """The private chat with a sender."""
        return sender

    async def whose(self, chat: str) -> str | Room:
        """The sender or room behind a chat that has not written yet, for the outbound gate."""
        return chat

    def companions(self) -> Collection[str]:
        """Other bridges to start with this one, because its alerts are answered there."""
        return ()

    def tools(self) -> Sequence[Tool]:
        return ()

    def first_settings(self) -> Mapping[str, object]:
        """Settings to write to config.toml before starting, such as a generated token. Empty once they exist."""
        return {}

    def welcome(self) -> str:
        """How to try the bridge. `start` and `demo` print it to the terminal, so it may hold a token."""
        return ""

    async def setup(self, guide: Guide) -> None:
        """The steps of `channelkit setup`."""
        guide.say(self.welcome() or f"{self.name} needs no set-up.")

    async def check(self) -> Sequence[Finding]:
        """Checks for `channelkit doctor`. They run in another process, and must not disturb a running bridge."""
        return ()


if TYPE_CHECKING:
    from abc import ABCMeta as _ProtocolType
else:
    _ProtocolType = type(Protocol)


class _Ability(_ProtocolType):
    """Decides whether a bridge has an ability. Python's own check would take a list named `history` for the method."""

    def __instancecheck__(cls, instance: object) -> bool:
        if Protocol not in cls.__bases__:  # A bridge that inherits from an ability is an ordinary class.
            return type.__instancecheck__(cls, instance)
        return all(callable(getattr(instance, name, None)) for name in _methods_of(cls))

    def __subclasscheck__(cls, subclass: type) -> bool:
        if Protocol not in cls.__bases__:
            return type.__subclasscheck__(cls, subclass)
        return isinstance(subclass, cls)


@cache
def _methods_of(ability: type) -> list[str]:
    return [name for name in dir(ability) if not name.startswith("_")]


@runtime_checkable
class Sends(Protocol, metaclass=_Ability):
    async def send(self, message: Outgoing) -> str | None:
        """Send one message and return its ID, if it has one. Raise `Retry` or `Rejected`; never retry here."""


@runtime_checkable
class Publishes(Protocol, metaclass=_Ability):
    """In place of `send`, where strangers read. It gets only replies that an approver has seen and allowed."""

    def may_publish(self) -> bool:
        """Whether the user lets Claude post at all."""

    async def publish(self, message: Outgoing) -> str | None:
        """Like `send`, with Markdown as Claude wrote it."""


@runtime_checkable
class Edits(Protocol, metaclass=_Ability):
    async def edit(self, message_id: str, message: Outgoing) -> None:
        """Replace a sent message's text and buttons. An edit that changes nothing is a success."""


@runtime_checkable
class Reacts(Protocol, metaclass=_Ability):
    async def react(self, chat: str, message_id: str, emoji: str) -> None: ...


@runtime_checkable
class Types(Protocol, metaclass=_Ability):
    async def typing(self, chat: str) -> None:
        """Show the typing indicator once. The core renews it, and ignores failures."""


@runtime_checkable
class Downloads(Protocol, metaclass=_Ability):
    async def download(self, file_id: str, target: Path) -> None:
        """Write an attachment to `target`. Called only for files that passed the gate."""


@runtime_checkable
class HasHistory(Protocol, metaclass=_Ability):
    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        """The latest messages, oldest first, with an empty `sender` on the bot's own. The core removes strangers'."""


@runtime_checkable
class IssuesTokens(Protocol, metaclass=_Ability):
    def with_token(self, sender: str, token: str | None) -> Mapping[str, object]:
        """What to merge into its table to give a sender this token, or with None, to revoke theirs."""


@runtime_checkable
class HasPage(Protocol, metaclass=_Ability):
    def page(self) -> str:
        """The link that `channelkit open` opens."""
