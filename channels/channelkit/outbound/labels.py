"""Puts a session's name in front of its message, wherever a chat could take that message for another project's."""

from channelkit.sessions.session import Sessions
from channelkit.store.store import Store

REMEMBERED_S = 86400


def label(store: Store, sessions: Sessions, session: int | None, bridge: str, chat: str) -> str:
    """Returns `[name] ` if other sessions are open, or the chat has heard from another project in the last day.

    Otherwise it returns an empty string.
    """
    origin = store.sessions.origin(session)
    if not origin:
        return ""
    is_one_of_several = any(each.connections and each.seq != session for each in sessions)
    if is_one_of_several or _has_heard_from_elsewhere(store, origin.folder, bridge, chat):
        return f"[{origin.name}] "
    return ""


def _has_heard_from_elsewhere(store: Store, folder: str, bridge: str, chat: str) -> bool:
    writers = store.outbox.writers_in(bridge, chat, since=store.clock.steady() - REMEMBERED_S)
    return any(origin and origin.folder != folder for origin in map(store.sessions.origin, writers))
