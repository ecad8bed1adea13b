"""The review: a prompt that shows a task's change, and asks whether to push it.

A review outlives its worker and the hub, since all that its card shows is stored with the change. A yes only records
that the change is to be pushed, and `workers/pushing.py` then does that. Each card has a prompt of its own, so an
answer to an earlier card never pushes what a later one shows.
"""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from channelkit.api.errors import Rejected
from channelkit.api.messages import Button, Detail
from channelkit.approvals import kinds
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.cards import PATCH_SUFFIX, Card
from channelkit.approvals.kinds import AnswerEffect, YesOrNo
from channelkit.approvals.prompts import Prompts, as_shown, log_verdict
from channelkit.approvals.states import Actor, CloseCause, Verdict
from channelkit.approvals.words import Meaning
from channelkit.copies.descriptions import is_shown_whole
from channelkit.copies.destinations import NEW_BRANCH_PREFIX
from channelkit.masking import masked
from channelkit.notices import tasks as task_notices
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.prompts import PromptRow
from channelkit.store.steps import StepRow
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.store.tasks import ChangeRow, ChangeState, TaskRow
from channelkit.tasks.results import awaited_results

LARGEST_PATCH_BYTES = 2**21
CHECK_LABELS = {
    "passed": "✅ Check passed",
    "failed": "❌ Check failed",
    "inconclusive": "❔ Check inconclusive",
    "not_run": "❔ Check not run",
}
_CHECK_WARNINGS = {
    "failed": "The check failed on this change.",
    "not_run": "The check was not run on this change as it now is, so it is untested.",
}
_CLOSE_CAUSES: dict[ChangeState, CloseCause] = {
    "pushed": CloseCause.PUSHED,
    "discarded": CloseCause.DISCARDED,
    "replaced": CloseCause.CHANGED_AGAIN,
    "expired": CloseCause.KEPT_AS_A_PATCH,
}


