"""Turns a message that has passed the gate into a stored event.

It also handles the messages that change an event which is still waiting: an edit, or a further part of a long message.
Every method must be called inside `Store.commit`.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, cast

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Publishes, Reacts, Sends
from channelkit.api.errors import ChannelError, Unavailable
from channelkit.api.messages import Message, Receipt
from channelkit.approvals.verdicts import AnswerResult
from channelkit.background import Background
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.delivery import destinations
from channelkit.delivery.choosing import move_chat, selector_of_chat
from channelkit.delivery.presentation import STILL_FAILING
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.delivery.titles import title_of
from channelkit.inbound.attachments import AttachmentStore
from channelkit.incidents.tracker import Fate, Filing, IncidentTracker
from channelkit.notices.events import EventNotices
from channelkit.sessions.projects import repo_key
from channelkit.sessions.session import Session, Sessions
from channelkit.store import ids
from channelkit.store.event_rows import Destination, EventRow
from channelkit.store.events import PUSHED_CHARACTERS
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store
from channelkit.store.table import storable
from channelkit.tasks.results import FixResults

PARTS_QUIET_S = 2
"""An event that comes in parts is held back until no further part has come for this long."""
PARTS_LOOKED_BACK = 20
MOST_REPOS = 500
"""The most repositories that alerts are routed by at a time.

Each has a queue of its own, and the router looks at every queue. Past this, only a repository that a session or a
project works on gets one.
"""
REPOS_COUNTED_AGAIN_S = 60
FILES_WAIT_S = 15
"""An event is held back for this long at most while its files download."""
OLD_ALERT_S = 30
OLD_ALERT_HELD_S = 5
"""A failure that was sent more than `OLD_ALERT_S` ago is held back for this long.

It may come from a queue that the hub is catching up with, and its recovery may be a little further on in that queue.
"""
REACTION_TIMEOUT_S = 30
LONGEST_META_VALUE = 2000
MOST_META_KEYS = 64
ROW_BYTES = 500
"""An allowance for what an event takes on disk besides its text."""
# A Unix time beyond this must have been given in milliseconds, and is ignored.
LATEST_TIME = 1e11
# Only the core may set these attributes of an event's tag, so a bridge's `meta` cannot forge them.
CORE_KEYS = {
    *("source", "event_id", "bridge", "chat_id", "user", "user_id", "ts", "message_id", "reply_to_message_id"),
    *("reply_to_text", "edited", "forwarded", "redelivered", "instruction", "digest", "truncated", "bot"),
}
CORE_PREFIXES = ("image_path", "file_path", "attachment")

_PLAIN = Filing(Fate.QUEUED)
_QUOTE_KEYS = ("reply_to_message_id", "reply_to_text", "reply_to_user", "reply_to_withheld", "reply_to_event_id")
_META_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


class EventFilters(Protocol):
    """The apps' `on_event` handlers. `apps/filters.py` implements this."""

    @property
    def are_needed(self) -> bool:
        """True if a new event must wait for them."""

    def wake(self, event: EventRow) -> None:
        """Says that this event waits for them."""


