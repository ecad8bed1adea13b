"""Decides which task gets each event that no terminal session takes, and creates tasks as they are needed.

- Each chat, topic or thread has its own task, and so does each incident.
- Any other alert gets a task to itself. In `ask` mode, it continues its sender's task instead.
- A storm of alerts from one source shares one task, which gets them as an overview.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from channelkit.api.messages import Mode
from channelkit.delivery import headlines
from channelkit.delivery.choosing import assigned_task, mode_for, project_for_a_task, purpose_of_chat
from channelkit.delivery.pace import SINGLES_PER_WINDOW, WINDOW_S
from channelkit.schedule import NEVER
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Sessions
from channelkit.store import ids
from channelkit.store.event_rows import EventRow
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store
from channelkit.store.table import time_of
from channelkit.store.tasks import TaskRow

MOST_QUEUED_PER_SOURCE = 20
"""Once this many of a source's tasks wait to start, its further alerts count as a storm, however slowly they come."""
LONGEST_TITLE = 100


@dataclass(frozen=True, slots=True)
class TaskAssigner:
    """Gives waiting events their tasks. Every method must be called inside `Store.commit`."""

    _store: Store
    _sessions: Sessions

    def review(self) -> float:
        """Assigns one slice of each queue of events that needs it. Returns when the hub should call it again."""
        due_at = NEVER
        for head in self._store.events.lane_heads("stored") if self._sessions.projects else ():
            if head.awaits_apps:  # A filter may yet drop it, or change its title.
                continue
            if self._assign(head) == CHANGED_AT_ONCE and not head.caller_waits:
                due_at = self._store.clock.steady()
        return due_at

    def catch_up(self, bridge: str, chat: str) -> None:
        """Assigns a chat's waiting messages now, so that a command finds them with the task that they were for."""
        for head in {each.lane: each for each in self._store.events.waiting_in_chat(bridge, chat)}.values():
            self._assign(head)

    def _assign(self, head: EventRow) -> int:
        """Assigns one slice of this event's queue, if it needs a task. Returns how many events that was."""
        project = project_for_a_task(self._store, self._sessions, head)
        if not project or assigned_task(self._store, project, head):
            return 0
        queued = self._store.tasks.get(head.task)
        mode = mode_for(project, head)
        if queued and not (queued.folder or queued.conversation) and queued.works_in_a_copy == (mode != "ask"):
            # It has not begun, so it can simply change. Assigned afresh, the alerts of many such would seem a storm.
            self._store.tasks.update(queued.seq, project=project.name, mode=mode)
            return 0
        waiting = self._store.events.in_lane(head.lane, "stored", CHANGED_AT_ONCE)
        if head.chat:
            self._give(self._task(project, _purpose_for_message(self._store, head, queued), mode), waiting)
            return len(waiting)
        by_sender = defaultdict(list)
        for alert in waiting:
            by_sender[f"sender {alert.source} {alert.answer_in}"].append(alert)
        for sender, alerts in by_sender.items():
            self._assign_alerts(project, sender, alerts)
        return len(waiting)

    def for_chat(self, project: Project, chat_id: str, *, afresh: bool = False) -> TaskRow:
        """Returns a chat's own task, which it creates if there is none. With `afresh`, it always creates one."""
        return self._task(project, purpose_of_chat(chat_id), project.settings.mode, afresh=afresh)

    def beside_the_chats_own(self, project: Project, chat_id: str) -> TaskRow:
        """Creates a further task for a chat. It gets only the messages that name it, or that reply to it."""
        return self._task(project, f"{purpose_of_chat(chat_id)} {self._store.next_seq()}", project.settings.mode)

    def begin(self, task: TaskRow, event_id: str) -> None:
        """Gives such a task its title and its chat, from its first message."""
        event = self._store.events.find(event_id)
        if event:
            self._give(task, [event])

    def _task(self, project: Project, purpose: str, mode: Mode, *, lane: str = "", afresh: bool = False) -> TaskRow:
        """Returns the task that has this purpose and this mode. A new one takes the place of any other."""
        tasks = self._store.tasks
        earlier = tasks.current(project.name, purpose)
        if earlier and earlier.mode == mode and not afresh:
            return earlier
        if earlier:
            tasks.update(earlier.seq, is_current=False)
        number = tasks.next_number()
        task = TaskRow(
            seq=self._store.next_seq(),
            number=number,
            project=project.name,
            purpose=purpose,
            mode=mode,
            title="",
            config_folder=f"tasks/{ids.task_id(number)}",
            used_at=self._store.clock.steady(),
            lane=lane,
            model=earlier.model if earlier else "",
        )
        tasks.add(task)
        return task

    def _assign_alerts(self, project: Project, of_the_sender: str, alerts: Sequence[EventRow]) -> None:
        """Assigns alerts that wait in one queue, and have one sender. `of_the_sender` names that sender."""
        first = alerts[0]
        lane = f"{first._replace(task=0).lane} {of_the_sender}"
        mode = mode_for(project, first)
        now = self._store.clock.steady()
        latest = self._store.tasks.latest_from(lane, MOST_QUEUED_PER_SOURCE)
        queued = [each for each in latest if not each.folder and self._store.events.waiting_for_task(each.seq, 1)]
        recent = [each for each in latest if time_of(each.seq) > now - WINDOW_S]
        room = MOST_QUEUED_PER_SOURCE - len(queued)
        storm_purpose = of_the_sender if mode == "ask" else f"storm {lane}"
        storm = self._store.tasks.current(project.name, storm_purpose)
        storm_goes_on = mode != "ask" and storm is not None and storm.used_at > now - WINDOW_S
        is_a_storm = storm_goes_on or len(recent) + len(alerts) > SINGLES_PER_WINDOW or len(alerts) > room
        # A script that waits needs an answer of its own, so its question is never part of a storm.
        if is_a_storm and not first.caller_waits:
            is_over = mode != "ask" and storm is not None and bool(storm.folder) and not storm_goes_on
            early = [each for task in recent for each in self._stored_for(task)]
            gathered = sorted([*early, *alerts])
            self._give(self._task(project, storm_purpose, mode, afresh=is_over), gathered, is_a_storm=True)
            return
        for alert in alerts[:room]:
            if alert.incident:
                task = self._task(project, f"incident {alert.incident}", mode, lane=lane)
            elif mode == "ask":
                task = self._task(project, of_the_sender, mode)
            else:
                task = self._task(project, purpose_of_alert(alert), mode, lane=lane)
            self._give(task, [alert])

    def _stored_for(self, task: TaskRow) -> list[EventRow]:
        """Returns the alerts of a task that has yet to be sent anything. They may prove to have begun a storm."""
        waiting = [] if task.conversation else self._store.events.waiting_for_task(task.seq)
        return [each for each in waiting if each.state == "stored" and not each.chat]

    def _give(self, task: TaskRow, events: Sequence[EventRow], *, is_a_storm: bool = False) -> None:
        """Assigns events to a task, and records with the task what they are about."""
        tasks = self._store.tasks
        last = events[-1]
        stays_critical = task.is_critical and bool(is_a_storm or self._store.events.waiting_for_task(task.seq, 1))
        self._store.events.assign([each.seq for each in events], task.seq)
        tasks.update(
            task.seq,
            title=task.title or self._title(events[0], is_a_storm=is_a_storm),
            used_at=self._store.clock.steady(),
            is_critical=any(each.is_critical for each in events) or stays_critical,
            has_own_mode=bool(last.mode) or (task.has_own_mode and bool(last.pinned_at)),
            audience=last.audience or task.audience,
            source=last.source,
            repo=last.repo or task.repo,
            cause="" if is_a_storm else last.cause,
            incident=0 if is_a_storm else last.incident,
        )
        if last.chat or not task.works_in_a_copy or (is_a_storm and task.title):
            return
        # A storm starts from the commit that its alerts name only if they all name the same one.
        (sha, branch), *others = {_commit_named_by(each) for each in events}
        is_where_the_copy_is = bool(sha) and task.base.startswith(sha)
        if not others and (sha or branch) and not is_where_the_copy_is:
            tasks.update(task.seq, named_sha=sha, named_branch=branch)
            if not task.copy:
                tasks.update(task.seq, base="")
            elif task.copy == "ready":
                tasks.update(task.seq, copy="outdated")

    def _title(self, event: EventRow, *, is_a_storm: bool) -> str:
        incident = self._store.incidents.get(event.incident)
        if is_a_storm:
            return headlines.of_words(f"Many alerts from {event.user}", LONGEST_TITLE)
        if incident:
            return headlines.of_words(incident.name, LONGEST_TITLE)
        return headlines.of_event(event, LONGEST_TITLE)


def purpose_of_alert(alert: EventRow) -> str:
    """Returns the `TaskRow.purpose` of a task that an alert has to itself."""
    return f"alert {alert.seq}"


def _purpose_for_message(store: Store, message: EventRow, earlier: TaskRow | None) -> str:
    """Returns the purpose of a message's task. `earlier` is the task that it was for, which can no longer take it.

    A message for one particular task gets a successor to that task alone, so that two conversations do not merge.
    """
    own = purpose_of_chat(message.chat_id)
    if not earlier or not message.pinned_at:
        return own
    if earlier.purpose == own and not store.tasks.was_replaced_in_its_mode(earlier):
        return own
    return earlier.purpose if earlier.purpose.startswith(f"{own} ") else f"{own} {earlier.seq}"


def _commit_named_by(alert: EventRow) -> tuple[str, str]:
    meta = json.loads(alert.meta)
    return meta.get("sha", "").strip().lower(), meta.get("branch", "").strip().removeprefix("refs/heads/")
