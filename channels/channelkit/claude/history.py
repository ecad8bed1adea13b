"""The `fetch_messages` tool, which shows Claude a chat's earlier messages.

They come from the platform if the bridge can read its history, and otherwise from the hub's own database. They pass the
same gate as live messages. Cards, and anything else meant only for an approver, are hidden.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from channelkit.access import gate
from channelkit.api.bridge import HasHistory
from channelkit.api.errors import Rejected
from channelkit.api.messages import HIDDEN_PROMPT, Message, Room
from channelkit.approvals.cards import FILE_SUFFIX, PATCH_SUFFIX
from channelkit.claude.addresses import ChatTarget
from channelkit.claude.replies import PRIVATE_ANSWER_FILE
from channelkit.clock import iso
from channelkit.delivery.choosing import could_reach, purpose_of_chat
from channelkit.inbound import diff_command
from channelkit.inbound.attachments import AttachmentStore
from channelkit.outbound.literal import one_line
from channelkit.sessions.session import Session
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

MOST_MESSAGES = 100
LONGEST_MESSAGE = 4000
_ANOTHER_TASKS = "(a message of another task)"
# Claude is not shown files with these names, since the hub sent them for an approver's eyes only.
_PRIVATE_FILES = FILE_SUFFIX, PATCH_SUFFIX, diff_command.FILE_NAME, PRIVATE_ANSWER_FILE


class _HistoryLine(NamedTuple):
    """One message, as a line of the tool's result."""

    at: float
    who: str | None
    """The sender's name, or None for the bot's own message."""
    text: str
    message_id: str
    files: int

    def __str__(self) -> str:
        name = one_line(self.who or "", 60)
        if self.who is None:
            name = "me"
        elif name.lower() == "me":  # A sender must not pass for the bot.
            name = f"“{name}”"
        text = " ⏎ ".join(self.text[:LONGEST_MESSAGE].splitlines())
        if len(self.text) > LONGEST_MESSAGE:
            text += " […]"
        files = f" +{self.files}att" if self.files else ""
        return f"[{iso(self.at)}] {name}: {text}  (id: {self.message_id}{files})"


@dataclass(frozen=True, slots=True)
class History:
    """Reads a chat's history for one session."""

    _store: Store
    _attachments: AttachmentStore

    async def fetch(self, session: Session, chat: ChatTarget, limit: int) -> str:
        self.check_own(session, chat)
        whose = await gate.check_chat(self._store, chat.handle, chat.address)
        room = whose if isinstance(whose, Room) else None
        limit = min(limit, MOST_MESSAGES)
        hidden = 0
        if chat.handle.has(HasHistory):
            messages = await cast(HasHistory, chat.handle.running).history(chat.address, limit)
            admitted = [m for m in messages if not m.sender or gate.admits(chat.handle, m.sender, room, bot=m.bot)]
            lines = await self._store.commit(
                lambda: [self._from_platform(session, chat, message) for message in admitted]
            )
            hidden = len(messages) - len(admitted)
        else:
            lines = sorted(self._from_store(session, chat, room, limit), key=lambda line: line.at)[-limit:]
        note = [f"({hidden} from senders who are not allowlisted are left out)"] if hidden else []
        return "\n".join([*map(str, lines), *note]) or "(no messages)"

    def check_own(self, session: Session, chat: ChatTarget) -> None:
        """Raises `Rejected` if the session is a task's worker, and the chat is not that task's own."""
        task = self._store.tasks.get(session.saved.task)
        if session.saved.worker and not (task and task.purpose == purpose_of_chat(str(chat))):
            raise Rejected("chat_id: a task can read only the chat that it is for")

    def _is_another_tasks(self, reader: Session, task: int) -> bool:
        """Returns whether a message belongs to a task that the reader may not hear from, such as an incident's."""
        own, other = map(self._store.tasks.get, (reader.saved.task, task))
        return own is not None and other is not None and (own.project, own.purpose) != (other.project, other.purpose)

    def _in_place_of(self, row: OutboxRow, reader: Session) -> str:
        """Returns what to show in place of one of our messages that this session may not read, or an empty string."""
        if row.kind == "prompt":
            return HIDDEN_PROMPT
        card = self._store.incident_cards.get(row.incident) if row.incident else None
        author = self._store.sessions.origin(card.session if card else row.session)
        if author and self._is_another_tasks(reader, author.task):
            return _ANOTHER_TASKS
        is_private = row.audience == "approvers_chat" or (row.audience, row.kind) == ("approver", "reply")
        return "(for an approver only)" if is_private and row.session != reader.seq else ""

    def _from_platform(self, session: Session, chat: ChatTarget, message: Message) -> _HistoryLine:
        """Converts one of the platform's messages, and records its files so that Claude can download them."""
        store = self._store
        bridge = chat.handle.name
        own = None if message.sender else store.outbox.sent_as(bridge, message.chat or chat.address, message.id)
        message = replace(message, text=(own and self._in_place_of(own, session)) or message.text)
        event = store.events.with_message_id(bridge, chat.address, message.id) if message.sender else None
        if message.text == _ANOTHER_TASKS or (event and self._is_another_tasks(session, event.task)):
            message = replace(message, text=_ANOTHER_TASKS, attachments=())
        # Private files are recognised by name, since not every platform says which message an upload has become.
        message = replace(
            message, attachments=tuple(f for f in message.attachments if not f.name.endswith(_PRIVATE_FILES))
        )
        if message.attachments and not store.attachments.of_message(bridge, message.chat, message.id):
            self._attachments.add(chat.handle, message, store.next_seq(), fetch=False)
        who = (message.sender_name or message.sender) if message.sender else None
        return _HistoryLine(message.sent_at or 0, who, message.text, message.id, len(message.attachments))

    def _from_store(self, session: Session, chat: ChatTarget, room: Room | None, limit: int) -> Iterator[_HistoryLine]:
        store = self._store
        for event in store.events.latest_in_chat(chat.handle.name, chat.address, limit):
            is_kept_back = event.outcome == "dropped" or event.awaits_apps
            if not is_kept_back and gate.admits(chat.handle, event.sender, room) and could_reach(store, session, event):
                files = len(store.attachments.of_event(event.seq))
                yield _HistoryLine(
                    store.clock.wall(time_of(event.seq)), event.user, event.head, event.message_id, files
                )
        for row in store.outbox.latest_replies(chat.handle.name, chat.address, limit):
            text = self._in_place_of(row, session) or row.message.text
            yield _HistoryLine(
                store.clock.wall(time_of(row.seq)), None, text, row.message_id or "", bool(row.message.file)
            )
