"""Whose each chat is, and which session it talks to."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from channelkit.api.messages import Room
from channelkit.store.table import Table


class Tie(NamedTuple):
    """To the sessions in a folder, or the one there with this `--name`. With no folder, to the one so named."""

    folder: str = ""
    name: str = ""

    @property
    def label(self) -> str:
        return self.name or os.path.basename(self.folder) or self.folder


@dataclass(frozen=True, slots=True)
class ChatRow:
    sender: str
    room: str
    parent: str
    last_session: int | None
    bound_session: str
    bound_folder: str = ""

    @property
    def tie(self) -> Tie:
        return Tie(self.bound_folder, self.bound_session)

    @property
    def owner(self) -> str | Room:
        return Room(self.room, self.parent) if self.room else self.sender


class Chats(Table[ChatRow]):
    name, row = "chats", ChatRow

    def get(self, bridge: str, chat: str) -> ChatRow | None:
        return self._first("bridge = ? AND chat = ?", bridge, chat) if chat else None

    def note_owner(self, bridge: str, chat: str, sender: str, room: Room | None) -> None:
        """So that the outbound gate need not ask the platform."""
        self._write(
            """INSERT INTO chats (bridge, chat, sender, room, parent) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET sender = excluded.sender, room = excluded.room, parent = excluded.parent""",
            *(bridge, chat, sender, room.id if room else "", room.parent if room else ""),
        )

    def note_session(self, bridge: str, chat: str, session: int) -> None:
        self._write("UPDATE chats SET last_session = ? WHERE bridge = ? AND chat = ?", session, bridge, chat)

    def tie(self, bridge: str, chat: str, tie: Tie) -> None:
        query = "UPDATE chats SET bound_folder = ?, bound_session = ? WHERE bridge = ? AND chat = ?"
        self._write(query, *tie, bridge, chat)

    def move_room(self, bridge: str, old: str, new: str) -> None:
        """Claude still holds the old chat's ID, and `/use` must carry over."""
        self._write("UPDATE chats SET room = ? WHERE bridge = ? AND room = ?", new, bridge, old)
        self._write(
            """INSERT OR IGNORE INTO chats SELECT bridge, ?, sender, room, parent, last_session, bound_session,
               bound_folder FROM chats WHERE bridge = ? AND chat = ?""",
            *(new, bridge, old),
        )
