"""Watches the prompts of tasks. It tells a group whose approval its task waits for, and denies what nobody answers."""

from dataclasses import dataclass, field

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import PendingCalls
from channelkit.approvals.questions import Questions
from channelkit.approvals.states import CloseCause
from channelkit.notices import tasks as task_notices
from channelkit.notices import workers as worker_notices
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session
from channelkit.store.notices import APPROVERS
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.workers.pool import WorkerPool


@dataclass(slots=True, kw_only=True)
class PromptWatch:
    """The hub's schedule calls `review` inside `Store.commit`."""

    store: Store
    bridges: Bridges
    pool: WorkerPool
    calls: PendingCalls
    questions: Questions
    approver_cards: ApproverCards
    _announced: set[str] = field(default_factory=set)
    """The tokens of the open prompts that have been looked at since their cards went out."""

    def review(self) -> float:
        """Returns when the next prompt will have waited too long. A worker has no terminal to leave it to."""
        open_prompts = [each for each in self.store.prompts.unclosed() if each.is_open]
        offered = [each for each in open_prompts if self.approver_cards.is_offered(each)]
        for prompt in offered:
            if prompt.token not in self._announced:
                self._tell_the_group(prompt)
        self._announced = {each.token for each in offered}
        due_at = NEVER
        for worker in self.pool.running.values():
            session = worker.session
            if session:
                prompts = [each for each in self.store.prompts.unclosed(session.seq) if not each.outlives_its_session]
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

    def _tell_the_group(self, prompt: PromptRow) -> None:
        """Cards go only to private chats, so a group would otherwise see its task stop for no reason."""
        origin = self.store.sessions.origin(prompt.session)
        task = self.store.tasks.get(origin.task) if origin else None
        event = self.store.events.find(prompt.event_id)
        if not task or prompt.kind == "post":
            return
        chat_id = event.audience if event else task.audience
        bridge, _, chat = chat_id.partition(":")
        known = self.store.chats.get(bridge, chat)
        is_a_group = (
            bool(known.room) if known else bridge in self.bridges and chat in self.bridges[bridge].policy().groups
        )
        if is_a_group:
            approvers = self.approver_cards.approvers_of(prompt)
            names = [self.store.chats.name_of(*each) or each[1] for each in approvers if each[0] == bridge]
            # One notice covers all the permission requests that an event leads to.
            subject = f"approval of {prompt.token if prompt.outlives_its_session else prompt.event_id or prompt.token}"
            task_notices.waits_for_approval(self.store, chat_id, prompt.session, subject, names)

    def _deny(self, session: Session, because: str) -> None:
        """Denies all that a worker is asking for, and tells the approvers or, with none, the chats that wait."""
        self.questions.close(session, CloseCause.UNANSWERED)
        self.calls.close_all(session, CloseCause.UNANSWERED)
        audiences = {APPROVERS}
        if not gate.usual_chats(self.bridges.values()):
            audiences = {each.destination for each in session.turn.inputs if each.awaited}
        worker_notices.was_denied(self.store, session, because, audiences)
