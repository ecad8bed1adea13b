"""Stores a message that has passed the gate as an event. It works within a change."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Publishes, Reacts, Sends
from channelkit.api.errors import ChannelError, Unavailable
from channelkit.api.messages import Message, Receipt
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.delivery import destinations
from channelkit.delivery.choosing import move_chat
from channelkit.delivery.overview import Rank, rank_of
from channelkit.inbound.attachments import AttachmentStore
from channelkit.notices.events import EventNotices
from channelkit.sessions.projects import repo_key
from channelkit.sessions.session import Session, Sessions
from channelkit.store import ids
from channelkit.store.chats import Tie
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.events import PUSHED_CHARACTERS
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store
from channelkit.store.table import storable
from channelkit.tasks import Tasks

PARTS_QUIET_S = 2
PARTS_LOOKED_BACK = 20
MOST_REPOS = 500
"""Each has a lane, and the router looks at every lane. Past this, only those of sessions and projects get one."""
REPOS_COUNTED_AGAIN_S = 60
FILES_WAIT_S = 15
REACTION_TIMEOUT_S = 30
LONGEST_META_VALUE = 2000
LONGEST_TITLE = 160
MOST_META_KEYS = 64
ROW_BYTES = 500
# A later time was given in milliseconds.
LATEST_TIME = 1e11
CORE_KEYS = {
    *("source", "event_id", "bridge", "chat_id", "user", "user_id", "ts", "message_id", "reply_to_message_id"),
    *("reply_to_text", "edited", "forwarded", "redelivered", "instruction", "digest", "truncated", "bot"),
}
CORE_PREFIXES = ("image_path", "file_path", "attachment")

_QUOTE_KEYS = ("reply_to_message_id", "reply_to_text", "reply_to_user", "reply_to_withheld", "reply_to_event_id")
_META_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


@dataclass(slots=True)
class Admission:
    _store: Store
    _config_file: ConfigFile
    _bridges: Bridges
    _sessions: Sessions
    _attachments: AttachmentStore
    _tasks: Tasks
    _notices: EventNotices
    _repos: set[str] = field(default_factory=set)
    _repos_counted_at: float = 0

    def admit(
        self, handle: BridgeHandle, message: Message, to: Destination | None = None, *, at_once: bool = False
    ) -> Receipt:
        """With no destination, it goes wherever its chat goes. With `at_once`, it waits for no turn to end."""
        hub, size = self._config_file.hub, ROW_BYTES + len(message.text) + len(message.original or "")
        if self._store.events.are_waiting(hub.max_waiting):
            raise Unavailable(f"{hub.max_waiting:,} events are already waiting for a session (hub.max_waiting)")
        if full := self._store.retention.why_full(hub.max_disk_mib, size + sum(f.size for f in message.attachments)):
            raise Unavailable(full)
        return self.store(handle, message, to, at_once=at_once)

    def store(self, handle: BridgeHandle, message: Message, to: Destination | None, *, at_once: bool) -> Receipt:
        """`admit`, whatever the limits: for a denial's reason, which must not take its verdict down with it."""
        now, personal = self._store.clock.steady(), bool(message.chat) and message.expects_answer and not message.bot
        edited = destinations.event_edited_by(self._store, handle.name, message)
        # One of several parts has no text of its own to replace.
        if edited and edited.state == "stored" and not (edited.holder or edited.part_of):
            return self._replace(handle, edited, message)
        earlier = self.event_continued_by(handle, message)
        seq = earlier.seq if earlier else self._store.next_seq()
        files_until = (
            now + FILES_WAIT_S if message.attachments and self._attachments.add(handle, message, seq, fetch=True) else 0
        )
        if earlier:
            text, has_files = storable(message.text), bool(message.attachments)
            self._store.events.extend(earlier, text, now + PARTS_QUIET_S, files_until, has_files)
        else:
            event = self._row(seq, handle, message, to, personal and handle.has(Sends), files_until, at_once)
            if message.resolves and not self._store.events.give_up(
                self._store.events.waiting_with_cause(event), "superseded"
            ):
                return Receipt("handled")
            tail, original = storable(message.text[PUSHED_CHARACTERS:]), storable(message.original or "")
            referred_to = self._sessions.get(event.wanted)
            if referred_to and event.moves_chat:
                move_chat(self._store, self._sessions, handle.name, event.chat, referred_to)
            self._store.events.add(_with_context_of(edited, event) if edited else event, tail, original)
            self._notices.arrived(event, announces=message.notify == "always")
        self.remember(handle, message, seq)
        if personal and message.id and not message.edited and handle.has(Reacts) and handle.policy().ack_reaction:
            self._store.after_commit(lambda: self._tasks.spawn(self._acknowledge(handle, message)))
        return Receipt("accepted", ids.event_id(seq))

    def store_at_once(self, message: Message, session: Session, handle: BridgeHandle | None = None) -> str:
        """As an event for that session alone, and with no bridge given, a local one. Returns its ID."""
        to = destinations.of_session(self._store, session)
        return self.store(handle or self._bridges[LOCAL], message, to, at_once=True).event_id

    def remember(self, handle: BridgeHandle, message: Message, seq: int | None = None) -> None:
        """So that a repeat of the message is a duplicate."""
        for key in dedupe_keys(message):
            self._store.dedupe.add(handle.name, key, seq or self._store.next_seq())

    def event_continued_by(self, handle: BridgeHandle, message: Message) -> EventRow | None:
        if not message.part_of:
            return None
        for event in self._store.events.latest_in_chat(handle.name, message.chat, PARTS_LOOKED_BACK):
            gathering = event.state == "stored" and not event.holder and event.parts_until > self._store.clock.steady()
            if gathering and (event.part_of, event.sender) == (message.part_of, message.sender):
                return event
        return None

    def _replace(self, handle: BridgeHandle, event: EventRow, edit: Message) -> Receipt:
        before = [file.file_id for file in self._store.attachments.of_event(event.seq)]
        if edit.attachments and [file.file_id for file in edit.attachments] != before:
            self._store.attachments.delete_of_event(event.seq)
            awaited = self._attachments.add(handle, edit, event.seq, fetch=True)
            self._store.events.extend(event, "", 0, self._store.clock.steady() + FILES_WAIT_S * awaited, True)
        self._store.events.rewrite(event, self._attachments.with_transcripts(event, storable(edit.text)))
        self.remember(handle, edit, event.seq)
        return Receipt("accepted", event.event_id)

    def _repo(self, message: Message) -> str:
        if not (repo := message.meta.get("repo")):
            return ""
        key = storable(repo_key(str(repo)[:LONGEST_META_VALUE]))
        if key not in self._repos and (self._has_room_for_a_repo() or self._is_worked_on(key)):
            self._repos.add(key)
        return key if key in self._repos else ""

    def _has_room_for_a_repo(self) -> bool:
        """A repository for which nothing waits any more gives up its place."""
        now = self._store.clock.steady()
        if len(self._repos) >= MOST_REPOS and now >= self._repos_counted_at + REPOS_COUNTED_AGAIN_S:
            self._repos, self._repos_counted_at = {head.repo for head in self._store.events.lane_heads("stored")}, now
        return len(self._repos) < MOST_REPOS

    def _is_worked_on(self, repo: str) -> bool:
        in_a_session = any(repo in session.memory.repos for session in self._sessions)
        return in_a_session or any(repo in project.repos for project in self._sessions.projects.values())

    def _row(
        self,
        seq: int,
        handle: BridgeHandle,
        message: Message,
        to: Destination | None,
        awaited: bool,
        files_until: float,
        at_once: bool,
    ) -> EventRow:
        clock, text, alert = self._store.clock, message.text, not message.chat
        answer_in = message.answer_in * alert
        if handle.has(Publishes):  # Nothing may be said there unasked, so what is owed goes to a person in private.
            usual = gate.usual_chats(self._bridges.values())
            answer_in = message.answer_in or next(
                (f"{each.name}:{chat}" for each, chat in usual if each.is_for_people), ""
            )
        now, head = clock.steady(), storable(text[:PUSHED_CHARACTERS])
        if to is None or message.session:
            known = self._store.chats.get(handle.name, message.chat)
            to = Destination(message.session, tie=known.tie if known else Tie())
        title = (
            storable((message.title or head.lstrip())[:LONGEST_TITLE].partition("\n")[0]) if alert or answer_in else ""
        )
        # What goes at once is a probe or the reason for a denial.
        expects_answer = not at_once and (awaited or bool(answer_in) or (alert and message.expects_answer))
        return EventRow(
            seq=seq,
            bridge=handle.name,
            chat=message.chat,
            addressed=to.addressed,
            digest_key=message.digest_key if alert else "",
            wanted=to.wanted,
            queued_at=now,
            parts_until=now + PARTS_QUIET_S if message.part_of else 0,
            files_until=files_until,
            part_of=message.part_of,
            sender=message.sender,
            user=storable(message.sender_name[:200]) or message.sender,
            message_id=message.id,
            sent_at=message.sent_at if message.sent_at and 0 < message.sent_at < LATEST_TIME else clock.now(),
            bot=message.bot,
            answer_in=answer_in,
            title=title,
            length=len(text),
            has_body=len(text) > PUSHED_CHARACTERS or bool(message.original),
            has_files=bool(message.attachments),
            meta=_meta(message),
            head=head,
            kept_until=message.keep_s and now + message.keep_s,
            tie_folder=to.tie.folder,
            tie_name=to.tie.name,
            repo=self._repo(message) if alert or handle.has(Publishes) else "",
            cause=storable(message.cause[:LONGEST_META_VALUE]) if alert else "",
            push_by=now if at_once else 0,
            audience=_audience(handle, message, answer_in) if expects_answer else "",
            is_critical=bool(title) and rank_of(title, message.meta) is Rank.CRITICAL,
            expects_answer=expects_answer,
            moves_chat=message.expects_answer and not message.edited,
            pinned_at=to.pinned_at,
        )

    async def _acknowledge(self, handle: BridgeHandle, message: Message) -> None:
        with contextlib.suppress(ChannelError, OSError):
            async with self._store.clock.timeout(REACTION_TIMEOUT_S):
                await cast(Reacts, handle.bridge).react(message.chat, message.id, handle.policy().ack_reaction)


