"""The chat commands, such as `/status` and `/stop`. None of them changes who has access.

Each is declared once, here, with `@_command`. `/help` and the platforms' menus are made from this list. `commands.py`
checks who may use a command before it calls the handler. A handler runs inside `Store.commit`, and returns its answer.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Button, Command, Room
from channelkit.delivery import destinations
from channelkit.delivery.choosing import (
    choose,
    goes_to_its_task,
    keep_destinations,
    name_chosen,
    project_of_chat,
    session_at,
    task_of_chat,
)
from channelkit.delivery.waits import Wait, WaitKind
from channelkit.inbound import task_list
from channelkit.inbound.commands import CommandParts, Declaration, Handler, Request
from channelkit.incidents import summary
from channelkit.notices.owing import respond
from channelkit.sessions.observations import StopAsked
from channelkit.sessions.session import Session
from channelkit.sessions.turn import Phase
from channelkit.store.chats import SessionSelector
from channelkit.store.notices import APPROVERS
from channelkit.store.tasks import TaskRow

DECLARED: dict[str, Declaration] = {}
# These are Claude Code's own commands. A person may try one from a chat, and is then told that it cannot work.
_OF_THE_TERMINAL = "compact exit quit resume rewind login logout config permissions mcp cost context"


def chat_commands() -> list[Command]:
    """Returns the core's own commands, in the order of `/help`. `Core.commands` also has those of apps."""
    return [each.command for each in DECLARED.values()]


def _command(
    name: str, help: str = "", *, argument: str = "", for_approvers: bool = True, **rules: Any
) -> Callable[[Handler], Handler]:
    """Declares a command. `Declaration` lists the rules that can be set."""

    def declare(handler: Handler) -> Handler:
        command = Command(name=name, help=help, argument=argument, for_approvers=for_approvers)
        DECLARED[name] = Declaration(command=command, handler=handler, **rules)
        return handler

    return declare


@_command("status", "What Claude is doing, and what is waiting", for_approvers=False)
def _status(request: Request) -> str:
    return request.parts.status.answer(request.handle, request.message)


@_command("now", "Give Claude your waiting messages in the middle of its turn", for_approvers=False)
def _now(request: Request) -> str:
    parts = request.parts
    message = request.message
    waiting = parts.store.events.waiting_in_chat(request.handle.name, message.chat)
    own = [event for event in waiting if event.sender == message.sender]
    if message.to:
        places = ((event, destinations.conversation_of(parts.store, parts.sessions, event)) for event in own)
        own = [event for event, conversation in places if conversation and conversation.id == message.to]
    if not own:
        return "No message of yours is waiting."
    why = parts.waits.target(own[-1])
    if isinstance(why, Wait) and (own[-1].task or why.kind in (WaitKind.NO_SESSION, WaitKind.QUEUED)):
        return f"Your message cannot be sent yet: {why.reason}."
    parts.store.events.hurry([event.seq for event in own], parts.store.clock.steady())
    if not isinstance(why, Wait) and why.session.saved.worker:
        return "Sent into the running turn. Claude will read it after its current step."
    return "Sent into the running turn. Claude may treat it as a side note. For its full attention, send /stop first."


@_command("stop", "End Claude's turn at its next tool call", only_takes_away=True, passes_words_on=True)
def _stop(request: Request) -> str:
    store = request.parts.store
    session = session_meant(request)
    task = store.tasks.get(session.saved.task) if session else _task_meant(request)
    if task and (session is None or session.turn.phase is Phase.IDLE):
        cancelled = store.events.cancel_unsent_of_task(task.seq)
        names_the_task = destinations.of_message(store, request.parts.sessions, request.handle.name, request.message)
        session = None if names_the_task else _working_for(request.parts, task.purpose)
        if not session and cancelled:
            return f"The task “{task.name}” had not begun, and what was waiting for it has been withdrawn."
        if not session:
            which = f"The task “{task.name}”" if names_the_task else "This chat's task"
            return f"{which} is not running, so there is nothing to stop."
    if session is None:
        return "No session is listening to this chat, so there is nothing to stop."
    if not session.saved.has_hooks:
        return "/stop is not available from chat in this session: it has no hooks. `channelkit setup` adds them."
    if not session.saved.channel_on:
        return f"The session “{session.name}” has not shown that its channel is on, so it cannot be stopped from chat."
    if session.turn.phase is Phase.IDLE:
        return f"The session “{session.name}” is not in a turn, so there is nothing to stop."
    by = request.message.sender_name or request.message.sender
    if session.saved.worker:
        request.parts.workers.stop(session.saved.task, by)
        return f"Stopping the task “{session.name}”."
    request.parts.sessions.observe(session, StopAsked(by))
    return f"Claude will stop at its next tool call, in the session “{session.name}”. A running tool finishes first."


