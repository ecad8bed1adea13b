"""Polls Messages' database for new and edited messages, and passes them to the core.

The bridge's `run` runs the watcher. It saves how far it has read, so messages that came while the hub was down arrive
too. Messages sends a link at the start or end of a text as a separate row, to show its preview, so each row is held
briefly and then joined with any such link.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from channelkit import Core, Message, Outgoing, Retry, Unavailable
from channelkit_bridges.imessage import echoes, files
from channelkit_bridges.imessage.chat_db import BATCH, ChatDb
from channelkit_bridges.imessage.echoes import EchoTracker, ExpectedEcho
from channelkit_bridges.imessage.incoming import IMessageTranslator, normalize_handle
from channelkit_bridges.imessage.rows import MessageRow
from channelkit_bridges.unreadable import mark_unreadable

POLL_S = 1
# Messages writes a row first, and links it to its chat and its files afterwards. A row that has no chat after the first
# of these times is dropped. One that lacks its files after the second is delivered without them.
CHAT_TIMEOUT_S = 300
FILES_TIMEOUT_S = 10
MOST_UNFINISHED = 1000
# iCloud can add old messages as new rows, and Claude must not take those for requests. A row is skipped if it is this
# much older than the newest one.
OLDEST_NEW_ROW_S = 7 * 86_400
OLDEST_FIRST_ROW_S = 3600
"""A row is also skipped if it is this much older than the message that was newest at the bridge's first start."""
TICK_S = 1e-6
"""Adding this to a date gives one that is just after it."""
# A row waits this long for a link that was split from it. Other programs that read the database have seen the two rows
# appear up to 2 s apart.
SPLIT_LINK_WAIT_S = 2
# A text and a link are joined only if their dates differ by at most this much.
SPLIT_LINK_GAP_S = 3


@dataclass(slots=True)
class ChatDbPosition:
    """Records how far the database has been read. It is saved as JSON, under the names of its fields."""

    cursor: int
    """The ROWID of the last row that was read."""
    floor: float
    """Rows that are dated before this Unix time are skipped."""
    edited_at: float
    """Edits up to this Unix time have been read."""
    newest: float = 0
    """The latest date among the rows that have been read."""
    unfinished: dict[str, float] = field(default_factory=dict)
    """The rows up to the cursor that Messages is still writing, by ROWID, with the time when each was first seen."""


