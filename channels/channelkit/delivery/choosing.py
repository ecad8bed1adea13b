"""Decides which session an event goes to. For an event, the first of these rules that applies wins:

1. A reply to an earlier message is pinned to that message's session. Once that has ended, it goes to the next session
   that is opened in the same folder. A reply to a task goes to that task.
2. If a listed project's tasks work in copies, its alerts go to tasks, and so do a chat's messages after `/new`.
3. An event that names a session goes to the session with that name.
4. An event that has been reserved for a session goes to that one, if it can still take it.
5. A chat that has chosen a session with `/use` goes to the sessions that its selector describes.
6. An alert about a repository goes to a session in a checkout of that repository.
7. An event for a listed project goes to a terminal session there, or else to a task.

Among several candidates, one that responds is preferred, then the one that the chat last used, and then the oldest.
`tasks/assignment.py` decides which task gets an event.
"""

from channelkit.api.messages import Mode
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import ChatRow, SessionSelector
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.store.tasks import TaskRow

_BY_REACH: tuple[Mode, ...] = "investigate", "fix", "ask"
"""The modes, from the one that can change least to the one that can change most."""


def choose(store: Store, sessions: Sessions, bridge: str, chat: str) -> Session | None:
    """Returns the session that would get a new, plain message from this chat."""
    if goes_to_its_task(store, sessions, bridge, chat):
        task = task_of_chat(store, sessions, bridge, chat)
        return sessions.of_task(task) if task else None
    known = store.chats.get(bridge, chat)
    selector = selector_of_chat(store, sessions, bridge, chat)
    candidates = _candidates(sessions, bridge, selector) or _terminals(sessions, bridge, _project(sessions, selector))
    return _best(candidates, known.last_session if known else None)


def choose_for(store: Store, sessions: Sessions, event: EventRow) -> Session | None:
    """Returns the session that this event goes to, or None if it must wait for one.

    The session may be unable to take the event just yet. The event then waits for it, which keeps a chat's messages in
    order.
    """
    place = _place_for(store, sessions, event)
    if not isinstance(place, Project):
        return place
    task = assigned_task(store, place, event)
    session = sessions.of_task(task) if task and task.copy in ("", "ready") else None
    if not session or not session.listens_to(event.bridge) or session.leaving:
        return None
    return None if session.saved.worker and was_dropped(store, event) else session


def project_for_a_task(store: Store, sessions: Sessions, event: EventRow) -> Project | None:
    """Returns the project in which a task should get this event, or None if it is not for a task."""
    place = _place_for(store, sessions, event)
    return place if isinstance(place, Project) and not was_dropped(store, event) else None


def assigned_task(store: Store, project: Project, event: EventRow) -> TaskRow | None:
    """Returns the event's task, unless it needs another since the project has been renamed or has a new mode.

    A task that has begun keeps its mode, if that allows less than the new one.
    """
    task = store.tasks.get(event.task)
    if not task or task.project != project.name:
        return None
    allows_less = _BY_REACH.index(task.mode) < _BY_REACH.index(project.settings.mode)
    is_still_right = task.has_own_mode or task.mode == project.settings.mode or (allows_less and task.conversation)
    return task if is_still_right else None


def mode_for(project: Project, event: EventRow) -> Mode:
    return event.mode or project.settings.mode


def _place_for(store: Store, sessions: Sessions, event: EventRow) -> Session | Project | None:
    """Returns the terminal session that gets the event or, if a task gets it, that task's project."""
    listed = project_of(store, sessions, event)
    if event.pinned_at and event.addressed:
        return listed
    if event.pinned_at:
        session = _pinned(sessions, event.bridge, event.place)
        return session if session and session.listens_to(event.bridge) else None
    if listed and _passes_terminals_by(store, sessions, listed, event):
        return listed
    if event.addressed:
        named = _candidates(sessions, event.bridge, SessionSelector(name=event.addressed))
        if named:
            return named[-1]
        candidates = []
    else:
        wanted = sessions.get(event.wanted)
        if wanted and wanted.listens_to(event.bridge) and not (wanted.unresponsive or wanted.saved.worker):
            return wanted
        candidates = _candidates(sessions, event.bridge, event.selector)
    names = set(store.repo_names.names_of(event.repo))
    checkouts = [each for each in candidates if names.intersection(each.saved.repos) and not each.unresponsive]
    has_its_chosen_session = bool(candidates) and any(event.selector)
    if listed and not checkouts and not has_its_chosen_session:
        if not sessions.terminals_in(listed):
            return listed
        candidates = _terminals(sessions, event.bridge, listed)
    known = store.chats.get(event.bridge, event.chat)
    return _best(checkouts or candidates, known.last_session if known else None)


