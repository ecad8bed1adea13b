"""Builds the timeline of an incident, a task or a single event, for `Core.timeline`.

A timeline is a list of entries in order of time: alerts and messages, Claude's tool calls, prompts and who decided
them, Claude's answers, and what became of the incident and of any change. It is put together from the events, their
replies, the prompts and the stored steps. An incident's timeline includes its tasks', and a task's includes its
incident's. docs/reference/api.md lists the fields of each kind of entry.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from channelkit.approvals import audit
from channelkit.clock import iso
from channelkit.delivery.outcomes import in_words
from channelkit.delivery.ranking import reports_a_failure
from channelkit.delivery.waits import Waits
from channelkit.incidents import wording
from channelkit.masking import masked
from channelkit.notices.incident_cards import buttons_for
from channelkit.store.event_rows import EventRow
from channelkit.store.events import NOT_MISSED
from channelkit.store.incidents import IncidentRow
from channelkit.store.prompts import PromptRow
from channelkit.store.steps import StepRow, TurnKey
from channelkit.store.store import Store
from channelkit.store.table import seq_at, time_of
from channelkit.store.tasks import ChangeRow, TaskRow
from channelkit.tasks import states as task_states
from channelkit.tasks.assignment import purpose_of_alert
from channelkit.views.needs import title_of, title_of_prompt

MOST_EVENTS = 200
MOST_STEPS = 1000
MOST_ANSWERS = 20
LONGEST_ANSWER = 20_000
MOST_LISTED = 100
"""How many incidents, and how many tasks, the list of timelines has."""

Fields = dict[str, Any]
Entries = Iterator[tuple[int, Fields]]
"""Entries, each with the `seq` by which it is put in order."""


@dataclass(frozen=True, slots=True)
class Timelines:
    """Reads timelines from the database."""

    _store: Store
    _waits: Waits

    def listed(self) -> Fields:
        """Returns the newest incidents and the most recently used tasks."""
        incidents = self._store.incidents.newest(MOST_LISTED)
        return {
            "incidents": [wording.fields(self._store, each) for each in incidents],
            "tasks": self._described(self._store.tasks.newest(MOST_LISTED)),
        }

    def of(self, subject_id: str) -> Fields | None:
        """Returns the timeline of the incident, the task or the event with this ID, or None if there is none."""
        store = self._store
        event = store.events.find(subject_id)
        task = store.tasks.find(subject_id)
        incident = store.incidents.get(task.incident) if task else store.incidents.find(subject_id)
        if event:
            # A task that exists only for this alert has its review and its push.
            its_task = store.tasks.get(event.task)
            is_its_own = its_task and its_task.purpose == purpose_of_alert(event)
            return self._timeline(None, [its_task] if its_task and is_its_own else [], [event])
        if not task and not incident:
            return None
        tasks = store.tasks.of_incident(incident.seq) if incident else list(filter(None, [task]))
        events = store.event_history.of_timeline(
            [each.seq for each in tasks], incident.seq if incident else 0, MOST_EVENTS
        )
        return self._timeline(incident, tasks, events)

    def _timeline(self, incident: IncidentRow | None, tasks: list[TaskRow], events: list[EventRow]) -> Fields:
        store = self._store
        seqs = [each.seq for each in events]
        steps = store.steps.newest_about(
            seqs, [each.seq for each in tasks], incident.seq if incident else 0, MOST_STEPS
        )
        replies = store.event_history.replies_to(seqs, MOST_ANSWERS, LONGEST_ANSWER + 1)
        changes = {change.token: change for task in tasks for change in store.changes.of_task(task.seq)}
        entries = [*self._of_events(events), *self._of_steps(steps, changes), *self._of_shared_turns(steps, events)]
        for reply in replies:
            is_cut = len(reply.text) > LONGEST_ANSWER
            entries.append((reply.seq, {"kind": "answer", "text": reply.text[:LONGEST_ANSWER], "is_cut": is_cut}))
        entries.sort(key=lambda each: each[0])
        holders = filter(None, map(store.sessions.origin, {each.holder for each in events if not each.is_unseen}))
        buttons = buttons_for(incident, store.clock.steady()) if incident else ()
        return {
            "incident": wording.fields(store, incident) if incident else None,
            "buttons": list(map(asdict, buttons)),
            "tasks": self._described(tasks),
            "entries": [{"ts": iso(store.clock.wall(time_of(seq))), **fields} for seq, fields in entries],
            "is_cut": len(events) >= MOST_EVENTS or len(steps) == MOST_STEPS or len(replies) == MOST_ANSWERS,
            "lacks_hooks": any(not each.has_hooks for each in holders),
        }

    def _described(self, tasks: list[TaskRow]) -> list[Fields]:
        found = task_states.with_states(self._store, tasks)
        return [
            task_states.fields(self._store, task, state) | {"state_in_words": task_states.WORDS[state]}
            for task, state in found
        ]

    def _of_events(self, events: list[EventRow]) -> Entries:
        """Yields an entry for each event, and another if it ended badly. A run of folded alerts shares one entry."""
        for _, alike in groupby(events, lambda each: each.title if each.outcome == "folded" else each.seq):
            event, *repeats = alike
            why = self._waits.why(event)
            meta = json.loads(event.meta)
            yield (
                event.seq,
                {
                    "kind": "message" if event.chat else "alert",
                    "event_id": event.event_id,
                    "text": title_of(event),
                    "who": meta.get("route") or event.user,
                    "state": event.outcome or event.state,
                    "why": masked(why.reason) if why and event.outcome not in NOT_MISSED else "",
                    "is_failure": not event.chat and reports_a_failure(event.title, meta),
                    "repeats": len(repeats),
                },
            )
            no_answer = in_words(event.outcome, event.outcome_detail) if event.outcome else ""
            if no_answer:
                yield seq_at(event.ended_at), {"kind": "no_answer", "text": masked(no_answer), "state": event.outcome}

    def _of_steps(self, steps: list[StepRow], changes: dict[str, ChangeRow]) -> Entries:
        store = self._store
        for step in steps:
            fields: Fields = {"kind": step.kind}
            match step.kind:
                case "call":
                    fields |= {"tool": step.name, "text": step.text, "diff": step.diff, "of_subagent": step.of_subagent}
                    fields["result"] = "" if step.result == "unknown" else step.result
                case "prompt":
                    prompt = store.prompts.latest_for(step.refers_to)
                    if not prompt:
                        continue
                    fields |= _of_prompt(prompt, changes.get(prompt.token))
                case "pushed" | "fix_passed" | "fix_failed":
                    change = store.changes.get(step.refers_to)
                    if not change:
                        continue
                    fields |= {"commit": change.short_sha, "branch": masked(change.branch), "link": step.text}
                case "muted":
                    fields |= {"who": step.name, "until": iso(store.clock.wall(time_of(step.refers_to)))}
                case "severity":
                    fields["text"] = step.name
                case "acknowledged" | "escalated":
                    fields["who"] = step.name
            yield step.seq, fields

    def _of_shared_turns(self, steps: list[StepRow], events: list[EventRow]) -> Entries:
        """Yields an entry at the start of each turn that also read other events, since its calls may be about those."""
        own = {each.seq for each in events}
        first_steps: dict[TurnKey, StepRow] = {}
        for step in sorted(steps):
            if step.turn:
                first_steps.setdefault(TurnKey(step.session, step.turn), step)
        for turn, step in first_steps.items():
            tags = self._store.steps.tags_read_by(turn)
            if any(tag not in own and self._has_others(tag, own) for tag in tags):
                yield step.seq - 1, {"kind": "shared"}

    def _has_others(self, tag: int, own: set[int]) -> bool:
        """Returns whether a tag that is not one of a timeline's own events stands for any other."""
        in_the_overview = self._store.pushes.first_of_overview(tag, len(own) + 1)
        return not in_the_overview or not own.issuperset(in_the_overview)


def _of_prompt(prompt: PromptRow, change: ChangeRow | None) -> Fields:
    fields = {
        "kind": "review" if prompt.kind == "review" else "prompt",
        "text": title_of_prompt(prompt),
        "request_id": prompt.request_id,
        "session": prompt.session_name,
        "outcome": masked(prompt.outcome),
        "verdict": prompt.verdict,
        "who": audit.decided_by(prompt),
        "reason": masked(prompt.reason),
    }
    if change:
        check = change.verdict if change.command else "none"
        fields |= {"commit": change.short_sha, "files": change.files, "check": check}
    return fields
