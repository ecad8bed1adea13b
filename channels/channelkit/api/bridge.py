"""What a bridge implements: the base class `Bridge`, and a small protocol for each optional ability.

A bridge connects one service, such as Telegram. It only translates. The core decides who may speak, and stores, retries
and paces the messages.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from pydantic import BaseModel

from channelkit.api.core import Core
from channelkit.api.guide import Finding, Guide, Question
from channelkit.api.messages import Message, Outgoing, Room
from channelkit.config.tables import Settings
from channelkit.ipc import locations


@dataclass(frozen=True, slots=True)
class Rate:
    """A rate limit: at most `count` messages in `per_s` seconds."""

    count: int
    per_s: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """A platform's limits. The core splits, paces or refuses messages so as to keep within them."""

    text: int | None = None
    """The length of the longest message, in the unit of `Bridge.measure`."""
    file_bytes: int = 0
    """The size of the largest file that `send` takes. With 0, the bridge cannot send files."""
    buttons: int = 0
    """The most buttons on one message. With 0, people answer prompts and choices by typing."""
    keeps_tabs: bool = True
    """Set this to False if the platform turns tabs into spaces. A code block with tabs is then sent as a file too."""
    typing_s: float = 5
    """How long the platform shows its typing indicator."""
    per_chat: Rate | None = None
    per_room: Rate | None = None
    overall: Rate | None = None


@dataclass(frozen=True, slots=True)
class Tool:
    """An MCP tool that a bridge gives to Claude.

    `call` gets a validated instance of `arguments`, and may raise `ChannelError`.
    """

    name: str
    description: str
    arguments: type[BaseModel]
    call: Callable[[Any], Awaitable[str]]
    read_only: bool = False
    """True if the tool changes nothing. channelkit's rules then let Claude call it without asking."""


class Bridge:
    """Translates between one platform and the core. Override `run`; add `send` to make it two-way.

    The hub calls `connect`, `run` and `close` in turn, and again after a failure. Nothing here may block the
    event loop. Import a heavy library inside `connect`, since the class is loaded before the MCP handshake.
    """

    name: str
    """The name is made of lower-case letters, digits, `_` and `-`. It prefixes chat IDs, and names the settings
    table.
    """
    phone_hint: ClassVar[str] = ""
    """A line that helps the user to choose this bridge as their phone, in `channelkit setup`."""
    instructions: ClassVar[str] = ""
    """A sentence or two that tell Claude about this bridge. All bridges share about 900 characters."""
    limits: ClassVar[Limits] = Limits()
    credentials: ClassVar[tuple[str, ...]] = ()
    """The environment variables that hold secrets. They are kept out of logs and errors."""
    questions: ClassVar[tuple[Question, ...]] = ()
    """What `channelkit setup` may ask for this bridge."""
    access_file: ClassVar[bool] = True
    """Whether access.json admits senders. If it does not, only `trusted_senders` are admitted."""
    pairing: ClassVar[bool] = False
    """Whether a stranger may be answered with a pairing code."""
    spans: ClassVar[bool] = False
    """Whether `send` applies `Outgoing.spans`. If not, Markdown arrives as readable plain text."""
    markups: ClassVar[tuple[str, ...]] = ()
    """The values of the `reply` tool's `format` that the bridge takes untouched, if the text fits one message."""

    settings: Settings
    """The bridge's table in config.toml. Annotate it with a subclass of `Settings` to add keys."""
    env: Mapping[str, str]
    """The environment of the session that started the bridge, with its `.env` added. Use it instead of `os.environ`."""
    core: Core
    """The hub sets this before `connect`. It is not available in `setup` or `check`."""

    async def connect(self) -> str | None:
        """Connects to the platform, and may return a line for `status`. Nothing is sent until this returns."""
        return None

    async def run(self) -> None:
        """Passes incoming messages to `core.receive` until it is cancelled.

        If this or `connect` raises `Misconfigured`, the bridge stops. After any other error, the hub restarts it,
        waiting longer after each failure.
        """
        await asyncio.Event().wait()

    async def close(self) -> None:
        """Releases what `connect` took, within five seconds. It is also called if `connect` failed half-way."""

    def trusted_senders(self) -> Collection[str]:
        """Returns the senders who are admitted without access.json, such as those whose tokens are in the settings."""
        return ()

    def can_approve(self) -> bool:
        """Returns whether senders are authenticated well enough to approve tool calls."""
        return isinstance(self, Sends)

    def approvers(self) -> Collection[str]:
        """Returns who gets prompts and may answer them. The gate must also admit each of them."""
        return self.settings.approvers

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        """Returns whether a text can be the ID of a sender, or of a room. `channelkit access` refuses any other.

        Use it to refuse a name, which its owner could change. It is called without `settings` or `core`.
        """
        return True

    def measure(self, message: Outgoing) -> int:
        """Returns a message's length as the platform counts it, with any markup added. It is at least `len(text)`."""
        return len(message.text)

    async def direct_chat(self, sender: str) -> str:
        """Returns the ID of the private chat with a sender, which is where their prompts go.

        By default, that is the private chat in which they last wrote, unless `whose` says that it has become a room.
        It is the sender's own ID if they have written in a chat with that ID, or in none.
        """
        chats = self.core.private_chats(sender)
        for chat in () if sender in chats else chats:
            if await self.whose(chat) in (sender, chat):
                return chat
        return sender

    async def whose(self, chat: str) -> str | Room:
        """Returns the sender or the room that a chat belongs to.

        The gate asks this before Claude writes to a chat from which no message has come yet. It also asks before each
        message to a private chat, in case others have joined that.
        """
        return chat

    def companions(self) -> Collection[str]:
        """Returns the other bridges to start with this one, because its alerts are answered there."""
        return ()

    def escalation_chats(self) -> Collection[str]:
        """Returns every chat that its alerts name in `escalate_to`. The hub starts their bridges, and `doctor` checks
        them. Unlike a companion, such a bridge gets no prompts from this bridge's sessions.
        """
        return ()

    def tools(self) -> Sequence[Tool]:
        """Returns the bridge's own tools for Claude."""
        return ()

    def first_settings(self) -> Mapping[str, object]:
        """Returns settings to write to config.toml before starting, such as a generated token, or none once
        they exist.
        """
        return {}

    def welcome(self) -> str:
        """Returns a text on how to try the bridge. `setup`, `start` and `demo` print it to the terminal, so it may
        hold a token.
        """
        return ""

    async def setup(self, guide: Guide) -> None:
        """Takes the user through `channelkit setup` for this bridge."""
        unset = [f"{each.text}. {each.remedy}." for each in self._unset_credentials()]
        guide.say("\n".join(filter(None, (self.welcome(), *unset))) or f"{self.name} needs no set-up.")

    async def check(self) -> Sequence[Finding]:
        """Runs checks for `channelkit doctor`. They run in another process, and must not disturb a running bridge."""
        return self._unset_credentials()

    def private_folder(self) -> Path:
        """Returns a folder for secrets that belong with the bridge's token, such as encryption keys, and creates it.

        Claude is denied its files, as it is the bridge's `.env` beside it.
        """
        folder = os.path.join(locations.bridge_folder(self.name, self.env), locations.PRIVATE_IN_BRIDGE_FOLDER)
        locations.private_folder(os.path.dirname(os.path.realpath(folder)))
        return Path(locations.private_folder(os.path.realpath(folder)))

    def _unset_credentials(self) -> list[Finding]:
        env_file = os.path.join(locations.bridge_folder(self.name, self.env), ".env")
        unset = (each for each in self.credentials if not self.env.get(each))
        return [Finding("warning", f"{each} is not set", f"Add a line {each}=… to {env_file}") for each in unset]