def _audience(handle: BridgeHandle, message: Message, answer_in: str) -> str:
    """Who is told if Claude does not deal with it."""
    if message.chat and not answer_in:
        return f"{handle.name}:{message.chat}"
    return "" if message.notify == "never" else answer_in or APPROVERS


def _with_context_of(edited: EventRow, edit: EventRow) -> EventRow:
    """Not every platform repeats a message's quote and files with its edit."""
    meta, earlier = json.loads(edit.meta), json.loads(edited.meta)
    quote = {} if meta.keys() & _QUOTE_KEYS else {key: earlier[key] for key in _QUOTE_KEYS if key in earlier}
    return edit._replace(meta=json.dumps(meta | quote), has_files=edit.has_files or edited.has_files)


def clean_meta(meta: Mapping[str, object]) -> dict[str, str]:
    """Claude Code drops a whole event over one value that is not a string."""
    cleaned = {}
    for key, value in meta.items():
        valid = isinstance(key, str) and _META_KEY.fullmatch(key)
        if valid and value is not None and key.lower() not in CORE_KEYS and not key.startswith(CORE_PREFIXES):
            cleaned[key] = (value if isinstance(value, str) else json.dumps(value, default=str))[:LONGEST_META_VALUE]
            if len(cleaned) == MOST_META_KEYS:
                break
    return cleaned


def dedupe_keys(message: Message) -> tuple[str, ...]:
    if message.dedupe_keys or not message.id:
        return tuple(map(storable, message.dedupe_keys))
    key = destinations.message_key(message.chat or message.sender, message.id)
    if message.edited:  # An edit keeps its message's ID.
        key += f"\x1f{message.sent_at}\x1f{hashlib.sha256(message.text.encode(errors='replace')).hexdigest()[:16]}"
    return (key,)


def _meta(message: Message) -> str:
    meta = clean_meta(message.meta)
    for key, value in (
        ("instruction", message.instruction),
        ("reply_to_message_id", message.reply_to),
        ("reply_to_text", message.reply_to_text[:LONGEST_META_VALUE]),
        ("edited", message.edited and "true"),
        ("forwarded", message.forwarded and "true"),
        ("bot", message.bot and message.chat and "true"),
    ):
        if value:
            meta[key] = storable(value)
    return json.dumps(meta)
