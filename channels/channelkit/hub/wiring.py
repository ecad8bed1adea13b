"""The core's parts, wired together. It knows neither sockets nor MCP."""

from pathlib import Path

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.approvals.prompts import Prompts
from channelkit.approvals.questions import Questions
from channelkit.approvals.relay import Relay
from channelkit.approvals.verdicts import Verdicts
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile
from channelkit.counters import Counters
from channelkit.delivery.ledger import Ledger
from channelkit.delivery.router import Router
from channelkit.delivery.wait_notices import WaitNotices
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.commands import Commands
from channelkit.inbound.intake import Intake
from channelkit.inbound.strangers import Strangers
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Sessions
from channelkit.store import schema
from channelkit.store.database import Database
from channelkit.tasks import Tasks


class Engine:
    def __init__(self, state: Path, config_file: ConfigFile, clock: Clock) -> None:
        self.state = state
        self.config_file = config_file
        self.clock = clock
        self.db = db = Database(schema.open_for_writing(state / schema.FILE_NAME), clock)
        self.slots: dict[str, BridgeHandle] = {}
        self.tasks = Tasks()
        self.counters = Counters()
        self.sessions = Sessions(db)
        self.ledger = Ledger(db, self.counters)
        self.router = Router(db, self.slots, self.sessions, self.ledger, config_file)
        self.outbox = Outbox(db, self.slots, config_file, self.tasks)
        self.attention = WaitNotices(db, self.slots, self.sessions, self.outbox, self.tasks)
        self.prompts = Prompts(db, self.slots, self.outbox, self.counters)
        self.relay = Relay(db, self.sessions, self.prompts)
        self.questions = Questions(db, self.prompts)
        self.intake = Intake(
            db=db,
            slots=self.slots,
            config_file=config_file,
            router=self.router,
            outbox=self.outbox,
            verdicts=Verdicts(db, self.sessions, self.prompts, self.relay, self.questions, self.outbox),
            commands=Commands(db, self.sessions, self.outbox),
            strangers=Strangers(db, self.outbox),
            inbox=AttachmentStore(db, state / "inbox"),
            counters=self.counters,
            tasks=self.tasks,
        )

    async def replay(self, event_id: str) -> None:
        self.ledger.replay(event_id)
        self.router.wake()
        await self.db.durable()

    def stir(self) -> None:
        """Call after a session or a bridge changes state."""
        self.router.wake()
        self.db.changed.fire()
