"""Records how far the github bridge has got in each list that it polls, so that a restart misses nothing.

Each repository has a cursor for its workflow runs, and one for each kind of comment. They are saved in the hub's
database. Every time in them is on GitHub's clock. A sweep is a poll that reads a list all the way back to the items
that can no longer be new.
"""

from dataclasses import asdict, dataclass, field

from channelkit import Core

LISTING_LAG_S = 3600
"""How long an item may take to appear in GitHub's list."""


@dataclass(slots=True)
class FeedCursor:
    """The saved position in one list. The names of the fields are keys in the hub's database."""

    key: str
    """The name under which this cursor is saved, which is the URL of the list."""
    settled: float
    """Anything that last changed before this time has been handled, or is from before the list was first polled."""
    swept: float
    """When the last sweep took place."""
    done: dict[str, int] = field(default_factory=dict)
    """The items that have been handled and are still listed, by ID. The value is 1, or a run's last handled attempt."""
    unfinished: list[str] = field(default_factory=list)
    """The IDs of the runs that were still in progress. Each is fetched by its ID once it has left the first page."""

    def record_sweep(self, now: float, listed_ids: set[str]) -> None:
        """Advances the cursor after a sweep, and forgets the items that the sweep no longer listed."""
        # `settled` stays one sweep behind. If an item is deleted between the requests for two pages, another moves up
        # a page and is missed, and only the next sweep finds it.
        self.settled = max(self.settled, self.swept - LISTING_LAG_S)
        self.swept = now
        self.done = {item_id: attempt for item_id, attempt in self.done.items() if item_id in listed_ids}

    async def save(self, core: Core) -> None:
        """Writes the cursor to the database, if it has changed."""
        state = asdict(self)
        if state != core.recall(self.key):
            await core.remember(self.key, state)


async def sync_cursors(core: Core, keys: list[str], now: float) -> None:
    """Deletes the cursors of lists that are no longer polled, and starts one at `now` for each list that has none.

    So a repository that is added to the settings, or is added back, brings nothing from before that moment.
    """
    for key in set(core.recall("cursors", [])) - set(keys):
        await core.remember(key, None)
    await core.remember("cursors", keys)
    for key in keys:
        if not core.recall(key):
            await FeedCursor(key, settled=now, swept=now).save(core)
