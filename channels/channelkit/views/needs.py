"""Lists everything that needs a person now, worst first, for `Core.needs`.

The list must be complete, since the web page says that all is well when it is empty. So it has open prompts and
incidents and failed events, and also every problem in the hub's status.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import IntEnum, auto
from typing import Any

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Prompt
from channelkit.api.needs import Need
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.reviews import CHECK_LABELS
from channelkit.delivery import headlines
from channelkit.delivery.outcomes import in_words
from channelkit.delivery.waits import why_ended
from channelkit.inbound import failed_events
from channelkit.incidents import wording
from channelkit.masking import masked
from channelkit.notices.alerts import UNANSWERED_S
from channelkit.notices.incident_cards import buttons_for
from channelkit.outbound.literal import one_line
from channelkit.sessions.session import Sessions
from channelkit.store.event_rows import EventRow
from channelkit.store.failed_events import MOST_COUNTED
from channelkit.store.incidents import IncidentRow
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store
from channelkit.tasks.states import WORDS, with_states

MOST_OF_A_KIND = 30
"""Past this many incidents, or groups of failed events, the rest are only counted."""
MOST_LISTED_SINGLY = 3
"""If more events than this have failed in the same way, they share one item."""
MOST_REFUSALS = 5
MOST_UNANSWERED_READ = 20
"""How many of a session's unanswered events are read to describe them."""
LONGEST_TITLE = 160


class Urgency(IntEnum):
    """The order of the list."""

    BROKEN = auto()
    """The hub or a bridge does not work, so the rest of the list may be incomplete."""
    CRITICAL = auto()
    PROMPT = auto()
    REVIEW = auto()
    FAILING = auto()
    WARNING = auto()


Ranked = Iterator[tuple[Urgency, Need]]


