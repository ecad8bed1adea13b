"""Recognises a chat command, checks who may use it, and runs it. `chat_commands.py` declares the commands."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.commands import Command
from channelkit.api.messages import Button, Message
from channelkit.approvals.copies import Copies
from channelkit.delivery.waits import Waits
from channelkit.inbound.away_mode import AwayMode
from channelkit.inbound.diff_command import DiffCommand
from channelkit.inbound.status_command import StatusCommand
from channelkit.notices.owing import respond
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, Sessions
from channelkit.store.store import Store

ONLY_APPROVERS = "Only an approver can do that."
LONGEST_COMMAND = 1000
_COMMAND = re.compile(r"\s*/([a-z]+)(?:\s+(.*?))?\s*", re.IGNORECASE | re.DOTALL)


class WorkerOrders(Protocol):
    def start(self, project: Project) -> None: ...

    def clear(self, project: Project) -> None: ...

    def use_model(self, project: Project, model: str) -> bool: ...

    def interrupt(self, session: Session) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class CommandParts:
    """The parts of the hub that a command may use."""

    store: Store
    bridges: Bridges
    sessions: Sessions
    waits: Waits
    copies: Copies
    away: AwayMode
    status: StatusCommand
    diff: DiffCommand
    workers: WorkerOrders


@dataclass(frozen=True, slots=True)
class Request:
    """One use of a command, by someone who may use it."""

    parts: CommandParts
    handle: BridgeHandle
    message: Message
    argument: str

    def respond(self, text: str, buttons: tuple[Button, ...] = ()) -> None:
        respond(self.parts.store, self.handle.name, self.message.chat, text, buttons=buttons)


Handler = Callable[[Request], str]
"""It runs within a change, and returns its answer. That is empty if the answer comes in some other way."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Declaration:
    command: Command
    handler: Handler
    in_private: bool = False
    only_takes_away: bool = False
    """It can only stop something, so a broken file does not bar the last known approvers from it."""
    passes_words_on: bool = False
    """Whatever is sent with it goes to Claude as a message."""
    yields_to_a_prompt: bool = False
    """As a reply to an open question, it is the answer, as `/clear` may be to “Which route?”"""


@dataclass(frozen=True, slots=True)
class Commands:
    parts: CommandParts
    _declared: dict[str, Declaration]

    def recognise(self, message: Message) -> tuple[Declaration, str] | None:
        """The command and its argument. A message that only resembles a command is for Claude."""
        if not message.chat or message.bot or message.forwarded or message.edited:
            return None
        found = _COMMAND.fullmatch(message.text) if len(message.text) <= LONGEST_COMMAND else None
        if not found or not (declared := self._declared.get(found[1].lower())):
            return None
        argument = found[2] or ""
        most_words = 1 if declared.command.argument else 0
        if declared.passes_words_on or (len(argument.split()) <= most_words and not message.attachments):
            return declared, argument
        return None

    def run(self, handle: BridgeHandle, message: Message, declared: Declaration, argument: str) -> None:
        """Within a change."""
        request = Request(self.parts, handle, message, argument)
        answer = _refusal(declared, handle, message) or declared.handler(request)
        if answer:
            request.respond(answer)


def _refusal(declared: Declaration, handle: BridgeHandle, message: Message) -> str:
    is_exempt = declared.only_takes_away and message.sender in gate.last_known_approvers(handle)
    if declared.command.for_approvers and not is_exempt:
        refusal = gate.refusal(handle, message.sender, ONLY_APPROVERS)
        if refusal:
            return refusal
    if declared.in_private and message.room:
        return f"/{declared.command.name} works only in your private chat with me."
    return ""
