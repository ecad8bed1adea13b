"""Finds where a reply, tap, edit or reaction must go, which is the same place as the message that it refers to.

Each message in the outbox records the session that wrote it, and each event records the session that got it. The
functions here look that up, and return it as a `Destination` to store with the new event. An approver's
message can also name the conversation that it is for.
"""

from channelkit.api.errors import Rejected
from channelkit.api.messages import Conversation, Message
from channelkit.delivery.choosing import (
    choose,
    choose_for,
    goes_to_its_task,
    name_chosen,
    project_of,
    purpose_of_chat,
    selector_of_chat,
    task_of_chat,
)
from channelkit.sessions import conversations
from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import SessionSelector
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.store.tasks import TaskRow

MOST_TASKS_OFFERED = 50
LOOKED_BACK = 200
"""How many of our latest messages in a chat are compared with a quote, on a platform that gives them no IDs."""


def of_message(store: Store, sessions: Sessions, bridge: str, message: Message) -> Destination | None:
    """Returns where an incoming message must go, or None if it follows its chat.

    Raises `Rejected` if it names a conversation that it cannot go to.
    """
    return _of_earlier_message(store, sessions, bridge, message) or _of_conversation(store, sessions, bridge, message)


def _of_conversation(store: Store, sessions: Sessions, bridge: str, message: Message) -> Destination | None:
    """Returns the destination for `Message.to`. A new task has none until the message is stored."""
    if not message.to or message.to.startswith(conversations.NEW_TASK_PREFIX):
        return None
    task = store.tasks.find(message.to)
    if task and not is_open_to(task, f"{bridge}:{message.chat}"):
        raise Rejected(f"the task {task.task_id} belongs to another chat")
    if task:
        return of_task(store, task)
    for session in _open_terminals(sessions, bridge):
        if conversations.of_terminal(session.saved.cwd, session.name).id == message.to:
            return of_session(store, session)._replace(selector=SessionSelector(session.saved.cwd, session.name))
    raise Rejected("that session has closed, or that task is no longer kept")


def _open_terminals(sessions: Sessions, bridge: str) -> list[Session]:
    """Returns the terminal sessions that a message over this bridge may name."""
    return [each for each in sessions if each.present and each.serves(bridge) and not each.saved.task]


def is_open_to(task: TaskRow, chat_id: str) -> bool:
    """Returns whether an approver's chat may write to a task. Another chat's task could repeat the words there."""
    is_a_chats = task.purpose.startswith(purpose_of_chat(""))
    return not is_a_chats or f"{task.purpose} ".startswith(f"{purpose_of_chat(chat_id)} ")


def open_to(store: Store, sessions: Sessions, bridge: str, chat: str) -> list[Conversation]:
    """Returns the conversations that an approver's chat can choose: open terminals, and then the latest tasks."""
    tasks = (each for each in store.tasks.newest(MOST_TASKS_OFFERED) if is_open_to(each, f"{bridge}:{chat}"))
    return [
        *(conversations.of_terminal(each.saved.cwd, each.name) for each in _open_terminals(sessions, bridge)),
        *map(conversations.of_task, tasks),
    ]


def conversation_of(store: Store, sessions: Sessions, event: EventRow) -> Conversation | None:
    """Returns the conversation that an event went to or, if it still waits, the one that it will go to, if known."""
    if event.holder and event.state != "stored":
        return conversations.of_session(store, event.holder)
    session = choose_for(store, sessions, event) if event.state == "stored" else None
    if session:
        return conversations.of_session(store, session.seq)
    task = store.tasks.get(event.task)
    if task:
        return conversations.of_task(task)
    if event.pinned_at:
        return conversations.of_session(store, event.wanted)
    return _chosen_by(store, sessions, event.bridge, event.chat, event.selector)


def conversation_of_chat(store: Store, sessions: Sessions, bridge: str, chat: str) -> Conversation | None:
    """Returns the conversation that a plain message from this chat would go to, if that is known."""
    session = choose(store, sessions, bridge, chat)
    if session:
        return conversations.of_session(store, session.seq)
    task = task_of_chat(store, sessions, bridge, chat) if goes_to_its_task(store, sessions, bridge, chat) else None
    if task:
        return conversations.of_task(task)
    return _chosen_by(store, sessions, bridge, chat, selector_of_chat(store, sessions, bridge, chat))


def _chosen_by(
    store: Store, sessions: Sessions, bridge: str, chat: str, selector: SessionSelector
) -> Conversation | None:
    if not selector.folder:
        return None
    return conversations.of_terminal(selector.folder, name_chosen(store, sessions, bridge, chat, selector))


def _of_earlier_message(store: Store, sessions: Sessions, bridge: str, message: Message) -> Destination | None:
    """Returns where the message went that this one edits or replies to, or None if it refers to no known message."""
    edited = event_edited_by(store, bridge, message)
    if edited:
        return of_event(store, sessions, edited)
    if not message.reply_to:
        return None
    quoted_chat = message.reply_to_chat or message.chat
    quotes_the_first = quoted_chat == _chat_around(message) or is_in_thread_under(message, message.reply_to)
    if quotes_the_first and not message.reply_is_deliberate and _has_selector(store, bridge, message.chat):
        # Every message in a thread may refer to the thread's first message. That must not override a `/use` there.
        return None
    ours = store.outbox.sent_as(bridge, quoted_chat, message.reply_to)
    if ours:
        return of_our_message(store, sessions, ours)
    theirs = _event_of(store, bridge, quoted_chat, message.reply_to)
    if theirs:
        return of_event(store, sessions, theirs)
    ours = _known_by_its_words(store, bridge, quoted_chat, message)
    return of_our_message(store, sessions, ours) if ours else None


