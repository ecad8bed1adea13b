"""Starts a worker when events wait for a project that has no terminal open, and makes it leave again.

A project has at most one worker. It leaves, after its turn, when a terminal opens in its folder, when it has been idle
or has spent its budget, or when its settings or the user's rules change.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial

from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.redaction import explain
from channelkit.background import Background
from channelkit.claude.connection import Handlers
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import from_home
from channelkit.config.hub_settings import ProjectSettings
from channelkit.delivery.choosing import awaited_worker
from channelkit.notices import workers as worker_notices
from channelkit.schedule import NEVER
from channelkit.sessions.projects import Project, repos_of
from channelkit.sessions.session import Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store
from channelkit.workers import conditions
from channelkit.workers.backoff import LONGEST_PAUSE_S, Backoff
from channelkit.workers.process import WorkerProcess, WorkerReport
from channelkit.workers.records import WorkerRecords
from channelkit.workers.worker_config import WorkerConfig

MOST_AT_ONCE = 4
LOOK_AGAIN_S = 5
FILES_CHECKED_S = 1
"""While a worker runs or is wanted, its env_file and the user's rules are checked this often."""
_TERMINAL_OPENED = "a terminal session has opened in its folder"
# With one of these causes, no worker of the project can succeed until a person acts.
_UNABLE = {
    "authentication_failed": "its API key was refused; correct its env_file",
    "billing_error": "its account has a billing problem",
}
LISTED_AGAIN_S = 60
"""The list of projects is refreshed this often anyway, since a folder's git remotes and today's cost can change while
the settings do not.
"""


class WorkerPool:
    """The workers of all projects."""

    def __init__(
        self,
        store: Store,
        *,
        config_file: ConfigFile,
        env: Mapping[str, str],
        bridges: Bridges,
        sessions: Sessions,
        handlers: Handlers,
        background: Background,
        keep_hub: Callable[[], AbstractContextManager[None]],
        starts_workers: bool,
    ) -> None:
        self.running: dict[str, WorkerProcess] = {}
        """The running workers, by project."""
        self.asked_for: set[str] = set()
        """The projects for which `/new` has asked for a worker."""
        self._store = store
        self._config_file = config_file
        self._bridges = bridges
        self._sessions = sessions
        self._handlers = handlers
        self._background = background
        self._keep_hub = keep_hub
        """A context manager that keeps the hub from leaving for being idle."""
        self._starts_workers = starts_workers
        """False in a program that calls `channelkit.run`. That shares config.toml with the real hub, which runs the
        workers.
        """
        self._records = WorkerRecords(store)
        self._project_list = ProjectList(store, sessions, self._records, env)
        self._worker_config = WorkerConfig(config_file, env, bridges, self._records)
        self._backoff = Backoff(store)
        self._reports = ReportHandler(store, self._records, self._backoff)
        self._list_projects()

    def review(self) -> float:
        """Starts and dismisses workers as needed. The hub's schedule calls this, and it returns when it is next due."""
        self._list_projects()
        for worker in self.running.values():
            self._review_worker(worker)
        projects = self._sessions.projects
        wanted = set[str]()
        if projects:
            heads = self._store.events.lane_heads("stored")
            awaited = (awaited_worker(self._store, self._sessions, head) for head in heads)
            wanted = ({each.name for each in awaited if each} | self.asked_for) & projects.keys()
        for name in wanted - self.running.keys():
            self._try_to_start(projects[name])
        if wanted or self.running:
            return self._store.clock.steady() + FILES_CHECKED_S
        return self._store.clock.steady() + LISTED_AGAIN_S if projects else NEVER

    def _list_projects(self) -> None:
        self._project_list.follow(self._config_file.hub.projects if self._starts_workers else {})

    def _review_worker(self, worker: WorkerProcess) -> None:
        """Decides whether a worker should leave, and dismisses it once its turn is over."""
        project = worker.project
        session = worker.session
        now = self._store.clock.steady()
        turn = session.turn if session else None
        is_in_a_turn = turn is not None and turn.phase is not Phase.IDLE
        last_used_at = max(worker.started_at, turn.ended_at, turn.busy_until) if turn else worker.started_at
        if self._sessions.terminals_in(project):
            worker.leaves_because = _TERMINAL_OPENED  # This reason replaces any other, since approvers are told of it.
        elif self._sessions.projects.get(project.name) is not project or self._is_spent(project):
            worker.leaves_because = worker.leaves_because or "its settings or its budget"
        elif self._has_outdated_rules(worker):
            worker.leaves_because = worker.leaves_because or "the user's rules have changed"
        elif now > last_used_at + project.settings.idle_s and not is_in_a_turn:
            worker.leaves_because = worker.leaves_because or "it is idle"
        if worker.leaves_because and session:
            session.take_no_more_turns()
        is_busy = is_in_a_turn or (turn is not None and (turn.busy_until > now or bool(turn.endings)))
        if worker.leaves_because and not is_busy:
            worker.dismiss()

    def _has_outdated_rules(self, worker: WorkerProcess) -> bool:
        try:
            return self._worker_config.user_rules(worker.project) != worker.user_rules
        except (ChannelError, OSError):
            return True

    def _is_spent(self, project: Project) -> bool:
        """Returns whether the project has used up today's budget."""
        project.spent_usd = self._records.of(project.name).spent_usd
        return project.spent_usd >= project.settings.budget_usd

    def _try_to_start(self, project: Project) -> None:
        if self._backoff.is_paused(project):
            return
        self.asked_for.discard(project.name)
        try:
            env = self._check(project)
            rules = self._worker_config.user_rules(project)
        except (ChannelError, OSError) as error:
            self._store.commit_soon(partial(self._backoff.pause, project, explain(error), LOOK_AGAIN_S))
            return
        project.problem = ""
        worker = self.running[project.name] = WorkerProcess(project, self._store.clock.steady(), rules)
        self._background.spawn(self._keep(worker, env))

    def _check(self, project: Project) -> dict[str, str]:
        """Raises `Misconfigured` unless the project's worker may start now. Returns its environment."""
        problem = self._config_file.problem
        if problem:
            raise Misconfigured(problem)
        conditions.check_machine(project)
        env = self._worker_config.environment(project)
        if self._is_spent(project):
            raise Misconfigured(
                f"today's budget of ${project.settings.budget_usd:.2f} is spent, so it will start again tomorrow"
            )
        if len(self.running) >= MOST_AT_ONCE:
            raise Misconfigured(f"{MOST_AT_ONCE} workers are running, which is the limit")
        if self._sessions.terminals_in(project):
            raise Misconfigured("a terminal session is open in its folder")
        conditions.check_no_terminal(project)
        return env

    async def _keep(self, worker: WorkerProcess, env: Mapping[str, str]) -> None:
        """Runs a worker to its end, and then records a crash, or tells approvers that it has made way for a
        terminal.
        """
        project = worker.project
        try:
            with self._keep_hub():
                job = self._worker_config.job(project, worker.user_rules)
                await worker.run(self._handlers, self._bridges, env, job, partial(self._reports.take, worker))
        except Exception as error:
            worker.error = explain(error)
        finally:
            del self.running[project.name]
        if not worker.is_dismissed:
            await self._store.commit_with_retries(partial(self._backoff.note_crash, project, worker.error))
        elif worker.leaves_because == _TERMINAL_OPENED:
            resume = self._worker_config.resume_command(project)
            if resume:
                await self._store.commit_with_retries(
                    partial(worker_notices.left_for_a_terminal, self._store, project.name, resume)
                )


