"""Recognises a chat command, checks who may use it, and runs it. `chat_commands.py` declares the commands."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.messages import Button, Command, Message
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.delivery.waits import Waits
from channelkit.inbound.away_mode import AwayMode
from channelkit.inbound.diff_command import DiffCommand
from channelkit.inbound.incident_commands import IncidentCommands
from channelkit.inbound.status_command import StatusCommand
from channelkit.notices.owing import respond
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Sessions
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow

ONLY_APPROVERS = "Only an approver can do that."
LONGEST_COMMAND = 1000
_COMMAND = re.compile(r"\s*/([a-z][a-z0-9_]*)(?:\s+(.*?))?\s*", re.IGNORECASE | re.DOTALL)


class WorkerControl(Protocol):
    """What a command can do to tasks. `workers/commands.py` implements this."""

    def task_for(self, project: Project, chat_id: str) -> TaskRow: ...

    def catch_up(self, bridge: str, chat: str) -> None: ...

    def start(self, project: Project, chat_id: str) -> TaskRow: ...

    def clear(self, task: TaskRow) -> None: ...

    def use_model(self, task: TaskRow, model: str) -> bool: ...

    def stop(self, task: int, by: str) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class CommandParts:
    """The parts of the hub that a command may use."""

    store: Store
    bridges: Bridges
    sessions: Sessions
    waits: Waits
    approver_cards: ApproverCards
    away: AwayMode
    status: StatusCommand
    diff: DiffCommand
    incidents: IncidentCommands
    workers: WorkerControl
    declared: Mapping[str, "Declaration"]
    """Every command by its name: the core's, and then the apps'."""


@dataclass(frozen=True, slots=True)
class Request:
    """One use of a command, by someone who may use it."""

    parts: CommandParts
    handle: BridgeHandle
    message: Message
    argument: str

    @property
    def chat_id(self) -> str:
        return f"{self.handle.name}:{self.message.chat}"

    def respond(self, text: str, buttons: tuple[Button, ...] = ()) -> None:
        respond(self.parts.store, self.handle.name, self.message.chat, text, buttons=buttons)


Handler = Callable[[Request], str]
"""A command's function. It runs inside `Store.commit`, and returns its answer, or nothing if it answers in
another way.
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Declaration:
    """A command, its handler, and the rules for using it."""

    command: Command
    handler: Handler
    in_private: bool = False
    """True if it works only in a private chat."""
    only_takes_away: bool = False
    """True if it can only stop something. The last known approvers may then use it even while a file has a mistake."""
    passes_words_on: bool = False
    """True if any words or files that are sent with it go on to Claude as a message."""
    yields_to_a_prompt: bool = False
    """True if, as a reply to an open card, it counts as the answer. `/clear` could be the answer to “Which route?”"""
    most_words: int = 1
    """How many words its argument may have, if it takes one. With more, the message is for Claude."""
    takes_any_words: bool = False
    """True if the message is this command whatever follows it, and so is never for Claude."""
    needs_no_chat: bool = False
    """True if an approver can also use it on a bridge that has no chats, such as the webhook. The answer is then in the
    receipt.
    """


@dataclass(frozen=True, slots=True)
class Commands:
    """Finds and runs the declared commands."""

    parts: CommandParts
    _apps_loaded: Callable[[], Awaitable[None]]

    async def listed(self) -> list[Command]:
        await self._apps_loaded()
        return [each.command for each in self.parts.declared.values()]

    async def await_apps(self, message: Message) -> None:
        """Waits for any app that is still loading, if the message could be one of its commands."""
        found = _command_in(message)
        if found and found[1].lower() not in self.parts.declared:
            await self._apps_loaded()

    def recognise(self, handle: BridgeHandle, message: Message) -> tuple[Declaration, str] | None:
        """Returns the command in a message and its argument, or None. A message that only resembles a command is for
        Claude.
        """
        found = _command_in(message)
        declared = self.parts.declared.get(found[1].lower()) if found else None
        if not found or not declared:
            return None
        if not message.chat and not (declared.needs_no_chat and message.sender in gate.last_known_approvers(handle)):
            return None
        argument = found[2] or ""
        most_words = declared.most_words if declared.command.argument else 0
        fits = len(argument.split()) <= most_words and not message.attachments
        if fits or declared.passes_words_on or declared.takes_any_words:
            return declared, argument
        return None

    def run(self, handle: BridgeHandle, message: Message, declared: Declaration, argument: str) -> str:
        """Runs a command if the sender may use it, and sends and returns the answer. Call it inside `Store.commit`."""
        request = Request(self.parts, handle, message, argument)
        if message.chat and self.parts.sessions.projects:
            self.parts.workers.catch_up(handle.name, message.chat)
        answer = _refusal(declared, handle, message) or declared.handler(request)
        if answer:
            request.respond(answer)
        return answer


def _command_in(message: Message) -> re.Match[str] | None:
    """Returns the name and the argument, if the message has the form of a command and may count as one."""
    if message.bot or message.forwarded or message.edited or len(message.text) > LONGEST_COMMAND:
        return None
    return _COMMAND.fullmatch(message.text)


def _refusal(declared: Declaration, handle: BridgeHandle, message: Message) -> str:
    """Returns why the sender may not use the command here, or an empty string if they may."""
    is_exempt = declared.only_takes_away and message.sender in gate.last_known_approvers(handle)
    if declared.command.for_approvers and not is_exempt:
        refusal = gate.refusal(handle, message.sender, ONLY_APPROVERS)
        if refusal:
            return refusal
    if declared.in_private and message.room:
        return f"/{declared.command.name} works only in your private chat with me."
    return ""