class ChatDbWatcher:
    """Finds the rows that are meant for Claude, leaves out the bridge's own, and delivers the rest.

    It calls `detect_addresses` whenever this Mac has sent something, since that may reveal an address of the owner's.
    """

    def __init__(
        self, *, db: ChatDb, core: Core, translator: IMessageTranslator, detect_addresses: Callable[[], Awaitable[None]]
    ) -> None:
        self._db = db
        self._core = core
        self._translator = translator
        self._detect_addresses = detect_addresses
        self._saved = ""
        """The state that was saved last, as JSON, so that an unchanged state is not written again."""

    async def start(self) -> None:
        """Loads the saved state. At the first start, it begins after the database's last row."""
        saved = self._core.recall("reading", {})
        self._echoes = EchoTracker(saved.get("expected", []))
        self._held: dict[str, float] = saved.get("held", {})
        """The rows for Claude that are waiting for a split link, by GUID, with the time when each was first seen."""
        if saved:
            self._position = ChatDbPosition(**saved["place"])
            return
        last = await self._db.last_row()
        now = self._core.now()
        newest = min(last.at, now) if last else 0
        self._position = ChatDbPosition(
            cursor=last.number if last else 0, floor=newest - OLDEST_FIRST_ROW_S, edited_at=now, newest=newest
        )
        await self._save()

    async def run(self) -> None:
        """Polls until it is cancelled. A temporary failure is shown in `channelkit status`, and polling goes on."""
        while True:
            try:
                more = await self._poll()
                self._core.report(None)
            except (Retry, Unavailable) as error:
                more = False
                self._core.report(f"incoming messages are held up: {error}")
            if not more:
                await self._core.sleep(POLL_S)

    async def expect_echoes(self, message: Outgoing) -> list[ExpectedEcho]:
        """Saves a record of a message that is about to go to the owner's own address, so that its rows are skipped."""
        entries = self._echoes.expect_sent(message, self._core.now())
        await self._save()
        return entries

    async def forget_echoes(self, entries: list[ExpectedEcho]) -> None:
        """Removes the entries that `expect_echoes` returned, because the message was not sent."""
        self._echoes.forget(entries)
        await self._save()

    async def _save(self) -> None:
        """Saves the position, the expected echoes and the held rows.

        They are saved as one value, so that a row which is read again after a crash is treated the same way.
        """
        state = {"place": asdict(self._position), "expected": self._echoes.expected, "held": self._held}
        written = json.dumps(state)
        if written != self._saved:
            await self._core.remember("reading", state)
            self._saved = written

    async def _poll(self) -> bool:
        """Reads new rows and delivers those that are due. Returns whether more rows may be waiting."""
        polled_at = self._core.now()
        more = False
        # While the hub's store is full, held rows pile up. Further ones are then left in Messages' database, so that
        # the saved state stays small.
        if len(self._held) < BATCH:
            more = await self._read_rows()
        await self._save()
        await self._deliver_held(polled_at)
        return more

    async def _read_rows(self) -> bool:
        """Reads unfinished rows, a batch of new rows, and edits. Returns whether the batch was full."""
        position = self._position
        await self._finish_rows()
        rows = await self._db.rows_after(position.cursor)
        if any(row.from_me for row in rows):
            await self._detect_addresses()
        for row in rows:
            if row.chat and not row.lacks_files:
                self._accept_row(row)
            elif row.is_written and len(position.unfinished) < MOST_UNFINISHED:
                position.unfinished[str(row.number)] = self._core.now()
            position.cursor = row.number
            position.newest = max(position.newest, min(row.at, self._core.now()))
        if not rows and await self._db.highest_number() < position.cursor:
            # The database was replaced, and its ROWIDs start from 1 again. It is read from the beginning, skipping
            # every row that is no newer than the last message read.
            position.cursor = 0
            position.floor = max(position.floor, position.newest + TICK_S)
            position.unfinished = {}
        just_read = {(row.number, row.edited_at) for row in rows}
        for row in await self._db.edited_since(position.cursor, position.edited_at):
            if (row.number, row.edited_at) not in just_read:
                self._accept_row(row)
            position.edited_at = row.edited_at
        return len(rows) == BATCH

    async def _finish_rows(self) -> None:
        """Looks again at the rows that lacked their chat or files. Each is accepted, dropped, or left to wait."""
        unfinished = self._position.unfinished
        if not unfinished:
            return
        rows = {str(row.number): row for row in await self._db.with_numbers(list(map(int, unfinished)))}
        for number, seen_at in list(unfinished.items()):
            row = rows.get(number)
            waited_s = self._core.now() - seen_at
            if row and row.chat and (not row.lacks_files or waited_s > FILES_TIMEOUT_S):
                self._accept_row(row)
            elif row and waited_s < CHAT_TIMEOUT_S:
                continue
            del unfinished[number]

    def _accept_row(self, row: MessageRow) -> None:
        """Holds a row for delivery, unless it is old, is not meant for Claude, or is an echo of another message."""
        sender = self._translator.sender(row)
        if row.at < max(self._position.floor, self._position.newest - OLDEST_NEW_ROW_S):
            return
        if not sender and _is_sent_to_own_address(row):
            self._core.refused("a message to an address of yours that is not saved", "Run `channelkit setup imessage`.")
        if not sender or not self._translator.as_message(row):
            return
        if self._translator.is_from_owner(row):
            if self._echoes.is_echo(row):
                return
            self._echoes.expect_second_row(row)
        self._held.setdefault(row.guid, self._core.now())

    async def _deliver_held(self, polled_at: float) -> None:
        """Passes the held rows to the core, in order, once they have waited long enough for a split link.

        The wait is measured up to `polled_at`, when new rows were last looked for, because a link that came later has
        not been read yet.
        """
        if not self._held:
            return
        rows = await self._db.with_guids(self._held)
        self._held = {row.guid: self._held[row.guid] for row in rows}  # This drops any rows that have been deleted.
        for group in _group_split_links(rows):
            # A time in the future means that the clock was set back, and the row must not wait for it.
            if polled_at - SPLIT_LINK_WAIT_S < self._held[group[0].guid] <= self._core.now():
                break
            parts = [part for part in map(self._translator.as_message, group) if part and part.sender]
            if parts:
                message = _join_parts(parts)
                if message.reply_to:
                    message = await self._with_quote(message)
                await self._core.receive(mark_unreadable(message))
            for row in group:
                del self._held[row.guid]
        await self._save()

    async def _with_quote(self, message: Message) -> Message:
        """Adds the quoted message's text, author and files to a reply, if both messages are in the same chat."""
        quoted = next(iter(await self._db.with_guids([message.reply_to])), None)
        if not quoted or not quoted.chat or quoted.chat.guid != message.chat:
            return message
        author = self._translator.author(quoted)
        return replace(
            message,
            reply_to_text=echoes.text_for_claude(quoted) if author.own else quoted.shown,
            reply_to_author=author,
            reply_to_attachments=tuple(files.with_jpeg_versions(quoted.files)),
            mentioned=quoted.from_me and echoes.is_signed(quoted.text or ""),
        )


