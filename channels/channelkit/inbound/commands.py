"""Chat commands. None of them changes who has access."""

import re
from collections import Counter
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Button, Message, Room
from channelkit.approvals.copies import Copies
from channelkit.delivery.choosing import choose, choose_for
from channelkit.delivery.waits import Kind, Wait, Waits
from channelkit.inbound.away_mode import AwayMode
from channelkit.inbound.diff_command import DiffCommand
from channelkit.inbound.status_command import StatusCommand
from channelkit.inbound.worker_commands import WorkerCommands
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.observations import StopAsked
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.chats import Tie
from channelkit.store.store import Store

FOR_EVERYONE = ("start", "help", "status", "now")
IN_PRIVATE = ("away", "diff")
TAKE_AWAY = ("stop", "back")
"""They can only take something away, so a broken file does not bar them."""
FOR_APPROVERS = ("sessions", "use", "pending", "new", *IN_PRIVATE, *TAKE_AWAY)
TERMINAL_ONLY = (
    *("clear", "compact", "exit", "quit", "resume", "rewind", "model"),
    *("login", "logout", "config", "permissions", "mcp", "cost", "context"),
)
ONLY_APPROVERS = "Only an approver can do that."
HELP = """Messages here go to a Claude Code session, and Claude answers here.
/status: what Claude is doing, and what waits
/now: give Claude your waiting messages in the middle of its turn"""
APPROVER_HELP = """
/pending: show the open prompts again
/away, /back: get the terminal's progress and answers here, or stop that
/diff: the project's uncommitted changes
/sessions: list the sessions
/new PROJECT: work there with no terminal open
/use NAME: keep this chat with one session (/use alone undoes it)
/stop: end Claude's turn at its next tool call
Prompts come to you privately. Answer with a button, “yes abcde”, or “no abcde” and a reason."""

_TAKE_A_WORD = ("use", "start", "model", "new")
_COMMAND = re.compile(r"\s*/([a-z]+)(?:\s+(.*?))?\s*", re.IGNORECASE | re.DOTALL)


def recognise(message: Message) -> tuple[str, str] | None:
    """The command and its argument. Only its exact form is one, but `/stop` stops whatever follows."""
    if not message.chat or message.bot or message.forwarded or message.edited or len(message.text) > 1000:
        return None
    if not (found := _COMMAND.fullmatch(message.text)):
        return None
    command, argument = found[1].lower(), found[2] or ""
    if command == "stop":
        return command, argument
    is_exact = not message.attachments and (not argument or (command in _TAKE_A_WORD and len(argument.split()) == 1))
    return (command, argument) if is_exact and command in (*FOR_EVERYONE, *FOR_APPROVERS, *TERMINAL_ONLY) else None