@dataclass(frozen=True, slots=True)
class Needs:
    """Reads the list from the database and from the hub's status."""

    _store: Store
    _sessions: Sessions
    _approver_cards: ApproverCards

    def listed(self, handle: BridgeHandle, status: dict[str, Any]) -> list[Need]:
        """Returns the list. The bridge affects only a prompt's `notifies`, and the line on where its card has gone."""
        found = [*self._prompts(handle), *self._incidents(), *self._failed_events(), *self._held_up_terminals()]
        found += *self._unanswered_events(), *_broken_parts(status), *_stuck_events(status), *self._refusals(status)
        return [need for _, need in sorted(found, key=lambda each: each[0])]

    def _prompts(self, handle: BridgeHandle) -> Ranked:
        for prompt in self._store.prompts.unclosed():
            if prompt.is_open:
                yield Urgency.REVIEW if prompt.kind == "review" else Urgency.PROMPT, self._of_prompt(handle, prompt)

    def _of_prompt(self, handle: BridgeHandle, prompt: PromptRow) -> Need:
        store = self._store
        origin = store.sessions.origin(prompt.session)
        task = store.tasks.get(origin.task) if origin else None
        change = store.changes.reviewed_by(prompt.token)
        bridges = sorted({bridge for bridge, _ in self._approver_cards.approvers_of(prompt)})
        has_card = handle.name in bridges
        facts = []
        if change and task:
            check = CHECK_LABELS[change.verdict] if change.command else "The project has no check"
            branch = f"Push goes to {one_line(masked(change.branch), 100)}" if change.branch else "It cannot be pushed"
            facts = [task.title, f"{check} · {change.files}", branch]
        if not has_card:
            facts.append(f"Its card is on {', '.join(bridges)}." if bridges else "Its card has reached no approver.")
        return Need(
            id=f"prompt {prompt.replaces or prompt.seq}",
            kind="review" if prompt.kind == "review" else "prompt",
            title=title_of_prompt(prompt),
            lines=tuple(filter(None, facts)),
            source=prompt.session_name,
            since=prompt.asked_at,
            timeline=task.task_id if task else "",
            request_id=prompt.request_id,
            notifies=has_card,
        )

    def _incidents(self) -> Ranked:
        count, incidents = self._store.incidents.unacknowledged(self._store.clock.steady(), MOST_OF_A_KIND)
        for incident in incidents:
            yield Urgency.CRITICAL if incident.is_critical else Urgency.FAILING, self._of_incident(incident)
        if count > len(incidents):
            title = f"{count - len(incidents):,} more incidents have not been acknowledged"
            lines = ("`channelkit incidents` lists them all.",)
            yield Urgency.FAILING, Need(id="more incidents", kind="problem", title=title, lines=lines)

    def _of_incident(self, incident: IncidentRow) -> Need:
        store = self._store
        tasks = with_states(store, store.tasks.of_incident(incident.seq)[-1:])
        lines = [f"Task {task.task_id}: {WORDS[state]}." for task, state in tasks if state != "idle"]
        if incident.answered_at and not lines:
            lines.append("Claude has answered.")
        return Need(
            # An incident that needs a person again, after it was acknowledged or muted, is news again.
            id=f"incident {incident.seq} {incident.covered_at}",
            kind="incident",
            title=wording.title(incident),
            lines=(*wording.failing_parts(store, incident), *lines),
            source=incident.source,
            since=incident.since,
            is_critical=incident.is_critical,
            buttons=buttons_for(incident, store.clock.steady()),
            timeline=incident.incident_id,
            notifies=incident.is_critical and bool(incident.audience or incident.escalate_to),
        )

    def _failed_events(self) -> Ranked:
        groups = self._store.failed_events.groups()
        are_all_counted = sum(each.size for each in groups) < MOST_COUNTED
        for group in groups[:MOST_OF_A_KIND]:
            is_small = group.size <= MOST_LISTED_SINGLY
            size = "" if is_small else f"{group.size:,}{'' if are_all_counted else ' or more'}"
            for event in reversed(self._store.events.among(group.seqs if is_small else [group.latest])):
                yield Urgency.CRITICAL if event.is_critical else Urgency.FAILING, self._of_failed(event, size)
        if len(groups) > MOST_OF_A_KIND or not are_all_counted:
            remedy = "they are listed here once you have replayed or dismissed the others"
            yield _problem(Urgency.FAILING, "more events", "More events have failed", remedy)

    def _unanswered_events(self) -> Ranked:
        """Yields an item for each session that has read events, is not working on them, and has not answered."""
        store = self._store
        now = store.clock.steady()
        for session in self._sessions:
            if session.turn.is_running(now):
                continue
            events = store.events.among(
                store.failed_events.unanswered(session.seq, now - UNANSWERED_S)[:MOST_UNANSWERED_READ]
            )
            if events:
                latest = max(events, key=lambda each: each.seen_at or 0)
                others = " It has not answered earlier ones either." if len(events) > 1 else ""
                need = Need(
                    id=f"unanswered {session.seq}",
                    kind="event",
                    title=title_of(latest),
                    lines=(f"Claude has read it in the session “{session.name}”, and has not answered.{others}",),
                    source=latest.bridge,
                    since=store.clock.wall(latest.seen_at or 0),
                    is_critical=any(each.is_critical for each in events),
                    buttons=(failed_events.button_for_unanswered(latest.seq),),
                    event_id=latest.event_id,
                )
                yield Urgency.CRITICAL if need.is_critical else Urgency.FAILING, need

    def _refusals(self, status: dict[str, Any]) -> Ranked:
        """Yields one item for whatever has been turned away in the last day, and has not been dismissed."""
        dismissed_until = failed_events.refusals_dismissed_until(self._store)
        dated = [(datetime.fromisoformat(each["last"]).timestamp(), each) for each in status["refused"]]
        recent = [(last_at, refusal) for last_at, refusal in dated if last_at > dismissed_until]
        if recent:
            facts = [f"{each['text']}; {each['remedy']}" for _, each in recent[:MOST_REFUSALS]]
            if len(recent) > MOST_REFUSALS:
                facts.append("`channelkit status` lists the others")
            urgency, need = _problem(Urgency.WARNING, "refusals", "Something was refused", *facts)
            yield urgency, replace(need, buttons=(failed_events.button_for_refusals(max(at for at, _ in recent)),))

    def _of_failed(self, event: EventRow, group_size: str) -> Need:
        """Returns the item for one failed event or, with a `group_size`, for the group whose latest failure it is."""
        assert event.outcome
        title = title_of(event)
        why = why_ended(event)
        reason = f"Claude never saw it: {why.reason}." if why else in_words(event.outcome, event.outcome_detail)
        lines = (masked(reason),)
        if group_size:
            lines = (f"The latest is “{title}”. {lines[0]}",)
            title = f"{group_size} events have failed in the same way"
        return Need(
            id=f"event {event.seq}",
            kind="event",
            title=title,
            lines=lines,
            source=event.bridge,
            since=self._store.clock.wall(event.ended_at),
            is_critical=event.is_critical,
            buttons=failed_events.buttons_for(event.seq, is_a_group=bool(group_size)),
            event_id=event.event_id,
        )

    def _held_up_terminals(self) -> Ranked:
        """Yields the sessions that wait at their terminal for something that no card can show."""
        for session in self._sessions:
            turn = session.turn
            if session.present and turn.terminal_asks and turn.is_running(self._store.clock.steady()):
                title = f"The session “{session.name}” is waiting at its terminal"
                lines = (f"It waits for {turn.terminal_asks}, which can be given only there.",)
                yield Urgency.PROMPT, Need(id=f"terminal {session.seq}", kind="problem", title=title, lines=lines)


