"""Acts on what a worker reports: the ID of its conversation, its cost, an error, or that it cannot go on."""

from dataclasses import dataclass
from functools import partial

from channelkit.store.store import Store
from channelkit.workers.backoff import LONGEST_PAUSE_S, Backoff
from channelkit.workers.process import Report, WorkerProcess
from channelkit.workers.records import WorkerRecords

# With one of these causes, no worker of the project can succeed until a person acts.
_UNABLE = {
    "authentication_failed": "its API key was refused; correct its env_file",
    "billing_error": "its account has a billing problem",
}


@dataclass(frozen=True, slots=True)
class ReportHandler:
    """Takes the reports of every worker."""

    _store: Store
    _records: WorkerRecords
    _backoff: Backoff

    async def take(self, worker: WorkerProcess, report: Report) -> None:
        await self._store.commit_with_retries(partial(self._note, worker, report))

    def _note(self, worker: WorkerProcess, report: Report) -> None:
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
                spent_usd = self._records.of(project.name).spent_usd + max(total - worker.cost_usd, 0)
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
                    self._backoff.rest(project, problem, LONGEST_PAUSE_S)
