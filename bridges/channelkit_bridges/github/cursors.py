"""How far one list of one repository has been dealt with. Every time is GitHub's."""

from dataclasses import asdict, dataclass, field

from channelkit import Core

# How long an item may take to appear in a list.
LAG_S = 3600


@dataclass(slots=True)
class Cursor:
    key: str
    settled: float
    """What is older is history, or has been dealt with."""
    swept: float
    """When the list was last read all the way back."""
    done: dict[str, int] = field(default_factory=dict)
    """The IDs that have been dealt with and are still listed. For a run, up to which attempt."""
    unfinished: list[str] = field(default_factory=list)
    """Runs to ask about by ID once newer ones have pushed them off the first page."""
    failing: dict[str, int] = field(default_factory=dict)
    """The latest run of each cause that was reported as failed."""

    def note_sweep(self, now: float, listed: set[str]) -> None:
        """`settled` stays a sweep behind: a deletion between two pages hides an item, which the next sweep finds."""
        self.settled, self.swept = max(self.settled, self.swept - LAG_S), now
        self.done = {item: count for item, count in self.done.items() if item in listed}

    async def save(self, core: Core) -> None:
        if (state := asdict(self)) != core.recall(self.key):
            await core.remember(self.key, state)


async def keep_only(core: Core, keys: list[str], now: float) -> None:
    """A list that is new, or is back in the settings, starts now."""
    for key in set(core.recall("cursors", [])) - set(keys):
        await core.remember(key, None)
    await core.remember("cursors", keys)
    for key in keys:
        if not core.recall(key):
            await Cursor(key, now, now).save(core)