def _passes_terminals_by(store: Store, sessions: Sessions, project: Project, event: EventRow) -> bool:
    """Returns whether a task gets the event even while a terminal is open. Only a task that works in a copy can."""
    task = assigned_task(store, project, event)
    if task:
        return task.works_in_a_copy
    if event.chat and not event.mode:
        return not event.wanted and _prefers_its_task(store, sessions, event.bridge, event.chat)
    is_a_test_of_the_channel = not event.expects_answer and bool(event.push_by)
    return mode_for(project, event) != "ask" and not is_a_test_of_the_channel


def session_at(store: Store, sessions: Sessions, bridge: str, chat: str, place: Destination) -> Session | None:
    """Returns the session that a command means, if the command replies to a message that went to `place`.

    Unlike an event's session, this one may be about to leave, and need not listen to this bridge.
    """
    task = store.tasks.get(place.task)
    if task:
        return sessions.of_task(task)
    if place.pinned_at:
        return _pinned(sessions, bridge, place)
    wanted = sessions.get(place.wanted)
    if wanted:
        return wanted
    known = store.chats.get(bridge, chat)
    selector = SessionSelector(name=place.addressed) if place.addressed else place.selector
    fitting = [each for each in sessions if each.fits(selector) and not each.saved.worker]
    return _best(
        fitting if any(selector) else _candidates(sessions, bridge, selector), known.last_session if known else None
    )


def move_chat(store: Store, sessions: Sessions, bridge: str, chat: str, session: Session) -> None:
    """Makes the chat's next messages go to this session. Those that already wait still go where they would have.

    Call this inside `Store.commit`.
    """
    known = store.chats.get(bridge, chat)
    if session.saved.worker or not known or known.last_session == session.seq:
        return
    keep_destinations(store, sessions, bridge, chat, except_for=session)
    store.chats.note_session(bridge, chat, session.seq)


def keep_destinations(
    store: Store, sessions: Sessions, bridge: str, chat: str, *, except_for: Session | None = None
) -> list[tuple[EventRow, Session | None]]:
    """Reserves a chat's waiting messages for the sessions that they would go to now, so that moving the chat does not
    take them along.

    Those that would go to `except_for` are not reserved. Returns every waiting message, with its session if it has one.
    Call this inside `Store.commit`.
    """
    waiting = []
    for event in store.events.waiting_in_chat(bridge, chat):
        session = choose_for(store, sessions, event)
        if session and session is not except_for and not (event.pinned_at or session.saved.worker):
            store.events.keep_for([event.seq], session.seq)
        waiting.append((event, session))
    return waiting


def project_of(store: Store, sessions: Sessions, event: EventRow) -> Project | None:
    """Returns the project, among those listed for workers, that the event names, is for, or is about."""
    if event.pinned_at and not event.addressed:
        return None  # It replies to a terminal session's conversation, which a worker knows nothing about.
    if event.addressed or any(event.selector):
        return _project(sessions, SessionSelector(name=event.addressed) if event.addressed else event.selector)
    names = store.repo_names.names_of(event.repo)
    return next((each for name in names for each in sessions.projects.values() if name in each.repos), None)


def selector_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> SessionSelector:
    chosen = _choice_of_chat(store, sessions, bridge, chat)
    return chosen.selector if chosen else SessionSelector()


def name_chosen(store: Store, sessions: Sessions, bridge: str, chat: str, selector: SessionSelector) -> str:
    """Returns the name under which a chat chose the session or the project that a selector describes.

    That need not be the folder's name, since a session gets a number after its name if another already has that.
    """
    if selector.name or not selector.folder:
        return selector.name
    known = store.chats.get(bridge, chat)
    last = store.sessions.origin(known.last_session) if known else None
    if last and last.folder == selector.folder:
        return last.name
    project = _project(sessions, selector)
    if project:
        return project.name
    in_the_folder = (each.name for each in store.sessions.terminals_newest_first() if each.folder == selector.folder)
    return next(in_the_folder, selector.label)


def _choice_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> ChatRow | None:
    """Returns the row that says where a chat's messages go. That is its room's, for a topic or a thread that has chosen
    nothing itself, if the room has chosen a listed project.
    """
    known = store.chats.get(bridge, chat)
    if not known or any(known.selector):
        return known
    rooms = filter(None, (store.chats.get(bridge, each) for each in (known.room, known.parent)))
    return next((each for each in rooms if _project(sessions, each.selector)), known)


