"""Acts on what a worker reports: its conversation, its cost, a run of the check, the end of a turn, or a failure."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from channelkit.api.redaction import redact
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line
from channelkit.sessions.evidence import EvidenceRecorder
from channelkit.store.store import Store
from channelkit.workers.backoff import LONGEST_PAUSE_S, Backoff
from channelkit.workers.changes import ChangeMaker
from channelkit.workers.daily_costs import DailyCosts
from channelkit.workers.process import WorkerProcess, WorkerReport

LONGEST_QUOTE = 300
# With one of these causes, no worker of the project can succeed until a person acts.
_NEEDS_A_PERSON = {
    "authentication_failed": "its API key was refused; correct its env_file",
    "billing_error": "its account has a billing problem",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportHandler:
    """Takes the reports of every worker."""

    store: Store
    costs: DailyCosts
    backoff: Backoff
    evidence: EvidenceRecorder
    changes: ChangeMaker

    async def take(self, worker: WorkerProcess, report: WorkerReport) -> Mapping[str, object]:
        """Acts on one report, and returns the answer for a report that asks something."""
        match report:
            case {"asks": "check_begins", "use": call}:
                await self.changes.check_begins(worker, call)
            case {"asks": "check_ends", "use": call, "passed": passed}:
                await self.changes.check_ends(worker, call, passed=passed)
            case {"asks": "turn_ends", "text": text, "earlier_text": earlier_text, "may_ask": may_ask}:
                await self.store.commit_with_retries(partial(self._note_turn, worker))
                answer = await self.changes.turn_ends(worker, text, earlier_text, may_ask=may_ask)
                return {"wants_the_check": answer is None, "text": answer}
            case _:
                await self.store.commit_with_retries(partial(self._note, worker, report))
        project = worker.project
        return {"is_spent": project.spent_usd >= project.settings.budget_usd}

    def _note_turn(self, worker: WorkerProcess) -> None:
        self.backoff.forget(worker.project, worker.task)
        self.store.tasks.update(worker.task.seq, used_at=self.store.clock.steady())

    def _note(self, worker: WorkerProcess, report: WorkerReport) -> None:
        session = worker.session
        match report:
            case {"conversation": conversation} if session:
                worker.has_begun = True
                self.store.tasks.update(worker.task.seq, session=session.seq)
                if not worker.forgets:
                    self.store.tasks.update(worker.task.seq, conversation=conversation)
            case {"error": error}:
                worker.error = error
                # It failed before it began, perhaps because Claude Code cannot load the saved conversation. So the next
                # worker starts afresh.
                if not worker.has_begun:
                    self.store.tasks.update(worker.task.seq, conversation="")
            case {"asks": "cost", "usd": total} if total > worker.cost_usd:
                self.costs.add(worker.project, worker.task, total - worker.cost_usd)
                self.store.after_commit(partial(setattr, worker, "cost_usd", total))
            case {"asks": "blocked", "said": said} if session:
                reason = f"one of the project's UserPromptSubmit hooks blocked it, saying “{_hooks_words(said)}”"
                tags = {each.tag for each in session.turn.opening}
                self.evidence.note_blocked(session, tags, self.store.clock.steady(), reason)
            case {"unable": cause}:
                if session:
                    session.note_client_cannot_work()
                worker.dismiss()
                said = f"The API says: {_quoted(report.get('said') or cause)}"
                if cause in _NEEDS_A_PERSON:
                    self.backoff.pause(
                        worker.project, worker.task, f"{_NEEDS_A_PERSON[cause]}. {said}", LONGEST_PAUSE_S, kind=cause
                    )
                elif cause != "budget":
                    problem = f"its requests to the model fail. {said}"
                    self.backoff.pause_for_longer(
                        worker.project, worker.task, problem, kind=f"{cause} {report.get('status')}"
                    )


def _quoted(text: str) -> str:
    return one_line(masked(redact(shorten(text, 10 * LONGEST_QUOTE))), LONGEST_QUOTE).rstrip(".")


def _hooks_words(said: str) -> str:
    """Returns what a hook has printed, without Claude Code's own words around it, which repeat the whole prompt."""
    words = said.partition("\n\nOriginal prompt:")[0].removeprefix("UserPromptSubmit operation blocked by hook:")
    return _quoted(words.rpartition("]: ")[2].strip())
