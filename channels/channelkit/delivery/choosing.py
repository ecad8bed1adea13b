"""Decides which session an event goes to. For an event, the first of these rules that applies wins:

1. A reply to an earlier message is pinned to that message's session. Once that has ended, it goes to the next session
   that is opened in the same folder.
2. An event that names a session goes to the session with that name.
3. An event that has been reserved for a session goes to that one, if it can still take it.
4. A chat that has chosen a session with `/use` goes to the sessions that its selector describes.
5. An alert about a repository goes to a session in a checkout of that repository.
6. An event for a project that is listed for workers goes to a terminal session there, or else to its worker.

Among several candidates, one that responds is preferred, then the one that the chat last used, and then the oldest.
"""

from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import SessionSelector
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.store import Store
from channelkit.store.table import time_of


def choose(store: Store, sessions: Sessions, bridge: str, chat: str) -> Session | None:
    """Returns the session that would get a new, plain message from this chat."""
    known = store.chats.get(bridge, chat)
    selector = known.selector if known else SessionSelector()
    candidates = _candidates(sessions, bridge, selector) or _in_project(sessions, bridge, _project(sessions, selector))
    return _best(candidates, known.last_session if known else None)


def choose_for(store: Store, sessions: Sessions, event: EventRow) -> Session | None:
    """Returns the session that this event goes to, or None if it must wait for one.

    The session may be unable to take the event just yet. The event then waits for it, which keeps a chat's messages in
    order.
    """
    if event.pinned_at:
        session = _pinned(sessions, event.bridge, event.place)
        is_usable = session and session.listens_to(event.bridge) and not session.leaving
        return session if is_usable else None
    if event.addressed:
        named = _candidates(sessions, event.bridge, SessionSelector(name=event.addressed))
        if named:
            return named[-1]
        candidates = []
    else:
        wanted = sessions.get(event.wanted)
        if wanted and wanted.listens_to(event.bridge) and not (wanted.unresponsive or wanted.leaving):
            return wanted
        candidates = _candidates(sessions, event.bridge, event.selector)
    checkouts = [each for each in candidates if event.repo in each.saved.repos and not each.unresponsive]
    has_its_chosen_session = bool(candidates) and any(event.selector)
    project = None if checkouts or has_its_chosen_session else project_of(sessions, event)
    if project:
        candidates = _in_project(sessions, event.bridge, project)
        candidates = [each for each in candidates if not (each.saved.worker and was_dropped(store, event))]
    known = store.chats.get(event.bridge, event.chat)
    return _best(checkouts or candidates, known.last_session if known else None)


def session_at(store: Store, sessions: Sessions, bridge: str, chat: str, place: Destination) -> Session | None:
    """Returns the session that a command means, if the command replies to a message that went to `place`.

    Unlike an event's session, this one may be about to leave, and need not listen to this bridge.
    """
    if place.pinned_at:
        return _pinned(sessions, bridge, place)
    wanted = sessions.get(place.wanted)
    if wanted:
        return wanted
    known = store.chats.get(bridge, chat)
    selector = SessionSelector(name=place.addressed) if place.addressed else place.selector
    fitting = (
        [each for each in sessions if each.fits(selector)] if any(selector) else _candidates(sessions, bridge, selector)
    )
    return _best(fitting, known.last_session if known else None)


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
        if session and session is not except_for and not event.pinned_at:
            store.events.keep_for([event.seq], session.seq)
        waiting.append((event, session))
    return waiting


def project_of(sessions: Sessions, event: EventRow) -> Project | None:
    """Returns the project, among those listed for workers, that the event names, is for, or is about."""
    if event.pinned_at and not event.addressed:
        return None  # It replies to a terminal session's conversation, which a worker knows nothing about.
    if event.addressed or any(event.selector):
        return _project(sessions, SessionSelector(name=event.addressed) if event.addressed else event.selector)
    return next((each for each in sessions.projects.values() if event.repo in each.repos), None)


def project_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> Project | None:
    """Returns the project listed for workers that the chat has chosen, if it has chosen one."""
    known = store.chats.get(bridge, chat)
    return _project(sessions, known.selector) if known else None


def awaited_worker(store: Store, sessions: Sessions, event: EventRow) -> Project | None:
    """Returns the project for which a worker must be started so that this event can be delivered, if there is one."""
    project = project_of(sessions, event)
    if not project or sessions.terminals_in(project) or was_dropped(store, event):
        return None
    return None if choose_for(store, sessions, event) else project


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
        return session.seq in (event.holder, event.wanted) or event.addressed == session.saved.worker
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
    # For a worker's message, `addressed` is the project. Any worker of that project has the same conversation.
    if place.addressed:
        workers = [each for each in sessions if each.saved.worker == place.addressed]
        return min(workers, key=lambda each: (each.leaving, each is not author), default=None)
    return author or _best(
        [each for each in _candidates(sessions, bridge, SessionSelector()) if _succeeds(each, place)], None
    )


def _succeeds(session: Session, place: Destination) -> bool:
    """Returns whether the session may take over a reply that was meant for one that has ended.

    It must be in the same folder, and must have been opened later. A session that was already open there has a
    conversation of its own, and would misread the reply.
    """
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


def _in_project(sessions: Sessions, bridge: str, project: Project | None) -> list[Session]:
    """Returns the project's terminal sessions or, if there are none, its worker, if they listen to the bridge."""
    if not project:
        return []
    there = sessions.terminals_in(project) or [e for e in sessions if e.saved.worker == project.name and not e.leaving]
    return [each for each in there if each.listens_to(bridge)]


def _best(candidates: list[Session], last_used: int | None) -> Session | None:
    return min(
        candidates, key=lambda each: (each.is_long_suspended, each.unresponsive, each.seq != last_used), default=None
    )
