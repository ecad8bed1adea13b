"""Builds all the parts of the hub, connects them, and lists what they do in the background.

The parts are built from the lowest layer up, and each is given only the others that it uses.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Bridge
from channelkit.approvals.app_questions import AppQuestions
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import PendingCalls
from channelkit.approvals.incident_notes import IncidentNotes
from channelkit.approvals.kinds import PromptKind
from channelkit.approvals.plans import Plans
from channelkit.approvals.posts import Posts
from channelkit.approvals.prompts import Prompts
from channelkit.approvals.questions import Questions
from channelkit.approvals.relay import Relay
from channelkit.approvals.reviews import Reviews
from channelkit.approvals.verdicts import Verdicts
from channelkit.apps.commands import AppCommands
from channelkit.apps.context import ContextParts
from channelkit.apps.filters import AppFilters
from channelkit.apps.host import AppHost
from channelkit.apps.outcome_handlers import OutcomeHandlers
from channelkit.apps.tools import AppTools
from channelkit.background import Background, Loop
from channelkit.claude.addresses import AddressResolver
from channelkit.claude.alert_answers import AlertAnswers
from channelkit.claude.blocked_turns import BlockedTurnReporter
from channelkit.claude.built_in_tools import BuiltInTools
from channelkit.claude.client_status import ClientStatus
from channelkit.claude.connection import Handlers
from channelkit.claude.final_answers import FinalAnswers
from channelkit.claude.history import History
from channelkit.claude.hooks import Hooks
from channelkit.claude.inbox_tool import InboxTool
from channelkit.claude.progress import Progress
from channelkit.claude.replies import Replies
from channelkit.claude.step_recorder import StepRecorder
from channelkit.claude.tools import Toolbox
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.clock import Clock, Signal
from channelkit.config.config_file import ConfigFile
from channelkit.counters import Counters
from channelkit.delivery.event_actions import EventActions
from channelkit.delivery.outcomes import Outcomes
from channelkit.delivery.pusher import EventPusher
from channelkit.delivery.router import Router
from channelkit.delivery.typing_indicator import TypingIndicator
from channelkit.delivery.waits import Waits
from channelkit.hub.away_control import AwayControl
from channelkit.hub.bridge_core import BridgeCore
from channelkit.hub.control import Control
from channelkit.hub.cron import Cron
from channelkit.hub.file_watch import FileWatch
from channelkit.hub.housekeeping import Housekeeping
from channelkit.hub.idle_timer import IdleTimer
from channelkit.hub.session_lifecycle import SessionLifecycle
from channelkit.hub.status import Status
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.away_mode import AwayMode
from channelkit.inbound.commands import CommandParts, Commands
from channelkit.inbound.diff_command import DiffCommand
from channelkit.inbound.event_writer import EventWriter
from channelkit.inbound.incident_commands import IncidentCommands
from channelkit.inbound.intake import Intake
from channelkit.inbound.pairing import PairingHandler
from channelkit.inbound.status_command import StatusCommand
from channelkit.inbound.taps import Taps
from channelkit.inbound.voice_notes import VoiceNotes
from channelkit.incidents.tracker import IncidentTracker
from channelkit.notices.dispatcher import Dispatcher
from channelkit.notices.draft import NoticeContext
from channelkit.notices.events import EventNotices
from channelkit.notices.incident_cards import IncidentCards
from channelkit.notices.refusals import Refusals
from channelkit.outbound.file_rules import FileRulesBuilder
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.sender import OutboxSender
from channelkit.schedule import Review, Schedule
from channelkit.sessions.evidence import EvidenceRecorder
from channelkit.sessions.session import Sessions
from channelkit.store import schema
from channelkit.store.prompts import Kind
from channelkit.tasks.assignment import TaskAssigner
from channelkit.tasks.results import FixResults
from channelkit.views.needs import Needs
from channelkit.views.timelines import Timelines
from channelkit.workers import user_rules
from channelkit.workers.backoff import Backoff
from channelkit.workers.changes import ChangeMaker
from channelkit.workers.cleanup import TaskCleanup
from channelkit.workers.commands import WorkerCommands
from channelkit.workers.daily_costs import DailyCosts
from channelkit.workers.pool import WorkerPool
from channelkit.workers.project_list import ProjectList
from channelkit.workers.prompt_watch import PromptWatch
from channelkit.workers.pushing import ChangePusher
from channelkit.workers.reports import ReportHandler
from channelkit.workers.task_control import TaskControl
from channelkit.workers.task_copies import TaskCopies
from channelkit.workers.worker_config import WorkerConfig


class Wiring:
    """The hub's parts. Only `hub.py` may import this."""

    def __init__(
        self,
        state: Path,
        config_file: ConfigFile,
        clock: Clock,
        own_bridges: Mapping[str, Bridge],
        env: Mapping[str, str],
    ) -> None:
        spool = state / "outbox"
        is_the_main_hub = state == config_file.path.parent

        # The database, the bridges and the sessions, which nearly every other part uses.
        self.database = state / schema.FILE_NAME
        self.store = store = schema.open_for_writing(self.database, clock)
        self.background = background = Background()
        self.bridges = bridges = Bridges(config_file, clock)
        self.sessions = sessions = Sessions(store)
        counters = Counters()
        self.evidence = evidence = EvidenceRecorder(store, sessions, counters, background)

        # Sending messages to platforms, and pushing events to sessions.
        sender = OutboxSender(store, bridges, config_file, background)
        outbox = Outbox(store, bridges, sender)
        waits = Waits(store, sessions, config_file)
        event_actions = EventActions(store)
        self.outcomes = outcomes = Outcomes(store, sessions, waits, config_file)
        router = Router(store, sessions, config_file, waits, EventPusher(store, bridges, sessions))

        # The user's apps.
        self.apps = apps = AppHost(
            clock=clock, config_file=config_file, bridges=bridges, background=background, follows_config=is_the_main_hub
        )
        outcome_handlers = OutcomeHandlers(store, apps, outcomes)

        # Incidents and their cards.
        incidents = IncidentTracker(store, config_file)
        incident_cards = IncidentCards(
            store=store,
            config_file=config_file,
            bridges=bridges,
            sessions=sessions,
            waits=waits,
            outbox=outbox,
            tracker=incidents,
        )
        sender.when_edit_is_lost.append(incident_cards.replace_if_it_has_an_answer)

        # Notices and the status.
        event_notices = EventNotices(store, config_file)
        refusals = Refusals(store)
        store.events.listeners = [event_notices, incidents, outcome_handlers]
        sender.when_lost.append(refusals.count_lost)
        facts = NoticeContext(
            store=store,
            config_file=config_file,
            bridges=bridges,
            sessions=sessions,
            waits=waits,
            incidents=incidents,
            incident_cards=incident_cards,
        )
        self.dispatcher = Dispatcher(facts, outbox)
        sender.take_back_notice = self.dispatcher.take_back
        self.idle_timer = IdleTimer(clock, config_file)
        self.status = status = Status(
            store=store,
            database=self.database,
            config_file=config_file,
            bridges=bridges,
            sessions=sessions,
            counters=counters,
            waits=waits,
            refusals=refusals,
            idle_timer=self.idle_timer,
            apps=apps,
        )

        # Prompts, their cards and their answers.
        self.approver_cards = approver_cards = ApproverCards(store, bridges, outbox, spool)
        self.prompts = prompts = Prompts(store, sessions, approver_cards, counters)
        self.calls = calls = PendingCalls(store, sessions, prompts, approver_cards)
        self.relay = relay = Relay(store, sessions, prompts, approver_cards, calls)
        self.plans = plans = Plans(store, sessions, prompts, approver_cards, calls)
        self.posts = posts = Posts(store, bridges, sessions, prompts, approver_cards, outbox)
        self.questions = questions = Questions(store, prompts, approver_cards)
        copies = TaskCopies(store, state, env)
        reviews = Reviews(store, sessions, prompts, approver_cards, copies.patches)
        app_questions = AppQuestions(store, prompts, approver_cards)
        kinds = relay, plans, posts, questions, reviews, app_questions
        self.kinds: dict[Kind, PromptKind] = {kind.name: kind for kind in kinds}
        self.app_contexts = app_contexts = ContextParts(
            store=store, bridges=bridges, sessions=sessions, outbox=outbox, questions=app_questions, host=apps
        )
        verdicts = Verdicts(store, bridges, sessions, approver_cards, self.kinds, outbox)

        # Storing events and their files.
        app_filters = AppFilters(store, apps, incidents, background)
        attachments = AttachmentStore(store, state / "inbox", background)
        event_writer = EventWriter(
            store,
            config_file,
            bridges,
            sessions,
            attachments,
            background,
            event_notices,
            incidents,
            FixResults(store, incidents),
            app_filters,
        )
        pairing_handler = PairingHandler(store)
        away = AwayMode(store, bridges, sessions, event_writer)
        rules_builder = FileRulesBuilder(state, attachments.folder, config_file, bridges)

        # Claude's tools, and Claude Code's hooks.
        addresses = AddressResolver(store, bridges)
        transcripts = TranscriptWatcher(store, sessions, evidence, background)
        replies = Replies(
            store=store,
            bridges=bridges,
            sessions=sessions,
            evidence=evidence,
            outbox=outbox,
            addresses=addresses,
            posts=posts,
            alert_answers=AlertAnswers(store),
            notices=event_notices,
            incident_cards=incident_cards,
            spool=spool,
        )
        tools = BuiltInTools(
            store=store,
            rules_builder=rules_builder,
            bridges=bridges,
            attachments=attachments,
            addresses=addresses,
            replies=replies,
            history=History(store, attachments),
            inbox_tool=InboxTool(store, bridges, sessions, evidence),
        )
        progress = Progress(
            store=store, bridges=bridges, sessions=sessions, away=away, outbox=outbox, config_file=config_file
        )
        hooks = Hooks(
            store=store,
            sessions=sessions,
            evidence=evidence,
            transcripts=transcripts,
            approver_cards=approver_cards,
            calls=calls,
            relay=relay,
            plans=plans,
            questions=questions,
            progress=progress,
            steps=StepRecorder(store),
            blocked_turns=BlockedTurnReporter(store, bridges, sessions, addresses, away),
            away=away,
        )
        clients = ClientStatus(store, sessions, transcripts, router)
        # Nothing calls this part. It watches the sessions' table, and starts by itself when a turn has ended.
        FinalAnswers(
            store=store,
            sessions=sessions,
            evidence=evidence,
            addresses=addresses,
            replies=replies,
            away=away,
            background=background,
        )
        self.lifecycle = SessionLifecycle(
            store=store,
            bridges=bridges,
            sessions=sessions,
            transcripts=transcripts,
            calls=calls,
            questions=questions,
            away=away,
            background=background,
        )
        toolbox = partial(Toolbox, clock, bridges, tools, AppTools(app_contexts, addresses, user_rules.read))
        self.handlers = Handlers(self.lifecycle, hooks, transcripts, toolbox)

        # Tasks, their workers and their changes.
        assigner = TaskAssigner(store, sessions)
        costs = DailyCosts(store)
        backoff = Backoff(store)
        project_list = ProjectList(store, sessions, costs, env, config_file if is_the_main_hub else None)
        project_list.follow()
        pool = WorkerPool(
            store=store,
            config_file=config_file,
            bridges=bridges,
            sessions=sessions,
            handlers=self.handlers,
            background=background,
            keep_hub=self.idle_timer.held,
            project_list=project_list,
            worker_config=WorkerConfig(config_file, env, bridges, apps),
            copies=copies,
            backoff=backoff,
            reports=ReportHandler(
                store=store,
                costs=costs,
                backoff=backoff,
                evidence=evidence,
                changes=ChangeMaker(store, copies, reviews),
            ),
            changed=Signal(clock),
        )
        prompt_watch = PromptWatch(
            store=store, bridges=bridges, pool=pool, calls=calls, questions=questions, approver_cards=approver_cards
        )
        change_pusher = ChangePusher(
            store=store,
            sessions=sessions,
            copies=copies,
            reviews=reviews,
            background=background,
            keep_hub=self.idle_timer.held,
            after_each=pool.note_left_files,
        )
        task_control = TaskControl(store=store, sessions=sessions, pool=pool, reviews=reviews)
        task_cleanup = TaskCleanup(
            store=store, config_file=config_file, sessions=sessions, pool=pool, copies=copies, reviews=reviews
        )

        # What comes in from bridges: messages, chat commands and taps.
        command_parts = CommandParts(
            store=store,
            bridges=bridges,
            sessions=sessions,
            waits=waits,
            approver_cards=approver_cards,
            away=away,
            status=StatusCommand(store, sessions, waits, refusals, apps.problems),
            diff=DiffCommand(store, rules_builder, outbox, spool, background),
            incidents=IncidentCommands(store, outbox, incidents),
            workers=WorkerCommands(store=store, pool=pool, assigner=assigner),
            declared=AppCommands(app_contexts, background, self.idle_timer.held).declared,
        )
        commands = Commands(command_parts, apps.loaded)
        intake = Intake(
            store=store,
            sessions=sessions,
            outbox=outbox,
            attachments=attachments,
            event_writer=event_writer,
            pairing_handler=pairing_handler,
            assigner=assigner,
            commands=commands,
            verdicts=verdicts,
            counters=counters,
        )
        taps = Taps(store, sessions, event_writer, commands, verdicts)

        # Running the bridges, and answering the `channelkit` command.
        def core_for(handle: BridgeHandle) -> BridgeCore:
            return BridgeCore(
                store=store,
                sessions=sessions,
                intake=intake,
                taps=taps,
                attachments=attachments,
                outcomes=outcomes,
                event_actions=event_actions,
                refusals=refusals,
                status=status,
                needs=Needs(store, sessions, approver_cards),
                timelines=Timelines(store, waits),
                handle=handle,
            )

        housekeeping = Housekeeping(store, config_file, attachments, spool, self.database)
        self.supervisor = Supervisor(
            clock=clock,
            config_file=config_file,
            bridges=bridges,
            sessions=sessions,
            sender=sender,
            background=background,
            core_for=core_for,
            own_bridges=own_bridges,
        )
        self.control = Control(
            store=store,
            bridges=bridges,
            waits=waits,
            event_writer=event_writer,
            pairing_handler=pairing_handler,
            event_actions=event_actions,
            supervisor=self.supervisor,
            status=status,
            counters=counters,
            housekeeping=housekeeping,
            away=AwayControl(store, bridges, sessions, away),
            outcomes=outcomes,
            tasks=task_control,
        )

        cron = Cron(
            store=store,
            config_file=config_file,
            bridges=bridges,
            event_writer=event_writer,
            supervisor=self.supervisor,
            env=env,
        )

        # The hub keeps these loops running.
        self.loops: list[Loop] = [
            router.run,
            self.dispatcher.run,
            transcripts.run,
            clients.run,
            housekeeping.run,
            task_cleanup.run,
            app_filters.run,
            outcome_handlers.run,
            VoiceNotes(store, config_file, bridges, attachments).run,
        ]

        # The schedule calls each of these reviews when it is due, and shortly after any change.
        self.files = FileWatch(config_file, bridges)
        self.schedule = Schedule(clock)
        for changes in (status.changed, store.rolled_back, refusals.counted):
            changes.watchers.append(self.schedule.note_change)
        self.schedule.add(
            self.supervisor.review,
            apps.review,
            self.lifecycle.review,
            self.lifecycle.tell_of_failures,
            router.follow_settings,
            clients.look_for_suspended,
            transcripts.review,
            partial(pairing_handler.confirm_pairings, bridges.values()),
            TypingIndicator(store, bridges, waits, background).review,
            project_list.review,
            store.review_in_a_change(assigner.review),
            pool.review,
            change_pusher.review,
            self.dispatcher.review,
        )
        reviews_that_write: list[Review] = [
            lambda: prompts.expire(config_file.hub.prompt_ttl_s),
            relay.review,
            posts.review,
            reviews.review,
            prompts.hold_turns,
            lambda: approver_cards.review(config_file.hub.remind_s),
            sessions.save_overdue,
            outcomes.review,
            incidents.review,
            incident_cards.review,
            IncidentNotes(store, sessions, approver_cards).review,
            progress.review,
            away.review,
            refusals.review,
            prompt_watch.review,
            task_control.review,
        ]
        # A program that calls `channelkit.run` shares config.toml with the main hub, and must not repeat its schedules.
        if is_the_main_hub:
            reviews_that_write.append(cron.review)
        self.schedule.add(*map(store.review_in_a_change, reviews_that_write))

        # These jobs run once, as the hub starts. The apps begin to load before any bridge can bring an event.
        apps.review()
        self.kinds_that_end_with_the_hub = [name for name, kind in self.kinds.items() if kind.ends_with_the_hub]
        background.spawn(store.commit_with_retries(partial(prompts.close_held, self.kinds_that_end_with_the_hub)))
        background.spawn(store.commit_with_retries(housekeeping.follow_move))