@dataclass(slots=True)
class EventWriter:
    """Stores events for every bridge."""

    _store: Store
    _config_file: ConfigFile
    _bridges: Bridges
    _sessions: Sessions
    _attachments: AttachmentStore
    _background: Background
    _notices: EventNotices
    _incidents: IncidentTracker
    _fix_results: FixResults
    _filters: EventFilters
    _repos: set[str] = field(default_factory=set)
    _repos_counted_at: float = 0

    def admit(
        self, handle: BridgeHandle, message: Message, to: Destination | None = None, *, at_once: bool = False
    ) -> Receipt:
        """Stores a message as an event. Raises `Unavailable` if too many events wait, or they take too much disk.

        With no destination `to`, it goes wherever its chat goes. With `at_once`, it does not wait for a turn to end.
        """
        if message.resolves and not message.chat:  # It is never stored, and it may withdraw alerts that wait.
            return self.store(handle, message, to, at_once=at_once)
        hub = self._config_file.hub
        size = ROW_BYTES + len(message.text) + len(message.original or "")
        if self._store.events.are_waiting(hub.max_waiting):
            raise Unavailable(f"{hub.max_waiting:,} events are already waiting for a session (hub.max_waiting)")
        full = self._store.retention.why_full(hub.max_disk_mib, size + sum(file.size for file in message.attachments))
        if full:
            raise Unavailable(full)
        return self.store(handle, message, to, at_once=at_once)

    def store(self, handle: BridgeHandle, message: Message, to: Destination | None, *, at_once: bool) -> Receipt:
        """Works like `admit`, but ignores the limits. The reason for a denial needs that, or it could make its verdict
        fail.
        """
        now = self._store.clock.steady()
        personal = bool(message.chat) and message.expects_answer and not message.bot
        edited = destinations.event_edited_by(self._store, handle.name, message)
        # An edit replaces a message that no session has had yet. That is not possible if the message was only one part
        # of its event.
        if edited and edited.state == "stored" and not (edited.holder or edited.part_of):
            return self._replace(handle, edited, message)
        earlier = self.event_continued_by(handle, message)
        seq = earlier.seq if earlier else self._store.next_seq()
        if earlier:
            files_until = self._add_files(handle, message, seq)
            has_files = bool(message.attachments)
            self._store.events.extend(earlier, storable(message.text), now + PARTS_QUIET_S, files_until, has_files)
        else:
            event = self._row(seq, handle, message, to, personal and handle.has(Sends), at_once)
            event, filing = self._filed(event, message)
            if filing.fate in (Fate.REPEAT, Fate.FILTERED):
                return self._not_stored(handle, message, filing)
            self._add(handle, message, _with_context_of(edited, event) if edited else event, filing)
        self.remember(handle, message, seq)
        if personal and message.id and not message.edited and handle.has(Reacts) and handle.policy().ack_reaction:
            self._store.after_commit(lambda: self._background.spawn(self._acknowledge(handle, message)))
        return Receipt("accepted", ids.event_id(seq))

    def store_at_once(self, message: Message, session: Session, handle: BridgeHandle | None = None) -> str:
        """Stores an event for one session alone, which does not wait for a turn to end, and returns its ID.

        With no `handle`, it comes from the built-in `local` bridge.
        """
        to = destinations.of_session(self._store, session)
        return self.store(handle or self._bridges[LOCAL], message, to, at_once=True).event_id

    def pass_on_reason(self, handle: BridgeHandle, given: Message, result: AnswerResult) -> None:
        """Sends Claude an approver's reason for a denial as a message, if no hook could carry it, or their words on a
        review.
        """
        session = result.session
        if not result.pass_on or not session:
            return
        if result.is_feedback:
            to = destinations.of_session(self._store, session)
            self.store(handle, replace(given, text=result.pass_on, session=""), to, at_once=False)
        elif session.serves(handle.name):
            plain = replace(given, expects_answer=False, digest_key="", reply_to_text="", answer_in="", session="")
            self.store_at_once(replace(plain, text=result.pass_on), session, handle)
        else:  # The session takes no events from this bridge. Its prompts go there only because its alerts' answers do.
            self.store_at_once(Message(result.pass_on, given.sender, sender_name=given.sender_name), session)

    def remember(self, handle: BridgeHandle, message: Message, seq: int | None = None) -> None:
        """Stores the message's dedupe keys, so that a repeat of it is recognised as a duplicate."""
        for key in dedupe_keys(message):
            self._store.dedupe.add(handle.name, key, seq or self._store.next_seq())

    def event_continued_by(self, handle: BridgeHandle, message: Message) -> EventRow | None:
        """Returns the waiting event that this message is a further part of, if there is one."""
        if not message.part_of:
            return None
        for event in self._store.events.latest_in_chat(handle.name, message.chat, PARTS_LOOKED_BACK):
            gathering = event.state == "stored" and not event.holder and event.parts_until > self._store.clock.steady()
            if gathering and (event.part_of, event.sender) == (message.part_of, message.sender):
                return event
        return None

    def _filed(self, event: EventRow, message: Message) -> tuple[EventRow, Filing]:
        """Updates the incident of an alert, and the pushed fix that it has tested. Returns the event to store."""
        if message.chat:
            return event, _PLAIN
        followed = self._fix_results.take(event, message) if "sha" in message.meta else None
        if followed:
            return followed
        may_be_an_incident = message.cause or message.escalate_to or message.resolves
        return event, self._incidents.take(event, message) if may_be_an_incident else _PLAIN

    def _add(self, handle: BridgeHandle, message: Message, event: EventRow, filing: Filing) -> None:
        """Writes a new event, and owes its first notices."""
        files_until = self._add_files(handle, message, event.seq)
        if files_until:
            event = event._replace(files_until=files_until)
        if filing.incident:
            is_old = event.sent_at < self._store.clock.now() - OLD_ALERT_S
            held_until = event.queued_at + OLD_ALERT_HELD_S if is_old else event.parts_until
            event = event._replace(incident=filing.incident, parts_until=held_until)
        if filing.is_misleading:
            event = event._replace(meta=json.dumps(json.loads(event.meta) | {STILL_FAILING: "true"}))
        referred_to = self._sessions.get(event.wanted)
        if referred_to and event.moves_chat:
            move_chat(self._store, self._sessions, handle.name, event.chat, referred_to)
        self._store.events.add(event, storable(message.text[PUSHED_CHARACTERS:]), storable(message.original or ""))
        if event.awaits_apps:
            self._filters.wake(event)
        if filing.fate is Fate.FOLDED:
            self._store.events.give_up([event.seq], "folded")
        else:
            self._notices.arrived(event, announces=message.notify == "always")

    def _add_files(self, handle: BridgeHandle, message: Message, seq: int) -> float:
        """Records a message's files. Returns until when its event should wait for them to download, or 0."""
        waits_for_files = message.attachments and self._attachments.add(handle, message, seq, fetch=True)
        return self._store.clock.steady() + FILES_WAIT_S if waits_for_files else 0

    def _not_stored(self, handle: BridgeHandle, alert: Message, filing: Filing) -> Receipt:
        """Finishes with an alert that has done all it can for its incident. A second delivery of it must do nothing."""
        self.remember(handle, alert)
        if filing.fate is Fate.FILTERED:
            return Receipt("handled")
        return Receipt("duplicate", ids.event_id(filing.repeated_event) if filing.repeated_event else "")

    def _replace(self, handle: BridgeHandle, event: EventRow, edit: Message) -> Receipt:
        """Puts an edit's text and files in place of those of an event that is still waiting."""
        before = [file.file_id for file in self._store.attachments.of_event(event.seq)]
        if edit.attachments and [file.file_id for file in edit.attachments] != before:
            self._store.attachments.delete_of_event(event.seq)
            self._store.events.extend(event, "", 0, self._add_files(handle, edit, event.seq), True)
        self._store.events.rewrite(event, self._attachments.with_transcripts(event, storable(edit.text)))
        if self._filters.are_needed:
            self._store.events.set_awaits_apps(event, 1)
            self._filters.wake(event)
        self.remember(handle, edit, event.seq)
        return Receipt("accepted", event.event_id)

    def _repo(self, handle: BridgeHandle, message: Message) -> str:
        """Returns the repository to route an alert by, or an empty string if it names none, or there are too many."""
        repo = message.meta.get("repo")
        if not repo:
            return ""
        key = storable(repo_key(str(repo)[:LONGEST_META_VALUE]))
        if key and message.repo_id:
            repo_id = storable(message.repo_id[:LONGEST_META_VALUE])
            former = storable(repo_key(message.former_repo[:LONGEST_META_VALUE]))
            names = [former, key] if former else [key]
            self._store.repo_names.learn(f"{handle.name}:{message.sender}", repo_id, names)
        if key not in self._repos and (self._has_room_for_a_repo() or self._is_worked_on(key)):
            self._repos.add(key)
        return key if key in self._repos else ""

    def _has_room_for_a_repo(self) -> bool:
        """Returns whether another repository can have a queue. Those for which nothing waits any more give up
        theirs.
        """
        now = self._store.clock.steady()
        if len(self._repos) >= MOST_REPOS and now >= self._repos_counted_at + REPOS_COUNTED_AGAIN_S:
            self._repos = {head.repo for head in self._store.events.lane_heads("stored")}
            self._repos_counted_at = now
        return len(self._repos) < MOST_REPOS

    def _is_worked_on(self, repo: str) -> bool:
        return not self._sessions.repos_worked_on().isdisjoint(self._store.repo_names.names_of(repo))

    def _row(
        self,
        seq: int,
        handle: BridgeHandle,
        message: Message,
        to: Destination | None,
        awaited: bool,
        at_once: bool,
    ) -> EventRow:
        """Builds a new event's row. `awaited` says whether a person waits in the message's chat for an answer."""
        clock = self._store.clock
        text = message.text
        alert = not message.chat
        answer_in = message.answer_in if alert else ""
        # Nothing may be said in a public place without approval. So answers and notices go to a person in private.
        if handle.has(Publishes):
            usual = gate.usual_chats(self._bridges.values())
            private_chats = (f"{each.name}:{chat}" for each, chat in usual if each.is_for_people)
            answer_in = message.answer_in or next(private_chats, "")
        now = clock.steady()
        head = storable(text[:PUSHED_CHARACTERS])
        if to is None or message.session:
            selector = selector_of_chat(self._store, self._sessions, handle.name, message.chat)
            to = Destination(message.session, selector=selector)
        title = ""
        if alert or answer_in:
            title = storable(title_of(message.title, head))
        # An event that goes at once is a test of the channel, or the reason for a denial. Neither needs an answer.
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
            files_until=0,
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
            kept_until=now + message.keep_s if message.keep_s else 0,
            tie_folder=to.selector.folder,
            tie_name=to.selector.name,
            repo=self._repo(handle, message) if alert or handle.has(Publishes) else "",
            cause=storable(message.cause[:LONGEST_META_VALUE]) if alert else "",
            push_by=now if at_once else 0,
            audience=_audience(handle, message, answer_in) if expects_answer else "",
            is_critical=bool(title) and rank_of(title, message.meta) is Rank.CRITICAL,
            expects_answer=expects_answer,
            moves_chat=message.expects_answer and not message.edited and not message.to,
            pinned_at=to.pinned_at,
            task=to.task,
            mode=message.mode or "",
            awaits_apps=int(self._filters.are_needed and not at_once),
        )

    async def _acknowledge(self, handle: BridgeHandle, message: Message) -> None:
        """Adds the user's `ackReaction` to a message, to show that it has arrived."""
        with contextlib.suppress(ChannelError, OSError):
            async with self._store.clock.timeout(REACTION_TIMEOUT_S):
                await cast(Reacts, handle.bridge).react(message.chat, message.id, handle.policy().ack_reaction)


