"""The `chats` table, which records whom each chat belongs to, and which session it talks to."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from channelkit.api.messages import Room
from channelkit.store.table import DatabaseTable, storable

MOST_PRIVATE_CHATS = 20


class SessionSelector(NamedTuple):
    """Describes the sessions that a chat or an event is for, as `/use` chooses them.

    With a `folder`, it means the sessions there or, with a `name` too, the one there that has this `--name`. With only
    a `name`, it means the session that is so named. With neither, it means any session.
    """

    folder: str = ""
    name: str = ""

    @property
    def label(self) -> str:
        """A short name to show to people."""
        return self.name or os.path.basename(self.folder) or self.folder


@dataclass(frozen=True, slots=True)
class ChatRow:
    """A chat from which a message has come."""

    sender: str
    """Who last wrote in it."""
    room: str
    """Its key under `groups` in access.json. This is empty for a private chat."""
    parent: str
    """For a thread, the key of the room that it is in."""
    last_session: int | None
    """The `seq` of the session that the chat last talked to."""
    bound_session: str
    """The name in the chat's `SessionSelector`."""
    bound_folder: str = ""
    """The folder in the chat's `SessionSelector`."""
    prefers_task: bool = False
    """True after `/new`. If its project's tasks work in copies, the chat's messages then pass by an open terminal."""

    @property
    def selector(self) -> SessionSelector:
        return SessionSelector(self.bound_folder, self.bound_session)

    @property
    def owner(self) -> str | Room:
        """The room or, for a private chat, the sender."""
        return Room(self.room, self.parent) if self.room else self.sender


class ChatTable(DatabaseTable[ChatRow]):
    """The queries on chats."""

    name = "chats"
    row = ChatRow

    def get(self, bridge: str, chat: str) -> ChatRow | None:
        return self._first("bridge = ? AND chat = ?", bridge, chat) if chat else None

    def note_owner(self, bridge: str, chat: str, sender: str, room: Room | None, name: str = "") -> None:
        """Records whom a chat belongs to, so that the gate need not ask the platform before Claude writes there."""
        self._write(
            """INSERT INTO chats (bridge, chat, sender, room, parent, heard_at) VALUES (?, ?, ?, ?, ?, ?)
               ON CONFLICT DO UPDATE SET sender = excluded.sender, room = excluded.room, parent = excluded.parent,
               heard_at = excluded.heard_at, is_shared = is_shared OR sender != excluded.sender OR room != ''""",
            *(bridge, chat, sender, room.id if room else "", room.parent if room else "", self._commits.clock.steady()),
        )
        if name:
            self._write("REPLACE INTO names VALUES (?, ?, ?)", bridge, sender, storable(name[:200]))

    def note_stranger(self, bridge: str, chat: str, sender: str) -> None:
        """Records that someone whom the gate has refused can write in a chat that is known as another's."""
        query = "UPDATE chats SET is_shared = 1 WHERE bridge = ? AND chat = ? AND sender != ? AND NOT is_shared"
        self._write(query, bridge, chat, sender)

    def note_first_chat(self, bridge: str, chat: str, sender: str) -> None:
        """Records the private chat from which a sender paired, unless anything is known of it already."""
        query = "INSERT OR IGNORE INTO chats (bridge, chat, sender, room, parent) VALUES (?, ?, ?, '', '')"
        self._write(query, bridge, storable(chat), sender)

    def private_chats(self, bridge: str, sender: str) -> list[str]:
        """Returns the sender's private chats, starting with the one that they last wrote in (`heard_at`).

        A chat is left out for good (`is_shared`) once it has been a room, or someone else has written in it too.
        """
        query = "SELECT chat FROM chats WHERE room = '' AND bridge = ? AND sender = ? AND NOT is_shared"
        return self._column(f"{query} ORDER BY heard_at DESC LIMIT {MOST_PRIVATE_CHATS}", bridge, sender)

    def name_of(self, bridge: str, sender: str) -> str:
        """Returns the name under which a person last wrote, or an empty string if none is known."""
        return str(self._value("SELECT name FROM names WHERE bridge = ? AND sender = ?", bridge, sender) or "")

    def note_session(self, bridge: str, chat: str, session: int) -> None:
        self._write("UPDATE chats SET last_session = ? WHERE bridge = ? AND chat = ?", session, bridge, chat)

    def set_selector(self, bridge: str, chat: str, selector: SessionSelector, *, prefers_task: bool = False) -> None:
        """Sets which sessions the chat's messages are for. An empty selector means any."""
        query = "UPDATE chats SET bound_folder = ?, bound_session = ?, prefers_task = ? WHERE bridge = ? AND chat = ?"
        self._write(query, *selector, prefers_task, bridge, chat)

    def move_room(self, bridge: str, old: str, new: str) -> None:
        """Carries a room over to its new ID, with its choice of session. The old row stays, since Claude still has that
        ID.
        """
        self._write("UPDATE chats SET room = ? WHERE bridge = ? AND room = ?", new, bridge, old)
        self._write(
            """INSERT OR IGNORE INTO chats SELECT bridge, ?, sender, room, parent, last_session, bound_session,
               bound_folder, prefers_task, heard_at, is_shared FROM chats WHERE bridge = ? AND chat = ?""",
            *(new, bridge, old),
        )
