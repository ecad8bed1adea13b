"""What the hub offers a running bridge. `hub/bridge_core.py` implements it."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any, Protocol

from channelkit.api.messages import Command, Conversation, Event, Message, Receipt, Room, Tap
from channelkit.api.needs import Need


class Core(Protocol):
    """A bridge's `self.core`. Call it only from the hub's event loop. A method that stores may raise `Unavailable`."""

    async def receive(self, message: Message) -> Receipt:
        """Passes a message through the gate, and stores it. Confirm it to the platform only after this returns.

        It raises `Rejected` if `Message.to` names no conversation that the message can go to.
        """

    async def tap(self, tap: Tap) -> str:
        """Acts on a button press, and returns a short line to show to whoever pressed it."""

    def admits(self, sender: str, room: Room | None = None, *, bot: bool = False) -> bool:
        """Returns whether the gate lets this sender write there. It does not consider whether a mention is needed."""

    def approves(self, sender: str) -> bool:
        """Returns whether this sender is an approver now. Ask before showing a prompt that the bridge itself
        has kept.
        """

    def rooms(self) -> list[str]:
        """Returns the keys under `groups` in access.json."""

    def contacts(self) -> list[str]:
        """Returns the senders who may write in a private chat."""

    def private_chats(self, sender: str) -> list[str]:
        """Returns the private chats in which a sender has written, starting with the latest."""

    async def move_room(self, old: str, new: str) -> None:
        """Carries a room's access rules over to a new ID, for when the platform changes it."""

    def report(self, problem: str | None, *, topic: str = "", for_s: float | None = None) -> None:
        """Shows a problem and its remedy in `status`, until the bridge stops or `for_s` seconds have passed.

        It replaces any problem with the same `topic`. Pass None to clear that one.
        """

    def refused(self, what: str, remedy: str) -> None:
        """Counts something that the bridge turned away before `receive`, such as “a post with a wrong token”.

        `status`, `doctor` and approvers get the count, the time and the remedy. Put no sender's words in either text.
        """

    async def back_off(self, failures: int, error: BaseException | None = None) -> None:
        """Sleeps before another try: for as long as a `Retry` asks, or else for longer with each failure in a row."""

    def recall(self, key: str, default: Any = None) -> Any:
        """Returns a value that was saved with `remember`."""

    async def remember(self, key: str, value: object) -> None:
        """Saves a JSON value, such as a cursor, so that it outlives a restart. Saving None forgets the key."""

    async def append(self, feed: str, entry: dict[str, Any], key: str = "") -> int:
        """Adds an entry to a feed, and returns its number, which is higher than any before it.

        A feed is a list in the hub's database, for a bridge that has no platform to keep its history. A repeated `key`
        adds nothing, and returns the first entry's number. Entries last for `hub.keep_days`.
        """

    def read(
        self, feed: str, *, after: int | None = None, before: int | None = None, limit: int = 100
    ) -> list[tuple[int, dict[str, Any]]]:
        """Returns a page of a feed's entries with their numbers, oldest first.

        With `after`, they are the first entries past that number. Otherwise they are the last ones, below `before` if
        it is given. A page ends early so as not to pass 1 MiB, so only an empty page means that there are no more.
        """

    def attachment_path(self, name: str) -> Path:
        """Returns a new, private path in the folder for attachments. `name` may be a sender's, since it is made
        safe.
        """

    def event(self, event_id: str, *, whole: bool = True) -> Event | None:
        """Returns an event of any bridge, so check who is asking. Unless `whole` is set, long content is cut."""

    def events(self, *, before: str = "", limit: int = 50) -> list[Event]:
        """Returns every bridge's events, newest first, starting below the event `before`. Long content is cut."""

    async def search(
        self,
        text: str = "",
        *,
        state: str = "",
        outcome: str = "",
        bridge: str = "",
        route: str = "",
        failures_of: Collection[str] = (),
        before: str = "",
        limit: int = 50,
    ) -> list[Event]:
        """Works like `events`, for those that match. A long search does not hold up the hub.

        `text` is a `Search` of each event's ID, content, attributes and replies. `outcome` may also be the state of
        events that have none yet. With `failures_of`, only the newest failure of each of those `Event.group`s matches.
        """

    async def audit(
        self,
        text: str = "",
        *,
        person: str = "",
        since: float = 0,
        until: float = math.inf,
        before: int = 0,
        limit: int = 50,
    ) -> list[dict[str, Any]]:
        """Returns what `channelkit audit --json` lists, newest first. Show it only to approvers.

        `person` is a part of the name or the ID of whoever decided, and the times are Unix times. Each record has a
        `position`, which you can pass as `before` to get the next page.
        """

    def needs(self) -> list[Need]:
        """Returns everything that needs a person now, worst first. Show its prompts and buttons only to approvers."""

    def summary(self, since: float) -> dict[str, Any]:
        """Returns what `channelkit summary --json` prints for the period since a Unix time."""

    def timelines(self) -> dict[str, Any]:
        """Returns the latest `incidents` and `tasks`, as their commands print them. Show them only to approvers."""

    def timeline(self, subject_id: str) -> dict[str, Any] | None:
        """Returns what has happened to an incident, a task or an event, or None. Show it only to approvers."""

    async def commands(self) -> list[Command]:
        """Returns the core's chat commands and the apps', for a platform's menu. It waits for apps that are loading."""

    def session_of(self, chat: str) -> str:
        """Returns the name of the session that the chat's next message would go to, or an empty string."""

    def conversation_of(self, chat: str) -> Conversation | None:
        """Returns the conversation that the chat's next message would go to, or None if that is not known yet."""

    def conversations(self, chat: str) -> list[Conversation]:
        """Returns the open sessions and the latest tasks that an approver in this chat can name in `Message.to`."""

    async def cancel(self, event_id: str) -> bool:
        """Gives up on an event that Claude has not seen. Raises `Rejected` for any other event.

        It returns True if a session has the event already, and so may still read it. Tell the user that.
        """

    async def replay(self, event_id: str, *, only_if_needed: bool = False) -> None:
        """Delivers an event again. Raises `Rejected` if there is no such event.

        With `only_if_needed`, it also raises that unless the event has `needs_a_person`.
        """

    async def hurry(self, event_id: str) -> None:
        """Says that a caller waits for this event's answer. The event gets a turn of its own, or joins one after 60 s.

        Call this each time that you look at the event for that caller: at least every 30 s, and once it is done.
        Otherwise the caller counts as gone, and the approvers are told if the alert gets no answer.
        """

    def status(self) -> dict[str, Any]:
        """Returns what `channelkit status --json` prints."""

    def metrics(self) -> bytes:
        """Returns the hub's metrics as Prometheus text."""

    async def changed(self, timeout_s: float) -> None:
        """Waits until anything stored or anything in `status` changes, or the time is up.

        If you read and then call this with no `await` in between, you miss no change.
        """

    def now(self) -> float:
        """Returns the Unix time on the hub's clock. The user can set that, so use `monotonic` for an interval."""

    def monotonic(self) -> float:
        """Returns a time in seconds for measuring intervals, on the hub's clock, which tests can move."""

    async def sleep(self, seconds: float) -> None:
        """Sleeps on the hub's clock."""