def is_in_thread_under(message: Message, first_id: str) -> bool:
    """Returns whether the message's chat is the thread under the message with that ID.

    Platforms name a thread after its first message. A chat that is no thread may share a message's ID by chance.
    """
    return bool(first_id and _chat_around(message)) and message.chat.rpartition("/")[2] == first_id


def _chat_around(message: Message) -> str:
    """Returns the chat that holds the message's thread or topic, or an empty string if it is in neither."""
    room = message.room
    if room and room.parent:
        return room.parent
    if room and room.id != message.chat:
        return room.id
    return message.chat.rpartition("/")[0]


def of_our_message(store: Store, sessions: Sessions, ours: OutboxRow) -> Destination | None:
    """Returns where a reply to one of our messages must go.

    That is the session that wrote it, or whose answer it shows if it is an incident's card. For any other notice about
    events, it is wherever those events went.
    """
    card = store.incident_cards.get(ours.incident) if ours.incident else None
    author = card.author_shown_in(ours.bridge, ours.address) if card else None
    if card and author:
        reply, *_ = card.answers[0]
        return _of_origin(store, author, time_of(reply))
    for event_id in store.outbox.events_named_by(ours):
        event = store.events.find(event_id)
        if event:
            return of_event(store, sessions, event)
    return _of_origin(store, ours.session, time_of(ours.seq))


def of_event(store: Store, sessions: Sessions, event: EventRow) -> Destination | None:
    """Returns where the event went or, if it still waits, where it will go."""
    if event.holder and event.state != "stored":
        return _of_origin(store, event.holder, event.pushed_at or event.seen_at or event.queued_at)
    task = store.tasks.get(event.task)
    if task:
        return of_task(store, task)
    if event.chat or event.addressed or event.pinned_at:
        return event.place
    # An alert is routed by its repository. A message that refers to the alert has no repository, so the choice is made
    # now.
    session = choose_for(store, sessions, event)
    if session:
        return of_session(store, session)
    project = project_of(store, sessions, event)
    return Destination(selector=SessionSelector(project.folder)) if project else None


def of_session(store: Store, session: Session) -> Destination:
    """Returns a destination that pins an event to this session."""
    task = store.tasks.get(session.saved.task)
    if task:
        return of_task(store, task)
    return Destination("", session.seq, SessionSelector(session.saved.cwd), store.clock.steady())


def of_task(store: Store, task: TaskRow) -> Destination:
    """Returns a destination that pins an event to this task."""
    return Destination(task.project, pinned_at=store.clock.steady(), task=task.seq)


def event_edited_by(store: Store, bridge: str, message: Message) -> EventRow | None:
    """Returns the stored event that this message is an edit of, if it has the same sender."""
    if not (message.edited and message.id and message.chat):
        return None
    event = _event_of(store, bridge, message.chat, message.id)
    return event if event and event.sender == message.sender else None


def message_key(chat: str, message_id: str) -> str:
    """Returns the key by which a repeat of a message is recognised, unless its bridge gives other keys."""
    return f"{chat}\x1f{message_id}"


def _event_of(store: Store, bridge: str, chat: str, message_id: str) -> EventRow | None:
    """Returns the event that a platform's message became.

    An event that was made from several messages has only the first one's ID. The others are found by their dedupe keys.
    """
    event = store.events.with_message_id(bridge, chat, message_id)
    return event or store.events.get(store.dedupe.seq_of(bridge, message_key(chat, message_id)))


def _known_by_its_words(store: Store, bridge: str, chat: str, reply: Message) -> OutboxRow | None:
    """Finds the message of ours that a reply quotes by its text, for a platform that gives our messages no ID.

    iMessage is such a platform. The quote only has to start with our text, since the bridge may have added a signature.
    """
    if not (reply.reply_to_author and reply.reply_to_author.own):
        return None
    quoted = "".join(reply.reply_to_text.split())
    best = None
    best_length = 0
    for row in store.outbox.sent_without_id(bridge, chat, LOOKED_BACK):
        words = "".join(row.message.text.split())
        if len(words) > best_length and quoted.startswith(words):
            best = row
            best_length = len(words)
    return best


def _of_origin(store: Store, session: int | None, at: float) -> Destination | None:
    """Returns a destination that pins an event to a session, whether or not that session is still open."""
    origin = store.sessions.origin(session)
    if origin and origin.worker:  # If its task has been deleted, the chat's own task in that project takes over.
        return Destination(origin.worker, pinned_at=at, task=origin.task)
    return Destination("", origin.session, SessionSelector(origin.folder), at) if origin else None


def _has_selector(store: Store, bridge: str, chat: str) -> bool:
    """Returns whether the chat has chosen a session, as with `/use`."""
    known = store.chats.get(bridge, chat)
    return known is not None and any(known.selector)
