"""A reply, tap, edit or reaction goes to the same place as the message that it refers to. This finds that place."""

from channelkit.api.messages import Message
from channelkit.delivery.choosing import choose_for, project_of
from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import Tie
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

LOOKED_BACK = 200


def of_message(store: Store, sessions: Sessions, bridge: str, message: Message) -> Destination | None:
    """None if the message refers to nothing that we know of, and so goes wherever its chat goes."""
    edited = event_edited_by(store, bridge, message)
    if edited:
        return of_event(store, sessions, edited)
    quoted_chat = message.reply_to_chat or message.chat
    if not message.reply_to or (quoted_chat != message.chat and _is_tied(store, bridge, message.chat)):
        return None  # Each message in a thread may refer to its first, which must not outweigh a `/use` there.
    ours = store.outbox.sent_as(bridge, quoted_chat, message.reply_to)
    if ours:
        return of_our_message(store, sessions, ours)
    theirs = _event_of(store, bridge, quoted_chat, message.reply_to)
    if theirs:
        return of_event(store, sessions, theirs)
    ours = _known_by_its_words(store, bridge, quoted_chat, message)
    return of_our_message(store, sessions, ours) if ours else None


def of_our_message(store: Store, sessions: Sessions, ours: OutboxRow) -> Destination | None:
    """The session that wrote it. For a notice, the place of the events that it is about."""
    for event_id in ours.event_ids_named:
        event = store.events.find(event_id)
        if event:
            return of_event(store, sessions, event)
    return _of_origin(store, ours.session, time_of(ours.seq))


def of_event(store: Store, sessions: Sessions, event: EventRow) -> Destination | None:
    """Where the event went or, if it still waits, where it will go."""
    if event.holder and event.state != "stored":
        return _of_origin(store, event.holder, event.pushed_at or event.seen_at or event.queued_at)
    if event.chat or event.addressed or event.pinned_at:
        return event.place
    # An alert is routed by its repository, which a message that refers to it does not have.
    session = choose_for(store, sessions, event)
    if session:
        return of_session(store, session)
    project = project_of(sessions, event)
    return Destination(tie=Tie(project.folder)) if project else None


def of_session(store: Store, session: Session) -> Destination:
    return Destination(session.memory.worker, session.seq, Tie(session.memory.cwd), store.clock.steady())


def event_edited_by(store: Store, bridge: str, message: Message) -> EventRow | None:
    if not (message.edited and message.id and message.chat):
        return None
    event = _event_of(store, bridge, message.chat, message.id)
    return event if event and event.sender == message.sender else None


def message_key(chat: str, message_id: str) -> str:
    """The key by which a repeat of a message is known, unless its bridge gives other keys."""
    return f"{chat}\x1f{message_id}"


def _event_of(store: Store, bridge: str, chat: str, message_id: str) -> EventRow | None:
    """An event that was made of several messages has only the first one's ID. The others are known by their keys."""
    event = store.events.with_message_id(bridge, chat, message_id)
    return event or store.events.get(store.dedupe.seq_of(bridge, message_key(chat, message_id)))


def _known_by_its_words(store: Store, bridge: str, chat: str, reply: Message) -> OutboxRow | None:
    """For a platform that gives what we send no ID, such as iMessage. The bridge may have added a signature."""
    if not (reply.reply_to_author and reply.reply_to_author.own):
        return None
    quoted, best, best_length = "".join(reply.reply_to_text.split()), None, 0
    for row in store.outbox.sent_without_id(bridge, chat, LOOKED_BACK):
        words = "".join(row.message.text.split())
        if len(words) > best_length and quoted.startswith(words):
            best, best_length = row, len(words)
    return best


def _of_origin(store: Store, session: int | None, at: float) -> Destination | None:
    origin = store.sessions.origin(session)
    return Destination(origin.worker, origin.session, Tie(origin.folder), at) if origin else None


def _is_tied(store: Store, bridge: str, chat: str) -> bool:
    known = store.chats.get(bridge, chat)
    return known is not None and any(known.tie)