@_command("pending", "Show the open prompts again")
def _pending(request: Request) -> str:
    count = request.parts.approver_cards.repeat_for(request.handle, request.message.sender)
    if not count:
        return "No prompt is open."
    prompts = "the open prompt" if count == 1 else f"the {count} open prompts"
    return f"I have sent you {prompts} in private." if request.message.room else ""


@_command("incidents", "List what is failing", needs_no_chat=True)
def _incidents(request: Request) -> str:
    text, buttons = request.parts.incidents.listing(request.handle, request.message)
    if not buttons:
        return text
    request.respond(text, buttons)
    return ""


@_command("tasks", "List what Claude is doing unattended")
def _tasks(request: Request) -> str:
    text, buttons = task_list.listing(request.parts.store, request.chat_id, is_private=not request.message.room)
    request.respond(text, tuple(buttons[: request.handle.bridge.limits.buttons]))
    return ""


@_command("ack", "Acknowledge an incident, so that it does not escalate", argument="ID", needs_no_chat=True)
def _ack(request: Request) -> str:
    return request.parts.incidents.typed("ack", request.handle, request.message, request.argument)


@_command("mute", "Silence an incident for a time, such as 2h", argument="TIME ID", most_words=4, needs_no_chat=True)
def _mute(request: Request) -> str:
    return request.parts.incidents.typed("mute", request.handle, request.message, request.argument)


@_command("unmute", "End an incident's mute", argument="ID", needs_no_chat=True)
def _unmute(request: Request) -> str:
    return request.parts.incidents.typed("unmute", request.handle, request.message, request.argument)


@_command("summary", "What needs you, and what happened since the last summary", in_private=True)
def _summary(request: Request) -> str:
    return summary.since_last_one(request.parts.store, request.chat_id).text()


@_command("away", "Get the terminal's progress and answers here", in_private=True)
def _away(request: Request) -> str:
    session = session_meant(request)
    if not session:
        return _nobody_listens(request)
    request.parts.away.turn_on(session, request.handle, request.message.chat, request.message.sender)
    return ""


@_command("back", "Keep the terminal private again", only_takes_away=True)
def _back(request: Request) -> str:
    """Turns away mode off for this chat's session, or else for every session whose turns go to the sender."""
    bridge = request.handle.name
    message = request.message
    meant = session_meant(request)
    aways = {each: each.saved.away for each in request.parts.sessions if each.saved.away}
    own = [each for each, away in aways.items() if (away.bridge, away.approver) == (bridge, message.sender)]
    found = [meant] if meant and meant in aways else own
    for session in found:
        request.parts.away.turn_off(session)
    is_told_here = any(aways[each].chat_id == f"{bridge}:{message.chat}" for each in found)
    return "" if is_told_here else "Away mode is off."


@_command("diff", "Show the uncommitted changes of this chat's task or session")
def _diff(request: Request) -> str:
    session = session_meant(request)
    task = request.parts.store.tasks.get(session.saved.task) if session else _task_meant(request)
    if task:
        problem = show_diff(request.parts, request.handle, request.message.sender, task)
        return problem or ("I will send you this task's changes in private." if request.message.room else "")
    if request.message.room:
        return "/diff works only in your private chat with me."
    if not session:
        return _nobody_listens(request)
    request.parts.diff.start(session, request.handle, request.message.chat)
    return ""


@_command("sessions", "List the sessions")
def _sessions(request: Request) -> str:
    parts = request.parts
    handle = request.handle
    message = request.message
    sessions = _terminals_serving(parts, handle)
    current = choose(parts.store, parts.sessions, handle.name, message.chat)
    lines = [
        f"{'▶' if each is current else '•'} {each.name}: {parts.status.describe(each)} ({each.saved.cwd})"
        for each in sessions
    ]
    listing = "\n".join([*lines, "Choose one with /use NAME."]) if lines else "No session is connected."
    if parts.sessions.projects:
        listing += f"\n/use also takes a project, whose tasks /tasks lists: {', '.join(parts.sessions.projects)}."
    if message.room:
        respond(parts.store, handle.name, message.sender, listing, gate="approver")
        return "I have sent you the list in private. To choose a session for this chat, send /use NAME here."
    buttons = tuple(Button(session.name, f"s:{session.seq}:use") for session in sessions)
    request.respond(listing, buttons[: handle.bridge.limits.buttons])
    return ""


