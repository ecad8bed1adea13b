"""Follows the database from a stored cursor, so that what came while the hub was down arrives too."""

import asyncio
import json
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from channelkit import Core, Message, Outgoing, Rejected, Retry, Unavailable
from channelkit_bridges.imessage import echoes
from channelkit_bridges.imessage.chat_db import BATCH, ChatDb, Row
from channelkit_bridges.imessage.echoes import Echoes, Expected
from channelkit_bridges.imessage.people import People, as_message

POLL_S = 1
# Messages writes a row first, and then links it to its chat and its files.
CHAT_LINK_S = 300
FILE_LINK_S = 10
MOST_UNFINISHED = 1000
FILE_ARRIVAL_S = 120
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
        state = {"place": asdict(self._place), "expected": self._echoes.expected}
        if (written := json.dumps(state)) != self._saved:
            await self._core.remember("reading", state)
            self._saved = written

    async def _poll(self) -> bool:
        """Returns whether more rows are waiting."""
        place = self._place
        await self._finish_rows()
        rows = await self._db.after(place.cursor)
        if any(row.from_me for row in rows):
            await self._detect_addresses()
        for row in rows:
            if row.chat and not row.lacks_files:
                await self._take(row)
            elif row.is_written and len(place.unfinished) < MOST_UNFINISHED:
                place.unfinished[str(row.number)] = self._core.now()
            place.cursor, place.newest = row.number, max(place.newest, min(row.at, self._core.now()))
        if not rows and await self._db.highest_number() < place.cursor:
            # A new database counts from 1 again. What it holds from before the last message is history.
            place.cursor, place.floor, place.unfinished = 0, max(place.floor, place.newest + TICK_S), {}
        just_read = {(row.number, row.edited_at) for row in rows}
        for row in await self._db.edited(place.cursor, place.edited_at):
            if (row.number, row.edited_at) not in just_read:
                await self._take(row)
            place.edited_at = row.edited_at
        await self._save()
        return len(rows) == BATCH

    async def _finish_rows(self) -> None:
        if not (unfinished := self._place.unfinished):
            return
        rows = {str(row.number): row for row in await self._db.numbered(list(map(int, unfinished)))}
        for number, seen_at in list(unfinished.items()):
            row, waited_s = rows.get(number), self._core.now() - seen_at
            if row and row.chat and (not row.lacks_files or waited_s > FILE_LINK_S):
                await self._take(row)
            elif row and waited_s < CHAT_LINK_S:
                continue
            del unfinished[number]

    async def _take(self, row: Row) -> None:
        sender = self._people.sender(row)
        is_history = row.at < max(self._place.floor, self._place.newest - OLDEST_NEW_ROW_S)
        if not sender or is_history or not (message := as_message(row, sender)):
            return
        if self._people.is_owners(row):
            if self._echoes.claims(row):
                return
            # Before the message is stored, or after a crash its other copy could become a second event.
            self._echoes.expect_twin(row)
            await self._save()
        await self._core.receive(await self._quoting(message) if message.reply_to else message)

    async def _quoting(self, message: Message) -> Message:
        quoted = await self._db.with_guid(message.reply_to)
        if not quoted or not quoted.chat or quoted.chat.guid != message.chat:
            return message
        text, author = quoted.text or "", self._people.author(quoted)
        ours, shown = quoted.from_me and echoes.is_signed(text), echoes.for_claude(text) if author.own else text
        return replace(message, reply_to_text=shown, reply_to_author=author, mentioned=ours)


async def copy_attachment(db: ChatDb, core: Core, file_id: str, target: Path) -> None:
    """A message is in the database before its files have arrived."""
    deadline = core.monotonic() + FILE_ARRIVAL_S
    while not ((path := await db.attachment_path(file_id)) and path.is_file()):
        if core.monotonic() > deadline:
            raise Rejected("Messages has not received the file; open it there, and try again")
        await core.sleep(POLL_S)
    await asyncio.to_thread(shutil.copyfile, path, target)
