"""Builds the core's parts, and lists what they do in the background."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Bridge
from channelkit.approvals.calls import Calls
from channelkit.approvals.copies import Copies
from channelkit.approvals.kinds import PromptKind
from channelkit.approvals.plans import Plans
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
from channelkit.claude.final_answers import FinalAnswers
from channelkit.claude.history import History
from channelkit.claude.hooks import Hooks
from channelkit.claude.inbox_tool import InboxTool
from channelkit.claude.progress import Progress
from channelkit.claude.replies import Replies
from channelkit.claude.tools import Toolbox
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.claude.turn_news import TurnNews
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile
from channelkit.counters import Counters
from channelkit.delivery.handover import Handover
from channelkit.delivery.interventions import Interventions
from channelkit.delivery.outcomes import Outcomes
from channelkit.delivery.router import Router
from channelkit.delivery.typing_indicator import TypingIndicator
from channelkit.delivery.waits import Waits
from channelkit.hub.away_control import AwayControl
from channelkit.hub.bridge_core import BridgeCore
from channelkit.hub.control import Control
from channelkit.hub.file_watch import FileWatch
from channelkit.hub.housekeeping import Housekeeping
from channelkit.hub.lifetime import Lifetime
from channelkit.hub.session_lifecycle import SessionLifecycle
from channelkit.hub.status import Status
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.admission import Admission
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.away_mode import AwayMode
from channelkit.inbound.chat_commands import DECLARED
from channelkit.inbound.commands import CommandParts, Commands
from channelkit.inbound.diff_command import DiffCommand
from channelkit.inbound.intake import Intake
from channelkit.inbound.status_command import StatusCommand
from channelkit.inbound.strangers import Strangers
from channelkit.inbound.taps import Taps
from channelkit.inbound.voice_notes import VoiceNotes
from channelkit.notices.dispatcher import Dispatcher
from channelkit.notices.draft import Facts
from channelkit.notices.events import EventNotices
from channelkit.notices.refusals import Refusals
from channelkit.outbound.file_rules import FileRulebook
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.sender import OutboxSender
from channelkit.schedule import Review, Schedule
from channelkit.sessions.evidence import Evidence
from channelkit.sessions.session import Sessions
from channelkit.store import schema
from channelkit.store.prompts import Kind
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
        self.outcomes = outcomes = Outcomes(store, sessions, waits, config_file)
        router = Router(store, sessions, config_file, waits, Handover(store, bridges, sessions))
        event_notices, refusals = EventNotices(store, config_file), Refusals(store)
        store.events.followers = [event_notices]
        sender.when_lost.append(refusals.count_lost)
        facts = Facts(store=store, config_file=config_file, bridges=bridges, sessions=sessions, waits=waits)
        self.dispatcher = Dispatcher(facts, outbox)
        sender.take_back_notice = self.dispatcher.take_back
        self.lifetime = Lifetime(clock, config_file)
        self.status = status = Status(
            store, self.database, config_file, bridges, sessions, counters, waits, refusals, self.lifetime
        )

        self.copies = copies = Copies(store, bridges, outbox, state / "outbox")
        self.prompts = prompts = Prompts(store, sessions, copies, counters)
        self.calls = calls = Calls(store, sessions, prompts, copies)
        self.relay = relay = Relay(store, sessions, prompts, copies, calls)
        self.plans = plans = Plans(store, sessions, prompts, copies, calls)
        self.posts = posts = Posts(store, bridges, sessions, prompts, copies, outbox)
        self.questions = questions = Questions(store, prompts, copies)
        self.kinds: dict[Kind, PromptKind] = {kind.name: kind for kind in (relay, plans, posts, questions)}
        verdicts = Verdicts(store, bridges, sessions, copies, self.kinds, outbox)

        attachments = AttachmentStore(store, state / "inbox", tasks)
        admission = Admission(store, config_file, bridges, sessions, attachments, tasks, event_notices)
        strangers, away = Strangers(store), AwayMode(store, bridges, sessions, admission)
        rulebook = FileRulebook(state, attachments.folder, config_file, bridges)

        addresses, transcripts = Addresses(store, bridges), TranscriptWatcher(store, sessions, evidence, tasks)
        replies = Replies(
            *(store, bridges, sessions, evidence, outbox, addresses, posts),
            *(AlertAnswers(store), event_notices, state / "outbox"),
        )
        history, inbox = History(store, attachments), InboxTool(store, bridges, sessions, evidence)
        tools = BuiltInTools(store, rulebook, bridges, attachments, addresses, replies, history, inbox)
        progress = Progress(store, bridges, sessions, away, outbox, config_file)
        news = TurnNews(store, bridges, sessions, addresses, away)
        hooks = Hooks(
            store, sessions, evidence, transcripts, copies, calls, relay, plans, questions, progress, news, away
        )
        clients = ClientStatus(store, sessions, transcripts, router)
        FinalAnswers(
            store=store,
            sessions=sessions,
            evidence=evidence,
            addresses=addresses,
            replies=replies,
            away=away,
            tasks=tasks,
        )

        self.lifecycle = SessionLifecycle(
            store=store,
            bridges=bridges,
            sessions=sessions,
            transcripts=transcripts,
            calls=calls,
            questions=questions,
            away=away,
            tasks=tasks,
        )
        self.handlers = Handlers(self.lifecycle, hooks, transcripts, partial(Toolbox, clock, bridges, tools))

        hires = state == config_file.path.parent
        staff = Staff(store, config_file, env, bridges, sessions, self.handlers, tasks, self.lifetime.held, hires=hires)
        orders = Orders(store, bridges, staff, calls, questions, copies)
        command_parts = CommandParts(
            store=store,
            bridges=bridges,
            sessions=sessions,
            waits=waits,
            copies=copies,
            away=away,
            status=StatusCommand(store, sessions, waits, refusals),
            diff=DiffCommand(store, rulebook, outbox, state / "outbox", tasks),
            workers=orders,
        )
        commands = Commands(command_parts, DECLARED)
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
            self.dispatcher.run,
            transcripts.run,
            clients.run,
            housekeeping.run,
            VoiceNotes(store, config_file, bridges, attachments).run,
        ]
        self.files, self.schedule = FileWatch(config_file, bridges), Schedule(clock)
        for changes in (status.changed, store.rolled_back, refusals.counted):
            changes.watchers.append(self.schedule.note_change)
        self.schedule.add(
            self.supervisor.review,
            self.lifecycle.review,
            self.lifecycle.tell_of_failures,
            router.follow_settings,
            clients.look_for_stopped,
            transcripts.review,
            partial(strangers.confirm_pairings, bridges.values()),
            TypingIndicator(store, bridges, waits, tasks).review,
            staff.review,
            self.dispatcher.review,
        )
        reviews_that_write: list[Review] = [
            lambda: prompts.expire(config_file.hub.prompt_ttl_s),
            relay.review,
            posts.review,
            prompts.hold_turns,
            lambda: copies.review(config_file.hub.remind_s),
            sessions.save_overdue,
            outcomes.review,
            progress.review,
            away.review,
            refusals.review,
            orders.deny_unanswered,
        ]
        self.schedule.add(*map(store.review_in_a_change, reviews_that_write))
        self.kinds_that_end_with_the_hub = held = [name for name, kind in self.kinds.items() if kind.ends_with_the_hub]
        for first in (partial(prompts.close_held, held), housekeeping.follow_move):
            tasks.spawn(store.insist(first))