@_command("use", "Keep this chat with one session or project; with no name, undo that", argument="NAME")
def _use(request: Request) -> str:
    parts = request.parts
    bridge = request.handle.name
    message = request.message
    answer = use_session(parts, request.handle, message.chat, request.argument)
    # In Slack, each message at the top of a channel begins a thread. A project that is chosen there is the channel's.
    is_at_the_top = destinations.is_in_thread_under(message, message.id)
    project = parts.sessions.projects.get(request.argument)
    if not message.room or not is_at_the_top or (request.argument and not project):
        return answer
    parts.store.chats.note_owner(bridge, message.room.id, message.sender, message.room)
    parts.store.chats.set_selector(bridge, message.room.id, SessionSelector(project.folder if project else ""))
    return f"{answer} So does each thread in this channel." if project else "This channel is not tied to a project."


@_command("new", "Start a new task for this chat in a project", argument="PROJECT")
def _new(request: Request) -> str:
    parts = request.parts
    handle = request.handle
    chat = request.message.chat
    projects = request.parts.sessions.projects
    if not projects:
        return "No project is listed for workers. At the machine, run `channelkit setup workers`."
    project = (
        projects.get(request.argument)
        if request.argument
        else project_of_chat(parts.store, parts.sessions, handle.name, chat)
    )
    if not project and _is_a_group(parts, handle, chat):
        return "Send /new and the name of a project. To see the names, send me /status in private."
    if not project:
        return f"Send /new and one of these projects: {', '.join(projects)}."
    keep_destinations(parts.store, parts.sessions, handle.name, chat)
    terminals = parts.sessions.terminals_in(project)
    if terminals and project.settings.mode == "ask":
        name = terminals[0].name
        return f"The session “{name}” is open there, so no task starts. To talk to it: /use {name}"
    parts.store.chats.set_selector(handle.name, chat, SessionSelector(project.folder), prefers_task=True)
    task = parts.workers.start(project, request.chat_id)
    answer = f"This chat now talks to a new task, {task.task_id}, in “{project.name}”. Send /use to undo that."
    earlier = _working_for(parts, task.purpose)
    return f"{answer} The task {earlier.name} is still working, and /stop ends that." if earlier else answer


@_command("clear", "Give this chat's task a fresh conversation", yields_to_a_prompt=True)
def _clear(request: Request) -> str:
    task = _task_meant(request, creates=True)
    if not task:
        return _only_the_terminal_can("clear", request)
    request.parts.workers.clear(task)
    return f"The task “{task.name}” begins a fresh conversation with its next message."


@_command("model", "Choose the model of this chat's task", argument="NAME", yields_to_a_prompt=True)
def _model(request: Request) -> str:
    task = _task_meant(request, creates=True)
    if not task:
        return _only_the_terminal_can("model", request)
    if not request.parts.workers.use_model(task, request.argument):
        return "Send /model and a name, such as /model sonnet. /model default goes back to the project's own."
    return f"The task “{task.name}” uses {request.argument} from its next turn on."


@_command("start", argument="CODE", for_approvers=False)
@_command("help", "What this bot does", for_approvers=False)
def _help(request: Request) -> str:
    is_an_approver = request.message.sender in gate.last_known_approvers(request.handle)
    lines = ["Messages here go to a Claude Code session, and Claude answers here."]
    for declared in request.parts.declared.values():
        each = declared.command
        if each.help and (is_an_approver or not each.for_approvers):
            lines.append(f"/{each.name} {each.argument}".rstrip() + f": {each.help}")
    if is_an_approver:
        button = "a button, " if request.handle.bridge.limits.buttons else ""
        lines.append(f"Prompts come to you privately. Answer with {button}“yes abcde”, or “no abcde” and a reason.")
    return "\n".join(lines)


def _only_the_terminal_can(name: str, _request: Request) -> str:
    return f"/{name} is not available from chat: only the terminal can run it."


for _name in _OF_THE_TERMINAL.split():
    _command(_name, for_approvers=False, yields_to_a_prompt=True)(partial(_only_the_terminal_can, _name))


