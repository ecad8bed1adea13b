"""Which session an event goes to, and why it has none."""

from channelkit.sessions.session import Session, Sessions
from channelkit.store.database import Reader, Row


def _chat(reader: Reader, bridge: str, chat: str) -> Row | None:
    return reader.row("SELECT * FROM chats WHERE bridge = ? AND chat = ?", bridge, chat) if chat else None


def _named_for(reader: Reader, event: Row) -> str:
    chat = _chat(reader, event["bridge"], event["chat"])
    return str(event["addressed"] or (chat["bound_session"] if chat else ""))


def choose(
    reader: Reader, sessions: Sessions, bridge: str, chat: str, addressed: str = "", wanted: int | None = None
) -> Session | None:
    """The session may be one that cannot take the event just yet, which keeps a chat's order."""
    listeners = [session for session in sessions if session.listens_to(bridge)]
    responsive = [session for session in listeners if not session.unresponsive]
    known = _chat(reader, bridge, chat)
    if not addressed and (author := sessions.get(wanted)) in responsive:
        return author
    if name := addressed or (known and known["bound_session"]):
        named = [session for session in listeners if session.name == name]
        return named[-1] if named else None
    best = responsive or listeners
    last_used = sessions.get(known["last_session"]) if known else None
    return last_used if last_used in best else next(iter(best), None)


def choose_for(reader: Reader, sessions: Sessions, event: Row) -> Session | None:
    return choose(reader, sessions, event["bridge"], event["chat"], event["addressed"], event["wanted"])


def could_reach(reader: Reader, session: Session, event: Row) -> bool:
    """Whether a session may read and answer an event."""
    if not session.serves(event["bridge"]):
        return False
    return session.seq in (event["holder"], event["wanted"]) or _named_for(reader, event) in ("", session.name)


def why_no_session(reader: Reader, sessions: Sessions, event: Row) -> str:
    if name := _named_for(reader, event):
        return f"the session “{name}” is not listening"
    if any(session.serves(event["bridge"]) and not session.listens_to(event["bridge"]) for session in sessions):
        return "Claude Code is running, but was started without this channel"
    return "no Claude Code session is listening"
