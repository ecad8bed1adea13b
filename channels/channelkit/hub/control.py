"""What the `channelkit` command asks of a running hub. Only the user can reach its socket."""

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
from channelkit.delivery.interventions import Interventions
from channelkit.delivery.outcomes import Outcomes
from channelkit.delivery.waits import Kind, Waits
from channelkit.hub.away_control import AwayControl
from channelkit.hub.housekeeping import Housekeeping
from channelkit.hub.status import Status
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.admission import Admission
from channelkit.inbound.strangers import Strangers
from channelkit.store import ids
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

Reply = dict[str, Any]
CONNECT_TIMEOUT_S = 45
APPLY_TIMEOUT_S = 15
LOOK_AGAIN_S = 0.5


@dataclass(frozen=True, slots=True)
class Control:
    _store: Store
    _bridges: Bridges
    _waits: Waits
    _admission: Admission
    _strangers: Strangers
    _interventions: Interventions
    _supervisor: Supervisor
    _status: Status
    _counters: Counters
    _housekeeping: Housekeeping
    _away: AwayControl
    _outcomes: Outcomes

    async def answer(self, request: Mapping[str, Any], env: Mapping[str, str]) -> Reply:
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
            "away": self._away.away,
            "back": self._away.back,
            "expect": self._expect,
            "paired": self._paired,
        }
        arguments = dict(request)
        if not (operation := operations.get(arguments.pop("do", ""))):
            raise Rejected("the hub does not know this request")
        return await operation(**arguments)

    async def _report(self) -> Reply:
        return self._status.now()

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
        """Straight to the store: whatever the text says, it is never a verdict."""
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
            receipt = self._admission.admit(self._bridges[LOCAL], message, at_once=is_probe)
            if waits:  # In the same change, or the router could put it into a turn with other events.
                self._store.events.note_waiting_caller(ids.tag_seq(receipt.event_id))
            return receipt

        receipt = await self._store.commit(admit)
        self._counters.accepted[LOCAL] += 1
        return self._progress(self._event(receipt.event_id))

    async def _check_chat(self, chat_id: str, env: Mapping[str, str]) -> None:
        try:
            bridge, chat = split_chat_id(chat_id)
        except ValueError as error:
            raise Rejected(f"{chat_id} names no chat: {error}") from None
        if bridge not in {*self._bridges, *installed()}:
            raise Rejected(f"{chat_id} names no chat: there is no bridge named {bridge}")
        if bridge not in self._bridges:
            await self._start(bridge, env)
        if not (handle := self._bridges[bridge]).has(Sends):
            raise Rejected(f"no answer can go to {bridge}")
        await gate.check_chat(self._store, handle, chat)

    async def _wait(self, event_id: str, states: list[str], timeout_s: float) -> Reply:
        """Until it is in one of the states, or is done, which may come with time alone."""
        deadline = self._store.clock.steady() + timeout_s
        while True:
            event = self._event(event_id)
            is_over = event.state in states or self._outcomes.public(event, whole=False).done
            await self._interventions.hurry(event_id)
            left_s = deadline - self._store.clock.steady()
            if is_over or left_s <= 0:
                return self._progress(self._event(event_id))
            await self._store.committed.wait(min(left_s, LOOK_AGAIN_S))

    async def _replay(self, event_id: str) -> Reply:
        await self._interventions.replay(event_id)
        return {}

    async def _cancel(self, event_id: str) -> Reply:
        return {"was_pushed": await self._interventions.cancel(event_id)}

    async def _why(self, event_ids: list[str]) -> Reply:
        found = filter(None, map(self._store.events.find, event_ids))
        return {"why": {event.event_id: str(self._waits.why(event) or "") for event in found}}

    async def _purge(self, states: list[State], older_than_days: float) -> Reply:
        return {"deleted": await self._housekeeping.purge(states, older_than_days)}

    async def _withdraw(self, event_id: str) -> Reply:
        """For a probe that nobody saw."""
        await self._store.commit(lambda: self._store.events.delete_unseen(event_id, LOCAL))
        return {}

    async def _start(self, bridge: str, env: Mapping[str, str]) -> Reply:
        self._supervisor.review()
        if refusal := self._supervisor.request(bridge, env):
            raise Rejected(refusal)
        self._supervisor.start_due()
        handle = self._bridges[bridge]
        await handle.changed.until(lambda: handle.phase != "starting", CONNECT_TIMEOUT_S)
        return {"state": handle.state, "detail": handle.problem or handle.detail}

    async def _apply(self, bridge: str) -> Reply:
        """Returns once the bridge no longer runs under its earlier settings.

        A `problem` means that it still does. A `warning` names a mistake that only keeps people from approving.
        """
        self._supervisor.review()
        if handle := self._bridges.get(bridge):
            await handle.changed.until(lambda: not handle.outdated and handle.phase != "starting", APPLY_TIMEOUT_S)
        if not handle or handle.is_down:
            return {"problem": ""}
        doubt = handle.doubt()
        return {"problem": doubt} if handle.outdated else {"problem": "", "warning": doubt}

    async def _expect(self, bridge: str, code: str) -> Reply:
        self._strangers.expect(bridge, code)
        return {}

    async def _paired(self, bridge: str, timeout_s: float) -> Reply:
        try:
            async with self._store.clock.timeout(timeout_s):
                message = await self._strangers.claimant(bridge)
        except TimeoutError:
            raise Rejected("nobody sent the code in time; run setup again") from None
        return {"sender": message.sender, "name": message.sender_name, "chat": message.chat}

    def _event(self, event_id: str) -> EventRow:
        if not (event := self._store.events.find(event_id)):
            raise Rejected(f"there is no event {event_id}")
        return event

    def _progress(self, event: EventRow) -> Reply:
        why = self._waits.why(event)
        return asdict(self._outcomes.public(event, whole=False)) | {
            "waits_because": why.reason if why and why.kind in (Kind.NO_SESSION, Kind.BUSY) else "",
            "queued": self._store.pushes.is_queued(event.seq, event.holder),
        }
