"""Stores a message that has passed the gate as an event. It works within a change."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Publishes, Reacts, Sends
from channelkit.api.errors import ChannelError, Unavailable
from channelkit.api.messages import Message, Receipt
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.inbound.attachments import AttachmentStore
from channelkit.sessions.projects import repo_key
from channelkit.sessions.session import Session, Sessions
from channelkit.store import ids
from channelkit.store.chats import Tie
from channelkit.store.event_rows import Attention, EventRow, FollowUp, GivenUp
from channelkit.store.events import PUSHED_CHARACTERS
from channelkit.store.store import Store
from channelkit.store.table import storable
from channelkit.tasks import Tasks

PARTS_QUIET_S = 2
PARTS_LOOKED_BACK = 20
EDITS_LOOKED_BACK = 200
MOST_REPOS = 500
"""Each has a lane, and the router looks at every lane. Past this, only those of open sessions get one."""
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
_FOLLOW_UPS = {"unhandled": FollowUp.WATCHED, "always": FollowUp.ANNOUNCE, "never": FollowUp.NEVER}
_META_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


@dataclass(frozen=True, slots=True)
class Admission:
    _store: Store
    _config_file: ConfigFile
    _bridges: Bridges
    _sessions: Sessions
    _attachments: AttachmentStore
    _tasks: Tasks
    _repos: set[str] = field(default_factory=set)

    def admit(
        self, handle: BridgeHandle, message: Message, wanted: int | None = None, *, at_once: bool = False
    ) -> Receipt:
        """`wanted` is the session whose message it replies to. With `at_once`, it waits for no turn to end."""
        hub, size = self._config_file.hub, ROW_BYTES + len(message.text) + len(message.original or "")
        if self._store.events.are_waiting(hub.max_waiting):
            raise Unavailable(f"{hub.max_waiting:,} events are already waiting for a session (hub.max_waiting)")
        if full := self._store.retention.why_full(hub.max_disk_mib, size + sum(f.size for f in message.attachments)):
            raise Unavailable(full)
        return self.store(handle, message, wanted, at_once=at_once)

    def store(self, handle: BridgeHandle, message: Message, wanted: int | None, *, at_once: bool) -> Receipt:
        """`admit`, whatever the limits: for a denial's reason, which must not take its verdict down with it."""
        now, personal = self._store.clock.steady(), bool(message.chat) and message.expects_answer and not message.bot
        edited = self._event_edited_by(handle, message)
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
            event = self._row(seq, handle, message, wanted, personal and handle.has(Sends), files_until, at_once)
            if message.resolves and not self._store.events.give_up(
                self._store.events.waiting_with_cause(event), GivenUp.RESOLVED
            ):
                return Receipt("handled")
            tail, original = storable(message.text[PUSHED_CHARACTERS:]), storable(message.original or "")
            self._store.events.add(_with_context_of(edited, event) if edited else event, tail, original)
        self.remember(handle, message, seq)
        if personal and message.id and not message.edited and handle.has(Reacts) and handle.policy().ack_reaction:
            self._store.after_commit(lambda: self._tasks.spawn(self._acknowledge(handle, message)))
        return Receipt("accepted", ids.event_id(seq))

    def store_at_once(self, message: Message, session: Session) -> str:
        """As a local event for that session alone. Returns its ID."""
        return self.store(
            self._bridges[LOCAL], replace(message, session=session.name), session.seq, at_once=True
        ).event_id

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

    def _event_edited_by(self, handle: BridgeHandle, message: Message) -> EventRow | None:
        if not (message.edited and message.id and message.chat):
            return None
        latest = self._store.events.latest_in_chat(handle.name, message.chat, EDITS_LOOKED_BACK)
        return next((each for each in latest if (each.message_id, each.sender) == (message.id, message.sender)), None)

    def _repo(self, message: Message) -> str:
        if not (repo := message.meta.get("repo")):
            return ""
        key = storable(repo_key(str(repo)[:LONGEST_META_VALUE]))
        if len(self._repos) < MOST_REPOS or any(key in each.memory.repos for each in self._sessions):
            self._repos.add(key)
        return key if key in self._repos else ""

    def _row(
        self,
        seq: int,
        handle: BridgeHandle,
        message: Message,
        wanted: int | None,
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
        tie = known.tie if (known := self._store.chats.get(handle.name, message.chat)) else Tie()
        return EventRow(
            seq=seq,
            bridge=handle.name,
            chat=message.chat,
            addressed=message.session,
            digest_key=message.digest_key if alert else "",
            wanted=wanted,
            queued_at=now,
            attention=Attention.AWAITED if awaited else Attention.NONE,
            parts_until=now + PARTS_QUIET_S if message.part_of else 0,
            files_until=files_until,
            part_of=message.part_of,
            sender=message.sender,
            user=storable(message.sender_name[:200]) or message.sender,
            message_id=message.id,
            sent_at=message.sent_at if message.sent_at and 0 < message.sent_at < LATEST_TIME else clock.now(),
            bot=message.bot,
            answer_in=answer_in,
            title=storable((message.title or head.lstrip())[:LONGEST_TITLE].partition("\n")[0])
            if alert or answer_in
            else "",
            length=len(text),
            has_body=len(text) > PUSHED_CHARACTERS or bool(message.original),
            has_files=bool(message.attachments),
            meta=_meta(message),
            head=head,
            kept_until=message.keep_s and now + message.keep_s,
            tie_folder=tie.folder,
            tie_name=tie.name,
            repo=self._repo(message) if alert or handle.has(Publishes) else "",
            cause=storable(message.cause[:LONGEST_META_VALUE]) if alert else "",
            push_by=now if at_once else 0,
            follow_up=_FOLLOW_UPS[message.notify] if answer_in else FollowUp.NEVER,
        )

    async def _acknowledge(self, handle: BridgeHandle, message: Message) -> None:
        with contextlib.suppress(ChannelError, OSError):
            async with self._store.clock.timeout(REACTION_TIMEOUT_S):
                await cast(Reacts, handle.bridge).react(message.chat, message.id, handle.policy().ack_reaction)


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
    key = f"{message.chat or message.sender}\x1f{message.id}"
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
