"""What approvers ask of workers from chat, and what becomes of a prompt that none answers. It works within a change."""

import re
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.approvals.calls import Calls
from channelkit.approvals.copies import Copies
from channelkit.approvals.questions import Questions
from channelkit.approvals.states import Cause
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session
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
    _outbox: Outbox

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

    def deny_unanswered(self) -> None:
        """A worker has no terminal to fall back on."""
        for worker in self._staff.running.values():
            if session := worker.session:
                prompts = self._store.prompts.unclosed(session.seq)
                asked_at = [each.opened_at for each in prompts if each.blocks_a_turn]
                unrelayed = [] if prompts else [time_of(each.seq) for each in self._store.calls.of_session(session.seq)]
                deadline = self._store.clock.steady() - worker.project.settings.idle_s
                overdue = any(each <= deadline for each in asked_at + unrelayed)
                if overdue or (asked_at and not self._copies.has_approvers(session)):
                    self._deny(session, "nobody answered in time" if overdue else "it has no approver")

    def _deny(self, session: Session, because: str) -> None:
        self._questions.close(session, Cause.UNANSWERED)
        self._calls.close_all(session, Cause.UNANSWERED)
        text = f"The worker “{session.name}” asked for something, and was denied, since {because}."
        events = (event for each in session.turn.inputs for event in self._store.events.origins(each.tag))
        asking = {event.destination.partition(":")[::2] for event in events if event.chat or event.answer_in}
        approvers = gate.usual_chats(self._bridges.values())
        for handle, approver in approvers:
            self._outbox.notify(handle, approver, text, "sender")
        for bridge, chat in () if approvers else asking:
            if bridge in self._bridges:
                self._outbox.notify(self._bridges[bridge], chat, text)

    def _replace(self, project: Project, *, forgets: bool) -> None:
        def after_its_turn() -> None:
            if worker := self._staff.running.get(project.name):
                worker.leaves_because = worker.leaves_because or "it was asked to"
                worker.forgets |= forgets
                if worker.session:
                    worker.session.leaving = True

        self._store.after_commit(after_its_turn)