def title_of(event: EventRow) -> str:
    """Returns one masked line that names an alert or a message."""
    return headlines.of_event(event, LONGEST_TITLE) or "(files only)"


def title_of_prompt(prompt: PromptRow) -> str:
    """Returns the title that the prompt's card has."""
    return Prompt("", "", prompt.tool_name, "", "", kind=prompt.kind).title


def _broken_parts(status: dict[str, Any]) -> Ranked:
    """Yields whatever the status shows to be wrong with the hub, a bridge, an app, a project or a session."""
    if status["hub"]["problem"]:
        yield _problem(Urgency.BROKEN, "hub", "The hub has a problem", *status["hub"]["problem"].split(" | "))
    for kind, part in [*(("bridge", each) for each in status["bridges"]), *(("app", each) for each in status["apps"])]:
        name = f"{kind} {part['name']}"
        if part["state"] == "failed":
            yield _problem(Urgency.BROKEN, name, f"The {name} is not running", part["detail"])
        elif part["state"] == "degraded":
            yield _problem(Urgency.WARNING, name, f"The {name} has a problem", *part["detail"].split(" | "))
    for project in status["projects"]:
        if project["problem"]:
            title = f"No task can run in the project {project['name']}"
            yield _problem(Urgency.FAILING, f"project {project['name']}", title, project["problem"])
    for session in status["sessions"]:
        if session["state"] == "unresponsive":
            title = f"The session “{session['name']}” does not respond"
            yield _problem(Urgency.WARNING, f"session {session['name']}", title, session["detail"])


def _stuck_events(status: dict[str, Any]) -> Ranked:
    """Yields the events that cannot go on without a person."""
    for number, cause in enumerate(status["waiting"]):
        if not cause["ends_by_itself"]:
            title = f"Events from {cause['bridge']} have not reached Claude"
            yield _problem(Urgency.FAILING, f"waiting {number}", title, cause["text"], cause["remedy"])


def _problem(urgency: Urgency, key: str, title: str, *facts: str) -> tuple[Urgency, Need]:
    lines = tuple(map(_as_sentence, filter(None, facts)))
    return urgency, Need(id=key, kind="problem", title=title, lines=lines, is_critical=urgency is Urgency.BROKEN)


def _as_sentence(words: str) -> str:
    """Adds a full stop and a capital letter. A first word that is a setting or a path stays as it is."""
    words = words.removesuffix(".")
    return wording.as_sentence(words) if words.partition(" ")[0].isalpha() else f"{words}."