@dataclass(frozen=True, slots=True)
class ReportHandler:
    """Acts on what a worker reports: the ID of its conversation, its cost, an error, or that it cannot go on."""

    _store: Store
    _records: WorkerRecords
    _backoff: Backoff

    async def take(self, worker: WorkerProcess, report: WorkerReport) -> None:
        await self._store.commit_with_retries(partial(self._note, worker, report))

    def _note(self, worker: WorkerProcess, report: WorkerReport) -> None:
        project = worker.project
        match report:
            case {"conversation": conversation} if not worker.forgets:
                worker.has_begun = True
                self._records.change(project.name, conversation=conversation)
            case {"error": error}:
                worker.error = error
                # It failed before it began, perhaps because Claude Code cannot load the saved conversation. So the next
                # worker starts afresh.
                if not worker.has_begun:
                    self._records.change(project.name, conversation="")
            case {"cost_usd": total}:
                turn_usd = max(total - worker.cost_usd, 0)
                self._store.costs.add(self._store.next_seq(), project.name, turn_usd)
                spent_usd = self._records.of(project.name).spent_usd + turn_usd
                self._records.change(project.name, spent_usd=spent_usd)
                self._store.after_commit(partial(setattr, worker, "cost_usd", total))
                project.spent_usd = spent_usd
                if total:  # A turn that was paid for shows that the worker works.
                    self._backoff.forget(project)
            case {"unable": cause}:
                session = worker.session
                if session:
                    session.note_client_cannot_work()
                worker.dismiss()
                problem = _UNABLE.get(cause)
                if problem:
                    self._backoff.pause(project, problem, LONGEST_PAUSE_S)


@dataclass(slots=True)
class ProjectList:
    """Keeps the hub's list of projects, `Sessions.projects`, in step with `[hub.projects]` in config.toml."""

    _store: Store
    _sessions: Sessions
    _records: WorkerRecords
    _env: Mapping[str, str]
    _listed_at: float = 0

    def follow(self, listed: Mapping[str, ProjectSettings]) -> None:
        """Brings the list up to date with these settings."""
        projects = self._sessions.projects
        now = self._store.clock.steady()
        is_unchanged = {name: each.settings for name, each in projects.items()} == listed
        if is_unchanged and now < self._listed_at + LISTED_AGAIN_S:
            return
        self._listed_at = now
        for name in projects.keys() - listed.keys():
            del projects[name]
        for name, settings in listed.items():
            projects[name] = self._project(name, settings)
        self._sessions.changed.fire()

    def _project(self, name: str, settings: ProjectSettings) -> Project:
        """Returns the project. It is a new object if its settings or its folder have changed, which makes its worker
        leave.
        """
        # `Path.resolve` is not used, since it raises an error for a link that leads to itself.
        folder = os.path.realpath(from_home(settings.path, self._env))
        project = self._sessions.projects.get(name)
        if not project or (project.settings, project.folder) != (settings, folder):
            project = Project(name, folder, from_home(settings.env_file, self._env), settings)
        project.repos = repos_of(folder)
        project.spent_usd = self._records.of(name).spent_usd
        with suppress(ChannelError, OSError):
            # This registers the file's secrets even if no worker runs, since a terminal session could repeat them too.
            conditions.variables_in(project.env_file)
        return project
