"""Which session an event goes to."""

from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import Tie
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store


def choose(store: Store, sessions: Sessions, bridge: str, chat: str) -> Session | None:
    """For what the chat would send now."""
    known = store.chats.get(bridge, chat)
    return _best(_candidates(sessions, bridge, known.tie if known else Tie()), known.last_session if known else None)


def choose_for(store: Store, sessions: Sessions, event: EventRow) -> Session | None:
    """The session may be one that cannot take the event just yet, which keeps a chat's order."""
    if event.addressed:
        return next(reversed(_candidates(sessions, event.bridge, Tie(name=event.addressed))), None)
    if (author := sessions.get(event.wanted)) and author.listens_to(event.bridge) and not author.unresponsive:
        return author
    candidates, known = _candidates(sessions, event.bridge, event.tie), store.chats.get(event.bridge, event.chat)
    checkouts = [each for each in candidates if event.repo in each.memory.repos and not each.unresponsive]
    return _best(checkouts or candidates, known.last_session if known else None)


def could_reach(store: Store, session: Session, event: EventRow) -> bool:
    """Whether a session may read and answer an event."""
    if not session.serves(event.bridge):
        return False
    known = store.chats.get(event.bridge, event.chat)
    ties = Tie(name=event.addressed), event.tie, known.tie if known else Tie()
    return session.seq in (event.holder, event.wanted) or session.fits(next(filter(any, ties), Tie()))


def _candidates(sessions: Sessions, bridge: str, tie: Tie) -> list[Session]:
    return [session for session in sessions if session.listens_to(bridge) and session.fits(tie)]


def _best(candidates: list[Session], last_used: int | None) -> Session | None:
    return min(candidates, key=lambda each: (each.stopped, each.unresponsive, each.seq != last_used), default=None)
