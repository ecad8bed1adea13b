"""An approver who talks to several projects in one chat, and keeps going back to earlier messages."""

import asyncio
import contextlib
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from channelkit.testing import until
from devtools.chaos.ledger import Reference, Sent, reaction_to
from devtools.chaos.platforms import APPROVER, Discord, Telegram
from devtools.chaos.sessions import Session, is_gone
from devtools.chaos.stage import Stage

# A fault may hold a message up for longer. The conversation then goes on without it.
SEEN_WITHIN_S = 45
# The hub reads a session's transcript for another second after the session has gone.
ENDED_AFTER_S = 2
MOVES_PER_ROUND = 2
PROJECT_WITH_ONE_SESSION = "blog"


@dataclass(frozen=True, slots=True)
class _Exchange:
    """A message of the approver's, and the choices that a session offered in answer."""

    session: Session
    number: int
    message_id: str
    offer_id: str
    label: str
    press: Callable[[], object]


class Conversation:
    def __init__(self, stage: Stage, platform: Telegram | Discord) -> None:
        self._stage, self._ledger, self._platform = stage, stage.ledger, platform
        self._chat = platform.private_chat(APPROVER)
        self._moves: list[tuple[Callable[[_Exchange], object], _Exchange]] = []
        """What has yet to be done about earlier messages. Some of it waits until faults have come between."""
        self._ended: set[Session] = set()
        """The sessions whose end the hub is known to have noticed."""

    async def begin(self) -> None:
        """An exchange with each session before the first fault, so that there is something to go back to."""
        for session in self._stage.sessions.connected:
            self._platform.write(APPROVER, f"/use {session.given_name}")
            await self._exchange(math.inf)

    async def go_on(self, dice: random.Random) -> None:
        """Some moves about earlier messages, both before and after one more exchange and a change of project."""
        await self._play_some(dice)
        if exchange := await self._exchange(SEEN_WITHIN_S):
            await self._use(lambda folder: folder != exchange.session.folder, dice)
        await self._play_some(dice)

    async def finish_calmly(self, dice: random.Random) -> None:
        """Every move, for a session that is open and for one that has ended, whatever the faults happened to allow.

        It returns once each has arrived. Without this, a hub that dropped them all would break no promise.
        """
        sessions = self._stage.sessions
        await self._note_endings()
        self._play(len(self._moves))
        for ends in (False, True):
            await self._use(lambda folder: folder == PROJECT_WITH_ONE_SESSION, dice)
            while not (exchange := await self._exchange(math.inf)):
                pass
            await self._use(lambda folder: folder != PROJECT_WITH_ONE_SESSION, dice)
            if ends:
                sessions.close(exchange.session)
                while exchange.session not in self._ended:
                    await self._note_endings()
            due = self._play(len(self._moves))
            if ends:
                await asyncio.sleep(ENDED_AFTER_S)  # Meanwhile only the other project has sessions.
                await sessions.open()
            await until(partial(self._have_arrived, due), math.inf)

    def _have_arrived(self, numbers: range) -> bool:
        """A reaction to a session that has ended is worth nothing to the next, so it need not arrive."""
        seen = self._ledger.seen()
        for number in numbers:
            sent = self._ledger.sent[number]
            assert sent.reference
            if number not in seen and not sent.reference.must_be_refused and sent.expects_answer:
                return False
        return True

    async def _exchange(self, patience_s: float) -> _Exchange | None:
        sent, text = self._add(None, accepted=True)
        number, message_id = len(self._ledger.sent) - 1, self._platform.write(APPROVER, text)
        with contextlib.suppress(AssertionError):
            session = await until(lambda: self._stage.sessions.that_showed(number), patience_s)
            label = f"Go on with {number}"
            offer_id = await self._stage.sessions.offer(session, sent.chat, [label, "Leave it"])
            if offer_id and (press := self._platform.choice(APPROVER, offer_id, label)):
                exchange = _Exchange(session, number, message_id, offer_id, label, press)
                moves = self._reply_to_offer, self._reply_to_own, self._edit, self._tap
                self._moves += [(move, exchange) for move in (*moves, self._react_to_offer, self._react_to_own)]
                return exchange
        return None

    async def _use(self, is_wanted: Callable[[str], bool], dice: random.Random) -> None:
        listed = (await self._stage.status())["sessions"]
        if names := [each["name"] for each in listed if is_wanted(each["cwd"].rpartition("/")[2])]:
            self._platform.write(APPROVER, f"/use {dice.choice(names)}")

    async def _note_endings(self) -> None:
        """A session that the hub still expects back has a `detail` in its status."""
        gone = {exchange.session for _, exchange in self._moves if is_gone(exchange.session.connector)}
        listed = (await self._stage.status())["sessions"]
        in_doubt = {each["cwd"].rpartition("/")[2] for each in listed if each["detail"]}
        await asyncio.sleep(ENDED_AFTER_S)
        self._ended |= {session for session in gone if session.folder not in in_doubt}

    async def _play_some(self, dice: random.Random) -> None:
        await self._note_endings()
        dice.shuffle(self._moves)
        self._play(MOVES_PER_ROUND)

    def _play(self, count: int) -> range:
        """Returns the numbers of what was sent."""
        first = len(self._ledger.sent)
        due, self._moves = self._moves[:count], self._moves[count:]
        for move, exchange in due:
            move(exchange)
        return range(first, len(self._ledger.sent))

    def _reply_to_offer(self, exchange: _Exchange) -> None:
        _, text = self._add(Reference("a reply", writer=exchange.session.name), accepted=True)
        self._platform.write(APPROVER, text, reply_to=exchange.offer_id)

    def _reply_to_own(self, exchange: _Exchange) -> None:
        _, text = self._add(Reference("a reply", own_message=exchange.number), accepted=True)
        self._platform.write(APPROVER, text, reply_to=exchange.message_id)

    def _edit(self, exchange: _Exchange) -> None:
        _, text = self._add(Reference("an edit", own_message=exchange.number), accepted=self._platform.keeps_edits)
        self._platform.edit(APPROVER, exchange.message_id, text)

    def _tap(self, exchange: _Exchange) -> None:
        """It is never sure to be accepted, since its session may end before it arrives."""
        self._add(Reference("a tap", writer=exchange.session.name, must_be_refused=exchange.session in self._ended))
        self._ledger.unnumbered[exchange.label] = len(self._ledger.sent) - 1
        exchange.press()

    def _react_to_offer(self, exchange: _Exchange) -> None:
        self._react(Reference("a reaction", writer=exchange.session.name), exchange.offer_id)

    def _react_to_own(self, exchange: _Exchange) -> None:
        self._react(Reference("a reaction", own_message=exchange.number), exchange.message_id)

    def _react(self, reference: Reference, message_id: str) -> None:
        sent, _ = self._add(reference)
        sent.expects_answer = False
        self._ledger.unnumbered[reaction_to(self._chat, message_id)] = len(self._ledger.sent) - 1
        self._platform.react(APPROVER, message_id)

    def _add(self, reference: Reference | None, *, accepted: bool = False) -> tuple[Sent, str]:
        sent, text = self._ledger.add(self._chat)
        sent.reference, sent.accepted, sent.keeps_order = reference, accepted, False
        sent.position = self._platform.latest_in(self._chat)
        return sent, text
