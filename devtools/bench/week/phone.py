"""A person's Telegram chat: what it shows and when, and how they answer cards."""

import random
from collections.abc import Callable

from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram

HOUR_S = 3600
DAY_S = 24 * HOUR_S
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
NOTICES_WITHIN_S = 60, 900
LABELS = "Allow for this session", "Allow"
"""What they tap, if a card has it."""


class Phone:
    def __init__(self, telegram: FakeTelegram, user_id: int, now: Callable[[], float], chance: random.Random) -> None:
        self.person, self.taps = telegram.person(user_id), 0
        self.arrived_at: dict[int, float] = {}
        """By message ID, for both sides."""
        self._telegram, self._now, self._chance = telegram, now, chance
        self._looks_at: dict[int, float] = {}

    @property
    def received(self) -> list:
        return self.person.chat.sent

    @property
    def notifications(self) -> int:
        return sum(not _is_silent(each) for each in self.received)

    @property
    def due_at(self) -> float:
        return min(self._looks_at.values(), default=float("inf"))

    def shows(self, text: str, since: float = 0, before: float = float("inf")) -> bool:
        return any(text in each.text and since <= self.arrived_at[each.id] < before for each in self.received)

    async def say(self, text: str) -> None:
        self.taps += text.startswith("/")
        await self._delivered(self.person.say(text))

    async def speak(self, sound: bytes) -> None:
        await self._delivered(self.person.attach("voice", sound))

    async def tap(self, card: object, data: str) -> str:
        """Returns the bot's answer."""
        self.taps += 1
        query = self.person.tap(card, data=data)
        await until(lambda: self._telegram.tap_answers[query] is not None)
        return str(self._telegram.tap_answers[query])

    def note_arrivals(self) -> None:
        for message_id in self.person.chat.messages.keys() - self.arrived_at.keys():
            self.arrived_at[message_id] = self._now()
            self._looks_at[message_id] = 0

    async def act(self) -> bool:
        """Answer a prompt, some minutes after it has come."""
        self.note_arrivals()
        cards = {each.id: each for each in self.received if any(button["text"] in LABELS for button in each.buttons)}
        self._looks_at = {
            key: at or self._now() + self._chance.uniform(*NOTICES_WITHIN_S)
            for key, at in sorted(self._looks_at.items())
            if key in cards
        }
        for key, at in self._looks_at.items():
            if at <= self._now():
                buttons = {each["text"]: each["callback_data"] for each in cards[key].buttons}
                del self._looks_at[key]
                await self.tap(cards[key], next(buttons[label] for label in LABELS if label in buttons))
                return True
        return False

    def conversation(self) -> str:
        """Each message as it stands after any edits."""
        ours, lines = {each.id: each for each in self.received}, []
        for message_id, message in self.person.chat.messages.items():
            day, second = divmod(int(self.arrived_at[message_id]), DAY_S)
            when = f"{DAYS[day % 7]} {second // HOUR_S:02}:{second % HOUR_S // 60:02}"
            if sent := ours.get(message_id):
                lines.append(f"{when} bot{' (silent)' * _is_silent(sent)}: {sent.text or f'[{sent.file_name}]'}")
            else:
                lines.append(f"{when} me: {message.get('text', '[voice note]')}")
        return "".join(line.replace("\n", "\n    ") + "\n" for line in lines)

    async def _delivered(self, update: dict) -> None:
        await until(lambda: not self._telegram.updates.is_pending(update))


def _is_silent(message: object) -> bool:
    return str(message.fields.get("disable_notification")).lower() == "true"