@dataclass(frozen=True)
class Reviews(YesOrNo):
    """The kind of prompt for a task's change. Every method runs inside `Store.commit`."""

    name = "review"
    takes_replies = False

    _store: Store
    _sessions: Sessions
    _prompts: Prompts
    _approver_cards: ApproverCards
    patches: Path
    """The folder that has each undecided change as a patch."""

    def propose(self, change: ChangeRow, diff: str) -> None:
        """Stores a new change, in place of any earlier one that its task has open, and opens its review."""
        earlier = self._store.changes.latest_of(change.task)
        task = self._store.tasks.get(change.task)
        if earlier and earlier.state == "open" and earlier.base == change.base:
            self.close(earlier, "replaced")
        elif earlier and earlier.state == "open" and task:  # The new change comes from a fresh copy, which lacks it.
            self.close(earlier, "expired")
            task_notices.kept_as_a_patch(self._store, task, str(self.patches / earlier.patch))
        self._store.changes.add(change, diff)
        self._open_prompt(change, None)

    def ask_again(self, change: ChangeRow) -> None:
        """Opens a new review for a change that was not pushed. `change` has its new destination, and the reason."""
        prompt = self._store.prompts.get(change.token)
        if prompt:
            self._prompts.advance(prompt, CloseCause.NOT_PUSHED)
        fields = {"aim": change.aim, "remote": change.remote, "branch": change.branch, "problem": change.problem}
        self._store.changes.update(change.seq, state="open", results={}, **fields)
        self._open_prompt(change, (prompt.event_id, prompt.started_by) if prompt else ("", ""))

    def close(self, change: ChangeRow, state: ChangeState) -> None:
        """Ends a change and its review. Its patch is deleted, unless nobody has decided and no newer change has it."""
        store = self._store
        store.changes.close(change, state)
        self._redraw_incident_of(change)
        prompt = store.prompts.get(change.token)
        if prompt:
            self._prompts.advance(prompt, _CLOSE_CAUSES[state])
        if state != "expired":
            store.after_commit(partial((self.patches / change.patch).unlink, missing_ok=True))

    def discard(self, task: TaskRow, change: ChangeRow) -> None:
        """Drops a change, and the copy that has its edits, so that a later turn cannot bring them back."""
        self.close(change, "discarded")
        if task.copy in ("ready", "outdated") and task.base == change.base:
            self._store.tasks.update(task.seq, copy="discarded", base="" if task.copy == "outdated" else task.base)

    def review(self) -> float:
        """Offers each open review that this hub has yet to offer. The hub's schedule calls this."""
        for change in self._store.changes.undecided():
            prompt = self._store.prompts.get(change.token)
            if prompt and prompt.is_open and not self._approver_cards.is_offered(prompt):
                session = self._sessions.get_even_if_ended(change.session)
                if session and not self._answer_is_yet_to_come(session, change):
                    self._approver_cards.offer(session, prompt, self._card(prompt, change))
        return NEVER

    def typed(self, prompt: PromptRow, word: Meaning, said: str, actor: Actor) -> AnswerEffect:
        if word in ("allow", "always") and not self._approver_cards.was_shown(prompt):
            raise Rejected(f"The change in {prompt.request_id} has reached no approver yet, so nothing was pushed.")
        return super().typed(prompt, word, said, actor)

    def tapped(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> AnswerEffect:
        if said and prompt.is_open:
            return AnswerEffect("Your words have gone to Claude. The change was neither pushed nor discarded.", said)
        return super().tapped(prompt, action, said, actor)

    def decide(self, prompt: PromptRow, verdict: Verdict, reason: str, *, always: bool) -> AnswerEffect:
        store = self._store
        change = store.changes.reviewed_by(prompt.token)
        task = store.tasks.get(change.task) if change else None
        if not change or not task:
            raise kinds.has_just_closed(prompt)
        if always:
            raise kinds.has_no_rule(prompt)
        if verdict.word == "allow" and not change.branch:
            raise Rejected(f"This change cannot be pushed: {change.problem}.")
        outcome = self._prompts.advance(prompt, verdict).outcome
        store.after_commit(partial(log_verdict, prompt, verdict))
        store.tasks.update(task.seq, used_at=store.clock.steady())
        if verdict.word == "allow":
            store.changes.update(change.seq, state="pushing", results=awaited_results(store, task))
            self._redraw_incident_of(change)
        else:
            self.discard(task, change)
        return AnswerEffect(outcome, reason)

    def _redraw_incident_of(self, change: ChangeRow) -> None:
        """Has the card of the change's incident edited, since that says how its fix stands."""
        task = self._store.tasks.get(change.task)
        if task and task.incident:
            self._store.incident_cards.redraw([task.incident])

    def _open_prompt(self, change: ChangeRow, origin: tuple[str, str] | None) -> None:
        session = self._sessions.get_even_if_ended(change.session)
        assert session  # A session's row is kept for as long as a change refers to it.
        for_the_audit = json.dumps({"commit": change.sha, "branch": change.branch, "remote": change.remote})
        why = (
            f"⚠️ The last try pushed nothing: {change.problem}. The change is kept."
            if change.branch and change.problem
            else ""
        )
        prompt = self._prompts.open(session, self.name, "", "Push", why, for_the_audit, origin=origin)
        self._store.changes.update(change.seq, token=prompt.token)
        self._redraw_incident_of(change)
        self._store.steps.add(StepRow(self._store.next_seq(), "prompt", task=change.task, refers_to=prompt.seq))

    def _answer_is_yet_to_come(self, session: Session, change: ChangeRow) -> bool:
        """Returns whether the turn that made the change has yet to send its answer, which should come first."""
        turn = session.turn
        is_that_turn = turn.phase is not Phase.IDLE and turn.began_at <= time_of(change.seq)
        return self._sessions.get(session.seq) is session and (is_that_turn or bool(turn.endings))

    def _card(self, prompt: PromptRow, change: ChangeRow) -> Card:
        request_id = prompt.request_id
        discard = Button("Discard", f"p:{prompt.token}:deny", "deny")
        buttons = [Button("Push", f"p:{prompt.token}:allow", "allow"), discard]
        # A card can take several messages. This line is in the last one, which must say what a yes does.
        what = f"{change.short_sha} to {one_line(masked(change.branch), 60)}"
        how = f"Reply “yes {request_id}” to push {what}, or “no {request_id}” to discard. Other replies go to Claude."
        warnings = [*change.warnings]
        if not change.command:
            warnings.insert(0, "The project has no check, so this change is untested.")
        elif change.verdict in _CHECK_WARNINGS:
            warnings.insert(0, _CHECK_WARNINGS[change.verdict])
        summary = as_shown(change.message)
        if "\n" in summary:  # These are Claude's words, and none of its lines may pass for one of the card's own.
            summary = "\n".join(f"│ {line}".rstrip() for line in summary.split("\n"))
        details = [Detail("Summary", summary)]
        if change.command:
            details.append(Detail(CHECK_LABELS[change.verdict], as_shown(change.command)))
        details.append(Detail("Commit", f"{change.sha[:12]} ({change.files})"))
        file = None
        if change.branch:
            is_new = change.branch.startswith(NEW_BRANCH_PREFIX) and change.branch != change.aim
            label = "Push creates the branch" if is_new else "Push goes to the branch"
            details += Detail(label, as_shown(change.branch)), Detail("On", as_shown(change.remote))
        else:
            buttons = [discard]
            how = f"Reply “no {request_id}” to discard it. Other replies go to Claude."
            warnings.insert(0, f"It cannot be pushed, since {change.problem}. `git am --keep-cr` applies the patch.")
            details.append(Detail("Patch", as_shown(str(self.patches / change.patch))))
            file = self._patch_for_sending(request_id, change)
        return replace(
            Card(buttons, how, warning="\n⚠️ ".join(warnings), has_whole_input=True, file=file),
            details=(*details, Detail("", self._store.changes.diff_of(change), "diff")),
            always_shown=len(details),
        )

    def _patch_for_sending(self, request_id: str, change: ChangeRow) -> tuple[str, bytes] | None:
        path = self.patches / change.patch
        if not path.is_file() or path.stat().st_size > LARGEST_PATCH_BYTES:
            return None
        content = path.read_bytes()
        text = content.decode(errors="surrogateescape")
        # A masked patch would apply cleanly, and commit the masks.
        has_no_secret = is_shown_whole(self._store.changes.diff_of(change)) and masked(text) == text
        return (request_id + PATCH_SUFFIX, content) if has_no_secret else None
