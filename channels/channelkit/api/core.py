"""What the core offers a running bridge."""

from pathlib import Path
from typing import Any, Protocol

from channelkit.api.messages import Event, Message, Receipt, Room, Tap


class Core(Protocol):
    """A bridge's `self.core`. Call it from the hub's event loop only. Methods that store may raise `Unavailable`."""

    async def receive(self, message: Message) -> Receipt:
        """Gate and store a message. Confirm it to the platform only after this returns."""

    async def tap(self, tap: Tap) -> str:
        """Act on a button press, and return a short line to show whoever pressed it."""

    def admits(self, sender: str, room: Room | None = None, *, bot: bool = False) -> bool:
        """Whether the gate lets this sender speak there, mention rules aside."""

    def approves(self, sender: str) -> bool:
        """Whether this sender is an approver now. Ask before showing a prompt that the bridge itself has kept."""

    def rooms(self) -> list[str]:
        """The keys under `groups` in access.json."""

    def contacts(self) -> list[str]:
        """The senders who may speak in a private chat."""

    async def move_room(self, old: str, new: str) -> None:
        """Carry a room's access rules over when the platform changes its ID."""

    def report(self, problem: str | None, *, topic: str = "", for_s: float | None = None) -> None:
        """Show a problem and its remedy in `status` while the bridge keeps running, or only `for_s` seconds.

        It replaces the one with the same `topic`, and None clears that.
        """

    def refused(self, what: str, remedy: str) -> None:
        """Count something that was turned away before `receive`, such as “a post with a wrong token”.

        `status`, `doctor` and approvers get the count, the time and the remedy. Put no sender's words in either.
        """

    async def back_off(self, failures: int, error: BaseException | None = None) -> None:
        """Sleep before another try: as long as a `Retry` asks, or else for longer with each failure in a row."""

    def recall(self, key: str, default: Any = None) -> Any:
        """A value saved with `remember`."""

    async def remember(self, key: str, value: object) -> None:
        """Save a JSON value, such as a cursor, across restarts. None forgets it."""

    async def append(self, feed: str, entry: dict[str, Any], key: str = "") -> int:
        """Add to a durable feed, for a bridge that is its own platform, and return the entry's rising number.

        A repeated `key` adds nothing and returns the first number. Entries last `hub.keep_days`.
        """

    def read(
        self, feed: str, *, after: int | None = None, before: int | None = None, limit: int = 100
    ) -> list[tuple[int, dict[str, Any]]]:
        """Numbered entries, oldest first: the first ones past `after`, or else the last ones (before `before`).

        A page ends early rather than pass 1 MiB, so only an empty one means that there are no more.
        """

    def attachment_path(self, name: str) -> Path:
        """A fresh, private path in the attachment inbox. `name` may be a sender's; it is made safe."""

    def event(self, event_id: str, *, whole: bool = True) -> Event | None:
        """Any bridge's event. Unless `whole`, long content is cut. Check who is asking before showing it."""

    def events(self, *, before: str = "", limit: int = 50) -> list[Event]:
        """Every bridge's events, newest first, starting below the event `before`. Long content is cut."""

    async def search(
        self, text: str = "", *, state: str = "", bridge: str = "", route: str = "", before: str = "", limit: int = 50
    ) -> list[Event]:
        """Like `events`, for those whose content holds the text. However many are stored, the hub goes on meanwhile."""

    async def audit(self, text: str = "", *, before: int = 0, limit: int = 50) -> list[dict[str, Any]]:
        """What `channelkit audit --json` lists, newest first, each with a `position` for `before`. For approvers."""

    def session_of(self, chat: str) -> str:
        """The name of the session that the chat's next message would go to, if any."""

    async def cancel(self, event_id: str) -> None:
        """Give up on an event that Claude has not seen. Raises `Rejected` for any other."""

    async def replay(self, event_id: str) -> None:
        """Deliver an event again. Raises `Rejected` if there is no such event."""

    async def hurry(self, event_id: str) -> None:
        """Say that a caller waits for this event's answer. It gets a turn of its own, or joins one after 60 s.

        Call this each time that you look at the event for that caller: at least every 30 s, and once it is done.
        Otherwise the caller counts as gone, and the approvers are told if the alert gets no answer.
        """

    def status(self) -> dict[str, Any]:
        """What `channelkit status --json` prints."""

    def metrics(self) -> bytes:
        """The hub's metrics as Prometheus text."""

    async def changed(self, timeout_s: float) -> None:
        """Wait until anything stored or anything in `status` changes, or the time is up.

        Read, then call this with no `await` in between, and no change is missed.
        """

    def now(self) -> float:
        """Unix time on the hub's clock, which tests can move. So can the user: for an interval, see `monotonic`."""

    def monotonic(self) -> float:
        """Seconds for measuring intervals, on the hub's clock."""

    async def sleep(self, seconds: float) -> None:
        """Sleep on the hub's clock."""
