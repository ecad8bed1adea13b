"""Starts a worker where events wait for a listed project, and has it leave again."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.redaction import explain, redact
from channelkit.claude import permissions
from channelkit.claude.connection import Handlers
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import from_home, stamp
from channelkit.delivery.choosing import awaited_worker
from channelkit.ipc.locations import claude_folder, private_folder
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.projects import Project, repos_of
from channelkit.sessions.session import Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store
from channelkit.tasks import Tasks
from channelkit.workers import conditions
from channelkit.workers.hub_link import SERVER
from channelkit.workers.ledger import Ledger
from channelkit.workers.process import Report, WorkerProcess

MOST_AT_ONCE = 4
LOOK_AGAIN_S = 5
LISTED_AGAIN_S = 60
FIRST_REST_S, LONGEST_REST_S = 5, 3600
_UNABLE = {
    "authentication_failed": "its API key was refused; correct its env_file",
    "billing_error": "its account has a billing problem",
}
_TERMINAL_OPENED = "a terminal session has opened in its folder"


@dataclass(slots=True)
class _Record:
    """Of a project, in this hub."""

    crashes: int = 0
    rests_until: float = 0
    rests_with: object = None
    """A change of its settings or its env_file ends the rest."""
    told: str = ""


class Staff:
    def __init__(
        self,
        store: Store,
        config_file: ConfigFile,
        env: Mapping[str, str],
        bridges: Bridges,
        sessions: Sessions,
        handlers: Handlers,
        outbox: Outbox,
        tasks: Tasks,
        keep_hub: Callable[[], AbstractContextManager[None]],
        *,
        hires: bool,
    ) -> None:
        self.running: dict[str, WorkerProcess] = {}
        self.asked_for: set[str] = set()
        self._store = store
        self._config_file = config_file
        self._env = env
        self._bridges = bridges
        self._sessions = sessions
        self._handlers = handlers
        self._outbox = outbox
        self._tasks = tasks
        self._keep_hub = keep_hub
        self._hires = hires
        """Not in a standalone server, which shares its settings with a hub."""
        self._ledger = Ledger(store)
        self._records: dict[str, _Record] = {}
        self._listed_at = 0.0
        self._list_projects()

    def review(self) -> None:
        self._list_projects()
        for worker in self.running.values():
            self._review_worker(worker)
        if projects := self._sessions.projects:
            awaited = (awaited_worker(self._store, self._sessions, e) for e in self._store.events.lane_heads("stored"))
            for name in (
                {each.name for each in awaited if each} | self.asked_for
            ) & projects.keys() - self.running.keys():
                self._try_to_start(projects[name])

    def _list_projects(self) -> None:
        listed, projects = self._config_file.hub.projects if self._hires else {}, self._sessions.projects
        now = self._store.clock.steady()
        if {
            name: each.settings for name, each in projects.items()
        } == listed and now < self._listed_at + LISTED_AGAIN_S:
            return
        self._listed_at = now
        for name in projects.keys() - listed.keys():
            del projects[name]
        for name, settings in listed.items():
            folder, env_file = (
                str(from_home(settings.path, self._env).resolve()),
                from_home(settings.env_file, self._env),
            )
            if name not in projects or (projects[name].settings, projects[name].folder) != (settings, folder):
                projects[name] = Project(name, folder, env_file, settings)
            projects[name].repos, projects[name].spent_usd = repos_of(folder), self._ledger.of(name).spent_usd
            with suppress(ChannelError, OSError):
                conditions.variables_in(env_file)  # A terminal session could repeat them too.
        self._sessions.changed.fire()

    def _review_worker(self, worker: WorkerProcess) -> None:
        project, session, now = worker.project, worker.session, self._store.clock.steady()
        last_used_at = (
            max(worker.started_at, session.turn.ended_at, session.turn.busy_until) if session else worker.started_at
        )
        if self._sessions.terminals_in(project):
            worker.leaves_because = _TERMINAL_OPENED
        elif self._sessions.projects.get(project.name) is not project or self._is_spent(project):
            worker.leaves_because = worker.leaves_because or "its settings or its budget"
        elif now > last_used_at + project.settings.idle_s and not (session and session.turn.phase is not Phase.IDLE):
            worker.leaves_because = worker.leaves_because or "it is idle"
        if worker.leaves_because and session:
            session.leaving = True
        if worker.leaves_because and not (
            session and (session.turn.phase is not Phase.IDLE or session.turn.busy_until > now or session.turn.endings)
        ):
            worker.dismiss()

    def _is_spent(self, project: Project) -> bool:
        project.spent_usd = self._ledger.of(project.name).spent_usd
        return project.spent_usd >= project.settings.budget_usd

    def _try_to_start(self, project: Project) -> None:
        record, now = self._records.setdefault(project.name, _Record()), self._store.clock.steady()
        if now < record.rests_until and record.rests_with == _files_of(project):
            return
        self.asked_for.discard(project.name)
        try:
            env = self._check(project)
        except (ChannelError, OSError) as error:
            self._rest(project, explain(error), LOOK_AGAIN_S)
            return
        project.problem, self.running[project.name] = "", WorkerProcess(project, now)
        self._tasks.spawn(self._keep(self.running[project.name], env))

    def _check(self, project: Project) -> dict[str, str]:
        """Returns its environment."""
        if problem := self._config_file.problem:
            raise Misconfigured(problem)
        conditions.check_machine(project)
        env = conditions.environment(project.env_file, self._env, self._config_folder(project))
        if self._is_spent(project):
            raise Misconfigured(f"today's budget of ${project.settings.budget_usd:.2f} is spent; it goes on tomorrow")
        if len(self.running) >= MOST_AT_ONCE:
            raise Misconfigured(f"{MOST_AT_ONCE} workers are running, which is the limit")
        if self._sessions.terminals_in(project):
            raise Misconfigured("a terminal session is open in its folder")
        conditions.check_no_terminal(project)
        return env

    async def _keep(self, worker: WorkerProcess, env: Mapping[str, str]) -> None:
        project, record, last_error = worker.project, self._records[worker.project.name], ["it ended by itself"]

        def take(report: Report) -> None:
            if "error" in report:
                last_error[0] = report["error"]
            self._note(worker, report)

        try:
            with self._keep_hub():
                await worker.run(
                    self._handlers,
                    self._bridges,
                    env,
                    self._job(project),
                    lambda each: self._store.insist(partial(take, each)),
                )
        except Exception as error:
            last_error[0] = explain(error)
        finally:
            del self.running[project.name]
        if not worker.is_dismissed:
            record.crashes += 1
            problem = f"it has stopped: {redact(last_error[0])}"
            self._rest(project, problem, FIRST_REST_S * 2 ** min(record.crashes - 1, 10), quietly=record.crashes < 2)
        elif worker.leaves_because == _TERMINAL_OPENED and (conversation := self._conversation(project)):
            resume = (
                f"CLAUDE_CONFIG_DIR={shlex.quote(str(self._config_folder(project)))} claude --resume {conversation}"
            )
            self._tell(
                f"The worker “{project.name}” has left, since {_TERMINAL_OPENED}. To go on from it there:\n{resume}"
            )

    def _note(self, worker: WorkerProcess, report: Report) -> None:
        """Within a change."""
        project = worker.project
        match report:
            case {"conversation": conversation} if not worker.forgets:
                self._ledger.change(project.name, conversation=conversation)
            case {"cost_usd": total}:
                spent_usd = self._ledger.of(project.name).spent_usd + max(total - worker.cost_usd, 0)
                self._ledger.change(project.name, spent_usd=spent_usd)
                self._store.after_commit(partial(setattr, worker, "cost_usd", total))
                project.spent_usd = spent_usd
                if total:
                    self._records[project.name] = _Record()
            case {"unable": cause}:
                if session := worker.session:
                    session.leaving = session.is_blameless = True
                worker.dismiss()
                if problem := _UNABLE.get(cause):
                    self._store.after_commit(partial(self._rest, project, problem, LONGEST_REST_S))

    def _job(self, project: Project) -> dict[str, object]:
        entry, bridges = self._ledger.of(project.name), [each.bridge for each in self._bridges.values() if each.bound]
        sign_in = [Path(claude_folder(self._env), ".credentials.json")]
        return {
            "model": entry.model or project.settings.model,
            "conversation": self._conversation(project),
            "budget_usd": project.settings.budget_usd - entry.spent_usd,
            "permissions": permissions.rules(SERVER, bridges, self._config_file, self._env, sign_in),
        }

    def _conversation(self, project: Project) -> str:
        """The client deletes old ones, and keeps them by folder."""
        known = self._ledger.of(project.name).conversation
        return known if known and any(self._config_folder(project).glob(f"projects/*/{known}.jsonl")) else ""

    def _config_folder(self, project: Project) -> Path:
        return Path(private_folder(self._config_file.path.parent / "workers" / project.name))

    def _rest(self, project: Project, problem: str, for_s: float, *, quietly: bool = False) -> None:
        record = self._records[project.name]
        record.rests_until = self._store.clock.steady() + min(for_s, LONGEST_REST_S)
        record.rests_with, project.problem = _files_of(project), problem
        if problem != record.told and not quietly:
            record.told = problem
            self._tell(f"No worker runs for “{project.name}”: {problem}. Its events wait.")

    def _tell(self, text: str) -> None:
        for handle, approver in gate.usual_chats(self._bridges.values()):
            self._store.commit_soon(partial(self._outbox.notify, handle, approver, text, "sender"))


def _files_of(project: Project) -> object:
    return project.settings, stamp(project.env_file)
