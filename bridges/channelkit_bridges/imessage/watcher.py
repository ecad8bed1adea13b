"""Follows the database from a stored cursor, so that what came while the hub was down arrives too."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field, replace

from channelkit import Core, Message, Outgoing, Retry, Unavailable
from channelkit_bridges.imessage import echoes, files, links
from channelkit_bridges.imessage.chat_db import BATCH, ChatDb
from channelkit_bridges.imessage.echoes import Echoes, Expected
from channelkit_bridges.imessage.people import People, normal
from channelkit_bridges.imessage.rows import Row
from channelkit_bridges.unreadable import mark_unreadable

POLL_S = 1
# Messages writes a row first, and then links it to its chat and its files.
CHAT_LINK_S = 300
FILE_LINK_S = 10
MOST_UNFINISHED = 1000
# iCloud can add old messages as new rows. They are history, not requests.
OLDEST_NEW_ROW_S = 7 * 86_400
OLDEST_FIRST_ROW_S = 3600
TICK_S = 1e-6


@dataclass(slots=True)
class Place:
    """How far the database has been read."""

    cursor: int
    floor: float
    """Rows that are dated earlier are skipped."""
    edited_at: float
    newest: float = 0
    """The latest date among the rows that have been read."""
    unfinished: dict[str, float] = field(default_factory=dict)
    """Rows behind the cursor that Messages is still writing, and when each was first seen."""


class Watcher:
    def __init__(self, db: ChatDb, core: Core, people: People, detect_addresses: Callable[[], Awaitable[None]]) -> None:
        self._db, self._core, self._people, self._detect_addresses = db, core, people, detect_addresses
        self._saved = ""

    async def start(self) -> None:
        saved = self._core.recall("reading", {})
        self._echoes = Echoes(saved.get("expected", []))
        self._held: dict[str, float] = saved.get("held", {})
        """Rows for Claude that wait for a link that may belong with them: by GUID, when each was first seen."""
        if saved:
            self._place = Place(**saved["place"])
            return
        last, now = await self._db.last(), self._core.now()
        newest = min(last.at, now) if last else 0
        self._place = Place(last.number if last else 0, newest - OLDEST_FIRST_ROW_S, now, newest)
        await self._save()

    async def run(self) -> None:
        while True:
            try:
                more = await self._poll()
                self._core.report(None)
            except (Retry, Unavailable) as error:
                more = False
                self._core.report(f"messages are waiting in the database: {error}")
            if not more:
                await self._core.sleep(POLL_S)

    async def expect(self, message: Outgoing) -> list[Expected]:
        entries = self._echoes.expect_sent(message, self._core.now())
        await self._save()
        return entries

    async def forget(self, entries: list[Expected]) -> None:
        self._echoes.forget(entries)
        await self._save()

    async def _save(self) -> None:
        """The cursor and the expected echoes are saved together, so that a row read again is judged the same."""
        state = {"place": asdict(self._place), "expected": self._echoes.expected, "held": self._held}
        if (written := json.dumps(state)) != self._saved:
            await self._core.remember("reading", state)
            self._saved = written

    async def _poll(self) -> bool:
        """Returns whether more rows are waiting."""
        looked_at = self._core.now()
        # A full store leaves messages in the database, and not in our note.
        more = len(self._held) < BATCH and await self._read_rows()
        await self._save()
        await self._pass_on(looked_at)
        return more

    async def _read_rows(self) -> bool:
        place = self._place
        await self._finish_rows()
        rows = await self._db.after(place.cursor)
        if any(row.from_me for row in rows):
            await self._detect_addresses()
        for row in rows:
            if row.chat and not row.lacks_files:
                self._take(row)
            elif row.is_written and len(place.unfinished) < MOST_UNFINISHED:
                place.unfinished[str(row.number)] = self._core.now()
            place.cursor, place.newest = row.number, max(place.newest, min(row.at, self._core.now()))
        if not rows and await self._db.highest_number() < place.cursor:
            # A new database counts from 1 again. What it holds from before the last message is history.
            place.cursor, place.floor, place.unfinished = 0, max(place.floor, place.newest + TICK_S), {}
        just_read = {(row.number, row.edited_at) for row in rows}
        for row in await self._db.edited(place.cursor, place.edited_at):
            if (row.number, row.edited_at) not in just_read:
                self._take(row)
            place.edited_at = row.edited_at
        return len(rows) == BATCH

    async def _finish_rows(self) -> None:
        if not (unfinished := self._place.unfinished):
            return
        rows = {str(row.number): row for row in await self._db.numbered(list(map(int, unfinished)))}
        for number, seen_at in list(unfinished.items()):
            row, waited_s = rows.get(number), self._core.now() - seen_at
            if row and row.chat and (not row.lacks_files or waited_s > FILE_LINK_S):
                self._take(row)
            elif row and waited_s < CHAT_LINK_S:
                continue
            del unfinished[number]

    def _take(self, row: Row) -> None:
        sender = self._people.sender(row)
        if row.at < max(self._place.floor, self._place.newest - OLDEST_NEW_ROW_S):
            return
        if not sender and row.chat and not row.chat.room and normal(row.chat.partner) == row.sent_as != "":
            self._core.refused("a message to an address of yours that is not saved", "Run `channelkit setup imessage`.")
        if not sender or not self._people.as_message(row):
            return
        if self._people.is_owners(row):
            if self._echoes.claims(row):
                return
            self._echoes.expect_twin(row)
        self._held.setdefault(row.guid, self._core.now())

    async def _pass_on(self, looked_at: float) -> None:
        """A wait counts up to the last look for new rows, since a link may have come after it."""
        if not self._held:
            return
        rows = await self._db.with_guids(self._held)
        self._held = {row.guid: self._held[row.guid] for row in rows}  # Without any that have been deleted.
        for group in links.grouped(rows):
            if looked_at - links.WAIT_S < self._held[group[0].guid] <= self._core.now():
                break
            if parts := [part for part in map(self._people.as_message, group) if part and part.sender]:
                message = links.joined(parts)
                await self._core.receive(mark_unreadable(await self._quoting(message) if message.reply_to else message))
            for row in group:
                del self._held[row.guid]
        await self._save()

    async def _quoting(self, message: Message) -> Message:
        quoted = next(iter(await self._db.with_guids([message.reply_to])), None)
        if not quoted or not quoted.chat or quoted.chat.guid != message.chat:
            return message
        author = self._people.author(quoted)
        return replace(
            message,
            reply_to_text=echoes.for_claude(quoted) if author.own else quoted.shown,
            reply_to_author=author,
            reply_to_attachments=tuple(files.offered(quoted.files)),
            mentioned=quoted.from_me and echoes.is_signed(quoted.text or ""),
        )