def project_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> Project | None:
    """Returns the listed project that the chat has chosen, if it has chosen one."""
    return _project(sessions, selector_of_chat(store, sessions, bridge, chat))


def purpose_of_chat(chat_id: str) -> str:
    """Returns the `TaskRow.purpose` of a chat's own task."""
    return f"chat {chat_id}"


def task_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> TaskRow | None:
    """Returns the chat's own task in the project that it has chosen, if it has one yet."""
    project = project_of_chat(store, sessions, bridge, chat)
    return store.tasks.current(project.name, purpose_of_chat(f"{bridge}:{chat}")) if project else None


def goes_to_its_task(store: Store, sessions: Sessions, bridge: str, chat: str) -> bool:
    """Returns whether a task, and not a terminal session, would get a new, plain message from this chat."""
    project = project_of_chat(store, sessions, bridge, chat)
    if not project:
        return False
    if _prefers_its_task(store, sessions, bridge, chat):
        return True
    selector = selector_of_chat(store, sessions, bridge, chat)
    return not sessions.terminals_in(project) and not _candidates(sessions, bridge, selector)


def _prefers_its_task(store: Store, sessions: Sessions, bridge: str, chat: str) -> bool:
    chosen = _choice_of_chat(store, sessions, bridge, chat)
    project = _project(sessions, chosen.selector) if chosen and chosen.prefers_task else None
    return project is not None and project.settings.mode != "ask"


def was_dropped(store: Store, event: EventRow) -> bool:
    """Returns whether the event was pushed to a session whose channel has never worked.

    An organisation's policy may have turned that channel off. A worker must not be a way round such a policy, so no
    worker gets the event.
    """
    return bool(event.holder) and store.pushes.went_to_a_channel_never_on(event.seq)


def could_reach(store: Store, session: Session, event: EventRow) -> bool:
    """Returns whether a session may read and answer an event, as it can with the `inbox` and `reply` tools."""
    if not session.serves(event.bridge):
        return False
    if session.saved.worker:
        return session.seq == event.holder or event.task == session.saved.task
    if event.pinned_at:
        return session.seq in (event.holder, event.wanted) or _succeeds(session, event.place)
    known = store.chats.get(event.bridge, event.chat)
    # The most specific selector that is set decides. If none is, any session may reach the event.
    selectors = SessionSelector(name=event.addressed), event.selector, known.selector if known else SessionSelector()
    selector = next(filter(any, selectors), SessionSelector())
    return session.seq in (event.holder, event.wanted) or session.fits(selector)


def _pinned(sessions: Sessions, bridge: str, place: Destination) -> Session | None:
    """Returns the session that a reply is pinned to, whatever its state, or the one that takes over once it has
    ended.
    """
    author = sessions.get(place.wanted)
    return author or _best(
        [each for each in _candidates(sessions, bridge, SessionSelector()) if _succeeds(each, place)], None
    )


def _succeeds(session: Session, place: Destination) -> bool:
    """Returns whether the session may take over a reply that was meant for one that has ended.

    It must be in the same folder, and must have been opened later. A session that was already open there has a
    conversation of its own, and would misread the reply. If the message chose a session by name, the name must match.
    """
    if place.selector.name not in ("", session.name):
        return False
    is_later = time_of(session.seq) > place.pinned_at and place.wanted not in session.saved.opened_beside
    return is_later and session.saved.cwd == place.selector.folder and not place.addressed


def _candidates(sessions: Sessions, bridge: str, selector: SessionSelector) -> list[Session]:
    """Returns the terminal sessions that listen to the bridge and fit the selector."""
    return [each for each in sessions if each.listens_to(bridge) and each.fits(selector) and not each.saved.worker]


def _project(sessions: Sessions, selector: SessionSelector) -> Project | None:
    """Returns the project listed for workers that a selector describes. An empty selector describes none."""
    projects = sessions.projects.values() if any(selector) else ()
    return next(
        (each for each in projects if selector.folder in ("", each.folder) and selector.name in ("", each.name)), None
    )


def _terminals(sessions: Sessions, bridge: str, project: Project | None) -> list[Session]:
    """Returns the project's terminal sessions that listen to the bridge."""
    return [each for each in sessions.terminals_in(project) if each.listens_to(bridge)] if project else []


def _best(candidates: list[Session], last_used: int | None) -> Session | None:
    return min(
        candidates, key=lambda each: (each.is_long_suspended, each.unresponsive, each.seq != last_used), default=None
    )
