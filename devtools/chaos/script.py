"""What happens, and in which order. The seed decides all of it; the machine decides only how it interleaves."""

import math
import random
from dataclasses import dataclass

from devtools.chaos.faults import FAULTS, KILL_HUB, KILL_THREE_HOSTS, RESTARTS, REVOCATIONS, STOP_SESSION
from devtools.chaos.platforms import MEMBERS, STRANGER

# Every start of a hub logs in to Discord, and after ten the bridge waits two minutes for each. So a long run is
# played in acts, each in a new home.
HUB_RESTARTS_PER_ACT = 8
MOST_EVENTS_PER_ACT = 7000
EVENTS_PER_ROUND = 500
FEWEST_ROUNDS = 10
FAULTS_PER_ROUND = 3
STRANGERS_SHARE = 0.02


@dataclass(frozen=True, slots=True)
class Round:
    events: list[tuple[str, str]]
    """The bridge and the sender of each."""
    faults: list[tuple[str, float]]
    """Each with the share of the round's events that are sent before it strikes."""
    seed: float
    recovers: bool
    """Whether every bridge gets to run again before the next round."""


def acts(seed: int, events: int) -> list[list[Round]]:
    dice = random.Random(seed)
    return [_act(size, dice) for size in _shares(events, math.ceil(events / MOST_EVENTS_PER_ACT))]


def _act(events: int, dice: random.Random) -> list[Round]:
    count = max(FEWEST_ROUNDS, math.ceil(events / EVENTS_PER_ROUND))
    rounds = []
    for names, size in zip(_faults(count, dice), _shares(events, count), strict=True):
        senders = [dice.choice(MEMBERS) for _ in range(size)] + [STRANGER] * math.ceil(size * STRANGERS_SHARE)
        dice.shuffle(senders)
        rounds.append(
            Round(
                [(dice.choice(["webhook", "telegram", "discord"]), sender) for sender in senders],
                [(name, dice.uniform(0.1, 0.8)) for name in names],
                dice.random(),
                recovers=dice.random() < 0.7,
            )
        )
    return rounds


def _faults(count: int, dice: random.Random) -> list[list[str]]:
    """For each round. Every act has every fault: the slow ones once, and the rest dealt from a deck."""
    rounds: list[list[str]] = [[] for _ in range(count)]
    restarts = sorted(RESTARTS - {KILL_HUB})
    restarts += [KILL_HUB] * (min(HUB_RESTARTS_PER_ACT, count * 2 // 3) - len(restarts))
    for names in (restarts, sorted(REVOCATIONS)):
        for name, chosen in zip(names, dice.sample(rounds, len(names)), strict=True):
            chosen.append(name)
    # The stop lasts for many rounds, so it comes early. The three hosts come before it, while pushes reach them.
    first, second = sorted(dice.sample(range(count // 2), 2))
    rounds[first].append(KILL_THREE_HOSTS)
    rounds[second].append(STOP_SESSION)
    others = [name for name in FAULTS if not any(name in names for names in rounds)]
    deck = (name for _ in range(count) for name in dice.sample(others, len(others)))
    return [names + [next(deck) for _ in range(FAULTS_PER_ROUND - len(names))] for names in rounds]


def _shares(total: int, parts: int) -> list[int]:
    return [(total + index) // parts for index in range(parts)]
