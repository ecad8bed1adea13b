"""Builds the core's parts, and lists what they do in the background."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Bridge
from channelkit.approvals.calls import Calls
from channelkit.approvals.copies import Copies
from channelkit.approvals.posts import Posts
from channelkit.approvals.prompts import Prompts
from channelkit.approvals.questions import Questions
from channelkit.approvals.relay import Relay
from channelkit.approvals.verdicts import Verdicts
from channelkit.claude.addresses import Addresses
from channelkit.claude.alert_answers import AlertAnswers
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
from channelkit.delivery.escalation import Escalation
from channelkit.delivery.handover import Handover
from channelkit.delivery.interventions import Interventions
from channelkit.delivery.outcomes import Outcomes
from channelkit.delivery.router import Router
from channelkit.delivery.wait_notices import WaitNotices
from channelkit.delivery.waits import Waits
from channelkit.hub.away_control import AwayControl
from channelkit.hub.bridge_core import BridgeCore
from channelkit.hub.control import Control
from channelkit.hub.housekeeping import Housekeeping
from channelkit.hub.lifetime import Lifetime
from channelkit.hub.session_lifecycle import SessionLifecycle
from channelkit.hub.status import Status
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.admission import Admission
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.away_mode import AwayMode
from channelkit.inbound.commands import Commands
from channelkit.inbound.diff_command import DiffCommand
from channelkit.inbound.intake import Intake
from channelkit.inbound.refusals import Refusals
from channelkit.inbound.status_command import StatusCommand
from channelkit.inbound.strangers import Strangers
from channelkit.inbound.taps import Taps
from channelkit.inbound.voice_notes import VoiceNotes
from channelkit.inbound.worker_commands import WorkerCommands
from channelkit.outbound.file_rules import FileRulebook
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.sender import OutboxSender
from channelkit.sessions.evidence import Evidence
from channelkit.sessions.session import Sessions
from channelkit.store import schema
from channelkit.tasks import Loop, Tasks
from channelkit.workers.orders import Orders
from channelkit.workers.staff import Staff


class Wiring:
    """Only the hub sees this. Each part gets what it uses, and nothing else."""

    def __init__(
        self,
        state: Path,
        config_file: ConfigFile,
        clock: Clock,
        own_bridges: Mapping[str, Bridge],
        env: Mapping[str, str],
    ) -> None:
        self.database = state / schema.FILE_NAME
        self.store = store = schema.open_for_writing(self.database, clock)
        self.tasks = tasks = Tasks()
        self.bridges = bridges = Bridges(config_file, clock)
        self.sessions = sessions = Sessions(store)
        counters = Counters()
        self.evidence = evidence = Evidence(store, sessions, counters, tasks)

        sender = OutboxSender(store, bridges, config_file, tasks)
        outbox = Outbox(store, bridges, sender)
        waits, interventions = Waits(store, sessions, config_file), Interventions(store)
        outcomes = Outcomes(store, sessions, waits)
        router = Router(store, sessions, config_file, waits, Handover(store, bridges))
        notices = WaitNotices(store, bridges, waits, outbox, tasks)
        self.escalation = Escalation(store, bridges, config_file, waits, outbox)
        self.lifetime, refusals = Lifetime(clock, config_file), Refusals(store, bridges, outbox)
        sender.when_lost.append(refusals.count_lost)
        self.status = status = Status(
            store, self.database, config_file, bridges, sessions, counters, waits, refusals, self.lifetime
        )

        self.copies = copies = Copies(store, bridges, outbox, state / "outbox")
        self.prompts = prompts = Prompts(store, copies, counters)
        self.calls = calls = Calls(store, prompts, copies)
        self.posts = posts = Posts(bridges, prompts, copies, outbox)
        self.relay = relay = Relay(store, sessions, prompts, copies, calls, posts)
        self.questions = questions = Questions(store, prompts, copies)
        verdicts = Verdicts(store, bridges, sessions, copies, relay, questions, outbox)

        attachments = AttachmentStore(store, state / "inbox", tasks)
        admission = Admission(store, config_file, bridges, sessions, attachments, tasks)
        strangers, away = Strangers(store, outbox), AwayMode(store, bridges, sessions, admission, outbox)
        rulebook = FileRulebook(state, attachments.folder, config_file, bridges)

        addresses, transcripts = Addresses(store, bridges), TranscriptWatcher(store, sessions, evidence)
        replies = Replies(
            store, bridges, sessions, evidence, outbox, addresses, posts, AlertAnswers(store), state / "outbox"
        )
        history, inbox = History(store, attachments), InboxTool(store, bridges, sessions, evidence)
        tools = BuiltInTools(store, rulebook, bridges, attachments, addresses, replies, history, inbox)
        progress = Progress(store, bridges, sessions, away, outbox, config_file)
        denials = Denials(store, sessions, addresses, away, outbox)
        hooks = Hooks(
            store,
            config_file,
            sessions,
            evidence,
            transcripts,
            copies,
            calls,
            relay,
            questions,
            progress,
            denials,
            away,
        )
        clients = ClientStatus(store, sessions, transcripts, lambda: router.held_for)
        FinalAnswers(store, sessions, outbox, addresses, replies, away, tasks)

        self.lifecycle = SessionLifecycle(store, sessions, transcripts, calls, questions, away, tasks)
        self.handlers = Handlers(self.lifecycle, hooks, transcripts, partial(Toolbox, clock, bridges, tools))

        staff = Staff(
            store,
            config_file,
            env,
            bridges,
            sessions,
            self.handlers,
            outbox,
            tasks,
            self.lifetime.held,
            hires=state == config_file.path.parent,
        )
        orders = Orders(store, bridges, staff, calls, questions, copies, outbox)
        diff = DiffCommand(store, rulebook, outbox, state / "outbox", tasks)
        commands = Commands(
            store,
            sessions,
            waits,
            copies,
            StatusCommand(store, sessions, waits, refusals),
            diff,
            away,
            WorkerCommands(store, sessions, orders),
            outbox,
        )
        intake = Intake(store, sessions, outbox, admission, strangers, commands, verdicts, counters)
        taps = Taps(store, sessions, admission, commands, verdicts)

        housekeeping = Housekeeping(store, config_file, attachments, state / "outbox", self.database)
        core_for = partial(
            BridgeCore, store, sessions, intake, taps, attachments, outcomes, interventions, refusals, status
        )
        self.supervisor = Supervisor(clock, config_file, bridges, sessions, sender, tasks, core_for, own_bridges)
        self.control = Control(
            *(store, bridges, waits, admission, strangers, interventions, self.supervisor, status, counters),
            *(housekeeping, AwayControl(store, bridges, sessions, away), outcomes),
        )

        self.loops: list[Loop] = [
            router.run,
            notices.run,
            self.escalation.run,
            transcripts.run,
            clients.run,
            housekeeping.run,
            VoiceNotes(store, config_file, bridges, attachments, outbox).run,
        ]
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
            partial(store.commit_soon, away.review),
            partial(store.commit_soon, refusals.review),
            staff.review,
            partial(store.commit_soon, orders.deny_unanswered),
        ]
        for first in (prompts.close_held, housekeeping.follow_move):
            tasks.spawn(store.insist(first))