if TYPE_CHECKING:
    from abc import ABCMeta as _ProtocolType
else:
    _ProtocolType = type(Protocol)


class _Ability(_ProtocolType):
    """The metaclass of the ability protocols. With it, `isinstance(bridge, Sends)` is true only if `send` is callable.

    Python's own check looks only for the name, so it would take a list named `history` for the method.
    """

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
    """A bridge that can send replies, prompts and notices."""

    async def send(self, message: Outgoing) -> str | None:
        """Sends one message, and returns its ID if it has one. Raise `Retry` or `Rejected`, and never retry here."""


@runtime_checkable
class Publishes(Protocol, metaclass=_Ability):
    """A bridge whose messages strangers can read. It has this in place of `Sends`.

    It gets only replies that an approver has seen and allowed.
    """

    def may_publish(self) -> bool:
        """Returns whether the user lets Claude post at all."""

    async def publish(self, message: Outgoing) -> str | None:
        """Works like `send`, but the text is Markdown, as Claude wrote it."""


@runtime_checkable
class Edits(Protocol, metaclass=_Ability):
    """A bridge that can change a message that it has sent."""

    async def edit(self, message_id: str, message: Outgoing) -> None:
        """Replaces a sent message's text and buttons. An edit that changes nothing counts as a success."""


@runtime_checkable
class Reacts(Protocol, metaclass=_Ability):
    """A bridge that can add an emoji reaction to a message."""

    async def react(self, chat: str, message_id: str, emoji: str) -> None: ...


@runtime_checkable
class Types(Protocol, metaclass=_Ability):
    """A bridge that can show a typing indicator."""

    async def typing(self, chat: str) -> None:
        """Shows the typing indicator once. The core renews it, and ignores failures."""


@runtime_checkable
class Downloads(Protocol, metaclass=_Ability):
    """A bridge that can fetch a message's attachments."""

    async def download(self, file_id: str, target: Path) -> None:
        """Writes an attachment to `target`. It is called only for files of messages that passed the gate."""


@runtime_checkable
class HasHistory(Protocol, metaclass=_Ability):
    """A bridge that can read a chat's earlier messages from its platform."""

    async def history(self, chat: str, limit: int) -> Sequence[Message]:
        """Returns the latest messages, oldest first. The bot's own have an empty `sender`. The core removes
        strangers'.
        """


@runtime_checkable
class IssuesTokens(Protocol, metaclass=_Ability):
    """A bridge whose senders are known by tokens, which `channelkit access` can issue and revoke."""

    def with_token(self, sender: str, token: str | None) -> Mapping[str, object]:
        """Returns what to merge into the bridge's table to give a sender this token or, with None, to revoke theirs."""


@runtime_checkable
class HasPage(Protocol, metaclass=_Ability):
    """A bridge that serves a web page."""

    def page(self) -> str:
        """Returns the link that `channelkit open` opens."""