def _is_sent_to_own_address(row: MessageRow) -> bool:
    """Returns whether the owner sent an iMessage to the same address that it was sent from."""
    if not row.chat or row.chat.room or not row.sent_as:
        return False
    return normalize_handle(row.chat.partner) == row.sent_as


def _group_split_links(rows: Iterable[MessageRow]) -> list[list[MessageRow]]:
    """Groups the rows that Messages made from one message. The groups are in the order of their first rows."""
    groups: list[list[MessageRow]] = []
    latest: dict[object, list[MessageRow]] = {}
    for row in rows:
        # A message to oneself leaves a sent and a received row, and either may be the one that was held. Using the
        # chat's partner for a sent row gives both the same writer.
        handle = row.chat.partner if row.chat and row.from_me else row.handle
        writer = (row.chat, row.is_imessage, handle)
        if writer in latest and _continues(latest[writer][-1], row):
            latest[writer].append(row)
        else:
            latest[writer] = [row]
            groups.append(latest[writer])
    return groups


def _continues(earlier: MessageRow, row: MessageRow) -> bool:
    """Returns whether `row` continues the message of `earlier`. Edits, verdicts and commands never do."""
    is_split = (earlier.is_link_preview or row.is_link_preview) and abs(row.at - earlier.at) <= SPLIT_LINK_GAP_S
    is_command = not row.is_link_preview and echoes.looks_like_command(row.text or "")
    return is_split and not (earlier.edited_at or row.edited_at or is_command)


def _join_parts(parts: Sequence[Message]) -> Message:
    """Joins the parts of a split message into one, with a line break between their texts."""
    whole = parts[0]
    for part in parts[1:]:
        # On some systems the text still contains the link that was split from it.
        words = (word.rstrip(".,;:!?") for word in whole.text.split())
        repeats_link = "://" in part.text and part.text.strip() in words
        whole = replace(
            whole,
            text=whole.text if repeats_link else "\n".join(filter(None, [whole.text, part.text])),
            attachments=whole.attachments + part.attachments,
            bot=whole.bot or part.bot,
            reply_to=whole.reply_to or part.reply_to,
        )
    return whole
