"""What approvers ask of workers from chat, and what becomes of a prompt that none answers. It works within a change."""

import re
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.approvals.calls import Calls
from channelkit.approvals.copies import Copies
from channelkit.approvals.questions import Questions
from channelkit.approvals.states import Cause
from channelkit.notices import workers as worker_notices
from channelkit.schedule import NEVER
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.workers.ledger import Ledger
from channelkit.workers.staff import Staff


@dataclass(frozen=True, slots=True)
class Orders:
    _store: Store
    _bridges: Bridges
    _staff: Staff
    _calls: Calls
    _questions: Questions
    _copies: Copies

    def start(self, project: Project) -> None:
        self.clear(project)
        self._store.after_commit(lambda: self._staff.asked_for.add(project.name))

    def clear(self, project: Project) -> None:
        Ledger(self._store).change(project.name, conversation="")
        self._replace(project, forgets=True)

    def use_model(self, project: Project, model: str) -> bool:
        if is_a_name := bool(re.fullmatch(r"\w[\w.:@/\[\]-]{0,199}", model)):
            Ledger(self._store).change(project.name, model="" if model == "default" else model)
            self._replace(project, forgets=False)
        return is_a_name

    def interrupt(self, session: Session) -> None:
        if worker := self._staff.running.get(session.memory.worker):
            self._store.after_commit(worker.interrupt)

    def deny_unanswered(self) -> float:
        """A worker has no terminal to fall back on. Returns when the next prompt will have waited too long."""
        due_at = NEVER
        for worker in self._staff.running.values():
            if session := worker.session:
                prompts = self._store.prompts.unclosed(session.seq)
                asked_at = [each.opened_at for each in prompts if each.blocks_a_turn]
                unrelayed = [] if prompts else [time_of(each.seq) for each in self._store.calls.of_session(session.seq)]
                deadline = min(asked_at + unrelayed, default=NEVER) + worker.project.settings.idle_s
                if deadline <= self._store.clock.steady():
                    self._deny(session, "nobody answered in time")
                elif asked_at and not self._copies.has_approvers(session):
                    self._deny(session, "it has no approver")
                else:
                    due_at = min(due_at, deadline)
        return due_at

    def _deny(self, session: Session, because: str) -> None:
        self._questions.close(session, Cause.UNANSWERED)
        self._calls.close_all(session, Cause.UNANSWERED)
        audiences = {APPROVERS}
        if not gate.usual_chats(self._bridges.values()):
            audiences = {each.destination for each in session.turn.inputs if each.awaited}
        worker_notices.was_denied(self._store, session, because, audiences)

    def _replace(self, project: Project, *, forgets: bool) -> None:
        def after_its_turn() -> None:
            if worker := self._staff.running.get(project.name):
                worker.leaves_because = worker.leaves_because or "it was asked to"
                worker.forgets |= forgets
                if worker.session:
                    worker.session.take_no_more_turns()

        self._store.after_commit(after_its_turn)
