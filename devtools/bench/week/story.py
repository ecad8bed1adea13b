"""What happens during the week, and which outcomes the person must hear of."""

import random
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha1
from pathlib import Path

import aiohttp

import channelkit
from channelkit.testing import Rig, until
from channelkit.testing.telegram import FakeTelegram
from devtools.bench.week.phone import DAY_S, DAYS, HOUR_S
from devtools.bench.week.world import IS_FIRST_RELEASE, OWNER, World
from tests.support.speech import ESPEAK, MODEL, spoken

COMMANDS = ("pytest -q tests/unit", "pytest -q tests/api", "git commit -m 'Save progress'", "npm run build")
QUESTIONS = {
    "coverage": ("How is coverage now?", "Coverage is at 91%."),
    "staging": ("Is staging up to date?", "Staging has this morning's build."),
    "changelog": ("Does the changelog mention the new limits?", "It does now."),
    "dependencies": ("Any dependencies worth upgrading?", "Two, both minor."),
    "backups": ("Did last night's backups run?", "Yes, all three."),
    "release": ("What is left before the release?", "Only the documentation."),
    "tests": ("Please check why the tests are failing today.", "One test depends on the date. I have mended it."),
    "weekend": ("Please tell me what has changed over the weekend.", "Nothing but the fixes that I reported."),
}
STORM = ("DatabaseDown", "DiskFull", "CheckoutSlow", "SearchSlow")
STORM_ALERTS, STORM_S = 600, 600
CI_FAILURES = 14
TOLD_WITHIN_S = 1200


