"""Starts a worker for each task that has events waiting, and makes it leave again.

Up to `hub.max_tasks` workers run at once, and at most one in each checkout. The worst task starts first, and an idle
worker gives up its place to one that waits. A worker also leaves, after its turn, when it has been idle for long, when
the budget is spent, or when its settings or the user's rules change. One that has hung is killed.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.redaction import explain
from channelkit.background import Background
from channelkit.claude.connection import Handlers
from channelkit.clock import Signal
from channelkit.config.config_file import ConfigFile
from channelkit.copies.repository import CommitRefused
from channelkit.delivery.choosing import assigned_task, project_for_a_task
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.notices import workers as worker_notices
from channelkit.schedule import NEVER
from channelkit.sessions.observations import StopAsked, TurnEnded
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Sessions
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow
from channelkit.workers import conditions, sandbox
from channelkit.workers.backoff import Backoff
from channelkit.workers.job import Job
from channelkit.workers.process import WORKER_MARK, WorkerProcess, end_leftovers
from channelkit.workers.project_list import LISTED_AGAIN_S, ProjectList
from channelkit.workers.reports import ReportHandler
from channelkit.workers.task_copies import TaskCopies
from channelkit.workers.worker_config import WorkerConfig

LOOK_AGAIN_S = 5
FILES_CHECKED_S = 1
"""While a worker runs or is wanted, its env_file and the user's rules are checked this often."""
HUNG_S = 900
"""A worker that has shown no sign of work for this long is killed."""
HUNG_IN_A_TOOL_S = 3600
STOP_DEADLINE_S = 20
"""A worker whose turn has not ended this long after `/stop` is killed."""
_TERMINAL_OPENED = "a terminal session has opened in its folder"