@dataclass(frozen=True, slots=True)
class Commands:
    """Every method works within a change."""

    _store: Store
    _sessions: Sessions
    _waits: Waits
    _copies: Copies
    _status: StatusCommand
    _diff: DiffCommand
    _away: AwayMode
    _workers: WorkerCommands
    _outbox: Outbox

    def run(self, handle: BridgeHandle, message: Message, command: str, argument: str) -> None:
        approver = message.sender in gate.last_known_approvers(handle)
        buttons: tuple[Button, ...] = ()
        if command in TERMINAL_ONLY:
            answer = self._of_the_terminal(handle, message, command, argument)
        elif command in TAKE_AWAY and approver:
            answer = self._stop(handle, message) if command == "stop" else self._back(handle, message)
        elif command in FOR_APPROVERS and (barred := gate.refusal(handle, message.sender, ONLY_APPROVERS)):
            answer = barred
        elif command in IN_PRIVATE:
            answer = self._in_private(handle, message, command)
        elif command == "status":
            answer = self._status.answer(handle, message)
        elif command == "now":
            answer = self._now(handle, message)
        elif command == "pending":
            count = self._copies.repeat_for(handle, message.sender)
            answer = f"{count} open, sent to you in private." * bool(message.room) if count else "No prompt is open."
        elif command == "sessions" and message.room:
            self._outbox.notify(handle, message.sender, self._list(handle, message.chat)[0], "approver")
            answer = "I have sent you the list in private. To choose a session for this chat, send /use NAME here."
        elif command == "sessions":
            answer, buttons = self._list(handle, message.chat)
        elif command in ("use", "new"):
            answer = (self.use if command == "use" else self._new)(handle, message.chat, argument)
        else:
            answer = HELP + APPROVER_HELP * approver
        if answer:
            self._outbox.notify(handle, message.chat, answer, buttons=buttons)

    def use(self, handle: BridgeHandle, chat: str, name: str) -> str:
        sessions = {session.name: session for session in self._serving(handle)}
        if name and name not in sessions:
            if self._is_a_group(handle, chat):
                return "No session has that name. /sessions sends you the list in private."
            return f"No session has that name. Connected: {', '.join(sessions) or 'none'}."
        chosen = sessions.get(name)
        elsewhere = self._keep_destinations(handle, chat, chosen)
        self._store.chats.tie(handle.name, chat, chosen.tie if chosen else Tie())
        answer = "This chat is not tied to a session. To tie it, send /use NAME."
        if chosen:
            self._store.chats.note_session(handle.name, chat, chosen.seq)
            answer = f"This chat now talks to “{name}”, and waits for it when it is away."
        left = (f"{count} earlier message(s) will still go to “{label}”." for label, count in elsewhere.items())
        return " ".join([answer, *left])

    def _new(self, handle: BridgeHandle, chat: str, name: str) -> str:
        if name in self._sessions.projects:
            self._keep_destinations(handle, chat, None)
        elif self._sessions.projects and self._is_a_group(handle, chat):
            return "Send /new and the name of a project. To see the names, send me /status in private."
        return self._workers.new(handle, chat, name)

    def _is_a_group(self, handle: BridgeHandle, chat: str) -> bool:
        known = self._store.chats.get(handle.name, chat)
        return known is not None and isinstance(known.owner, Room)

    def _of_the_terminal(self, handle: BridgeHandle, message: Message, command: str, argument: str) -> str:
        if command not in ("clear", "model") or not (project := self._workers.project_of(handle, message.chat)):
            return f"/{command} is not available from chat: only the terminal can run it."
        return gate.refusal(handle, message.sender, ONLY_APPROVERS) or self._workers.change(project, command, argument)

    def _keep_destinations(self, handle: BridgeHandle, chat: str, chosen: Session | None) -> Counter[str]:
        """Returns how many waiting messages are for each other session."""
        elsewhere = Counter[str]()
        for event in self._store.events.waiting_in_chat(handle.name, chat):
            if session := choose_for(self._store, self._sessions, event):
                self._store.events.keep_for([event.seq], session.seq)
            if (label := session.name if session else event.tie.label) and not (session and session is chosen):
                elsewhere[label] += 1
        return elsewhere

    def _now(self, handle: BridgeHandle, message: Message) -> str:
        waiting = self._store.events.waiting_in_chat(handle.name, message.chat)
        if not (own := [event for event in waiting if event.sender == message.sender]):
            return "No message of yours is waiting."
        if isinstance(why := self._waits.target(own[-1]), Wait) and why.kind is Kind.NO_SESSION:
            return f"Your message cannot go yet: {why.reason}."
        if (session := choose_for(self._store, self._sessions, own[-1])) and session.memory.worker:
            return "A worker reads it when its turn is over. /stop ends the turn now."
        self._store.events.hurry([event.seq for event in own], self._store.clock.steady())
        return "Sent into the running turn. Claude may treat it as background; /stop first makes it a turn of its own."

    def _serving(self, handle: BridgeHandle) -> list[Session]:
        return [session for session in self._sessions if session.serves(handle.name)]

    def _list(self, handle: BridgeHandle, chat: str) -> tuple[str, tuple[Button, ...]]:
        sessions = self._serving(handle)
        current = choose(self._store, self._sessions, handle.name, chat)
        lines = [
            f"{'▶' if each is current else '•'} {each.name}: {self._status.describe(each)} ({each.memory.cwd})"
            for each in sessions
        ]
        buttons = tuple(Button(session.name, f"s:{session.seq}:use") for session in sessions)
        listing = "\n".join([*lines, "Choose one with /use NAME."]) if lines else "No session is connected."
        return listing, buttons[: handle.bridge.limits.buttons]

    def _meant(self, handle: BridgeHandle, message: Message) -> Session | None:
        quoted = self._outbox.quoted_by(handle.name, message)
        author = self._sessions.get(quoted.session) if quoted else None
        chosen = choose(self._store, self._sessions, handle.name, message.chat)
        # An alert's worker is no chat's session.
        workers = [each for each in self._serving(handle) if each.memory.worker]
        return author or chosen or (workers[0] if len(workers) == 1 else None)

    def _in_private(self, handle: BridgeHandle, message: Message, command: str) -> str:
        if message.room:
            return f"/{command} works only in your private chat with me."
        if not (session := self._meant(handle, message)):
            off = any(not each.listens_to(handle.name) for each in self._serving(handle))
            return "No session is listening to this chat" + (": one is open, but its channel is off." if off else ".")
        if command == "diff":
            self._diff.start(session, handle, message.chat)
        else:
            self._away.turn_on(session, handle, message.chat, message.sender)
        return ""

    def _back(self, handle: BridgeHandle, message: Message) -> str:
        """For this chat's session, or else for each that is away to the sender."""
        aways = {each: each.memory.away for each in self._sessions if each.memory.away}
        own = [each for each, away in aways.items() if (away.bridge, away.approver) == (handle.name, message.sender)]
        found = [meant] if (meant := self._meant(handle, message)) and meant in aways else own
        for session in found:
            self._away.turn_off(session)
        told_here = any(aways[each].chat_id == f"{handle.name}:{message.chat}" for each in found)
        return "" if told_here else "Away mode is off."

    def _stop(self, handle: BridgeHandle, message: Message) -> str:
        if (session := self._meant(handle, message)) is None:
            return "No session is listening to this chat, so there is nothing to stop."
        if not session.memory.has_hooks:
            return (
                "/stop is not available from chat in this session: it has no hooks. Start it with `channelkit start`."
            )
        if not session.memory.channel_on:
            return (
                f"The session “{session.name}” has not shown that its channel is on, so it cannot be stopped from chat."
            )
        if session.turn.phase is Phase.IDLE:
            return f"The session “{session.name}” is not in a turn, so there is nothing to stop."
        self._sessions.observe(session, StopAsked(message.sender_name or message.sender))
        if session.memory.worker:
            self._workers.orders.interrupt(session)
            return f"Stopping the worker “{session.name}”."
        return (
            f"Claude will stop at its next tool call, in the session “{session.name}”. A running tool finishes first."
        )