def use_session(parts: CommandParts, handle: BridgeHandle, chat: str, name: str) -> str:
    """Ties a chat to the session or the listed project with this name or, with no name, unties it. `/use` and the
    buttons of `/sessions` call this.
    """
    sessions = {session.name: session for session in _terminals_serving(parts, handle)}
    project = None if name in sessions else parts.sessions.projects.get(name)
    if name and name not in sessions and not project:
        if _is_a_group(parts, handle, chat):
            return "No session has that name. /sessions sends you the list in private."
        return f"No session has that name. Connected: {', '.join(sessions) or 'none'}."
    chosen = sessions.get(name)
    elsewhere = Counter[str]()
    for event, session in keep_destinations(parts.store, parts.sessions, handle.name, chat):
        label = session.name if session else name_chosen(parts.store, parts.sessions, handle.name, chat, event.selector)
        if label and not (session and session is chosen):
            elsewhere[label] += 1
    selector = chosen.selector if chosen else SessionSelector(project.folder if project else "")
    parts.store.chats.set_selector(handle.name, chat, selector)
    answer = "This chat is not tied to a session. To tie it, send /use NAME."
    inherited = project_of_chat(parts.store, parts.sessions, handle.name, chat)
    if inherited:
        answer = (
            f"This chat now talks to “{inherited.name}”: to a terminal if one is open there, or else to its own task."
        )
    if chosen:
        parts.store.chats.note_session(handle.name, chat, chosen.seq)
        answer = f"This chat now talks to “{name}”, and its messages will wait if that session is closed."
    for label, count in elsewhere.items():
        messages = "message" if count == 1 else "messages"
        answer += f" {count} earlier {messages} will still go to “{label}”."
    return answer


def show_diff(parts: CommandParts, handle: BridgeHandle, approver: str, task: TaskRow) -> str:
    """Sends an approver a task's changes in private. Returns why it has none to show, or else an empty string."""
    session = parts.sessions.get_even_if_ended(task.session)
    if not session or (task.works_in_a_copy and task.copy not in ("ready", "outdated")):
        return f"The task “{task.name}” has no changes."
    parts.diff.start(session, handle, approver, gate="approver")
    return ""


def session_meant(request: Request) -> Session | None:
    """Returns the session that a command is for.

    If the command replies to a message, that is the message's session, and no other. Otherwise it is the chat's own.
    """
    parts = request.parts
    bridge = request.handle.name
    message = request.message
    place = destinations.of_message(parts.store, parts.sessions, bridge, message)
    if place:
        session = session_at(parts.store, parts.sessions, bridge, message.chat, place)
        # A notice can be about a session that does not use this bridge. This bridge's approvers may not command that
        # session.
        may_command = session and request.handle in parts.bridges.with_companions(session.saved.serves)
        return session if may_command else None
    chosen = choose(parts.store, parts.sessions, bridge, message.chat)
    task = None if chosen else _task_meant(request)
    return parts.sessions.of_task(task) if task else chosen


def _task_meant(request: Request, *, creates: bool = False) -> TaskRow | None:
    """Returns the task that a command is for, whether or not it is running.

    That is the task whose message the command replies to, or else the chat's own, which `creates` has made if needed.
    A chat that has none means the task of an alert that is answered there, if exactly one such is running.
    """
    parts = request.parts
    store = parts.store
    bridge = request.handle.name
    message = request.message
    place = destinations.of_message(store, parts.sessions, bridge, message)
    if place:
        return store.tasks.get(place.task)
    project = project_of_chat(store, parts.sessions, bridge, message.chat)
    if project and goes_to_its_task(store, parts.sessions, bridge, message.chat):
        own = task_of_chat(store, parts.sessions, bridge, message.chat)
        return own or (parts.workers.task_for(project, request.chat_id) if creates else None)
    if creates:
        return None
    audiences = (request.chat_id,) if message.room else (request.chat_id, APPROVERS, "")
    running = (store.tasks.get(each.saved.task) for each in _serving(parts, request.handle))
    answered_here = [each for each in running if each and each.audience in audiences]
    return answered_here[0] if len(answered_here) == 1 else None


def _working_for(parts: CommandParts, purpose: str) -> Session | None:
    """Returns a worker that is in a turn for this purpose. Its task may be one that `/new` has replaced."""
    for session in parts.sessions:
        task = parts.store.tasks.get(session.saved.task)
        if task and task.purpose == purpose and session.turn.phase is not Phase.IDLE:
            return session
    return None


def _nobody_listens(request: Request) -> str:
    if any(not each.listens_to(request.handle.name) for each in _serving(request.parts, request.handle)):
        return "No session is listening to this chat: one is open, but its channel is off."
    return "No session is listening to this chat."


def _terminals_serving(parts: CommandParts, handle: BridgeHandle) -> list[Session]:
    return [session for session in _serving(parts, handle) if not session.saved.worker]


def _serving(parts: CommandParts, handle: BridgeHandle) -> list[Session]:
    return [session for session in parts.sessions if session.present and session.serves(handle.name)]


def _is_a_group(parts: CommandParts, handle: BridgeHandle, chat: str) -> bool:
    known = parts.store.chats.get(handle.name, chat)
    return known is not None and isinstance(known.owner, Room)
