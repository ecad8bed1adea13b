"""Answers the requests that the `channelkit` command sends to a running hub, such as `status`, `send` and `replay`.

A request is a JSON object whose key `do` names the operation. Only the user can reach the hub's socket, so there is no
gate here.
"""

import getpass
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Sends
from channelkit.api.errors import Rejected
from channelkit.api.messages import Message, Receipt, State, split_chat_id
from channelkit.config.config_file import installed
from channelkit.config.registry import LOCAL
from channelkit.counters import Counters
from channelkit.delivery.event_actions import EventActions
from channelkit.delivery.outcomes import Outcomes
from channelkit.delivery.waits import WaitKind, Waits
from channelkit.hub.away_control import AwayControl
from channelkit.hub.housekeeping import Housekeeping
from channelkit.hub.status import Status
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.event_writer import EventWriter
from channelkit.inbound.pairing import PairingHandler
from channelkit.store import ids
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store
from channelkit.workers.task_control import TaskControl

Reply = dict[str, Any]
CONNECT_TIMEOUT_S = 45
APPLY_TIMEOUT_S = 15
LOOK_AGAIN_S = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Control:
    """The operations. Each returns a JSON object, or raises a `ChannelError` whose text the command prints."""

    store: Store
    bridges: Bridges
    waits: Waits
    event_writer: EventWriter
    pairing_handler: PairingHandler
    event_actions: EventActions
    supervisor: Supervisor
    status: Status
    counters: Counters
    housekeeping: Housekeeping
    away: AwayControl
    outcomes: Outcomes
    tasks: TaskControl

    async def answer(self, request: Mapping[str, Any], env: Mapping[str, str]) -> Reply:
        """Runs one request. `env` is the environment of the command that sent it."""
        operations: dict[str, Callable[..., Awaitable[Reply]]] = {
            "status": self._report,
            "send": partial(self._send, env),
            "wait": self._wait,
            "replay": self._replay,
            "cancel": self._cancel,
            "why": self._why,
            "purge": self._purge,
            "withdraw": self._withdraw,
            "start": lambda bridge: self._start(bridge, env),
            "apply": self._apply,
            "away": self.away.away,
            "back": self.away.back,
            "discard_task": self.tasks.discard,
            "resume_task": self.tasks.resume,
            "check_project": self.tasks.check,
            "expect": self._expect,
            "paired": self._paired,
        }
        arguments = dict(request)
        operation = operations.get(arguments.pop("do", ""))
        if not operation:
            raise Rejected("the hub does not know this request")
        return await operation(**arguments)

    async def _report(self) -> Reply:
        return self.status.for_the_command_line()

    async def _send(
        self,
        env: Mapping[str, str],
        text: str,
        meta: dict[str, str],
        session: str,
        reply_to: str = "",
        instruction: str = "",
        waits: bool = False,
    ) -> Reply:
        """Stores an alert from `channelkit send` or `ask`. It skips the intake, so its text can never answer a
        prompt.
        """
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = LOCAL
        message = Message(
            text, user, meta=meta, session=session, digest_key=user, answer_in=reply_to, instruction=instruction
        )
        if reply_to:
            await self._check_chat(reply_to, env)
        is_probe = meta.get("event") == "probe"

        def admit() -> Receipt:
            receipt = self.event_writer.admit(self.bridges[LOCAL], message, at_once=is_probe)
            # This must be in the same commit. Otherwise the router could first put the event into a turn with others.
            if waits:
                self.store.events.note_waiting_caller(ids.tag_seq(receipt.event_id))
            return receipt

        receipt = await self.store.commit(admit)
        self.counters.accepted[LOCAL] += 1
        return self._progress(self._event(receipt.event_id))

    async def _check_chat(self, chat_id: str, env: Mapping[str, str]) -> None:
        """Checks that an answer can be sent to this chat, and starts its bridge if needed."""
        try:
            bridge, chat = split_chat_id(chat_id)
        except ValueError as error:
            raise Rejected(f"{chat_id} names no chat: {error}") from None
        if bridge not in {*self.bridges, *installed()}:
            raise Rejected(f"{chat_id} names no chat: there is no bridge named {bridge}")
        if bridge not in self.bridges:
            await self._start(bridge, env)
        handle = self.bridges[bridge]
        if not handle.has(Sends):
            raise Rejected(f"the {bridge} bridge cannot send answers")
        await gate.check_chat(self.store, handle, chat)

    async def _wait(self, event_id: str, states: list[str], timeout_s: float) -> Reply:
        """Waits until the event is in one of the states or is done, or the time is up.

        It also looks again at short intervals, since an event can become done with no write to the database.
        """
        deadline = self.store.clock.steady() + timeout_s
        while True:
            event = self._event(event_id)
            is_over = event.state in states or self.outcomes.public(event, whole=False).done
            await self.event_actions.hurry(event_id)
            left_s = deadline - self.store.clock.steady()
            if is_over or left_s <= 0:
                return self._progress(self._event(event_id))
            await self.store.committed.wait(min(left_s, LOOK_AGAIN_S))

    async def _replay(self, event_id: str) -> Reply:
        await self.event_actions.replay(event_id)
        return {}

    async def _cancel(self, event_id: str) -> Reply:
        return {"was_pushed": await self.event_actions.cancel(event_id)}

    async def _why(self, event_ids: list[str]) -> Reply:
        found = filter(None, map(self.store.events.find, event_ids))
        return {"why": {event.event_id: str(self.waits.why(event) or "") for event in found}}

    async def _purge(self, states: list[State], older_than_days: float) -> Reply:
        return {"deleted": await self.housekeeping.purge(states, older_than_days)}

    async def _withdraw(self, event_id: str) -> Reply:
        """Deletes a test event of `doctor`'s that no session has read."""
        await self.store.commit(lambda: self.store.events.delete_unseen(event_id, LOCAL))
        return {}

    async def _start(self, bridge: str, env: Mapping[str, str]) -> Reply:
        """Starts a bridge, and waits until it is running or has failed."""
        self.supervisor.review()
        refusal = self.supervisor.request(bridge, env)
        if refusal:
            raise Rejected(refusal)
        self.supervisor.start_due()
        handle = self.bridges[bridge]
        await handle.changed.until(lambda: handle.phase != "starting", CONNECT_TIMEOUT_S)
        return {"state": handle.state, "detail": handle.problem or handle.detail}

    async def _apply(self, bridge: str) -> Reply:
        """Waits until a bridge no longer runs under its earlier settings, as after a token has been changed.

        A `problem` in the answer means that it still does. A `warning` names a mistake that only keeps people from
        approving.
        """
        self.supervisor.review()
        handle = self.bridges.get(bridge)
        if handle:
            await handle.changed.until(lambda: not handle.outdated and handle.phase != "starting", APPLY_TIMEOUT_S)
        if not handle or handle.is_down:
            return {"problem": ""}
        config_error = handle.config_error()
        return {"problem": config_error} if handle.outdated else {"problem": "", "warning": config_error}

    async def _expect(self, bridge: str, code: str) -> Reply:
        """Starts to watch for the one-time code that `channelkit setup` has shown."""
        self.pairing_handler.expect(bridge, code)
        return {}

    async def _paired(self, bridge: str, timeout_s: float) -> Reply:
        """Waits for someone to send that code, and returns who it was."""
        try:
            async with self.store.clock.timeout(timeout_s):
                message = await self.pairing_handler.claimant(bridge)
        except TimeoutError:
            raise Rejected("nobody sent the code in time; run setup again") from None
        return {"sender": message.sender, "name": message.sender_name, "chat": message.chat}

    def _event(self, event_id: str) -> EventRow:
        event = self.store.events.find(event_id)
        if not event:
            raise Rejected(f"there is no event {event_id}")
        return event

    def _progress(self, event: EventRow) -> Reply:
        """Describes how far an event has come, for a command that waits for it."""
        why = self.waits.why(event)
        worth_telling = WaitKind.NO_SESSION, WaitKind.BUSY, WaitKind.QUEUED
        return asdict(self.outcomes.public(event, whole=False)) | {
            "waits_because": why.reason if why and why.kind in worth_telling else "",
            "queued": self.store.pushes.is_queued(event.seq, event.holder),
        }
