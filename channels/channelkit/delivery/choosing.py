"""Which session an event goes to."""

from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import Tie
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.store import Store
from channelkit.store.table import time_of


def choose(store: Store, sessions: Sessions, bridge: str, chat: str) -> Session | None:
    """For what the chat would send now."""
    tie = known.tie if (known := store.chats.get(bridge, chat)) else Tie()
    candidates = _candidates(sessions, bridge, tie) or _in_project(sessions, bridge, _project(sessions, tie))
    return _best(candidates, known.last_session if known else None)


def choose_for(store: Store, sessions: Sessions, event: EventRow) -> Session | None:
    """The session may be one that cannot take the event just yet, which keeps a chat's order."""
    if event.pinned_at:
        session = _pinned(sessions, event.bridge, event.place)
        is_usable = session and session.listens_to(event.bridge) and not session.leaving
        return session if is_usable else None
    if event.addressed and (named := _candidates(sessions, event.bridge, Tie(name=event.addressed))):
        return named[-1]
    author = None if event.addressed else sessions.get(event.wanted)
    if author and author.listens_to(event.bridge) and not (author.unresponsive or author.leaving):
        return author
    candidates = [] if event.addressed else _candidates(sessions, event.bridge, event.tie)
    checkouts = [each for each in candidates if event.repo in each.memory.repos and not each.unresponsive]
    if not checkouts and not (candidates and any(event.tie)) and (project := project_of(sessions, event)):
        candidates = _in_project(sessions, event.bridge, project)
        candidates = [each for each in candidates if not (each.memory.worker and was_dropped(store, event))]
    known = store.chats.get(event.bridge, event.chat)
    return _best(checkouts or candidates, known.last_session if known else None)


def session_at(store: Store, sessions: Sessions, bridge: str, chat: str, place: Destination) -> Session | None:
    """For a command that refers to a message. The session may be leaving, and may not listen to this bridge."""
    if place.pinned_at:
        return _pinned(sessions, bridge, place)
    wanted = sessions.get(place.wanted)
    if wanted:
        return wanted
    known = store.chats.get(bridge, chat)
    tie = Tie(name=place.addressed) if place.addressed else place.tie
    fitting = [each for each in sessions if each.fits(tie)] if any(tie) else _candidates(sessions, bridge, tie)
    return _best(fitting, known.last_session if known else None)


def move_chat(store: Store, sessions: Sessions, bridge: str, chat: str, session: Session) -> None:
    """Within a change: have the chat's next messages go to this session. Those that already wait do not follow."""
    known = store.chats.get(bridge, chat)
    if session.memory.worker or not known or known.last_session == session.seq:
        return
    for event in store.events.waiting_in_chat(bridge, chat):
        its_session = choose_for(store, sessions, event)
        if its_session and its_session is not session and not event.pinned_at:
            store.events.keep_for([event.seq], its_session.seq)
    store.chats.note_session(bridge, chat, session.seq)


def project_of(sessions: Sessions, event: EventRow) -> Project | None:
    """The listed one that it names, is tied to, or is about."""
    if event.pinned_at and not event.addressed:
        return None  # It answers a terminal's conversation, of which a worker knows nothing.
    if event.addressed or any(event.tie):
        return _project(sessions, Tie(name=event.addressed) if event.addressed else event.tie)
    return next((each for each in sessions.projects.values() if event.repo in each.repos), None)


def project_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> Project | None:
    return _project(sessions, known.tie) if (known := store.chats.get(bridge, chat)) else None


def awaited_worker(store: Store, sessions: Sessions, event: EventRow) -> Project | None:
    if not (project := project_of(sessions, event)) or sessions.terminals_in(project) or was_dropped(store, event):
        return None
    return None if choose_for(store, sessions, event) else project


def was_dropped(store: Store, event: EventRow) -> bool:
    """By a client that may be keeping to a channel policy, which a worker must be no way round."""
    return bool(event.holder) and store.pushes.went_to_a_channel_never_on(event.seq)


def could_reach(store: Store, session: Session, event: EventRow) -> bool:
    """Whether a session may read and answer an event."""
    if not session.serves(event.bridge):
        return False
    if session.memory.worker:
        return session.seq in (event.holder, event.wanted) or event.addressed == session.memory.worker
    if event.pinned_at:
        return session.seq in (event.holder, event.wanted) or _succeeds(session, event.place)
    known = store.chats.get(event.bridge, event.chat)
    ties = Tie(name=event.addressed), event.tie, known.tie if known else Tie()
    return session.seq in (event.holder, event.wanted) or session.fits(next(filter(any, ties), Tie()))


def _pinned(sessions: Sessions, bridge: str, place: Destination) -> Session | None:
    """The session that was referred to, however it is doing. Once that has ended, the one that takes its place."""
    author = sessions.get(place.wanted)
    if place.addressed:
        workers = [each for each in sessions if each.memory.worker == place.addressed]
        return min(workers, key=lambda each: (each.leaving, each is not author), default=None)
    return author or _best([each for each in _candidates(sessions, bridge, Tie()) if _succeeds(each, place)], None)


def _succeeds(session: Session, place: Destination) -> bool:
    """One that was already open in the same folder has a conversation of its own, and would misread the event."""
    is_later = time_of(session.seq) > place.pinned_at and place.wanted not in session.memory.opened_beside
    return is_later and session.memory.cwd == place.tie.folder and not place.addressed


def _candidates(sessions: Sessions, bridge: str, tie: Tie) -> list[Session]:
    return [each for each in sessions if each.listens_to(bridge) and each.fits(tie) and not each.memory.worker]


def _project(sessions: Sessions, tie: Tie) -> Project | None:
    projects = sessions.projects.values() if any(tie) else ()
    return next((each for each in projects if tie.folder in ("", each.folder) and tie.name in ("", each.name)), None)


def _in_project(sessions: Sessions, bridge: str, project: Project | None) -> list[Session]:
    if not project:
        return []
    there = sessions.terminals_in(project) or [e for e in sessions if e.memory.worker == project.name and not e.leaving]
    return [each for each in there if each.listens_to(bridge)]


def _best(candidates: list[Session], last_used: int | None) -> Session | None:
    return min(candidates, key=lambda each: (each.stopped, each.unresponsive, each.seq != last_used), default=None)
