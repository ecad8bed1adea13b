"""What happens during the week, and which news the person is owed. Every version gets the same outside events."""

import random
import re
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from channelkit.testing import until
from devtools.bench.week import bugs
from devtools.bench.week.answers import QUESTIONS
from devtools.bench.week.forge import Forge
from devtools.bench.week.monitor import KNOWN_TO_BE_HARMLESS, STORM, Monitor
from devtools.bench.week.outcomes import FAILS, RECOVERS, OwedNews
from devtools.bench.week.phone import labels_of
from devtools.bench.week.settings import HAS_VOICE
from devtools.bench.week.times import DAY_S, HOUR_S, at
from devtools.bench.week.world import OWNER, World
from tests.support.speech import spoken

COMMANDS = "pytest -q tests/unit", "pytest -q tests/api", "git commit -m 'Save progress'", "npm run build"
BRANCHES = (
    *("dark-mode", "csv-export", "new-footer", "audit-log", "lazy-images", "rate-cards", "gift-wrap"),
    *("order-notes", "tax-rules", "wish-lists", "bulk-import", "saved-carts", "old-browsers", "beta-banner"),
)
"""Teammates break each of these once, on a working day."""
NEVER_MENDED = BRANCHES[-2:]
STORM_ALERTS, STORM_S = 600, 600
FLAPS = 5
UNWATCHED_OUTAGE = "PaymentsDown"
"""It begins while the owner is asleep."""

Happening = Callable[[], Awaitable[object]]
Plan = Iterator[tuple[float, Happening]]


