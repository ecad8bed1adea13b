"""Carries out what approvers ask of workers from a chat, and denies a worker's prompt if nobody answers it."""

import re
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import PendingCalls
from channelkit.approvals.questions import Questions
from channelkit.approvals.states import CloseCause
from channelkit.notices import workers as worker_notices
from channelkit.schedule import NEVER
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.workers.pool import WorkerPool
from channelkit.workers.records import WorkerRecords


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerCommands:
    """The actions behind `/new`, `/clear`, `/model` and `/stop`. Every method must be called inside `Store.commit`."""

    store: Store
    bridges: Bridges
    pool: WorkerPool
    calls: PendingCalls
    questions: Questions
    approver_cards: ApproverCards

    def start(self, project: Project) -> None:
        """Starts the project's worker with a fresh conversation, even if no event waits for it."""
        self.clear(project)
        self.store.after_commit(lambda: self.pool.asked_for.add(project.name))

    def clear(self, project: Project) -> None:
        """Makes the project's next turn begin a fresh conversation."""
        WorkerRecords(self.store).change(project.name, conversation="")
        self._replace(project, forgets=True)

    def use_model(self, project: Project, model: str) -> bool:
        """Chooses the model for the project's next turns. Returns False if the text cannot be a model's name."""
        if not re.fullmatch(r"\w[\w.:@/\[\]-]{0,199}", model):
            return False
        WorkerRecords(self.store).change(project.name, model="" if model == "default" else model)
        self._replace(project, forgets=False)
        return True

    def interrupt(self, session: Session) -> None:
        worker = self.pool.running.get(session.saved.worker)
        if worker:
            self.store.after_commit(worker.interrupt)

    def deny_unanswered(self) -> float:
        """Denies each prompt of a worker that has waited too long, since a worker has no terminal to leave it to.

        The hub's schedule calls this, and it returns when it is next due.
        """
        due_at = NEVER
        for worker in self.pool.running.values():
            session = worker.session
            if session:
                prompts = self.store.prompts.unclosed(session.seq)
                asked_at = [each.opened_at for each in prompts if each.blocks_a_turn]
                unrelayed = [] if prompts else [time_of(each.seq) for each in self.store.calls.of_session(session.seq)]
                deadline = min(asked_at + unrelayed, default=NEVER) + worker.project.settings.idle_s
                if deadline <= self.store.clock.steady():
                    self._deny(session, "nobody answered in time")
                elif asked_at and not self.approver_cards.has_approvers(session):
                    self._deny(session, "it has no approver")
                else:
                    due_at = min(due_at, deadline)
        return due_at

    def _deny(self, session: Session, because: str) -> None:
        """Denies all that a worker is asking for, and tells the approvers or, if there are none, the chats that
        wait.
        """
        self.questions.close(session, CloseCause.UNANSWERED)
        self.calls.close_all(session, CloseCause.UNANSWERED)
        audiences = {APPROVERS}
        if not gate.usual_chats(self.bridges.values()):
            audiences = {each.destination for each in session.turn.inputs if each.awaited}
        worker_notices.was_denied(self.store, session, because, audiences)

    def _replace(self, project: Project, *, forgets: bool) -> None:
        """Makes a running worker leave after its turn, so that the next one starts with the new choices."""

        def after_its_turn() -> None:
            worker = self.pool.running.get(project.name)
            if worker:
                worker.leaves_because = worker.leaves_because or "it was asked to"
                worker.forgets |= forgets
                if worker.session:
                    worker.session.take_no_more_turns()

        self.store.after_commit(after_its_turn)
