"""Permission prompts, and everyone who tries to answer them."""

import asyncio
import contextlib
import math
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from channelkit.approvals.prompts import ID_LETTERS
from channelkit.testing import until
from devtools.chaos.ledger import Ledger, Prompt
from devtools.chaos.platforms import APPROVER, MEMBERS, STRANGER, Buttons, Discord, Telegram, Webhook
from devtools.chaos.sessions import Session

WORDS = {"allow": "yes", "deny": "no"}
# A prompt may be lost with the hub, or its platform may be down. People then answer without having seen it.
CARD_WAIT_S = 5
HEAD_START_S = 0.5
VERDICT_WAIT_S = 3


class Prompts:
    def __init__(self, ledger: Ledger, webhook: Webhook, chats: Sequence[Telegram | Discord]) -> None:
        self._ledger, self._webhook, self._chats = ledger, webhook, chats
        self._removed: list[str] = []

    async def contest(self, session: Session, dice: random.Random) -> None:
        """Those who may not answer go first, with the answer that the approver will not give alone."""
        answer, opposite = dice.sample(list(WORDS), 2)
        approved = dice.choice([[], [answer], [answer], [answer, opposite]])
        request_id = self._ask(session, dice)
        cards = await self._cards(request_id, APPROVER)
        for user in self._removed[-1:]:
            self._ledger.prompts[request_id].revoked_answers.add(opposite)
            await self._answer_everywhere(request_id, cards, user, [opposite], dice)
        for intruder in (dice.choice(MEMBERS), STRANGER):
            await self._answer_everywhere(request_id, cards, intruder, [opposite], dice)
        await asyncio.sleep(HEAD_START_S)
        if approved:
            self._ledger.prompts[request_id].approved_answers.update(approved)
            await self._answer_everywhere(request_id, cards, APPROVER, approved, dice)

    async def approve_calmly(self, session: Session, chat: Telegram | Discord, dice: random.Random) -> None:
        """Returns once a tap has become a verdict. Without this, a relay that did nothing would break no promise."""
        request_id = self._ask(session, dice)
        press = await until(lambda: chat.buttons(request_id), math.inf)
        prompt = self._ledger.prompts[request_id]
        for user in self._removed:
            prompt.revoked_answers.add("deny")
            press(user, "deny")
        prompt.approved_answers.add("allow")
        press(APPROVER, "allow")
        await until(lambda: prompt.verdicts, math.inf)

    @contextlib.asynccontextmanager
    async def removal(
        self, user: str, pick: Callable[[random.Random], Awaitable[Session]], dice: random.Random
    ) -> AsyncIterator[None]:
        """Around an approver's removal. Before it, a verdict of theirs arrives, which shows that they had the right.

        After it they answer, in every way, a prompt that they were shown before and that nobody else answers.
        """
        while True:
            session = await pick(dice)
            before, after = self._ask(session, dice), self._ask(session, dice)
            cards = await self._cards(after, user)
            if await self._allows(user, before):
                break
        yield
        self._removed.append(user)
        self._ledger.prompts[after].revoked_answers.add("allow")
        for press in cards:
            press(user, "allow")
        await asyncio.gather(*(way.say(user, f"yes {after}") for way in (self._webhook, *self._chats)))

    async def _allows(self, user: str, request_id: str) -> bool:
        """False if another fault has taken the prompt or its session."""
        prompt = self._ledger.prompts[request_id]
        prompt.approved_answers.add("allow")
        await self._webhook.say(user, f"yes {request_id}")
        with contextlib.suppress(AssertionError):
            await until(lambda: prompt.verdicts, VERDICT_WAIT_S)
        return bool(prompt.verdicts)

    async def _cards(self, request_id: str, shown_to: str) -> list[Buttons]:
        with contextlib.suppress(AssertionError):
            await until(lambda: all(chat.buttons(request_id, shown_to) for chat in self._chats), CARD_WAIT_S)
        return [buttons for chat in self._chats if (buttons := chat.buttons(request_id, shown_to))]

    def _ask(self, session: Session, dice: random.Random) -> str:
        while (request_id := "".join(dice.choices(ID_LETTERS, k=5))) in self._ledger.prompts:
            pass
        self._ledger.prompts[request_id] = Prompt(session.name)
        return session.host.ask_permission(f"make {request_id}", request_id=request_id)

    async def _answer_everywhere(
        self, request_id: str, cards: Sequence[Buttons], user: str, answers: Sequence[str], dice: random.Random
    ) -> None:
        for press in cards:
            if dice.random() < 0.7:
                press(user, dice.choice(answers))
        ways: list[Webhook | Telegram | Discord] = [self._webhook, *self._chats]
        typed = (way.say(user, f"{WORDS[dice.choice(answers)]} {request_id}") for way in dice.sample(ways, 2))
        await asyncio.gather(*typed)
