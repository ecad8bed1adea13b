"""Which session an event goes to, and why it has none."""

from channelkit.sessions.session import Session, Sessions
from channelkit.store.events import EventRow
from channelkit.store.store import Store


def _named_for(store: Store, event: EventRow) -> str:
    chat = store.chats.get(event.bridge, event.chat)
    return event.addressed or (chat.bound_session if chat else "")


def choose(
    store: Store, sessions: Sessions, bridge: str, chat: str, addressed: str = "", wanted: int | None = None
) -> Session | None:
    """The session may be one that cannot take the event just yet, which keeps a chat's order."""
    listeners = [session for session in sessions if session.listens_to(bridge)]
    responsive = [session for session in listeners if not session.unresponsive]
    known = store.chats.get(bridge, chat)
    if not addressed and (author := sessions.get(wanted)) in responsive:
        return author
    if name := addressed or (known and known.bound_session):
        named = [session for session in listeners if session.name == name]
        return named[-1] if named else None
    best = responsive or listeners
    last_used = sessions.get(known.last_session) if known else None
    return last_used if last_used in best else next(iter(best), None)


def choose_for(store: Store, sessions: Sessions, event: EventRow) -> Session | None:
    return choose(store, sessions, event.bridge, event.chat, event.addressed, event.wanted)


def could_reach(store: Store, session: Session, event: EventRow) -> bool:
    """Whether a session may read and answer an event."""
    if not session.serves(event.bridge):
        return False
    return session.seq in (event.holder, event.wanted) or _named_for(store, event) in ("", session.name)


def why_no_session(store: Store, sessions: Sessions, event: EventRow) -> str:
    if name := _named_for(store, event):
        return f"the session “{name}” is not listening"
    if any(session.serves(event.bridge) and not session.listens_to(event.bridge) for session in sessions):
        return "Claude Code is running, but was started without this channel"
    return "no Claude Code session is listening"