class Story:
    def __init__(self, world: World) -> None:
        self.world, self.phone = world, world.phone
        self.outcomes: dict[str, Callable[[], bool]] = {}
        """Whether the person has heard of each."""
        self.has_voice = bool(ESPEAK and MODEL.is_dir()) and not IS_FIRST_RELEASE
        world.answers |= {word: answer for word, (_, answer) in QUESTIONS.items()}
        if self.has_voice:
            world.rig.configure(hub={"voice": {"model": str(MODEL), "language": "en"}})

    def timeline(self) -> list[tuple[float, Callable[[], Awaitable[object]]]]:
        chance = self.world.chance
        planned = [
            ("Mon", 8, self.open_both),
            ("Mon", 8.5, partial(self.type_task, "api", "Move the billing code to the new client", 12)),
            ("Mon", 8.5, partial(self.type_task, "web", "Upgrade the front end to the new router", 8)),
            ("Mon", 8.51, self.leave),
            ("Mon", 9, partial(self.ask, "coverage")),
            ("Mon", 9.1, partial(self.phone.say, "/status")),
            ("Mon", 19, partial(self.ask, "staging")),
            ("Tue", 10, partial(self.speak, "tests")),
            ("Tue", 15, self.storm),
            ("Wed", 11, partial(self.ask, "changelog")),
            ("Wed", 22, self.close_both),
            ("Wed", 23, partial(self.ask, "backups")),
            ("Thu", 3, partial(self.fail_ci, 101, "api")),
            ("Thu", 4, partial(self.fail_ci, 102, "web")),
            ("Thu", 8, self.open_both),
            ("Thu", 8.5, partial(self.type_task, "api", "Remove the old billing client", 8)),
            ("Thu", 8.51, self.leave),
            ("Thu", 8.55, self.revoke_colleague),
            ("Thu", 9, self.restart_hub),
            ("Fri", 13, self.hit_rate_limit),
            ("Fri", 18, partial(self.ask, "dependencies")),
            ("Sat", 12, partial(self.ask, "release")),
            ("Sun", 20, partial(self.speak, "weekend")),
        ]
        failures = [
            (
                chance.choice(DAYS[:5]),
                chance.uniform(9.5, 21),
                partial(self.fail_ci, run, chance.choice(["api", "web"])),
            )
            for run in range(201, 201 + CI_FAILURES)
        ]
        events = [(DAYS.index(day) * DAY_S + hour * HOUR_S, event) for day, hour, event in planned + failures]
        return sorted(events, key=lambda each: each[0])

    async def open_both(self) -> None:
        for name in ("api", "web"):
            await self.world.open_session(name)

    async def close_both(self) -> None:
        for name in ("api", "web"):
            await self.world.close_session(name)

    async def type_task(self, name: str, prompt: str, steps: int) -> None:
        chance, result = self.world.chance, f"Finished: {prompt.lower()}. All checks pass."
        commands = [(chance.choice(COMMANDS), chance.uniform(120, 540)) for _ in range(steps)]
        await self.world.sessions[name].type_task(prompt, [*commands, ("git push origin HEAD", 5)], result)
        self.outcomes[f"the task “{prompt}”"] = partial(self.phone.shows, result)

    async def leave(self) -> None:
        """As `channelkit away` in each project does."""
        for name in () if IS_FIRST_RELEASE else self.world.sessions:
            self.phone.taps += 1
            done = await self.world.rig.cli("away", "--session", name, "--to", f"telegram:{OWNER}")
            assert done.code == 0, done

    async def ask(self, word: str) -> None:
        await self.phone.say(QUESTIONS[word][0])
        self._expect_answer(word)

    async def speak(self, word: str) -> None:
        if self.has_voice:
            heard = len(self.phone.received)
            await self.phone.speak(spoken(QUESTIONS[word][0]))
            await until(lambda: len(self.phone.received) > heard, 120)  # The model works in real time.
            self._expect_answer(word)

    def _expect_answer(self, word: str) -> None:
        said = (QUESTIONS[word][1], "without replying", "usage limit")
        since = self.world.now()
        self.outcomes[f"the question about {word}"] = lambda: any(
            self.phone.shows(each, since, since + DAY_S / 2) for each in said
        )

    async def fail_ci(self, number: int, project: str) -> None:
        run = {"id": number, "name": "CI", "conclusion": "failure", "head_branch": f"fix-{number}", "event": "push"}
        run |= {
            "head_sha": sha1(b"%d" % number).hexdigest(),
            "html_url": f"https://github.com/acme/{project}/actions/runs/{number}",
        }
        repository = {"full_name": f"acme/{project}"}
        await self.world.post("ci", {"action": "completed", "workflow_run": run, "repository": repository})
        self._expect_news(f"fix-{number}")

    def _expect_news(self, subject: str) -> None:
        """In Claude's answer or in a notice, and before a working day has passed."""
        self.outcomes[subject] = partial(self.phone.shows, subject, before=self.world.now() + 4 * HOUR_S)

    async def storm(self) -> None:
        world, began = self.world, self.world.now()
        for name in STORM:
            self._expect_news(name)
        for number in range(STORM_ALERTS):
            name = world.chance.choices(STORM, (1, 4, 20, 20))[0]
            labels = {"alertname": name, "severity": "critical" if name == STORM[0] else "warning"}
            alert = {"status": "firing", "labels": labels | {"instance": f"host-{number}"}}
            await world.post("alerts", {"status": "firing", "alerts": [alert], "commonLabels": labels})
            if number % 10 == 9:
                await world.run_until(began + STORM_S * number / STORM_ALERTS)

    async def revoke_colleague(self) -> None:
        """With a card open on their phone, which they then tap."""
        world, colleague = self.world, self.world.colleague
        while not (card := next((each for each in colleague.received if each.buttons), None)):
            await world.run_until(world.now() + 30)
        cards = len(colleague.received)
        world.rig.configure(telegram={"approvers": [str(OWNER)]})
        answer = await colleague.tap(card, card.buttons[0]["callback_data"])
        self.outcomes["the revoked approver's tap is refused, and they get no more cards"] = lambda: (
            "approver" in answer and len(colleague.received) == cards
        )

    async def restart_hub(self) -> None:
        await self.world.rig.stop()
        await self.world.start_hub()

    async def hit_rate_limit(self) -> None:
        world, sessions = self.world, list(self.world.sessions.values())
        for each in sessions:
            each.is_limited = True
        await self.fail_ci(301, "api")
        await world.run_until(world.now() + 1800)
        await self.phone.say("Is anything wrong?")
        await world.run_until(world.now() + 1800)
        for each in sessions:
            each.is_limited = False

    def verdicts(self) -> dict[str, bool]:
        told = {what: is_told() for what, is_told in self.outcomes.items()}
        for claude in self.world.all_sessions:
            assert claude.is_idle, "a turn has never ended"
            told |= {f"the prompt {each}": self.phone.shows(each) for each in claude.asked}
            for at in claude.failed_at:
                told[f"the rate limit at {at:.0f} s"] = self.phone.shows("usage limit", at, at + TOLD_WITHIN_S)
        return told


async def live(folder: Path, seed: int) -> tuple[dict[str, object], str]:
    """Returns the figures, and the conversation."""
    rig = Rig(folder)
    rig.env["PYTHONPATH"] = str(Path(channelkit.__file__).parents[1])  # Connectors are of the same version.
    async with FakeTelegram(rig.clock) as telegram, aiohttp.ClientSession() as http:
        try:
            story = Story(world := World(rig, telegram, http, random.Random(seed)))
            await world.begin()
            for moment, happen in story.timeline():
                await world.run_until(moment)
                await happen()
            await world.run_until(len(DAYS) * DAY_S)
            return _figures(story), world.phone.conversation()
        finally:
            await rig.close()


def _figures(story: Story) -> dict[str, object]:
    told, phone, world = story.verdicts(), story.phone, story.world
    return {
        "notifications": phone.notifications,
        "taps": phone.taps,
        "phone_characters": sum(len(each.text) for each in phone.received),
        "claude_characters": sum(each.characters for each in world.all_sessions),
        "outcomes": len(told),
        "untold": [what for what, is_told in told.items() if not is_told],
    }
