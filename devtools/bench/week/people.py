"""When people look at their phones, and which buttons they tap. Their habits are the same for every version."""

import random
from bisect import bisect_left
from collections.abc import Callable

from channelkit.testing.telegram import Sent
from devtools.bench.week.bugs import UNWANTED
from devtools.bench.week.monitor import ALERTS, KNOWN_TO_BE_HARMLESS
from devtools.bench.week.phone import Phone, labels_of
from devtools.bench.week.times import DAY_S, HOUR_S, NEVER, WEEK_S

BETWEEN_LOOKS_S = 60, 900
READING_S = 10
KEEPS_LOOKING_S = 120
"""After a tap, the phone stays in their hand for this long."""
WAKING_HOURS = range(7, 23)
ALL_HOURS = range(24)

Choice = Callable[[Sent], str]
"""A function that returns the label to tap on a message, or an empty string to leave it alone."""


def owners_choice(card: Sent) -> str:
    """The owner lets Claude work, refuses one wrong fix, and takes each outage. A red build is its author's to mend."""
    if UNWANTED.search(card.text):
        return _first_offered(card, "Discard", "Deny")
    return _first_offered(card, "Push", "Allow for this session", "Allow") or choice_about_an_outage(card)


def choice_about_an_outage(card: Sent) -> str:
    if "Acknowledge" not in labels_of(card):
        return ""
    if KNOWN_TO_BE_HARMLESS in card.text:
        return _first_offered(card, "Mute 1 h")
    return "Acknowledge" if any(name in card.text for name in ALERTS) else ""


def _first_offered(card: Sent, *labels: str) -> str:
    return next((each for each in labels if each in labels_of(card)), "")


class PhoneUser:
    """Looks at the phone at moments that are drawn in advance, and deals with the newest card first."""

    def __init__(
        self, phone: Phone, choose: Choice, hours: range, now: Callable[[], float], chance: random.Random
    ) -> None:
        self.due_at = NEVER
        self._phone = phone
        self._choose = choose
        self._now = now
        self._tapped_at = -NEVER
        self._looks: list[float] = []
        moment = 0.0
        while moment < WEEK_S:
            moment += chance.uniform(*BETWEEN_LOOKS_S)
            if moment % DAY_S // HOUR_S in hours:
                self._looks.append(moment)
        self._looks.append(NEVER)

    async def act(self) -> bool:
        card = next((each for each in reversed(self._phone.received) if each.buttons and self._choose(each)), None)
        if not card:
            self.due_at = NEVER
        elif self.due_at == NEVER:
            self.due_at = self._next_look()
        elif self._now() >= self.due_at:
            await self._phone.tap(card, self._choose(card))
            self._tapped_at = self._now()
            self.due_at = NEVER
            return True
        return False

    def _next_look(self) -> float:
        if self._now() < self._tapped_at + KEEPS_LOOKING_S:
            return self._now() + READING_S
        return self._looks[bisect_left(self._looks, self._now())] + READING_S