def _audience(handle: BridgeHandle, message: Message, answer_in: str) -> str:
    """Returns who is told if Claude does not deal with the event."""
    if message.chat and not answer_in:
        return f"{handle.name}:{message.chat}"
    return "" if message.notify == "never" else answer_in or APPROVERS


def _with_context_of(edited: EventRow, edit: EventRow) -> EventRow:
    """Gives an edit its message's quote and files, since not every platform repeats those with the edit."""
    meta = json.loads(edit.meta)
    earlier = json.loads(edited.meta)
    quote = {} if meta.keys() & _QUOTE_KEYS else {key: earlier[key] for key in _QUOTE_KEYS if key in earlier}
    return edit._replace(meta=json.dumps(meta | quote), has_files=edit.has_files or edited.has_files)


def clean_meta(meta: Mapping[str, object]) -> dict[str, str]:
    """Returns the attributes that a bridge may set, as strings. Claude Code drops a whole event over one that
    is not.
    """
    cleaned = {}
    for key, value in meta.items():
        valid = isinstance(key, str) and _META_KEY.fullmatch(key)
        if valid and value is not None and key.lower() not in CORE_KEYS and not key.startswith(CORE_PREFIXES):
            cleaned[key] = (value if isinstance(value, str) else json.dumps(value, default=str))[:LONGEST_META_VALUE]
            if len(cleaned) == MOST_META_KEYS:
                break
    return cleaned


def dedupe_keys(message: Message) -> tuple[str, ...]:
    """Returns the keys by which a repeat of this message is recognised."""
    if message.dedupe_keys or not message.id:
        return tuple(map(storable, message.dedupe_keys))
    key = destinations.message_key(message.chat or message.sender, message.id)
    if message.edited:  # An edit has the same ID as its message, so its key must also have its time and its text.
        key += f"\x1f{message.sent_at}\x1f{hashlib.sha256(message.text.encode(errors='replace')).hexdigest()[:16]}"
    return (key,)


def _meta(message: Message) -> str:
    """Returns the event's own attributes, as JSON."""
    meta = clean_meta(message.meta)
    texts = {
        "instruction": message.instruction,
        "reply_to_message_id": message.reply_to,
        "reply_to_text": message.reply_to_text[:LONGEST_META_VALUE],
    }
    flags = {"edited": message.edited, "forwarded": message.forwarded, "bot": message.bot and message.chat}
    meta |= {key: storable(text) for key, text in texts.items() if text}
    meta |= {key: "true" for key, is_set in flags.items() if is_set}
    return json.dumps(meta)