class Story:
    def __init__(self, world: World, forge: Forge, chance: random.Random) -> None:
        self.owed: list[OwedNews] = []
        self.revoked_at = 0.0
        self._world = world
        self._forge = forge
        self._chance = chance
        self._monitor = Monitor(world)

    def timeline(self) -> list[tuple[float, Happening]]:
        plans = self._desk(), self._questions(), self._builds_by_day(), self._builds_by_night(), self._outages()
        return sorted((each for plan in plans for each in plan), key=lambda each: each[0])

    def _desk(self) -> Plan:
        yield at("Mon 08:00"), partial(self._open, "api", "web")
        yield at("Mon 08:30"), self._long_task("api", "Move the billing code to the new client", 12)
        yield at("Mon 08:30"), self._long_task("web", "Upgrade the front end to the new router", 8)
        yield at("Mon 08:31"), partial(self._leave, "api", "web")
        yield at("Wed 22:00"), partial(self._close, "api", "web")
        yield at("Thu 08:30"), partial(self._open, "api", "web")
        yield at("Thu 09:00"), self._long_task("api", "Remove the old billing client", 8)
        yield at("Thu 09:00"), self._revoke_the_teammate
        yield at("Thu 09:01"), partial(self._leave, "api", "web")
        yield at("Thu 09:30"), self._restart_the_hub
        # 0.2 starts no worker in a folder that has a terminal open, so this one is closed for the night.
        yield at("Thu 22:00"), partial(self._close, "api")
        yield at("Fri 09:00"), partial(self._open, "api")
        yield at("Fri 13:00"), partial(self._set_rate_limit, True)
        yield at("Fri 14:00"), partial(self._set_rate_limit, False)

    def _questions(self) -> Plan:
        yield at("Mon 09:00"), partial(self._ask, "coverage")
        yield at("Mon 09:06"), partial(self._world.phone.say, "/status")
        yield at("Mon 19:00"), partial(self._ask, "staging")
        yield at("Tue 10:00"), partial(self._ask, "tests", aloud=HAS_VOICE)
        yield at("Wed 11:00"), partial(self._ask, "changelog")
        yield at("Wed 22:50"), partial(self._ask, "backups")
        yield at("Fri 13:30"), partial(self._ask, "anything")
        yield at("Fri 18:00"), partial(self._ask, "dependencies")
        yield at("Sat 12:00"), partial(self._ask, "release")
        yield at("Sun 20:00"), partial(self._ask, "weekend", aloud=HAS_VOICE)

    def _builds_by_day(self) -> Plan:
        """Claude only explains these, and their authors mend them."""
        for branch in BRANCHES:
            project = self._chance.choice(["api", "web"])
            fails_at = self._chance.randrange(5) * DAY_S + self._chance.uniform(9.5, 18) * HOUR_S
            red_for_s = None if branch in NEVER_MENDED else self._chance.triangular(600, 3 * HOUR_S, 1200)
            yield from self._red_build(project, branch, fails_at, red_for_s)
        yield from self._red_build("web", "font-sizes", at("Thu 04:00"), 6 * HOUR_S)  # No session is open then.
        yield from self._red_build("web", "cookie-notice", at("Fri 13:01"), 2 * HOUR_S)  # Claude is at its limit then.

    def _red_build(self, project: str, branch: str, fails_at: float, red_for_s: float | None) -> Plan:
        push = partial(self._forge.push_other_work, project, branch)
        yield fails_at, partial(push, passes=False)
        if red_for_s:
            yield fails_at + red_for_s, partial(push, passes=True)

    def _builds_by_night(self) -> Plan:
        """Claude tries to fix these. What follows depends on what reaches the remote."""
        yield at("Thu 01:40"), partial(self._forge.push_a_bug, bugs.SHIPPING)
        yield at("Thu 03:10"), partial(self._forge.push_a_bug, bugs.RETRIES)
        mended = {"check.py": bugs.FILES["check.py"].replace("MOST_RETRIES == 3", "MOST_RETRIES == 5")}
        yield at("Thu 11:00"), partial(self._forge.push_source, bugs.RETRIES.branch, mended, "Expect five retries")
        yield at("Fri 02:20"), partial(self._forge.push_a_bug, bugs.CENTS)

    def _outages(self) -> Plan:
        yield from self._flaps("QueueSlow", at("Mon 14:00"))
        yield from self._storm(at("Tue 15:00"), at("Tue 15:50"))
        yield from self._outage(UNWATCHED_OUTAGE, "pay-1", at("Wed 03:10"), at("Wed 04:20"))
        yield from self._outage("LoginDown", "auth-1", at("Thu 16:00"), at("Thu 16:45"))
        yield from self._outage(KNOWN_TO_BE_HARMLESS, "db-2", at("Sat 09:00"), at("Sat 10:50"))

    def _outage(self, name: str, instance: str, begins_at: float, ends_at: float) -> Plan:
        self._owe_news_of(name, begins_at, ends_at)
        yield begins_at, partial(self._monitor.fire, name, instance)
        for moment in range(int(begins_at + HOUR_S), int(ends_at), HOUR_S):
            yield moment, partial(self._monitor.remind, name)
        yield ends_at, partial(self._monitor.resolve, name)

    def _flaps(self, name: str, begins_at: float) -> Plan:
        """It fires for five minutes in every ten. The person is owed its first failure and its last recovery."""
        self._owe_news_of(name, begins_at, begins_at + FLAPS * 600 - 300)
        for number in range(FLAPS):
            yield begins_at + number * 600, partial(self._monitor.fire, name, "jobs-1")
            yield begins_at + number * 600 + 300, partial(self._monitor.resolve, name)

    def _storm(self, begins_at: float, ends_at: float) -> Plan:
        for number in range(STORM_ALERTS):
            name = self._chance.choices(STORM, (1, 4, 20, 20))[0]
            yield begins_at + STORM_S * number / STORM_ALERTS, partial(self._monitor.fire, name, f"host-{number}")
        for name in STORM:
            self._owe_news_of(name, begins_at, ends_at)
            yield ends_at, partial(self._monitor.resolve, name)

    def _owe_news_of(self, name: str, begins_at: float, ends_at: float) -> None:
        self.owed += OwedNews("outage", name, FAILS, begins_at), OwedNews("recovery", name, RECOVERS, ends_at)

    async def _open(self, *names: str) -> None:
        for name in names:
            await self._world.open_session(name)

    async def _close(self, *names: str) -> None:
        for name in names:
            await self._world.close_session(name)

    def _long_task(self, name: str, prompt: str, steps: int) -> Happening:
        result = f"Finished: {prompt.lower()}. All checks pass."
        commands = [(self._chance.choice(COMMANDS), self._chance.uniform(120, 540)) for _ in range(steps)]

        async def type_it() -> None:
            self.owed.append(OwedNews("end of the task", result, "", self._world.now(), DAY_S / 2))
            await self._world.sessions[name].type_task(prompt, [*commands, ("git push origin HEAD", 5)], result)

        return type_it

    async def _leave(self, *names: str) -> None:
        for name in names:
            self._world.phone.note_terminal_command(f"channelkit away, in {name}")
            self._world.rig.project = self._world.projects / name
            done = await self._world.rig.cli("away", "--to", f"telegram:{OWNER}")
            assert done.code == 0, done

    async def _ask(self, word: str, *, aloud: bool = False) -> None:
        phone = self._world.phone
        question, answer = QUESTIONS[word]
        words = f"{re.escape(answer)}|usage limit"
        self.owed.append(OwedNews(f"answer about “{word}”", "", words, self._world.now(), DAY_S / 2))
        if aloud:
            heard = len(phone.received)
            await phone.speak(question, spoken(question))
            await until(lambda: len(phone.received) > heard, 120)  # The speech model works in real time.
        else:
            await phone.say(question)

    async def _revoke_the_teammate(self) -> None:
        """A prompt is open on their phone, and they then tap it."""
        world, phone = self._world, self._world.teammates_phone
        await world.run_until(world.now() + 5)
        card = next(each for each in reversed(phone.received) if "Allow" in labels_of(each))
        world.rig.configure(telegram={"approvers": [str(OWNER)]})
        self.revoked_at = world.now()
        await phone.tap(card, "Allow")

    async def _restart_the_hub(self) -> None:
        await self._world.rig.stop()
        await self._world.start_hub()

    async def _set_rate_limit(self, is_limited: bool) -> None:
        """The limit is that of the person's plan, so a worker, which has an API key, does not meet it."""
        for each in self._world.sessions.values():
            each.is_limited = is_limited
