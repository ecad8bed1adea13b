"""Builds the core's parts, and lists what they do in the background."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Bridge
from channelkit.approvals.calls import Calls
from channelkit.approvals.copies import Copies
from channelkit.approvals.prompts import Prompts
from channelkit.approvals.questions import Questions
from channelkit.approvals.relay import Relay
from channelkit.approvals.verdicts import Verdicts
from channelkit.claude.addresses import Addresses
from channelkit.claude.built_in_tools import BuiltInTools
from channelkit.claude.client_status import ClientStatus
from channelkit.claude.connection import Handlers
from channelkit.claude.denials import Denials
from channelkit.claude.final_answers import FinalAnswers
from channelkit.claude.history import History
from channelkit.claude.hooks import Hooks
from channelkit.claude.inbox_tool import InboxTool
from channelkit.claude.progress import Progress
from channelkit.claude.replies import Replies
from channelkit.claude.tools import Toolbox
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile
from channelkit.counters import Counters
from channelkit.delivery.handover import Handover
from channelkit.delivery.interventions import Interventions
from channelkit.delivery.router import Router
from channelkit.delivery.wait_notices import WaitNotices
from channelkit.delivery.waits import Waits
from channelkit.hub.bridge_core import BridgeCore
from channelkit.hub.control import Control
from channelkit.hub.housekeeping import Housekeeping
from channelkit.hub.session_lifecycle import SessionLifecycle
from channelkit.hub.status import Status
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.admission import Admission
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.commands import Commands
from channelkit.inbound.intake import Intake
from channelkit.inbound.strangers import Strangers
from channelkit.inbound.taps import Taps
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.sender import OutboxSender
from channelkit.sessions.evidence import Evidence
from channelkit.sessions.session import Sessions
from channelkit.store import schema
from channelkit.tasks import Loop, Tasks


class Wiring:
    """Only the hub sees this. Each part gets what it uses, and nothing else."""

    def __init__(self, state: Path, config_file: ConfigFile, clock: Clock, own_bridges: Mapping[str, Bridge]) -> None:
        self.database = state / schema.FILE_NAME
        self.store = store = schema.open_for_writing(self.database, clock)
        self.tasks = tasks = Tasks()
        self.bridges = bridges = Bridges(config_file, clock)
        self.sessions = sessions = Sessions(store)
        counters = Counters()
        evidence = Evidence(store, sessions, counters, tasks)
        self.status = status = Status(store, self.database, config_file, bridges, sessions, counters)

        sender = OutboxSender(store, bridges, config_file, tasks)
        outbox = Outbox(store, bridges, sender)
        waits, interventions = Waits(store, sessions, config_file), Interventions(store)
        router = Router(store, sessions, config_file, waits, Handover(store, bridges))
        notices = WaitNotices(store, bridges, sessions, waits, outbox, tasks)

        copies = Copies(store, bridges, outbox, state / "outbox")
        self.prompts = prompts = Prompts(store, copies, counters)
        self.calls = calls = Calls(store, prompts, copies)
        self.relay = relay = Relay(store, sessions, prompts, copies, calls)
        questions = Questions(store, prompts, copies)
        verdicts = Verdicts(store, bridges, sessions, copies, relay, questions, outbox)

        attachments = AttachmentStore(store, state / "inbox", tasks)
        admission = Admission(store, config_file, sessions, attachments, tasks)
        strangers, commands = Strangers(store, outbox), Commands(store, sessions, waits, copies, outbox)
        intake = Intake(store, bridges, outbox, admission, strangers, commands, verdicts, counters)
        taps = Taps(store, sessions, admission, commands, verdicts)

        addresses, transcripts = Addresses(store, bridges), TranscriptWatcher(store, sessions, evidence)
        replies = Replies(store, bridges, sessions, evidence, outbox, addresses, state / "outbox")
        history, inbox = History(store, attachments), InboxTool(store, bridges, sessions, evidence)
        tools = BuiltInTools(state, store, config_file, bridges, attachments, addresses, replies, history, inbox)
        progress = Progress(store, bridges, sessions, outbox, config_file)
        denials = Denials(store, sessions, addresses, outbox)
        hooks = Hooks(
            store, config_file, sessions, evidence, transcripts, copies, calls, relay, questions, progress, denials
        )
        clients = ClientStatus(store, sessions, transcripts, lambda: router.held_for)
        FinalAnswers(store, sessions, outbox, addresses, replies, tasks)

        housekeeping = Housekeeping(store, config_file, attachments, state / "outbox")
        core_for = partial(BridgeCore, store, intake, taps, attachments, waits, interventions, status)
        self.supervisor = Supervisor(clock, config_file, bridges, sessions, sender, tasks, core_for, own_bridges)
        self.lifecycle = SessionLifecycle(store, sessions, transcripts, calls, questions, tasks)
        self.handlers = Handlers(self.lifecycle, hooks, transcripts, partial(Toolbox, clock, bridges, tools))
        self.control = Control(
            store, bridges, waits, admission, strangers, interventions, self.supervisor, status, counters, housekeeping
        )

        self.loops: list[Loop] = [router.run, notices.run, transcripts.run, clients.run, housekeeping.run]
        self.chores: list[Callable[[], object]] = [
            self.supervisor.review,
            self.lifecycle.review,
            router.follow_settings,
            clients.look_for_stopped,
            self.lifecycle.tell_of_failures,
            partial(strangers.confirm_pairings, bridges.values()),
            partial(store.commit_soon, lambda: prompts.expire(config_file.hub.prompt_ttl_s)),
            partial(store.commit_soon, relay.review),
            partial(store.commit_soon, lambda: copies.review(config_file.hub.remind_s)),
            partial(store.commit_soon, sessions.save_overdue),
            partial(store.commit_soon, progress.update),
        ]
        for first in (prompts.close_held, housekeeping.follow_move):
            tasks.spawn(store.insist(first))
