"""What the `channelkit` command asks of a running hub. Only the user can reach its socket."""

import getpass
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from typing import Any

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Bridge
from channelkit.api.errors import Rejected
from channelkit.api.messages import Message
from channelkit.config.registry import LOCAL
from channelkit.config.settings import Settings
from channelkit.delivery.choosing import choose_for, why_no_session
from channelkit.hub.status import status
from channelkit.hub.supervisor import Supervisor
from channelkit.hub.wiring import Engine
from channelkit.store import events
from channelkit.store.database import Row

Reply = dict[str, Any]
CONNECT_TIMEOUT_S = 45


class Control:
    def __init__(self, engine: Engine, supervisor: Supervisor) -> None:
        self._engine = engine
        self._db = engine.db
        self._supervisor = supervisor
        self._local = engine.slots[LOCAL] = BridgeHandle(LOCAL, engine.config_file, {})
        self._local.loaded, self._local.bound, self._local.phase = Bridge(), True, "running"
        self._local.loaded.name, self._local.loaded.settings = LOCAL, Settings.model_construct()

    async def answer(self, request: Mapping[str, Any], env: Mapping[str, str]) -> Reply:
        operations: dict[str, Callable[..., Awaitable[Reply]]] = {
            "status": self._status,
            "send": self._send,
            "wait": self._wait,
            "replay": self._replay,
            "withdraw": self._withdraw,
            "start": lambda bridge: self._start(bridge, env),
            "expect": self._expect,
            "paired": self._paired,
        }
        arguments = dict(request)
        if not (operation := operations.get(arguments.pop("do", ""))):
            raise Rejected(
                "the running hub is of another version and does not know this request; run `channelkit stop`"
            )
        return await operation(**arguments)

    async def _status(self) -> Reply:
        return status(self._engine)

    async def _send(self, text: str, meta: dict[str, str], session: str) -> Reply:
        """Straight to the store: whatever the text says, it is never a verdict."""
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = LOCAL
        message = Message(text, user, meta=meta, session=session, digest_key=user)
        receipt = self._engine.intake.store(self._local, message, None)
        await self._db.durable()
        self._engine.counters.accepted[LOCAL] += 1
        return self._progress(self._event(receipt.event_id))

    async def _wait(self, event_id: str, states: list[str], timeout_s: float) -> Reply:
        await self._db.changed.until(lambda: self._event(event_id)["state"] in states, timeout_s)
        return self._progress(self._event(event_id))

    async def _replay(self, event_id: str) -> Reply:
        await self._engine.replay(event_id)
        return {}

    async def _withdraw(self, event_id: str) -> Reply:
        """For a probe that nobody saw."""
        query = f"DELETE FROM events WHERE seq = ? AND bridge = ? AND {events.OPEN}"
        self._db.write(query, events.event_seq(event_id), LOCAL)
        await self._db.durable()
        return {}

    async def _start(self, bridge: str, env: Mapping[str, str]) -> Reply:
        self._supervisor.review()
        if refusal := self._supervisor.request(bridge, env):
            raise Rejected(refusal)
        self._supervisor.start_due()
        handle = self._engine.slots[bridge]
        await self._db.changed.until(lambda: handle.phase != "starting", CONNECT_TIMEOUT_S)
        return {"state": handle.state, "detail": handle.problem or handle.detail}

    async def _expect(self, bridge: str, code: str) -> Reply:
        self._engine.intake.strangers.expect(bridge, code)
        return {}

    async def _paired(self, bridge: str, timeout_s: float) -> Reply:
        try:
            async with self._engine.clock.timeout(timeout_s):
                message = await self._engine.intake.strangers.claimant(bridge)
        except TimeoutError:
            raise Rejected("nobody sent the code in time; run setup again") from None
        return {"sender": message.sender, "name": message.sender_name, "chat": message.chat}

    def _event(self, event_id: str) -> Row:
        if not (event := events.find(self._db, event_id)):
            raise Rejected(f"there is no event {event_id}")
        return event

    def _progress(self, event: Row) -> Reply:
        sessions = self._engine.sessions
        unrouted = event["state"] == "stored" and not choose_for(self._db, sessions, event)
        queued = self._db.value("SELECT max(queued) FROM pushes WHERE seq = ?", event["seq"])
        return asdict(events.as_event(self._db, event, whole=False)) | {
            "waits_because": why_no_session(self._db, sessions, event) if unrouted else "",
            "queued": bool(queued),
        }