@dataclass(slots=True, kw_only=True)
class WorkerPool:
    """The workers of all tasks."""

    store: Store
    config_file: ConfigFile
    bridges: Bridges
    sessions: Sessions
    handlers: Handlers
    background: Background
    keep_hub: Callable[[], AbstractContextManager[None]]
    """A context manager that keeps the hub from leaving for being idle."""
    project_list: ProjectList
    worker_config: WorkerConfig
    copies: TaskCopies
    backoff: Backoff
    reports: ReportHandler
    changed: Signal
    """Fires when a worker has started or gone."""
    running: dict[int, WorkerProcess] = field(default_factory=dict)
    """The running workers, by the `seq` of their tasks."""
    asked_for: set[int] = field(default_factory=set)
    """The tasks for which `/new` has asked for a worker."""
    may_have_left_files: bool = False
    """True if some copy may have become ready to be deleted. `cleanup.py` resets this."""

    def review(self) -> float:
        """Starts and dismisses workers as needed. The hub's schedule calls this, and it returns when it is next due."""
        for worker in self.running.values():
            self._review_worker(worker)
        projects = self.sessions.projects
        wanted = self._wanted() if projects else []
        for project in projects.values():
            project.queue.clear()
        leaving = [each for each in self.running.values() if each.leaves_because and not each.is_in_a_turn]
        for task in wanted:
            self._start_if_there_is_room(projects[task.project], task, leaving)
        if wanted or self.running:
            return self.store.clock.steady() + FILES_CHECKED_S
        return self.store.clock.steady() + LISTED_AGAIN_S if projects else NEVER

    def stop(self, worker: WorkerProcess, by: str) -> None:
        """Ends the worker's turn, if it is in one. Call this inside `Store.commit`."""
        if worker.session and worker.is_in_a_turn:
            self.sessions.observe(worker.session, StopAsked(by))
            self.store.after_commit(partial(worker.interrupt, self.store.clock.steady()))

    def stop_work_in_copies(self) -> None:
        """Ends every worker that runs in a copy, since the disk is nearly full. Their events wait again."""
        for worker in self.running.values():
            if worker.copy and worker.session:
                worker.session.note_client_cannot_work()
                worker.dismiss()

    def note_left_files(self) -> None:
        self.may_have_left_files = True
        self.changed.fire()

    def _wanted(self) -> list[TaskRow]:
        """Returns the tasks that need a worker and have none, worst first, and then oldest first."""
        ranked: dict[int, tuple[Rank, int]] = dict.fromkeys(self.asked_for, (Rank.RESOLVED, 0))
        for head in self.store.events.lane_heads("stored"):
            is_unserved = head.task and head.task not in self.running and not head.awaits_apps
            project = project_for_a_task(self.store, self.sessions, head) if is_unserved else None
            if project and assigned_task(self.store, project, head):
                # A person who waits for an answer ranks with a failure.
                rank = Rank.FAILING if head.chat else rank_of(head.title, json.loads(head.meta))
                ranked[head.task] = min(ranked.get(head.task, (rank, head.seq)), (rank, head.seq))
        tasks = [each for each in map(self.store.tasks.get, ranked) if each and each.seq not in self.running]
        startable = [each for each in tasks if each.project in self.sessions.projects and not each.terminal]
        self.asked_for &= {each.seq for each in startable}
        return sorted(startable, key=lambda each: (not each.is_critical, ranked[each.seq]))

    def _review_worker(self, worker: WorkerProcess) -> None:
        """Decides whether a worker should leave, and dismisses it once its turn is over."""
        now = self.store.clock.steady()
        task = self.store.tasks.get(worker.task.seq)
        turn = worker.session.turn if worker.session else None
        if not worker.is_in_a_turn or (turn and turn.began_at > worker.stop_asked_at):
            worker.stop_asked_at = 0
        if not worker.task.works_in_a_copy and self.sessions.terminals_in(worker.project):
            worker.leaves_because = _TERMINAL_OPENED  # This reason replaces any other, since approvers are told of it.
        because = worker.leaves_because or self._why_leave(worker, task)
        if because:
            worker.leave_after_its_turn(because)
        if task and worker.copy and task.copy == "discarded" and not worker.stop_asked_at:
            self.store.commit_soon(partial(self.stop, worker, "whoever discarded its change"))
        is_busy = worker.is_in_a_turn or (turn is not None and (turn.busy_until > now or bool(turn.endings)))
        if because and not is_busy:
            worker.dismiss()
        elif not worker.is_dismissed and now > self._deadline(worker):
            self.store.commit_soon(partial(self._end_hung, worker))

    def _why_leave(self, worker: WorkerProcess, task: TaskRow | None) -> str:
        project = worker.project
        if self.sessions.projects.get(project.name) is not project or self._is_spent(project):
            return "its settings or its budget"
        if not task or task.terminal or (worker.copy and task.copy != "ready"):
            return "its task or its copy is no longer its own"
        try:
            if self.worker_config.user_rules(project) != worker.user_rules:
                return "the user's rules have changed"
        except (ChannelError, OSError):
            return "the user's rules cannot be read"
        if not self._is_idle(worker):
            return ""
        has_worked = worker.session is not None and worker.session.turn.began_at > 0
        if not (has_worked or worker.waits_for_work) or not task.is_current:
            return "it has nothing to do"
        # The copy of an investigation is thrown away, and that of a pushed change must be brought up to date.
        is_done = task.mode == "investigate" and not task.purpose.startswith("chat ")
        if is_done or (worker.copy and not worker.copy.is_at(worker.copy.home, task.base)):
            return "its copy must be tidied"
        return "it is idle" if self.store.clock.steady() > self._last_used_at(worker) + project.settings.idle_s else ""

    def _is_idle(self, worker: WorkerProcess) -> bool:
        return not worker.is_in_a_turn and not self.store.events.waiting_for_task(worker.task.seq, 1)

    def _last_used_at(self, worker: WorkerProcess) -> float:
        session = worker.session
        return max(session.saved.since, session.turn.ended_at) if session else worker.started_at

    def _deadline(self, worker: WorkerProcess) -> float:
        """Returns when the worker will count as hung, unless it shows a sign of work."""
        session = worker.session
        if worker.stop_asked_at:
            return worker.stop_asked_at + STOP_DEADLINE_S
        if not session:
            return worker.started_at + HUNG_S
        if not worker.is_in_a_turn:
            unread = self.store.pushes.oldest_unseen(session.seq)
            return unread.pushed_at + HUNG_S if unread else NEVER
        if session.turn.has_open_prompt:
            return NEVER
        return session.turn.active_at + (HUNG_IN_A_TOOL_S if session.running else HUNG_S)

    def _end_hung(self, worker: WorkerProcess) -> None:
        """Kills a worker that has hung. Its events wait for another, unless an approver has stopped their turn."""
        session = worker.session
        worker.was_cut_short = True
        if session and session.turn.stop_asked_by:
            self.reports.evidence.observe(session, TurnEnded(stopped_by=session.turn.stop_asked_by))
        else:
            self.backoff.note_crash(worker.project, worker.task, "Claude Code hung, and was killed")
        worker.leave_after_its_turn("it has hung")
        worker.dismiss()

    def _is_spent(self, project: Project) -> bool:
        """Returns whether the project has used up today's budget."""
        project.spent_usd = self.reports.costs.today(project.name)
        return project.spent_usd >= project.settings.budget_usd

    def _start_if_there_is_room(self, project: Project, task: TaskRow, leaving: list[WorkerProcess]) -> None:
        """Starts a task's worker, or records what it waits for. `leaving` has the places that are about to be free."""
        if self.backoff.is_paused(project, task) or (not task.works_in_a_copy and self.sessions.terminals_in(project)):
            return
        most = self.config_file.hub.max_tasks
        rivals = list(self.running.values())
        in_the_checkout = [
            each for each in rivals if each.task.project == task.project and not each.task.works_in_a_copy
        ]
        if in_the_checkout and not task.works_in_a_copy:
            rivals = in_the_checkout
            other = rivals[0]
            doing = "waiting for an approver" if other.session and other.session.turn.has_open_prompt else "working"
            reason = (
                f"only one task at a time can run in “{project.name}”, and the task {other.task.task_id} is {doing}"
            )
        elif len(rivals) >= most:
            reason = f"as many tasks are running as hub.max_tasks allows, which is {most}"
        else:
            self._try_to_start(project, task)
            return
        making_way = next((each for each in leaving if each in rivals), None)
        idle = [each for each in rivals if not each.leaves_because and self._is_idle(each)]
        if making_way:
            leaving.remove(making_way)
        elif idle:
            unused_longest = min(idle, key=self._last_used_at)
            unused_longest.leave_after_its_turn("another task needs its place")
            self._review_worker(unused_longest)
        else:
            project.queue[task.seq] = reason

    def _try_to_start(self, project: Project, task: TaskRow) -> None:
        was_asked_for = task.seq in self.asked_for
        self.asked_for.discard(task.seq)
        try:
            env = self._check(project, task)
            rules = self.worker_config.user_rules(project)
        except (ChannelError, OSError) as error:
            self.store.commit_soon(partial(self.backoff.pause, project, task, explain(error), LOOK_AGAIN_S))
            return
        project.problem = ""
        worker = WorkerProcess(project, task, self.store.clock.steady(), rules, waits_for_work=was_asked_for)
        self.running[task.seq] = worker
        self.background.spawn(self._keep(worker, env))
        self.note_left_files()

    def _check(self, project: Project, task: TaskRow) -> dict[str, str]:
        """Raises `Misconfigured` unless the task's worker may start now. Returns its environment."""
        problem = self.config_file.problem
        if problem:
            raise Misconfigured(problem)
        conditions.check_machine(project)
        env = self.worker_config.environment(project, task)
        if self._is_spent(project):
            raise Misconfigured(
                f"today's budget of ${project.settings.budget_usd:.2f} is spent, so it will start again tomorrow"
            )
        # An organisation's policy may be what keeps that channel off, and a task must be no way round it.
        for terminal in self.sessions.terminals_in(project):
            if terminal.silent and not terminal.saved.channel_on:
                raise Misconfigured(f"Claude Code seems to have refused the channel of the session “{terminal.name}”")
        if not task.works_in_a_copy:
            conditions.check_no_terminal(project)
        return env

    async def _prepare(self, worker: WorkerProcess, env: Mapping[str, str]) -> Job:
        """Gets the task's folder ready, and returns the worker's job."""
        seq = worker.task.seq
        copy = None
        if worker.task.works_in_a_copy:
            await sandbox.check_machine(env)
            copy = await self.copies.prepare(worker.project, seq)
        else:
            await self.store.commit_with_retries(partial(self.store.tasks.update, seq, folder=worker.project.folder))
        worker.copy = copy
        task = self.store.tasks.get(seq) or worker.task
        return await self.worker_config.job(worker.project, task, worker.user_rules, copy)

    async def _keep(self, worker: WorkerProcess, env: Mapping[str, str]) -> None:
        """Runs a worker to its end, and then records why it has ended."""
        project = worker.project
        task = worker.task
        ending: Callable[[], object] | None = None
        try:
            with self.keep_hub():
                # If the hub and the last worker were both killed, nobody has ended what that worker had started.
                if any(each.holder for each in self.store.events.waiting_for_task(task.seq, 1)):
                    await end_leftovers(env[WORKER_MARK])
                prepare = partial(self._prepare, worker, env)
                await worker.run(self.handlers, self.bridges, env, prepare, partial(self.reports.take, worker))
        except CommitRefused as refusal:
            ending = partial(self._refuse_alerts, task, str(refusal))
        except ChannelError as error:
            ending = partial(self.backoff.pause_for_longer, project, task, explain(error))
        except Exception as error:
            worker.error = explain(error)
        if not ending and not worker.is_dismissed:
            ending = partial(self.backoff.note_crash, project, task, worker.error)
        elif not ending and worker.leaves_because == _TERMINAL_OPENED and worker.has_begun:
            ending = partial(worker_notices.left_for_a_terminal, self.store, task)
        if ending:
            await self.store.commit_with_retries(ending)
        del self.running[task.seq]
        self.note_left_files()
        self.sessions.changed.fire()

    def _refuse_alerts(self, task: TaskRow, reason: str) -> None:
        """Gives up the alerts of a task that may not start from the commit which they name."""
        latest = self.store.tasks.get(task.seq)
        if latest and (latest.named_sha, latest.named_branch) == (task.named_sha, task.named_branch):
            alerts = [each.seq for each in self.store.events.waiting_for_task(task.seq) if not each.chat]
            self.store.events.give_up(alerts, "blocked", reason)
            if not any(not each.chat for each in self.store.events.waiting_for_task(task.seq)):
                self.store.tasks.update(task.seq, named_sha="", named_branch="")
